"""What the benchmarks share."""

import tracemalloc

import numpy as np
import pyarrow as pa


def labels(rows, classes, *, skewed=False, seed=0):
    """int64 labels, 80% right. Skewed, nine rows in ten are of one class."""
    rng = np.random.default_rng(seed)
    true = rng.integers(0, classes, rows)
    if skewed:
        true[rng.random(rows) < 0.9] = 0
    return true, np.where(rng.random(rows) < 0.8, true, rng.integers(0, classes, rows))


def string_table(rows, classes):
    names = pa.array([f"class_{number}" for number in range(classes)])
    true, pred = labels(rows, classes)
    return pa.table({"id": np.arange(rows), "y_true": names.take(true), "y_pred": names.take(pred)})


def traced(work):
    """The bytes that `work` keeps, and the most that it held."""
    work()
    tracemalloc.start()
    kept = work()
    usage = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del kept
    return usage
