"""Laws for each row of `TABLES`: every route fills the table alike, and a state without it doesn't know of it."""

import dataclasses
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import classtally as ct
from classtally._api.one_state import state_of
from classtally._state import container
from classtally._state.snapshot import Snapshot
from classtally._state.tables import TABLES
from classtally._tasks import TASKS
from classtally._update import chunks, routes

ROWS = 40_000  # enough for threads and their buffers, and for a device to count
VALUES = {"top_k": (2,), "bins": 8}  # for the settings that aren't turned on by True
ARGUMENTS = {"span_errors": "confusion"}  # for the settings that another argument turns on
TAGS = ["O", "B-PER", "I-PER", "B-LOC"]
TASK_SETTINGS = {"single-label": {}, "multilabel": {"multilabel": True}, "spans": {"spans": True}, "comparison": {}}


@dataclasses.dataclass
class Case:
    """Rows that fill a table under one task. With few classes a buffer holds pairs of labels, and with many not."""

    row: object
    task: str
    classes: int

    def __post_init__(self):
        rng = np.random.default_rng(0)
        asking = {ARGUMENTS.get(name, name): VALUES.get(name, True) for name in self.row.kept_by[:1]}
        self.settings = TASK_SETTINGS[self.task] | (asking | {"bins": "exact"} if self.holds_scores else asking)
        self.settings["labels"] = TAGS if self.task == "spans" else self.classes
        shape = {"multilabel": (ROWS, self.classes), "spans": (ROWS, 3)}.get(self.task, (ROWS,))
        values = {"multilabel": 2, "spans": len(TAGS)}.get(self.task, self.classes)
        self.columns = list(rng.integers(0, values, (3 if self.task == "comparison" else 2, *shape)))
        self.method = "update"
        if self.row.reads != "labels":
            self.method = "update_logits"
            self.columns[1:] = rng.normal(size=(len(self.columns) - 1, ROWS, self.classes))
        if self.holds_scores:  # with ties, and quick to compare
            self.columns[1:] = np.tile(np.array(self.columns[1:])[:, :100], (ROWS // 100, 1))

    @property
    def holds_scores(self):
        return self.row.is_listed and self.row.reads == "scores"

    def new(self, **more):
        return (ct.Comparison if self.task == "comparison" else ct.Accumulator)(**self.settings, **more)

    def add(self, counter, rows=slice(None), move=lambda column: column, **options):
        return getattr(counter, self.method)(*(move(column[rows]) for column in self.columns), **options)

    def in_batches(self, counter, size=500):
        for start in range(0, ROWS, size):
            self.add(counter, slice(start, start + size))
        return counter

    def table(self, counter):
        snapshot = counter if isinstance(counter, Snapshot) else Snapshot(state_of(counter))
        if not self.row.sparse:
            return snapshot.dense(self.row.name).sum(axis=0)
        if self.holds_scores:
            run = snapshot.scores(self.row.name)
            coords, amounts = np.vstack([run.series.repeat(run.sizes, axis=1), run.values]), run.amounts
        else:
            coords, amounts = snapshot.cells(self.row.name)
        cells, places = np.unique(coords[1:], axis=1, return_inverse=True)
        return np.vstack([cells, np.bincount(places.reshape(-1), amounts)])


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((row, task, classes), id=f"{row.name}-{task}-{classes}")
        for row in TABLES
        for task in row.tasks
        if task != "separate"
        for classes in ((4, 80) if task == "single-label" and row.reads != "scores" else (4,))
    ],
)
def case(request):
    case = Case(*request.param)
    case.expected = case.table(case.in_batches(case.new()))
    return case


def in_one_batch(case, monkeypatch):
    return case.add(case.new())


