"""Exact metrics inside a model, and over the ranks of a `torch.distributed` job.

    loader = DataLoader(dataset, batch_size=256, sampler=EvaluationSampler(dataset))
    for x, y in loader:
        acc.update_logits(y, model(x))
    print(all_reduce(acc).result())

`Metrics` does the same as a module. On one process, a plain accumulator also takes tensors as they are.
"""

import json
from collections.abc import Iterator, Sequence, Sized
from typing import Any, NamedTuple, NoReturn, Self, TypeVar

import classtally as ct
from classtally._metrics.choice import POSITIVE
from classtally._state.settings import check_flag
from classtally._support.errors import ClasstallyError, ClasstallyWarning, InputError, warn
from classtally._support.extras import require
from classtally.integrations._training import Scoring, all_gather, has_ranks

__all__ = ["EvaluationSampler", "Metrics", "all_reduce"]

_torch = require("torch", "torch")
_Module: Any = _torch.nn.Module
_DistributedSampler: Any = require("torch.utils.data", "torch").DistributedSampler
_State = TypeVar("_State", ct.Accumulator, ct.Comparison)
_EMPTY_BYTES = 64  # one shape without rows, for tools that load a checkpoint into the tensors that a model has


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


class _Saved(NamedTuple):
    """What one rank counted between two loads. Ranks that load one checkpoint hold equal records.

    Pickles of 0.2 name this class.
    """

    run: int  # how many loads came before
    rank: int
    ranks: int
    state: str  # empty without rows


class _RefusedKey(str):
    """The key of counts that don't fit, which gives the reason when torch's message quotes it.

    A module isn't told whether a load is strict. As an unexpected key, such counts stop only one that is.
    """

    reason = ""

    def __format__(self, specification: str) -> str:
        return f"{self!s}: {self.reason} To load the weights alone, delete this key or pass strict=False."


