"""A Lightning callback that logs exact epoch metrics.

    def validation_step(self, batch, batch_idx):
        x, y = batch
        return {"y_true": y, "logits": self(x)}

    Trainer(callbacks=[MetricsCallback(["accuracy", "macro_f1"]), EarlyStopping("val_macro_f1", mode="max")])

It is for the `lightning.pytorch` package.
"""

import re
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import classtally as ct
from classtally._metrics.choice import POSITIVE
from classtally._metrics.names import Request, direction
from classtally._state.settings import check_flag
from classtally._support.errors import ClasstallyWarning, InputError, warn
from classtally._support.extras import require
from classtally.integrations._lightning_passes import Pass, Share, shares_of, warn_of_inexact_split
from classtally.integrations._training import ROW_OPTIONS, Outputs, Scoring, all_gather, require_ranks

__all__ = ["MetricsCallback"]

_Callback: Any = require("lightning.pytorch", "lightning").Callback

_STEPS = {"train": "training_step", "val": "validation_step", "test": "test_step"}
_PREDICTIONS: dict[str, Outputs] = {"logits": "logits", "probabilities": "probabilities", "y_pred": "labels"}
_REMEDY = (
    'a dict with "y_true" and exactly one of "logits", "probabilities" or "y_pred", or leave this stage out of stages=.'
)
_STEP_MARK = "_step"
_ADDED_SINCE_0_1 = {"_separator": "_", "_head": None, "_prog_bar": False, "_has_met_scores": False, "_on_step": False}

# Pickles of 0.1 and 0.2 use these names.
_Pass = Pass
_Share = Share


class _Logging(NamedTuple):
    """What a callback logs, and under which names."""

    prefixes: list[str]  # one for each stage
    scoring: Scoring
    arguments: tuple[Any, ...]  # the others on which two callbacks must agree to share a name


# Each callback enters itself at set-up, so that those after it can compare.
_logging_of: "weakref.WeakKeyDictionary[MetricsCallback, _Logging]" = weakref.WeakKeyDictionary()


