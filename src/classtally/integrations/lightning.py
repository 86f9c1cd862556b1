"""A Lightning callback that logs exact epoch metrics.

    def validation_step(self, batch, batch_idx):
        x, y = batch
        return {"y_true": y, "logits": self(x)}

    Trainer(callbacks=[MetricsCallback(["accuracy", "macro_f1"]), EarlyStopping("val_macro_f1", mode="max")])

It is for the `lightning.pytorch` package.
"""

import weakref
from collections.abc import Mapping, Sequence, Sized
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import classtally as ct
from classtally._support.errors import ClasstallyWarning, InputError, warn
from classtally._support.extras import require
from classtally.integrations._training import ROW_OPTIONS, UNEVEN_RANKS, Outputs, Scoring, all_gather, require_ranks

__all__ = ["MetricsCallback"]

_Callback: Any = require("lightning.pytorch", "lightning").Callback
_CombinedLoader = require("lightning.pytorch.utilities", "lightning").CombinedLoader
_SamplerWrapper = require("lightning.fabric.utilities.distributed", "lightning").DistributedSamplerWrapper
_data = require("torch.utils.data", "lightning")

_STEPS = {"train": "training_step", "val": "validation_step", "test": "test_step"}
_PREDICTIONS: dict[str, Outputs] = {"logits": "logits", "probabilities": "probabilities", "y_pred": "labels"}
_REMEDY = (
    'a dict with "y_true" and exactly one of "logits", "probabilities" or "y_pred", or leave this stage out of stages=.'
)
_ADDED_IN_0_2 = {"_separator": "_", "_head": None, "_prog_bar": False, "_has_met_scores": False}


class _Logging(NamedTuple):
    """What a callback logs, and under which names."""

    prefixes: list[str]  # one for each stage
    scoring: Scoring
    arguments: tuple[Any, ...]  # the others on which two callbacks must agree to share a name


# Each callback enters itself at set-up, so that those after it can compare.
_logging_of: "weakref.WeakKeyDictionary[MetricsCallback, _Logging]" = weakref.WeakKeyDictionary()


