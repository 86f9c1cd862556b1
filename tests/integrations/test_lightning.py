import pickle

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

import classtally as ct
from tests.integrations.training_support import ROWS, counts, expected_counts, run_example, run_ranks

pl = pytest.importorskip("lightning.pytorch")

import torch  # noqa: E402

from classtally.integrations.lightning import MetricsCallback  # noqa: E402
from tests.integrations.lightning_ranks import QUIET, Model, loader  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::lightning.pytorch.utilities.warnings.PossibleUserWarning")


def trainer_with(*callbacks, **options):
    return pl.Trainer(callbacks=list(callbacks), devices=1, **QUIET | {"enable_checkpointing": False} | options)


def macro_f1(true, pred, **options):
    return pytest.approx(f1_score(true, pred, average="macro", **options), rel=1e-6)


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    reports = run_ranks("lightning_ranks.py", tmp_path_factory.mktemp("ranks"))
    assert len(reports) == 2
    return reports


def test_fit_logs_the_last_epoch_and_not_the_sanity_check():
    class Watch(pl.Callback):
        def on_train_start(self, trainer, pl_module):
            self.after_sanity_check = dict(trainer.callback_metrics), dict(callback.last_results)

        def on_train_epoch_end(self, trainer, pl_module):
            rows.append(callback.last_results["val"].n)

    model, watch, rows, template = Model(), Watch(), [], ct.Accumulator(4)
    callback = MetricsCallback(["accuracy", "macro_f1"], template, stages=("train", "val"))
    trainer = trainer_with(callback, watch, max_epochs=2)
    trainer.fit(model, loader(), loader(101, seed=1))
    assert watch.after_sanity_check == ({}, {})
    assert rows == [101, 101]
    assert trainer.callback_metrics["val_macro_f1"].item() == macro_f1(*model.labels_for(101, seed=1))
    true, pred = map(torch.cat, zip(*model.trained_on, strict=True))
    assert trainer.callback_metrics["train_macro_f1"].item() == macro_f1(true[ROWS:], pred[ROWS:])
    assert template.result().n == 0
    assert pickle.loads(pickle.dumps(callback)).last_results["val"].n == 101  # as ddp_spawn does


def test_validation_within_an_epoch_leaves_the_training_counts_alone():
    callback = MetricsCallback("accuracy", stages=("train", "val"))
    trainer_with(callback, max_epochs=1, val_check_interval=4).fit(Model(), loader(), loader(50))
    assert {key: result.n for key, result in callback.last_results.items()} == {"train": ROWS, "val": 50}


def test_early_stopping_and_checkpoints_monitor_the_metric(tmp_path):
    stopping = pl.callbacks.EarlyStopping("val_macro_f1", mode="max", patience=1, min_delta=0.05)
    best = pl.callbacks.ModelCheckpoint(tmp_path, monitor="val_macro_f1", mode="max")
    trainer = trainer_with(stopping, best, MetricsCallback("macro_f1"), max_epochs=30, enable_checkpointing=True)
    trainer.fit(Model(), loader(), loader(101, seed=1))
    assert 0 < stopping.stopped_epoch < 29
    restored = Model()
    restored.load_state_dict(torch.load(best.best_model_path)["state_dict"])
    assert best.best_model_score.item() == macro_f1(*restored.labels_for(101, seed=1))


def test_each_dataloader_has_its_own_metrics():
    model, callback = Model(), MetricsCallback("macro_f1")
    logged, _ = trainer_with(callback).test(model, {"a": loader(), "b": loader(50, seed=1)}, verbose=False)
    assert logged == {
        "test_macro_f1/dataloader_idx_0": macro_f1(*model.labels_for()),
        "test_macro_f1/dataloader_idx_1": macro_f1(*model.labels_for(50, seed=1)),
    }
    assert counts(callback.last_results["test/dataloader_idx_1"]) == expected_counts(*model.labels_for(50, seed=1))


