"""Tensors in host memory."""

import numpy as np
import pytest

import classtally as ct
from classtally._inputs.arrays import as_array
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


def test_torch_compile_stays_out_of_an_update():
    state, graphs = ct.Accumulator(3), []

    @torch.compile(backend=lambda graph, _: graphs.append(graph.code) or graph)
    def step(true, scores):
        state.update_logits(true, logits := scores.sin())
        return logits.cos()

    for _ in range(3):
        step(torch.arange(3), torch.eye(3))
    assert (state.result().n, state.result().accuracy()) == (9, 1)
    assert ["sin" in code for code in graphs] == [True, False]


@pytest.mark.parametrize("layout", ["to_sparse", "to_sparse_csr"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_sparse_tensors(monkeypatch, layout, is_remote):
    true, pred = np.random.default_rng(0).integers(0, 2, (2, 5000, 30))
    sides = [getattr(torch.as_tensor(side), layout)() for side in (true, pred)]
    for module in ("arrays", "columns", "indicators") if is_remote else ():
        monkeypatch.setattr(f"classtally._inputs.{module}.on_device", torch.is_tensor)
    monkeypatch.setattr("classtally._inputs.arrays.view_tensor", lambda _: None)
    for settings in ({"labels": 2}, {"multilabel": True}):
        assert table(ct.score(*sides, **settings)) == table(ct.score(true, pred, **settings))


def test_a_dtensor_is_refused_and_its_remedies_work():
    sharded, distributed = pytest.importorskip("torch.distributed.tensor"), torch.distributed
    fake = pytest.importorskip("torch.testing._internal.distributed.fake_pg")  # ranks without any socket
    distributed.init_process_group("fake", store=fake.FakeStore(), rank=0, world_size=1)
    try:
        logits = sharded.DTensor.from_local(torch.eye(3), sharded.init_device_mesh("cpu", (1,)), [sharded.Shard(0)])
        for sides in ((torch.arange(3), logits), (logits, torch.eye(3))):
            with refused(state := ct.Accumulator(), r"DTensor.*to_local\(\).*full_tensor\(\)"):
                state.update_logits(*sides)
        for part in (logits.to_local(), logits.full_tensor()):
            assert ct.Accumulator().update_logits([0, 1, 2], part).result().accuracy() == 1
    finally:
        distributed.destroy_process_group()


class LikeTensorFlow:
    """Says that it is on a GPU, and has no methods to compute with."""

    def __init__(self, array):
        self._array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __array__(self, dtype=None, copy=None):
        return self._array

    def __dlpack_device__(self):
        return 2, 0


class WithReshape(LikeTensorFlow):
    def reshape(self, *shape):
        return WithReshape(self._array.reshape(*shape))


@pytest.mark.parametrize("kind", [LikeTensorFlow, WithReshape])
def test_tensors_that_cannot_compute_are_fetched(kind):
    true, pred = predictions(100, 5)
    state = ct.Accumulator(5).update(kind(true), kind(pred), sample_weight=kind(np.ones(100)))
    state.update_logits(kind(true), kind(np.eye(5)[pred]), groups=kind(true), clusters=kind(pred))
    assert table(state.result()) == counted_by_hand(true, pred, [2] * 100)
    cells = ct.Accumulator(multilabel=True).update_proba(kind(np.eye(5)[true]), kind(np.eye(5)[pred]))
    assert table(cells.result()) == counted_by_hand(true, pred)


def test_a_tensor_is_held_while_it_is_viewed_and_can_be_resized_afterwards():
    tensor = torch.arange(6)
    ct.score(tensor, tensor)
    assert len(tensor.resize_(1000)) == 1000
    view = as_array(torch.arange(100_000), "y_true")
    torch.zeros(100_000, dtype=torch.int64)
    assert view.sum() == 4_999_950_000


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("argument", ["y_true", "logits", "mask", "sample_weight", "counts", "groups", "clusters"])
@pytest.mark.parametrize("kind", ["sparse", "quantized", "meta"])
def test_sparse_and_quantized_tensors_are_read_and_meta_tensors_refused(kind, argument):
    convert = {
        "sparse": torch.Tensor.to_sparse,
        "quantized": lambda tensor: torch.quantize_per_tensor(tensor, 0.5, 0, torch.quint8),
        "meta": lambda tensor: tensor.to("meta"),
    }
    rows = {"y_true": torch.tensor([0.0, 1.0, 1.0]), "logits": torch.eye(3)}
    rows.setdefault(argument, torch.tensor([1.0, 0.0, 1.0]))
    expected = ct.Accumulator().update_logits(**rows).to_bytes()
    rows[argument] = convert[kind](rows[argument])
    if kind == "meta":
        with pytest.raises(ct.ClasstallyError, match="meta device"):
            ct.Accumulator().update_logits(**rows)
    else:
        assert ct.Accumulator().update_logits(**rows).to_bytes() == expected
