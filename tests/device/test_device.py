"""The steps for tensors on an accelerator. They run on CPU tensors taken for such, and on a GPU where there is one."""

import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("torch")

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import classtally as ct
from classtally._device import counting, deciding, transfer
from classtally._inputs import arrays
from tests.device.remote import Remote, moved
from tests.support import counted_by_hand, refused, table
from tests.update.test_every_mix import KINDS, MIXES, assert_tables, random_case

torch.set_num_threads(1)  # on small tensors, its threads spend longer waiting for each other than working

RNG = np.random.default_rng(0)
ROWS = 60_000
LABELS, BITS = RNG.integers(0, 5, ROWS), RNG.integers(-1, 2, (ROWS, 40))
LOGITS, WIDE = RNG.integers(-3, 3, (ROWS, 5)).astype("f4"), RNG.random((ROWS, 40), "f4")
EXTRAS = {"sample_weight": RNG.random(ROWS).round(1), "mask": RNG.random(ROWS) < 0.9}
CALLS = {
    "labels": ({"labels": 5, "confusion": True, "ignore": 4}, "update", LABELS, LABELS[::-1].copy()),
    "logits": ({"labels": 5}, "update_logits", LABELS, LOGITS),
    "binary": ({"threshold": 0.3}, "update_proba", LABELS % 2, WIDE[:, 0].round(1)),
    "top-k": ({"top_k": 2}, "update_logits", LABELS, WIDE),
    "bins": ({"bins": 7}, "update_logits", LABELS, WIDE),
    "binary bins": ({"bins": 7}, "update_proba", LABELS % 2, WIDE[:, 0].copy()),
    "loss": ({"loss": True, "ignore": [1, 2]}, "update_logits", LABELS, WIDE),
    "two columns": ({"threshold": 0.3}, "update_logits", LABELS % 2, LOGITS[:, :2].copy()),
    "multilabel loss": ({"multilabel": True, "ignore": -1, "loss": True}, "update_logits", BITS, WIDE),
    "multilabel": ({"multilabel": True, "ignore": -1}, "update", BITS, WIDE > 0.5),
    "multilabel bins": ({"multilabel": True, "ignore": -1, "bins": 7}, "update_proba", BITS, WIDE),
}
HOLDERS = {
    "accumulator": lambda like: like,
    "window": lambda like: ct.Window(like, rows=ROWS),
    "decayed": lambda like: ct.Decayed(like, half_life=100),
}


@pytest.fixture
def fetches(monkeypatch):
    """The number of values in each fetch."""
    sizes, original = [], transfer.fetch
    monkeypatch.setattr(
        transfer, "fetch", lambda tensors: sizes.append(sum(t.numel() for t in tensors)) or original(tensors)
    )
    return sizes


@pytest.mark.parametrize("counts_there", [False, True])
@settings(max_examples=60)
@given(kind=st.sampled_from(KINDS), seed=st.integers(0, 2**32), mix=st.sampled_from(MIXES))
def test_every_mix_gives_the_plain_answer_in_one_fetch(move, counts_there, kind, seed, mix):
    options, method, arguments, keywords, expected = random_case(
        kind, seed, mix - {"groups", "counts"} if counts_there else mix
    )
    state, fetched = (ct.Comparison if kind == "paired" else ct.Accumulator)(**options), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transfer, "_MIN_CHUNK_BYTES", 2**15)
        patch.setattr(transfer, "fetch", lambda tensors, fetch=transfer.fetch: fetched.append(1) or fetch(tensors))
        if counts_there:
            patch.setattr(counting, "_is_worth_it", lambda *_: True)
        getattr(state, method)(*map(move, arguments), **{name: move(value) for name, value in keywords.items()})
    assert_tables(state, expected)
    assert len(fetched) <= 1


@pytest.mark.parametrize("extras", [{}, EXTRAS], ids=["plain", "weighted and masked"])
@pytest.mark.parametrize("call", CALLS)
def test_a_large_batch_sends_its_counts(move, fetches, call, extras):
    options, method, true, pred = CALLS[call]
    keywords = {name: move(value) for name, value in extras.items()}
    found = getattr(ct.Accumulator(**options), method)(move(true), move(pred), **keywords).result().to_dict()
    expected = getattr(ct.Accumulator(**options), method)(true, pred, **extras).result().to_dict()
    assert found["metrics"] == pytest.approx(expected["metrics"], rel=1e-12)
    (size,) = fetches
    assert size < (5 * ROWS if "multilabel" in call else 1500)


