"""Which rows count."""

import classtally as ct


def test_labels_still_to_come_and_answers_that_never_came(write):
    r = ct.score_files(write("true,pred\na,a\nb,a\n,b\n,a\n"), skip_unlabelled=True).result()
    assert (r.accuracy(), r.to_dict()["dropped"]["unlabelled"]) == (1 / 2, 2)
    r = ct.score_files(write("true,pred\na,a\nb,b\nb,\n"), unanswered="miss").result()
    assert (r.accuracy(), r.precision("micro"), r.recall("micro")) == (2 / 3, 1, 2 / 3)


def test_ignored_rows_are_counted_whatever_they_predict(write):
    r = ct.score_files(write("true,pred\n-100,\n1,1\n"), ignore="-100").result()
    assert (r.n, r.to_dict()["dropped"]["ignored"]) == (1, 1)


def test_multilabel_rows_without_any_label_are_rows(write):
    inputs = [
        {"paths": write("true,pred\na,a\n,\n\nb,a\n")},
        {"paths": write("true,pred\n{'a'},{'a'}\nset(),set()\n{'b'},{'a'}\n", "sets.csv")},
        {"true_file": write("a\n\nb\n", "true.txt"), "pred_file": write("a\n\na\n", "pred.txt")},
    ]
    for arguments in inputs:
        r = ct.score_files(**arguments, multilabel=True).result()
        assert (r.n, r.labels, r.accuracy()) == (3, ("a", "b"), 2 / 3)
