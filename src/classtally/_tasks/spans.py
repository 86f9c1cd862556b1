"""Entities in sentences of tags. A row is a sentence, so that no chunk, thread or window cuts an entity in two."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy import empty, ndarray

from classtally import _device, _kernels
from classtally._inputs.arrays import Array, as_numbers, on_device, plain, widened
from classtally._inputs.batch import Batch, as_mask, coded_rows, read_labels, rows_of
from classtally._inputs.coded import Coded, LazyColumn
from classtally._inputs.row_options import Given, add_options
from classtally._inputs.scores import as_scores, classes_last, find_class_axis
from classtally._inputs.sentences import Sentences, as_sentences, listed_sentences, require_same_sentences
from classtally._kernels.records import EVENTS_END, SENTENCE_FIELDS, TOKEN_COUNT, Lookup, Lookups
from classtally._state.axis import as_list
from classtally._state.settings import Settings
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._state.task import TableSpec
from classtally._support.errors import InputError, quote
from classtally._support.labels import Invalid, judge_all
from classtally._tasks import scores, tags, validation
from classtally._tasks.base import CountingTask, require_last_axis
from classtally._tasks.binding import NOTHING, bind, group_codes

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)
_MAX_TAG = 2**16


class Found(NamedTuple):
    """What `find_spans` says of a chunk."""

    sentences: Array
    events: Array
    types: Any  # by their numbers in the events; None for the declared ones


class Spans(CountingTask):
    name = "spans"
    saved_as: tuple[str, ...] = ("spans",)
    has_one_label = has_true_negatives = False
    decides_cells = True

    def tables(self, settings: Settings) -> dict[str, TableSpec]:
        # "matches" has the tokens that are wrong and right.
        return {"classes": TableSpec(1, (3,)), "tokens": TableSpec(0, (3,), "rows"), "matches": TableSpec(0, (2,))}

    def settle(self, settings: Settings) -> Settings:
        scheme = settings.spans.lower() if isinstance(settings.spans, str) else settings.spans
        if scheme not in tags.SCHEMES:
            raise InputError(f'spans is {quote(scheme)}. Pass True, or to be strict "iob2", "iobes" or "bilou".')
        if settings.confusion or settings.needs_scores or settings.threshold != 0.5:
            raise InputError(
                "confusion, threshold, top_k, bins and loss are for single tokens, so they don't go with spans. "
                "Count those in a second accumulator."
            )
        if settings.labels is None:
            return replace(settings, spans=scheme)
        declared: Any = dict(enumerate(as_list(settings.labels)))
        if settings.names is not None:  # a model's configuration in JSON has its numbers as text
            declared = {int(key) if str(key).isdecimal() else key: tag for key, tag in settings.names.items()}
        if not all(type(key) is int and abs(key) < _MAX_TAG and type(tag) is str for key, tag in declared.items()):
            raise InputError(
                'With spans, labels names the tags. Pass a list such as ["O", "B-PER", "I-PER"], in the order of '
                "their numbers, or the model's id2label."
            )
        declared, types = dict(sorted(declared.items())), dict[Any, None]()
        for key, text in declared.items():
            if key not in settings.ignore and text not in settings.ignore:
                if isinstance(tag := tags.read_tag(text, scheme), Invalid):
                    raise tag.error(f"labels[{key}]")
                types[tag.type] = None
        if all(text.startswith("LABEL_") for text in declared.values()) or not (named := tuple(filter(None, types))):
            raise InputError(f"labels is {quote(declared)}, which names no entity. Pass tags such as B-PER.")
        return replace(settings, spans=scheme, labels=named, names=None, tags=declared)

    def prepare_labels(self, settings: Settings, y_true: Any, y_pred: Any, axis: Any, given: Given | None) -> Batch:
        require_last_axis(axis)
        return self.prepare_tags(y_true, y_pred, "y_pred", given)

    def prepare_tags(self, y_true: Any, y_pred: Any, name: str, given: Given | None) -> Batch:
        true, pred = plain(y_true), plain(y_pred)
        if true is not None and pred is not None and true.ndim > 1 and true.shape == pred.shape:
            return _batch(Sentences(true), Batch(true, pred, true.shape, true.size), [], given)
        hidden: list[Array] = []
        sentences, other = as_sentences(y_true, "y_true", hidden), as_sentences(y_pred, name, hidden)
        require_same_sentences(sentences, other, name)
        shape = tuple(sentences.tokens.shape)
        is_plain = type(sentences.tokens) is ndarray is type(other.tokens)
        tokens = Batch(sentences.tokens, other.tokens, shape, math.prod(shape), is_plain=is_plain)
        return _batch(sentences, tokens, hidden, given)

    def prepare_scores(
        self, settings: Settings, y_true: Any, scores: Any, is_logits: bool, axis: Any, given: Given | None
    ) -> Batch:
        name, hidden = "logits" if is_logits else "probabilities", list[Array]()
        if settings.tags is None:
            raise InputError(f"The columns of {name} need names. Declare their tags, in order, as labels=[...].")
        true: Any = plain(y_true)
        sentences = as_sentences(y_true, "y_true", hidden) if true is None or not true.ndim else Sentences(true)
        pred: Any = plain(scores)
        if pred is None and sentences.offsets is not None and (rows := listed_sentences(scores)):
            each = [widened(as_scores(row, name)[0]).reshape(-1, len(settings.tags)) for row in rows]
            pred, offsets = np.concatenate(each), np.cumsum([0, *map(len, each)])
            require_same_sentences(sentences, Sentences(pred, offsets), name)
        elif pred is None or pred.dtype.kind not in "fV":
            pred = as_scores(scores, name)[0]
        shape = tuple(sentences.tokens.shape)
        if sentences.offsets is not None and pred.ndim > 2:  # lists beside padded scores
            pred, axis = classes_last(pred, axis % pred.ndim), -1
            require_same_sentences(sentences, Sentences(pred[..., 0]), name)
            pred = pred.reshape(-1, pred.shape[-1])
        class_axis = (
            len(shape) if axis == -1 and pred.shape[:-1] == shape else find_class_axis(shape, pred.shape, axis, name)
        )
        if class_axis is None or pred.shape[class_axis] != len(settings.tags):
            raise InputError(
                f"{name} has shape {tuple(pred.shape)}, but {len(settings.tags):,} tags are declared. "
                "Pass a score for each token and tag, or check axis=."
            )
        is_plain = type(sentences.tokens) is ndarray is type(pred)
        pred, width = classes_last(pred, class_axis), len(settings.tags)
        tokens = Batch(sentences.tokens, pred, shape, math.prod(shape), width, is_logits, class_axis, is_plain)
        return _batch(sentences, tokens, hidden, given)

    def read(self, settings: Settings, batch: Batch, start: int, stop: int) -> Batch:
        chunk, first, last = batch.chunk(start, stop), *map(batch.sentences.first_token, (start, stop))
        chunk.true, chunk.pred = (read_labels(side, first, last) for side in (batch.true, batch.pred))
        return chunk

    def decide(self, settings: Settings, chunk: Batch, start: int, stop: int) -> Any:
        sentences, tokens, true, pred, types = chunk.sentences, chunk.tokens, chunk.true, chunk.pred, None
        first, last = sentences.first_token(start), sentences.first_token(stop)
        true_tags, pred_tags, column_tags = tags.integer_lookups(settings)
        if tokens.decided is not None:
            pred, pred_tags = tokens.decided.pred, column_tags
        elif tokens.width:
            pred, pred_tags = scores.decide(settings, tokens, first, last).pred, column_tags
        if type(true) is Coded or type(pred) is Coded:
            numbered = tags.declared_types(settings)
            true, true_tags = _coded_tags(true, true_tags, settings, numbered, True)
            pred, pred_tags = _coded_tags(pred, pred_tags, settings, numbered, False)
            types = list(numbered)
        offsets = None if sentences.offsets is None else sentences.offsets[start : stop + 1]
        found = empty((stop - start, SENTENCE_FIELDS), _INT64), empty(2 * (last - first + 1), _INT32)
        scheme = tags.SCHEMES[settings.spans][0]
        _kernels.find_spans(true, pred, chunk.hidden, true_tags, pred_tags, scheme, offsets, first, last, *found)
        return Found(*found, types)

    def count(self, state: State, chunk: Batch, decided: Any, first: int, stop: int, is_atomic: bool) -> int:
        binding, options, (sentences, events, types) = state.binding or bind(state), chunk.options, decided
        lookups = binding.lookups.get((0, chunk.group_names)) if chunk.is_plain else None
        if lookups is None:
            slots = state.labels.locate(types or state.settings.labels or ()).astype(np.int32)
            options, groups = group_codes(state, chunk, first, stop)
            lookups = Lookups(NOTHING, NOTHING, NOTHING, groups, slots)
            if chunk.is_plain and options is chunk.options:
                binding.lookups[0, chunk.group_names] = lookups
        if options.counts is not None:
            times: Any = validation.multiplicity(chunk, first, stop)
            state.require_room_for_tokens(float(times.astype(float) @ chunk.sentences.lengths[first:stop]))
        return _kernels.count_spans(binding.target, lookups, options, sentences, events, first, stop, is_atomic)

    def validate(self, settings: Settings, chunk: Batch, decided: Any, first: int, last: int, stop: int) -> Tally:
        rows, (sentences, events, types) = validation.counted_rows(chunk, first, last, None), decided
        own = rows - (stop - len(sentences))
        if (is_bad := sentences[own, TOKEN_COUNT] < 0).any():
            raise _bad_token(settings, chunk, int(rows[is_bad.argmax()]), stop)
        needed = validation.needs_of(chunk, rows, first, last, stop)
        if settings.labels is None and types:
            sizes = np.diff(sentences[:, EVENTS_END], prepend=0)
            is_counted = np.repeat(np.isin(np.arange(len(sizes)), own), sizes)
            needed.labels = sorted(types[code] for code in np.unique(events[: len(is_counted)][is_counted] >> 2))
        return needed

    def ignored_rows(self, settings: Settings, batch: Batch, start: int, stop: int) -> None:
        return None

    def fetch(self, settings: Settings, batch: Batch, move: Any) -> Batch:
        tokens = replace(batch.tokens, options=batch.options, hidden=batch.hidden, group_names=batch.group_names)
        return with_tokens(batch, move(tokens, _device.decide_labels(settings, tokens)))


def with_tokens(batch: Batch, tokens: Batch) -> Batch:
    """The batch after its tokens have been moved, and its options with them."""
    pred = tokens.pred if tokens.decided is None else tokens.decided.pred
    return replace(batch, true=tokens.true, pred=pred, hidden=tokens.hidden, options=tokens.options, tokens=tokens)


def _coded_tags(column: Any, lookup: Lookup, settings: Settings, types: dict[Any, int], is_truth: bool) -> Any:
    if type(column) is not Coded:
        return column, lookup
    return column.codes, Lookup(
        len(column.values or ()), 0, tags.codes_of(column.values or (), settings, types, is_truth)
    )


def _batch(sentences: Sentences, tokens: Batch, hidden: list[Array], given: Given | None) -> Batch:
    shape = sentences.shape or (1,)
    size = math.prod(shape)
    batch = Batch(tokens.true, tokens.pred, shape, size, max(1, tokens.size // max(1, size)) * (tokens.width or 1))
    batch.is_plain, batch.is_logits, batch.tokens, batch.sentences = (
        tokens.is_plain,
        tokens.is_logits,
        tokens,
        sentences,
    )
    if given is not None:
        weights, counts, mask, groups, clusters = given
        if (flags := _of_tokens(mask, "mask", sentences)) is not None:
            hidden, mask = [*hidden, (as_mask(flags) if type(flags) is ndarray else flags) == 0], None
            batch.is_plain &= type(flags) is ndarray
        weights, counts = (
            _of_sentences(value, name, sentences, hidden)
            for value, name in ((weights, "sample_weight"), (counts, "counts"))
        )
        add_options(batch, [], (weights, counts, mask, groups, clusters))
    for flags in hidden:
        batch.hidden = flags if batch.hidden is None else batch.hidden | flags
    return batch


def _of_tokens(value: Any, name: str, sentences: Sentences) -> Any:
    """A row option, if it has a number for each token and not for each sentence."""
    if value is None:
        return None
    own = as_sentences(value, name, []) if (array := plain(value)) is None else Sentences(array)
    if own.offsets is None and len(own.tokens.shape) < len(sentences.shape) + 1:
        return None
    if not sentences.shape and tuple(own.tokens.shape) == (1,) != tuple(sentences.tokens.shape):
        return None
    require_same_sentences(sentences, own, name)
    if not isinstance(own.tokens, LazyColumn):
        return own.tokens
    codes, values = own.tokens.read(0, math.prod(own.tokens.shape))
    return (codes if values is None else as_numbers(values, name)[0][codes]).reshape(sentences.tokens.shape)


def _of_sentences(value: Any, name: str, sentences: Sentences, hidden: list[Array]) -> Any:
    """An entity has several tokens, so it has an amount only if they agree. Tokens with 0 are dropped."""
    if (amounts := _of_tokens(value, name, sentences)) is None:
        return value
    amounts, lengths = widened(as_numbers(amounts, name)[0] if on_device(amounts) else amounts), sentences.lengths
    rows, flat = np.repeat(np.arange(len(lengths)), lengths), amounts.reshape(-1)
    own = np.zeros(len(lengths), flat.dtype)
    own[rows[flat != 0][::-1]] = flat[flat != 0][::-1]
    if (differs := (flat != 0) & (flat != own[rows])).any():
        invalid = Invalid(flat[differs.argmax()].item(), "unlike the tokens before it", "Pass one value a sentence")
        raise invalid.error(name, sentences.position(int(differs.argmax())))
    hidden.append(amounts == 0)
    return own.reshape(sentences.shape or (1,))


def _bad_token(settings: Settings, chunk: Batch, row: int, stop: int) -> InputError:
    first, last, end = map(chunk.sentences.first_token, (row, row + 1, stop))
    sides = [
        coded_rows(side, first, last, end)
        for side in ([chunk.true] if chunk.tokens.width else [chunk.true, chunk.pred])
    ]
    labels = [
        judge_all([code if values is None else values[code] for code in codes.tolist()]) for codes, values in sides
    ]
    hidden = np.zeros(last - first, bool) if chunk.hidden is None else rows_of(chunk.hidden, first, last, end)
    columns, ignored = None, tags.ignored_tags(settings)
    if chunk.tokens.width:
        decided = chunk.tokens.decided or scores.decide(settings, chunk.tokens, first, last)
        columns = rows_of(decided.pred, first, last, last)
    for token in np.flatnonzero(hidden == 0).tolist():
        if tags.codes_of([labels[0][token]], settings, {}, True)[0] < -1:
            continue
        for name, side in zip(chunk.names, labels, strict=False):
            if side[token] not in ignored and isinstance(tag := tags.tag_of(side[token], settings), Invalid):
                return tag.error(name, chunk.sentences.position(first + token))
        if columns is not None and columns[token] < 0:
            return scores.bad_score(chunk.tokens, first + token)
    return InputError("An ignored value is too large to be told from other tags. Use one such as -100.")
