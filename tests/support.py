"""What many tests share."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import classtally as ct

ROOT = Path(__file__).parent.parent

# The seconds after which a wait counts as a hang. A busy machine that must compile first stays far below it.
HANG_TIMEOUT = 900


def predictions(rows, classes, seed=0, right=0.8):
    rng = np.random.default_rng(seed)
    true = rng.integers(0, classes, rows)
    return true, np.where(rng.random(rows) < right, true, rng.integers(0, classes, rows))


def result(true, pred, *, sample_weight=None, counts=None, mask=None, groups=None, **settings):
    accumulator = ct.Accumulator(**settings)
    return accumulator.update(true, pred, sample_weight=sample_weight, counts=counts, mask=mask, groups=groups).result()


def table(r):
    """{label: (tp, fp, fn)} for the classes that have counts."""
    rows = zip(r.labels, r.tp.tolist(), r.fp.tolist(), r.fn.tolist(), strict=True)
    return {label: tuple(counts) for label, *counts in rows if any(counts)}


def counted_by_hand(true, pred, amounts=None):
    """`table` by the plainest means."""
    true, pred = np.asarray(true), np.asarray(pred)
    amounts = np.ones(true.shape, int) if amounts is None else np.asarray(amounts)
    counts = {}
    for label in np.union1d(true, pred).tolist():
        is_true, is_pred = true == label, pred == label
        cells = (is_true & is_pred, ~is_true & is_pred, is_true & ~is_pred)
        counts[label] = tuple(amounts[cell].sum().item() for cell in cells)
    return counts


@contextmanager
def refused(state, match):
    """The block must raise the product's error, and leave `state` as it was."""
    before = state.to_bytes()
    with pytest.raises(ct.ClasstallyError, match=match) as caught:
        yield
    assert isinstance(caught.value, ValueError)
    assert state.to_bytes() == before


def run_python(code, *arguments, **environment):
    """The output of a new interpreter, which must succeed."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=HANG_TIMEOUT)
    assert done.returncode == 0, done.stderr
    return done.stdout


def command(*arguments, status=0, stdin=b"", **options):
    """Run the real command, check its status, and return its output and its messages."""
    line = [sys.executable, "-m", "classtally", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, input=stdin, timeout=HANG_TIMEOUT, **options)
    output, messages = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, messages
    assert "Traceback" not in messages
    return output, messages
