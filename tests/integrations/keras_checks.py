"""Run by test_keras.py under pytest, once a backend: Keras fixes its backend when it is imported."""

import contextlib
import io
import pickle
import re
import zipfile
from unittest import mock

import keras
import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, top_k_accuracy_score

import classtally as ct
from classtally.integrations.keras import Metric
from tests.integrations.training_support import (
    ANIMALS,
    CASES,
    NO_WARNINGS,
    ROWS,
    blobs,
    case,
    close_to,
    counts,
    expected_counts,
    private_names,
    sentences,
)

pytestmark = NO_WARNINGS
BACKEND = keras.backend.backend()
X, Y = blobs()


def compiled(*metrics, units=4, activation="softmax", loss="sparse_categorical_crossentropy", shape=(6,), **options):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input(shape), keras.layers.Dense(units, activation)])
    model.compile(keras.optimizers.SGD(0.2), loss, metrics=list(metrics), **options)
    return model


def scores(model, x=X):
    return keras.ops.convert_to_numpy(model(x))


def evaluated(model, x=X, y=Y, **options):
    return model.evaluate(x, y, return_dict=True, verbose=0, **options)


@pytest.mark.parametrize("mode", [{}, {"run_eagerly": True}, {"steps_per_execution": 3}], ids=str)
def test_fit_and_evaluate_match_scikit_learn(mode):
    f1, accuracy = Metric("macro_f1", outputs="probabilities"), Metric("accuracy", outputs="probabilities", name="ours")
    top2 = Metric("top2_accuracy", ct.Accumulator(4, top_k=2), outputs="probabilities")
    model, steps = compiled(f1, top2, accuracy, "accuracy", **mode), []
    watch = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: steps.append(dict(logs)))
    history = model.fit(X, Y, epochs=2, validation_data=(X[:101], Y[:101]), callbacks=[watch], verbose=0).history
    pred = scores(model).argmax(1)
    assert history["ours"] == pytest.approx(history["accuracy"])
    assert [float(step["ours"]) for step in steps] == pytest.approx([float(step["accuracy"]) for step in steps])
    assert history["val_macro_f1"][-1] == pytest.approx(f1_score(Y[:101], pred[:101], average="macro"), rel=1e-12)
    logs = evaluated(model)
    assert type(logs["macro_f1"]) is float
    assert logs["top2_accuracy"] == pytest.approx(top_k_accuracy_score(Y, scores(model), k=2))
    assert counts(f1.last_result) == expected_counts(Y, pred)


