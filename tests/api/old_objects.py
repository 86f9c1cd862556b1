"""How fixtures/v1_objects and fixtures/v2_objects were made, and the values that are kept beside each pickle.

With a release's `src` on PYTHONPATH, `python -m tests.api.old_objects FOLDER` writes the files that FOLDER lacks.
Only public calls are used, so every release can run this. A file that exists is never made again.
"""

import json
import math
import pickle
import sys
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import chdir, suppress
from importlib import import_module
from pathlib import Path
from types import FunctionType, SimpleNamespace

import numpy as np

import classtally as ct

ROWS = np.arange(60)
TRUE = ROWS % 3
PRED = np.where(ROWS % 7 < 5, TRUE, ROWS % 2)
OTHER = np.where(ROWS % 5 < 2, TRUE, ROWS // 2 % 3)
ANIMALS = np.array(["cat", "dog", "고양이"])
REGIONS = np.array(["eu", "us"])[ROWS % 2]
WEIGHTS = (1 + ROWS % 4) / 4
SCORES = np.eye(3)[PRED] * 0.625 + 0.125
MEMBERS = np.eye(3, dtype=int)[TRUE] | np.eye(3, dtype=int)[OTHER]
TRUE_TAGS = [["B-PER", "I-PER", "O", "B-LOC"], ["B-LOC", "O"]] * 12
PRED_TAGS = [["B-PER", "O", "O", "B-LOC"], ["B-LOC", "B-PER"]] * 12
NAMES = ["accuracy", "macro_f1"]
ERROR_BASES = (ct.ClasstallyError, ValueError, KeyError, OSError, FileNotFoundError, ImportError, UserWarning)
ERROR_FIELDS = ("argument", "position", "value", "kind", "reason", "remedy", "label", "text", "errno", "filename")


def sliced(pred=PRED, **options):
    return ct.Accumulator(confusion=True).update(ANIMALS[TRUE], ANIMALS[pred], groups=REGIONS, **options)


def scored():
    return ct.Accumulator(3, top_k=(1, 2), bins=8).update_proba(TRUE, SCORES).result()


def compared(**options):
    return ct.Comparison().update(TRUE, PRED, OTHER, groups=REGIONS, **options).result()


def changed(**options):
    return ct.diff(sliced(**options), sliced(OTHER, **options))


def from_a_log(**options):
    lines = [f"{ANIMALS[TRUE[row]]},{ANIMALS[PRED[row]]},{REGIONS[row]},{row * 120}\n" for row in ROWS]
    Path("log.csv").write_text("true,pred,region,time\n" + "".join(lines) + "cat\n", encoding="utf-8")
    return ct.score_files("log.csv", by="region", skip_bad=True, **options)


def from_an_updated_log():
    """The state records where its log is, and a local file would be named by its absolute path."""
    import fsspec

    with fsspec.open("memory://logs/log.csv", "w") as log:
        log.write("true,pred\ncat,cat\ndog,cat\n")
    return ct.score_files("memory://logs/log.csv", update="state.tally")


def after_reading(result):
    """A result keeps what it has computed, and its pickle then holds that too."""
    describe(result)
    str(result)
    return result


def raised(call):
    try:
        call()
    except ct.ClasstallyError as error:
        return error
    raise AssertionError("The call was not refused.")


def warned(call):
    with warnings.catch_warnings(record=True, action="always") as heard:
        call()
    return heard[0].message


def plot_without_matplotlib():
    from unittest import mock

    with mock.patch.dict(sys.modules, {"matplotlib": None, "matplotlib.pyplot": None}):
        sliced().result().plot("classes")


def adapter(module, name, *arguments, **options):
    return getattr(import_module(f"classtally.integrations.{module}"), name)(*arguments, **options)


def torch_metrics():
    metrics = adapter("torch", "Metrics", NAMES, prefix="val_").update(TRUE, PRED)
    metrics.compute()
    return metrics


def restored_torch_metrics():
    metrics = adapter("torch", "Metrics", NAMES, prefix="val_")
    metrics.load_state_dict(torch_metrics().state_dict())
    return metrics.update(TRUE, OTHER)


def validate(callback, pred):
    import lightning
    import torch

    class Model(lightning.LightningModule):
        def validation_step(self, batch):
            return {"y_true": batch[0], "y_pred": batch[1]}

    rows = torch.utils.data.TensorDataset(torch.tensor(TRUE), torch.tensor(pred))
    trainer = lightning.Trainer(accelerator="cpu", callbacks=[callback], logger=False, enable_progress_bar=False)
    return trainer.validate(Model(), torch.utils.data.DataLoader(rows, 32), verbose=False)


def used_callback():
    callback = adapter("lightning", "MetricsCallback", NAMES)
    validate(callback, PRED)
    del callback.log, callback.log_dict  # Lightning's doing: methods of the model, which would be pickled along
    return callback


def callback_of_one_rank():
    import torch

    callback = adapter("lightning", "MetricsCallback", NAMES)
    trainer = SimpleNamespace(world_size=2, val_dataloaders=torch.utils.data.DataLoader(range(60), 60))
    callback.on_validation_batch_end(trainer, None, {"y_true": TRUE, "y_pred": PRED}, None, 0)
    return callback


def compute_metrics(is_finished):
    compute = adapter("transformers", "ComputeMetrics", NAMES)
    compute(SimpleNamespace(predictions=np.log(SCORES), label_ids=TRUE), compute_result=is_finished)
    return compute


def ignite_metric(is_finished):
    metric = adapter("ignite", "Metric", NAMES, outputs="labels")
    metric.update((PRED, TRUE))
    if is_finished:
        metric.compute()
    return metric


# A name that begins with a framework's needs that framework.
SINCE_0_1 = {
    "public_names": lambda: {name: getattr(ct, name) for name in ct.__all__},
    "result": lambda: ct.Accumulator().update(TRUE, PRED).result(),
    "result_empty": lambda: ct.Accumulator().result(),
    "result_slices": lambda: sliced().result(),
    "result_slices_read": lambda: after_reading(sliced().result()),
    "result_of_a_slice": lambda: sliced().result().groups["us"],
    "result_two_columns": lambda: (
        ct.Accumulator().update(TRUE, PRED, groups={"region": REGIONS, "tier": ROWS // 30}).result()
    ),
    "result_names": lambda: ct.Accumulator({2: "two", 0: "zero", 1: "one"}).update(TRUE, PRED).result(),
    "result_ignore": lambda: ct.Accumulator(ignore=1, confusion=True, shard="monday").update(TRUE, PRED).result(),
    "result_weights": lambda: sliced(sample_weight=WEIGHTS).result(),
    "result_large_counts": lambda: ct.Accumulator().update([2**70, -1], [2**70, 7], counts=[2**40, 3]).result(),
    "result_scores": scored,
    "result_scores_read": lambda: after_reading(scored()),
    "result_binary": lambda: ct.Accumulator(bins=[0.25, 0.6]).update_proba(TRUE == 1, SCORES[:, 1]).result(),
    "result_multilabel": lambda: (
        ct.Accumulator(3, multilabel=True, threshold=[0.1, 0.5, 0.6], bins=4).update_proba(MEMBERS, SCORES).result()
    ),
    "result_label_sets": lambda: ct.Accumulator(multilabel=True).update([{"a", "b"}, set()], [{"a"}, {"c"}]).result(),
    "result_from_counts": lambda: ct.Result.from_counts([10, 20], [5, 5], [0, 3], [9, 1], labels=["a", "b"]),
    "result_from_counts_without_tn": lambda: ct.Result.from_counts([10, 20], [5, 5], [0, 3]),
    "result_from_confusion": lambda: ct.Accumulator.from_confusion([[50, 3], [7, 40]]).result(),
    "result_window_rows": lambda: ct.Window(ct.Accumulator(), rows=40, buckets=4).update(TRUE, PRED).result(),
    "result_window_seconds": lambda: ct.Window(ct.Accumulator(), seconds=30).update(TRUE, PRED, time=ROWS).result(),
    "result_decayed": lambda: ct.Decayed(ct.Accumulator(), half_life=20).update(TRUE, PRED).result(),
    "result_of_a_log": lambda: from_a_log(time="time", every="1h", time_unit="s").result(),
    "result_of_a_model": lambda: compared().b,
    "comparison": compared,
    "comparison_read": lambda: after_reading(compared()),
    "comparison_weights": lambda: compared(sample_weight=WEIGHTS),
    "comparison_of_a_slice": lambda: compared().groups["us"],
    "groups": lambda: sliced().result().groups,
    "groups_as_a_dict": lambda: dict(sliced().result().groups),
    "groups_of_a_comparison": lambda: compared().groups,
    "accumulator_of_a_log": from_a_log,
    "shards": lambda: (ct.Accumulator(shard="a") + ct.Accumulator(shard="b")).shards,
    "interval": lambda: sliced().result().interval("macro_f1"),
    "two_by_two": lambda: sliced().result().one_vs_rest("cat"),
    "confusions": lambda: sliced().result().top_confusions(2),
    "curve_roc": lambda: scored().curve("roc", 1),
    "curve_pr": lambda: scored().curve("pr", 1),
    "curve_reliability": lambda: scored().curve("reliability", 1, bins=4),
    "best_threshold": lambda: scored().best_threshold("f1", 1),
    "roc_auc_bounds": lambda: scored().roc_auc_bounds("macro"),
    "difference": lambda: compared().difference("macro_f1"),
    "mcnemar": lambda: compared().mcnemar(),
    "changes": lambda: compared().losses(),
    "error_input": lambda: raised(lambda: ct.Accumulator().update([0, 1], [0])),
    "error_value": lambda: raised(lambda: ct.Accumulator(3).update([0, 7], [0, 1])),
    "error_label_types": lambda: raised(lambda: ct.Accumulator().update([1], [1]).update(["1"], ["1"])),
    "error_key": lambda: raised(lambda: sliced().result().groups["asia"]),
    "error_file": lambda: raised(lambda: ct.load(".")),
    "error_missing_file": lambda: raised(lambda: ct.load("absent.tally")),
    "error_missing_extra": lambda: raised(plot_without_matplotlib),
    "error_base": lambda: ct.ClasstallyError("Refused."),
    "warning": lambda: warned(lambda: ct.Accumulator().update([-100], [0])),
    "torch_sampler": lambda: adapter("torch", "EvaluationSampler", range(10), 3, 1),
    "lightning_callback": lambda: adapter("lightning", "MetricsCallback", NAMES, ct.Accumulator(3), prefix="my_"),
    "lightning_callback_used": used_callback,
    "lightning_callback_of_one_rank": callback_of_one_rank,
    "transformers_midway": lambda: compute_metrics(is_finished=False),
    "transformers_used": lambda: compute_metrics(is_finished=True),
    "ignite_midway": lambda: ignite_metric(is_finished=False),
    "ignite_used": lambda: ignite_metric(is_finished=True),
    "keras_metric": lambda: adapter("keras", "Metric", "macro_f1", ct.Accumulator(3), outputs="labels", exclude=[0]),
}
SINCE_0_2 = {
    "result_clusters": lambda: sliced(clusters=ROWS // 6).result(),
    "result_clusters_read": lambda: after_reading(sliced(clusters=ROWS // 6).result()),
    "result_of_a_slice_with_clusters": lambda: sliced(clusters=ROWS // 6).result().groups["us"],
    "result_spans": lambda: ct.score(TRUE_TAGS, PRED_TAGS, spans=True, groups=REGIONS[:24]),
    "result_loss": lambda: ct.Accumulator(3, loss=True).update_logits(TRUE, np.log(SCORES)).result(),
    "result_booleans": lambda: ct.score(TRUE == 1, PRED == 1, ignore=[255, -100]),
    "result_regrouped": lambda: from_a_log().regroup(where={"region": "eu"}).result(),
    "result_of_a_filtered_log": lambda: from_a_log(where="region=eu", map={"dog": "cat"}).result(),
    "comparison_clusters": lambda: compared(clusters=ROWS // 6),
    "comparison_spans": lambda: ct.Comparison(spans=True).update(TRUE_TAGS, PRED_TAGS, TRUE_TAGS).result(),
    "accumulator_of_an_updated_log": from_an_updated_log,
    "diff": changed,
    "diff_read": lambda: after_reading(changed()),
    "diff_clusters": lambda: changed(clusters=ROWS // 6),
    "diff_weights": lambda: changed(sample_weight=WEIGHTS),
    "result_of_a_diff": lambda: changed().b,
    "effects": lambda: changed().explain(),
    "torch_metrics": torch_metrics,
    "torch_metrics_restored": restored_torch_metrics,
    "transformers_slices": lambda: adapter("transformers", "ComputeMetrics", "accuracy.group_min", groups="sample"),
    "sklearn_scorer": lambda: adapter("sklearn", "scorer", [*NAMES, "log_loss", "f1[1]"]),
    "prometheus_collector": lambda: adapter("prometheus", "Collector", sliced()),
}


def describe(value):
    """What a user can learn from `value`, as JSON. An adapter is put to work, which changes it."""
    if read := _READERS.get(type(value).__name__):  # first, since Ignite's metrics claim to have every attribute
        return describe(read(value))
    if isinstance(value, np.ndarray | np.generic):
        return describe(value.tolist())
    if isinstance(value, float):
        return float(f"{value:.9g}") if math.isfinite(value) else repr(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, type | FunctionType):
        return [name for name in ct.__all__ if getattr(ct, name) is value]
    if isinstance(value, BaseException):
        bases = [base.__name__ for base in ERROR_BASES if isinstance(value, base)]
        fields = {name: getattr(value, name) for name in ERROR_FIELDS if hasattr(value, name)}
        return describe({"message": str(value), "bases": bases, **fields})
    if hasattr(value, "_asdict"):
        return describe({"type": type(value).__name__, **value._asdict()})
    if isinstance(value, Mapping):
        return {str(key): describe(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [describe(each) for each in value]
    return sorted(value)  # a set


def _trimmed(summary):
    """A `to_dict()` without what a release may change, and with little of each slice, to keep the files small."""
    summary.pop("warnings", None)  # sentences
    summary.pop("differences", None)  # 0.2 tests a difference in accuracy exactly, and 0.1 did not
    summary["groups"] = [part["key"] for part in summary["groups"]]
    return summary


def _read_result(result):
    fields = {name: getattr(result, name) for name in ("n", "labels", "tp", "fp", "fn", "support")}
    slices = {key: part.tp for key, part in result.groups.items()}
    readings = {
        "confusion": result.confusion,
        "curve": lambda: result.curve("roc", 1),
        "interval": lambda: result.interval("macro_f1"),  # shows whether clusters were kept
    }
    for name, read in readings.items():
        with suppress(ct.ClasstallyError):  # this result has none
            fields[name] = read()
    return {**fields, "slices": slices, "to_dict": _trimmed(result.to_dict())}


def _read_pair(pair):
    summary = _trimmed(pair.to_dict())
    for side in ("a", "b"):
        summary[side] = summary[side]["classes"]
    slices = {key: [part.a.tp, part.b.tp] for key, part in getattr(pair, "groups", {}).items()}
    values = {"losses": pair.losses(), "slices": slices, "to_dict": summary}
    with suppress(ct.ClasstallyError):  # weights give no interval, nor do entities without clusters
        values["difference"] = pair.difference("macro_f1")
    return values


def _read_callback(callback):
    before = dict(callback.last_results)
    return {"last_results": before, "logged": validate(callback, OTHER)}


def _read_compute_metrics(compute):
    before = compute.last_result
    return {"last_result": before, "values": compute(SimpleNamespace(predictions=np.eye(3)[OTHER], label_ids=TRUE))}


def _read_metric(metric):
    if hasattr(type(metric), "update_state"):  # Keras's
        metric.update_state(TRUE, OTHER)
        return {"name": metric.name, "value": float(metric.result())}
    before = metric.last_result
    metric.update((OTHER, TRUE))
    return {"last_result": before, "values": metric.compute()}


def _read_scorer(scorer):
    estimator = SimpleNamespace(classes_=np.arange(3), predict=lambda _: PRED, predict_proba=lambda _: SCORES)
    return scorer(estimator, ROWS, TRUE)


_READERS = {
    "Accumulator": lambda acc: {"result": acc.result(), "shards": acc.shards},
    "ComparisonResult": _read_pair,
    "ComputeMetrics": _read_compute_metrics,
    "Diff": lambda diff: {**_read_pair(diff), "explain": diff.explain()},
    "EvaluationSampler": list,
    "Metric": _read_metric,
    "Metrics": lambda metrics: {"last_result": metrics.last_result, "values": metrics.compute()},
    "MetricsCallback": _read_callback,
    "Result": _read_result,
    "Scorer": _read_scorer,
}


def write_fixtures(folder):
    recipes = SINCE_0_1 if ct.__version__.startswith("0.1.") else SINCE_0_1 | SINCE_0_2
    folder.mkdir(exist_ok=True)
    for name, make in recipes.items():
        path = folder / f"{name}.pickle"
        if path.exists():
            continue
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            value = make()
        try:
            data = pickle.dumps(value)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            print(f"{ct.__version__} can't pickle {name}: {error}")
            continue
        path.with_suffix(".json").write_text(json.dumps(describe(value), separators=(",", ":")) + "\n")
        path.write_bytes(data)


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]).resolve())
