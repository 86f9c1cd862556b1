import doctest
import os

import numpy as np
import pytest

import classtally as ct
from tests.support import HANG_TIMEOUT, counted_by_hand, predictions, refused, table

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
pd = pytest.importorskip("pandas")

from classtally.integrations.dask import accumulate  # noqa: E402


@pytest.fixture(scope="module", autouse=True)
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},  # its HTTP port: any free one
            local_directory=str(tmp_path_factory.mktemp("workers")),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def parts():
    """More partitions than one task merges. Each has labels of its own, and every fifth is empty."""
    frames = []
    for number in range(20):
        true, pred = predictions(500, 4, seed=number)
        frame = pd.DataFrame(
            {
                "label": [f"c{code + number}" for code in true],
                "guess": [f"c{code + number}" for code in pred],
                "region": np.array(["eu", "us", None])[(true + pred) % 3],
                "weight": pred / 4,  # quarters add up exactly in any order
            }
        )
        frames.append(frame if number % 5 else frame[:0])
    return frames


def frame_of(parts, visit=lambda number: None):
    def read(number):
        visit(number)
        return parts[number]

    return dd.from_map(read, range(len(parts)), meta=parts[0][:0])


def in_one_process(parts, **settings):
    rows = pd.concat(parts)
    return ct.Accumulator(**settings).update(rows.label, rows.guess)


def test_counts_equal_one_process_with_different_labels_and_empty_partitions(parts):
    total = accumulate(frame_of(parts), "label", "guess")
    rows = pd.concat(parts)
    assert table(total.result()) == counted_by_hand(rows.label.tolist(), rows.guess.tolist())
    assert total.to_bytes() == in_one_process(parts).to_bytes()


@pytest.mark.parametrize("by", ["region", ["region", "label"]])
def test_slices_and_weights_equal_one_process(parts, by):
    rows = pd.concat(parts)
    groups = {name: rows[name] for name in ([by] if isinstance(by, str) else by)}
    expected = ct.Accumulator(confusion=True).update(rows.label, rows.guess, sample_weight=rows.weight, groups=groups)
    total = accumulate(frame_of(parts), "label", "guess", by=by, weight="weight", like=expected)
    assert total.to_bytes() == expected.to_bytes()


def test_frame_without_rows_gives_an_empty_state(parts):
    frame = frame_of(parts)
    assert accumulate(frame[frame.weight < 0], "label", "guess").to_bytes() == ct.Accumulator().to_bytes()


def test_like_gives_its_settings_and_own_id_but_no_rows(parts):
    like = ct.Accumulator(ignore="c3", shard="monday").update(["x"], ["x"])
    like.merge(like.empty(shard="sunday"))
    before = like.to_bytes()
    total = accumulate(frame_of(parts), "label", "guess", like=like)
    assert table(total.result()) == table(in_one_process(parts, ignore="c3").result())
    assert like.to_bytes() == before
    assert total.shards == {"monday"}
    with refused(total, "monday.*twice"):
        total.merge(total.copy())
    assert total.copy().merge(total, duplicates="skip").to_bytes() == total.to_bytes()


def test_max_bytes_holds_in_the_merge():
    ids = da.arange(80_000, chunks=1000)
    with pytest.raises(ct.ClasstallyError, match=r"can't be merged.*max_bytes=1,000,000"):
        accumulate(ids, ids, like=ct.Accumulator(max_bytes=1_000_000))


@pytest.mark.filterwarnings("ignore:Dask annotations")  # they do reach the tasks that accumulate makes
def test_failed_read_and_failed_merge_are_retried_without_counting_twice(client, parts, tmp_path):
    def fail_once(name):
        try:
            (tmp_path / name).touch(exist_ok=False)
        except FileExistsError:
            return
        raise OSError("a passing fault")

    def break_merge():
        def merge(self, *others):
            self.working_merge(*others)
            fail_once("merge")  # after the counts were added, which is when a merge in place does harm
            return self

        ct.Accumulator.working_merge, ct.Accumulator.merge = ct.Accumulator.merge, merge

    def mend_merge():
        ct.Accumulator.merge = ct.Accumulator.working_merge
        del ct.Accumulator.working_merge

    client.run(break_merge)
    try:
        with dask.annotate(retries=2):
            total = accumulate(frame_of(parts, lambda number: number == 7 and fail_once("read")), "label", "guess")
    finally:
        client.run(mend_merge)
    assert {path.name for path in tmp_path.iterdir()} == {"read", "merge"}
    assert total.to_bytes() == in_one_process(parts).to_bytes()


