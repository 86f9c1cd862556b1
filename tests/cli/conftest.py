from pathlib import Path

import pytest


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes files into the working folder. In their text, " / " is a line break."""
    monkeypatch.chdir(tmp_path)

    def write(contents):
        for name, content in contents.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(
                f"{content}\n".replace(" / ", "\n").encode() if isinstance(content, str) else content
            )

    return write
