"""Every mix of options, types, strides and sizes gives what a plain loop gives."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import classtally as ct
from classtally._update import chunks, routes, scratch
from tests.update.reference import Reference, tables_of

pytestmark = pytest.mark.filterwarnings("ignore:Many scores", "ignore:threshold is not used")

KINDS = [
    "labels",
    "logits",
    "probabilities",
    "one logit",
    "one probability",
    "indicators",
    "multilabel logits",
    "paired",
]
ROW_OPTIONS = ["mask", "sample_weight", "counts", "groups"]
LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda a: np.repeat(a, 2, -1)[..., ::2],
    lambda a: np.repeat(a, 2, 0)[::2],
    lambda a: a[::-1].copy()[::-1],
]
LABELS = [[0, 1, 2, 3], [3, 0, -7, 90], [5, 2**40, -(2**62), 0], ["d", "a", "c", "b"]]


def random_case(kind, seed, chosen):
    """Settings, the method and its arguments, and the tables that they must give."""
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    def dressed(array, *dtypes):
        if array.dtype.kind in "if" and np.abs(array).max() < 120:
            array = array.astype(pick([t for t in dtypes if array.min() >= 0 or np.dtype(t).kind not in "ub"]))
        return pick(LAYOUTS)(array)

    shape = pick([(1,), (7,), (70,), (600,), (3, 50), (2, 5, 20)])
    is_multilabel, has_scores = kind in ("indicators", "multilabel logits"), "logit" in kind or "proba" in kind
    width = 2 if kind.startswith("one") else pick([2, 3, 4, 20])
    is_declared = rng.random() < 0.5
    columns = list(range(width))
    if width <= 4 and (is_declared or kind in ("labels", "paired")):
        columns = pick(LABELS)[:width]
    options = {"threshold": pick([0.5, 0.3])} if has_scores else {}
    if "ignore" in chosen:
        options["ignore"] = (
            -1 if is_multilabel else "pad" if isinstance(columns[0], str) else pick([-100, 255, columns[1], 2**35])
        )
    if "confusion" in chosen and not is_multilabel and kind != "paired":
        options["confusion"] = True
    if "top_k" in chosen and has_scores and not is_multilabel:
        options["top_k"] = (1, 3)
    if "bins" in chosen and has_scores:
        options["bins"] = 7
    rows = {
        "mask": dressed(rng.integers(0, 5, shape).clip(0, 1), "?", "i8", "f4"),
        "sample_weight": dressed(rng.integers(0, 9, shape) / 4, "f2", "f4", "f8"),
        "counts": dressed(rng.integers(0, 4, shape), "u1", "i4", "u8", "f8"),
        "groups": dressed(np.array(pick(LABELS))[rng.integers(0, 3, shape)], "i1", "i8"),
    }
    rows = {name: rows[name] for name in ROW_OPTIONS if name in chosen}
    values = np.array(columns + ([options["ignore"]] if "ignore" in options else []))
    integers = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")
    true, *preds = (
        dressed(values[rng.integers(0, len(values), shape)], *integers) for _ in range(2 + (kind == "paired"))
    )
    is_logits, keywords = "logit" in kind if has_scores else None, {}
    if is_multilabel:
        true = dressed(rng.integers(-("ignore" in options), 2, (*shape, width)), "?", "i1", "i8", "f4")
        preds = [dressed(rng.integers(0, 2, (*shape, width)), "?", "u1", "f2")]
    if has_scores:
        size = (*shape, 1 if kind.startswith("one") else width)
        preds = [
            dressed(rng.integers(-8, 9, size) / 4 if is_logits else rng.integers(0, 9, size) / 8, "f2", "f4", "f8")
        ]

    reference = Reference(columns, **options)
    for index in np.ndindex(shape):
        truth, said = true[index].tolist(), [pred[index].tolist() for pred in preds]
        is_ignored = set(truth) == {-1} if is_multilabel else truth == options.get("ignore")
        if not reference.begin(is_ignored, **{name: value[index].item() for name, value in rows.items()}):
            continue
        if kind == "paired":
            reference.add("joint", truth, *said)
        elif is_multilabel:
            reference.cells(truth, *said, is_logits)
        elif has_scores:
            reference.scores(truth, *said, is_logits)
        else:
            reference.labels(truth, *said)

    if kind.startswith("one"):
        preds = [preds[0][..., 0]]
    elif has_scores:
        axis = keywords["axis"] = pick([-1, 0, 1])
        preds = [pick(LAYOUTS)(np.moveaxis(preds[0], -1, axis))]
        true = np.moveaxis(true, -1, axis) if is_multilabel else true
    options |= {"labels": columns if is_declared else None} | ({"multilabel": True} if is_multilabel else {})
    method = "update" if not has_scores else "update_logits" if is_logits else "update_proba"
    return options, method, (true, *preds), rows | keywords, reference.tables()


def assert_tables(state, expected, times=1):
    found = tables_of(state)
    assert {name for name, table in found.items() if table} == set(expected)
    for name, table in expected.items():
        assert found[name] == pytest.approx({cell: times * amount for cell, amount in table.items()}, rel=1e-12), name


def metrics_of(r):
    return {name: r.metric(name) for name in r.to_dict()["metrics"]}


def check(kind, seed, chosen):
    options, method, arguments, keywords, expected = random_case(kind, seed, chosen)
    state = (ct.Comparison if kind == "paired" else ct.Accumulator)(**options)
    for times in (1, 2):  # the second time, every label has a slot
        assert_tables(getattr(state, method)(*arguments, **keywords), expected, times)


ALL = [*ROW_OPTIONS, "ignore", "confusion", "top_k", "bins"]
MIXES = [set(mix) for size in range(len(ALL) + 1) for mix in itertools.combinations(ALL, size)]


@pytest.fixture(params=["in place", "in scratch tables"])
def either_place(request, monkeypatch):
    if request.param == "in scratch tables":
        monkeypatch.setattr(routes, "choose_route", lambda *_: "threads")
        monkeypatch.setattr(scratch, "_VALIDATED_ROWS", 512)
        monkeypatch.setattr(chunks, "chunk_rows", lambda _, batch: 530 if batch.size > 500 else 37)


@pytest.mark.parametrize("kind", KINDS)
def test_every_mix_of_options(kind, either_place):
    unused = {"top_k", "bins"} if kind in ("labels", "indicators", "paired") else set()
    unused |= {"confusion", "top_k"} if kind in ("indicators", "multilabel logits", "paired") else set()
    for seed, mix in enumerate(mix for mix in MIXES if not mix & unused):
        if kind in ("logits", "labels", "indicators", "paired") or seed % 3 == 0:
            check(kind, seed, mix)


@settings(max_examples=150)
@given(kind=st.sampled_from(KINDS), seed=st.integers(0, 2**32), mix=st.sampled_from(MIXES))
def test_any_types_and_strides(kind, seed, mix):
    check(kind, seed, mix)


@given(kind=st.sampled_from(KINDS[:-1]), seed=st.integers(0, 2**32), mix=st.sampled_from(MIXES))
def test_streams_count_as_accumulators_do(kind, seed, mix):
    options, method, arguments, keywords, _ = random_case(kind, seed, mix)
    plain = getattr(ct.Accumulator(**options), method)(*arguments, **keywords).result()
    like = ct.Accumulator(**options)
    for stream in (
        ct.Window(like, rows=10_000, buckets=300),
        ct.Window(like, seconds=99),
        ct.Decayed(like, half_life=1e15),
    ):
        r = getattr(stream, method)(*arguments, **keywords).result()
        assert (r.n, set(r.groups)) == (plain.n, set(plain.groups))
        assert metrics_of(r) == pytest.approx(metrics_of(plain), rel=1e-9, abs=1e-9, nan_ok=True)