class Fetched(Exception):
    pass


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("rows", [64, ROWS])
@pytest.mark.parametrize(
    "extras", [{}, EXTRAS, {"groups": LABELS, "counts": LABELS}], ids=["plain", "weighted", "sliced"]
)
@pytest.mark.parametrize("call", CALLS)
def test_nothing_waits_before_the_fetch(monkeypatch, call, extras, rows, holder):
    """A tensor on torch's meta device has no values, so whatever would wait for one raises."""

    def fetch(_):
        raise Fetched

    def on_meta(value):
        return torch.as_tensor(value[:rows], device="meta")

    options, method, true, pred = CALLS[call]
    monkeypatch.setattr(transfer, "fetch", fetch)
    update = getattr(HOLDERS[holder](ct.Accumulator(**options)), method)
    with pytest.raises(Fetched):
        update(on_meta(true), on_meta(pred), **{name: on_meta(value) for name, value in extras.items()})


def test_a_fetch_waits_for_its_last_copy_alone(monkeypatch):
    waits, original = [], Remote.to
    monkeypatch.setattr(
        Remote, "to", lambda t, *a, non_blocking: waits.append((t.numel(), not non_blocking)) or original(t, *a)
    )
    fetched = transfer.fetch([torch.arange(size).as_subclass(Remote) for size in (3, 9, 0)])
    assert waits == [(0, False), (3, False), (9, True)]
    assert [len(array) for array in fetched] == [3, 9, 0]


class PeakMemory(TorchDispatchMode):
    """The most bytes that the tensors made under it held at once."""

    def __init__(self):
        super().__init__()
        self.held, self.peak = {}, 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        given = {value.untyped_storage().data_ptr() for value in arguments if torch.is_tensor(value)}
        for tensor in result if isinstance(result, tuple) else [result]:
            if torch.is_tensor(tensor) and (address := tensor.untyped_storage().data_ptr()) not in given:
                self.held[address] = tensor.untyped_storage().nbytes()
                weakref.finalize(tensor.untyped_storage(), self.held.pop, address, None)
        self.peak = max(self.peak, sum(self.held.values()))
        return result


