"""Saved states: whole, or refused."""

import contextlib
import io
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import classtally as ct
from classtally._state import container
from tests.support import predictions, run_python, table

FIXTURES = Path(__file__).parent.parent / "fixtures"
SCORES = [[0.75, 0.125, 0.125], [0.25, 0.5, 0.25], [0.5, 0.25, 0.25]]

# How each file in fixtures/v1 and fixtures/v1_pickles was made. The files are never regenerated.
RECIPES = {
    "labels": lambda: (
        ct.Accumulator(ignore="pad", confusion=True, shard="monday")
        .update(
            ["cat", "고양이", "pad", "cat"], ["cat", "cat", "cat", "pad"], groups={"region": ["eu", None, "eu", "us"]}
        )
        .update([2**70, -1], [2**70, 7], counts=[2**40, 3])
    ),
    "weighted": lambda: ct.Accumulator({5: "five", 3: "three"}).update([5, 3], [3, 3], sample_weight=[0.25, 2]),
    "scores": lambda: ct.Accumulator(3, top_k=(1, 2), bins=True).update_proba([0, 1, 1], SCORES),
    "multilabel": lambda: ct.Accumulator(
        multilabel=True, ignore=-1, threshold=[0.3, 0.4, 0.2], bins=[0.25, 0.6]
    ).update_proba([[1, 0, -1], [0, 1, 1], [0, 0, 0]], SCORES),
    "comparison": lambda: ct.Comparison().update(["a", "b"], ["a", "a"], ["a", "b"], counts=[30, 25], groups=[1, 2]),
    "window_rows": lambda: ct.Window(ct.Accumulator(), rows=4, buckets=2).update([0, 1, 2, 1, 0], [0, 1, 1, 1, 2]),
    "window_seconds": lambda: ct.Window(ct.Accumulator(shard="w"), seconds=60, buckets=6).update(
        [0, 1, 1], [0, 1, 0], time=[100, 135, 5]
    ),
    "decayed": lambda: ct.Decayed(ct.Accumulator(confusion=True), half_life=1).update([0, 1, 1], [0, 1, 0]),
}
ACCURACY = {
    "labels": (2**40 + 1) / (2**40 + 6),
    "weighted": 8 / 9,
    "scores": 2 / 3,
    "multilabel": 2 / 3,
    "comparison": 30 / 55,
    "window_rows": 1 / 3,
    "window_seconds": 1,
    "decayed": 3 / 7,
}

TAGS = ["O", "B-PER", "I-PER", "B-LOC"]
SENTENCES = [[1, 2, 0, 3], [3, -100, 2, 0]], [[1, 0, 0, 3], [3, 0, 0, 0]]
# Likewise for fixtures/v2, which has each as a file, a pickle and a state_dict; with a metric and its known value.
RECIPES_2 = {
    "labels": (
        lambda: (
            ct.Accumulator(ignore=[255, -100], confusion=True, shard="monday")
            .update([True, False, True], [True, True, False], counts=[3, 1, 7], groups={"app": ["ios", "web", "tv"]})
            .update([-100], [1])
            .regroup("app", where={"app": ["ios", "web"]})
        ),
        "accuracy",
        3 / 4,
    ),
    "spans": (
        lambda: ct.Accumulator(TAGS, spans="iob2", ignore=-100).update(*SENTENCES, groups=["news", "chat"]),
        "micro_f1",
        2 / 3,
    ),
    "clusters": (
        lambda: (
            ct.Accumulator()
            .update(
                [0, 1, 1], [0, 1, 0], groups=[1, 1, 2], clusters=["ann", "고양이", "ann"], sample_weight=[1, 2, 0.5]
            )
            .update([1, 0], [1, 1], groups=[2, 2], clusters=[7, -(2**40)])
        ),
        "accuracy",
        8 / 11,
    ),
    "loss": (lambda: ct.Accumulator(3, loss=True).update_proba([0, 1, 1], SCORES), "perplexity", (32 / 3) ** (1 / 3)),
    "comparison": (
        lambda: ct.Comparison(shard=1).update(["a", "b"], ["a", "a"], ["a", "b"], counts=[30, 25], clusters=[1, 2]),
        "accuracy",
        30 / 55,
    ),
    "comparison_spans": (
        lambda: ct.Comparison(TAGS, spans=True, ignore=-100).update(*SENTENCES, SENTENCES[0], clusters=[1, 2]),
        "micro_f1",
        4 / 7,
    ),
    "window": (
        lambda: ct.Window(ct.Accumulator(ignore=9, shard="w"), seconds=60, buckets=6).update(
            [0, 1, 9, 1], [0, 0, 0, 0], time=[100, 135, 135, 5], clusters=[1, 2, 3, 4]
        ),
        "accuracy",
        1 / 2,
    ),
    "decayed": (
        lambda: ct.Decayed(ct.Accumulator(loss=True), half_life=1).update_proba([0, 1, 1], SCORES),
        "accuracy",
        3 / 7,
    ),
}


