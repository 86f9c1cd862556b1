"""The kinds of data: which tables each keeps, and which kernels fill them."""

from classtally._tasks.base import CountingTask
from classtally._tasks.multilabel import Multilabel
from classtally._tasks.paired import Paired
from classtally._tasks.single_label import SingleLabel

_TASKS = {task.saved_as: task for task in (SingleLabel(), Multilabel(), Paired())}


def task_for(*flags: str) -> CountingTask:
    """The task that these settings, such as "multilabel", stand for."""
    return _TASKS[flags]
