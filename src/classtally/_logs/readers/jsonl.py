"""JSON Lines. The scanner finds the fields, and the `json` module takes each line that it is unsure of."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from classtally import _kernels
from classtally._inputs.arrays import Array
from classtally._inputs.vocabulary import Vocabulary
from classtally._kernels.records import Paths
from classtally._logs.readers.delimited_header import holds_header
from classtally._logs.readers.header import Header, HeaderAt
from classtally._logs.readers.nested_names import last_item, names_in, prefixes, value_at
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import RawColumn, ReadJob, Records, Values, broken_row
from classtally._logs.readers.text import Lexicon, Reread, Scan
from classtally._logs.sources.chunks import MAX_LINE_BYTES, QUOTE, Chunk, Chunker
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import undecodable
from classtally._support.errors import InputError

_SAMPLE_BYTES = (2**16, 2**22, MAX_LINE_BYTES + 2**22)
_DECODER = json.JSONDecoder()
_MAX_KEYS = 2**16
_MOST_STOPS = 8  # in one line, before all of its keys are learned at once
_STRING = re.compile(rb'("(?:[^"\\\r\n]|\\.)*+")([ \t]*:)?|[\r\n]|"')
_FEW_LINES = 100  # which are parsed sooner than a chunk is searched
_STARTS_A_VALUE = np.isin(np.arange(256), list(b"-0123456789tf[{"))
_ENDS_A_VALUE = np.isin(np.arange(256), list(b"0123456789e]}"))
_JSON_REMEDY = "Write one object a line (JSON Lines), for instance with: jq -c '.[]' FILE | classtally score -"


def is_jsonl(chunker: Chunker, file: LogFile, reading: Reading) -> bool:
    start = chunker.stream.peek(2**16)
    if _starts_as_json(start, file):
        return True
    if reading.options.no_header or reading.options.delimiter:
        return False
    # A service may greet in plain text before it logs. In a CSV, a header comes before any field that holds JSON.
    before = _text_before_json(start)
    return before is not None and not holds_header(before, file, reading)


def _starts_as_json(start: bytes, file: LogFile) -> bool:
    if re.match(rb"\s*\[\s*(\{|\[|\]\s*$)", start):
        raise InputError(f"{file.name} is a JSON array, which can't be read in flat memory. {_JSON_REMEDY}")
    if re.match(rb'\s*\{[ \t]*[\r\n]+\s*"', start):
        raise InputError(f"{file.name} is JSON spread over several lines, which isn't read. {_JSON_REMEDY}")
    return bool(re.match(rb'\s*\{\s*["}]', start)) or _is_named_jsonl(file)


def _is_named_jsonl(file: LogFile) -> bool:
    return ".jsonl" in file.path.lower().rpartition("/")[2]


def _preamble_lines(chunker: Chunker, file: LogFile) -> int:
    """How many lines stand before the first object: a greeting, or the end of a line that `tail -c` has cut."""
    start = chunker.stream.peek(2**16)
    before = None if _is_named_jsonl(file) else _text_before_json(start)
    if before is None or isinstance(_parse(start.lstrip().splitlines()[0].decode(errors="replace")), dict):
        return 0
    return before.count(chunker.line_end)


def _text_before_json(start: bytes) -> bytes | None:
    """What stands before the first line that is a JSON object. None if there is no such line."""
    if b"\n{" not in start:
        return None
    for line in re.finditer(rb'(?m)^\{\s*"[^\r\n]*', start):
        if isinstance(_parse(line[0].decode(errors="replace")), dict):
            return start[: line.start()]
    return None


def jsonl_jobs(chunker: Chunker, file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    preamble = _preamble_lines(chunker, file)
    names = reading.columns.with_known(_sample_names(chunker, file, reading, preamble), file.folders)
    if file.byte_range is not None and file.byte_range.start:
        preamble = 0
    is_long = reading.is_watching and (file.size or 0) > _SAMPLE_BYTES[1] // 2
    chunks = chunker.chunks()
    while reading.options.filters and not reading.is_watching and not all(reading.columns.held(names, file.folders)):
        chunk = next(chunks, None)
        if chunk is None:
            return
        events = _other_events(chunk, names, file, reading, preamble)
        if events is None or all(reading.columns.held(names, file.folders)):
            chunks = chain([chunk], chunks)
            break
        yield partial(list, [events])
    while is_long and not all(reading.columns.held(names, file.folders)):
        # Waiting for rows to appear in the sample would be in vain, so a watcher skips until it meets one.
        chunk = next(chunks, None)
        if chunk is None:
            return
        lines = [line for line in chunk.text(0, chunk.size).split(chunk.line_end.decode()) if line.strip()]
        records = [record for record in map(_parse, lines) if isinstance(record, dict)]
        names = list(dict.fromkeys([*names, *(name for record in records for name in names_in(record))]))
        if all(reading.columns.held(names, file.folders)):
            chunks = chain([chunk], chunks)
        else:
            reading.notes.warn("no rows", file.name, f"{file.name} has no line with the wanted keys so far.")
            yield partial(list, [Records.of_skipped(file.name, len(lines) + chunk.skipped)])
    reader = _Reader(chunker, reading, _header(names, file, reading), preamble)
    for chunk in chunks:
        yield partial(reader.scan, chunk)


def _other_events(chunk: Chunk, names: list[str], file: LogFile, reading: Reading, preamble: int) -> Records | None:
    """The lines of a chunk, if --where leaves out them all, so that they need no labels. Their keys join `names`."""
    lines = enumerate(chunk.text(0, chunk.size).split(chunk.line_end.decode()), chunk.line)
    parsed = [(number, _parse(line)) for number, line in lines]
    events = [record for _, record in parsed if isinstance(record, dict) and record]
    broken = [(number, cause) for number, cause in parsed if isinstance(cause, str)]
    for number, cause in broken:
        if number > preamble and not reading.options.skip_bad:
            raise broken_row(f"{file.name}, line {number}", cause, is_cut=False)
    known = set(map(str.casefold, names))
    names += {
        name.casefold(): name for each in events for name in names_in(each) if name.casefold() not in known
    }.values()
    filters = {each.column: each for each in reading.options.filters}
    columns: dict[int, RawColumn] = {}
    passes = np.ones(len(events), bool)
    for index, wanted in enumerate(reading.columns.wanted):
        values: list[Any] = [None] * len(events)
        if wanted.role == "where":
            folder = wanted.folder(file.folders)
            if folder is None and not wanted.matches(names):
                return None
            name = str(wanted.name)
            values = [file.folders[folder] if folder else value_at(each, name, True) for each in events]
            passes &= np.array([bool(filters[name].passes(value)) for value in values], bool)
            reading.columns.found.add(wanted)
        columns[index] = Values.of(values)
    if passes.any():
        return None
    wanted_names = tuple(str(wanted.name) for wanted in reading.columns.wanted)
    header = Header(wanted_names, tuple(columns), wanted_names)
    return Records(file.name, header, len(events), columns, lambda _: file.name, skipped=len(broken))


def _header(names: list[str], file: LogFile, reading: Reading) -> Header:
    header = reading.columns.header(names, file.folders, HeaderAt(file.name))
    for index in sorted(header.absent):  # a field that the first lines lack may yet come
        indexes = list(header.indexes)
        indexes[index] = len(header.columns)
        header = header._replace(columns=(*header.columns, header.names[index]), indexes=tuple(indexes))
    return header


def _sample_names(chunker: Chunker, file: LogFile, reading: Reading, preamble: int) -> list[str]:
    """An optional field may be absent from the first rows, so look until all are seen."""
    names: dict[str, str] = {}  # by their folded case, unless one line has both spellings
    items = [wanted.name for wanted in reading.wanted if wanted.name and "[" in wanted.name]
    for record in _sample(chunker, file, reading, preamble):
        own = dict.fromkeys(names_in(record))
        own |= dict.fromkeys(name for name in items if value_at(record, name, True) is not None)
        known = len(names)
        for name in own:
            first = names.setdefault(name.casefold(), name)
            if first != name and first in own:
                names[f"\0{name}"] = name
        if len(names) > known and all(reading.columns.held(list(names.values()), file.folders, or_optional=False)):
            break
    return list(names.values())


def _sample(chunker: Chunker, file: LogFile, reading: Reading, preamble: int) -> Iterator[dict[str, Any]]:
    """The objects of the first few megabytes, without moving the chunker on."""
    done = 0
    for size in _SAMPLE_BYTES:
        sample = chunker.stream.peek(size)
        is_whole = len(sample) < size
        for line in re.compile(rb"[^\r\n]+").finditer(sample, done):
            is_last = line.end() == len(sample)
            if done > _SAMPLE_BYTES[1] or (is_last and (chunker.cursor or not is_whole)):
                break
            done = line.end()
            try:
                record = _parse(line[0].decode(errors="replace" if chunker.cursor else "strict"))
            except UnicodeDecodeError as error:
                raise undecodable(_location(file, sample, line.start(), chunker), error) from None
            if isinstance(record, dict):
                yield record
            elif not reading.options.skip_bad and sample.count(chunker.line_end, 0, line.start()) >= preamble:
                raise broken_row(_location(file, sample, line.start(), chunker), record, is_last)
        if is_whole or done > _SAMPLE_BYTES[1] // 2:
            return


def _location(file: LogFile, sample: bytes, position: int, chunker: Chunker) -> str:
    return f"{file.name}, line {1 + sample.count(chunker.line_end, 0, position)}"


def _parse(line: str) -> dict[str, Any] | str:
    """The object, or what is wrong with the line."""
    try:
        record = json.loads(line.removeprefix("\ufeff").strip() or "{}")
    except (ValueError, RecursionError) as error:
        return f"The line is not valid JSON ({getattr(error, 'msg', error)})"
    return record if isinstance(record, dict) else "The line is not a JSON object"


def _value(token: bytes) -> Any:
    """A token has no space around it, for which `json.loads` would take longer to look than to decode it."""
    return _DECODER.raw_decode(token.decode())[0] if token else None


class _KeyPaths:
    """The scanner's `Paths`, which learn each key when it is first met."""

    def __init__(self, names: Sequence[str], fold_case: bool) -> None:
        self._fold = str.casefold if fold_case else str
        around = (prefix for name in names for prefix in prefixes(name))
        nodes = list(dict.fromkeys(map(self._fold, [*names, *around])))
        self._nodes = {name: node for node, name in enumerate(nodes)}
        self._parents = [f"{name}." for name in nodes]
        items = []  # the node of a list, an index, and the node of that item
        for node, name in enumerate(nodes):
            if item := last_item(name):
                parent, index = item
                items.append((self._nodes[parent], index, node))
        self._fixed = np.array(items, np.int32), len(names), len(nodes) + 1
        self._begin()

    def _begin(self) -> None:
        self._keys = Vocabulary()
        self._children = np.empty((256, len(self._nodes) + 1), np.int32)
        self.paths = Paths(self._keys.strings, self._children, *self._fixed)

    def learn(self, data: Array, starts: Array, ends: Array) -> None:
        known = len(self._keys)
        self._keys.number(data, starts, ends)
        if len(self._keys) > len(self._children):
            self._children = np.resize(self._children, (2 * len(self._keys), self._children.shape[1]))
        for code, token in enumerate(self._keys.since(known), known):
            with suppress(ValueError):  # the scanner never looks up a key that isn't valid
                key = self._fold(_value(token))
                self._children[code] = [self._nodes.get(parent + key, -1) for parent in [*self._parents, ""]]
        self.paths = Paths(self._keys.strings, self._children, *self._fixed)

    def forget_if_many(self) -> None:
        if len(self._keys) > _MAX_KEYS:
            self._begin()