def same_data(first, second):
    if isinstance(first, dict):
        return all(same_data(value, second[key]) for key, value in first.items())
    if isinstance(first, list):
        return len(first) == len(second) and all(map(same_data, first, second))
    return first == (pytest.approx(second, rel=1e-12) if isinstance(second, float) else second)


def assert_saved_alike(loaded, fresh):
    saved, made = (container.unpack(state.to_bytes(), "") for state in (loaded, fresh))
    assert saved[0] == made[0]
    assert all(array == pytest.approx(made[1][table], rel=1e-12) for table, array in saved[1].items())


@pytest.mark.parametrize("name", RECIPES)
def test_version_1_files_open_whole(name):
    loaded, fresh = ct.load(FIXTURES / f"v1/{name}.tally"), RECIPES[name]()
    r = loaded.result()
    assert type(loaded) is type(fresh)
    assert getattr(r, "a", r).accuracy() == pytest.approx(ACCURACY[name], rel=1e-14)
    assert same_data(r.to_dict(), fresh.result().to_dict())
    assert_saved_alike(loaded, fresh)


@pytest.mark.parametrize("name", RECIPES)
def test_version_1_pickles_and_state_dicts_open_whole(name):
    expected, restored = ct.load(FIXTURES / f"v1/{name}.tally"), RECIPES[name]()
    unpickled = pickle.loads((FIXTURES / f"v1_pickles/{name}.pickle").read_bytes())
    restored.load_state_dict(json.loads((FIXTURES / f"v1_pickles/{name}.json").read_text()))
    assert unpickled.to_bytes() == restored.to_bytes() == expected.to_bytes()
    if name == "labels":
        assert unpickled.reset().shards == {"monday"}


@pytest.mark.filterwarnings("ignore:.*ill-formed")
@pytest.mark.parametrize("name", RECIPES_2)
def test_version_2_files_pickles_and_state_dicts_open_whole(name):
    (recipe, metric, value), path = RECIPES_2[name], FIXTURES / "v2" / name
    restored = recipe()
    restored.load_state_dict(json.loads(path.with_suffix(".json").read_text()))
    assert container.unpack(path.with_suffix(".tally").read_bytes(), name)[0]["version"] == 2
    for loaded in (
        ct.load(path.with_suffix(".tally")),
        pickle.loads(path.with_suffix(".pickle").read_bytes()),
        restored,
    ):
        r = loaded.result()
        assert getattr(r, "a", r).metric(metric) == pytest.approx(value, rel=1e-12)
        assert_saved_alike(loaded, recipe())  # so clusters still fall into the buckets that they fell into


@pytest.mark.parametrize("name", RECIPES)
def test_every_way_of_saving_comes_back_equal(name, tmp_path):
    state = RECIPES[name]()
    state.save(tmp_path / "state.tally")
    restored = state.copy()
    restored.load_state_dict(json.loads(json.dumps(state.state_dict())))
    for copy in (
        ct.load(tmp_path / "state.tally"),
        ct.from_bytes(state.to_bytes()),
        pickle.loads(pickle.dumps(state)),
        restored,
    ):
        assert copy.to_bytes() == state.to_bytes()
    assert state.to_bytes() in pickle.dumps(state)
    assert [path.name for path in tmp_path.iterdir()] == ["state.tally"]


def test_a_state_dict_needs_the_same_kind_and_settings():
    for other, message in [(ct.Accumulator(3), "labels="), (ct.Comparison(), "comparison")]:
        with pytest.raises(ct.ClasstallyError, match=message):
            ct.Accumulator().load_state_dict(other.state_dict())


def test_numpy_alone_can_read_it():
    with np.load(io.BytesIO(RECIPES["weighted"]().to_bytes()), allow_pickle=False) as archive:
        assert json.loads(archive["header.json"])["settings"]["labels"] == [5, 3]
        assert archive["0/classes"].tolist() == [[[0, 0, 0.25], [2, 0.25, 0]]]


def test_every_truncation_and_every_changed_byte_is_refused():
    data = RECIPES["labels"]().to_bytes()
    for size in range(len(data)):
        for damaged in (data[:size], data[:size] + bytes([data[size] ^ 1]) + data[size + 1 :]):
            with pytest.raises(ct.ClasstallyError):
                ct.from_bytes(damaged)


