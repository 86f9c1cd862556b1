"""Logs with a weak slice, and what must hold of every search."""

import numpy as np
import pandas as pd
import pytest

import classtally as ct

CLASSES = np.array(["billing", "delivery", "refund"])


def log(rng, rows=6000, weak=lambda frame: False, rate=0.6, **columns):
    """One row in twenty is wrong, and `rate` of those that are `weak`."""
    frame = pd.DataFrame(
        {
            "channel": rng.choice(["chat", "email", "web"], rows),
            "lang": rng.choice(["en", "de", "fr", "es", "it"], rows),
            "length": rng.lognormal(5, 1, rows).round(),
        }
        | columns
    )
    true = rng.integers(0, 3, rows)
    return with_predictions(rng, frame, true, np.where(weak(frame), rate, 0.05))


def with_predictions(rng, frame, true, error_rates):
    pred = np.where(rng.random(len(frame)) < error_rates, (true + rng.integers(1, 3, len(frame))) % 3, true)
    return frame.assign(label=CLASSES[true], pred=CLASSES[pred])


def checked(data, by=(), *, metric="accuracy", where=(), **options):
    """The findings, once `score` has given the same rows and value under each one's conditions."""
    found = ct.find_slices(data, by, metric=metric, where=where, **options)
    score = ct.score_table if isinstance(data, pd.DataFrame) else ct.score_files
    exclude = options.pop("exclude", None)
    for own in ("baseline", "examples", "show", "top", "min_rows"):
        options.pop(own, None)
    for conditions, n, value in [(where, found.n, found.value), *((each.where, each.n, each.value) for each in found)]:
        result = score(data, where=conditions, **options).result()
        assert (result.n, result.metric(metric, exclude=exclude)) == (n, pytest.approx(value)), conditions
    return found


def wheres(found):
    return [each.where for each in found]
