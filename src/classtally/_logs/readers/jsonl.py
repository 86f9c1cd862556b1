"""JSON Lines. The scanner finds the fields, and the `json` module takes each line that it is unsure of."""

import json
import re
from collections.abc import Iterator, Sequence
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
from classtally._logs.readers.records import RawColumn, ReadJob, Records, broken_row
from classtally._logs.readers.text import Lexicon, Reread, Scan
from classtally._logs.sources.chunks import MAX_LINE_BYTES, QUOTE, Chunk, Chunker
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import undecodable
from classtally._support.errors import InputError

_SAMPLE_BYTES = (2**16, 2**22, MAX_LINE_BYTES + 2**22)
_MAX_KEYS = 2**16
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
    return bool(re.match(rb'\s*\{\s*["}]', start)) or ".jsonl" in file.path.lower().rpartition("/")[2]


def _text_before_json(start: bytes) -> bytes | None:
    """What stands before the first line that is a JSON object. None if there is no such line."""
    if b"\n{" not in start:
        return None
    for line in re.finditer(rb'(?m)^\{\s*"[^\r\n]*', start):
        if isinstance(_parse(line[0].decode(errors="replace")), dict):
            return start[: line.start()]
    return None


def jsonl_jobs(chunker: Chunker, file: LogFile, reading: Reading) -> Iterator[ReadJob]:
    names = reading.columns.with_known(_sample_names(chunker, file, reading), file.folders)
    is_long = reading.is_watching and (file.size or 0) > _SAMPLE_BYTES[1] // 2
    chunks = chunker.chunks()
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
    reader = _Reader(chunker, reading, _header(names, file, reading))
    for chunk in chunks:
        yield partial(reader.scan, chunk)


def _header(names: list[str], file: LogFile, reading: Reading) -> Header:
    header = reading.columns.header(names, file.folders, HeaderAt(file.name))
    for index in sorted(header.absent):  # a field that the first lines lack may yet come
        indexes = list(header.indexes)
        indexes[index] = len(header.columns)
        header = header._replace(columns=(*header.columns, header.names[index]), indexes=tuple(indexes))
    return header


def _sample_names(chunker: Chunker, file: LogFile, reading: Reading) -> list[str]:
    """An optional field may be absent from the first rows, so look until all are seen."""
    names: dict[str, str] = {}  # by their folded case, unless one line has both spellings
    items = [wanted.name for wanted in reading.wanted if wanted.name and "[" in wanted.name]
    for record in _sample(chunker, file, reading):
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


def _sample(chunker: Chunker, file: LogFile, reading: Reading) -> Iterator[dict[str, Any]]:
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
            elif not reading.options.skip_bad:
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
    return json.loads(token.decode()) if token else None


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

    def learn(self, data: Array, bounds: Array) -> None:
        (code,) = self._keys.number(data, bounds[:1], bounds[1:])
        if code == len(self._children):
            self._children = np.resize(self._children, (2 * code, self._children.shape[1]))
        key = self._fold(_value(data[bounds[0] : bounds[1]].tobytes()))
        self._children[code] = [self._nodes.get(parent + key, -1) for parent in [*self._parents, ""]]
        self.paths = Paths(self._keys.strings, self._children, *self._fixed)

    def forget_if_many(self) -> None:
        if len(self._keys) > _MAX_KEYS:
            self._begin()


class _Reader:
    def __init__(self, chunker: Chunker, reading: Reading, header: Header) -> None:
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
        while True:  # the scanner stops at each key that is new to it
            first = _kernels.scan_json(scan.data, first, chunk.size, keys.paths, scan.bounds, scan.found)
            if first >= chunk.size:
                break
            keys.learn(scan.data, scan.found[2:])
        columns: dict[int, RawColumn] = {
            index: scan.tokens(field, QUOTE, of_thread(("json", name), partial(Lexicon, _value)))
            for field, (index, name) in enumerate(zip(self._used, self._names, strict=True))
        }
        records = Records(chunk.source, self._header, scan.rows, columns, scan.location, skipped=chunk.skipped)
        records.reread = partial(self._reread, scan)
        records.unsure = scan.unsure
        yield records
        self._chunker.release(chunk)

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
            else:
                reread.error = broken_row(scan.chunk.location(start), record, is_cut)
                break
        return reread.records(self._header, None)