class MetricsCallback(_Callback):  # type: ignore[misc]
    """Counts what the steps return, and logs metrics over all batches and ranks at the end of each epoch.

    A step returns a dict with "y_true" and one of "logits", "probabilities" or "y_pred" (labels). It may add
    "sample_weight", "counts", "mask", "groups" and "clusters", as in `Accumulator.update`. Other keys are
    passed over. A step that returns None is skipped, but a whole epoch of them is an error.

    Metrics are logged as "val_macro_f1", or with several dataloaders as "val_macro_f1/dataloader_idx_0".
    The sanity check logs nothing. The row that a `DistributedSampler` repeats is left out; where that can't
    be done, a warning says so.

    Parameters
    ----------
    metrics
        A name that `Result.metrics` takes, or a list of them.
    acc
        An accumulator whose settings to count under. It is never changed.
    stages
        Any of "train", "val" and "test".
    axis
        The class axis of scores or multilabel masks.
    prefix
        Goes before each logged name, to tell two callbacks apart.
    separator
        Goes after the stage: "/" logs "val/macro_f1".
    head
        For a model with several heads, whose step returns a dict of such dicts: the key of this callback's.
        It is logged as "val_intent_macro_f1".
    prog_bar
        Also show the metrics in the progress bar.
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
        separator: str = "_",
        head: str | None = None,
        prog_bar: bool = False,
        exclude: Any = None,
        pos_label: Any = 1,
        zero_division: float = 0.0,
    ) -> None:
        self._scoring = Scoring.validated(metrics, acc, exclude, pos_label, zero_division)
        self._passes: dict[str, dict[int | None, _Pass]] = {stage: {} for stage in _check_stages(stages)}
        self._axis = axis
        self._prefix = _check_text(prefix, "prefix")
        self._separator = _check_text(separator, "separator")
        self._head = None if head is None else _check_text(head, "head")
        self._prog_bar = bool(prog_bar)
        self._has_met_scores = False
        self.last_results: dict[str, ct.Result] = {}

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        state["_scoring"] = self._scoring.as_dict()
        state["_passes"] = {}
        for stage, passes in self._passes.items():
            state["_passes"][stage] = {index: each.as_dict() for index, each in passes.items()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_ADDED_IN_0_2 | state)
        self._scoring = Scoring.from_pickle(state["_scoring"])
        self._passes = {}
        for stage, passes in state["_passes"].items():
            self._passes[stage] = {index: _Pass.from_pickle(saved) for index, saved in passes.items()}

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        prefixes = [self._log_prefix(each) for each in self._passes]
        _logging_of[self] = _Logging(prefixes, self._scoring, (self._axis, self._head, self._prog_bar))
        for other in trainer.callbacks:
            if other is not self and isinstance(other, MetricsCallback) and other in _logging_of:
                _refuse_shared_names(_logging_of[other], _logging_of[self])

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._start("train", trainer)  # a run that resumes within an epoch has no epoch start

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._start("train", trainer)

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._start("val", trainer)

    def on_test_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._start("test", trainer)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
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
        self._finish("train", trainer, pl_module)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.sanity_checking:
            self._finish_sanity_check(trainer)
        else:
            self._finish("val", trainer, pl_module)

    def on_test_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._finish("test", trainer, pl_module)

    def _log_prefix(self, stage: str) -> str:
        prefix = self._prefix + stage + self._separator
        if self._head:
            prefix += self._head + self._separator
        return prefix

    def _start(self, stage: str, trainer: Any) -> None:
        if stage in self._passes:
            require_ranks(trainer.world_size, "Lightning")
            self._passes[stage] = {}

    def _add(self, stage: str, loaders: Any, trainer: Any, outputs: Any, batch_idx: int, index: int | None) -> None:
        if stage not in self._passes:
            return
        if index not in self._passes[stage]:
            shares = _shares_of(loaders, index) if trainer.world_size > 1 else []
            self._passes[stage][index] = _Pass(self._scoring.empty(), shares)
        current = self._passes[stage][index]
        step = _read_step(outputs, _STEPS[stage], self._head)
        if step is None:
            current.skipped = _described(outputs)
            return
        key, arguments = step
        arguments = current.without_padding(arguments, batch_idx)
        y_true = arguments.pop("y_true")
        predicted = arguments.pop(key)
        self._scoring.count(current.acc, _PREDICTIONS[key], y_true, predicted, self._axis, **arguments)
        current.has_counted = True
        if key != "y_pred":
            self._has_met_scores = True

    def _gather(self, stage: str, trainer: Any) -> dict[str, list["_Pass"]]:
        """Each dataloader's passes on all ranks, under the suffix of its names."""
        # Tensor-parallel ranks get the same rows, and have the same rank among the samplers.
        sampler_rank = (trainer.distributed_sampler_kwargs or {}).get("rank", trainer.global_rank)
        # One exchange for all the dataloaders, since a rank may have had no batch from some of them.
        ranks = dict(all_gather((sampler_rank, self._passes[stage]))).values()
        indices = {index for passes in ranks for index in passes}
        gathered = {}
        for index in sorted(indices, key=lambda index: index or 0):
            suffix = "" if index is None else f"/dataloader_idx_{index}"
            gathered[suffix] = [passes[index] for passes in ranks if index in passes]
        return gathered

    def _results(self, gathered: dict[str, list["_Pass"]]) -> dict[str, ct.Result]:
        return {
            suffix: self._scoring.empty().merge(*(one.acc for one in passes)).result()
            for suffix, passes in gathered.items()
            if any(one.has_counted for one in passes)
        }

    def _all_skipped_message(self, stage: str, gathered: dict[str, list["_Pass"]]) -> str:
        passes = next(iter(gathered.values()))
        wanted = "Return" if self._head is None else f"Under the key {self._head!r}, return"
        return f"Nothing was counted: {_STEPS[stage]} returned {passes[0].skipped}. {wanted} {_REMEDY}"

    def _finish_sanity_check(self, trainer: Any) -> None:
        """Compute its metrics and drop them, so that an error doesn't wait for a whole epoch."""
        if "val" not in self._passes:
            return
        gathered = self._gather("val", trainer)
        results = self._results(gathered)
        if gathered and not results:  # no error, since later batches may still bring rows
            warn(ClasstallyWarning("skipped", self._all_skipped_message("val", gathered)))
        for result in results.values():
            self._scoring.read_so_far(result)
            _warn_of_third_class(self._scoring.names, result)

    def _finish(self, stage: str, trainer: Any, pl_module: Any) -> None:
        if stage not in self._passes:
            return
        gathered = self._gather(stage, trainer)
        results = self._results(gathered)
        if gathered and not results:
            raise InputError(self._all_skipped_message(stage, gathered))
        has_counted = any(one.has_counted for one in self._passes[stage].values())
        if self._axis != -1 and has_counted and not self._has_met_scores:
            self._scoring.warn_of_unused_axis("labels")
        for suffix, result in results.items():
            _warn_of_inexact_split(gathered[suffix], stage + suffix)
            self._log(pl_module, result, stage, suffix)
        others = {key: result for key, result in self.last_results.items() if key.partition("/")[0] != stage}
        self.last_results = others | {stage + suffix: result for suffix, result in results.items()}

    def _log(self, pl_module: Any, result: ct.Result, stage: str, suffix: str) -> None:
        for name, value in self._scoring.read(result, self._log_prefix(stage)).items():
            # The ranks agree already. Lightning warns unless it syncs, and a maximum leaves the value as it is.
            pl_module.log(
                name + suffix, value, self._prog_bar, sync_dist=True, reduce_fx="max", add_dataloader_idx=False
            )


