"""Exact metrics over the ranks of a `torch.distributed` job.

    loader = DataLoader(dataset, batch_size=256, sampler=EvaluationSampler(dataset))
    for x, y in loader:
        acc.update_logits(y, model(x))
    print(all_reduce(acc).result())

On one process nothing here is needed: an accumulator takes tensors as they are.
"""

from collections.abc import Iterator, Sized
from typing import Any, TypeVar

import classtally as ct
from classtally._support.errors import InputError
from classtally._support.extras import require
from classtally.integrations._training import all_gather, has_ranks

__all__ = ["EvaluationSampler", "all_reduce"]

_torch = require("torch", "torch")
_DistributedSampler: Any = require("torch.utils.data", "torch").DistributedSampler
_State = TypeVar("_State", ct.Accumulator, ct.Comparison)


def all_reduce(acc: _State, group: Any = None) -> _State:
    """A new accumulator with the rows of every rank. Every rank of the group must call this.

    `acc` is left as it is, so calling this twice counts nothing twice. Ranks may have met other labels, or
    no rows. Without an initialised process group, the result is a copy.

    Parameters
    ----------
    acc
        This rank's `Accumulator` or `Comparison`. All ranks need the same settings.
    group
        A process group; None for all ranks. With NCCL, call `torch.cuda.set_device` first.

    Examples
    --------
    >>> all_reduce(ct.Accumulator().update([0, 1], [0, 0])).result().accuracy()
    0.5
    """
    if not isinstance(acc, ct.Accumulator | ct.Comparison):
        raise InputError(f"acc is of type {type(acc).__name__}. Pass this rank's Accumulator or Comparison.")
    # Every rank adds in the order of the ranks, so that sums of weights agree to the last bit.
    return acc.empty().merge(*all_gather(acc, group))


class EvaluationSampler(_DistributedSampler):  # type: ignore[misc]
    """Gives each row of a dataset to exactly one rank, in order: it neither pads nor drops.

    Ranks may differ by a batch, so it is for evaluation only, and the loop must hold no collective call.
    It derives from `DistributedSampler` so that Lightning leaves it in place.

    Parameters
    ----------
    dataset
        Anything with a length.
    num_replicas, rank
        Both or neither. By default they are read from the process group at each use, so the sampler may be
        made before the group is. Without a group there is one rank.

    Examples
    --------
    >>> [list(EvaluationSampler(range(5), num_replicas=2, rank=rank)) for rank in (0, 1)]
    [[0, 2, 4], [1, 3]]
    """

    shuffle = drop_last = False
    epoch = seed = 0

    def __init__(self, dataset: Sized, num_replicas: int | None = None, rank: int | None = None) -> None:
        if not isinstance(dataset, Sized):
            raise InputError(
                f"dataset, of type {type(dataset).__name__}, has no length. Split an iterable dataset by rank yourself."
            )
        if (num_replicas, rank) != (None, None) and not (
            isinstance(num_replicas, int) and isinstance(rank, int) and 0 <= rank < num_replicas
        ):
            raise InputError(
                f"num_replicas is {num_replicas!r} and rank is {rank!r}. "
                "Pass integers with 0 <= rank < num_replicas, or neither."
            )
        self.dataset, self._num_replicas, self._rank = dataset, num_replicas, rank

    @property
    def num_replicas(self) -> int:
        return self._num_replicas or (_torch.distributed.get_world_size() if has_ranks() else 1)

    @property
    def rank(self) -> int:
        if self._rank is not None:
            return self._rank
        return _torch.distributed.get_rank() if has_ranks() else 0

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices())

    def __len__(self) -> int:
        return len(self._indices())

    def _indices(self) -> range:
        return range(self.rank, len(self.dataset), self.num_replicas)
