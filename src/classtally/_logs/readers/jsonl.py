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
from classtally._logs.readers.header import Header
from classtally._logs.readers.nested_names import last_item, names_in, prefixes, value_at
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import Column, Records, Task, Values, broken_row
from classtally._logs.readers.text import Lexicon, Scan
from classtally._logs.sources.chunks import MAX_LINE_BYTES, QUOTE, Chunk, Chunker
from classtally._logs.sources.find import LogFile
from classtally._logs.sources.open import undecodable
from classtally._support.errors import InputError

_SAMPLE_BYTES = (2**16, 2**22, MAX_LINE_BYTES + 2**22)
_MAX_KEYS = 2**16
_JSON_REMEDY = "Write one object a line (JSON Lines), for instance with: jq -c '.[]' FILE | classtally score -"


def is_json(start: bytes, file: LogFile) -> bool:
    if re.match(rb"\s*\[\s*(\{|\[|\]\s*$)", start):
        raise InputError(f"{file.name} is a JSON array, which can't be read in flat memory. {_JSON_REMEDY}")
    if re.match(rb'\s*\{[ \t]*[\r\n]+\s*"', start):
        raise InputError(f"{file.name} is JSON spread over several lines, which isn't read. {_JSON_REMEDY}")
    return bool(re.match(rb'\s*\{\s*["}]', start)) or ".jsonl" in file.path.lower().rpartition("/")[2]


def text_before_json(start: bytes) -> bytes | None:
    """What stands before the first line that is a JSON object. None if there is no such line."""
    for line in re.finditer(rb'(?m)^\{\s*"[^\r\n]*', start) if b"\n{" in start else ():
        if isinstance(_parse(line[0].decode(errors="replace")), dict):
            return start[: line.start()]
    return None


def jsonl_tasks(chunker: Chunker, file: LogFile, reading: Reading) -> Iterator[Task]:
    names = reading.columns.with_known(_sample_names(chunker, file, reading), file.folders)
    is_long = reading.is_watching and (file.size or 0) > _SAMPLE_BYTES[1] // 2
    chunks = chunker.chunks()
    while is_long and not all(reading.columns.held(names, file.folders)):
        # Waiting for rows to appear in the sample would be in vain, so a watcher skips until it meets one.
        if (chunk := next(chunks, None)) is None:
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
    header = reading.columns.header(names, file.folders, file.name)
    for place in sorted(header.absent):  # a field that the first lines lack may yet come
        places = list(header.places)
        places[place] = len(header.columns)
        header = header._replace(columns=(*header.columns, header.names[place]), places=tuple(places))
    return header


def _sample_names(chunker: Chunker, file: LogFile, reading: Reading) -> list[str]:
    """An optional field may be absent from the first rows, so look until all are seen."""
    names: dict[str, str] = {}  # by their folded case, unless one line has both spellings
    done, items = 0, [wanted.name for wanted in reading.wanted if wanted.name and "[" in wanted.name]
    for size in _SAMPLE_BYTES:
        sample = chunker.stream.peek(size)
        is_whole = len(sample) < size
        for line in re.compile(rb"[^\r\n]+").finditer(sample, done):
            if done > _SAMPLE_BYTES[1] or (line.end() == len(sample) and (chunker.cursor or not is_whole)):
                break
            try:
                record, done = _parse(line[0].decode(errors="replace" if chunker.cursor else "strict")), line.end()
            except UnicodeDecodeError as error:
                raise undecodable(_place(file, sample, line.start(), chunker), error) from None
            if isinstance(record, str) and not reading.options.skip_bad:
                cause = record + "; the file may be cut short" * (done == len(sample))
                raise broken_row(_place(file, sample, line.start(), chunker), cause)
            own, known = dict.fromkeys(names_in(record)) if isinstance(record, dict) else {}, len(names)
            own |= dict.fromkeys(name for name in items if value_at(record, name, True) is not None)
            for name in own:
                first = names.setdefault(name.casefold(), name)
                if first != name and first in own:
                    names[f"\0{name}"] = name
            if len(names) > known and all(reading.columns.held(list(names.values()), file.folders, or_optional=False)):
                return list(names.values())
        if is_whole or done > _SAMPLE_BYTES[1] // 2:
            break
    return list(names.values())


