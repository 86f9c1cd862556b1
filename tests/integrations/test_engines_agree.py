"""Dask, Spark and Spark Connect count as one process does, and as the command does."""

import datetime
import importlib
import json

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import classtally as ct
from tests.integrations import engine_support
from tests.support import command

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

spark, connect = engine_support.spark, engine_support.connect

ROWS = 240
TAGS = ["O", "B-PER", "I-PER", "B-LOC"]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)

    def drawn(*values):
        return [values[place] for place in rng.integers(0, len(values), ROWS)]

    noon = datetime.datetime(2025, 3, 1, 12)
    lengths = rng.integers(0, 6, ROWS)
    return {
        "truth": drawn(*({"label": label, "by": {"team": team}} for label in (False, True) for team in ("x", None))),
        "flagged": drawn(False, True),
        "mobile": [None, *drawn(False, True, None)[1:]],
        "day": drawn(noon.date(), None),
        "local": drawn(noon, noon.replace(microsecond=250_000), None),
        "at": drawn(noon.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=9))), None),
        "label": drawn("a", "b", "c"),
        "old": drawn("a", "b", "c"),
        "new": drawn("a", "b"),
        "n": drawn(0, 1, 5),
        "user": drawn(*range(40)),
        "p": drawn(0.125, 0.25, 0.75),
        "ps": drawn([0.5, 0.25, 0.25], [0.125, 0.125, 0.75]),
        "tags": [rng.choice(TAGS, length).tolist() for length in lengths],
        "found": [rng.choice(TAGS, length).tolist() for length in lengths],
        "q": rng.random(ROWS).tolist(),
        "qs": rng.dirichlet([1, 1, 1], ROWS).tolist(),
    }


