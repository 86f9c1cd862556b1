"""How each file in fixtures/v3 was made, by release 0.3.0. The files are never regenerated."""

import pyarrow as pa

import classtally as ct

TRUE = [0, 1, 1, 2]
SCORES = [[0.75, 0.125, 0.125], [0.25, 0.5, 0.25], [0.5, 0.25, 0.25], [0.125, 0.25, 0.625]]
MARKS = [[1, 0, -1], [0, 1, 1], [0, 0, 0], [1, 0, 1]]
TAGS = [["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "O", "O", "B-ORG"]]


def exact():
    return ct.Accumulator(bins="exact")


def late_labels():
    served = pa.table({"id": [1, 2, 3], "day": ["mon", "mon", "tue"], "p": [0.9, 0.2, 0.6]})
    labels = pa.table({"id": [1, 2], "label": ["fraud", "ok"]})
    options = {"score": "p", "pos_label": "fraud", "bins": "exact", "skip_unlabelled": True}
    return ct.score_table(served, true_table=labels, on="id", by="day", **options)


def findings():
    """Half of the rows from the app are wrong, and no others."""
    rows = range(2000)
    channels = ["app" if row % 10 == 0 else "web" for row in rows]
    return ct.find_slices(pa.table({"label": [1] * 2000, "pred": [int(row % 20 > 0) for row in rows], "via": channels}))


# Each is kept as a file, a pickle and a state_dict. The rest of a row reads one value, and gives what that must be.
STATES = {
    "exact": (
        lambda: exact().update_proba(TRUE, SCORES, groups=list("aabb"), sample_weight=[1, 2, 0.5, 1]),
        lambda r: r.metric("roc_auc[1]"),
        19 / 20,
    ),
    "exact_logits": (
        lambda: ct.Window(exact(), rows=8, buckets=4).update_logits([0, 1, 0, 1], [40.0, 50.0, 60.0, 70.0]),
        lambda r: r.roc_auc("binary"),
        3 / 4,
    ),
    "span_errors": (
        lambda: ct.Accumulator(spans=True, confusion=True).update(*TAGS, counts=[3]),
        lambda r: r.span_errors()["type"],
        3,
    ),
    "three_models": (
        lambda: ct.Comparison(models=3).update(TRUE, [0, 0, 0, 0], [0, 1, 0, 0], TRUE, clusters=range(4)),
        lambda r: r.against_first[1].b.accuracy() - r.a.accuracy(),
        3 / 4,
    ),
    "compared_scores": (
        lambda: ct.Comparison(bins=8).update_proba(TRUE, SCORES, SCORES[::-1]),
        lambda r: r.a.metric("roc_auc[0]") - r.b.metric("roc_auc[0]"),
        1,
    ),
    "compared_multilabel": (
        lambda: ct.Comparison(multilabel=True, ignore=-1, threshold=0.4).update_proba(MARKS, SCORES, SCORES),
        lambda r: r.b.recall("micro"),
        3 / 5,
    ),
    "late_labels": (late_labels, lambda r: r.to_dict()["coverage"][-1]["unlabelled"], 1),
}
# Each is kept as a pickle.
OBJECTS = {
    "result": (lambda: exact().update_proba(TRUE, SCORES).result(), lambda r: r.metric("roc_auc[1]"), 7 / 8),
    "ranking": (lambda: STATES["three_models"][0]().result(), lambda r: len(r.against_first), 2),
    "gate_checks": (lambda: ct.score(TRUE, TRUE).check("accuracy>=0.5"), lambda checks: checks[0].value, 1),
    "leaderboard": (
        lambda: ct.leaderboard({"bert": [ct.score(TRUE, TRUE), ct.score(TRUE, [0, 1, 2, 1])]}, ["accuracy"]),
        lambda board: "0.75" in board.report("latex"),
        True,
    ),
    "findings": (findings, lambda found: (found.findings[0].value, "via=app" in found.report()), (1 / 2, True)),
}
