"""Names of nested values, such as `top[0].label`."""

import re
from collections.abc import Iterator
from typing import Any

_ITEM = re.compile(r"\[([0-9]{1,9})\]")


def prefixes(name: str) -> list[str]:
    """The names of the values around this one, from the outermost, and its own."""
    return [name[: mark.start()] for mark in re.finditer(r"\.|\[[0-9]{1,9}\]", name) if mark.start()] + [name]


def last_item(name: str) -> tuple[str, int] | None:
    """The list and the index, if the name is that of an item."""
    item = re.fullmatch(f"(.+){_ITEM.pattern}", name, re.DOTALL)
    return (item[1], int(item[2])) if item else None


def names_in(value: Any, name: str = "") -> Iterator[str]:
    """The name of each value in a JSON object that is no object itself."""
    for key, inner in value.items():
        if isinstance(inner, dict):
            yield from names_in(inner, f"{name}{key}.")
        else:
            yield name + key


def value_at(record: Any, name: str, fold_case: bool) -> Any:
    """The value of that name, or None. A key may hold dots itself, and one in the name's own case comes first."""
    if not isinstance(record, dict):
        return None
    heads = prefixes(name)[::-1]
    found = [(head, record[head]) for head in heads if head in record]
    if fold_case:
        folded = {head.casefold(): head for head in heads}
        found += [(folded[key.casefold()], value) for key, value in record.items() if key.casefold() in folded]
    for head, value in found:
        rest = name[len(head) :]
        while item := _ITEM.match(rest):
            has_item = isinstance(value, list) and int(item[1]) < len(value)
            value = value[int(item[1])] if has_item else None
            rest = rest[item.end() :]
        if rest:
            value = value_at(value, rest[1:], fold_case)
        if value is not None:
            return value
    return None
