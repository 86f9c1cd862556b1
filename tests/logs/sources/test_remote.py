"""Files on an HTTP server."""

import io
import itertools
import os
import threading
import traceback
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

import classtally as ct
from classtally._support.urls import as_saved, without_secrets
from tests.cli.running import call, refusal

pytest.importorskip("aiohttp")

ROWS = pd.DataFrame({"label": ["a", "b"] * 500, "pred": ["a"] * 1000})


class WithoutRanges(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class RefusingRanges(WithoutRanges):
    def end_headers(self):
        self.send_header("Accept-Ranges", "none")
        super().end_headers()


class WithRanges(WithoutRanges):
    def send_head(self):
        if "Range" not in self.headers:
            return super().send_head()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        with open(self.translate_path(self.path), "rb") as file:
            data = file.read()[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return io.BytesIO(data)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def serve(handler=WithoutRanges):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=tmp_path)))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize("handler", [WithoutRanges, RefusingRanges, WithRanges])
def test_every_format_with_and_without_ranges(serve, tmp_path, handler):
    ROWS.to_csv(tmp_path / "log.csv")
    ROWS.to_csv(tmp_path / "log.csv.gz")
    ROWS.to_parquet(tmp_path / "log.parquet", row_group_size=100)
    ROWS.to_feather(tmp_path / "log.arrow")
    server = serve(handler)
    for name in ("log.csv", "log.csv.gz", "log.parquet", "log.arrow"):
        ct.score_files(f"{server}/{name}").save(tmp_path / "s.tally")
        r = ct.load(f"{server}/s.tally").result()
        assert (r.n, r.accuracy()) == (1000, 0.5)
    call("merge", f"{server}/s.tally")


@pytest.mark.parametrize("paths", ["logs", "logs/", "logs/*/*.csv", "logs/day*", "logs/**/*.csv"])
def test_a_folder_or_glob_on_a_server(serve, write, paths):
    for day in (1, 2):
        write(ROWS.to_csv(), f"logs/day={day}/a.csv")
    write(ROWS.to_csv(), "logs/_temporary/a.csv")
    r = ct.score_files(f"{serve()}/{paths}", by="day").result()
    assert (r.n, list(r.groups)) == (2000, [1, 2])


@pytest.mark.parametrize("handler", [WithoutRanges, WithRanges])
def test_content_that_is_replaced_in_mid_read_is_refused(serve, write, handler):
    path = write(ROWS.to_csv())
    requests = itertools.count()

    class Replacing(handler):
        def do_GET(self):
            if next(requests) == 1:
                path.write_text(ROWS.assign(pred="b").to_csv())
                os.utime(path, (0, 0))
            super().do_GET()

    with pytest.raises(ct.ClasstallyError, match="was replaced"):
        ct.score_files(f"{serve(Replacing)}/log.csv")


@pytest.mark.parametrize("form", ["http://me:SECRET@{}/{}", "http://{}/{}?X-Amz-Signature=SECRET/a=SECRET/SECRET"])
def test_a_secret_in_a_url_appears_nowhere(serve, write, tmp_path, form):
    url = partial(form.format, serve().removeprefix("http://"))
    write(ROWS.to_csv(index_label="id"))
    write(ROWS.to_csv(index_label="id"), "other.csv")
    write("label,pred\na,\n", "bad.csv")
    write("a\nb\n", "labels.txt")
    log = url("log.csv")
    sides = ["--true-file", log, "--pred-file", log, "--pred-file", url("other.csv"), "--on", "id"]
    lines = [
        ["score", log, log, "--save", tmp_path / "0.tally"],
        ["score", log, "--update", tmp_path / "1.tally"],
        ["score", "--true-file", url("labels.txt"), "--pred-file", url("labels.txt"), "--save", tmp_path / "2.tally"],
        ["compare", *sides, "--save", tmp_path / "3.tally"],
        ["diff", log, url("other.csv")],
        ["merge", url("0.tally")],
    ]
    said = [call(*line, "--format", kind) for line in lines for kind in ("json", "html")]
    said += [refusal("score", url(name)) for name in ("bad.csv", "nothing.csv")]
    said += [refusal("score", log, *flags) for flags in (["--by", "k"], ["--map", url("nothing.json")])]
    for opener in (ct.score_files, ct.load):
        with pytest.raises(ct.ClasstallyError) as caught:
            opener(url("nothing"))
        said += traceback.format_exception(caught.value, limit=0)
    for path in tmp_path.glob("*.tally"):
        with zipfile.ZipFile(path) as state:
            said += map(state.read, state.namelist())
    assert [text for text in said if "SECRET" in str(text)] == []
    assert ct.load(tmp_path / "1.tally").result().n == 1000


def test_only_secrets_are_hidden():
    for url in ("s3://b/run?.csv", "abfs://box@account.dfs.core.windows.net/a", "http://host:80/a@b"):
        assert without_secrets(url) == as_saved(url) == url
    assert without_secrets("At ftp://me:p@ss@host:21/a?sig=1, line 2.") == "At ftp://me:***@host:21/a?***, line 2."
    assert as_saved("http://host/a?id=1") != as_saved("http://host/a?id=2")
