import unicodedata

import classtally as ct
from tests.support import predictions, result


def test_the_textbook_report():
    r = ct.Accumulator.from_confusion([[9, 3, 0], [3, 5, 1], [1, 1, 4]], {0: "BAC", 1: "CON", 2: "EXP"}).result()
    assert str(r).splitlines()[:13] == [
        "27 rows, 3 classes averaged",
        "",
        "class     precision  recall      f1  support  tp  fp  fn",
        "BAC          0.6923  0.7500  0.7200       12   9   4   3",
        "CON          0.5556  0.5556  0.5556        9   5   4   4",
        "EXP          0.8000  0.6667  0.7273        6   4   1   2",
        "",
        "macro        0.6826  0.6574  0.6676       27",
        "micro        0.6667  0.6667  0.6667       27",
        "weighted     0.6707  0.6667  0.6668       27",
        "",
        "accuracy 0.6667, error rate 0.3333 (majority-class baseline 0.4444)",
        "balanced accuracy 0.6574, MCC 0.4751, kappa 0.4740",
    ]


def test_wide_characters_line_up():
    labels = ["고양이", "dog", unicodedata.normalize("NFD", "강아지")]
    lines = [unicodedata.normalize("NFC", line) for line in str(result(labels, labels)).splitlines()[2:6]]
    assert len({len(line) + sum("가" <= char <= "힣" for char in line) for line in lines}) == 1


def test_with_hundreds_of_classes_the_worst_are_shown():
    true, pred = predictions(20_000, 300)
    pred[true == 123] = 0
    lines = str(result(true, pred)).splitlines()
    assert lines[2] == "The 20 worst of 300 classes, by F1"
    assert lines[4].startswith("123 ")
    assert len(lines) < 35


def test_labels_cannot_steer_the_terminal():
    text = str(result(["\x1b[31mred\n"], ["a\u202eb\x9b"], groups={"\x07": ["\r"]}, confusion=True))
    assert all(line.isprintable() for line in text.split("\n"))
    assert r"\x1b[31mred\n" in text


def test_a_result_from_counts_prints():
    assert "micro        0.7500  1.0000" in str(ct.Result.from_counts([10, 20], [5, 5], [0, 0]))
