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
