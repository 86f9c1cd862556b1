"""From folders and globs to files."""

import os

import pytest

import classtally as ct


def test_attempts_and_backups_are_passed_over(write, tmp_path):
    for name in ("01.csv", "01.csv.bak", "_temporary/0/part-0.csv", "sub/.01.csv"):
        write("true,pred\na,a\n", f"out/{name}")
    assert ct.score_files(f"{tmp_path}/out/**/*.csv").result().n == 1
    for paths in (tmp_path / "out", f"{tmp_path}/out/*"):
        with pytest.warns(UserWarning, match="01.csv.bak"):
            assert ct.score_files(paths).result().n == 1


def test_links_to_a_parent_are_followed_once(write, tmp_path):
    write("true,pred\na,a\n", "logs/sub/a.csv")
    for name in "xy":
        os.symlink(tmp_path / "logs", tmp_path / "logs/sub" / name)
    assert [ct.score_files(paths).result().n for paths in (tmp_path / "logs", f"{tmp_path}/logs/**/*.csv")] == [1, 1]


def test_folders_globs_and_hive_keys(tmp_path, write):
    write("true,pred\na,a\n", "logs/region=e%2Fu/day=1/part-0.csv")
    write('{"true": "a", "pred": "b"}', "logs/region=__HIVE_DEFAULT_PARTITION__/day=2/x.jsonl")
    write("", "logs/_SUCCESS")
    for paths in (tmp_path / "logs", f"{tmp_path}/logs/**/*", f"{tmp_path}/logs/region=*"):
        r = ct.score_files(paths, by=["region", "day"]).result()
        assert {key: part.accuracy() for key, part in r.groups.items()} == {("e/u", 1): 1, (None, 2): 0}
    write("hello", "logs/notes.md")
    with pytest.warns(UserWarning, match="notes.md|counted once") as caught:
        assert ct.score_files([tmp_path / "logs", f"{tmp_path}/logs/*/*/*.csv"]).result().n == 2
    assert len(caught) == 2
    with pytest.raises(FileNotFoundError, match="No file matches"):
        ct.score_files(tmp_path / "nothing*.csv")
