import pytest
from sklearn.metrics import accuracy_score, f1_score, recall_score

import classtally as ct
from tests.integrations.training_support import (
    CASES,
    NO_WARNINGS,
    ROWS,
    blobs,
    case,
    close_to,
    expected_counts,
    run_example,
    run_ranks,
    sentences,
)

engines = pytest.importorskip("ignite.engine")

import torch  # noqa: E402

from classtally.integrations.ignite import Metric  # noqa: E402

pytestmark = NO_WARNINGS


def test_trained_model_matches_scikit_learn_at_every_run():
    torch.manual_seed(0)
    x, y = map(torch.from_numpy, blobs())
    model, batches = torch.nn.Linear(6, 4), list(zip(x.split(32), y.split(32), strict=True))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    trainer = engines.create_supervised_trainer(model, optimizer, torch.nn.CrossEntropyLoss())
    several, f1 = Metric(["accuracy", "weighted_recall"], outputs="logits"), Metric("macro_f1", outputs="logits")
    evaluator = engines.create_supervised_evaluator(model, {"several": several, "f1": f1, "percent": f1 * 100})
    seen = []

    @trainer.on(engines.Events.EPOCH_COMPLETED)
    def evaluate():
        seen.append((dict(evaluator.run(batches).metrics), model(x).argmax(1), f1.last_result.n))

    trainer.run(batches, max_epochs=2)
    assert len(seen) == 2
    for metrics, pred, rows in seen:
        assert type(metrics["f1"]) is type(metrics["accuracy"]) is float
        assert metrics["f1"] == pytest.approx(f1_score(y, pred, average="macro"))
        assert metrics["percent"] == pytest.approx(100 * metrics["f1"])
        assert metrics["accuracy"] == pytest.approx(accuracy_score(y, pred))
        assert metrics["weighted_recall"] == pytest.approx(recall_score(y, pred, average="weighted"))
        assert rows == ROWS


@pytest.mark.parametrize(
    ("outputs", "output", "accuracy"),
    [
        ("logits", (torch.tensor([0.3, 0.2]), torch.tensor([1, 1])), 1),
        ("probabilities", {"y_pred": torch.tensor([0.3, 0.7]), "y": torch.tensor([1, 1])}, 0.5),
        ("logits", (torch.tensor([[[0.0, 1.0], [1.0, 2.0]]]), torch.tensor([[1, 1]])), 1),  # classes on axis 1
        ("labels", ([0, 0], [0, 1]), 0.5),
        ("labels", (torch.tensor([0, 0]), torch.tensor([0, 1]), {"sample_weight": torch.tensor([3, 1])}), 0.75),
    ],
)
def test_engine_outputs_are_read_as_declared(outputs, output, accuracy):
    engine = engines.Engine(lambda engine, batch: [batch])
    Metric("accuracy", outputs=outputs, output_transform=lambda output: output[0]).attach(engine, "accuracy")
    assert engine.run([output]).metrics["accuracy"] == accuracy


def replay(**metrics):
    """An engine whose batches are its outputs."""
    engine = engines.Engine(lambda engine, batch: batch)
    for name, metric in metrics.items():
        metric.attach(engine, name)
    return engine


@CASES
def test_every_kind_of_name_reaches_the_engine(kind):
    names, acc, expected = case(kind)
    batches = zip(*(torch.as_tensor(each).split(5) for each in (*sentences(), range(12))), strict=True)
    outputs = [(logits.transpose(1, 2), y, {"groups": ids}) for y, logits, ids in batches]
    metrics = replay(scores=Metric(names, acc, outputs="logits", prefix="val/")).run(outputs).metrics
    assert metrics.pop("scores") == metrics == close_to(expected, "val/")


def test_a_running_usage_gives_each_steps_value_so_far():
    engine = replay()
    Metric("accuracy", outputs="labels").attach(engine, "so_far", "single_epoch_running_batch_wise")
    values = []
    engine.add_event_handler(engines.Events.ITERATION_COMPLETED, lambda: values.append(engine.state.metrics["so_far"]))
    engine.run([([0], [0]), ([0], [1])], max_epochs=2)
    assert values == [1, 0.5, 1, 0.5]


