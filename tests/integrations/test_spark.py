import doctest

import numpy as np
import pytest

import classtally as ct
from tests.integrations import engine_support
from tests.support import counted_by_hand, predictions, table

pyspark = pytest.importorskip("pyspark")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

from classtally.integrations.spark import accumulate  # noqa: E402

SCHEMA = "label string, guess string, region string, weight double"


spark, connect = engine_support.spark, engine_support.connect


@pytest.fixture(params=["spark", "connect"])
def session(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def parts():
    """Each partition has its own labels, and two are empty."""

    def rows(number):
        pairs = zip(*(codes.tolist() for codes in predictions(500, 4, seed=number)), strict=True)
        # Quarters add up exactly in any order.
        return [(f"c{t + number}", f"c{p + number}", ["eu", "us", None][(t + p) % 3], p / 4) for t, p in pairs]

    return [rows(number) if number % 5 else [] for number in range(8)]


@pytest.fixture(scope="module")
def frame(spark, parts):
    return spark.createDataFrame(spark.sparkContext.parallelize(parts, len(parts)).flatMap(iter), SCHEMA).cache()


@pytest.fixture(scope="module")
def columns(parts):
    return [list(column) for column in zip(*(row for part in parts for row in part), strict=True)]


def test_counts_equal_one_process_with_different_labels_and_empty_partitions(frame, columns):
    true, pred, *_ = columns
    total = accumulate(frame, "label", "guess")
    assert table(total.result()) == counted_by_hand(true, pred)
    assert total.to_bytes() == ct.Accumulator().update(true, pred).to_bytes()


def test_slices_weights_and_like(frame, columns):
    true, pred, regions, weights = columns
    like = ct.Accumulator(confusion=True, ignore="c3", shard="monday").update(["x"], ["x"])
    before = like.to_bytes()
    renamed = frame.withColumnRenamed("region", "user.`region`")
    total = accumulate(renamed, "label", "guess", by=["user.`region`", "label"], weight="weight", like=like)
    groups = {"user.`region`": regions, "label": true}
    expected = like.empty().update(true, pred, sample_weight=weights, groups=groups)
    assert total.result().to_dict() == expected.result().to_dict()
    assert total.shards == {"monday"}
    assert like.to_bytes() == before


def test_frame_without_partitions_gives_an_empty_state(frame):
    assert accumulate(frame.limit(0), "label", "guess").to_bytes() == ct.Accumulator().to_bytes()


@pytest.mark.parametrize("count", [None, "one"], ids=["grouped", "row by row"])
def test_task_that_fails_once_is_not_counted_twice(session, tmp_path, count):
    def fail_once(batches):
        yield from batches  # the rows go downstream before the task fails
        task = pyspark.TaskContext.get()
        if task.partitionId() == 1 and task.attemptNumber() == 0:
            (tmp_path / "failed").touch()
            raise OSError("a passing fault")

    rows = session.range(400_000, numPartitions=2).selectExpr("id % 7 as label", "id % 5 as guess", "1 as one")
    total = accumulate(rows.mapInArrow(fail_once, rows.schema), "label", "guess", count=count)
    assert (tmp_path / "failed").exists()
    assert table(total.result()) == counted_by_hand(np.arange(400_000) % 7, np.arange(400_000) % 5)


def test_collation_does_not_join_labels(spark):
    rows = spark.sql("select col1 collate utf8_lcase as label, 'a' as guess from values ('a'), ('A')")
    assert accumulate(rows, "label", "guess").result().labels == ("A", "a")


def test_multilabel_list_columns(spark):
    true, pred = [["a", "b"], [], [], ["c"]], [["a"], ["b"], [], ["c", "a"]]
    expected = ct.Accumulator(multilabel=True).update(true, pred)
    frame = spark.createDataFrame(pa.table({"tags": true, "guess": pred}))
    assert accumulate(frame, "tags", "guess", like=expected).to_bytes() == expected.to_bytes()


@pytest.mark.parametrize("has_sparse_rows", [False, True], ids=["dense", "sparse too"])
def test_mllibs_vectors_are_scores(session, has_sparse_rows):
    from pyspark.ml.linalg import Vectors

    true, probabilities = [0.0, 1.0, 1.0, 0.0], [[0.75, 0.25], [0.0, 1.0], [0.625, 0.375], [0.5, 0.5]]
    vectors = [Vectors.dense(row) for row in probabilities]
    if has_sparse_rows:
        vectors[1] = Vectors.sparse(2, {1: 1.0})
    scored = session.createDataFrame(list(zip(true, vectors, strict=True)), ["label", "probability"]).coalesce(1)
    total = accumulate(scored, "label", score="probability")
    assert total.result().roc_auc("binary") == 0.75
    assert total.to_bytes() == total.empty().update_proba(true, probabilities).to_bytes()


def test_mllibs_vectors_of_more_classes_need_like(spark):
    from pyspark.ml.linalg import Vectors

    rows = [(2.0, Vectors.dense([0.25, 0.25, 0.5])), (1.0, Vectors.dense([0.75, 0.25, 0.0]))]
    scored = spark.createDataFrame(rows, ["label", "probability"]).coalesce(1)
    result = accumulate(scored, "label", score="probability", like=ct.Accumulator(3, loss=True)).result()
    assert result.metrics(["accuracy", "log_loss"]) == pytest.approx({"accuracy": 0.5, "log_loss": np.log(8) / 2})
    with pytest.raises(ct.ClasstallyError, match=r"like=ct\.Accumulator\(3, bins=True\)"):
        accumulate(scored, "label", score="probability")


def test_max_bytes_holds_in_the_merge(spark):
    ids = spark.range(48_000, numPartitions=4)
    with pytest.raises(ct.ClasstallyError, match=r"can't be merged.*max_bytes=1,000,000"):
        accumulate(ids, "id", "id", like=ct.Accumulator(max_bytes=1_000_000))


def test_bad_row_names_its_partition_row_and_column_without_a_java_trace(spark):
    rows = spark.range(400_000, numPartitions=2).selectExpr("id % 3 as label", "if(id = 350000, null, 1) as guess")
    with pytest.raises(ct.ClasstallyError, match=r"^In partition 1, row 150000 of column 'guess' is ") as caught:
        accumulate(rows, "label", "guess")
    assert str(caught.value).endswith("drop such rows first.")
    assert caught.value.__context__ is None


@pytest.mark.parametrize("cluster", [None, "guess"], ids=["grouped", "row by row"])
def test_bad_row_names_its_file_where_it_has_one(session, tmp_path, cluster):
    for number in range(5):
        labels = ["a", None if number == 3 else "b"]
        pq.write_table(pa.table({"label": labels, "guess": ["a", "a"]}), tmp_path / f"day{number}.parquet")
    logs = session.read.parquet(str(tmp_path))
    with pytest.raises(ct.ClasstallyError, match=r"column 'label'.*day3\.parquet$"):
        accumulate(logs, "label", "guess", cluster=cluster)
    joined = logs.join(session.read.parquet(str(tmp_path / "day0.parquet")).select("guess"), "guess")
    with pytest.raises(ct.ClasstallyError, match=r"^In partition \d, row \d+ of column 'label'"):
        accumulate(joined, "label", "guess", cluster=cluster)


def test_wrong_arguments_are_refused_up_front(spark, frame):
    stream = spark.readStream.format("rate").load()
    for arguments, message in [
        ((frame, "lable", "guess"), "true is 'lable'.*'label', 'guess', 'region', 'weight'"),
        ((frame, "label", frame.guess), "pred is a Column"),
        ((frame.select("label", "label", "guess"), "label", "guess"), "several columns"),
        ((pa.table({"label": [1]}), "label", "label"), "Table from pyarrow"),
        ((stream, "value", "value"), "foreachBatch"),
    ]:
        with pytest.raises(ct.ClasstallyError, match=message):
            accumulate(*arguments)


def test_docstring_example_runs(spark):
    (example,) = doctest.DocTestFinder().find(accumulate, globs={"spark": spark})
    assert doctest.DocTestRunner().run(example) == (0, 3)
