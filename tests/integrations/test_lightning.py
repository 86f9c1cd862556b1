import csv
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

import classtally as ct
from tests.integrations.training_support import (
    CASES,
    NO_WARNINGS,
    ROWS,
    case,
    close_to,
    counts,
    expected_counts,
    run_example,
    run_ranks,
    sentences,
)

pl = pytest.importorskip("lightning.pytorch")

import torch  # noqa: E402

from classtally.integrations.lightning import MetricsCallback  # noqa: E402
from tests.integrations.lightning_ranks import QUIET, Model, as_logits, loader  # noqa: E402

pytestmark = [
    NO_WARNINGS,
    pytest.mark.filterwarnings("ignore::lightning.pytorch.utilities.warnings.PossibleUserWarning"),
]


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


@pytest.mark.parametrize("is_first", [True, False])
def test_other_callbacks_find_this_epochs_results_wherever_they_are_listed(is_first):
    class Watch(pl.Callback):
        def on_validation_batch_end(self, trainer, pl_module, outputs, *_):
            outputs["mask"] = outputs["y_true"] > 0

        def on_validation_epoch_end(self, trainer, pl_module):
            true, pred = (np.array(side) for side in pl_module.labels_for(101, seed=1))
            counted = true > 0 if is_first else true >= 0  # a step's output is still changed in the listed order
            assert counts(callback.last_results["val"]) == expected_counts(true[counted], pred[counted])
            assert trainer.callback_metrics["val_macro_f1"].item() == macro_f1(true[counted], pred[counted])

        def on_train_epoch_end(self, trainer, pl_module):
            true, pred = map(torch.cat, zip(*pl_module.trained_on, strict=True))
            assert counts(callback.last_results["train"]) == expected_counts(true[-ROWS:], pred[-ROWS:])
            epochs.append(trainer.current_epoch)

    epochs = []
    callback = MetricsCallback("macro_f1", stages=("train", "val"))
    listed = [Watch(), callback] if is_first else [callback, Watch()]
    trainer = trainer_with(*listed, max_epochs=2, num_sanity_val_steps=0)
    trainer.fit(Model(), loader(), loader(101, seed=1))
    assert epochs == [0, 1]
    assert trainer.callbacks == listed


def test_each_step_logs_the_running_value_on_request(tmp_path):
    logger = pl.loggers.CSVLogger(tmp_path)
    model = Model()
    callback = MetricsCallback(["macro_f1", "recall[3]"], stages=("train", "val"), on_step=True)
    trainer = trainer_with(callback, max_epochs=2, logger=logger, log_every_n_steps=1)
    trainer.fit(model, loader(96), [loader(64), loader(32)])
    with open(Path(logger.log_dir, "metrics.csv")) as file:
        lines = list(csv.DictReader(file))

    def logged(name):
        return [float(line[name]) for line in lines if line[name]]

    true, pred = map(torch.cat, zip(*model.trained_on, strict=True))
    spans = [slice(start, start + rows) for start in (0, 96) for rows in (32, 64, 96)]
    assert logged("train_macro_f1_step") == [macro_f1(true[span], pred[span]) for span in spans]
    assert logged("train_recall_step[3]")[2::3] == logged("train_recall[3]")
    assert logged("val_macro_f1_step/dataloader_idx_0")[1::2] == logged("val_macro_f1/dataloader_idx_0")
    assert logged("val_macro_f1_step/dataloader_idx_1") == logged("val_macro_f1/dataloader_idx_1")


@pytest.mark.parametrize(
    ("monitor", "plain_names", "right", "wrong"),
    [
        ("val_macro_f1", False, "max", "min"),
        ("val_error_rate/dataloader_idx_1", False, "min", "max"),
        ("val_f1[2]", False, "max", "min"),
        ("val_f1/2", True, "max", "min"),
        ("val_f1/2.group_gap", True, "min", "max"),
        ("val_macro_f1_step", False, "max", "min"),
    ],
)
def test_watching_a_metric_in_the_wrong_direction_draws_a_warning(monitor, plain_names, right, wrong):
    names = ["macro_f1", "error_rate", "f1[*]", "f1[*].group_gap"]
    callback = MetricsCallback(names, plain_names=plain_names, on_step=True)
    for kind in (pl.callbacks.ModelCheckpoint, pl.callbacks.EarlyStopping):
        others = [pl.callbacks.EarlyStopping("val_loss"), pl.callbacks.EarlyStopping("my_val_macro_f1")]
        callback.on_fit_start(
            trainer_with(kind(monitor=monitor, mode=right), *others, callback, enable_checkpointing=True), None
        )
        with pytest.warns(UserWarning, match=f'{kind.__name__} will take the worst.*mode="{right}"'):
            callback.on_fit_start(trainer_with(kind(monitor=monitor, mode=wrong), enable_checkpointing=True), None)


