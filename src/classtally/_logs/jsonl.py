"""JSON Lines. pyarrow parses; the standard module takes the chunks that it refuses.

pyarrow refuses a field that turns from number to text, and the NaN that Python writes even in an unused field.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from classtally._logs.block import Block, Task, arranged, broken_row, names_of
from classtally._logs.chunks import Chunk, Chunker
from classtally._logs.finding import Input
from classtally._logs.plan import Constant, Plan
from classtally._support.errors import InputError

Path = tuple[str, ...]

_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_BLOCK_BYTES = 2**19  # small enough to stay in cache; a longer line sends its chunk the slow way
_SAMPLE_LINES = 20
_JSON_REMEDY = "Write one object a line (JSON Lines), for instance with: jq -c '.[]' FILE | classtally score -"


@dataclass
class Fields:
    plan: Plan
    paths: Sequence[Path]
    found: Sequence[int | Constant]

    @property
    def used(self) -> list[Path]:
        return list(dict.fromkeys(self.paths[place] for place in self.found if not isinstance(place, Constant)))

    @property
    def names(self) -> list[str]:
        return names_of(self.found, [".".join(path) for path in self.paths])


def is_json(start: bytes, source: Input) -> bool:
    if re.match(rb"\s*\[\s*(\{|\[|\]\s*$)", start):
        raise InputError(f"{source.name} is a JSON array, which can't be read in flat memory. {_JSON_REMEDY}")
    if re.match(rb'\s*\{[ \t]*[\r\n]+\s*"', start):
        raise InputError(f"{source.name} is JSON spread over several lines, which isn't read. {_JSON_REMEDY}")
    return bool(re.match(rb'\s*\{\s*["}]', start)) or ".jsonl" in source.path.lower().rpartition("/")[2]


def jsonl_tasks(chunker: Chunker, source: Input, plan: Plan) -> Iterator[Task]:
    fields = None
    for chunk in chunker:
        fields = fields or _find_fields(chunk, source, plan)
        yield partial(_parse, chunk, fields)


def _find_fields(chunk: Chunk, source: Input, plan: Plan) -> Fields:
    """An optional field may be absent from the first rows, so look until all are seen."""
    paths: dict[Path, None] = {}
    for _, record in _records(chunk, plan.skip_bad):
        known = len(paths)
        paths |= dict.fromkeys(_paths(record or {}))
        if len(paths) > known and all(plan.holds_wanted([".".join(path) for path in paths], source.folders)):
            break
    return Fields(plan, list(paths), plan.resolve([".".join(path) for path in paths], source.folders, source.name))


def _paths(record: dict[str, Any], above: Path = ()) -> Iterator[Path]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _paths(value, (*above, key))
        else:
            yield (*above, key)


def _records(chunk: Chunk, skip_bad: bool) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """Each line that isn't empty, as an object; or as None if it is broken and may be skipped."""
    chunk.require_utf8()
    for number, line in enumerate(re.finditer(rb"([^\r\n]*)(?:\r*\n|\r|$)", chunk.data)):
        text = line[1].decode().removeprefix("\ufeff").strip()
        if not text:
            continue
        try:
            record, cause = json.loads(text), "The line is not a JSON object"
        except (ValueError, RecursionError) as error:
            record, cause = None, f"The line is not valid JSON ({getattr(error, 'msg', error)})"
            cause += "; the file may be cut short" if line[0] == line[1] else ""
        if not isinstance(record, dict):
            if not skip_bad:
                raise broken_row(chunk.place(number), cause)
            yield number, None
        elif record:
            yield number, record


def _value_at(record: Any, path: Path) -> Any:
    for key in path:
        if not isinstance(record, dict):
            return None
        if key not in record:
            key = next((other for other in record if other.casefold() == key.casefold()), key)
        record = record.get(key)
    return record


def _parse(chunk: Chunk, fields: Fields) -> list[Block]:
    carefully = partial(_parse_carefully, chunk, fields)
    types: dict[Path, Any] = dict.fromkeys(fields.used)
    for _, (_, record) in zip(range(_SAMPLE_LINES), _records(chunk, fields.plan.skip_bad), strict=False):
        types = {path: kind or _arrow_type(_value_at(record, path)) for path, kind in types.items()}
        if all(types.values()):
            break
    try:
        table = arrow_json.read_json(
            pa.BufferReader(chunk.data),
            arrow_json.ReadOptions(use_threads=False, block_size=max(_BLOCK_BYTES, 4 * chunk.data.find(b"\n"))),
            arrow_json.ParseOptions(explicit_schema=pa.schema(_struct(types)), unexpected_field_behavior="ignore"),
        )
    except pa.ArrowInvalid:
        return [carefully()]
    arrays = {path: pc.struct_field(table[path[0]], list(path[1:])) if path[1:] else table[path[0]] for path in types}
    # As a float, an integer beyond 2⁵³ would turn into its neighbour.
    if any(array.type == pa.float64() and (pc.max(pc.abs(array)).as_py() or 0) >= 2**53 for array in arrays.values()):
        return [carefully()]
    columns = arranged(fields.found, lambda place: arrays[fields.paths[place]])
    return [Block(table.num_rows, columns, fields.names, lambda _: chunk.source, carefully=carefully)]


def _arrow_type(value: Any) -> Any:
    if isinstance(value, list):
        return pa.list_(_TYPES[type(value[0])]) if value and type(value[0]) in _TYPES else None
    return _TYPES.get(type(value))


def _struct(types: dict[Path, Any]) -> list[Any]:
    fields = []
    for key in dict.fromkeys(path[0] for path in types):
        below = {path[1:]: kind for path, kind in types.items() if path[0] == key}
        fields.append(pa.field(key, (below[()] or pa.string()) if () in below else pa.struct(_struct(below))))
    return fields


def _parse_carefully(chunk: Chunk, fields: Fields) -> Block:
    values: dict[Path, list[Any]] = {path: [] for path in fields.used}
    lines, skipped = [], 0
    for line, record in _records(chunk, fields.plan.skip_bad):
        if record is None:
            skipped += 1
        elif any(
            value is not None and (value != "" or (not fields.plan.settings.task.has_one_label))
            for value in record.values()
        ):
            lines.append(line)
            for path, column in values.items():
                column.append(_value_at(record, path))
    columns = arranged(fields.found, lambda place: values[fields.paths[place]])
    return Block(len(lines), columns, fields.names, lambda row: chunk.place(lines[row]), skipped)
