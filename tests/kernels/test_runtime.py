"""The cache, and the switch from the fast way to the plain one. Each test starts new interpreters on a cold cache."""

import os
import pty
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import classtally as ct
from classtally import _kernels
from tests.support import HANG_TIMEOUT, command, run_python

# The smallest kernel, so that it compiles soon.
COUNT_LINES = """
import sys, warnings, numpy as np
from classtally import _kernels
counts = np.zeros(2, np.int64)
text = np.frombuffer(b'a\\nb\\n' + bytes(128), np.uint8)
with warnings.catch_warnings(record=True, action="always") as heard:
    _kernels.count_line_ends(text, 4, counts)
print(counts[0], "numba" in sys.modules)
"""

both_ways = pytest.mark.parametrize("plain", ["0", "1"], ids=["fast", "plain"])


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("CLASSTALLY_PLAIN_NUMBA", raising=False)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def compiles(before="", **environment):
    """Count two lines in a new interpreter, and say whether it had to import Numba."""
    lines, has_numba = run_python(before + COUNT_LINES, **environment).split()
    assert lines == "2"
    return has_numba == "True"


def copy_of_the_package(folder):
    shutil.copytree(Path(ct.__file__).parent, folder / "classtally", ignore=shutil.ignore_patterns("__pycache__"))
    return folder / "classtally"


@both_ways
def test_ranks_that_start_together_leave_a_sound_cache(plain, cache):
    with ThreadPoolExecutor(3) as pool:
        assert any(pool.map(lambda _: compiles(CLASSTALLY_PLAIN_NUMBA=plain), range(3)))
    written = {path: path.stat().st_ino for path in cache.rglob("*")}
    assert compiles(CLASSTALLY_PLAIN_NUMBA=plain) == (plain == "1")
    assert {path: path.stat().st_ino for path in cache.rglob("*")} == written


def test_a_damaged_file_is_compiled_again(cache):
    assert compiles()
    (cached,) = cache.glob("*.kernel")
    cached.write_bytes(cached.read_bytes()[:-100] + bytes(100))
    assert compiles(NUMBA_DISABLE_JIT="1")
    assert not compiles()


def test_a_generic_cache_serves_another_processor():
    elsewhere = "import llvmlite.binding as llvm; llvm.get_host_cpu_name = lambda: 'another'\n"
    assert compiles(NUMBA_CPU_NAME="generic")
    assert not compiles(elsewhere, NUMBA_CPU_NAME="generic")
    assert compiles()


@pytest.mark.parametrize("package", ["classtally", "numpy", "llvmlite"])
def test_a_new_version_compiles_again_and_clears_the_old_files(package, cache):
    cache.mkdir()
    (of_0_2 := cache / f"count_labels-{'0' * 20}.kernel").touch()
    (not_ours := cache / "notes.txt").touch()
    assert compiles()
    (old,) = cache.glob("*.kernel")
    assert compiles(f"import {package}; {package}.__version__ += '+new'\n")
    assert [path.exists() for path in (of_0_2, old, not_ours)] == [False, False, True]


@both_ways
def test_an_upgrade_of_a_zipped_install_runs_the_new_kernels(plain, tmp_path):
    source = copy_of_the_package(tmp_path / "source") / "_kernels/text.py"
    source.write_text(source.read_text() + "\n\n@kernel\ndef count_line_ends(number: int) -> int:\n    return 111\n")
    for answer in ("111", "222"):
        source.write_text(source.read_text().replace("111", answer))
        archive = shutil.make_archive(str(tmp_path / "install"), "zip", tmp_path / "source")
        code = "from classtally import _kernels; print(_kernels.count_line_ends(0))"
        assert run_python(code, PYTHONPATH=archive, CLASSTALLY_PLAIN_NUMBA=plain).strip() == answer


@both_ways
def test_an_install_with_nowhere_to_cache(plain, tmp_path):
    # Files stand where the folders would go, since permissions don't stop root.
    package = copy_of_the_package(tmp_path)
    (package / "_kernels/__pycache__").touch()
    (package / "_kernels/runtime/__pycache__").touch()
    (blocked := tmp_path / "home").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert compiles(PYTHONPATH=str(tmp_path), CLASSTALLY_PLAIN_NUMBA=plain, **places)


BREAKS = {
    "a private class is gone": "import numba.core.codegen as codegen; del codegen.JITCodeLibrary",
    "the engine is gone": """
import numba, llvmlite.binding as llvm
numba.njit(lambda: 1)()
del llvm.create_mcjit_compiler
""",
    "an option is refused": """
import numba
njit = numba.njit
def refusing(*arguments, **options):
    if "pipeline_class" in options:
        raise TypeError("unknown option")
    return njit(*arguments, **options)
numba.njit = refusing
""",
    "the self-check's answer is wrong": """
from classtally._kernels.runtime import linking
linking.link = lambda *_: lambda *_: 0
""",
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_numba_costs_one_warning_and_no_answer(name, cache):
    report = """
with warnings.catch_warnings(record=True, action="always") as later:
    assert _kernels.is_utf8(text, 4)
print(*(warning.message.kind for warning in heard + later))
"""
    assert run_python(BREAKS[name] + COUNT_LINES + report).splitlines() == ["2 True", "plain numba"]
    assert not list(cache.glob("*.kernel"))


@both_ways
def test_a_terminal_is_told_once_that_kernels_are_compiling(plain, monkeypatch):
    def shown():
        reader, terminal = pty.openpty()
        code = COUNT_LINES + "_kernels.is_utf8(text, 4); print('done', file=sys.stderr)"
        subprocess.run([sys.executable, "-c", code], stderr=terminal, check=True, timeout=HANG_TIMEOUT)
        os.close(terminal)
        with open(reader, "rb") as screen:
            return list(iter(screen.readline, b"done\r\n"))

    monkeypatch.setenv("CLASSTALLY_PLAIN_NUMBA", plain)
    (line,) = shown()
    assert b"compiling" in line
    assert shown() == []


def test_compile_fills_the_cache_and_needs_no_extra(cache):
    code = """
import sys
sys.modules.update(dict.fromkeys(["pyarrow", "rich", "fsspec", "duckdb"]))
from classtally._cli.main import main
main(["compile"])
"""
    assert run_python(code) == f"{len(_kernels.__all__)} kernels are ready in {cache}\n"
    assert not compiles()
    assert command("compile")[1] == ""


def test_compile_fails_if_it_has_nowhere_to_write(cache):
    cache.touch()
    code = """
from classtally import _kernels
from classtally._cli.main import main
import sys
_kernels.__all__[:] = ["count_line_ends"]
sys.stderr = sys.stdout
print(main(["compile"]))
"""
    message, status = run_python(code).splitlines()
    assert "NUMBA_CACHE_DIR" in message
    assert status == "2"
