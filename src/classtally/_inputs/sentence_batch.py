"""Batches of sentences of tags. A row is a sentence, so that no chunk, thread or window cuts an entity in two."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy import ndarray

from classtally._inputs.arrays import Array, as_numbers, on_device, plain, split_mask, widened, zero_if_masked
from classtally._inputs.batch import Batch, as_mask, axis_error, scores_name
from classtally._inputs.coded import LazyColumn
from classtally._inputs.row_options import RowArguments, add_options
from classtally._inputs.scores import as_scores, class_axis_of, classes_last, find_class_axis
from classtally._inputs.sentences import Sentences, as_sentences, listed_sentences, require_same_sentences
from classtally._inputs.taking import take_ragged, take_values
from classtally._kernels.records import Decisions, RowOptions
from classtally._state.settings import Settings
from classtally._support.errors import InputError
from classtally._support.labels import Invalid


@dataclass(slots=True)
class SentenceBatch(Batch):
    """`true`, `pred`, `hidden` and `decided` have an entry a token. `width` is the numbers in an average sentence."""

    COLUMNS: ClassVar[tuple[str, ...]] = ("true", "pred", "hidden")

    sentences: Sentences = field(kw_only=True)
    tokens: Batch = field(kw_only=True)  # the same columns, with a token as a row
    hidden: Any = None  # the tokens that a mask leaves out

    def decisions_of(self, decided: Decisions, start: int, stop: int) -> Decisions:
        return decided  # kernels find a chunk's tokens among all

    def moved(self, columns: dict[str, Any], options: RowOptions, decided: Decisions | None) -> Self:
        tokens = replace(self.tokens, true=columns["true"], pred=columns["pred"], decided=decided)
        return replace(self, options=options, decided=decided, tokens=tokens, **columns)

    def take(self, rows: Array) -> Self:
        lengths = self.sentences.lengths
        offsets, places = take_ragged(self.sentences.first_token(0) + lengths.cumsum() - lengths, lengths, rows)
        tokens = self.tokens.take(places)
        columns = {"true": tokens.true, "pred": tokens.pred, "hidden": take_values(self.hidden, places)}
        taken = self.moved(columns, self.take_options(rows), tokens.decided)
        return replace(
            taken, shape=(len(rows),), size=len(rows), sentences=Sentences(tokens.true, offsets), tokens=tokens
        )


def prepare_labels(
    settings: Settings, y_true: Any, y_pred: Any, axis: int, arguments: RowArguments | None
) -> SentenceBatch:
    if axis != -1:
        raise axis_error()
    return prepare_tags(y_true, y_pred, "y_pred", arguments)


def prepare_tags(y_true: Any, y_pred: Any, name: str, arguments: RowArguments | None) -> SentenceBatch:
    true = plain(y_true)
    pred = plain(y_pred)
    if true is not None and pred is not None and true.ndim > 1 and true.shape == pred.shape:
        return _of_sentences(Sentences(true), Batch(true, pred, true.shape, true.size), [], arguments)
    hidden: list[Array] = []
    sentences = as_sentences(y_true, "y_true", hidden)
    predicted = as_sentences(y_pred, name, hidden)
    require_same_sentences(sentences, predicted, name)
    return _of_sentences(sentences, _tokens(sentences, predicted.tokens), hidden, arguments)


def _tokens(sentences: Sentences, pred: Any) -> Batch:
    shape = tuple(sentences.tokens.shape)
    is_plain = type(sentences.tokens) is ndarray and type(pred) is ndarray
    return Batch(sentences.tokens, pred, shape, math.prod(shape), is_plain=is_plain)


def prepare_scores(
    settings: Settings, y_true: Any, scores: Any, is_logits: bool, axis: int, arguments: RowArguments | None
) -> SentenceBatch:
    name = scores_name(is_logits)
    if settings.tags is None:
        raise InputError(f"The columns of {name} need names. Declare their tags, in order, as labels=[...].")
    width = len(settings.tags)
    hidden: list[Array] = []
    true = plain(y_true)
    sentences = as_sentences(y_true, "y_true", hidden) if true is None or not true.ndim else Sentences(true)
    listed = None if sentences.offsets is None else listed_sentences(scores)
    if listed:
        pred, masked = _joined_scores(listed, name, sentences, width, axis)
        axis = -1
    else:
        pred, masked = _padded_scores(scores, name)
    if masked is not None:
        hidden.append(np.asarray(masked.any(axis=class_axis_of(axis, masked.shape, name))))
    if sentences.offsets is not None and pred.ndim > 2:  # lists beside padded scores
        pred = classes_last(pred, class_axis_of(axis, pred.shape, name))
        require_same_sentences(sentences, Sentences(pred[..., 0]), name)
        pred = pred.reshape(-1, pred.shape[-1])
        axis = -1
    tokens = _tokens(sentences, pred)
    is_last = axis == -1 and pred.shape[:-1] == tokens.shape
    class_axis = len(tokens.shape) if is_last else find_class_axis(tokens.shape, pred.shape, axis, name)
    if class_axis is None or pred.shape[class_axis] != width:
        raise InputError(
            f"{name} has shape {tuple(pred.shape)}, but {width:,} tags are declared. "
            "Pass a score for each token and tag, or check axis=."
        )
    tokens.pred = classes_last(pred, class_axis)
    tokens.width = width
    tokens.class_axis = class_axis
    tokens.is_logits = is_logits
    return _of_sentences(sentences, tokens, hidden, arguments)


def _padded_scores(scores: Any, name: str) -> tuple[Any, Array | None]:
    pred = plain(scores)
    return (pred, None) if pred is not None and pred.dtype.kind in "fV" else as_scores(scores, name)


def _joined_scores(
    listed: list[Any], name: str, sentences: Sentences, width: int, axis: int
) -> tuple[Array, Array | None]:
    """Tokens × tags, and their mask, from a matrix a sentence. `axis` counts as it would for one padded array."""
    matrices = [np.ma.masked_array(*_sentence_scores(each, name)) for each in listed]
    if class_axis_of(axis, (len(listed), 0, 0), name) == 1 and _have_tags_first(matrices, sentences, width):
        matrices = [matrix.T for matrix in matrices]
    for place, matrix in enumerate(matrices):
        if matrix.size and (matrix.shape[-1] != width or axis not in (-1, 1, 2, -2)):
            raise InputError(
                f"{name}[{place}] has shape {matrix.shape}, but {width:,} tags are declared. "
                "Pass tokens × tags for each sentence, or with axis=1 tags × tokens."
            )
    matrices = [matrix.reshape(-1, width) for matrix in matrices]
    joined = np.ma.concatenate(matrices)  # type: ignore[no-untyped-call]
    require_same_sentences(sentences, Sentences(joined, np.cumsum([0, *map(len, matrices)])), name)
    return split_mask(joined)


def _sentence_scores(scores: Any, name: str) -> tuple[Array, Any]:
    matrix, masked = as_numbers(scores, name)
    return as_scores(widened(matrix), name)[0], np.ma.nomask if masked is None else masked


def _have_tags_first(matrices: list[Any], sentences: Sentences, width: int) -> bool:
    """If they don't, axis=1 can only be meant for each matrix."""
    lengths = sentences.lengths.tolist()
    return all(matrix.shape == (width, length) for matrix, length in zip(matrices, lengths, strict=False) if length)


