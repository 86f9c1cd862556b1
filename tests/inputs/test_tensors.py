"""Tensors in host memory."""

import numpy as np
import pytest

import classtally as ct
from tests.support import counted_by_hand, predictions, table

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
