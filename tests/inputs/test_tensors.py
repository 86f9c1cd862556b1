"""Tensors. The route for accelerators is run on CPU tensors, and on a GPU too where there is one."""

import numpy as np
import pytest

import classtally as ct
from classtally._counting import small
from classtally._inputs import device, indicators
from classtally._state import container
from tests.support import counted_by_hand, predictions, refused, table

torch = pytest.importorskip("torch")


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T.contiguous().T, lambda x: x[:, ::2]])
def test_torch_scores(dtype, view):
    torch.manual_seed(0)
    logits, true = view(torch.randn(200, 60, dtype=dtype, requires_grad=True)), torch.randint(30, (200,))
    accumulator = ct.Accumulator().update_logits(true, logits).update_logits(true.int(), logits)
    assert table(accumulator.result()) == counted_by_hand(true, logits.argmax(1), [2] * 200)
    binary = ct.Accumulator().update_proba(true > 9, (scores := logits[:, 0].sigmoid()), sample_weight=scores * 0 + 1)
    assert table(binary.result()) == counted_by_hand((true > 9).long(), (scores > 0.5).long())


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_and_dlpack(dtype):
    jnp = pytest.importorskip("jax.numpy")
    true, pred = predictions(100, 5)
    accumulator = ct.Accumulator().update_logits(jnp.array(true), jnp.eye(5, dtype=dtype)[pred])
    accumulator.update(OnlyDLPack(true), jnp.array(pred, dtype)).update_proba(true, OnlyDLPack(np.eye(5)[pred]))
    assert table(accumulator.result()) == counted_by_hand(true, pred, [3] * 100)


@pytest.fixture(params=["cpu", *["cuda"] * torch.cuda.is_available()])
def accelerator(request, monkeypatch):
    """Moves arrays to the device, and keeps the sizes of the tensors that come back in `crossed`."""

    def move(value):
        return torch.as_tensor(value, device=request.param) if isinstance(value, np.ndarray) else value

    move.crossed, original = [], torch.Tensor.numpy

    def counting(tensor, **options):
        move.crossed.append(tensor.numel())
        return original(tensor, **options)

    monkeypatch.setattr(torch.Tensor, "numpy", counting)
    monkeypatch.setattr(small, "_plain_array", lambda value, *_: value if type(value) is np.ndarray else None)
    for module in (device, indicators):
        monkeypatch.setattr(
            module, "on_device", lambda value: hasattr(value, "argmax") and not isinstance(value, np.ndarray)
        )
    return move


def assert_same_state(first, second):
    (header, tables), (other_header, other_tables) = (container.unpack(s.to_bytes(), "") for s in (first, second))
    assert header == other_header
    for name, values in tables.items():
        np.testing.assert_allclose(values, other_tables[name], rtol=1e-12, atol=0, err_msg=name)


RNG = np.random.default_rng(0)
ROWS = 6000
LABELS, BITS = RNG.integers(0, 5, ROWS), RNG.integers(-1, 2, (ROWS, 40))
LOGITS, WIDE = RNG.integers(-3, 3, (ROWS, 5)).astype("f4"), RNG.random((ROWS, 40), "f4")
EXTRAS = {
    "sample_weight": RNG.random(ROWS).round(1),
    "mask": RNG.random(ROWS) < 0.9,
    "groups": RNG.integers(7, 9, ROWS),
}


@pytest.mark.parametrize("extras", [{}, EXTRAS], ids=["plain", "weighted, masked and sliced"])
@pytest.mark.parametrize(
    ("settings", "method", "true", "pred", "axis", "most"),
    [
        ({"confusion": True, "ignore": 4}, "update", LABELS, LABELS[::-1].copy(), None, 51),
        ({"labels": 5}, "update_logits", LABELS, LOGITS, -1, 51),
        ({"threshold": 0.3}, "update_proba", LABELS % 2, WIDE[:, 0].round(1), -1, 9),
        ({"top_k": 2}, "update_logits", LABELS, LOGITS.T.copy(), 0, ROWS),
        ({"bins": 7}, "update_logits", LABELS, LOGITS, -1, ROWS),
        ({"bins": 7}, "update_proba", LABELS % 2, WIDE[:, 0].copy(), -1, ROWS),
        ({"multilabel": True, "ignore": -1}, "update", BITS, WIDE > 0.5, None, 3 * ROWS),
        ({"multilabel": True, "ignore": -1, "bins": 7}, "update_proba", BITS, WIDE, -1, 3 * ROWS),
    ],
    ids=["labels", "logits", "binary", "top-k", "bins", "binary bins", "multilabel", "multilabel bins"],
)
def test_a_device_gives_the_hosts_state_and_sends_little(accelerator, settings, method, true, pred, axis, most, extras):
    def counted(move):
        keywords = {name: move(value) for name, value in extras.items()} | ({} if axis is None else {"axis": axis})
        return getattr(ct.Accumulator(**settings), method)(move(true), move(pred), **keywords)

    assert_same_state(counted(accelerator), counted(np.asarray))
    assert 0 < max(accelerator.crossed) <= most


def test_when_labels_are_fewer_than_counts_they_cross(accelerator):
    true, logits = RNG.integers(0, 3000, 16), RNG.normal(size=(16, 3000)).astype("f4")
    r = ct.Accumulator().update_logits(accelerator(true), accelerator(logits)).result()
    assert table(r) == counted_by_hand(true, logits.argmax(1))
    assert max(accelerator.crossed) == 16


def test_other_libraries_take_the_argmax_on_their_device(accelerator):
    jnp = pytest.importorskip("jax.numpy")
    for true, scores in ((LABELS, LOGITS), (LABELS % 2, LOGITS[:, 0])):
        assert_same_state(
            ct.Accumulator().update_logits(true, jnp.array(scores)), ct.Accumulator().update_logits(true, scores)
        )


def test_errors_on_a_device_name_the_original_position(accelerator):
    accumulator, labels, logits = ct.Accumulator(5), LABELS.copy(), LOGITS.copy()
    labels[4321], logits[17, 3] = 9, np.nan
    with refused(accumulator, r"y_true\[4321\] is 9"):
        accumulator.update(accelerator(labels), accelerator(LABELS))
    with refused(accumulator, r"logits\[17, 3\] is nan"):
        accumulator.update_logits(accelerator(LABELS), accelerator(logits))
    with refused(accumulator, r"logits has shape"):
        accumulator.update_logits(accelerator(LABELS[1:]), accelerator(logits))