def edited(header=(), arrays=()):
    old_header, old_arrays = container.unpack(RECIPES["labels"]().to_bytes(), "")
    return container.pack(old_header | dict(header), old_arrays | dict(arrays))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: edited()[:500], "cut short"),
        (lambda: edited().replace(b"monday", b"sunday"), "altered"),
        (lambda: pickle.dumps([]), "not a classtally state"),
        (lambda: edited({"version": 4}), "version 4.*Upgrade"),
        (lambda: edited({"kind": "abacus"}), "not a valid"),
        (lambda: edited({"settings": {"labels": 10**12}}), "max_bytes"),
        (lambda: edited(arrays={"0/classes": np.zeros((1, 1, 3), int)}), "wrong shape"),
        (lambda: edited(arrays={"0/pairs.cells": np.full((3, 5), 99)}), "outside"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "bad.tally").write_bytes(content())
    with pytest.raises(ct.ClasstallyError, match=f"bad.tally.*{message}"):
        ct.load(tmp_path / "bad.tally")


def test_load_honours_max_bytes(tmp_path):
    ct.Accumulator().update(range(5000), range(5000)).save(tmp_path / "large.tally")
    with pytest.raises(ct.ClasstallyError, match="max_bytes=50,000"):
        ct.load(tmp_path / "large.tally", max_bytes=50_000)
    with pytest.raises(FileNotFoundError, match=r"none\.tally"):
        ct.load(tmp_path / "none.tally")


def test_a_thousand_classes_take_under_40_kb():
    names = np.array([f"category_{number:04}" for number in range(1000)])
    true, pred = predictions(20_000, 1000)
    assert len(ct.Accumulator().update(names[true], names[pred], counts=np.full(20_000, 10**4)).to_bytes()) < 40_000


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_process_killed_during_save_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "state.tally"
    RECIPES["labels"]().save(path)
    code = """
import os, sys, classtally as ct
os.fsync = lambda _: (print("written", flush=True), sys.stdin.read())
ct.Accumulator(100_000).save(sys.argv[1])
"""
    with subprocess.Popen([sys.executable, "-c", code, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"written\n"
        os.kill(child.pid, signal.SIGKILL)
        child.wait()  # before its input is closed, which would let it go on
    assert path.read_bytes() == RECIPES["labels"]().to_bytes()


def test_loading_merging_and_reporting_never_import_numba():
    code = """
import sys, pathlib, classtally as ct
for path in pathlib.Path(sys.argv[1]).iterdir():
    state = ct.load(path)
    str(state.result())
    if hasattr(state, "empty"):
        state.empty().merge(state).to_bytes()
print("numba" in sys.modules)
"""
    assert run_python(code, FIXTURES / "v1").strip() == "False"


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_loaded_state_keeps_the_declared_order():
    state = ct.Accumulator(["a", "b"])
    state.load_state_dict(ct.Accumulator(["b", "a"]).update(["a"], ["b"]).state_dict())
    r = state.update_proba(["a"], [[0.9, 0.1]]).result()
    assert (r.labels, table(r)) == (("a", "b"), {"a": (1, 0, 1), "b": (0, 1, 0)})


def edits(value):
    """The value with each of its parts in turn replaced by something else."""
    yield from (None, True, -1, 0, 1.5, 10**30, 1e400, "x", [], [[]], [None], {}, {"x": 1})
    if isinstance(value, dict):
        yield from (value | {key: edit} for key in value for edit in edits(value[key]))
    elif isinstance(value, list) and value:
        yield from ([*value[:-1], edit] for edit in edits(value[-1]))


@pytest.mark.filterwarnings("ignore::classtally.ClasstallyWarning")
@pytest.mark.parametrize("name", RECIPES)
def test_a_resealed_state_with_an_edited_header_is_refused_or_works(name):
    header, arrays = container.unpack(RECIPES[name]().to_bytes(), name)
    for edit in edits(header):
        with contextlib.suppress(ct.ClasstallyError):
            state = ct.from_bytes(container.pack(edit, arrays))
            ct.from_bytes(state.copy().to_bytes()).result().to_dict()
            if hasattr(state, "merge"):
                state.copy().merge(state, duplicates="skip")


def test_a_state_of_0_2_that_took_m_for_an_entity_type_opens_whole():
    """Made by `Accumulator(list("BMES"), spans=True).update([list("BMES")], [list("BESS")])`."""
    state = ct.load(FIXTURES / "v2_words/bare_m.tally")
    assert table(state.result()) == table(ct.from_bytes(state.to_bytes()).result()) == {"_": (2, 1, 1), "M": (0, 0, 1)}
    with pytest.raises(ct.ClasstallyError, match="different settings"):
        state.merge(ct.Accumulator(list("BMES"), spans=True))