@pytest.mark.parametrize("extras", [{}, EXTRAS], ids=["plain", "weighted and masked"])
@pytest.mark.parametrize("holder", ["accumulator", "window"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("call", CALLS)
def test_temporaries_keep_to_their_budget(monkeypatch, call, dtype, holder, extras):
    options, method, true, pred = CALLS[call]
    true, pred = moved(true, "cpu"), moved(pred, "cpu")
    pred = pred if method == "update" else pred.to(dtype)
    keywords = {name: moved(value, "cpu") for name, value in extras.items()}
    budget = max(2**20, pred.numel() * pred.element_size() // 4)
    outcome = ROWS * (40 if "multilabel" in call else 17)  # each row's decisions, which are kept until they cross
    monkeypatch.setattr(transfer, "_MIN_CHUNK_BYTES", 2**20)
    with PeakMemory() as memory:
        getattr(HOLDERS[holder](ct.Accumulator(**options)), method)(true, pred, **keywords)
    assert memory.peak <= 1.25 * budget + outcome * (holder == "window" or "multilabel" in call)


def test_when_labels_are_fewer_than_counts_they_cross(move, fetches, rng):
    true, logits = rng.integers(0, 3000, 16), rng.normal(size=(16, 3000)).astype("f4")
    assert table(ct.Accumulator().update_logits(move(true), move(logits)).result()) == counted_by_hand(
        true, logits.argmax(1)
    )
    assert fetches == [32]


def test_other_libraries_take_the_argmax_on_their_device(monkeypatch):
    jax = pytest.importorskip("jax")
    sizes, original = [], transfer.fetch
    for module in ("arrays", "columns", "scores"):
        monkeypatch.setattr(f"classtally._inputs.{module}.on_device", lambda value: isinstance(value, jax.Array))
    monkeypatch.setattr(transfer, "fetch", lambda tensors: sizes.extend(t.size for t in tensors) or original(tensors))
    for true, scores in ((LABELS, LOGITS), (LABELS % 2, LOGITS[:, 0])):
        found = ct.Accumulator().update_logits(true, jax.numpy.array(scores))
        assert found.to_bytes() == ct.Accumulator().update_logits(true, scores).to_bytes()
    assert sizes == [ROWS, ROWS]
    assert arrays.on_device(jax.numpy.zeros(1))


@pytest.mark.parametrize("rows", [30, ROWS])
def test_errors_name_the_original_position(move, rows):
    accumulator, labels, logits, cells = (
        ct.Accumulator(5),
        LABELS[:rows].copy(),
        LOGITS[:rows].copy(),
        BITS[:rows].clip(0, 1),
    )
    labels[21], logits[17, 3], cells[19, 2] = 9, np.nan, 7
    with refused(accumulator, r"y_true\[21\] is 9"):
        accumulator.update(move(labels), move(LABELS[:rows]))
    with refused(accumulator, r"logits\[17, 3\] is nan"):
        accumulator.update_logits(move(LABELS[:rows]), move(logits))
    with refused(accumulator, r"sample_weight\[0\] is -1"):
        accumulator.update(move(LABELS[:rows]), move(LABELS[:rows]), sample_weight=move(-np.ones(rows)))
    with refused(accumulator, r"logits has shape"):
        accumulator.update_logits(move(LABELS[1:rows]), move(logits))
    with refused(accumulator := ct.Accumulator(multilabel=True), r"y_true\[19, 2\] is 7"):
        accumulator.update_proba(move(cells), move(WIDE[:rows]))


@pytest.mark.parametrize("defer", [False, True])
@pytest.mark.parametrize("kind", ["uint16", "uint32", "uint64", "float16", "int8"])
@pytest.mark.parametrize("scores", ["float8_e4m3fn", "float8_e5m2", "bfloat16"])
def test_every_type_of_tensor_is_taken(move, kind, scores, defer):
    state = ct.Accumulator(5, top_k=2, ignore=-100, defer=defer)
    state.update_logits(move(LABELS).to(getattr(torch, kind)), move(LOGITS).to(getattr(torch, scores)))
    assert state.to_bytes() == state.empty().update_logits(LABELS, LOGITS).to_bytes()


@pytest.mark.parametrize("place", [torch.as_tensor, lambda array: moved(array, "cpu")], ids=["host", "device"])
def test_the_outcome_of_a_collective_is_waited_for(place):
    from torch.distributed._functional_collectives import AsyncCollectiveTensor

    gathered = AsyncCollectiveTensor(place(LOGITS))
    found = ct.Accumulator().update_logits(AsyncCollectiveTensor(place(LABELS)), gathered)
    assert table(found.result()) == counted_by_hand(LABELS, LOGITS.argmax(1))


class Recorded(TorchDispatchMode):
    """The types that are computed in, and those of the tables that are added to by index."""

    def __init__(self):
        super().__init__()
        self.types, self.tables = set(), set()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        if isinstance(result, torch.Tensor) and not function.is_view:
            (self.tables if "index_add" in function.__name__ else self.types).add(result.dtype)
        return result


@pytest.mark.parametrize("defer", [False, True])
@pytest.mark.parametrize("call", CALLS)
def test_an_apple_gpu_is_asked_for_nothing_that_it_lacks(monkeypatch, call, defer):
    """No float64, no adding of int64 by index, and no upload that isn't waited for."""
    for module in (transfer, counting, deciding):
        monkeypatch.setattr(module, "is_apple", lambda _: True)
    options, method, true, pred = CALLS[call]
    labels = {"labels": 2 if true.max() == 1 and true.ndim == 1 else pred.shape[-1]} | options
    state, scores, uploads, original = ct.Accumulator(**labels, defer=defer), moved(pred, "cpu"), [], torch.Tensor.to

    def to(tensor, *arguments, non_blocking=False, **keywords):
        uploads.append(non_blocking and isinstance(arguments[0], torch.device))
        return original(tensor, *arguments, **keywords)

    monkeypatch.setattr(torch.Tensor, "to", to)
    with Recorded() as recorded:
        getattr(state, method)(true, scores)
    assert torch.float64 not in recorded.types
    assert torch.int64 not in recorded.tables
    assert not any(uploads)
    expected = getattr(ct.Accumulator(**labels), method)(true, pred).result().to_dict()["metrics"]
    assert state.result().to_dict()["metrics"] == pytest.approx(expected, rel=1e-6)


def test_a_confident_mistake_keeps_its_loss_in_float32(monkeypatch):
    monkeypatch.setattr(deciding, "is_apple", lambda _: True)
    logits = moved(np.array([18.2, -18.2], "f4"), "cpu")
    assert ct.Accumulator(loss=True).update_logits([0, 1], logits).result().log_loss() == pytest.approx(18.2, rel=1e-6)
