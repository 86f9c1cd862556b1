"""`Metrics` on one process. test_torch.py has it on several ranks."""

import copy
import functools
import json
import pickle

import pytest

import classtally as ct
from tests.api.old_objects import TRUE
from tests.integrations.training_support import CASES, NO_WARNINGS, ROOT, case, close_to, sentences

torch = pytest.importorskip("torch")

from torch.distributed.checkpoint import state_dict as sharded  # noqa: E402

from classtally.integrations.torch import Metrics  # noqa: E402

pytestmark = NO_WARNINGS
EITHER_KIND = pytest.mark.parametrize("persistent", [True, False])


def model_with(acc=None, **options):
    return torch.nn.ModuleDict({"linear": torch.nn.Linear(2, 2), "metrics": Metrics("accuracy", acc, **options)})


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


@EITHER_KIND
def test_a_load_that_is_not_strict_takes_the_weights_and_lists_counts_that_do_not_fit(persistent):
    saved = model_with(ct.Accumulator(10))
    saved.metrics.update([9], [0])
    model = model_with(ct.Accumulator(3), persistent=persistent)
    model.metrics.update([0], [0])
    assert model.load_state_dict(saved.state_dict(), strict=False) == ([], ["metrics.counts"])
    assert torch.equal(model.linear.weight, saved.linear.weight)
    assert model.metrics.compute() == {"accuracy": 1.0}


@EITHER_KIND
@pytest.mark.parametrize("was_persistent", [True, False])
def test_checkpoints_of_either_kind_load_into_either(was_persistent, persistent):
    saved = model_with(persistent=was_persistent)
    saved.metrics.update([0, 1], [0, 0])
    assert ("metrics.counts" in saved.state_dict()) == was_persistent
    model = model_with(persistent=persistent)
    assert model.load_state_dict(saved.state_dict()) == ([], [])
    model.metrics.update([1], [1]).compute()
    assert model.metrics.last_result.n == (3 if was_persistent else 1)


@EITHER_KIND
def test_the_counts_that_0_2_saved_load_into_either(persistent):
    """Its pickle holds the records that it loaded from its own state dict, in their saved form."""
    old = pickle.loads((ROOT / "tests/fixtures/v2_objects/torch_metrics_restored.pickle").read_bytes())
    tensor = torch.tensor(list(json.dumps(old._loaded).encode()), dtype=torch.uint8)
    metrics = Metrics("accuracy", persistent=persistent)
    metrics.load_state_dict({"counts": tensor})
    metrics.compute()
    assert metrics.last_result.n == len(TRUE)
    assert list(sharded.get_model_state_dict(torch.nn.Sequential(old))) == ["0.counts"]


@EITHER_KIND
@pytest.mark.parametrize("is_compiled", [False, True])
def test_get_and_set_model_state_dict_carry_what_state_dict_does(persistent, is_compiled):
    saved, model = (model_with(persistent=persistent) for _ in range(2))
    saved.metrics.update([0, 1], [0, 0])
    wrap = functools.partial(torch.compile, backend="eager") if is_compiled else lambda module: module
    state = sharded.get_model_state_dict(wrap(saved))
    assert state.keys() == saved.state_dict().keys()
    assert sharded.set_model_state_dict(wrap(model), state) == ([], [])
    model.metrics.compute()
    assert model.metrics.last_result.n == (2 if persistent else 0)


def test_a_model_that_was_made_on_the_meta_device_loads_and_moves():
    saved = model_with()
    saved.metrics.update([0, 1], [0, 0])
    with torch.device("meta"):
        model = model_with()
    model.load_state_dict(saved.state_dict(), assign=True)
    assert not any(buffer.is_meta for buffer in model.buffers())
    assert model.to("cpu").metrics.compute() == {"accuracy": 0.5}


@EITHER_KIND
@pytest.mark.parametrize("use_buffers", [False, True])
def test_an_averaged_model_counts_apart(persistent, use_buffers):
    model = model_with(persistent=persistent)
    ema = torch.optim.swa_utils.get_ema_multi_avg_fn(0.5)
    average = torch.optim.swa_utils.AveragedModel(model, multi_avg_fn=ema, use_buffers=use_buffers)
    average.module.metrics.update([0], [1])
    for label in range(3):
        model.metrics.update([label], [label])
        average.update_parameters(model)
    assert (model.metrics.compute(), average.module.metrics.compute()) == ({"accuracy": 1.0}, {"accuracy": 0.0})


def test_without_persistence_a_state_dict_can_be_averaged():
    model = model_with(persistent=False)
    average = copy.deepcopy(model)
    expected = model.linear.bias.detach() + 1
    model.metrics.update(range(100), range(100))
    model.linear.bias.data += 2
    for mean, value in zip(average.state_dict().values(), model.state_dict().values(), strict=True):
        mean.lerp_(value, 0.5)
    assert torch.allclose(average.linear.bias, expected)


def test_the_running_value_covers_the_rows_so_far_and_draws_no_warning():
    metrics = Metrics(["accuracy", "f1[dog]"], prefix="train/")
    metrics.load_state_dict(Metrics("accuracy").update(["cat"], ["cat"]).state_dict())
    assert metrics.running() == {"train/accuracy": 1.0, "train/f1[dog]": 0.0}
    assert metrics.update(["dog"], ["cat"]).running()["train/accuracy"] == 0.5
    assert metrics.last_result is None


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


@pytest.mark.parametrize("is_keyword", [False, True])
def test_a_deferred_update_never_waits_for_its_device(is_keyword):
    metrics = Metrics("accuracy", ct.Accumulator(5, ignore=-100, defer=not is_keyword), defer=is_keyword)
    labels, logits = (torch.as_tensor(each, device="meta") for each in sentences())  # reading a value would raise
    assert metrics.update_logits(labels, logits).reset().update_logits(labels, logits) is metrics


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"names": "miou"}, "macro_iou"),
        ({"names": "perplexity"}, "loss=True"),
        ({"names": []}, "names is"),
        ({"names": "macro_roc_auc.low"}, "bins"),
        ({"names": "accuracy", "defer": True}, "acc=Accumulator"),
        ({"names": "accuracy", "persistent": "no"}, "persistent is"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        Metrics(**arguments)
