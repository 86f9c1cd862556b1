import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from classtally._logs.sources import chunks


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(params=[7, 2**22], ids=["tiny chunks", "one chunk"])
def any_chunk_size(request, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", request.param)


@pytest.fixture(params=["jsonl", "parquet", "arrow"])
def nested(request, tmp_path):
    def nested(rows):
        path = tmp_path / f"log.{request.param}"
        if request.param == "jsonl":
            path.write_text("\n".join(map(json.dumps, rows)))
        elif request.param == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), path)
        else:
            with pa.ipc.new_file(str(path), pa.Table.from_pylist(rows).schema) as writer:
                writer.write_table(pa.Table.from_pylist(rows))
        return path

    return nested
