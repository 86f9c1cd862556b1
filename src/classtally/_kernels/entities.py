"""Listing where one side's entities lie, for the kinds of error. `spans.py` has the rules, and counts them."""

from classtally._kernels.reading import read, read_slots
from classtally._kernels.records import BLOCK, ENTITY_FIELDS, OUTSIDE, Column, Int64s, Lookup
from classtally._kernels.runtime.language import i32, i64, inlined, is_present, kernel, part, stack
from classtally._kernels.spans import goes_on, is_well_formed


@inlined
def _is_entity(first_tag: int, last_tag: int, scheme: int) -> bool:
    return last_tag & 7 != OUTSIDE and is_well_formed(first_tag, last_tag, scheme)


@kernel
def list_entities(
    side: Column,
    side_tags: Lookup,
    true: Column,
    true_tags: Lookup,
    hidden: Column,
    scheme: int,
    offsets: Int64s,
    entities: Int64s,
) -> int:
    """Write each one's sentence, first token, end and type to `entities`, and return their number.

    Sentences begin at `offsets`, whose last entry is where the chunk ends. An entity runs on over tokens that are left
    out. `entities` has room for one more than there are tokens.
    """
    tags = stack(i32, BLOCK)
    truth = stack(i32, BLOCK)
    flags = stack(i32, BLOCK)
    stop = offsets[len(offsets) - 1]
    found = 0
    sentence = 0
    first_tag = last_tag = i64(OUTSIDE)
    for start in range(offsets[0], stop, BLOCK):
        count = min(BLOCK, stop - start)
        read_slots(side, side_tags, start, count, stop, tags)
        read_slots(true, true_tags, start, count, stop, truth)
        if is_present(hidden):
            read(hidden, start, count, stop, flags)
        for i in range(count):
            if tags[i] < 0 or truth[i] < 0 or (is_present(hidden) and flags[i]):
                continue
            token = start + i
            tag = i64(tags[i])
            if token >= offsets[sentence + 1] or not goes_on(last_tag, tag):
                found += _is_entity(first_tag, last_tag, scheme)  # or else the next span overwrites it
                while token >= offsets[sentence + 1]:
                    sentence += 1
                first_tag = tag
                entity = part(entities, ENTITY_FIELDS * found, ENTITY_FIELDS)
                entity[0] = sentence
                entity[1] = token
                entity[3] = tag >> 3
            entities[ENTITY_FIELDS * found + 2] = token + 1
            last_tag = tag
    return found + _is_entity(first_tag, last_tag, scheme)
