"""A Lightning callback that logs exact epoch metrics.

    def validation_step(self, batch, batch_idx):
        x, y = batch
        return {"y_true": y, "logits": self(x)}

    Trainer(callbacks=[MetricsCallback(["accuracy", "macro_f1"]), EarlyStopping("val_macro_f1", mode="max")])

It is for the `lightning.pytorch` package.
"""

import warnings
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import classtally as ct
from classtally._support.errors import InputError
from classtally._support.extras import require
from classtally.integrations._training import Outputs, Scoring, all_gather, count, require_ranks

__all__ = ["MetricsCallback"]

_Callback: Any = require("lightning.pytorch", "lightning").Callback
_CombinedLoader = require("lightning.pytorch.utilities", "lightning").CombinedLoader
_SamplerWrapper = require("lightning.fabric.utilities.distributed", "lightning").DistributedSamplerWrapper
_data = require("torch.utils.data", "lightning")

_STEPS = {"train": "training_step", "val": "validation_step", "test": "test_step"}
_PREDICTIONS: dict[str, Outputs] = {"logits": "logits", "probabilities": "probabilities", "y_pred": "labels"}
_EXTRAS = ("sample_weight", "counts", "mask", "groups")


class MetricsCallback(_Callback):  # type: ignore[misc]
    """Counts what the steps return, and logs metrics over all batches and ranks at the end of each epoch.

    A step returns a dict with "y_true" and one of "logits", "probabilities" or "y_pred" (labels). It may add
    "sample_weight", "counts", "mask" and "groups", as in `Accumulator.update`. Other keys are passed over.

    Metrics are logged as "val_macro_f1", or with several dataloaders as "val_macro_f1/dataloader_idx_0".
    The sanity check logs nothing. The row that a `DistributedSampler` repeats is left out; where that can't
    be done, a warning says so.

    Parameters
    ----------
    metrics
        A name that `Result.metric` takes, or a list of them.
    acc
        An accumulator whose settings to count under. It is never changed.
    stages
        Any of "train", "val" and "test".
    axis
        The class axis of logits or probabilities.
    prefix
        Goes before each logged name, to tell two callbacks apart.
    exclude, pos_label, zero_division
        As in `Result.precision`.

    Attributes
    ----------
    last_results
        The latest full `Result` of each stage, under keys such as "val" or "val/dataloader_idx_0".

    Examples
    --------
    >>> callback = MetricsCallback(["macro_f1", "top5_accuracy"], ct.Accumulator(1000, top_k=5))
    """

    def __init__(
        self,
        metrics: str | Sequence[str],
        acc: ct.Accumulator | None = None,
        *,
        stages: str | Sequence[str] = ("val", "test"),
        axis: int = -1,
        prefix: str = "",
        exclude: Any = None,
        pos_label: Any = 1,
        zero_division: float = 0.0,
    ) -> None:
        self._scoring = Scoring(metrics, acc, exclude, pos_label, zero_division)
        named = [stages] if isinstance(stages, str) else stages
        if not isinstance(named, Sequence) or not named or any(stage not in list(_STEPS) for stage in named):
            raise InputError(f'stages is {stages!r}. Pass any of "train", "val" and "test".')
        self._axis, self._prefix = axis, prefix
        self._passes: dict[str, dict[int | None, _Pass]] = {stage: {} for stage in named}
        self.last_results: dict[str, ct.Result] = {}

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._start("train", trainer)  # a run that resumes within an epoch has no epoch start

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._start("train", trainer)

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._start("val", trainer)

    def on_test_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._start("test", trainer)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if outputs is not None and not (isinstance(outputs, Mapping) and not outputs):  # or the step was skipped
            self._add("train", trainer.train_dataloader, trainer, outputs, batch_idx, None)

    def on_validation_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int | None = None
    ) -> None:
        self._add("val", trainer.val_dataloaders, trainer, outputs, batch_idx, dataloader_idx)

    def on_test_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int | None = None
    ) -> None:
        self._add("test", trainer.test_dataloaders, trainer, outputs, batch_idx, dataloader_idx)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._finish("train", pl_module)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._finish("val", pl_module)

    def on_test_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._finish("test", pl_module)

    def _start(self, stage: str, trainer: Any) -> None:
        if stage in self._passes:
            require_ranks(trainer.world_size, "Lightning")
            self._passes[stage] = {}

    def _add(self, stage: str, loaders: Any, trainer: Any, outputs: Any, batch_idx: int, index: int | None) -> None:
        if stage not in self._passes:
            return
        key, arguments = _read_step(outputs, _STEPS[stage])
        if index not in self._passes[stage]:
            flat = _CombinedLoader(loaders).flattened if trainer.world_size > 1 else []
            # Without an index, a batch comes from all the loaders at once.
            shares = [_share_of(loader) for loader in (flat if index is None else flat[index : index + 1])]
            self._passes[stage][index] = _Pass(self._scoring.empty(), shares)
        current = self._passes[stage][index]
        arguments = current.without_padding(arguments, batch_idx)
        count(current.acc, _PREDICTIONS[key], arguments.pop("y_true"), arguments.pop(key), self._axis, **arguments)

    def _finish(self, stage: str, pl_module: Any) -> None:
        if stage not in self._passes:
            return
        # One exchange for all the dataloaders, since a rank may have had no batch from some of them.
        ranks = all_gather(self._passes[stage])
        results = {}
        for index in sorted({index for passes in ranks for index in passes}, key=lambda index: index or 0):
            suffix = "" if index is None else f"/dataloader_idx_{index}"
            passes = [passes[index] for passes in ranks if index in passes]
            _warn_of_inexact_split(passes, stage + suffix)
            results[stage + suffix] = result = self._scoring.empty().merge(*(one.acc for one in passes)).result()
            for name, value in self._scoring.read(result).items():
                # The ranks agree already. Lightning warns unless it syncs, and a maximum leaves the value as it is.
                key = f"{self._prefix}{stage}_{name}{suffix}"
                pl_module.log(key, value, sync_dist=True, reduce_fx="max", add_dataloader_idx=False)
        others = {key: result for key, result in self.last_results.items() if key.partition("/")[0] != stage}
        self.last_results = others | results


