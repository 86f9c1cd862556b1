"""Published scores, from real predictions fed in uneven batches and merged from other processes."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import classtally as ct
from tests.support import run_python

COUNT_SHARD = """
import sys, numpy as np, classtally as ct
true, pred = np.load(sys.argv[1])[:, int(sys.argv[2]) :: 3]
acc = ct.Accumulator(shard=sys.argv[2])
for part in np.split(np.arange(len(true)), [1, 8, 8, 300, 2500]):
    acc.update(true[part], pred[part])
acc.save(sys.argv[3])
"""


def merged_from_processes(true, pred, folder):
    np.save(folder / "rows.npy", [true, pred])
    paths = [folder / f"{shard}.tally" for shard in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda shard: run_python(COUNT_SHARD, folder / "rows.npy", shard, paths[shard]), range(3)))
    return sum(map(ct.load, paths)).result()


def tacred(folder):
    rows = list(map(json.loads, (folder / "tacred/cnn_wo_discr_masked_test.jsonl").read_text().splitlines()))
    spanbert = (folder / "tacred/spanbert_tacred_test.txt").read_text().split()
    return {
        "true": [row["label_true"] for row in rows],
        "cnn": [row["label_pred"] for row in rows],
        "spanbert": spanbert,
    }


@pytest.mark.parametrize(
    ("model", "published"),
    [("cnn", [67.170382, 53.473684, 59.544541]), ("spanbert", [70.793269, 70.857143, 70.825192])],
)
def test_tacred(reference_data, tmp_path, model, published):
    columns = tacred(reference_data)
    r = merged_from_processes(columns["true"], columns[model], tmp_path)
    scores = [metric("micro", exclude=["no_relation"]) for metric in (r.precision, r.recall, r.f1)]
    assert [round(100 * score, 6) for score in scores] == published


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("imagenet_val_set", [50000, 0.727320, 0.720482, 0.727073]),
        ("cifar10_test_set", [10000, 0.929400, 0.929491, 0.921577]),
    ],
)
def test_images(reference_data, tmp_path, name, published):
    files = (f"label-errors/{name}_{part}_labels.npy" for part in ("original", "pyx_argmax_predicted"))
    r = merged_from_processes(*(np.load(reference_data / file) for file in files), tmp_path)
    assert [round(value, 6) for value in (r.n, r.accuracy(), r.f1("macro"), r.mcc())] == published


@pytest.mark.parametrize(
    ("system", "published"),
    [
        ("uh_ritual", [57.536467, 32.900834, 41.863208, 31.575884, 94.182269, 41.863208]),
        ("spinningbytes.txt", [47.087379, 35.959222, 40.777719, 26.984417, 94.096777, 41.305511]),
    ],
)
def test_wnut17(reference_data, system, published):
    def tags_of(name):
        sentences = (reference_data / "wnut17" / name).read_text("utf-8").strip().split("\n\n")
        return [[line.split()[-1] for line in sentence.split("\n")] for sentence in sentences]

    true, pred = tags_of("emerging.test.annotated"), tags_of(system)
    r = sum(ct.Accumulator(spans=True).update(true[n::3], pred[n::3]) for n in range(3)).result()
    scores = r.metrics(["micro_precision", "micro_recall", "micro_f1", "macro_f1", "accuracy"]).values()
    assert (len(true), r.n) == (1287, 23_394)
    assert [round(100 * each, 6) for each in (*scores, ct.score(true, pred, spans="iob2").f1("micro"))] == published


@pytest.mark.filterwarnings("ignore:The y_prob values do not sum")
def test_cifar10_probabilities(reference_data):
    metrics = pytest.importorskip("sklearn.metrics")
    true = np.load(reference_data / "label-errors/cifar10_test_set_original_labels.npy")
    scores = np.load(reference_data / "label-errors/cifar10_test_set_pyx.npy")
    accumulator = ct.Accumulator(top_k=2, bins=True)
    for part in np.split(np.arange(len(true)), [1, 300, 2500]):
        accumulator.update_proba(true[part], scores[part])
    r, one_hot = accumulator.result(), np.eye(10)[true]
    assert (r.accuracy(), r.metric("top2_accuracy")) == (0.9294, 0.9776)
    for average in ("macro", "micro", "weighted", None):
        exact = metrics.roc_auc_score(one_hot, scores, average=average)
        estimate, low, high = r.roc_auc_bounds(average)
        assert np.all((low <= exact) & (exact <= high))
        assert estimate == pytest.approx(exact, abs=1e-4)
        exact = metrics.average_precision_score(one_hot, scores, average=average)
        assert r.average_precision(average) == pytest.approx(exact, abs=1e-3)
    assert r.log_loss() == pytest.approx(metrics.log_loss(true, scores), abs=1e-9)
    assert r.brier() == pytest.approx(metrics.brier_score_loss(true, scores), abs=1e-9)


@pytest.mark.parametrize(("name", "average"), [("micro_f1", "micro"), ("weighted_recall", "weighted")])
def test_paired_interval_agrees_with_a_bootstrap_of_rows(reference_data, name, average):
    columns = tacred(reference_data)
    labels, codes = np.unique(list(columns.values()), return_inverse=True)
    true, cnn, spanbert = codes.reshape(3, -1)
    kept = labels != "no_relation"

    def score(true, pred):
        tp = np.bincount(true[true == pred], minlength=len(labels))[kept].sum()
        rows, predicted = kept[true].sum(), kept[pred].sum()
        return 2 * tp / (rows + predicted) if average == "micro" else tp / rows

    rng = np.random.default_rng(0)
    draws = (rng.integers(0, len(true), len(true)) for _ in range(3000))
    bootstrap = np.quantile([score(true[i], spanbert[i]) - score(true[i], cnn[i]) for i in draws], [0.025, 0.975])
    with pytest.warns(UserWarning, match="fewer than 20 rows"):
        found = ct.Comparison().update(*columns.values()).result().difference(name, exclude="no_relation")
    assert found.estimate == pytest.approx(score(true, spanbert) - score(true, cnn))
    assert [found.low, found.high] == pytest.approx(bootstrap, abs=0.05 * np.ptp(bootstrap))
