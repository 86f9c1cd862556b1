"""The options that the adapters share, through each of them. Keras's are in keras_checks.py."""

import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import classtally as ct
from classtally._api.accumulator import is_deferring
from classtally._api.base import settings_of
from classtally.integrations._training import Scoring
from tests.integrations.training_support import NO_WARNINGS, TAGS, blobs, close_to

pytestmark = NO_WARNINGS

# Trackers drop or replace the characters that tell these apart.
AWKWARD = [
    "a b",
    "a_b",
    "a/b",
    "a.b",
    "a:b",
    "ab",
    "猫",
    "犬",
    "",
    ".",
    "..",
    "*",
    "[x]",
    "x].low",
    "x" * 300,
    "x" * 301,
]


def adapter(framework, name, *arguments, **options):
    """After a pickle, which must keep every option."""
    pytest.importorskip(framework)
    made = getattr(pytest.importorskip(f"classtally.integrations.{framework}"), name)(*arguments, **options)
    return pickle.loads(pickle.dumps(made))


def by_torch(names, acc, y, probabilities, rows, **options):
    return adapter("torch", "Metrics", names, acc, **options).update_proba(y, probabilities, **rows).compute()


def by_ignite(names, acc, y, probabilities, rows, **options):
    metric = adapter("ignite", "Metric", names, acc, outputs="probabilities", axis=-1, **options)
    metric.update((probabilities, y, rows))
    return metric.compute()


def by_transformers(names, acc, y, probabilities, rows, **options):
    keys = dict.fromkeys(rows, "sample")
    compute = adapter("transformers", "ComputeMetrics", names, acc, outputs="probabilities", **keys, **options)
    return compute(SimpleNamespace(predictions=probabilities, label_ids=y))


def validated(callback, output, **options):
    import lightning.pytorch as pl

    from tests.integrations.lightning_ranks import QUIET

    class Replay(pl.LightningModule):
        def validation_step(self, batch):
            return output

    return pl.Trainer(callbacks=[callback], **QUIET | options).validate(Replay(), iter([0]), verbose=False)[0]


def by_lightning(names, acc, y, probabilities, rows, **options):
    callback = adapter("lightning", "MetricsCallback", names, acc, **options)
    logged = validated(callback, {"y_true": y, "probabilities": probabilities, **rows})
    return {name.removeprefix("val_"): value for name, value in logged.items()}


