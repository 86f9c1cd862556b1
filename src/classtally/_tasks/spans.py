"""Entities in sentences of tags."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy import empty

from classtally import _device, _kernels
from classtally._inputs import sentence_batch
from classtally._inputs.arrays import Array
from classtally._inputs.batch import coded_rows, read_labels, rows_of
from classtally._inputs.coded import Coded
from classtally._inputs.sentence_batch import SentenceBatch
from classtally._kernels.records import (
    ENTITY_FIELDS,
    EVENTS_END,
    IGNORED_ROW,
    SENTENCE_FIELDS,
    TOKEN_COUNT,
    Lookup,
    Lookups,
)
from classtally._state.axis import Keys, as_list
from classtally._state.settings import Settings
from classtally._state.sparse import Sparse
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._support.errors import InputError, quote
from classtally._support.labels import Invalid, Label, to_labels
from classtally._tasks import listing, scores, span_errors, tags, validation
from classtally._tasks.base import Move, Task
from classtally._tasks.binding import NOTHING, bind, group_codes
from classtally._tasks.span_errors import Entities

_INT32 = np.dtype(np.int32)
_INT64 = np.dtype(np.int64)
_MAX_TAG = 2**16


class Found(NamedTuple):
    """What `find_spans` says of a chunk."""

    sentences: Array
    events: Array
    types: list[Label] | None  # by their numbers in the events; None for the declared ones
    tags: tuple[Any, Lookup, Any, Lookup]  # the truth's codes and their lookup, then the prediction's


class Spans(Task[SentenceBatch, Found]):
    name = "spans"
    saved_as: tuple[str, ...] = ("spans",)
    has_one_label = False
    has_true_negatives = False
    has_sentences = True
    decides_cells = True

    def checked(self, settings: Settings) -> Settings:
        scheme = settings.spans.lower() if isinstance(settings.spans, str) else settings.spans
        if scheme not in tags.SCHEMES:
            raise InputError(f'spans is {quote(scheme)}. Pass True, or to be strict "iob2", "iobes" or "bilou".')
        if settings.needs_scores or settings.threshold != 0.5:
            raise InputError(
                "threshold, top_k, bins and loss are for single tokens, so they don't go with spans. "
                "Count those in a second accumulator."
            )
        settings = replace(settings, confusion=False, span_errors=settings.confusion or settings.span_errors)
        if settings.labels is None:
            return replace(settings, spans=scheme)
        declared = _declared_tags(settings.labels, settings.names)
        types = _entity_types(declared, scheme, settings.ignore)
        return replace(settings, spans=scheme, labels=types, names=None, tags=declared)

    prepare_labels = staticmethod(sentence_batch.prepare_labels)
    prepare_scores = staticmethod(sentence_batch.prepare_scores)

    def read(self, settings: Settings, batch: SentenceBatch, start: int, stop: int) -> SentenceBatch:
        first = batch.sentences.first_token(start)
        last = batch.sentences.first_token(stop)
        chunk = batch.chunk(start, stop)
        chunk.true = read_labels(batch.true, first, last)
        chunk.pred = read_labels(batch.pred, first, last)
        return chunk

    @staticmethod
    def decide(settings: Settings, chunk: SentenceBatch, start: int, stop: int) -> Found:
        first = chunk.sentences.first_token(start)
        last = chunk.sentences.first_token(stop)
        true_tags, pred_tags, column_tags = tags.integer_lookups(settings)
        true = chunk.true
        pred = chunk.pred
        if chunk.tokens.width:
            pred = scores.decide(settings, chunk.tokens, first, last).pred
            pred_tags = column_tags
        types = None
        if type(true) is Coded or type(pred) is Coded:
            numbered = tags.declared_types(settings)
            true, true_tags = _coded_tags(true, true_tags, settings, numbered, is_truth=True)
            pred, pred_tags = _coded_tags(pred, pred_tags, settings, numbered, is_truth=False)
            types = list(numbered)
        offsets = None if chunk.sentences.offsets is None else chunk.sentences.offsets[start : stop + 1]
        sentences = empty((stop - start, SENTENCE_FIELDS), _INT64)
        events = empty(2 * (last - first + 1), _INT32)
        scheme = tags.SCHEMES[settings.spans][0]
        _kernels.find_spans(
            true, pred, chunk.hidden, true_tags, pred_tags, scheme, offsets, first, last, sentences, events
        )
        return Found(sentences, events, types, (true, true_tags, pred, pred_tags))

    def count(self, state: State, chunk: SentenceBatch, decided: Found, first: int, stop: int, is_atomic: bool) -> int:
        binding = state.binding or bind(state)
        options = chunk.options
        lookups = binding.lookups.get((0, chunk.group_names)) if chunk.is_plain else None
        if lookups is None:
            slots = state.labels.locate(decided.types or state.settings.labels or ()).astype(np.int32)
            options, groups = group_codes(state, chunk, first, stop)
            lookups = Lookups(NOTHING, NOTHING, NOTHING, groups, slots)
            if chunk.is_plain and options is chunk.options:
                binding.lookups[0, chunk.group_names] = lookups
        if options.counts is not None and (times := validation.multiplicity(chunk, first, stop)) is not None:
            state.require_room_for_tokens(float(times.astype(float) @ chunk.sentences.lengths[first:stop]))
        return _kernels.count_spans(
            binding.target, lookups, options, decided.sentences, decided.events, first, stop, is_atomic
        )

    def validate(self, settings: Settings, chunk: SentenceBatch, decided: Found, rows: range, stop: int) -> Tally:
        counted = validation.counted_rows(chunk, rows, None)
        places = counted - (stop - len(decided.sentences))  # in the chunk
        is_bad = decided.sentences[places, TOKEN_COUNT] < 0
        if is_bad.any():
            raise _bad_token(settings, chunk, int(counted[is_bad.argmax()]), stop)
        needed = validation.needs_of(chunk, counted, rows, stop)
        if settings.labels is None and decided.types:
            needed.labels = sorted(decided.types[code] for code in _type_codes(decided, places))
            met = [tag for side in (chunk.true, chunk.pred) if type(side) is Coded for tag in side.values or ()]
            if tags.bare_tag_warnings(met, settings):  # only then is it worth finding which of them count
                needed.warnings = tags.bare_tag_warnings(_scored_tags(settings, chunk, counted, stop), settings)
        return needed

    def list_rows(self, settings: Settings, chunk: SentenceBatch, decided: Found, rows: range) -> Tally | None:
        counted = listing.counted_rows(chunk, rows, None)
        if counted is None:
            return None
        errors = span_errors.errors_of(*_entities(settings, chunk, decided, rows))
        entries = np.full(len(rows), -1)  # each sentence's, among those that count
        entries[counted.places] = np.arange(len(entries[counted.places]))
        is_counted = entries[errors.sentence] >= 0
        sentences, true, pred, kinds = (field[is_counted] for field in errors)
        entries = entries[sentences]
        groups = np.zeros_like(entries) if counted.groups is None else counted.groups[entries]
        codes, types = Coded(np.concatenate([true, pred]), decided.types or as_list(settings.labels or ())).used()
        amounts = None if counted.amounts is None else counted.amounts[entries]
        cells = Sparse.of([groups, *codes.reshape(2, -1), kinds], amounts)
        return counted.tally(types, {"span_errors": cells.summed()})

    def fetch(self, settings: Settings, batch: SentenceBatch, move: Move[SentenceBatch]) -> SentenceBatch:
        return move(batch, _device.decide_labels(settings, batch.tokens))


def _entities(settings: Settings, chunk: SentenceBatch, decided: Found, rows: range) -> list[Entities]:
    """The true ones, and the predicted ones."""
    true, true_tags, pred, pred_tags = decided.tags
    first = chunk.sentences.first_token(rows.start)
    offsets = first + np.append(0, np.cumsum(chunk.sentences.lengths[rows.start : rows.stop], dtype=np.int64))
    scheme = tags.SCHEMES[settings.spans][0]
    sides = []
    for side, side_tags in ((true, true_tags), (pred, pred_tags)):
        listed = empty((offsets[-1] - first + 1, ENTITY_FIELDS), _INT64)
        count = _kernels.list_entities(side, side_tags, true, true_tags, chunk.hidden, scheme, offsets, listed)
        sides.append(Entities(*listed[:count].T.copy()))
    return sides


def _declared_tags(labels: Keys, names: Mapping[Label, str] | None) -> dict[Label, str]:
    """By their numbers, which a model's configuration in JSON has as text."""
    declared: dict[Any, Any] = dict(enumerate(as_list(labels)))
    if names is not None:
        declared = {int(key) if str(key).isdecimal() else key: tag for key, tag in names.items()}
    if not all(type(key) is int and abs(key) < _MAX_TAG and type(tag) is str for key, tag in declared.items()):
        raise InputError(
            'With spans, labels names the tags. Pass a list such as ["O", "B-PER", "I-PER"], in the order of '
            "their numbers, or the model's id2label."
        )
    return dict(sorted(declared.items()))