def test_a_deferred_update_never_waits_for_its_device():
    metric = Metric("accuracy", ct.Accumulator(5, ignore=-100), outputs="logits", axis=-1, defer=True)
    labels, logits = (torch.as_tensor(each, device="meta") for each in sentences())  # reading a value would raise
    metric.update((logits, labels))
    counting = metric._acc
    metric.reset()
    assert metric._acc is counting  # with its tables, to which a CUDA graph may add


def test_one_class_computes_a_float_and_every_class_a_dict():
    engine = replay(one=Metric("recall[b]", outputs="labels"), each=Metric("recall[*]", outputs="labels"))
    metrics = engine.run([(["a", "a", "b"], ["a", "b", "b"])]).metrics
    assert (metrics["one"], metrics["each"]) == (0.5, {"recall[a]": 1.0, "recall[b]": 0.5})


def test_one_name_with_two_meanings_draws_a_warning_and_a_prefix_keeps_both():
    def engine(**options):
        return replay(
            a=Metric(["macro_recall"], outputs="labels"), b=Metric(["macro_recall"], outputs="labels", **options)
        )

    engine()
    with pytest.warns(UserWarning, match=r"write macro_recall .* prefix="):
        engine(exclude=[0])
    metrics = engine(exclude=[0], prefix="b/").run([(torch.tensor([1, 1]), torch.tensor([0, 1]))]).metrics
    assert (metrics["macro_recall"], metrics["b/macro_recall"]) == (0.5, 1.0)


@pytest.mark.parametrize("options", [{"axis": 2}, {"prefix": "val/"}, {"plain_names": True}], ids=str)
def test_an_unused_argument_draws_a_warning(options):
    with pytest.warns(UserWarning, match=f"{next(iter(options))} is not used"):
        Metric("accuracy", outputs="labels", **options)


def test_multilabel_masks_have_their_labels_on_axis_one():
    true, pred = torch.rand(2, 2, 3, 4, 4, generator=torch.Generator().manual_seed(0)) > 0.5
    metric = Metric("f1[*]", ct.Accumulator(3, multilabel=True), outputs="labels")
    metric.update((pred, true))
    expected = f1_score(*(side.movedim(1, -1).reshape(-1, 3) for side in (true, pred)), average=None)
    assert list(metric.compute().values()) == pytest.approx(expected)


def test_state_comes_back_from_a_checkpoint(tmp_path):
    metric, restored = Metric("accuracy", outputs="labels"), Metric("accuracy", outputs="labels")
    metric.update(([0, 0, 1], [0, 1, 1]))
    torch.save(metric.state_dict(), tmp_path / "checkpoint.pt")
    restored.load_state_dict(torch.load(tmp_path / "checkpoint.pt"))
    restored.update(([1], [1]))
    assert restored.compute() == 0.75


@pytest.mark.parametrize("output", [torch.zeros(2), (1, 2, 3), ([0.5], [1], {"weights": [1]})])
def test_other_outputs_are_refused(output):
    with pytest.raises(ct.ClasstallyError, match="output_transform"):
        Metric("accuracy", outputs="logits").update(output)


def test_wrong_name_is_refused_at_once():
    with pytest.raises(ct.ClasstallyError, match="No metric is named"):
        Metric("f1_macro", outputs="logits")


def test_two_ranks_are_exact_or_say_so(tmp_path):
    x, y = blobs()
    first, second = run_ranks("ignite_ranks.py", tmp_path)
    assert first == second
    assert first["counts"] == first["restored"] == expected_counts(y, x[:, :4].argmax(1))
    assert first["EvaluationSampler"] == []
    assert "398 samples of a dataset of 397" in first["DistributedSampler"][0]


def test_example_runs(tmp_path):
    assert "macro F1" in run_example("ignite_metric.py", tmp_path)