def test_multilabel_list_columns_from_parquet(tmp_path):
    rows = pd.DataFrame({"tags": [["a", "b"], [], [], ["c"]], "guess": [["a"], ["b"], [], ["c", "a"]]})
    for number in range(4):
        rows.to_parquet(tmp_path / f"{number}.parquet")
    expected = ct.Accumulator(multilabel=True).update(rows.tags.tolist() * 4, rows.guess.tolist() * 4)
    assert accumulate(dd.read_parquet(tmp_path), "tags", "guess", like=expected).to_bytes() == expected.to_bytes()


@pytest.mark.parametrize(("column", "value"), [("label", None), ("guess", None), ("weight", -1.0)])
def test_bad_row_names_its_partition_row_and_column(parts, tmp_path, column, value):
    for number in range(6):
        # With most columns unused, Dask's optimiser would join the files into fewer partitions.
        rows = parts[1].assign(**{f"unused{extra}": 0.5 for extra in range(20)})
        if number == 4:
            rows.loc[17, column] = value
        rows.to_parquet(tmp_path / f"{number}.parquet")
    with pytest.raises(ct.ClasstallyError, match=f"^In partition 4, row 17 of column '{column}' is "):
        accumulate(dd.read_parquet(tmp_path), "label", "guess", weight="weight")


def test_only_the_needed_columns_are_read(parts):
    def read(number, columns=None):
        return parts[number][columns] if set(columns) == {"label", "guess"} else None

    frame = dd.from_map(read, range(len(parts)), meta=parts[0][:0])
    assert accumulate(frame, "label", "guess").to_bytes() == in_one_process(parts).to_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"true": "lable"}, "true is 'lable'.*'label', 'guess', 'region', 'weight'"),
        ({"pred": None}, "pred is missing"),
        ({"by": ["region", "city"]}, "by is 'city'"),
        ({"weight": "w"}, "weight is 'w'"),
        ({"like": {"confusion": True}}, "like is a dict"),
        ({"like": ct.Accumulator(top_k=2)}, "need scores"),
        ({"frame": pd.DataFrame()}, "DataFrame from pandas"),
    ],
)
def test_wrong_arguments_are_refused_before_anything_is_read(parts, tmp_path, arguments, message):
    frame = frame_of(parts, lambda number: (tmp_path / "read").touch())
    with pytest.raises(ct.ClasstallyError, match=message):
        accumulate(**{"frame": frame, "true": "label", "pred": "guess"} | arguments)
    assert not (tmp_path / "read").exists()


def test_a_column_in_place_of_its_name_is_refused(parts):
    frame = frame_of(parts)
    with pytest.raises(ct.ClasstallyError, match="by is a Series"):
        accumulate(frame, "label", "guess", by=frame.region)


@pytest.mark.parametrize(
    ("true_shape", "pred_shape"), [((600,), (600,)), ((600, 1), (600,)), ((600,), (600, 1)), ((5, 8, 15), (5, 8, 15))]
)
def test_arrays_may_be_chunked_differently(true_shape, pred_shape):
    true, pred = predictions(600, 7)
    y_true = da.from_array(true.reshape(true_shape), chunks=70 if true_shape[0] == 600 else 6)
    total = accumulate(y_true, da.from_array(pred.reshape(pred_shape), chunks=110))
    assert table(total.result()) == counted_by_hand(true, pred)


def test_multilabel_arrays_keep_rows_whole_and_take_weights_and_slices():
    rng = np.random.default_rng(0)
    (true, pred), weights, keys = rng.random((2, 60, 6)) < 0.4, rng.integers(0, 4, 60) / 4, rng.integers(0, 3, 60)
    expected = ct.Accumulator(multilabel=True).update(true, pred, sample_weight=weights, groups={"site": keys})
    y_true, y_pred = da.from_array(true, chunks=(20, 4)), da.from_array(pred, chunks=(25, 2))
    total = accumulate(y_true, y_pred, weight=da.from_array(weights, chunks=7), by={"site": keys}, like=expected)
    assert total.to_bytes() == expected.to_bytes()


