"""`--update`: a state that counts only what it hasn't seen, and is saved together with how far it has read."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from classtally._accumulator import Accumulator
from classtally._comparing.comparison import Comparison
from classtally._logs.counted import count_files, origin_of
from classtally._logs.options import LogOptions, listed
from classtally._logs.reading import Reading
from classtally._logs.sources.chunks import Cursor
from classtally._logs.sources.find import STDIN, LogFile
from classtally._logs.sources.open import Advance
from classtally._logs.sources.resume import Plan, Progress
from classtally._persistence import load
from classtally._state.merge import check_shard
from classtally._state.origin import MIXED
from classtally._state.shards import ShardIds
from classtally._state.state import State
from classtally._state.tally import CLUSTER, MODEL
from classtally._support.errors import ClasstallyWarning, FileError, InputError, quote, quote_some
from classtally._support.files import naming_file

_WAY_OUT = "Run it with the options that made it, or update another state"


@contextmanager
def locked(path: str | None) -> Iterator[None]:
    """The system drops the lock when its process ends, however that happens."""
    if path is None:
        yield
        return
    import fcntl

    folder, name = os.path.split(os.path.realpath(path))
    lock = os.path.join(folder, f".{name}.lock")
    while True:
        with naming_file("write", path):
            file = open(lock, "ab")  # noqa: SIM115
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FileError(
                    f"Another run is updating {path}. Wait for it to end, or update another state."
                ) from None
            with suppress(FileNotFoundError):
                is_current = False
                is_current = os.path.samestat(os.fstat(file.fileno()), os.stat(lock))
            if is_current:  # or its last holder has just removed it
                try:
                    yield
                finally:
                    os.unlink(lock)
                return


class Updated:
    """Use it under `locked`. Without a path, it lives in memory alone."""

    def __init__(self, options: LogOptions, *, is_watching: bool = False) -> None:
        self.options, self._path = options, None if options.update is None else os.fspath(options.update)
        self._kind = Comparison if len(options.models) == 2 else Accumulator
        self._trusted: set[int] | None = set() if is_watching else None
        self.has_more, self.waiting, self._is_saved = False, list[str](), False
        self.written = 0.0  # when the newest rows were
        self.state = State(options.settings, check_shard(options.shard) or os.urandom(10).hex())
        self.state.origin = origin_of(Reading(options))
        if self._path is not None and os.path.exists(self._path):
            self.state, self._is_saved = self._checked(load(self._path, options.settings.max_bytes)), True

    def _checked(self, loaded: object) -> State:
        if not isinstance(loaded, Accumulator | Comparison) or type(loaded) is not self._kind:
            raise InputError(f"{self._path} holds a {type(loaded).__name__}. {_WAY_OUT}.")
        state, options = loaded._state, self.options
        if state.rows and not state.origin.inputs and listed(options.paths) != [STDIN]:  # a pipe's rows are all new
            raise InputError(
                f"{self._path} doesn't say which rows it has counted. Update a new state, and merge the two."
            )
        mine, theirs = self.state.origin.options or {}, state.origin.options or {}
        names = [name for name in state.group_names if name not in (CLUSTER, MODEL)]
        differing = [
            f"--{name.replace('_', '-')} {quote(theirs.get(name))}"
            for name in sorted({*mine, *theirs})
            if mine.get(name) != theirs.get(name)
        ]
        if state.rows and sorted(names) != sorted(options.group_names):
            differing.append(f"the slices {quote_some(names) or 'none'}")
        if options.shard is not None and str(options.shard) not in state.shards:
            differing.append(f"--shard {quote_some(state.shards)}")
        if differing:
            raise InputError(
                f"{self._path} was counted with {', '.join(differing).replace('None', 'unset')}. {_WAY_OUT}."
            )
        if not state.settings.top_k:  # which the scores of many classes bring, once they are seen
            self._require_same(state, self.state)
        return state

    def _require_same(self, first: State, second: State) -> None:
        try:
            first.settings.require_same(second.settings, "update with")
        except InputError as error:
            raise InputError(f"{self._path}: {str(error).partition('. Make every')[0]}. {_WAY_OUT}.") from None

    def update(
        self, files: Sequence[LogFile], warn: Callable[[ClasstallyWarning], None], advance: Advance
    ) -> State | None:
        """Count what is new in the files, save, and return the new rows alone."""
        known = [Progress(*entry) for entry in self.state.origin.inputs]
        plan = Plan(files, known, self.options.encoding, warn, self._trusted)
        new = (
            self._count([file for file, _, _ in plan.todo.values()], plan.cursors(), warn, advance)
            if plan.todo
            else None
        )
        after, self.written = plan.after(), plan.written
        self.waiting, self.has_more = plan.waiting, any(cursor.has_more for cursor in plan.cursors().values())
        if after != known or not self._is_saved:
            self._commit(new, after)
        return new

    def take(self, piped: LogFile, cursor: Cursor, warn: Callable[[ClasstallyWarning], None]) -> State:
        """Count what has come through a pipe, which leaves no record."""
        new = self._count([piped], {piped.path: cursor}, warn, lambda _: None)
        self._commit(new, [Progress(*entry) for entry in self.state.origin.inputs])
        return new

    def _count(
        self,
        files: list[LogFile],
        cursors: dict[str, Cursor],
        warn: Callable[[ClasstallyWarning], None],
        advance: Advance,
    ) -> State:
        reading = Reading(self.options, advance)
        reading.cursors = cursors
        if len(files) + len(self.state.origin.inputs) > 1:
            reading.allow_missing()
        reading.columns.hold_to(self.state.origin.columns, self.state.group_names)
        for cursor in cursors.values():
            cursor.is_watched = self._trusted is not None
        new = count_files([files], reading)
        for warning in reading.notes.conclude(new, reading.options, is_part=True):
            warn(warning)
        return new

    def _commit(self, new: State | None, known: list[Progress]) -> None:
        total = self.state.copy()
        if new is not None and new.settings is not total.settings and not total.rows_met:
            total = State(new.settings)
            total.shards, total.origin = ShardIds(self.state.shards), self.state.origin
        if new is not None and (new.rows_met or new.origin.left_out):
            self._require_same(total, new)
            total.add(new.view())
        columns = {role: name for role, name in total.origin.columns.items() if name != MIXED}
        total.origin = replace(total.origin, inputs=tuple(known), columns=columns)
        if self._path is not None:
            self._kind._holding(total).save(self._path)
        self.state, self._is_saved = total, True

    def warnings(self) -> Iterator[ClasstallyWarning]:
        if self.waiting:
            more = f" and of {len(self.waiting) - 1:,} more" * (len(self.waiting) > 1)
            text = f"The end of {self.waiting[0]}{more} is not whole yet"
            yield ClasstallyWarning("waiting", f"{text}: a last line with no line end waits for the next run.")