def _entity_types(declared: dict[Label, str], scheme: bool | str, ignore: tuple[Label, ...]) -> tuple[Label, ...]:
    types = []
    for key, text in declared.items():
        if key in ignore or text in ignore:
            continue
        tag = tags.read_declared_tag(text, scheme, declared)
        if isinstance(tag, Invalid):
            raise tag.error(f"labels[{key}]")
        if tag.type:
            types.append(tag.type)
    if not types or all(text.startswith("LABEL_") for text in declared.values()):
        raise InputError(f"labels is {quote(declared)}, which names no entity. Pass tags such as B-PER.")
    return tuple(dict.fromkeys(types))


def with_saved_types(settings: Settings, saved_count: int) -> Settings:
    """Release 0.2 took a bare "M" for an entity type even beside "B", so its states have counts for one more."""
    assert settings.tags is not None
    if saved_count == len(settings.labels or ()):
        return settings
    as_typed = {key: "I-M" if text == "M" else text for key, text in settings.tags.items()}
    return replace(settings, labels=_entity_types(as_typed, settings.spans, settings.ignore))


def _coded_tags(
    column: Any, lookup: Lookup, settings: Settings, types: dict[Any, int], *, is_truth: bool
) -> tuple[Any, Lookup]:
    if type(column) is not Coded:
        return column, lookup
    values = column.values or ()
    return column.codes, Lookup(len(values), 0, tags.codes_of(values, settings, types, is_truth))