@pytest.mark.parametrize(
    ("returns", "axis"),
    [
        (lambda y, logits: {"y_true": y, "probabilities": logits.softmax(1), "loss": 0}, -1),
        (lambda y, logits: {"y_true": y, "y_pred": logits.argmax(1)}, -1),
        (lambda y, logits: {"y_true": y[:, None, None], "logits": logits[:, :, None, None]}, 1),
    ],
)
def test_the_key_says_what_the_predictions_are(returns, axis):
    model, callback = Model(returns), MetricsCallback("macro_f1", axis=axis, exclude=[0], prefix="things/")
    (logged,) = trainer_with(callback).validate(model, loader(), verbose=False)
    assert logged == {"things/val_macro_f1": macro_f1(*model.labels_for(), labels=[1, 2, 3])}


def test_weights_masks_and_groups_are_passed_on():
    model = Model(lambda y, z: {"y_true": y, "logits": z, "sample_weight": y + 0.5, "mask": y != 1, "groups": y % 2})
    callback = MetricsCallback("accuracy")
    (logged,) = trainer_with(callback).validate(model, loader(), verbose=False)
    true, pred = map(np.array, model.labels_for())
    assert logged["val_accuracy"] == pytest.approx(accuracy_score(true, pred, sample_weight=(true + 0.5) * (true != 1)))
    assert callback.last_results["val"].groups[1].n == (true == 3).sum()


@pytest.mark.parametrize(
    ("returns", "message"),
    [
        (lambda y, logits: None, "validation_step returned None"),
        (lambda y, logits: logits, "returned a Tensor"),
        (lambda y, logits: {"y_true": y, "logits": logits, "y_pred": y}, "exactly one of"),
        (lambda y, logits: {"y_true": y, "logits": logits.argmax(1)}, "torch.int64"),
        (lambda y, logits: {"y_true": y, "probabilities": logits}, "outside 0 to 1"),
    ],
)
def test_bad_step_is_refused_in_the_sanity_check(returns, message):
    model = Model(returns)
    with pytest.raises(ct.ClasstallyError, match=message):
        trainer_with(MetricsCallback("accuracy"), max_epochs=1).fit(model, loader(), loader())
    assert model.trained_on == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metrics": "f1_macro"}, "Did you mean 'macro_f1'"),
        ({"metrics": "f1"}, "needs either an average"),
        ({"metrics": "top5_accuracy"}, "top_k"),
        ({"metrics": "macro_roc_auc"}, "bins"),
        ({"metrics": []}, "metrics is"),
        ({"metrics": ct.Accumulator()}, "metrics is"),
        ({"metrics": "accuracy", "acc": 10}, "acc is 10"),
        ({"metrics": "accuracy", "stages": "validation"}, "stages is"),
        ({"metrics": "macro_f1", "acc": ct.Accumulator(3), "exclude": [7]}, "exclude names 7"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        MetricsCallback(**arguments)


def test_ddp_fit_gives_the_single_process_counts(ranks):
    for report in ranks:
        fit = report["fit"]
        assert fit["counts"]["val"] == expected_counts(*report["labels"])
        assert fit["counts"]["val"]["n"] == fit["counts"]["train"]["n"] == ROWS
        assert fit["logged"]["val_macro_f1"] == macro_f1(*report["labels"])
        assert fit["warnings"] == []
    assert ranks[0]["fit"] == ranks[1]["fit"]


def test_ddp_is_exact_with_each_kind_of_sampler(ranks):
    for report in ranks:
        assert list(report["samplers"]["counts"].values()) == [expected_counts(*report["labels"])] * 4
        assert report["samplers"]["warnings"] == []


def test_ddp_rank_with_only_padding_or_no_rows(ranks):
    for report in ranks:
        one = expected_counts(*report["labels_of_one"])
        assert report["one_row"]["counts"]["test"] == report["no_rows"]["counts"]["test/dataloader_idx_1"] == one
        assert report["one_row"]["warnings"] == report["no_rows"]["warnings"] == []


def test_ddp_with_a_batch_limit_drops_no_real_row(ranks):
    assert ranks[0]["limited"]["counts"]["test"] == expected_counts(*(labels[:128] for labels in ranks[0]["labels"]))
    assert ranks[0]["limited"]["warnings"] == []


@pytest.mark.parametrize(("case", "samples"), [("flattened", 398), ("unsplit", 794)])
def test_ddp_says_so_when_repeats_stay_in(ranks, case, samples):
    (warning,) = ranks[0][case]["warnings"]
    assert f"{samples} samples of a dataset of 397" in warning


def test_example_runs(tmp_path):
    assert "best val_macro_f1" in run_example("lightning_callback.py", tmp_path)
