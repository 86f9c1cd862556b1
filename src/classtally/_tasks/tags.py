"""What a tag such as "B-PER" says: where its token stands in an entity, and the entity's type."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from classtally._kernels.records import (
    BARE,
    BEGIN,
    END,
    IGNORED_ROW,
    INSIDE,
    LAST,
    LENIENT,
    MUST_BEGIN,
    MUST_END,
    OUTSIDE,
    SINGLE,
    SMALL,
    UNIT,
    UNKNOWN,
    Lookup,
)
from classtally._state.settings import Settings
from classtally._support.errors import ClasstallyWarning, quote
from classtally._support.labels import FILLER, Invalid, Label
from classtally._support.terms import or_flag

SCHEMES: dict[bool | str, tuple[int, str]] = {
    True: (LENIENT, "BIESLUM"),
    "iob2": (MUST_BEGIN, "BI"),
    "iobes": (MUST_END, "BIES"),
    "bilou": (MUST_END, "BILU"),
}
UNTYPED = "_"
_UNKNOWN_TAG = "-"  # spaCy's, for a token that nobody tagged
_PREFIXES = {"B": BEGIN, "I": INSIDE, "M": INSIDE, "E": END, "S": SINGLE, "L": LAST, "U": UNIT}
_NO_TAG = 8 + OUTSIDE  # an ignored value that is predicted: outside every entity, and yet not "O"


class Tag(NamedTuple):
    prefix: int
    type: str | None


@functools.lru_cache(maxsize=4096)
def read_tag(text: str, scheme: bool | str) -> Tag | Invalid:
    if text == "O":
        return Tag(OUTSIDE, None)
    letter, _, rest = text.partition("-")
    if letter in _PREFIXES and letter in SCHEMES[scheme][1]:
        return Tag(_PREFIXES[letter], rest or UNTYPED)
    if scheme is True:
        return Tag(BARE, text) if text.strip() else Invalid(text, "which is no tag", 'Outside entities, write "O"')
    prefixes = ", ".join(f"{letter}-" for letter in SCHEMES[scheme][1])
    return Invalid(text, f"but {scheme} has only O and the prefixes {prefixes}", "Name the scheme that the tags follow")


def read_declared_tag(text: str, scheme: bool | str, declared: Mapping[Label, str]) -> Tag | Invalid:
    """A bare "M" is the middle of a word only where a bare "B" is declared too. Else it is a type, as beside "F"."""
    if text == "M" and scheme is True and "B" not in declared.values():
        return Tag(BARE, text)
    return read_tag(text, scheme)


def tag_of(value: Any, settings: Settings) -> Tag | Invalid:
    """For a label of either side that isn't ignored."""
    if isinstance(value, Invalid):
        return value
    if (tags := settings.tags) is None:
        if isinstance(value, str):
            return read_tag(value, settings.spans)
        remedy = "Declare the tags as labels=[...], in the order of their numbers, or as labels=id2label"
        return Invalid(value, "a tag with no name", "To drop padding, pass ignore=-100" if value == -100 else remedy)
    if value in tags or value in tags.values():
        return read_declared_tag(tags.get(value, value), settings.spans, tags)
    remedy = "To drop padding, pass ignore=-100" if value == -100 else "Add it to labels"
    return Invalid(value, f"which is not among the {len(tags):,} declared tags", remedy)


@functools.lru_cache(maxsize=16)
def ignored_tags(settings: Settings) -> frozenset[Any]:
    """A declared tag is ignored both as its number and as its text."""
    declared = settings.tags or {}
    ignored = set(settings.ignore)
    if _UNKNOWN_TAG not in declared.values():
        ignored.add(_UNKNOWN_TAG)
    return frozenset(ignored).union(*(pair for pair in declared.items() if not ignored.isdisjoint(pair)))


def codes_of(values: Sequence[Any], settings: Settings, types: dict[Any, int], is_truth: bool) -> Any:
    """Each value as kernels take a tag. New types are numbered in `types`."""
    codes = np.full(len(values), UNKNOWN, np.int32)
    ignored = ignored_tags(settings)
    for place, value in enumerate(values):
        if value in ignored:
            codes[place] = IGNORED_ROW if is_truth else _NO_TAG
        elif isinstance(tag := tag_of(value, settings), Tag):
            codes[place] = OUTSIDE if tag.prefix == OUTSIDE else 8 * types.setdefault(tag.type, len(types)) + tag.prefix
    return codes


def bare_tag_warnings(values: Iterable[Any], settings: Settings) -> set[ClasstallyWarning]:
    """For tags without a prefix among tags with one. Reports warn of those that are spelled like padding."""
    ignored = ignored_tags(settings)
    found = [tag for value in values if value not in ignored and isinstance(tag := tag_of(value, settings), Tag)]
    if all(tag.prefix in (BARE, OUTSIDE) for tag in found):
        return set()
    return {
        ClasstallyWarning(
            "bare tags",
            f"The tag {quote(tag.type)} has no prefix, unlike others, and is counted as an entity. If it marks "
            f"tokens that aren't scored, pass ignore={quote(tag.type)}{or_flag('--ignore')}.",
        )
        for tag in found
        if tag.prefix == BARE and not FILLER.fullmatch(str(tag.type))
    }


def declared_types(settings: Settings) -> dict[Any, int]:
    return {name: place for place, name in enumerate(settings.labels or ())}


@functools.lru_cache(maxsize=16)
def integer_lookups(settings: Settings) -> tuple[Lookup, Lookup, Lookup]:
    """From the numbers of declared tags to codes: for the truth, for predicted labels, and for predicted columns."""
    keys: list[Any] = list(settings.tags or ())
    numbers = range(min(keys, default=0), max(keys, default=-1) + 1)
    far = [label for label in settings.ignore if isinstance(label, int) and abs(label) < SMALL]

    def lookup(values: Sequence[Any], low: int, is_truth: bool, special: Sequence[int]) -> Lookup:
        pairs = np.array([(label, IGNORED_ROW if is_truth else _NO_TAG) for label in special], np.int32)
        return Lookup(len(values), low, codes_of(values, settings, declared_types(settings), is_truth), pairs)

    return (
        lookup(numbers, numbers.start, True, far),
        lookup(numbers, numbers.start, False, far),
        lookup(keys, 0, False, ()),
    )
