"""Running a log's tasks on threads, with only a few chunks in memory at a time."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

from classtally._kernels.threads import thread_limit
from classtally._logs.counting import count_rows
from classtally._logs.reading import Reading
from classtally._logs.records import Task
from classtally._logs.screening import Screened, screen
from classtally._state.state import State
from classtally._support.errors import InputError
from classtally._tasks.counting import contents

Tasks = Generator[Task, None, None]


def count_tasks(tasks: Tasks, reading: Reading, threads: int | None = None) -> State:
    """Each thread counts into a state of its own."""
    settings = reading.options.settings
    states: dict[int, State] = defaultdict(lambda: State(settings, scratch_rows=2**23))
    run_tasks(tasks, reading, lambda rows: count_rows(states[threading.get_ident()], rows, reading.options), threads)
    total = State(settings)
    for state in states.values():
        total.add(contents(state))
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


def _finish(running: deque[Future[None]]) -> None:
    for future in running:
        future.result()