@pytest.fixture(scope="module")
def folder(rows, tmp_path_factory):
    """Partitioned by date, as `dt=2025-03-01/`."""
    folder, table = tmp_path_factory.mktemp("table"), pa.table(rows)
    for day in (1, 2):
        (part := folder / f"dt=2025-03-0{day}").mkdir()
        pq.write_table(table.slice((day - 1) * ROWS // 2, ROWS // 2), part / "part.parquet")
    return folder


def counter(request, engine, folder):
    if engine == "dask":
        frame = pytest.importorskip("dask.dataframe").read_parquet(folder)
    else:
        frame = request.getfixturevalue(engine).read.parquet(str(folder))
    module = importlib.import_module(f"classtally.integrations.{'dask' if engine == 'dask' else 'spark'}")
    return lambda *names, **options: module.accumulate(frame, *names, **options)


@pytest.fixture(params=["dask", "spark", "connect"])
def accumulate(request, folder):
    return counter(request, request.param, folder)


def test_states_of_the_command_and_the_engines_merge_into_one(request, folder, tmp_path):
    def slices(output, scale=1):
        return {
            json.dumps(group["key"]).replace('"true"', "1").replace('"false"', "0"): [
                [scale * row[count] for count in ("tp", "fp", "fn")] for row in group["classes"]
            ]
            for group in json.loads(output)["groups"]
        }

    by = ["dt", "mobile", "day", "local", "at", "truth.by.team"]
    flags = ["--true", "truth.label", "--pred", "flagged", *(f"--by={name}" for name in by)]
    alone, _ = command("score", folder, *flags, "--format", "json", "--save", tmp_path / "command.tally")
    for engine in ("dask", "spark", "connect"):
        counter(request, engine, folder)("truth.label", "flagged", by=by).save(tmp_path / f"{engine}.tally")
    merged, messages = command("merge", *sorted(tmp_path.glob("*.tally")), "--format", "json")
    assert "no confusion table" in merged + messages
    assert (json.loads(merged)["n"], len(json.loads(merged)["classes"])) == (4 * ROWS, 2)
    assert len(slices(alone)) > 50
    assert slices(merged) == slices(alone, scale=4)


@pytest.mark.parametrize(
    ("line", "names", "options"),
    [
        ("compare --true label --pred old --pred new --by dt", ("label", ["old", "new"]), {"by": "dt"}),
        ("score --true label --pred old --count n --cluster user", ("label", "old"), {"count": "n", "cluster": "user"}),
        ("score --true tags --pred found --spans", ("tags", "found"), {"like": ct.Accumulator(spans=True)}),
    ],
    ids=["comparison", "clusters", "spans"],
)
def test_an_engines_state_can_stand_in_for_the_commands(request, folder, tmp_path, line, names, options):
    """Dask speaks for Spark too, since the tests below hold both to the bytes of one process."""
    command(line.split()[0], folder, *line.split()[1:], "--save", tmp_path / "command.tally")
    theirs = ct.load(tmp_path / "command.tally")
    counter(request, "dask", folder)(*names, **options).save(tmp_path / "dask.tally")
    command("merge", tmp_path / "command.tally", tmp_path / "dask.tally", "--save", tmp_path / "merged.tally")
    merged, alone = ct.load(tmp_path / "merged.tally").result(), theirs.result()
    if isinstance(theirs, ct.Comparison):
        merged, alone = merged.b, alone.b
    assert (merged.labels, merged.groups.keys()) == (alone.labels, alone.groups.keys())
    assert (merged.tp.tolist(), merged.fp.tolist()) == ((2 * alone.tp).tolist(), (2 * alone.fp).tolist())
    if "cluster" in options:  # a user in two buckets would count as two, and narrow the interval
        assert merged.metric("macro_f1.low") == pytest.approx(alone.metric("macro_f1.low"))


def test_dates_and_times_are_keys_in_iso_8601(accumulate):
    keys = accumulate("label", "old", by=["dt", "day", "local", "at"]).result().groups
    assert [set(part) for part in zip(*keys, strict=True)] == [
        {"2025-03-01", "2025-03-02"},
        {"2025-03-01", None},
        {"2025-03-01T12:00:00", "2025-03-01T12:00:00.250000", None},
        {"2025-03-01T03:00:00+00:00", None},
    ]


def test_counts_and_clusters(accumulate, rows):
    expected = ct.Accumulator().update(rows["label"], rows["old"], counts=rows["n"], clusters=rows["user"])
    assert accumulate("label", "old", count="n", cluster="user").to_bytes() == expected.to_bytes()


def test_two_predictions_give_a_comparison(accumulate, rows):
    expected = ct.Comparison(ignore="c").update(rows["label"], rows["old"], rows["new"])
    assert accumulate("label", ["old", "new"], like=expected).to_bytes() == expected.to_bytes()


def test_more_predictions_are_each_compared_with_the_first(accumulate, rows):
    expected = ct.Comparison(models=3).update(*(rows[name] for name in ("label", "old", "new", "label")))
    assert accumulate("label", ["old", "new", "label"]).to_bytes() == expected.to_bytes()


@pytest.mark.parametrize(
    ("true", "scores", "like"),
    [("flagged", ["p", "q"], None), ("label", ["ps", "qs", "ps"], ct.Comparison(list("abc"), bins=True, models=3))],
    ids=["two of two classes", "three of three classes"],
)
def test_several_columns_of_scores_give_a_comparison(accumulate, rows, true, scores, like):
    expected = ct.Comparison(2, bins=True) if like is None else like.empty()
    expected.update_proba(rows[true], *(rows[name] for name in scores), clusters=rows["user"])
    found = accumulate(true, score=scores, cluster="user", like=like).result()
    for name in ("macro_roc_auc", "log_loss", "accuracy"):
        assert found.difference(name) == pytest.approx(expected.result().difference(name), rel=1e-9)


def test_the_remedy_for_a_comparison_of_many_classes_names_a_comparison(folder, request):
    with pytest.raises(ct.ClasstallyError, match=r"like=ct\.Comparison\(3, bins=True, models=3\)"):
        counter(request, "dask", folder)("label", score=["ps", "qs", "ps"])


def test_a_bad_value_of_a_later_model_is_placed_in_its_column(folder, request):
    with pytest.raises(ct.ClasstallyError, match=r"row \d+ of column 'user'"):
        counter(request, "dask", folder)("flagged", score=["p", "q", "user"])


def test_default_state_of_scores_merges_with_the_commands(accumulate, folder):
    ours, theirs = accumulate("flagged", score="p"), ct.score_files(folder, true="flagged", score="p")
    assert ours.result().roc_auc("binary") == theirs.result().roc_auc("binary")
    assert (ours + theirs).result().tp.tolist() == (2 * theirs.result().tp).tolist()


def test_default_comparison_of_scores_merges_with_the_commands(request, folder, tmp_path):
    command("compare", folder, "--true", "flagged", "--score", "p", "--score", "q", "--save", tmp_path / "both.tally")
    theirs = ct.load(tmp_path / "both.tally")
    ours = counter(request, "dask", folder)("flagged", score=["p", "q"])
    assert (ours + theirs).result().b.tp.tolist() == (2 * theirs.result().b.tp).tolist()


def test_a_list_of_scores_in_each_row(accumulate, rows):
    expected = ct.Accumulator(["a", "b", "c"], top_k=2).update_proba(rows["label"], rows["ps"])
    assert accumulate("label", score="ps", like=expected).to_bytes() == expected.to_bytes()


@pytest.mark.parametrize("kind", [ct.Accumulator, ct.Comparison])
def test_exact_bins_are_passed_through(accumulate, rows, kind):
    scores = ["q"] if kind is ct.Accumulator else ["p", "q"]
    expected = kind(2, bins="exact").update_proba(rows["flagged"], *(rows[name] for name in scores))
    found = accumulate("flagged", score=scores, like=expected).result()
    last = found if kind is ct.Accumulator else found.b
    assert last.average_precision("binary") == pytest.approx(
        average_precision_score(rows["flagged"], rows["q"]), abs=1e-12
    )


def test_spans(accumulate, rows):
    expected = ct.Accumulator(spans=True).update(rows["tags"], rows["found"], groups={"new": rows["new"]})
    assert accumulate("tags", "found", by="new", like=expected).to_bytes() == expected.to_bytes()


def test_result_with_a_shard_id_can_be_skipped(accumulate, rows):
    monday = accumulate("label", "old", shard="monday")
    assert monday.to_bytes() == ct.Accumulator(shard="monday").update(rows["label"], rows["old"]).to_bytes()
    assert ct.Accumulator().merge(monday, monday, duplicates="skip").result().n == ROWS


def test_wrong_field_or_combination_is_refused(accumulate):
    for names, options, message in [
        (("truth.lable", "flagged"), {}, "lable.*label'"),
        (("label", "old"), {"score": "p"}, "Leave out pred, or score"),
        (("label", []), {}, "pred names 0 columns"),
        (("label", ["old", "new", "label"]), {"like": ct.Comparison()}, "models=3"),
        (("flagged",), {"score": ["p", "qq"]}, "score is 'qq'"),
        (("label", "old"), {"like": ct.Comparison()}, "Two predictions go with a Comparison"),
        (("label", "old"), {"shard": ""}, "shard is ''"),
    ]:
        with pytest.raises(ct.ClasstallyError, match=message):
            accumulate(*names, **options)
