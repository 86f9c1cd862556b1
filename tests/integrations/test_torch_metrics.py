"""`Metrics` on one process. test_torch.py has it on several ranks."""

import copy
import pickle

import pytest

import classtally as ct
from tests.integrations.training_support import CASES, NO_WARNINGS, case, close_to, sentences

torch = pytest.importorskip("torch")

from classtally.integrations.torch import Metrics  # noqa: E402

pytestmark = NO_WARNINGS


def model_with(acc=None):
    return torch.nn.ModuleDict({"linear": torch.nn.Linear(2, 2), "metrics": Metrics("accuracy", acc)})


@CASES
def test_every_kind_of_name_survives_a_checkpoint_within_an_epoch(kind, tmp_path):
    (names, acc, expected), (labels, logits) = case(kind), map(torch.from_numpy, sentences())
    before, after = (torch.nn.Sequential(Metrics(names, acc, prefix="val/")) for _ in range(2))
    before[0].update_logits(labels[:5], logits[:5], groups=range(5))
    torch.save(before.state_dict(), tmp_path / "model.pt")
    after.load_state_dict(torch.load(tmp_path / "model.pt", weights_only=True))
    after[0].update_proba(labels[5:], logits[5:].softmax(2), groups=range(5, 12))
    assert after[0].compute() == after[0].compute() == close_to(expected, "val/")
    assert acc.result().n == 0


def test_loading_replaces_the_counts_and_reset_forgets_them():
    saved, model = model_with(), model_with()
    saved.metrics.update([0, 1], [0, 0])
    model.metrics.update([1], [1])
    for _ in range(2):
        model.load_state_dict(saved.state_dict())
        assert model.metrics.compute() == {"accuracy": 0.5}
    assert model.metrics.reset().update([0], [1]).compute() == {"accuracy": 0.0}
    assert model.metrics.last_result.n == 1


def test_weights_that_were_saved_without_it_load_strictly():
    weights = torch.nn.ModuleDict({"linear": torch.nn.Linear(2, 2)}).state_dict()
    model = model_with()
    model.load_state_dict(weights, strict=True)
    assert torch.equal(model.linear.weight, weights["linear.weight"])


@pytest.mark.parametrize(
    "clone",
    [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model)), lambda model: copy.deepcopy(model).half()],
)
def test_a_copy_of_the_model_counts_apart(clone):
    model = model_with()
    model.metrics.update([0], [0])
    assert clone(model).metrics.update([0], [1]).compute() == {"accuracy": 0.5}
    assert model.metrics.compute() == {"accuracy": 1.0}


@pytest.mark.parametrize("is_damaged", [False, True])
def test_counts_that_do_not_fit_are_refused_and_the_remedy_loads_the_weights(is_damaged):
    saved, model = model_with(ct.Accumulator(ignore=1)), model_with()
    saved.metrics.update([0], [1])
    model.metrics.update([0], [0])
    state = saved.state_dict()
    if is_damaged:
        state["metrics.counts"] = state["metrics.counts"][:-5]
    with pytest.raises(RuntimeError, match=f"metrics.counts: .*{'not what' if is_damaged else 'ignore'}.*delete this"):
        model.load_state_dict(state)
    del state["metrics.counts"]
    model.load_state_dict(state)
    assert model.metrics.compute() == {"accuracy": 1.0}


def test_without_rows_its_tensor_has_one_shape(monkeypatch):
    """torch.distributed.checkpoint and weight averaging need that, on whichever rank."""
    used = Metrics("accuracy", ct.Accumulator(1000)).update([0], [0]).reset()
    shape = Metrics("accuracy").state_dict()["counts"].shape
    monkeypatch.setattr("torch.distributed.is_initialized", lambda: True)
    monkeypatch.setattr("torch.distributed.get_rank", lambda: 1234)
    monkeypatch.setattr("torch.distributed.get_world_size", lambda: 4096)
    state = used.state_dict()
    assert state["counts"].shape == shape
    for _ in range(5):
        used.load_state_dict(state)
        state = used.state_dict()
    assert state["counts"].shape == shape


def test_a_misspelt_class_draws_a_warning():
    metrics = Metrics("f1[dgo]").update(["dog", "cat"], ["dog", "dog"])
    with pytest.warns(UserWarning, match="'dgo' occurs in no row"):
        metrics.compute()


def test_calling_it_as_in_torchmetrics_names_the_methods():
    with pytest.raises(ct.ClasstallyError, match=r"update_logits.*truth first"):
        Metrics("accuracy")(torch.zeros(2), torch.zeros(2))


def test_a_deferred_update_never_waits_for_its_device():
    metrics = Metrics("accuracy", ct.Accumulator(5, ignore=-100, defer=True))
    labels, logits = (torch.as_tensor(each, device="meta") for each in sentences())  # reading a value would raise
    assert metrics.update_logits(labels, logits).reset().update_logits(labels, logits) is metrics


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"names": "miou"}, "macro_iou"), ({"names": "perplexity"}, "loss=True"), ({"names": []}, "names is")],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        Metrics(**arguments)