def _place(file: LogFile, sample: bytes, position: int, chunker: Chunker) -> str:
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


class _Routes:
    """The scanner's `Paths`, which learn each key when it is first met."""

    def __init__(self, names: Sequence[str], fold_case: bool) -> None:
        self._fold = str.casefold if fold_case else str
        around = (prefix for name in names for prefix in prefixes(name))
        nodes = list(dict.fromkeys(map(self._fold, [*names, *around])))
        self._nodes, self._parents = {name: node for node, name in enumerate(nodes)}, [f"{name}." for name in nodes]
        items = [(self._nodes[item[0]], item[1], node) for node, name in enumerate(nodes) if (item := last_item(name))]
        self._fixed = np.array(items, np.int32), len(names), len(nodes) + 1
        self._begin()

    def _begin(self) -> None:
        self._keys, self._children = Vocabulary(), np.empty((256, len(self._nodes) + 1), np.int32)
        self.paths = Paths(self._keys.strings, self._children, *self._fixed)

    def learn(self, data: Array, span: Array) -> None:
        (code,) = self._keys.number(data, span[:1], span[1:])
        if code == len(self._children):
            self._children = np.resize(self._children, (2 * code, self._children.shape[1]))
        key = self._fold(_value(data[span[0] : span[1]].tobytes()))
        self._children[code] = [self._nodes.get(parent + key, -1) for parent in [*self._parents, ""]]
        self.paths = Paths(self._keys.strings, self._children, *self._fixed)

    def forget_if_many(self) -> None:
        if len(self._keys) > _MAX_KEYS:
            self._begin()


class _Reader:
    def __init__(self, chunker: Chunker, reading: Reading, header: Header) -> None:
        self._chunker, self._reading, self._header, self._used = chunker, reading, header, header.used
        self._names = tuple(header.columns[place] for place in self._used)
        self._fold_case = len(set(map(str.casefold, self._names))) == len(self._names)

    def scan(self, chunk: Chunk) -> Iterator[Records]:
        chunk.require_utf8()
        of_thread, scan, first = self._reading.of_thread, Scan(chunk, len(self._used)), 0
        routes = of_thread(("routes", self._names), partial(_Routes, self._names, self._fold_case))
        routes.forget_if_many()
        while (
            first := _kernels.scan_json(scan.data, first, chunk.size, routes.paths, scan.spans, scan.found)
        ) < chunk.size:
            routes.learn(scan.data, scan.found[2:])
        columns: dict[int, Column] = {
            place: scan.tokens(field, QUOTE, of_thread(("json", name), partial(Lexicon, _value)))
            for field, (place, name) in enumerate(zip(self._used, self._names, strict=True))
        }
        records = Records(chunk.source, self._header, scan.rows, columns, scan.place, skipped=chunk.skipped)
        records.reread, records.unsure = partial(self._reread, scan), scan.unsure
        yield records
        self._chunker.release(chunk)

    def _reread(self, scan: Scan, doubtful: Array) -> Records:
        chunk, options = scan.chunk, self._reading.options
        nothing = (None, "") if options.settings.task.has_one_label else (None,)
        rows, starts, skipped, error = [], [], 0, None
        for start, text, is_cut in scan.texts(doubtful):
            record = _parse(text)
            if isinstance(record, dict):
                if any(value not in nothing for value in record.values()):
                    rows.append([value_at(record, name, self._fold_case) for name in self._names])
                    starts.append(start)
            elif options.skip_bad:
                skipped += 1
            else:
                error = broken_row(chunk.place(start), record + "; the file may be cut short" * is_cut)
                break
        columns: dict[int, Column] = {
            place: Values.of([row[field] for row in rows]) for field, place in enumerate(self._used)
        }
        return Records(
            chunk.source,
            self._header,
            len(rows),
            columns,
            lambda row: chunk.place(starts[row]),
            None,
            skipped,
            error=error,
        )