def _type_codes(found: Found, sentences: Array) -> Array:
    """The numbers of the entity types in these sentences of a chunk."""
    sizes = np.diff(found.sentences[:, EVENTS_END], prepend=0)
    is_theirs = np.repeat(np.isin(np.arange(len(sizes)), sentences), sizes)
    return np.unique(found.events[: len(is_theirs)][is_theirs] // 4)


def _scored_tags(settings: Settings, chunk: SentenceBatch, counted: Array, stop: int) -> list[Any]:
    """The distinct tags of both sides in these sentences, less those of tokens that are left out."""
    if not len(counted):
        return []
    rows = range(counted[0], counted[-1] + 1)
    tokens = chunk.sentences.first_token(rows.start), chunk.sentences.first_token(rows.stop)
    end = chunk.sentences.first_token(stop)
    true, pred = (coded_rows(side, *tokens, end) for side in (chunk.true, chunk.pred))
    is_scored = np.repeat(np.isin(rows, counted), chunk.sentences.lengths[rows.start : rows.stop])
    is_scored &= ~np.asarray(true.is_among(list(tags.ignored_tags(settings))))
    if chunk.hidden is not None:
        is_scored &= rows_of(chunk.hidden, *tokens, end) == 0
    return [tag for side in (true, pred) for tag in to_labels(side.take(is_scored).used()[1])]


def _bad_token(settings: Settings, chunk: SentenceBatch, row: int, stop: int) -> InputError:
    first = chunk.sentences.first_token(row)
    last = chunk.sentences.first_token(row + 1)
    end = chunk.sentences.first_token(stop)
    sides = [chunk.true] if chunk.tokens.width else [chunk.true, chunk.pred]
    labels = [_labels_in(coded_rows(side, first, last, end)) for side in sides]
    hidden = np.zeros(last - first, bool) if chunk.hidden is None else rows_of(chunk.hidden, first, last, end)
    columns = None
    if chunk.tokens.width:
        columns = rows_of(scores.decide(settings, chunk.tokens, first, last).pred, first, last, last)
    ignored = tags.ignored_tags(settings)
    for token in np.flatnonzero(hidden == 0).tolist():
        if tags.codes_of([labels[0][token]], settings, {}, True)[0] == IGNORED_ROW:
            continue
        for name, side in zip(chunk.names, labels, strict=False):
            if side[token] not in ignored and isinstance(tag := tags.tag_of(side[token], settings), Invalid):
                return tag.error(name, chunk.sentences.position(first + token))
        if columns is not None and columns[token] < 0:
            return scores.bad_score(chunk.tokens, first + token)
    return InputError("An ignored value is too large to be told from other tags. Use one such as -100.")


def _labels_in(column: Coded) -> list[Label | Invalid]:
    codes = column.codes.tolist()
    return to_labels(codes if column.values is None else [column.values[code] for code in codes])
