"""The kinds of data: which tables each keeps, and which kernels fill them."""

from classtally._support.errors import InputError
from classtally._tasks.base import CountingTask
from classtally._tasks.multilabel import Multilabel
from classtally._tasks.paired import Paired, PairedSpans
from classtally._tasks.single_label import SingleLabel
from classtally._tasks.spans import Spans

_TASKS = {task.saved_as: task for task in (SingleLabel(), Multilabel(), Spans(), Paired(), PairedSpans())}


def task_for(*flags: str) -> CountingTask:
    """The task that these settings, such as "multilabel", stand for."""
    if flags not in _TASKS:
        raise InputError(f"{' and '.join(flags)} don't go together. Set one of them.")
    return _TASKS[flags]
