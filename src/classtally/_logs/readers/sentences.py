"""`--sentence`: rows that are tokens, gathered into rows that are sentences.

This runs on the thread that reads, since a sentence may go on in the next chunk or row group.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import RawColumn, ReadJob, Records, Values
from classtally._logs.values.spelling import Spelling, is_blank, split_tags
from classtally._support.errors import InputError, quote
from classtally._support.labels import Invalid

Row = tuple[Any, ...]  # a value for each wanted column

_SKIPPING_REFUSED = "and skipping a token would change the entities around it"
_OF_A_WHOLE_SENTENCE = ("by", "weight", "count", "cluster", "key", "latest")


class _Sentence(NamedTuple):
    location: Callable[[], str]
    rows: list[Row]


def sentence_jobs(jobs: Iterable[ReadJob], reading: Reading) -> Generator[ReadJob, None, None]:
    """`jobs` are those of one file, whose rows have the sentence's column after the wanted ones."""
    gatherer = _Gatherer(reading)
    for job in jobs:
        for records in job():
            yield from gatherer.add(records.in_order(_SKIPPING_REFUSED))
    yield from gatherer.finish()


class _Gatherer:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        filters = {each.column: each for each in reading.options.filters}
        self._filters = [
            (index, filters[str(wanted.name)]) for index, wanted in enumerate(reading.wanted) if wanted.role == "where"
        ]
        self._spelled = lru_cache(2**12, typed=True)(Spelling(reading.options.literal).label)
        self._split = lru_cache(2**12)(partial(split_tags, separator=reading.options.label_separator))
        self._sentences: list[_Sentence] = []  # the last may go on
        self._key: Any = None
        self._records: Records | None = None

    def add(self, records: Records) -> Iterator[ReadJob]:
        if not records.size:
            return
        self._records = records
        *columns, keys = map(_values, records.wanted())
        for number, (key, row) in enumerate(zip(keys, zip(*columns, strict=True), strict=True)):
            if self._starts_sentence(key, records, number):
                self._sentences.append(_Sentence(partial(records.location, number), []))
            self._sentences[-1].rows.append(row)
        *whole, last = self._sentences
        self._sentences = [last]
        if whole:
            yield partial(self._as_records, whole, records)

    def finish(self) -> Iterator[ReadJob]:
        if self._records is not None:
            self._reading.notes.last_sentences[self._records.source] = self._key
            yield partial(self._as_records, self._sentences, self._records)

    def _starts_sentence(self, value: Any, records: Records, number: int) -> bool:
        """Some tables name a sentence only on its first token, so a blank goes on with the one before."""
        if is_blank(value):
            return not self._sentences
        key = Invalid(value, "which is not a single value") if isinstance(value, list | dict) else self._spelled(value)
        if isinstance(key, Invalid):
            raise InputError(
                f"{records.location(number)}: {quote(records.header.names[-1])} is {quote(value)}, {key.reason}. "
                "Give --sentence a column with a number or a name for each sentence."
            )
        if not self._sentences:
            self._reading.notes.first_sentences[records.source] = key
        is_new = key != self._key
        self._key = key
        return is_new

    def _as_records(self, sentences: Sequence[_Sentence], tokens: Records) -> list[Records]:
        parts = [part for sentence in sentences for part in self._split_by_filters(sentence)]
        names = tokens.header.names[:-1]
        header = tokens.header._replace(columns=names, indexes=tuple(range(len(names))), names=names)
        columns: dict[int, RawColumn] = {
            index: Values.of([self._cell(part, index) for part in parts]) for index in range(len(names))
        }
        return [Records(tokens.source, header, len(parts), columns, lambda row: parts[row].location())]

    def _split_by_filters(self, sentence: _Sentence) -> list[_Sentence]:
        """The tokens that --where keeps are one sentence, and the others another, which screening leaves out."""
        if not self._filters:
            return [sentence]
        kept = [row for row in sentence.rows if self._passes(row)]
        dropped = [row for row in sentence.rows if not self._passes(row)]
        return [_Sentence(sentence.location, rows) for rows in (kept, dropped) if rows]

    def _passes(self, row: Row) -> bool:
        return all(conditions.passes(row[index]) for index, conditions in self._filters)

    def _tags(self, cell: Any) -> Sequence[Any]:
        """A row may hold several, as the windows of a long text do."""
        if isinstance(cell, str):
            return self._split(cell) or [cell]
        return cell if isinstance(cell, list | tuple) else [cell]

    def _cell(self, sentence: _Sentence, index: int) -> Any:
        wanted = self._reading.wanted[index]
        values = tuple(row[index] for row in sentence.rows)
        if wanted.role in ("true", "pred"):
            return None if all(map(is_blank, values)) else tuple(tag for cell in values for tag in self._tags(cell))
        if wanted.is_raw:  # one that differs between the tokens is a list of them
            return values[0] if all(value == values[0] for value in values) else values
        if wanted.role == "where":  # a value that can't be compared makes the whole sentence a broken row
            passes = dict(self._filters)[index].passes
            return next((value for value in values if isinstance(passes(value), Invalid)), values[0])
        first, *others = [value for value in values if not is_blank(value)] or [None]
        if wanted.role in _OF_A_WHOLE_SENTENCE and self._passes(sentence.rows[0]):
            spell = self._reading.options.spelling.label
            for other in others:
                if other != first and spell(other) != spell(first):
                    raise InputError(
                        f"{sentence.location()}: {wanted} is both {quote(first)} and {quote(other)} in the sentence "
                        "that starts here. Entities are counted by sentence, so name a column with one value in each."
                    )
        return first


def _values(column: RawColumn) -> list[Any]:
    codes, values = column.coded()
    return list(codes.tolist()) if values is None else [values[code] for code in codes.tolist()]