def _read_step(outputs: Any, step: str) -> tuple[str, dict[str, Any]]:
    """The key that holds the predictions, and the arguments of an update."""
    is_dict = isinstance(outputs, Mapping)
    keys = [key for key in _PREDICTIONS if is_dict and key in outputs]
    if len(keys) != 1 or "y_true" not in outputs:
        found = f"the keys {list(outputs)}" if is_dict else "None" if outputs is None else f"a {type(outputs).__name__}"
        raise InputError(
            f'{step} returned {found}. Return a dict with "y_true" and exactly one of "logits", "probabilities" '
            'or "y_pred", or leave this stage out of stages=.'
        )
    return keys[0], {key: outputs[key] for key in ("y_true", keys[0], *_EXTRAS) if key in outputs}


@dataclass
class _Share:
    """What one rank's sampler hands out of a dataset."""

    samples: int  # on this rank, without padding that is left out
    total: int  # in the dataset
    padded_batch: int | None = None  # the batch whose last sample is a repeat
    padded_batch_size: int = 0


def _share_of(loader: Any) -> _Share | None:
    """None for a loader that splits its data by means of its own."""
    if not isinstance(loader, _data.DataLoader) or isinstance(loader.dataset, _data.IterableDataset):
        return None
    batches = loader.batch_sampler
    sampler = loader.sampler if batches is None else getattr(batches, "sampler", None)
    dataset = getattr(sampler, "dataset", loader.dataset)
    if not isinstance(sampler, Sized) or not isinstance(dataset, Sized):
        return None
    samples, total = len(sampler), len(dataset)
    # These two pad at the end, by one sample a rank at most, whether or not they shuffle.
    pads_at_end = type(sampler).__iter__ in (_data.DistributedSampler.__iter__, _SamplerWrapper.__iter__)  # type: ignore[attr-defined]
    if pads_at_end and type(batches) is _data.BatchSampler and getattr(loader, "in_order", True):
        own = len(range(sampler.rank, total, sampler.num_replicas))  # type: ignore[attr-defined]
        if samples == own + 1:
            batch, place = divmod(own, batches.batch_size)
            return _Share(own, total, batch, place + 1)
    return _Share(samples, total)


@dataclass
class _Pass:
    """One rank's run through one dataloader, or through several that are combined into each batch."""

    acc: ct.Accumulator
    shares: list[_Share | None]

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
    return value is None or (isinstance(value, Sized) and getattr(value, "ndim", 1) > 0 and len(value) == length)


def _without_last(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_last(part) for key, part in value.items()}
    return None if value is None else value[:-1]


def _warn_of_inexact_split(passes: list[_Pass], name: str) -> None:
    for shares in zip(*(one.shares for one in passes), strict=True):
        known = [share for share in shares if share is not None]
        if len(known) == len(shares) and (samples := sum(share.samples for share in known)) != known[0].total:
            warnings.warn(
                f"The {name} metrics are not exact: the ranks were given {samples:,} samples of a dataset of "
                f"{known[0].total:,}. Return tensors whose first axis is the batch, so that padding can be left "
                "out, or evaluate with sampler=classtally.integrations.torch.EvaluationSampler(dataset).",
                stacklevel=2,
            )