def on_threads(case, monkeypatch):
    monkeypatch.setattr(routes, "choose_route", lambda *_: "threads")
    monkeypatch.setattr(chunks, "CHUNK_ROWS", ROWS // 4)
    return case.add(case.new())


def in_shards(case, monkeypatch):
    shards = [case.add(case.new(), slice(first, None, 3)) for first in range(3)]
    return sum(ct.from_bytes(shard.to_bytes()) for shard in shards)


def in_slices(case, monkeypatch):
    return pickle.loads(pickle.dumps(case.add(case.new(), groups=np.arange(ROWS) % 3))).regroup()


def with_counts_and_a_mask(case, monkeypatch):
    counter = case.add(case.new(), counts=np.arange(ROWS) % 2)
    return case.add(counter, mask=np.arange(ROWS) % 2 == 0)


def with_weights(case, monkeypatch):
    return case.add(case.new(), sample_weight=np.ones(ROWS))


def on_a_device(case, monkeypatch, **settings):
    pytest.importorskip("torch")
    from tests.device.remote import moved

    return case.add(case.new(**settings), move=lambda column: moved(column, "cpu"))


def deferred(case, monkeypatch):
    return on_a_device(case, monkeypatch, **({} if case.task == "comparison" else {"defer": True}))


def in_a_window(case, monkeypatch):
    if case.task == "comparison":
        return case.in_batches(case.new(), size=7001)
    return case.in_batches(ct.Window(case.new(), rows=ROWS, buckets=4), size=7001).result()._tables.snapshot


ROUTES = [in_one_batch, on_threads, in_shards, in_slices, with_counts_and_a_mask, with_weights, in_a_window]


def test_a_table_is_filled(case):
    assert case.expected.any(), f"No kernel adds to the table {case.row.name}."


@pytest.mark.parametrize("route", [*ROUTES, on_a_device, deferred])
def test_every_route_gives_the_same_table(case, route, monkeypatch):
    np.testing.assert_allclose(
        case.table(route(case, monkeypatch)),
        case.expected,
        rtol=1e-12,
        err_msg=f"Fill {case.row.name} on this route too, or take the route out of its row.",
    )


def test_a_count_of_two_is_two_rows(case):
    twice = case.add(case.add(case.new(), slice(900)), slice(900))
    counted = case.add(case.new(), slice(900), counts=np.full(900, 2))
    np.testing.assert_allclose(case.table(counted), case.table(twice), rtol=1e-12)


@pytest.mark.parametrize("name", sorted({name for row in TABLES for name in row.kept_by} - set(ARGUMENTS)))
@pytest.mark.parametrize("task", ["single-label", "multilabel", "spans"])
def test_a_setting_that_asks_for_a_table_gets_one_or_is_refused(name, task):
    assert name in inspect.signature(ct.Accumulator).parameters, f"Accumulator needs the argument {name}."
    settings = TASK_SETTINGS[task] | {name: VALUES.get(name, True)}
    if (task, name) == ("spans", "confusion"):  # which a merge drops, with a warning
        assert ct.Accumulator(**settings).result().span_errors()["right"] == 0
        return
    if not any(task in row.tasks and name in row.kept_by for row in TABLES):
        with pytest.raises(ct.ClasstallyError, match=name):
            ct.Accumulator(**settings)
        return
    with pytest.raises(ct.ClasstallyError, match=f"different settings: {name}"):
        ct.Accumulator(**settings).merge(ct.Accumulator(**TASK_SETTINGS[task]))


def test_a_setting_that_is_not_used_leaves_no_trace_in_a_saved_state():
    """Or release 0.2 couldn't read the states that it could have made."""
    released, _ = container.unpack((Path(__file__).parents[1] / "fixtures/v2/labels.tally").read_bytes(), "")
    header, _ = container.unpack(ct.Accumulator().to_bytes(), "")
    assert (header["version"], list(header["settings"])) == (2, list(released["settings"]))


def test_each_table_is_in_the_formats_manual():
    manual = (Path(__file__).parents[2] / "docs/format.md").read_text(encoding="utf-8")
    assert not [row.name for row in TABLES if f"`{row.name}`" not in manual], "Describe it in docs/format.md."


def test_each_task_has_its_cases_here():
    assert {task.name for task in TASKS} == set(TASK_SETTINGS), "Give it settings and columns in Case."
