"""Run by test_torch.py: four gloo ranks, of which the first two also form a group."""

import warnings

import torch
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


def work(rank):
    report = {"five": count_five(EARLY_SAMPLER), "five_padded": count_five(DistributedSampler(FIVE, shuffle=False))}
    report["metrics"] = use_metrics(rank)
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
