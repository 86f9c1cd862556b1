"""URLs, and tables whose folders hold files that don't count."""

import gzip
import json
import os
import uuid
import warnings
from collections import Counter
from urllib.parse import urlsplit

import fsspec
import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFile, MemoryFileSystem

import classtally as ct
from classtally._logs.readers import parquet
from classtally._logs.sources import tables
from classtally._logs.sources.find import find_files
from tests.cli.running import call, refusal, report
from tests.logs.incremental.histories import Reader
from tests.support import table

ROWS = pd.DataFrame({"label": ["a", "b", "b"], "pred": ["a", "a", "b"], "region": ["e u", "us", "us"]})


@pytest.fixture(scope="module")
def s3():
    """moto on this machine, with dummy keys and no look-up of others."""
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    pytest.importorskip("s3fs")
    server.start()
    keys = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "REGION": "us-east-1", "ALLOW_HTTP": "true"}
    keys |= {"ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}", "EC2_METADATA_DISABLED": "true"}
    keys |= {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in keys.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setenv("no_proxy", "127.0.0.1")
        yield
    server.stop()


@pytest.fixture(params=["memory", "s3"])
def bucket(request):
    if request.param == "s3":
        request.getfixturevalue("s3")
    system, inner = fsspec.url_to_fs(url := f"{request.param}://{uuid.uuid4().hex}")
    system.mkdir(inner)
    return url


def test_logs_states_and_reports_in_a_bucket(bucket):
    ROWS.to_csv(f"{bucket}/logs/day=1/a.csv.gz")
    ROWS.to_csv(f"{bucket}/logs/_temporary/a.csv")
    with fsspec.open(f"{bucket}/logs/day=2/b.parquet", "wb") as file:
        ROWS.to_parquet(file)
    for paths in (f"{bucket}/logs", f"{bucket}/logs/", f"{bucket}/logs/day=*/*"):
        r = ct.score_files(paths, by="day").result()
        assert (table(r), list(r.groups)) == ({"a": (2, 2, 0), "b": (2, 0, 2)}, [1, 2])
    call("score", f"{bucket}/logs", "--save", f"{bucket}/states/s.tally", "--output", f"{bucket}/r.json")
    with fsspec.open(f"{bucket}/r.json") as file:
        assert json.load(file) == report("merge", f"{bucket}/states")
    assert ct.load(f"{bucket}/states/s.tally").result().n == 6
    assert "would overwrite" in refusal("score", f"{bucket}/logs", "--output", f"{bucket}/logs/day=1/a.csv.gz")
    assert "No file matches" in refusal("score", f"{bucket}/nothing.csv")


@pytest.mark.filterwarnings("ignore:.*begins with")
def test_new_objects_update_a_state(bucket, tmp_path):
    for number in (1, 2, 2):
        pd.concat([ROWS] * number).to_csv(f"{bucket}/logs/{number}.csv")
        r = ct.score_files(f"{bucket}/logs", update=tmp_path / "s.tally").result()
    assert r.n == 9


def test_parquet_fetches_only_the_wanted_columns(s3, monkeypatch):
    (system := fsspec.filesystem("s3")).mkdir("wide")
    wide = pd.concat([ROWS] * 10_000).assign(noise=np.random.default_rng(0).random(30_000), more=lambda f: -f.noise)
    system.pipe_file("wide/log.parquet", data := wide.to_parquet(index=False))
    kind, fetched = pytest.importorskip("s3fs").S3File, []
    fetch = kind._fetch_range
    monkeypatch.setattr(kind, "_fetch_range", lambda file, a, b: fetched.append(b - a) or fetch(file, a, b))
    assert ct.score_files("s3://wide/log.parquet").result().n == 30_000
    assert 0 < sum(fetched) < len(data) / 3


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("fault", ["short", "fails"])
def test_a_failed_read_is_never_a_smaller_count(monkeypatch, suffix, fault):
    with fsspec.open(url := f"memory://{uuid.uuid4().hex}/log.{suffix}", "wb") as file:
        getattr(pd.concat([ROWS] * 20_000), f"to_{suffix}")(file)

    def read(file, size=-1):
        data = super(MemoryFile, file).read(size)
        if size > 100 and fault == "fails":
            raise RuntimeError("connection reset")
        return data[: data.rfind(b"\n", 0, -1) + 1] if size > 100 else data

    monkeypatch.setattr(MemoryFile, "read", read)
    with pytest.raises(ct.ClasstallyError, match=f"log.{suffix}"):
        ct.score_files(url, skip_bad=True)


def test_only_the_live_files_of_a_delta_table_count(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(
        path := tmp_path / "my table", pd.concat([ROWS] * 2, ignore_index=True), partition_by="region"
    )
    deltalake.write_deltalake(path, ROWS, mode="overwrite", partition_by="region")
    for paths in (path, f"{path}/**/*.parquet", tmp_path):
        r = ct.score_files(paths, by="region").result()
        assert {key: part.n for key, part in r.groups.items()} == {"e u": 1, "us": 2}
    assert ct.score_files(path / "region=us").result().n == 2
    deltalake.DeltaTable(path).delete("label = 'a'")
    assert ct.score_files(path).result().n == 2
    os.unlink(deltalake.DeltaTable(path).file_uris()[0].replace("%20", " "))
    with pytest.raises(ct.ClasstallyError, match="missing"):
        ct.score_files(path)


def test_a_delta_table_in_a_bucket(s3):
    deltalake = pytest.importorskip("deltalake")
    fsspec.filesystem("s3").mkdir("lake")
    for mode in ("error", "overwrite"):
        deltalake.write_deltalake("s3://lake/t", ROWS, mode=mode, partition_by="region")
    assert ct.score_files("s3://lake/t").result().n == 3


def test_a_delta_table_is_not_updated_across_a_rewrite(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    for rows in (ROWS, ROWS[:2]):
        deltalake.write_deltalake(path := tmp_path / "t", rows, mode="append")
        r = ct.score_files(path, update=tmp_path / "s.tally").result()
    assert r.n == 5
    deltalake.DeltaTable(path).optimize.compact()
    with pytest.raises(ct.ClasstallyError, match="replaced"):
        ct.score_files(path, update=tmp_path / "s.tally")


def test_equal_files_of_a_delta_table_all_count(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    for commits in (1, 2, 3):
        deltalake.write_deltalake(tmp_path / "t", ROWS, mode="append")
        with warnings.catch_warnings(action="error", category=UserWarning):
            assert ct.score_files(tmp_path / "t", update=tmp_path / "s.tally").result().n == 3 * commits
    assert len({path.read_bytes() for path in (tmp_path / "t").glob("*.parquet")}) == 1


@pytest.mark.parametrize(("mode", "rows"), [("append", 5), ("overwrite", 2)])
def test_a_commit_between_the_listing_and_the_tables_log_is_read_whole(tmp_path, monkeypatch, mode, rows):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path, ROWS)
    read_log = tables._delta_files

    def commit_first(root):
        monkeypatch.undo()
        deltalake.write_deltalake(tmp_path, ROWS[:2], mode=mode)
        return read_log(root)

    monkeypatch.setattr(tables, "_delta_files", commit_first)
    assert ct.score_files(tmp_path).result().n == rows


def test_a_watch_outlives_the_compaction_of_its_table(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    reader = Reader(tmp_path / "t", tmp_path / "s.tally", is_watching=True)
    for _ in range(2):
        deltalake.write_deltalake(tmp_path / "t", ROWS, mode="append")
        reader.round()
    deltalake.DeltaTable(tmp_path / "t").optimize.compact()
    reader.round()
    reader.stop()
    assert reader.counts().total() == 6
    assert "has replaced since" in str(reader.warnings[0])


def test_deleted_rows_that_stay_in_their_files_are_refused_by_name(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path, ROWS, configuration={"delta.enableDeletionVectors": "true"})
    assert ct.score_files(tmp_path).result().n == 3
    log = tmp_path / "_delta_log"
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    (added,) = (action["add"] for action in actions if "add" in action)
    vector = {"storageType": "i", "pathOrInlineDv": "^Bg9^0rr910000000000iXQKl0rr91000005c8Xg00000", "sizeInBytes": 34}
    commit = [
        {"remove": {"path": added["path"], "dataChange": True, "deletionTimestamp": 0}},
        {"add": added | {"deletionVector": vector | {"cardinality": 1}}},
    ]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, commit)))
    with pytest.raises(ct.ClasstallyError, match="deletionVectors"):
        ct.score_files(tmp_path)


@pytest.mark.parametrize(
    ("mark", "kind"), [(".hoodie/hoodie.properties", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_other_table_formats_are_refused_by_name(write, tmp_path, mark, kind):
    write("{}", f"t/{mark}")
    write(ROWS.to_parquet(), "t/data/0.parquet")
    for paths in (tmp_path / "t", f"{tmp_path}/t/data/*.parquet"):
        with pytest.raises(ct.ClasstallyError, match=kind):
            ct.score_files(paths)


def test_a_spark_stream_counts_the_files_that_it_lists(write, tmp_path):
    for name in ("part-0.csv", "part-1.csv"):
        write(ROWS.to_csv(), f"out/{name}")
    write("v1\n" + json.dumps({"path": "hdfs://elsewhere/out/part-1.csv", "action": "add"}), "out/_spark_metadata/0")
    assert ct.score_files(tmp_path / "out").result().n == 3


@pytest.mark.parametrize(("mark", "folder"), [("v1.metadata.json", "runs/monday"), ("model.metadata.json", "data")])
def test_a_plain_folder_near_metadata_is_no_iceberg_table(write, tmp_path, mark, folder):
    write("{}", f"metadata/{mark}")
    write(ROWS.to_parquet(), f"{folder}/0.parquet")
    assert ct.score_files(tmp_path / folder).result().n == 3


def test_an_existing_name_wins_over_a_glob(bucket):
    system, inner = fsspec.url_to_fs(bucket)
    for name, rows in [("run[1].csv", 1), ("run1.csv", 2), ("run2.csv", 2), ("day[1]/a.csv", 1), ("day1/a.csv", 2)]:
        with system.open(f"{inner}/{name}", "w") as file:
            ROWS[:rows].to_csv(file)
    found = [ct.score_files(f"{bucket}/{name}").result().n for name in ("run[1].csv", "day[1]", "run[12].csv")]
    assert found == [1, 1, 4]


def test_a_state_is_saved_and_loaded_under_a_name_like_a_glob(bucket):
    ct.Accumulator().update([1], [1]).save(f"{bucket}/s[1].tally")
    ct.Accumulator().update([1, 1], [1, 1]).save(f"{bucket}/s1.tally")
    assert ct.load(f"{bucket}/s[1].tally").result().n == 1


@pytest.mark.filterwarnings("error::classtally.ClasstallyWarning")
def test_empty_objects_may_mark_folders(s3):
    (system := fsspec.filesystem("s3")).mkdir("marked")
    for name in ("logs", "logs/day=1", "logs/day=1_$folder$"):
        system.pipe_file(f"marked/{name}", b"")
    system.pipe_file("marked/logs/day=1/a.csv", ROWS.to_csv().encode())
    for paths in ("logs", "logs/", "logs/day=?"):
        assert ct.score_files(f"s3://marked/{paths}").result().n == 3


@pytest.fixture
def s3_calls(s3, monkeypatch):
    kind = pytest.importorskip("s3fs").S3FileSystem
    calls = Counter()
    get_client = kind.get_s3

    async def counting(system, bucket=None):
        client = await get_client(system, bucket)
        client.meta.events.register("before-call.s3", count, unique_id=id(calls))
        return client

    def count(model, **_):
        calls[model.name] += 1

    monkeypatch.setattr(kind, "get_s3", counting)
    return calls


def test_partitions_cost_no_listings_of_their_own(s3_calls):
    (system := fsspec.filesystem("s3")).mkdir("parts")
    for day in range(50):
        system.pipe_file(f"parts/logs/day={day}/a.csv", ROWS.to_csv().encode())
    for paths in ("logs", "logs/day=*", "logs/*/*.csv"):
        s3_calls.clear()
        assert len(find_files(f"s3://parts/{paths}", print)) == 50
        assert 0 < s3_calls["ListObjectsV2"] <= 12  # most ask whether a folder above is a table


def test_gzip_and_parquet_come_in_a_few_requests(s3_calls):
    (system := fsspec.filesystem("s3")).mkdir("few")
    rows = pd.concat([ROWS] * 20_000).assign(noise=np.random.default_rng(0).random(60_000))
    system.pipe_file("few/log.csv.gz", gzip.compress(rows.to_csv().encode(), 1))
    system.pipe_file("few/log.parquet", rows.to_parquet(row_group_size=1000))
    for name in ("log.csv.gz", "log.parquet"):
        s3_calls.clear()
        assert ct.score_files(f"s3://few/{name}").result().n == 60_000
        assert 0 < s3_calls["GetObject"] <= 4


def test_an_object_that_is_replaced_after_its_footer_is_read_is_refused(s3, monkeypatch):
    (system := fsspec.filesystem("s3")).mkdir("replaced")
    system.pipe_file("replaced/log.parquet", ROWS.to_parquet())
    parts = parquet._parts

    def replace_first(*arguments):
        system.pipe_file("replaced/log.parquet", ROWS.assign(pred=["b", "b", "a"]).to_parquet())
        return parts(*arguments)

    monkeypatch.setattr(parquet, "_parts", replace_first)
    with pytest.raises(ct.ClasstallyError, match="was replaced"):
        ct.score_files("s3://replaced/log.parquet")


def test_a_delta_table_is_read_where_s3fs_is_told_to_look(s3, monkeypatch):
    deltalake = pytest.importorskip("deltalake")
    fsspec.filesystem("s3").mkdir("elsewhere")
    deltalake.write_deltalake("s3://elsewhere/t", ROWS)
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    monkeypatch.delenv("AWS_ALLOW_HTTP")
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint, "key": "own", "secret": "own"})
    options = tables._s3_options("s3://elsewhere/t")
    assert (options["AWS_ENDPOINT_URL"], options["AWS_ACCESS_KEY_ID"]) == (endpoint, "own")
    assert ct.score_files("s3://elsewhere/t").result().n == 3


def test_the_files_of_a_folder_keep_its_host_and_port(monkeypatch):
    class Hosted(MemoryFileSystem):
        """As with FTP and HDFS, its paths lack the host."""

        protocol = "hosted"

        @classmethod
        def _strip_protocol(cls, path):
            return urlsplit(path).path.rstrip("/")

        @staticmethod
        def _get_kwargs_from_urls(path):
            assert urlsplit(path).port == 2121
            return {}

    fsspec.register_implementation("hosted", Hosted, clobber=True)
    folder = uuid.uuid4().hex
    ROWS.to_csv(f"memory://{folder}/day=1/a.csv")
    for paths in ("", "/", "/*/*.csv"):
        assert ct.score_files(f"hosted://me:word@127.0.0.1:2121/{folder}{paths}").result().n == 3
