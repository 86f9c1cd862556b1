"""The kinds of data, a file each: which kernels count it, and what is wrong with a row that they stop at."""

from dataclasses import replace
from typing import Any

from classtally._state.settings import Settings
from classtally._support.errors import InputError
from classtally._tasks.base import Task
from classtally._tasks.multilabel import Multilabel
from classtally._tasks.paired import Paired, PairedMultilabel, PairedSpans
from classtally._tasks.single_label import SingleLabel
from classtally._tasks.spans import Spans

TASKS: tuple[Task[Any, Any], ...] = (SingleLabel(), Multilabel(), Spans(), Paired(), PairedMultilabel(), PairedSpans())


def task_for(*, multilabel: object = False, spans: object = False, paired: object = False) -> Task[Any, Any]:
    """The task that these settings stand for."""
    flags = {"multilabel": multilabel, "spans": spans, "paired": paired}
    chosen = tuple(name for name, is_set in flags.items() if is_set)
    for task in TASKS:
        if task.saved_as == chosen:
            return task
    raise InputError(f"{' and '.join(chosen)} don't go together. Set one of them.")


def settings_of_one(settings: Settings) -> Settings:
    """Those under which one of a comparison's models would be counted alone."""
    flags = {name: True for name in settings.task.saved_as if name != "paired"}
    return replace(settings, task=task_for(**flags), models=2)