def _check_stages(stages: Any) -> Sequence[str]:
    names = [stages] if isinstance(stages, str) else stages
    if not isinstance(names, Sequence) or not names or any(name not in list(_STEPS) for name in names):
        raise InputError(f'stages is {stages!r}. Pass any of "train", "val" and "test".')
    return names


def _check_text(text: Any, argument: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{argument} is {text!r}. Pass a string.")
    return text


def _refuse_shared_names(first: _Logging, second: _Logging) -> None:
    shared_prefixes = [prefix for prefix in first.prefixes if prefix in second.prefixes]
    if not shared_prefixes:
        return
    for request, means_the_same in first.scoring.shared_with(second.scoring):
        if not means_the_same or first.arguments != second.arguments:
            raise InputError(
                f"Two callbacks with different settings log {shared_prefixes[0]}{request}, so one value would be "
                "lost. Give one of them a prefix=."
            )


def _warn_of_third_class(names: Sequence[str], result: ct.Result) -> None:
    binary = [name for name in names if name.startswith("binary_")]
    if binary and len(result.labels) > 2:
        text = (
            f"{binary[0]} will fail once a third class occurs, and there are {len(result.labels):,}. "
            "Use a macro average, or name one class, as in f1[1]."
        )
        warn(ClasstallyWarning("binary", text))


def _read_step(outputs: Any, step: str, head: str | None) -> tuple[str, dict[str, Any]] | None:
    """The key that holds the predictions, and the arguments of an update. None for a step to skip."""
    under_head = ""
    if head is not None and isinstance(outputs, Mapping):
        outputs = outputs.get(head)
        under_head = f" under {head!r}"
    if outputs is None or (isinstance(outputs, Mapping) and not outputs):  # a training step's None arrives as {}
        return None
    entries = outputs if isinstance(outputs, Mapping) else {}
    keys = [key for key in _PREDICTIONS if key in entries]
    if len(keys) != 1 or "y_true" not in entries:
        raise InputError(f"{step} returned {_described(outputs)}{under_head}. {_remedy_for(entries, head)}")
    arguments = {key: entries[key] for key in ("y_true", keys[0], *ROW_OPTIONS) if key in entries}
    return keys[0], arguments


def _remedy_for(entries: Mapping[Any, Any], head: str | None) -> str:
    heads = [key for key, part in entries.items() if isinstance(part, Mapping) and "y_true" in part]
    if heads and head is None:
        return f"To score one head, pass head={heads[0]!r}."
    return f"Return {_REMEDY}"


def _described(outputs: Any) -> str:
    if isinstance(outputs, Mapping):
        return f"the keys {list(outputs)}" if outputs else "None"
    return "None" if outputs is None else f"a {type(outputs).__name__}"


@dataclass
class _Share:
    """What one rank's sampler hands out of a dataset. Pickles of 0.1 and 0.2 name this class and `_Pass`."""

    samples: int  # on this rank, without padding that is left out
    total: int  # in the dataset
    padded_batch: int | None = None  # the batch whose last sample is a repeat
    padded_batch_size: int = 0


def _shares_of(loaders: Any, index: int | None) -> list[_Share | None]:
    """Those of the loaders that a batch comes from. Without an index, it comes from all of them at once."""
    sources = _CombinedLoader(loaders).flattened
    if index is not None:
        sources = sources[index : index + 1]
    return [_share_of(loader) for loader in sources]


def _share_of(loader: Any) -> _Share | None:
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
            return _Share(own, total, batch, index_in_batch + 1)
    return _Share(samples, total)


@dataclass
class _Pass:
    """One rank's run through one dataloader, or through several that are combined into each batch."""

    acc: ct.Accumulator
    shares: list[_Share | None]
    has_counted: bool = False
    skipped: str = ""  # what the last skipped step returned

    def as_dict(self) -> dict[str, Any]:
        shares = [None if share is None else asdict(share) for share in self.shares]
        return {**vars(self), "shares": shares}

    @classmethod
    def from_pickle(cls, saved: "Mapping[str, Any] | _Pass") -> Self:
        fields = saved.as_dict() if isinstance(saved, _Pass) else saved
        shares = [None if share is None else _Share(**share) for share in fields["shares"]]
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


def _warn_of_inexact_split(passes: list[_Pass], name: str) -> None:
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
