"""Where a mapping's keys are 0 to K - 1, column i is key i, whatever the order of the mapping."""

import numpy as np
import pytest

import classtally as ct
from tests.support import table

IN_ORDER = {key: f"class {key}" for key in range(12)}
ID2LABEL = dict(sorted(IN_ORDER.items(), key=lambda item: str(item[0])))  # 0, 1, 10, 11, 2, as JSON sorts them
RNG = np.random.default_rng(0)
TRUE, LOGITS, BITS = RNG.integers(0, 12, 300), RNG.normal(size=(300, 12)), RNG.integers(0, 2, (300, 12))
THRESHOLDS = {name: 0.05 + key / 15 for key, name in IN_ORDER.items()}


def test_a_perfect_model_is_perfect():
    r = ct.Accumulator({1: "dog", 0: "cat"}).update_logits([0, 1], np.eye(2)).result()
    assert (r.accuracy(), tuple(r.labels)) == (1, (1, 0))


def test_one_score_is_for_the_key_1():
    r = ct.Accumulator({1: "dog", 0: "cat"}, bins=True).update_proba([0, 1, 1], [0.1, 0.9, 0.8]).result()
    assert (r.accuracy(), r.metric("roc_auc[dog]")) == (1, 1)
    assert r.curve("reliability", bins=2).x.tolist() == pytest.approx([0.1, 0.85])


def test_keys_may_be_the_text_of_json():
    labels = {str(key): name for key, name in ID2LABEL.items()}
    assert ct.Accumulator(labels).update_logits(TRUE.astype(str), np.eye(12)[TRUE]).result().accuracy() == 1


@pytest.mark.parametrize(
    ("settings", "method", "rows", "metrics"),
    [
        ({"top_k": 3, "bins": True}, "update_logits", (TRUE, LOGITS), ["top3_accuracy", "log_loss", "roc_auc[*]"]),
        ({"ignore": "pad", "confusion": True}, "update_logits", (TRUE, LOGITS), ["f1[*]"]),
        ({"ignore": 10}, "update_logits", (TRUE, LOGITS), ["f1[*]"]),
        ({"multilabel": True}, "update", (BITS, BITS[::-1]), ["f1[*]"]),
        ({"multilabel": True, "threshold": THRESHOLDS}, "update_logits", (BITS, LOGITS), ["f1[*]"]),
    ],
)
def test_the_order_of_the_mapping_changes_only_the_order_of_the_report(settings, method, rows, metrics):
    shuffled, ordered = (getattr(ct.Accumulator(each, **settings), method)(*rows) for each in (ID2LABEL, IN_ORDER))
    for state in (shuffled, ct.from_bytes(shuffled.to_bytes())):
        assert table(state.result()) == table(ordered.result())
        assert state.result().metrics(metrics) == pytest.approx(ordered.result().metrics(metrics))
        assert list(state.result().labels)[2] in (10, 11)
    assert table((shuffled + ordered).result()) == table((ordered + ordered).result())


def test_a_frame_goes_by_its_names():
    frame = pytest.importorskip("pandas").DataFrame(np.eye(12)[TRUE], columns=list(IN_ORDER.values()))
    for columns in (IN_ORDER.values(), ID2LABEL.values()):
        assert ct.Accumulator(ID2LABEL).update_proba(TRUE, frame[list(columns)]).result().accuracy() == 1


def test_other_keys_and_lists_go_by_position():
    for labels in ({7: "dog", 0: "cat"}, [7, 0]):
        assert ct.Accumulator(labels).update_logits([7, 0], np.eye(2)).result().accuracy() == 1
    assert ct.Accumulator([1, 0]).update_logits([1, 0], np.eye(2)).result().accuracy() == 1


def test_label2id_out_of_order_draws_a_warning_whose_remedy_works():
    labels = {"dog": 1, "cat": 0}
    with pytest.warns(ct.ClasstallyWarning, match=r"sorted\(labels, key=labels.get\)"):
        ct.Accumulator(labels)
    accumulator = ct.Accumulator(sorted(labels, key=labels.get))
    assert accumulator.update_logits(["cat", "dog"], np.eye(2)).result().accuracy() == 1
