"""Running a log's tasks on threads, with only a few chunks in memory at a time."""

import threading
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from classtally._kernels.threads import thread_limit
from classtally._logs.block import Task
from classtally._logs.counting import count_block
from classtally._logs.fields import FieldReader
from classtally._logs.finding import Input
from classtally._logs.formats import file_tasks
from classtally._logs.opening import Advance
from classtally._logs.plan import Plan
from classtally._state.state import State
from classtally._state.task import FN, TP
from classtally._support.errors import InputError, quote
from classtally._support.labels import Invalid


@dataclass
class Notes:
    """What reading noticed, beside the counts."""

    empty: list[str] = field(default_factory=list)
    unended: list[tuple[str, str]] = field(default_factory=list)
    messages: set[str] = field(default_factory=set)

    def __add__(self, other: "Notes") -> "Notes":
        return Notes(self.empty + other.empty, self.unended + other.unended, self.messages | other.messages)

    def warnings(self, state: State, plan: Plan) -> Iterator[str]:
        yield from sorted(self.messages)
        if plan.pos_label is not None and state.rows and not state.dense("classes").values[:, 1, [TP, FN]].any():
            yield f"No row has the true label {quote(plan.pos_label)}. Check the spelling of --pos-label."
        for name in self.empty:
            yield f"{name} is empty."
        for place, text in sorted(self.unended):
            label = plan.spelling.label(text)
            if isinstance(label, Invalid) or label not in state.labels or "classes" not in state.tables:
                continue
            counts = state.dense("classes").values[:, state.labels.locate([label])[0]]
            is_lone = np.count_nonzero(counts[:, 1:]) == np.count_nonzero(counts) == 1 and counts.sum() == 1
            if is_lone and any(other != label and str(other).startswith(str(label)) for other in state.labels.keys):
                yield (
                    f"{place}: The file ends in {quote(label)}, which starts another label and occurs nowhere "
                    "else. It may be cut short."
                )


def count_files(
    sources: Sequence[Input], plan: Plan, advance: Advance, threads: int | None = None
) -> tuple[State, Notes]:
    notes = Notes()

    def tasks() -> Generator[Task, None, None]:
        for source in sources:
            yield from file_tasks(source, plan, advance, lambda empty: notes.empty.append(empty.name))

    return count_tasks(tasks(), plan, notes, threads), notes


def count_tasks(tasks: Generator[Task, None, None], plan: Plan, notes: Notes, threads: int | None = None) -> State:
    """This thread reads, so that Ctrl-C reaches it even in a stalled pipe. The others parse and count."""
    threads = threads or thread_limit()
    reader, abandoned = FieldReader(plan), threading.Event()
    states: dict[int, State] = defaultdict(lambda: State(plan.settings, scratch_rows=2**23))

    def run(task: Task) -> None:
        for block in task():
            if abandoned.is_set():
                return
            notes.unended.extend([block.unended] if block.unended else [])
            notes.messages.update([block.warning] if block.warning else [])
            count_block(states[threading.get_ident()], block, reader)

    pool, running = ThreadPoolExecutor(threads), deque[Future[None]]()
    try:
        with closing(tasks):
            try:
                for task in tasks:
                    running.append(pool.submit(run, task))
                    while running and (len(running) > threads + 1 or running[0].done()):
                        running[0].result()
                        running.popleft()
            except InputError:
                _finish(running)  # an earlier row's error comes first
                raise
        _finish(running)
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)
    total = State(plan.settings)
    for state in states.values():
        total.add(state.view())
    return total


def _finish(running: deque[Future[None]]) -> None:
    for future in running:
        future.result()