def test_saved_model_keeps_the_metric_and_its_settings(tmp_path):
    acc = ct.Accumulator(4, ignore=3)
    metric = Metric("macro_f1", acc, outputs="logits", exclude=np.array([0]), zero_division=np.nan, name="f1")
    model = compiled(metric, activation=None, loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(X, Y, verbose=0)
    model.save(tmp_path / "model.keras")
    expected = f1_score(Y[Y != 3], scores(model).argmax(1)[Y != 3], average="macro", labels=[1, 2])
    assert evaluated(keras.saving.load_model(tmp_path / "model.keras"))["f1"] == pytest.approx(expected)


def test_early_stopping_knows_which_way_is_better():
    model = compiled(Metric("macro_f1", outputs="probabilities"), Metric("error_rate", outputs="probabilities"))
    up, down = (keras.callbacks.EarlyStopping(name, patience=5) for name in ("macro_f1", "error_rate"))
    history = model.fit(X, Y, epochs=3, callbacks=[up, down], verbose=0).history
    assert (up.best, down.best) == (max(history["macro_f1"]), min(history["error_rate"]))


def test_model_checkpoint_keeps_the_best_model_and_not_the_worst(tmp_path):
    acc, ways = ct.Accumulator(4, loss=True), {"macro_f1": max, "f1[3]": max, "error_rate": min, "perplexity": min}
    model = compiled(*(Metric(name, acc, outputs="probabilities") for name in ways))
    callbacks = [
        keras.callbacks.ModelCheckpoint(tmp_path / f"{place}.keras", f"val_{name}", save_best_only=True)
        for place, name in enumerate(ways)
    ]
    history = model.fit(X, Y, epochs=3, validation_data=(X, Y), callbacks=callbacks, verbose=0).history
    for callback, best in zip(callbacks, ways.values(), strict=True):
        values = history[callback.monitor]
        assert callback.best == best(values) != values[0]


def replay(*metrics, mask_value=None, weighted=False):
    """A model that gives back its input."""
    layer = keras.layers.Identity() if mask_value is None else keras.layers.Masking(mask_value)
    model = keras.Sequential([keras.Input((7, 5)), layer])
    kind = "weighted_metrics" if weighted else "metrics"
    model.compile(loss=lambda true, logits: keras.ops.sum(logits, -1), **{kind: list(metrics)})
    return model


@CASES
def test_every_kind_of_name_is_logged_also_after_loading(kind):
    (names, acc, expected), (labels, logits) = case(kind), sentences()
    metrics = [Metric(name, acc, outputs="logits", groups="sample") for name in names]
    model = replay(*(Metric.from_config(metric.get_config()) for metric in metrics))
    for _ in range(2):
        logs = evaluated(model, logits, labels, batch_size=4)
        del logs["loss"]
        assert logs == close_to(expected)


def test_plain_names_bounds_and_min_support_survive_the_config():
    labels, logits = (np.concatenate([each] * 3) for each in sentences())  # enough clusters for an interval
    acc = ct.Accumulator(dict(enumerate(ANIMALS)), ignore=-100, loss=True)
    options = {"outputs": "logits", "groups": "sample", "clusters": "sample", "plain_names": True}
    metrics = [
        Metric("f1[*]", acc, **options),
        Metric("fnr[*]", acc, name="missed", **options),
        Metric("log_loss.high", acc, **options),
        Metric("dice[cat].group_mean", acc, min_support=2, **options),
    ]
    result = acc.empty().update_logits(labels, logits, groups=range(36), clusters=range(36)).result()
    logs = evaluated(replay(*(Metric.from_config(metric.get_config()) for metric in metrics)), logits, labels)
    expected = result.metrics(["f1[*]", "log_loss.high", "dice[cat].group_mean"], plain_names=True, min_support=2)
    expected |= {f"missed/{name}": result.metric(f"fnr[{name}]") for name in ANIMALS}
    del logs["loss"]
    assert logs == close_to(expected)


@pytest.mark.parametrize("defer", [False, True])
def test_one_hot_rows_of_zeros_are_left_out(defer):
    labels, logits = sentences()
    metric, kept = Metric("accuracy", ct.Accumulator(5), outputs="logits", one_hot=True, defer=defer), labels >= 0
    evaluated(replay(metric), logits, (labels[..., None] == np.arange(5)).astype(np.float32))
    assert counts(metric.last_result) == expected_counts(labels[kept], logits.argmax(2)[kept])


@pytest.mark.parametrize(("weighted", "defer"), [(False, False), (True, False), (True, True)])
def test_masked_steps_are_left_out(weighted, defer):
    labels, logits = sentences()
    metric, kept = Metric("accuracy", ct.Accumulator(5, defer=defer), outputs="logits"), labels >= 0
    model = replay(metric, mask_value=0.0, weighted=weighted)
    evaluated(model, logits * kept[..., None], labels * kept, sample_weight=np.ones((12, 7)))
    assert counts(metric.last_result) == expected_counts(labels[kept], logits.argmax(2)[kept])


@pytest.mark.parametrize("weighted", [False, True])
def test_an_embeddings_mask_reaches_the_metric_in_training_or_the_user_hears(weighted):
    labels, _ = sentences()
    metric, kept = Metric("accuracy", outputs="probabilities"), labels >= 0
    layers = [keras.layers.Embedding(6, 4, mask_zero=True), keras.layers.Dense(5, "softmax")]
    model, data = keras.Sequential([keras.Input((7,), dtype="int32"), *layers]), ((labels + 1) * kept, labels * kept)
    model.compile("sgd", "sparse_categorical_crossentropy", **{"weighted_metrics" if weighted else "metrics": [metric]})
    model.fit(*data, sample_weight=kept.astype(np.float32) if weighted else None, verbose=0)
    is_lost = BACKEND == "jax" and not weighted
    assert metric.last_result.n == (kept.size if is_lost else kept.sum())
    with pytest.warns(UserWarning, match="weight 0, under weighted_metrics") if is_lost else contextlib.nullcontext():
        evaluated(model, *data)
    assert metric.last_result.n == kept.sum()


def test_warnings_about_the_data_wait_for_the_end_of_the_epoch():
    order = np.argsort(Y)  # the first batches have few rows, and one class
    metrics = [Metric("f1[0].low", outputs="labels"), Metric("f1[3]", outputs="labels")]
    model = keras.Sequential([keras.Input((1,)), keras.layers.Identity()])
    model.compile(loss="mse", metrics=metrics)
    labels = Y[order, None].astype(np.float32)
    assert evaluated(model, labels, labels, batch_size=8)["f1[3]"] == 1
    with pytest.warns(UserWarning, match="fewer than 20"):
        evaluated(model, labels[:16], labels[:16], batch_size=8)


def test_one_hot_labels_must_be_declared():
    hot, loss = np.eye(4, dtype=np.float32)[Y], "categorical_crossentropy"
    model = compiled(Metric("macro_f1", outputs="probabilities", one_hot=True), loss=loss)
    assert evaluated(model, y=hot)["macro_f1"] == pytest.approx(f1_score(Y, scores(model).argmax(1), average="macro"))
    with pytest.raises(ct.ClasstallyError, match="one_hot=True"):
        evaluated(compiled(Metric("macro_f1", outputs="probabilities"), loss=loss), y=hot)


def test_binary_and_multilabel_outputs():
    options = {"activation": "sigmoid", "loss": "binary_crossentropy"}
    model = compiled(Metric("binary_f1", outputs="probabilities"), units=1, **options)
    assert evaluated(model, y=Y % 2)["binary_f1"] == pytest.approx(f1_score(Y % 2, scores(model) > 0.5))
    metric = Metric("macro_f1", ct.Accumulator(multilabel=True), outputs="probabilities")
    model, true = compiled(weighted_metrics=[metric], **options), (X[:, :4] > 0).astype(np.float32)
    expected = f1_score(true, scores(model) > 0.5, average="macro", sample_weight=Y + 1.0)
    assert evaluated(model, y=true, sample_weight=Y + 1.0)["macro_f1"] == pytest.approx(expected)


def test_a_sample_weight_covers_its_tokens():
    x, y, weights = X[:396].reshape(132, 3, 6), Y[:396].reshape(132, 3, 1), np.arange(132.0)
    metric = Metric("accuracy", outputs="probabilities")
    pred = scores(compiled(shape=(3, 6)), x)
    metric.update_state(*map(keras.ops.convert_to_tensor, (y, pred, weights)))
    assert metric.result() == pytest.approx(
        accuracy_score(y.ravel(), pred.argmax(2).ravel(), sample_weight=weights.repeat(3))
    )


def test_refused_batch_raises_and_the_model_goes_on_working():
    metric = Metric("accuracy", outputs="probabilities")
    model, broken = compiled(metric), X.copy()
    broken[40] = np.nan
    with pytest.raises(ct.ClasstallyError, match=r"probabilities\[8, 0\] is nan"):
        evaluated(model, broken)
    assert evaluated(model)["accuracy"] == pytest.approx(accuracy_score(Y, scores(model).argmax(1)))
    assert metric.last_result.n == ROWS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "f1_macro"}, "Did you mean"),
        ({"metric": ["accuracy", "macro_f1"]}, "a Metric for each"),
        ({"metric": "macro_f1", "acc": ct.Accumulator(multilabel=True), "one_hot": True}, "one label a row"),
        ({"metric": "log_loss.low", "acc": ct.Accumulator(loss=True)}, "clusters="),
        ({"metric": "f1[*]"}, "needs declared labels"),
        ({"metric": "macro_dice.group_mean"}, 'groups="sample"'),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        Metric(outputs="logits", **arguments)