def _keys_of_line(chunk: Chunk, start: int) -> Array:
    """The starts and the ends of the line's keys, from one of them on."""
    bounds = []
    for found in _STRING.finditer(chunk.buffer, start, chunk.size):
        if found[1] is None:
            break
        if found[2]:
            bounds.append(found.span(1))
    return np.array(bounds, np.int64).reshape(-1, 2).T.copy()


def _is_filled(scan: Scan, rows: Array) -> Array:
    """Whether the last value of each line, or else the first, is plainly neither null nor empty text."""
    data = scan.data
    starts, ends = scan.bounds[:2].take(rows, axis=1)
    last = data[ends - 2]  # before the closing brace
    is_text = (last == QUOTE) & (data[ends - 3] != QUOTE)
    is_filled: Array = (data[ends - 1] == ord("}")) & (_ENDS_A_VALUE[last] | is_text)
    others = np.flatnonzero(~is_filled & (ends - starts > len('{"":0}')))
    if len(others) > _FEW_LINES:
        colons = np.append(np.flatnonzero(data[: scan.chunk.size] == ord(":")), scan.chunk.size)
        colon = colons[np.searchsorted(colons, starts[others])]
        value = colon + 1 + (data[colon + 1] == ord(" "))
        ends_key = (colon < ends[others]) & (data[colon - 1] == QUOTE) & (colon > starts[others] + 3)
        ends_key &= data[colon - 2] != ord("\\")
        is_text = (data[value] == QUOTE) & (data[value + 1] != QUOTE)
        is_filled[others] = ends_key & (_STARTS_A_VALUE[data[value]] | is_text)
    return is_filled


