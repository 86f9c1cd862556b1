"""Running a log's read jobs on threads, with only a few chunks in memory at a time."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain

import numpy as np

from classtally._kernels.threads import thread_limit
from classtally._logs.options import LogOptions
from classtally._logs.options.settings import declared_width
from classtally._logs.pipeline.counting import count_columns, finished_state, require_few_gaps, require_few_groups
from classtally._logs.pipeline.screening import Screened, screen
from classtally._logs.pipeline.unseen import Unseen
from classtally._logs.readers.dispatch import file_jobs
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import ReadJob
from classtally._logs.sources.find import LogFile
from classtally._logs.values.numbers import as_list
from classtally._logs.values.spelling import is_blank
from classtally._state.state import State
from classtally._state.tables import SKIPPED
from classtally._support.errors import InputError
from classtally._support.labels import GroupKey

ReadJobs = Generator[ReadJob, None, None]


def count_logs(files: Sequence[LogFile], reading: Reading, threads: int | None = None) -> State:
    """Files that hold both labels, on this machine."""
    return count_jobs(file_jobs(files, reading), reading, threads)


def note_origin(state: State, reading: Reading) -> None:
    state.origin = reading.origin().plus(state.origin)


def require_unskipped_rows(state: State, options: LogOptions) -> None:
    """Where no row can be read, the fault lies in how they are read, and a report of none would hide that."""
    skipped = int(state.totals[:, SKIPPED].sum())
    if options.skip_bad and skipped and not state.rows:
        raise InputError(
            f"--skip-bad skipped every row that could count, {skipped:,} in all. "
            "Run without it to see what is wrong with the first."
        )


def count_jobs(jobs: ReadJobs, reading: Reading, threads: int | None = None) -> State:
    """Each thread counts into a state of its own."""
    states: dict[int, State] = defaultdict(lambda: State(reading.options.settings, scratch_rows=2**23))
    unseen: dict[int, Unseen] = defaultdict(Unseen)
    groups: set[GroupKey] = set()  # of all threads, or with ids to slice by, each would fill its state to the limit

    def count(rows: Screened) -> None:
        thread = threading.get_ident()
        if rows.fields:
            columns = [field.data for field in rows.fields]
            state = states[thread]
            known = len(state.groups)
            count_columns(state, reading.wanted, columns, rows.kept, reading, location=rows.records.location)
            groups.update(state.groups.keys[known:])
            require_few_groups(len(groups), reading.options)
        unseen[thread].add(rows.unseen())
        require_few_gaps(unseen[thread], reading.options)

    run_jobs(jobs, reading, count, threads)
    scratch = states.popitem()[1] if states else states[0]
    while states:  # added up while their tables are still dense
        _, other = states.popitem()
        if other is not scratch:
            scratch.absorb(other.view(), None)
    all_unseen = Unseen()
    for own in unseen.values():
        all_unseen.add(own)
    total = finished_state(scratch, all_unseen, reading.options)
    require_few_groups(len(total.groups), reading.options)
    return total


def run_jobs(jobs: ReadJobs, reading: Reading, take: Callable[[Screened], None], threads: int | None = None) -> None:
    """This thread reads, so that Ctrl-C reaches it even in a stalled pipe. The others scan, and call `take`."""
    threads = threads or thread_limit()
    abandoned = threading.Event()

    def run(job: ReadJob) -> None:
        for records in job():
            if abandoned.is_set():
                return
            for rows in screen(records, reading):
                take(rows)

    pool = ThreadPoolExecutor(threads)
    running: deque[Future[None]] = deque()
    try:
        with closing(jobs):
            while job := _next_job(jobs, reading, running):
                running.append(pool.submit(run, job))
                while running and (len(running) > threads + 1 or running[0].done()):
                    running.popleft().result()
        _finish(running)
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _next_job(jobs: ReadJobs, reading: Reading, running: deque[Future[None]]) -> ReadJob | None:
    try:
        job = next(jobs, None)
        return None if job is None else with_score_width_known(job, reading)
    except InputError:
        _finish(running)  # an earlier row's error comes first
        raise


def with_score_width_known(job: ReadJob, reading: Reading) -> ReadJob:
    """The first score says whether a row has one or a list of them, and so which tables are kept."""
    roles = [wanted.role for wanted in reading.wanted]
    if reading.score_width is not None or "score" not in roles:
        return job
    rest = iter(job())
    first = next(rest, None)
    if first is None:
        return list
    if first.size:
        scores = first.wanted()[roles.index("score")].coded()
        _, values = scores.take(np.arange(min(first.size, 4096))).used()
        items = as_list(next((value for value in values if not is_blank(value)), None))
        width = 0 if items is None else len(items)
        if items is not None and reading.options.logits:  # whose lists may differ in length
            lists = [own for own in map(as_list, values) if own is not None]
            width = declared_width(reading.options) or max(map(len, lists))
        reading.set_score_width(width)
    return lambda: chain([first], rest)


def _finish(running: deque[Future[None]]) -> None:
    for future in running:
        future.result()