if BACKEND == "jax":

    def test_batches_split_over_devices_are_counted_once():
        metric = Metric("accuracy", outputs="probabilities")
        assert len(keras.distribution.list_devices()) == 2
        with keras.distribution.DataParallel().scope():
            model = compiled(metric)
            evaluated(model, X[:384], Y[:384])
        assert counts(metric.last_result) == expected_counts(Y[:384], scores(model, X[:384]).argmax(1))


if BACKEND == "torch":

    def test_torch_compile_counts_each_batch_once():
        import torch

        metric, operations = Metric("accuracy", outputs="logits"), set()

        def record(graph, inputs):
            operations.update(node.target.__name__ for node in graph.graph.nodes if node.op == "call_function")
            return graph

        @torch.compile(backend=record)  # traces as jit_compile=True does, but needs no C++ compiler
        def step(x, y):
            metric.update_state(y, 2 * x[:, :4])
            return metric.result()

        values = [step(x, y) for x, y in zip(torch.tensor(X).split(100), torch.tensor(Y).split(100), strict=True)]
        assert counts(metric.last_result) == expected_counts(Y, X[:, :4].argmax(1))
        assert values[-1] == metric.last_result.accuracy()
        assert operations - {"getattr"} == {"getitem", "mul"}  # classtally only reads shapes in the graph

    @pytest.mark.parametrize("one_hot", [False, True])
    def test_a_deferred_update_fetches_nothing_from_its_device(one_hot):
        from tests.device.remote import Remote, moved

        metric = Metric("accuracy", ct.Accumulator(4), outputs="logits", one_hot=one_hot, defer=True)
        true = np.eye(4)[Y] if one_hot else Y[:, None]
        tensors = [moved(each.astype(np.float32), "cpu") for each in (true, X[:, :4], Y + 1)]  # as Keras casts them
        with mock.patch.object(Remote, "cpu") as fetch, mock.patch("classtally._device.transfer.fetch", fetch):
            metric.update_state(*tensors)
        fetch.assert_not_called()
        assert metric.result() == pytest.approx(accuracy_score(Y, X[:, :4].argmax(1), sample_weight=Y + 1))

    def test_several_processes_are_refused(monkeypatch):
        monkeypatch.setattr("torch.distributed.is_initialized", lambda: True)
        monkeypatch.setattr("torch.distributed.get_world_size", lambda: 2)
        metric = Metric("accuracy", outputs="labels")
        with pytest.raises(ct.ClasstallyError, match="counts in one process"):
            metric.update_state(Y, Y)
        assert metric.last_result.n == 0


if BACKEND == "tensorflow":

    def test_xla_is_refused_with_the_remedy():
        with pytest.raises(ct.ClasstallyError, match="jit_compile=False"):
            evaluated(compiled(Metric("accuracy", outputs="probabilities"), jit_compile=True))


def test_a_pickle_names_nothing_private():
    metric = Metric("macro_f1", ct.Accumulator(3), outputs="labels", groups="sample")
    assert private_names(metric) == set()
    assert pickle.loads(pickle.dumps(metric)).get_config() == metric.get_config()
    _, (saved,) = metric.__reduce__()  # Keras pickles its own saved file, whose config names the class
    config = zipfile.ZipFile(io.BytesIO(saved.getvalue())).read("config.json").decode()
    assert set(re.findall(r"classtally\.[\w.]+", config)) == {"classtally.integrations.keras"}
