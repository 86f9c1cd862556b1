"""`score_files`, and the job that it shares with the command line."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from classtally._accumulator import Accumulator
from classtally._logs.finding import Input, as_input, find_inputs
from classtally._logs.plan import Plan, Role, Wanted, make_clock
from classtally._logs.progress import progress_bar
from classtally._logs.spelling import Spelling
from classtally._state.merge import check_shard
from classtally._state.settings import Settings, make_settings
from classtally._state.state import State
from classtally._support.errors import InputError
from classtally._support.extras import require
from classtally._support.files import PathLike
from classtally._support.labels import Invalid, Label
from classtally._tasks import task_for


def score_files(
    paths: PathLike | Iterable[PathLike] = (),
    *,
    true: str | None = None,
    pred: str | None = None,
    by: str | Sequence[str] = (),
    like: Accumulator | None = None,
    weight: str | None = None,
    count: str | None = None,
    score: str | None = None,
    pos_label: int | str | None = None,
    time: str | None = None,
    every: str | None = None,
    time_unit: str | None = None,
    time_format: str | None = None,
    true_file: PathLike | None = None,
    pred_file: PathLike | None = None,
    ignore: int | str | None = None,
    multilabel: bool = False,
    label_separator: str | None = None,
    ignore_case: bool = False,
    literal: bool = False,
    skip_bad: bool = False,
    no_quotes: bool = False,
    encoding: str = "utf-8",
    shard: str | int | None = None,
    dask: str | None = None,
    progress: bool = False,
) -> Accumulator:
    """Count the predictions in logs of any size, in flat memory. It needs the extra `logs`.

    Parameters
    ----------
    paths
        Files, globs or folders of CSV, TSV, JSON Lines, Parquet or Arrow; "-" is standard input.
    like
        An accumulator whose settings and shard id are used, but not its rows. The default keeps
        the confusion table, and with `score`, default bins.
    progress
        Show a bar if standard error is a terminal.

    The other arguments are the options of `classtally score`, which docs/logs.md describes.

    Examples
    --------
    >>> import classtally as ct, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "log.csv").write_text("label,pred\\ncat,cat\\ndog,cat\\n")
    ...     ct.score_files(folder).result().accuracy()
    0.5
    """
    options = {name: value for name, value in locals().items() if name not in ("like", "pred", "pred_file", "shard")}
    if like is not None and not isinstance(like, Accumulator):
        raise InputError(f"like is of type {type(like).__name__}. Pass an Accumulator, whose settings will be used.")
    shard_id = check_shard(shard) or (None if like is None else like._shard)
    job = Job(preds=[pred] if pred else [], pred_files=[pred_file] if pred_file else [], **options)
    state = job.run(None if like is None else like._settings)
    for message in job.warnings:
        warnings.warn(message, stacklevel=2)
    return Accumulator._holding(state, shard_id)


@dataclass
class Job:
    """The options of one run. With two `preds` or `pred_files`, it is a comparison."""

    paths: PathLike | Iterable[PathLike] = ()
    true: str | None = None
    preds: Sequence[str] = ()
    by: str | Sequence[str] = ()
    weight: str | None = None
    count: str | None = None
    score: str | None = None
    pos_label: int | str | None = None
    threshold: float = 0.5
    time: str | None = None
    every: str | None = None
    time_unit: str | None = None
    time_format: str | None = None
    true_file: PathLike | None = None
    pred_files: Sequence[PathLike] = ()
    ignore: int | str | None = None
    multilabel: bool = False
    label_separator: str | None = None
    ignore_case: bool = False
    literal: bool = False
    skip_bad: bool = False
    no_quotes: bool = False
    encoding: str = "utf-8"
    dask: str | None = None
    progress: bool = False
    # Filled in by `run`.
    inputs: list[Input] = field(default_factory=list, init=False)
    warnings: list[str] = field(default_factory=list, init=False)

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.literal, self.ignore_case, self.label_separator)

    def label(self, value: Any, flag: str) -> Label:
        """An option's value, read as it would be in the log."""
        label = self.spelling.label(value)
        if isinstance(label, Invalid):
            raise label.error(flag)
        return label

    def run(self, like: Settings | None = None) -> State:
        plan = self.plan(like)
        require("pyarrow", "logs")
        from classtally._logs import cluster, label_files, running

        by_line = self.true_file is not None
        files = [self.true_file, *self.pred_files] if self.true_file is not None else []
        self.inputs = list(map(as_input, files)) or find_inputs(self.paths, self.warnings.append)
        with progress_bar(self.inputs, self.progress) as advance:
            if by_line:
                notes = running.Notes()
                state = running.count_tasks(label_files.label_file_tasks(self.inputs, plan, advance), plan, notes)
            elif self.dask:
                state, notes = cluster.count_on_cluster(self.dask, self.inputs, plan, advance)
            else:
                state, notes = running.count_files(self.inputs, plan, advance)
        if len(notes.empty) == len(self.inputs):
            raise InputError(f"{self.inputs[0].name} is empty, without even a header. Check the job that wrote it.")
        self.warnings += notes.warnings(state, plan)
        return state

    def plan(self, like: Settings | None = None) -> Plan:
        self._check_combination()
        by = [self.by] if isinstance(self.by, str) else list(self.by)
        preds: Sequence[str | None] = self.preds or [None] * max(1, len(self.pred_files))
        named: list[tuple[Role, str | None]] = [("weight", self.weight), ("count", self.count)]
        named += [*(("by", name) for name in by), ("time", self.time)]
        wanted = [
            Wanted("true", self.true),
            *([Wanted("score", self.score)] if self.score else (Wanted("pred", name) for name in preds)),
            *(Wanted(role, name) for role, name in named if name is not None),
        ]
        pos_label = None if self.pos_label is None else self.label(self.pos_label, "--pos-label")
        settings = self._settings(like, pos_label, paired=len(preds) == 2)
        clock = make_clock(self.time, self.every, self.time_unit, self.time_format)
        return Plan(settings, wanted, self.spelling, clock, pos_label, self.skip_bad, not self.no_quotes, self.encoding)

    def _check_combination(self) -> None:
        columns = (self.true, self.preds, self.by, self.weight, self.count, self.score, self.time)
        conflicts = {
            "--true-file and --pred-file go together. Pass both.": (self.true_file is None) == bool(self.pred_files),
            "Files of one label a line have no columns, and are read here alone. With --true-file, leave out other "
            "files, --dask and the options that name columns.": self.true_file
            and (self.paths or self.dask or any(columns)),
            "--score makes the predictions, for two classes. Leave out --pred and --multilabel.": self.score
            and (self.preds or self.multilabel),
            "--pos-label and --threshold are for scores. Pass --score too.": not self.score
            and (self.pos_label is not None or self.threshold != 0.5),
        }
        for message, is_conflict in conflicts.items():
            if is_conflict:
                raise InputError(message)

    def _settings(self, like: Settings | None, pos_label: Label | None, paired: bool) -> Settings:
        ignore = None if self.ignore is None else self.label(self.ignore, "--ignore")
        if like is not None:
            if (
                ignore not in (None, like.ignore)
                or self.multilabel > (not like.task.has_one_label)
                or pos_label is not None
            ):
                raise InputError("like gives the settings. Set ignore, multilabel and the order of the labels on it.")
            if ((not like.task.has_one_label) if self.score else like.needs_scores) or (
                self.score and len(like.labels if like.labels is not None else "01") != 2
            ):
                raise InputError(
                    "A log's scores are for two classes, and top_k and bins need them. Check like and score."
                )
            return like if like.labels is not None or not self.score else replace(like, labels=range(2))
        if not self.score:
            flags = ["multilabel"] * self.multilabel + ["paired"] * paired
            return make_settings(task_for(*flags), ignore=ignore, confusion=not flags)
        if ignore in (0, 1):
            raise InputError("With --score the two classes are 0 and 1, so --ignore can't name either.")
        names = None if pos_label is None else [f"not {pos_label}", pos_label]
        return make_settings(
            task_for(), 2, names=names, ignore=ignore, confusion=True, threshold=self.threshold, bins=True
        )