def test_default_modes_draw_the_warning_before_any_step(tmp_path):
    class Scheduled(Model):
        def configure_optimizers(self):
            optimizer = super().configure_optimizers()
            scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": "val_macro_f1"}}

    best = pl.callbacks.ModelCheckpoint(tmp_path, monitor="val_macro_f1")
    trainer = trainer_with(best, MetricsCallback("macro_f1"), max_epochs=0, enable_checkpointing=True)
    with pytest.warns(UserWarning, match="Higher is better for val_macro_f1") as caught:
        trainer.fit(Scheduled(), loader(32), loader(32))
    texts = " ".join(str(each.message) for each in caught)
    assert "ModelCheckpoint" in texts
    assert "ReduceLROnPlateau" in texts


def test_a_deferred_step_never_waits_and_the_next_epoch_uses_the_same_accumulator():
    callback = MetricsCallback("accuracy", ct.Accumulator(5, ignore=-100), defer=True)
    labels, logits = (torch.as_tensor(each, device="meta") for each in sentences())  # reading a value would raise
    trainer = trainer_with(callback)
    used = []
    for _ in range(2):
        callback.on_validation_epoch_start(trainer, None)
        callback.on_validation_batch_end(trainer, None, as_logits(labels, logits), None, 0)
        used.append(callback._passes["val"][None].acc)
    assert used[0] is used[1]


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
        (lambda y, logits: {"intent": as_logits(y, logits)}, "pass head='intent'"),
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


class Replay(pl.LightningModule):
    """Its batches are the steps' outputs."""

    def validation_step(self, batch, batch_idx):
        return batch["output"]


def replayed(outputs, *callbacks):
    trainer = trainer_with(*callbacks)
    trainer.validate(Replay(), iter([{"output": output} for output in outputs]), verbose=False)
    return {name: value.item() for name, value in trainer.callback_metrics.items()}


@CASES
def test_every_kind_of_name_is_logged(kind):
    names, acc, expected = case(kind)
    batches = zip(*(torch.as_tensor(each).split(5) for each in (*sentences(), np.arange(12))), strict=True)
    outputs = [{"y_true": y, "logits": logits, "groups": ids} for y, logits, ids in batches]
    assert replayed(outputs, MetricsCallback(names, acc, separator="/")) == close_to(expected, "val/")


def test_ragged_tags_are_scored_as_entities():
    output = {"y_true": [["B-PER", "I-PER", "O"], ["B-LOC"]], "y_pred": [["B-PER", "O", "O"], ["B-LOC"]]}
    assert replayed([output], MetricsCallback("micro_f1", ct.Accumulator(spans=True))) == {"val_micro_f1": 0.5}


def test_only_prog_bar_metrics_reach_the_progress_bar():
    model, trainer = Model(), trainer_with(MetricsCallback("macro_f1", prog_bar=True), MetricsCallback("accuracy"))
    trainer.validate(model, loader(), verbose=False)
    assert trainer.progress_bar_metrics == {"val_macro_f1": macro_f1(*model.labels_for())}


def test_a_step_that_returns_none_is_skipped():
    class Skipping(Model):
        def training_step(self, batch, batch_idx):
            return None if batch_idx == 0 else super().training_step(batch, batch_idx)

        def validation_step(self, batch, batch_idx):
            return None if batch_idx == 0 else super().validation_step(batch, batch_idx)

    model, callback = Skipping(), MetricsCallback("accuracy", stages=("train", "val"))
    with pytest.warns(UserWarning, match="`training_step` returned `None`"):
        trainer_with(callback, max_epochs=1).fit(model, loader(), loader())
    assert callback.last_results["train"].n == ROWS - 32
    assert counts(callback.last_results["val"]) == expected_counts(*(side[32:] for side in model.labels_for()))


def test_steps_that_all_return_none_draw_a_warning_at_the_sanity_check_and_then_an_error():
    message = "Nothing was counted: validation_step returned None"
    with pytest.warns(UserWarning, match=message), pytest.raises(ct.ClasstallyError, match=message):
        trainer_with(MetricsCallback("accuracy"), max_epochs=1).fit(Model(lambda y, z: None), loader(32), loader())


def test_each_head_has_its_own_settings_and_may_be_absent_from_a_batch():
    intent = {"y_true": ["buy", "sell"], "y_pred": ["buy", "buy"]}
    slots = {"y_true": [["B-PER", "O"]], "y_pred": [["B-PER", "B-LOC"]]}
    logged = replayed(
        [{"intent": intent, "slots": slots}, {"intent": {"y_true": ["sell"] * 2, "y_pred": ["sell"] * 2}}],
        MetricsCallback("micro_f1", head="intent"),
        MetricsCallback("micro_f1", ct.Accumulator(spans=True), head="slots", separator="/"),
    )
    assert logged == close_to({"val_intent_micro_f1": 3 / 4, "val/slots/micro_f1": 2 / 3})


