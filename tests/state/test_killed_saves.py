"""The temporary files of saves."""

import os
import subprocess
import sys

import classtally as ct
from classtally._support.temporary import temporary_beside

KILLED = """
import os, sys
from classtally._support.files import write_atomically
os.fsync = lambda _: os._exit(1)
write_atomically(sys.argv[1], b"half")
"""


def test_a_save_removes_what_a_killed_one_left(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "a.tally"], check=False)
    assert len(os.listdir(tmp_path)) == 1
    ct.Accumulator().save(tmp_path / "b.tally")
    assert os.listdir(tmp_path) == ["b.tally"]


def test_a_save_spares_the_files_of_other_writers(tmp_path):
    recent = tmp_path / ".classtally-elsewhere.tmp"
    old = tmp_path / ".classtally-long-ago.tmp"
    recent.touch()
    old.touch()
    os.utime(old, (0, 0))
    with temporary_beside(tmp_path / "a.tally") as in_use:
        ct.Accumulator().save(tmp_path / "a.tally")
        assert (in_use.exists(), recent.exists(), old.exists()) == (True, True, False)