def test_arrays_of_scores_counts_clusters_and_dates():
    rng = np.random.default_rng(0)
    true, scores, counts = rng.integers(0, 3, 60), rng.dirichlet([1, 1, 1], 60), rng.integers(0, 4, 60)
    days = np.datetime64("2025-03-01") + counts
    like = ct.Accumulator(3, top_k=2)
    expected = like.empty().update_proba(true, scores, counts=counts, clusters=true, groups=days.astype(str))
    lazy_true, lazy_scores = da.from_array(true, chunks=25), da.from_array(scores, chunks=(40, 2))
    total = accumulate(lazy_true, score=lazy_scores, count=counts, cluster=true, by=days, like=like)
    assert total.to_bytes() == expected.to_bytes()
    scores[53, 2] = np.nan
    with pytest.raises(ct.ClasstallyError, match=r"^In block \[2\]: probabilities\[53, 2\] is "):
        accumulate(lazy_true, score=scores, like=like)


def test_a_pair_of_arrays_gives_a_comparison():
    (true, first), (_, second) = predictions(60, 3, seed=0), predictions(60, 3, seed=1)
    total = accumulate(da.from_array(true, chunks=25), (da.from_array(first, chunks=40), second))
    assert total.to_bytes() == ct.Comparison().update(true, first, second).to_bytes()


def test_arrays_with_unknown_chunk_sizes():
    true, pred = predictions(600, 7)
    y_true, y_pred = da.from_array(true, chunks=200), da.from_array(pred, chunks=200)
    total = accumulate(y_true[y_true > 2], y_pred[y_true > 2])
    assert table(total.result()) == counted_by_hand(true[true > 2], pred[true > 2])
    with pytest.raises(ct.ClasstallyError, match="compute_chunk_sizes"):
        accumulate(y_true[y_true > 2], y_pred.rechunk(300))


def test_bad_array_entry_is_placed_in_the_whole_array():
    pred = np.zeros(100)
    pred[73] = np.nan
    with pytest.raises(ct.ClasstallyError, match=r"^In block \[2\]: y_pred\[73\] is "):
        accumulate(da.zeros(100, chunks=30), da.from_array(pred, chunks=50))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([np.zeros(9)], r"y_pred has shape \(9,\)"), (["guess"], "y_pred is a str"), (["label", "guess"], "no columns")],
)
def test_arrays_that_do_not_pair_are_refused(arguments, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        accumulate(da.zeros(10), *arguments)


def test_docstring_example_runs():
    (example,) = doctest.DocTestFinder().find(accumulate, globs={})
    assert doctest.DocTestRunner().run(example) == (0, 3)


def test_worker_that_dies_midway_changes_nothing(client, parts, tmp_path):
    def die_once(number):
        # Only a worker that holds finished states, so that they are lost and counted again.
        if any(isinstance(value, ct.Accumulator) for value in list(distributed.get_worker().data.values())):
            try:
                (tmp_path / "died").touch(exist_ok=False)
            except FileExistsError:
                return
            os._exit(1)

    before = set(client.run(os.getpid).values())
    total = accumulate(frame_of(parts, die_once), "label", "guess")
    client.wait_for_workers(2, timeout=HANG_TIMEOUT)
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert total.to_bytes() == in_one_process(parts).to_bytes()


def test_mllibs_vectors_in_sparks_parquet_are_scores(tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    vectors = [
        {"type": 1, "size": None, "indices": None, "values": [0.75, 0.25]},
        {"type": 0, "size": 2, "indices": [1], "values": [1.0]},
    ]
    pq.write_table(pa.table({"label": [0.0, 1.0], "probability": vectors}), tmp_path / "scored.parquet")
    with dask.config.set({"dataframe.convert-string": False}):  # which would make text of the structs
        total = accumulate(dd.read_parquet(tmp_path / "scored.parquet"), "label", score="probability")
    assert total.to_bytes() == total.empty().update_proba([0, 1], [[0.75, 0.25], [0.0, 1.0]]).to_bytes()


def test_several_arrays_of_scores_give_a_comparison():
    rng = np.random.default_rng(0)
    true = rng.integers(3, size=50)
    scores = rng.dirichlet([1, 1, 1], (3, 50))
    expected = ct.Comparison(3, models=3).update_proba(true, *scores)
    arrays = [da.from_array(each, chunks=(7 + place, 2)) for place, each in enumerate(scores)]
    assert accumulate(da.from_array(true, chunks=20), score=arrays, like=expected).to_bytes() == expected.to_bytes()
