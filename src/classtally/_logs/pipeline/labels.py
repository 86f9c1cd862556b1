"""The one reader of labels. Single labels, sets and tags all come through it, from every format and side."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from classtally._logs.options import LogOptions
from classtally._logs.readers.notes import Notes
from classtally._logs.readers.reading import Reading
from classtally._logs.values.spelling import BLANK, as_text, as_unicode, is_blank, split_labels, split_tags
from classtally._state.coverage import ANSWER_LENGTH
from classtally._support.errors import quote
from classtally._support.labels import Invalid, Label
from classtally._tasks.tags import Tag, tag_of

Rewrite = Callable[[Label], Label | Invalid]

REMEMBERED = 2**16  # distinct values, by each cache
_REMEMBERED_ANSWERS = 2**12
_UNDECLARED = "which is not among the declared labels"
_IF_IN_TEXT = "If the answer is a part of the text, pass --extract"


class Outside(Invalid):
    """An answer that names no class. It counts as a missing one."""

    @property
    def text(self) -> str:
        return as_unicode(as_text(self.value)[:ANSWER_LENGTH])


def _rewrites(options: LogOptions, notes: Notes) -> list[Rewrite]:
    """What the options do to each label once it is spelled, in order. An option that acts on labels belongs here."""

    def rename(label: Label) -> Label | Invalid:
        if label not in options.renames:
            return label
        notes.met.add("renamed label")
        new = options.renames[label]
        return Invalid(label, "which --map makes a missing value", kind="missing") if new is None else new

    rewrites: list[Rewrite] = []
    if options.renames:
        rewrites.append(rename)
    return rewrites


def _last_match(pattern: re.Pattern[str], text: str) -> str:
    """Of the last match that has any text, the first group that has; or without groups, all of it."""
    for found in reversed(pattern.findall(text)):
        answer = found if isinstance(found, str) else next(filter(None, found), "")
        if answer:
            return answer
    return ""


def absent_label(reading: Reading) -> Any:
    """What --absent stands for, read as a cell of the truth would be."""
    options = reading.options
    reader = LabelReader(options, reading.notes, reading.score_width)
    label = reader.for_task()(options.absent)
    if isinstance(label, Invalid):
        raise label.error("--absent")
    if reading.names_classes:
        reader.note_class_name(options.absent, label)
    return label


class LabelReader:
    """Reads the cells of a column of true or predicted labels."""

    def __init__(self, options: LogOptions, notes: Notes, score_width: int | None) -> None:
        self._options = options
        self._settings = options.settings
        self._score_width = score_width
        self._spelling = options.spelling
        self._notes = notes
        self._rewrites = _rewrites(options, notes)
        self._ignored = {options.spelling.label(label): label for label in self._settings.ignore}
        self._remembered_tag = lru_cache(REMEMBERED, typed=True)(self._tag)

    @property
    def passes_integers(self) -> bool:
        """Whether a column of integers holds its labels as it is."""
        is_checked = self._settings.labels is not None or not self._settings.task.has_one_label
        return not (is_checked or self._rewrites or self._spelling.literal)

    def for_task(self) -> Callable[[Any], Any]:
        """The function that reads one cell."""
        if self._settings.task.has_one_label:
            return self._single_label
        return self._tags if self._settings.task.has_sentences else self._label_set

    def for_answers(self) -> Callable[[Any], Any]:
        """The function that reads one prediction, which may be free text."""
        read = self.for_task()
        pattern = self._options.pattern

        def read_answer(cell: Any) -> Any:
            label = read(cell)
            is_outside = isinstance(label, Invalid) and label.kind in ("undeclared", "too long")
            if is_outside and self._settings.labels is not None:
                remedy = "" if pattern or not isinstance(cell, str) else _IF_IN_TEXT
                return Outside(cell, _UNDECLARED, remedy, "missing")
            return label

        if pattern is None:
            return read_answer
        remembered = lru_cache(_REMEMBERED_ANSWERS)(read_answer)

        def extract_answer(cell: Any) -> Any:
            if not isinstance(cell, str):
                is_text = not (isinstance(cell, list | tuple | dict) or is_blank(cell))
                return extract_answer(as_unicode(as_text(cell))) if is_text else read(cell)
            if answer := _last_match(pattern, cell):
                return remembered(answer) if len(answer) <= ANSWER_LENGTH else read_answer(answer)
            return read(cell) if is_blank(cell) else Outside(cell, "in which --extract finds no answer", kind="missing")

        return extract_answer

    def note_class_name(self, cell: Any, label: Any) -> None:
        """For a cell of the truth that has become this label. Two names for a class show that it has no single one."""
        names = self._notes.class_names.get(label)
        if names is not None and len(names) < 2:
            names.add(str(self._rewritten(self._spelling.label(cell))))

    def _rewritten(self, label: Label | Invalid) -> Label | Invalid:
        for rewrite in self._rewrites:
            if not isinstance(label, Invalid):
                label = rewrite(label)
        return label

    def _single_label(self, cell: Any) -> Label | Invalid:
        label = self._rewritten(self._spelling.label(cell))
        if isinstance(label, Invalid):
            return label
        if label in self._ignored:
            return self._ignored[label]
        if self._options.is_one_against_rest:
            return int(label == self._options.positive)
        if self._settings.axis is None or label in self._settings.axis:
            return label
        if not (self._options.score_columns and isinstance(self._settings.labels, range)):
            return Invalid(cell, _UNDECLARED, kind="undeclared")
        return self._unscored_label(cell, label)

    def _unscored_label(self, cell: Any, label: Label) -> Label | Invalid:
        """For a label that is not the number of a score."""
        if label in ("false", "true"):
            return int(label == "true")
        if self._score_width and self._score_width > 2:
            reason = f"but the scores are for the labels 0 to {self._score_width - 1}"
            remedy = "Name the classes in the order of their scores with --labels, or number them, as in --map cat=0"
        else:
            reason = "but scores are for the label 1 against 0"
            remedy = "Name the positive label with --pos-label"
        return Invalid(cell, reason, remedy, "other kind")

    def _label_set(self, cell: Any) -> tuple[Label, ...] | Invalid:
        members = self._members(cell)
        if isinstance(members, Invalid):
            return members
        spelled = [self._spelling.label(member) for member in members]
        if kinds := {label.kind for label in spelled if isinstance(label, Invalid)}:
            kind = "too long" if "too long" in kinds else "invalid"
            return Invalid(cell, "which holds something that is not a label", kind=kind)
        if set(spelled) <= {0, 1} and len(set(spelled)) < len(spelled):
            return Invalid(cell, "which looks like indicators. List the labels that apply instead")
        # A label that is rewritten to a missing value leaves the set.
        labels = tuple(label for label in map(self._rewritten, spelled) if not isinstance(label, Invalid))
        axis = self._settings.axis
        if axis is not None and not all(label in axis or label in self._settings.ignore for label in labels):
            return Invalid(cell, "which holds a label that is not declared", kind="undeclared")
        return labels

    def _members(self, cell: Any) -> list[Any] | tuple[Any, ...] | Invalid:
        if isinstance(cell, str):
            members = split_labels(cell, self._options.label_separator)
            if members is None:
                return Invalid(cell, "which is not a list that can be read. Write it as JSON, or as a|b")
            return members
        if is_blank(cell):
            return Invalid(cell, f"{BLANK}. Write an empty list for a row with no labels", kind="missing")
        return cell if isinstance(cell, list | tuple) else [cell]

    def _tags(self, cell: Any) -> tuple[Label, ...] | Invalid:
        if is_blank(cell):
            return Invalid(cell, BLANK, kind="missing")
        members = split_tags(cell, self._options.label_separator) if isinstance(cell, str) else cell
        if not isinstance(members, list | tuple) or any(isinstance(tag, list | dict) for tag in members):
            return Invalid(cell, "which is not a list of tags")
        tags: Any = tuple(map(self._remembered_tag, members))
        for number, tag in enumerate(tags, 1):
            if isinstance(tag, Invalid):
                reason = f"whose tag {number} is {quote(tag.value)}, {tag.reason}"
                return Invalid(cell, reason, tag.remedy, "too long" if tag.kind == "too long" else "other kind")
        self._notes.met.add("one tag" if len(tags) == 1 else "several tags")
        return tags

    def _tag(self, member: Any) -> Label | Invalid:
        label = self._rewritten(self._spelling.label(member))
        if label in self._ignored:
            return self._ignored[label]
        if self._options.ignore_case and isinstance(label, str):  # a tag's prefix is a capital
            label = label.upper()
        tag = tag_of(label, self._settings)
        if isinstance(tag, Tag):
            return label
        if not isinstance(label, int) or self._settings.tags is not None:
            return tag
        if label == -100:
            return Invalid(label, tag.reason, "To drop padding, pass --ignore=-100")
        return Invalid(label, tag.reason, "Name the tags with --map, as in --map 0=O")