def _of_sentences(
    sentences: Sentences, tokens: Batch, hidden: list[Array], arguments: RowArguments | None
) -> SentenceBatch:
    """`hidden` are tokens."""
    shape = sentences.shape or (1,)
    size = math.prod(shape)
    width = max(1, tokens.size // max(1, size)) * (tokens.width or 1)
    batch = SentenceBatch(tokens.true, tokens.pred, shape, size, width, sentences=sentences, tokens=tokens)
    batch.is_logits = tokens.is_logits
    batch.is_plain = tokens.is_plain
    if arguments is not None:
        mask = _mask_of_sentences(batch, arguments.mask, hidden)
        weights = _amounts(arguments.sample_weight, "sample_weight", sentences, hidden)
        counts = _amounts(arguments.counts, "counts", sentences, hidden)
        add_options(batch, [], RowArguments(weights, counts, mask, arguments.groups, arguments.clusters))
    for flags in hidden:
        batch.hidden = flags if batch.hidden is None else batch.hidden.reshape(flags.shape) | flags
    return batch


def _mask_of_sentences(batch: SentenceBatch, mask: Any, hidden: list[Array]) -> Any:
    """None for a mask with an entry for each token, which joins `hidden` instead."""
    flags = _of_tokens(mask, "mask", batch.sentences)
    if flags is None:
        return mask
    if type(flags) is ndarray:
        flags = as_mask(flags)
    else:
        batch.is_plain = False
    hidden.append(flags == 0)
    return None


def _of_tokens(value: Any, name: str, sentences: Sentences) -> Any:
    """A row option, if it has a number for each token and not for each sentence."""
    if value is None:
        return None
    array = plain(value)
    own = as_sentences(zero_if_masked(value), name, []) if array is None else Sentences(array)
    if own.offsets is None and len(own.tokens.shape) < len(sentences.shape) + 1:
        return None
    if not sentences.shape and tuple(own.tokens.shape) == (1,) != tuple(sentences.tokens.shape):
        return None
    require_same_sentences(sentences, own, name)
    if not isinstance(own.tokens, LazyColumn):
        return own.tokens
    codes, values = own.tokens.read(0, math.prod(own.tokens.shape))
    numbers = codes if values is None else as_numbers(values, name)[0][codes]
    return numbers.reshape(sentences.tokens.shape)


def _amounts(value: Any, name: str, sentences: Sentences, hidden: list[Array]) -> Any:
    """An amount a sentence. An entity has several tokens, so theirs must agree; tokens with 0 are dropped."""
    of_tokens = _of_tokens(value, name, sentences)
    if of_tokens is None:
        return value
    of_tokens = widened(as_numbers(of_tokens, name)[0] if on_device(of_tokens) else of_tokens)
    flat = of_tokens.reshape(-1)
    has_amount = flat != 0
    lengths = sentences.lengths
    owners = np.repeat(np.arange(len(lengths)), lengths)
    amounts = np.zeros(len(lengths), flat.dtype)
    amounts[owners[has_amount][::-1]] = flat[has_amount][::-1]  # backwards, so that each sentence's first stays
    differs = has_amount & (flat != amounts[owners])
    if differs.any():
        token = int(differs.argmax())
        invalid = Invalid(flat[token].item(), "unlike the tokens before it", "Pass one value a sentence")
        raise invalid.error(name, sentences.position(token))
    hidden.append(of_tokens == 0)
    return amounts.reshape(sentences.shape or (1,))