def by_sklearn(names, acc, y, probabilities, rows, **options):
    flat = probabilities.reshape(y.size, -1)
    estimator = SimpleNamespace(
        classes_=np.arange(flat.shape[1]), predict=lambda _: flat.argmax(1), predict_proba=lambda _: flat
    )
    keys = {name: np.repeat(column, y.size // len(y)) for name, column in rows.items()}
    values = adapter("sklearn", "scorer", names, acc, **options)(estimator, None, y.ravel(), **keys)
    return {name.removeprefix("neg_"): abs(value) for name, value in values.items()}


ADAPTERS = pytest.mark.parametrize("score", [by_torch, by_ignite, by_transformers, by_lightning, by_sklearn])


def samples(classes=3):
    """Labels (120, 5) and their probabilities."""
    x, y = blobs(600, 3)
    odds = np.exp(np.pad(x[:, :3], [(0, 0), (0, classes - 3)]).astype(float))
    return y.reshape(120, 5), (odds / odds.sum(axis=1, keepdims=True)).reshape(120, 5, classes)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The address of an MLflow file store."""
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.chdir(tmp_path)
    pytest.importorskip("mlflow")
    return (tmp_path / "runs").as_uri()


@ADAPTERS
def test_mlflow_keeps_a_value_for_each_label_under_plain_names(score, store):
    from mlflow import MlflowClient

    y, probabilities = samples(len(AWKWARD))
    names = ["accuracy", "precision[*]", "recall[*].group_max"]
    acc = ct.Accumulator(dict(enumerate(AWKWARD)))
    rows = {"groups": np.arange(len(y))}
    values = score(names, acc, y, probabilities, rows, plain_names=True)
    bracketed = acc.empty().update_proba(y, probabilities, **rows).result().metrics(names)
    assert np.sort(list(values.values())) == pytest.approx(np.sort(list(bracketed.values())), nan_ok=True)
    assert values["precision/a_b"] == pytest.approx(bracketed["precision[a_b]"])
    client = MlflowClient(store)
    run = client.create_run(client.create_experiment("names")).info.run_id
    for name, value in values.items():
        client.log_metric(run, name, value)
    assert client.get_run(run).data.metrics == pytest.approx(values, nan_ok=True)


@pytest.mark.filterwarnings("error:MLFlow only allows")
def test_lightnings_mlflow_logger_keeps_the_names_of_steps_and_epochs_apart(store):
    labels = [*AWKWARD, "ab_step"]
    callback = adapter("lightning", "MetricsCallback", "f1[*]", plain_names=True, on_step=True, separator="/")
    logger = pytest.importorskip("lightning.pytorch.loggers").MLFlowLogger(tracking_uri=store)
    validated(callback, {"y_true": labels, "y_pred": labels}, logger=logger)
    stored = logger.experiment.get_run(logger.run_id).data.metrics
    assert len([name for name in stored if name.startswith("val/")]) == 2 * len(labels)
    assert {"val/f1/ab", "val/f1/ab_step", "val/f1_step/ab"} < stored.keys()


@ADAPTERS
def test_bounds_that_need_clusters_are_reported(score):
    y, probabilities = samples()
    names = ["macro_f1.low", "macro_roc_auc.low", "log_loss.high", "roc_auc[*].high"]
    acc = ct.Accumulator(3, bins="exact")
    rows = {"clusters": np.arange(len(y))}
    expected = acc.empty().update_proba(y, probabilities, **rows).result().metrics(names)
    assert score(names, acc, y, probabilities, rows) == close_to(expected)
    with pytest.raises(ct.ClasstallyError, match="clusters="):
        score(names[1:], acc, y, probabilities, {})


def test_without_rows_a_bound_is_nan():
    values = adapter("torch", "Metrics", ["micro_f1.low", "f1[*].high"], ct.Accumulator(TAGS, spans=True)).compute()
    assert list(values) == ["micro_f1.low", "f1[PER].high", "f1[LOC].high"]
    assert all(map(math.isnan, values.values()))


@ADAPTERS
def test_min_support_leaves_out_slices(score):
    y, probabilities = samples()
    names = ["dice[0].group_mean"]
    rows = {"groups": np.arange(len(y))}
    result = ct.Accumulator().update_proba(y, probabilities, **rows).result()
    expected = result.metrics(names, min_support=1)
    assert expected != close_to(result.metrics(names))
    assert score(names, None, y, probabilities, rows, min_support=1) == close_to(expected)


def test_the_scorer_negates_a_gap_and_never_a_ratio():
    estimator = SimpleNamespace(predict=lambda _: [0, 1, 1, 1, 1, 1])
    score = adapter("sklearn", "scorer", ["accuracy.group_gap", "error_rate.group_ratio"])
    values = score(estimator, None, [0, 0, 0, 1, 1, 1], groups=[0, 0, 1, 1, 1, 1])
    assert values == {"neg_accuracy.group_gap": -0.25, "error_rate.group_ratio": 0.5}


@pytest.mark.parametrize(
    "acc",
    [
        ct.Accumulator({3: "c", 1: "a"}, ignore=[255, -100], confusion=True, threshold=0.2, max_bytes=10**7),
        ct.Accumulator(7, top_k=(2, 3), bins="exact"),
        ct.Accumulator(["b", "a"], multilabel=True, threshold=[0.1, 0.7], bins=[0.25, 0.5], loss=True),
        ct.Accumulator(TAGS, spans="iob2"),
        ct.Accumulator(dict(enumerate(TAGS)), spans=True, confusion=True),
    ],
    ids=["names", "scores", "multilabel", "tags", "id2label"],
)
def test_defer_changes_no_other_setting(acc):
    deferring = Scoring.validated("micro_f1", acc, defer=True).empty()
    assert is_deferring(deferring)
    assert not is_deferring(acc)
    assert deferring.to_bytes() == acc.to_bytes()
    assert settings_of(deferring).max_bytes == settings_of(acc).max_bytes


@pytest.mark.parametrize("score", [by_torch, by_ignite, by_transformers, by_lightning])
def test_the_second_of_two_declared_classes_is_positive_unless_another_is_named(score):
    y, probabilities = np.array([2, 5, 5, 5]), np.array([[0.9, 0.1], [0.2, 0.8], [0.6, 0.4], [0.7, 0.3]])
    arguments = (["binary_recall"], ct.Accumulator([2, 5]), y, probabilities, {})
    assert score(*arguments) == close_to({"binary_recall": 1 / 3})
    assert score(*arguments, pos_label=2) == close_to({"binary_recall": 1})