class _Reader:
    def __init__(self, chunker: Chunker, reading: Reading, header: Header, preamble: int) -> None:
        self._preamble = preamble
        self._chunker = chunker
        self._reading = reading
        self._header = header
        self._used = header.used
        self._names = tuple(header.columns[index] for index in self._used)
        self._fold_case = len(set(map(str.casefold, self._names))) == len(self._names)

    def scan(self, chunk: Chunk) -> Iterator[Records]:
        chunk.require_utf8()
        of_thread = self._reading.of_thread
        scan = Scan(chunk, len(self._used))
        keys = of_thread(("keys", self._names), partial(_KeyPaths, self._names, self._fold_case))
        keys.forget_if_many()
        first = 0
        stops = 0
        while True:  # the scanner stops at each key that is new to it, and starts that line again
            line = _kernels.scan_json(scan.data, first, chunk.size, keys.paths, scan.bounds, scan.found)
            if line >= chunk.size:
                break
            stops = stops + 1 if line == first else 1
            first = line
            keys.learn(scan.data, scan.found[2:3], scan.found[3:])
            if stops == _MOST_STOPS:
                keys.learn(scan.data, *_keys_of_line(chunk, scan.found.item(2)))
        columns: dict[int, RawColumn] = {
            index: scan.tokens(field, QUOTE, of_thread(("json", name), partial(Lexicon, _value)))
            for field, (index, name) in enumerate(zip(self._used, self._names, strict=True))
        }
        records = Records(chunk.source, self._header, scan.rows, columns, scan.location, skipped=chunk.skipped)
        records.reread = partial(self._reread, scan)
        records.unsure = scan.unsure
        records.is_filled = partial(_is_filled, scan)
        yield records
        self._chunker.release(chunk)

    def _is_in_preamble(self, chunk: Chunk, start: int) -> bool:
        return chunk.line + chunk.buffer.count(chunk.line_end, 0, start) <= self._preamble

    def _reread(self, scan: Scan, suspect: Array) -> Records:
        options = self._reading.options
        nothing = (None, "") if options.settings.task.has_one_label else (None,)
        reread = Reread(scan.chunk)
        for start, text, is_cut in scan.texts(suspect):
            record = _parse(text)
            if isinstance(record, dict):
                if any(value not in nothing for value in record.values()):
                    reread.add(start, [value_at(record, name, self._fold_case) for name in self._names])
            elif options.skip_bad:
                reread.skipped += 1
            elif self._is_in_preamble(scan.chunk, start):
                reread.skipped += 1
                text = f"{scan.chunk.source} starts with text that is no JSON object, which is skipped."
                self._reading.notes.warn("skipped rows", scan.chunk.source, text)
            else:
                reread.error = broken_row(scan.chunk.location(start), record, is_cut)
                break
        return reread.records(self._header, None)
