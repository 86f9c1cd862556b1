"""Run by test_torch.py: four gloo ranks, of which the first two also form a group."""

import warnings

import torch
import torch.distributed.checkpoint as checkpoint
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict, set_model_state_dict
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import classtally as ct
from classtally.integrations.torch import EvaluationSampler, Metrics, all_reduce
from tests.integrations.training_support import blobs, counts, launch

FIVE = TensorDataset(torch.tensor([1, 0, 0, 1, 1]), torch.tensor([0, 0, 0, 1, 1]))
EARLY_SAMPLER = EvaluationSampler(FIVE)  # made before the process group


def count_five(sampler):
    acc = ct.Accumulator()
    for true, pred in DataLoader(FIVE, batch_size=2, sampler=sampler):
        acc.update(true, pred)
    result = all_reduce(acc).result()
    return [result.n, result.accuracy()]


def error_of(*arguments):
    try:
        all_reduce(*arguments)
    except ct.ClasstallyError as error:
        return str(error)


def resumed(state):
    """A module that loaded this and counted one more row, with the rows of all ranks and the warnings."""
    metrics = Metrics("macro_f1")
    metrics.load_state_dict(state)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        metrics.update([0], [0]).compute()
    return metrics, [metrics.last_result.n, [str(one.message) for one in caught if "checkpoint" in str(one.message)]]


def of_first_rank(value):
    torch.distributed.broadcast_object_list(values := [value])
    return values[0]


def use_metrics(rank):
    x, y = blobs()
    metrics = Metrics("macro_f1").update_logits(y[rank::4], x[rank::4, :4])
    report = {"computed": [metrics.compute(), metrics.compute()]}
    again, report["own"] = resumed(metrics.state_dict())
    _, report["own_again"] = resumed(again.state_dict())
    _, report["first"] = resumed(of_first_rank(metrics.state_dict()))
    _, report["first_after_reset"] = resumed(of_first_rank(metrics.reset().state_dict()))
    return report


class Model(torch.nn.Module):
    def __init__(self, persistent):
        super().__init__()
        self.linear = torch.nn.Linear(6, 4)
        self.metrics = Metrics("accuracy", persistent=persistent)

    def forward(self, x, y):
        logits = self.linear(x)
        self.metrics.update_logits(y, logits)
        return logits


def rows_of(model):
    with warnings.catch_warnings(action="ignore"):  # of the ranks that a checkpoint lacks
        model.metrics.compute()
    return model.metrics.last_result.n


def use_wrapped_models(rank, wrap, persistent):
    """The rows that a model has after a step, and that others have after each way to load its checkpoint."""

    def loaded(state, **options):
        other = Model(persistent)
        set_model_state_dict(wrap(other), state, options=StateDictOptions(**options))
        return rows_of(other)

    x, y = (torch.from_numpy(each[: rank + 1]) for each in blobs())
    model = Model(persistent)
    wrapped = wrap(model)
    wrapped(x, y).sum().backward()
    report = {"step": rows_of(model), "own": loaded(get_model_state_dict(wrapped))}
    whole = get_model_state_dict(wrapped, options=StateDictOptions(full_state_dict=True, cpu_offload=True))
    report["first"] = loaded(whole, full_state_dict=True, broadcast_from_rank0=True)
    if persistent:
        model.metrics.reset()
    folder = f"{wrap.__name__}-{persistent}"
    checkpoint.save(get_model_state_dict(wrapped), checkpoint_id=folder)
    state = get_model_state_dict(wrap(Model(persistent)))
    checkpoint.load(state, checkpoint_id=folder)
    return report | {"files": loaded(state)}


def work(rank):
    report = {"five": count_five(EARLY_SAMPLER), "five_padded": count_five(DistributedSampler(FIVE, shuffle=False))}
    report["metrics"] = use_metrics(rank)
    wrappers = (torch.nn.parallel.DistributedDataParallel, fully_shard)
    for name, persistent in {"persistent": True, "transient": False}.items():
        report[name] = [use_wrapped_models(rank, wrap, persistent) for wrap in wrappers]
    pair = torch.distributed.new_group([0, 1])
    if rank > 1:
        return report | {"outsider": error_of(ct.Accumulator(), pair)}
    dataset, acc = TensorDataset(*map(torch.from_numpy, blobs())), ct.Accumulator()
    with torch.inference_mode():
        for x, y in DataLoader(dataset, batch_size=32, sampler=EvaluationSampler(dataset, 2, rank)):
            acc.update_logits(y, x[:, :4])
        report["first"], report["second"] = (counts(all_reduce(acc, pair).result()) for _ in range(2))
    report["own_rows"] = acc.result().n
    alone = ct.Accumulator().update([0, 1], [0, 0]) if rank == 0 else ct.Accumulator()
    report["one_rank_empty"] = all_reduce(alone, pair).result().accuracy()
    other = ct.Accumulator().update(*[(["a", "b"], ["a", "b"]), (["b", "c"], ["c", "c"])][rank])
    report["other_labels"] = all_reduce(other, pair).result().f1("macro")
    report["other_settings"] = error_of(ct.Accumulator(ignore=rank), pair)
    return report


if __name__ == "__main__":
    launch(work, 4)
