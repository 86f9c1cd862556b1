"""Every published figure comes from one command, on the files as they were published."""

import pytest

from tests.cli.running import counts, report

MICRO = ("micro_precision", "micro_recall", "micro_f1")
CNN, GOLD = "cnn_wo_discr_masked_test.jsonl", "emerging.test.annotated"


def percent(found, names):
    return [round(100 * found["metrics"][name], 6) for name in names]


@pytest.mark.parametrize(
    ("line", "published"),
    [
        (CNN, [67.170382, 53.473684, 59.544541]),
        (f"--true-file {CNN} --pred-file spanbert_tacred_test.txt", [70.793269, 70.857143, 70.825192]),
    ],
)
def test_tacred(reference_data, monkeypatch, line, published):
    monkeypatch.chdir(reference_data / "tacred")
    assert percent(report("score", *line.split(), "--exclude", "no_relation"), MICRO) == published


@pytest.mark.parametrize(
    ("name", "predictions", "published"),
    [
        (
            "imagenet_val_set",
            "pyx_argmax_predicted_labels",
            {"accuracy": 0.72732, "macro_f1": 0.720482, "mcc": 0.727073},
        ),
        (
            "cifar10_test_set",
            "pyx_argmax_predicted_labels",
            {"accuracy": 0.9294, "macro_f1": 0.929491, "mcc": 0.921577},
        ),
        ("cifar10_test_set", "pyx", {"accuracy": 0.9294, "macro_f1": 0.929491, "top2_accuracy": 0.9776}),
    ],
)
def test_images(reference_data, monkeypatch, name, predictions, published):
    monkeypatch.chdir(reference_data / "label-errors")
    found = report("score", "--true-file", f"{name}_original_labels.npy", "--pred-file", f"{name}_{predictions}.npy")
    assert {metric: round(found["metrics"][metric], 6) for metric in published} == published


@pytest.mark.parametrize(
    ("system", "published", "strict"),
    [
        ("uh_ritual", [57.536467, 32.900834, 41.863208, 31.575884, 94.182269], 41.863208),
        ("spinningbytes.txt", [47.087379, 35.959222, 40.777719, 26.984417, 94.096777], 41.305511),
    ],
)
def test_wnut17(reference_data, monkeypatch, system, published, strict):
    monkeypatch.chdir(reference_data / "wnut17")
    line = ["score", "--true-file", GOLD, "--pred-file", system, "--spans"]
    found = report(*line)
    assert (found["n"], percent(found, [*MICRO, "macro_f1", "accuracy"])) == (23_394, published)
    assert percent(report(*line, "iob2"), ["micro_f1"]) == [strict]


@pytest.mark.parametrize(
    ("pair", "answered", "published"),
    [
        (1, [30 / 40, 20 / 30], [20 / 40, 16 / 21, 16 / 33, 16 / 27]),
        (3, [7 / 10, 1 / 7], [1 / 10, 1 / 2, 1 / 7, 2 / 9]),
    ],
)
def test_semeval(reference_data, monkeypatch, pair, answered, published):
    monkeypatch.chdir(reference_data / "semeval2010")
    line = f"score --true-file answer_key{pair}.txt --pred-file proposed_answer{pair}.txt --no-header --on 1".split()
    # The official scorer also leaves out the labels that the key never has.
    absent = [label for label, (tp, _, fn) in counts(report(*line, "--unanswered", "miss")).items() if not tp + fn]
    found = report(*line, "--unanswered", "miss", *(f"--exclude={label}" for label in ["Other", *absent]))
    assert [found["metrics"][name] for name in ("accuracy", *MICRO)] == pytest.approx(published)
    found = report(*line, "--unanswered", "skip")
    assert [found["source"]["answered"], found["metrics"]["accuracy"]] == pytest.approx(answered)
