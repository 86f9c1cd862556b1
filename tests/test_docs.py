"""The manual's examples run, and its links lead somewhere.

A page's `sh` blocks run first, and then its `python` blocks, in one folder. `console` and `py` blocks need files,
servers or clusters that the reader supplies, and are not run.
"""

import importlib.util
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.cli.running import call
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS = {
    "training.md": ["torch"],
    "adapters.md": ["ignite", "keras", "lightning", "transformers"],
    "recipes.md": ["jax", "transformers", "xgboost"],
    "devices.md": ["torch"],
    "engines.md": ["dask"],
}
SHOW_OUTPUT = ("README.md", "comparing.md", "diff.md", "find.md", "tutorial.md")  # in their `text` blocks


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def run_line(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "classtally":
        status = re.search(r"# exits with (\d)", line)
        return "".join(call(*arguments, status=int(status[1]) if status else 0))
    assert program == "python", line
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") + blocks(p, "sh")], ids=lambda p: p.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    for package in NEEDS.get(page.name, ()):
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    printed = "".join(run_line(line) for line in lines if not line.startswith("python3 -m venv"))  # .ci/run has those
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    if page.name in SHOW_OUTPUT:
        shown = {line for line in "".join(blocks(page, "text")).splitlines() if line != "..."}
        assert shown - set((printed + done.stdout).splitlines()) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_generated_tables_are_those_of_the_rows():
    for path, text in runpy.run_path(ROOT / "docs/_site/tables.py")["pages"]():
        assert path.read_text(encoding="utf-8") == text, "Run python docs/_site/tables.py."
