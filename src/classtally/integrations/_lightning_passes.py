"""A rank's run through a Lightning dataloader, without the row that a distributed sampler repeats."""

from collections.abc import Mapping, Sized
from dataclasses import asdict, dataclass
from typing import Any, Self

import classtally as ct
from classtally._support.errors import ClasstallyWarning, warn
from classtally._support.extras import require
from classtally.integrations._training import UNEVEN_RANKS

_CombinedLoader = require("lightning.pytorch.utilities", "lightning").CombinedLoader
_SamplerWrapper = require("lightning.fabric.utilities.distributed", "lightning").DistributedSamplerWrapper
_data = require("torch.utils.data", "lightning")


@dataclass
class Share:
    """What one rank's sampler hands out of a dataset."""

    samples: int  # on this rank, without padding that is left out
    total: int  # in the dataset
    padded_batch: int | None = None  # the batch whose last sample is a repeat
    padded_batch_size: int = 0


def shares_of(loaders: Any, index: int | None) -> list[Share | None]:
    """Those of the loaders that a batch comes from. Without an index, it comes from all of them at once."""
    sources = _CombinedLoader(loaders).flattened
    if index is not None:
        sources = sources[index : index + 1]
    return [_share_of(loader) for loader in sources]


def _share_of(loader: Any) -> Share | None:
    """None for a loader that splits its data by means of its own."""
    if not isinstance(loader, _data.DataLoader) or isinstance(loader.dataset, _data.IterableDataset):
        return None
    batches = loader.batch_sampler
    sampler = loader.sampler if batches is None else getattr(batches, "sampler", None)
    dataset = getattr(sampler, "dataset", loader.dataset)
    if not isinstance(sampler, Sized) or not isinstance(dataset, Sized):
        return None
    samples = len(sampler)
    total = len(dataset)
    # These two pad at the end, by one sample a rank at most, whether or not they shuffle.
    pads_at_end = type(sampler).__iter__ in (_data.DistributedSampler.__iter__, _SamplerWrapper.__iter__)  # type: ignore[attr-defined]
    if pads_at_end and type(batches) is _data.BatchSampler and getattr(loader, "in_order", True):
        own = len(range(sampler.rank, total, sampler.num_replicas))  # type: ignore[attr-defined]
        if samples == own + 1:
            batch, index_in_batch = divmod(own, batches.batch_size)
            return Share(own, total, batch, index_in_batch + 1)
    return Share(samples, total)


@dataclass
class Pass:
    """One rank's run through one dataloader, or through several that are combined into each batch."""

    acc: ct.Accumulator
    shares: list[Share | None]
    has_counted: bool = False
    skipped: str = ""  # what the last skipped step returned

    def as_dict(self) -> dict[str, Any]:
        shares = [None if share is None else asdict(share) for share in self.shares]
        return {**vars(self), "shares": shares}

    @classmethod
    def from_pickle(cls, saved: "Mapping[str, Any] | Pass") -> Self:
        fields = saved.as_dict() if isinstance(saved, Pass) else saved
        shares = [None if share is None else Share(**share) for share in fields["shares"]]
        # 0.1 kept neither of the last two, and reported every pass.
        return cls(fields["acc"], shares, fields.get("has_counted", True), fields.get("skipped", ""))

    def without_padding(self, arguments: dict[str, Any], batch_idx: int) -> dict[str, Any]:
        for share in self.shares:
            if share is None or batch_idx != share.padded_batch:
                continue
            if len(self.shares) == 1 and _has_length(arguments, share.padded_batch_size):
                return dict(_without_last(arguments))
            share.samples += 1  # the repeat stays in, which the end of the epoch reports
        return arguments


def _has_length(value: Any, length: int) -> bool:
    if isinstance(value, Mapping):
        return all(_has_length(part, length) for part in value.values())
    if value is None:
        return True
    return isinstance(value, Sized) and getattr(value, "ndim", 1) > 0 and len(value) == length


def _without_last(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_last(part) for key, part in value.items()}
    return None if value is None else value[:-1]


def warn_of_inexact_split(passes: list[Pass], name: str) -> None:
    for shares in zip(*(one.shares for one in passes), strict=True):
        known = [share for share in shares if share is not None]
        samples = sum(share.samples for share in known)
        if len(known) == len(shares) and samples != known[0].total:
            text = (
                f"The {name} metrics are not exact: the ranks were given {samples:,} samples of a dataset of "
                f"{known[0].total:,}. Return tensors whose first axis is the batch, so that padding can be left "
                "out, or evaluate with classtally.integrations.torch.EvaluationSampler(dataset, "
                f"**trainer.distributed_sampler_kwargs). {UNEVEN_RANKS}, "
                "as self.log(on_step=True, sync_dist=True) does."
            )
            warn(ClasstallyWarning("inexact split", text))