def test_a_head_that_never_comes_is_an_error():
    with pytest.raises(ct.ClasstallyError, match=r"the keys \['intent'\]\. Under the key 'intnet'"):
        replayed([{"intent": {"y_true": [0], "y_pred": [0]}}], MetricsCallback("accuracy", head="intnet"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("macro_f1", {"metrics": "macro_f1", "exclude": [0]}),
        ("macro_f1", {"metrics": ["accuracy", "macro_f1"], "acc": ct.Accumulator(ignore=0)}),
        ("f1[*]", {"metrics": "f1[1]", "acc": ct.Accumulator(ignore=0)}),
    ],
)
def test_one_name_with_two_meanings_is_refused_at_set_up_and_a_prefix_keeps_both(first, second):
    model = Model(lambda y, logits: pytest.fail("a step ran"))
    with pytest.raises(ct.ClasstallyError, match=r"log val_(macro_)?f1.*prefix="):
        trainer_with(MetricsCallback(first), MetricsCallback(**second)).validate(model, loader())
    output = {"y_true": [0, 0, 1, 1, 1], "y_pred": [0, 1, 1, 1, 0]}
    alone = replayed([output], MetricsCallback(first)) | replayed([output], MetricsCallback(**second, prefix="b/"))
    assert replayed([output], MetricsCallback(first), MetricsCallback(**second, prefix="b/")) == alone


def test_one_name_with_one_meaning_may_be_logged_twice():
    first, second = MetricsCallback("accuracy"), MetricsCallback(["accuracy", "macro_recall"], exclude=[0])
    logged = replayed([{"y_true": [0, 1], "y_pred": [1, 1]}], first, second)
    assert logged == {"val_accuracy": 0.5, "val_macro_recall": 1.0}


@pytest.mark.parametrize(("name", "message"), [("binary_f1", "binary"), ("macro_f1.group_min", "needs slices")])
def test_a_metric_that_cannot_be_computed_fails_at_the_sanity_check(name, message):
    model = Model()
    with pytest.raises(ct.ClasstallyError, match=message):
        trainer_with(MetricsCallback(name), max_epochs=1).fit(model, loader(), loader())
    assert model.trained_on == []


def test_the_sanity_check_need_not_meet_every_class():
    """A validation set that is sorted by class begins with one class only."""
    model = Model(lambda y, logits: {"y_true": y, "y_pred": y})
    callback = MetricsCallback(["f1[3]", "macro_f1", "accuracy.low", "recall[*]"], exclude=[2])
    trainer = trainer_with(callback, max_epochs=1)
    by_class = loader(batch_size=8, sampler=np.argsort(model.labels_for()[0]).tolist())
    trainer.fit(model, loader(32), by_class)
    assert trainer.callback_metrics["val_f1[3]"] == 1


def test_an_axis_for_labels_draws_a_warning():
    with pytest.warns(UserWarning, match="axis is not used"):
        replayed([{"y_true": [0], "y_pred": [0]}], MetricsCallback("accuracy", axis=1))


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
        assert list(report["samplers"]["counts"].values()) == [expected_counts(*report["labels"])] * 5
        assert report["samplers"]["warnings"] == []


def test_ddp_rank_with_only_padding_or_no_rows(ranks):
    for report in ranks:
        one = expected_counts(*report["labels_of_one"])
        assert report["one_row"]["counts"]["test"] == report["no_rows"]["counts"]["test/dataloader_idx_1"] == one
        assert report["one_row"]["warnings"] == report["no_rows"]["warnings"] == []


def test_ddp_with_a_batch_limit_drops_no_real_row(ranks):
    assert ranks[0]["limited"]["counts"]["test"] == expected_counts(*(labels[:128] for labels in ranks[0]["labels"]))
    assert ranks[0]["limited"]["warnings"] == []


@pytest.mark.parametrize(("run", "samples"), [("flattened", 398), ("unsplit", 794)])
def test_ddp_says_so_when_repeats_stay_in(ranks, run, samples):
    (warning,) = ranks[0][run]["warnings"]
    assert f"{samples} samples of a dataset of 397" in warning
    assert "on_step=True, sync_dist=True" in warning  # where its remedy would hang


def test_tensor_parallel_ranks_count_their_rows_once(ranks):
    for report in ranks:
        assert report["tensor_parallel"]["counts"]["test"] == expected_counts(*report["labels"])
        assert report["tensor_parallel"]["warnings"] == []


def test_ddp_ranks_log_the_classes_of_all_though_one_skipped_every_step(ranks):
    true, pred = (side[::2] for side in ranks[0]["labels"])
    expected = {f"f1[{label}]": value for label, value in enumerate(f1_score(true, pred, average=None))}
    assert [report["one_rank_skips"]["logged"] for report in ranks] == [close_to(expected, "test_")] * 2


def test_example_runs(tmp_path):
    assert "best val_macro_f1" in run_example("lightning_callback.py", tmp_path)
