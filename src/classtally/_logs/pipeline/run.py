"""Running a log's tasks on threads, with only a few chunks in memory at a time."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain

import numpy as np

from classtally._kernels.threads import thread_limit
from classtally._logs.pipeline.counting import count_columns, require_few_slices, settled
from classtally._logs.pipeline.screening import Screened, screen
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import Task
from classtally._logs.values.numbers import as_list
from classtally._logs.values.spelling import is_blank
from classtally._state.state import State
from classtally._support.errors import InputError

Tasks = Generator[Task, None, None]


def count_tasks(tasks: Tasks, reading: Reading, threads: int | None = None) -> State:
    """Each thread counts into a state of its own."""
    states: dict[int, State] = defaultdict(lambda: State(reading.options.settings, scratch_rows=2**23))
    left_out: dict[int, Counter[str]] = defaultdict(Counter)

    def count(rows: Screened) -> None:
        if rows.fields:
            columns = [field.data for field in rows.fields]
            count_columns(states[threading.get_ident()], reading.wanted, columns, rows.kept, reading.options)
        left_out[threading.get_ident()] += rows.left_out()

    run_tasks(tasks, reading, count, threads)
    scratch = states.popitem()[1] if states else states[0]
    while states and (other := states.popitem()[1]) is not scratch:  # while their tables are still dense
        scratch.absorb(other.view(), None)
    total = settled(scratch, sum(left_out.values(), Counter[str]()))
    require_few_slices(len(total.groups) // (64 if reading.options.cluster else 1), reading.options)
    return total


def run_tasks(tasks: Tasks, reading: Reading, take: Callable[[Screened], None], threads: int | None = None) -> None:
    """This thread reads, so that Ctrl-C reaches it even in a stalled pipe. The others scan, and call `take`."""
    threads, abandoned = threads or thread_limit(), threading.Event()

    def run(task: Task) -> None:
        for records in task():
            if abandoned.is_set():
                return
            for rows in screen(records, reading):
                take(rows)

    pool, running = ThreadPoolExecutor(threads), deque[Future[None]]()
    try:
        with closing(tasks):
            while True:
                try:
                    task = next(tasks, None)
                    task = task and with_scores_settled(task, reading)
                except InputError:
                    _finish(running)  # an earlier row's error comes first
                    raise
                if task is None:
                    break
                running.append(pool.submit(run, task))
                while running and (len(running) > threads + 1 or running[0].done()):
                    running.popleft().result()
        _finish(running)
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def with_scores_settled(task: Task, reading: Reading) -> Task:
    """The first score says whether a row has one or a list of them, and so which tables are kept."""
    roles = [wanted.role for wanted in reading.wanted]
    if reading.score_width is not None or "score" not in roles:
        return task
    rest = iter(task())
    if (first := next(rest, None)) is None:
        return list
    if first.size:
        _, values = first.wanted()[roles.index("score")].coded().take(np.arange(min(first.size, 4096))).used()
        items = as_list(next((value for value in values if not is_blank(value)), None))
        reading.settle_scores(0 if items is None else len(items))
    return lambda: chain([first], rest)


def _finish(running: deque[Future[None]]) -> None:
    for future in running:
        future.result()