class _EpochEnds(_Callback):  # type: ignore[misc]
    """Goes before all other callbacks, so that they find the epoch's metrics wherever ours is listed.

    Ours keeps its own place, since a callback before it may change what a step returned.
    """

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._end("train", trainer, pl_module)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._end("val", trainer, pl_module)

    def on_test_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._end("test", trainer, pl_module)

    def _end(self, stage: str, trainer: Any, pl_module: Any) -> None:
        for callback in trainer.callbacks:
            if isinstance(callback, MetricsCallback):
                callback._end(stage, trainer, pl_module)  # noqa: SLF001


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
    on_step
        Also log after each step, as "train_macro_f1_step", the value of this rank's rows of the epoch so far.
    defer
        Never wait for a GPU in an update, as in `Accumulator`. `acc` must declare the labels.
    plain_names, exclude, pos_label, zero_division, min_support
        As in `Result.metrics`.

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
        on_step: bool = False,
        defer: bool = False,
        plain_names: bool = False,
        exclude: Any = None,
        pos_label: Any = POSITIVE,
        zero_division: float = 0.0,
        min_support: float = 0,
    ) -> None:
        self._scoring = Scoring.validated(
            metrics,
            acc,
            defer=defer,
            plain_names=plain_names,
            exclude=exclude,
            pos_label=pos_label,
            zero_division=zero_division,
            min_support=min_support,
        )
        self._passes: dict[str, dict[int | None, Pass]] = {stage: {} for stage in _check_stages(stages)}
        self._axis = axis
        self._prefix = _check_text(prefix, "prefix")
        self._separator = _check_text(separator, "separator")
        self._head = None if head is None else _check_text(head, "head")
        self._prog_bar = bool(prog_bar)
        self._on_step = check_flag(on_step, "on_step")
        self._has_met_scores = False
        self._accumulators: dict[tuple[str, int | None], ct.Accumulator] = {}  # kept, for their tables on a device
        self._finished: set[str] = set()  # the stages whose latest epoch has been logged
        self.last_results: dict[str, ct.Result] = {}

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        state["_scoring"] = self._scoring.as_dict()
        del state["_accumulators"], state["_finished"]
        state["_passes"] = {}
        for stage, passes in self._passes.items():
            state["_passes"][stage] = {index: each.as_dict() for index, each in passes.items()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_ADDED_SINCE_0_1 | state)
        self._accumulators = {}
        self._finished = set()
        self._scoring = Scoring.from_pickle(state["_scoring"])
        self._passes = {}
        for stage, passes in state["_passes"].items():
            self._passes[stage] = {index: Pass.from_pickle(saved) for index, saved in passes.items()}

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        prefixes = [self._log_prefix(each) for each in self._passes]
        _logging_of[self] = _Logging(prefixes, self._scoring, (self._axis, self._head, self._prog_bar))
        for other in trainer.callbacks:
            if other is not self and isinstance(other, MetricsCallback) and other in _logging_of:
                _refuse_shared_names(_logging_of[other], _logging_of[self])
        # A new list, since Lightning is going through the old one.
        trainer.callbacks = [_EpochEnds(), *_without_epoch_ends(trainer.callbacks)]

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        trainer.callbacks = _without_epoch_ends(trainer.callbacks)

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        for watcher, monitor, mode in _watchers(trainer):
            request = self._request_behind(monitor)
            better = None if request is None else direction(request)
            right_mode = "max" if better == "higher" else "min"
            if better is not None and mode != right_mode:
                text = (
                    f"{better.title()} is better for {monitor}, so {type(watcher).__name__} will take the worst value "
                    f'for the best. Pass it mode="{right_mode}".'
                )
                warn(ClasstallyWarning("direction", text))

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
        self._end("train", trainer, pl_module)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._end("val", trainer, pl_module)

    def on_test_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._end("test", trainer, pl_module)

    def _log_prefix(self, stage: str) -> str:
        prefix = self._prefix + stage + self._separator
        if self._head:
            prefix += self._head + self._separator
        return prefix

    def _request_behind(self, monitor: str) -> Request | None:
        """None unless this callback logs the name."""
        name = re.sub(r"/dataloader_idx_\d+$", "", monitor)
        prefixes = [prefix for prefix in map(self._log_prefix, self._passes) if name.startswith(prefix)]
        for prefix in prefixes:
            for mark in ("", _STEP_MARK) if self._on_step else ("",):
                if request := self._scoring.request_behind(name.removeprefix(prefix), mark):
                    return request
        return None

    def _start(self, stage: str, trainer: Any) -> None:
        if stage in self._passes:
            require_ranks(trainer.world_size, "Lightning")
            self._passes[stage] = {}
            self._finished.discard(stage)

    def _emptied_accumulator(self, stage: str, index: int | None) -> ct.Accumulator:
        if (stage, index) not in self._accumulators:
            self._accumulators[stage, index] = self._scoring.empty()
        return self._accumulators[stage, index].reset()

    def _add(self, stage: str, loaders: Any, trainer: Any, outputs: Any, batch_idx: int, index: int | None) -> None:
        if stage not in self._passes:
            return
        if index not in self._passes[stage]:
            shares = shares_of(loaders, index) if trainer.world_size > 1 else []
            self._passes[stage][index] = Pass(self._emptied_accumulator(stage, index), shares)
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
        if self._on_step and not trainer.sanity_checking:
            self._log_step(trainer.lightning_module, current.acc.result(), stage, _suffix_of(index))

    def _gather(self, stage: str, trainer: Any) -> dict[str, list[Pass]]:
        """Each dataloader's passes on all ranks, under the suffix of its names."""
        # Tensor-parallel ranks get the same rows, and have the same rank among the samplers.
        sampler_rank = (trainer.distributed_sampler_kwargs or {}).get("rank", trainer.global_rank)
        # One exchange for all the dataloaders, since a rank may have had no batch from some of them.
        ranks = dict(all_gather((sampler_rank, self._passes[stage]))).values()
        indices = {index for passes in ranks for index in passes}
        gathered = {}
        for index in sorted(indices, key=lambda index: index or 0):
            gathered[_suffix_of(index)] = [passes[index] for passes in ranks if index in passes]
        return gathered

    def _results(self, gathered: dict[str, list[Pass]]) -> dict[str, ct.Result]:
        return {
            suffix: self._scoring.empty().merge(*(one.acc for one in passes)).result()
            for suffix, passes in gathered.items()
            if any(one.has_counted for one in passes)
        }

    def _all_skipped_message(self, stage: str, gathered: dict[str, list[Pass]]) -> str:
        passes = next(iter(gathered.values()))
        wanted = "Return" if self._head is None else f"Under the key {self._head!r}, return"
        return f"Nothing was counted: {_STEPS[stage]} returned {passes[0].skipped}. {wanted} {_REMEDY}"

    def _end(self, stage: str, trainer: Any, pl_module: Any) -> None:
        """Once an epoch, for whichever of `_EpochEnds` and this callback hears of it first."""
        if stage not in self._passes or stage in self._finished:
            return
        self._finished.add(stage)
        if trainer.sanity_checking:
            self._finish_sanity_check(trainer)
        else:
            self._finish(stage, trainer, pl_module)

    def _finish_sanity_check(self, trainer: Any) -> None:
        """Compute its metrics and drop them, so that an error doesn't wait for a whole epoch."""
        gathered = self._gather("val", trainer)
        results = self._results(gathered)
        if gathered and not results:  # no error, since later batches may still bring rows
            warn(ClasstallyWarning("skipped", self._all_skipped_message("val", gathered)))
        for result in results.values():
            self._scoring.read_so_far(result)
            _warn_of_third_class(self._scoring.names, result)

    def _finish(self, stage: str, trainer: Any, pl_module: Any) -> None:
        gathered = self._gather(stage, trainer)
        results = self._results(gathered)
        if gathered and not results:
            raise InputError(self._all_skipped_message(stage, gathered))
        has_counted = any(one.has_counted for one in self._passes[stage].values())
        if self._axis != -1 and has_counted and not self._has_met_scores:
            self._scoring.warn_of_unused_axis("labels")
        for suffix, result in results.items():
            warn_of_inexact_split(gathered[suffix], stage + suffix)
            self._log(pl_module, result, stage, suffix)
        others = {key: result for key, result in self.last_results.items() if key.partition("/")[0] != stage}
        self.last_results = others | {stage + suffix: result for suffix, result in results.items()}

    def _log(self, pl_module: Any, result: ct.Result, stage: str, suffix: str) -> None:
        for name, value in self._scoring.read(result, self._log_prefix(stage)).items():
            # The ranks agree already. Lightning warns unless it syncs, and a maximum leaves the value as it is.
            pl_module.log(
                name + suffix, value, self._prog_bar, sync_dist=True, reduce_fx="max", add_dataloader_idx=False
            )

    def _log_step(self, pl_module: Any, result: ct.Result, stage: str, suffix: str) -> None:
        """No exchange between ranks, since they may differ in their number of steps."""
        for name, value in self._scoring.read_so_far(result, self._log_prefix(stage), _STEP_MARK).items():
            pl_module.log(name + suffix, value, self._prog_bar, on_step=True, on_epoch=False, add_dataloader_idx=False)


def _suffix_of(index: int | None) -> str:
    return "" if index is None else f"/dataloader_idx_{index}"


def _without_epoch_ends(callbacks: list[Any]) -> list[Any]:
    return [callback for callback in callbacks if not isinstance(callback, _EpochEnds)]


def _watchers(trainer: Any) -> Iterator[tuple[Any, str, str]]:
    """The checkpoints, early stops and schedulers that follow a logged value, each with its name and their mode."""
    for callback in [*trainer.checkpoint_callbacks, *trainer.early_stopping_callbacks]:
        if getattr(callback, "monitor", None) and hasattr(callback, "mode"):
            yield callback, callback.monitor, callback.mode
    for config in trainer.lr_scheduler_configs:
        if config.monitor and hasattr(config.scheduler, "mode") and config.reduce_on_plateau:
            yield config.scheduler, config.monitor, config.scheduler.mode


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