class Metrics(_Module):  # type: ignore[misc]
    """A module that counts batches, and computes a flat dict of metrics over all ranks.

    Its counts are in the model's `state_dict()`, as one uint8 tensor. Weights that were saved without them
    still load strictly. Rows that several ranks load from one checkpoint are counted once. The tensor's length
    depends on the counts, so moving averages of a state dict and `torch.distributed.checkpoint` need
    `persistent=False`.

    Parameters
    ----------
    names
        A name that `Result.metrics` takes, or a list of them.
    acc
        An accumulator whose settings to count under. It is never changed.
    prefix
        Goes before each name, such as "val/".
    persistent
        False keeps the counts out of `state_dict()`. A checkpoint loads whether it has them or not.
    defer
        Never wait for a GPU in an update, as in `Accumulator`. `acc` must declare the labels.
    plain_names, exclude, pos_label, zero_division, min_support
        As in `Result.metrics`.

    Attributes
    ----------
    last_result
        The full `Result` behind the latest `compute()`, or None before the first.

    Examples
    --------
    >>> Metrics(["accuracy", "recall[*]"], prefix="val/").update([0, 1], [0, 0]).compute()
    {'val/accuracy': 0.5, 'val/recall[0]': 1.0, 'val/recall[1]': 0.0}
    """

    def __init__(
        self,
        names: str | Sequence[str],
        acc: ct.Accumulator | None = None,
        *,
        prefix: str = "",
        persistent: bool = True,
        defer: bool = False,
        plain_names: bool = False,
        exclude: Any = None,
        pos_label: Any = POSITIVE,
        zero_division: float = 0.0,
        min_support: float = 0,
    ) -> None:
        super().__init__()
        if not isinstance(prefix, str):
            raise InputError(f"prefix is {prefix!r}. Pass a string.")
        self._scoring = Scoring.validated(
            names,
            acc,
            argument="names",
            defer=defer,
            plain_names=plain_names,
            exclude=exclude,
            pos_label=pos_label,
            zero_division=zero_division,
            min_support=min_support,
        )
        self.prefix = prefix
        self._acc = self._scoring.empty()
        self._loaded: list[_Saved] = []  # apart from `_acc`, since other ranks may hold them too
        self.last_result: ct.Result | None = None
        self.persistent = check_flag(persistent, "persistent")
        self._register_counts()

    def update(self, y_true: Any, y_pred: Any, **options: Any) -> Self:
        """As `Accumulator.update`."""
        self._acc.update(y_true, y_pred, **options)
        return self

    def update_logits(self, y_true: Any, logits: Any, **options: Any) -> Self:
        """As `Accumulator.update_logits`."""
        self._acc.update_logits(y_true, logits, **options)
        return self

    def update_proba(self, y_true: Any, probabilities: Any, **options: Any) -> Self:
        """As `Accumulator.update_proba`."""
        self._acc.update_proba(y_true, probabilities, **options)
        return self

    def compute(self, group: Any = None) -> dict[str, float]:
        """The metrics of all ranks' rows since `reset`. Every rank of `group` must call this; see `all_reduce`."""
        ranks = all_gather((self._acc, self._loaded), group)
        loaded = sorted({saved for _, records in ranks for saved in records})
        group_size = None if group is None else _torch.distributed.get_world_size(group)
        _warn_of_missing_ranks(loaded, group_size)
        self.last_result = self._result_of(loaded, [acc for acc, _ in ranks])
        return self._scoring.read(self.last_result, self.prefix)

    def running(self) -> dict[str, float]:
        """The metrics of this rank's rows so far, to log at a step. It neither waits for other ranks nor warns."""
        return self._scoring.read_so_far(self._result_of(self._loaded, [self._acc]), self.prefix)

    def reset(self) -> Self:
        """Forget every row, also those from a checkpoint."""
        self._acc.reset()
        self._loaded = []
        return self

    def forward(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError("Metrics is not called. Use update, update_logits or update_proba, with the truth first.")

    def extra_repr(self) -> str:
        return ", ".join(self.prefix + name for name in self._scoring.names)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state["_scoring"] = self._scoring.as_dict()
        state["_loaded"] = [tuple(saved) for saved in self._loaded]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._scoring = Scoring.from_pickle(state["_scoring"])
        self._loaded = [_Saved(*record) for record in state["_loaded"]]
        if "persistent" not in state:  # a pickle of 0.2
            self.persistent = True
            self._register_counts()

    def _register_counts(self) -> None:
        """Tools for wrapped and sharded models look up each key of a state dict among the buffers.

        This one stays empty, so that DDP and `AveragedModel` have no rank's or model's counts to copy over another's.
        """
        if self.persistent:
            self.register_buffer("counts", _torch.empty(0, dtype=_torch.uint8))

    def _result_of(self, loaded: list[_Saved], counted: list[ct.Accumulator]) -> ct.Result:
        restored = [self._restored(saved) for saved in loaded if saved.state]
        return self._scoring.empty().merge(*restored, *counted).result()

    def _restored(self, saved: _Saved) -> ct.Accumulator:
        acc = self._scoring.empty()
        acc.load_state_dict({"classtally": saved.state})
        return acc

    def _own_record(self) -> _Saved:
        """What this rank has counted since the last load."""
        run = max((saved.run + 1 for saved in self._loaded), default=0)
        state = self._acc.state_dict()
        is_empty = state == self._scoring.empty().state_dict()
        return _Saved(run, _own_rank(), _world_size(), "" if is_empty else state["classtally"])

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        if not self.persistent:
            return
        # No exchange between ranks here, since most scripts save on one rank only.
        own = self._own_record()
        records = [*self._loaded, own]
        if not any(saved.state for saved in records):
            records = [own]
        data = bytearray(json.dumps(records).ljust(_EMPTY_BYTES).encode())
        device = "cpu" if self.counts.is_meta else self.counts.device
        destination[f"{prefix}counts"] = _torch.frombuffer(data, dtype=_torch.uint8).to(device, copy=True)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        errors: list[str],
    ) -> None:
        key = f"{prefix}counts"
        others = dict(state_dict)
        tensor = others.pop(key, None)
        if self.persistent:
            # With assign=True, this takes the buffer off the meta device along with the weights.
            device = getattr(tensor, "device", "cpu") if self.counts.is_meta else self.counts.device
            others[key] = _torch.empty_like(self.counts, device=device)
        super()._load_from_state_dict(others, prefix, metadata, strict, missing_keys, unexpected_keys, errors)
        # set_model_state_dict fills in a missing key with the empty buffer.
        if tensor is None or (_torch.is_tensor(tensor) and (tensor.is_meta or not tensor.numel())):
            return
        try:
            loaded = self._read_records(tensor)
        except (ValueError, TypeError, AttributeError) as error:
            refused = _RefusedKey(key)
            refused.reason = str(error) if isinstance(error, ClasstallyError) else "This is not what Metrics saved."
            unexpected_keys.append(refused)
            return
        self.reset()
        self._loaded = loaded

    def _read_records(self, tensor: Any) -> list[_Saved]:
        data = tensor.to(_torch.uint8).numpy(force=True).tobytes()
        records = [_Saved(*record) for record in json.loads(data)]
        for saved in records:
            if saved.state:
                self._restored(saved)  # refuses other settings now, and not at the end of an epoch
        return records


def _own_rank() -> int:
    return _torch.distributed.get_rank() if has_ranks() else 0


def _world_size() -> int:
    return _torch.distributed.get_world_size() if has_ranks() else 1


def _warn_of_missing_ranks(loaded: list[_Saved], group_size: int | None) -> None:
    for saved in loaded:
        found = len({other.rank for other in loaded if other.run == saved.run})
        expected = min(saved.ranks, group_size or saved.ranks)
        if saved.state and found < expected:
            text = (
                f"The checkpoint holds the rows of {found:,} of {expected:,} ranks, so these metrics lack the others'. "
                "Save and load a checkpoint on each rank, or call reset() before saving."
            )
            warn(ClasstallyWarning("missing ranks", text))
            return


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
        is_default = num_replicas is None and rank is None
        is_valid = isinstance(num_replicas, int) and isinstance(rank, int) and 0 <= rank < num_replicas
        if not (is_default or is_valid):
            raise InputError(
                f"num_replicas is {num_replicas!r} and rank is {rank!r}. "
                "Pass integers with 0 <= rank < num_replicas, or neither."
            )
        self.dataset = dataset
        self._num_replicas = num_replicas
        self._rank = rank

    @property
    def num_replicas(self) -> int:
        return self._num_replicas or _world_size()

    @property
    def rank(self) -> int:
        return _own_rank() if self._rank is None else self._rank

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices())

    def __len__(self) -> int:
        return len(self._indices())

    def _indices(self) -> range:
        return range(self.rank, len(self.dataset), self.num_replicas)
