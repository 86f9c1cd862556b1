"""What kernels take. Their annotations say how each argument is unpacked; None stands for one that is absent."""

from typing import Annotated, Any, NamedTuple

import numpy as np

# Numbers of any type, shape and strides, read in C order. One with fewer rows than the batch covers only the
# chunk that is being counted, and ends where that does.
Column = Annotated[Any, "column"]
# C-contiguous arrays of one type, seen as flat. None is seen as empty.
Bytes = Annotated[Any, "uint8"]
Int32s = Annotated[Any, "int32"]
Int64s = Annotated[Any, "int64"]
Floats = Annotated[Any, "float64"]

BFLOAT16 = np.dtype("V2")  # NumPy has none, so its bits travel as this
LIMIT = 2**31 - 1  # kernels read labels as int32, and whatever isn't an integer within ±LIMIT as ±LIMIT
SMALL = 2**30  # integers within ±SMALL can be looked up as they are; others are given codes first

UNKNOWN, IGNORED_ROW = -1, -2  # in place of a slot
TP, FP, FN, UNSCORED = range(4)  # the fields of "classes". Only multilabel states have the last.
TN, INVALID = 4, 5  # what else a multilabel cell may be
ROWS, IGNORED, SKIPPED, WEIGHTLESS = range(4)  # the fields of "totals"
LOG_LOSS, SQUARED_ERROR = range(2)  # the fields of "losses"
EPSILON = 2.0**-52  # log loss keeps probabilities this far from 0 and 1, as scikit-learn does
LARGEST_GAP = 1e39  # between two logits. A wider one, which no float32 reaches, counts as infinite
# A tag is 8 times the number of its entity type, plus its prefix. A bare type has none.
OUTSIDE, BEGIN, INSIDE, END, SINGLE, LAST, UNIT, BARE = range(8)
LENIENT, MUST_BEGIN, MUST_END = range(3)  # what a scheme asks of a span
# What is found in each sentence: where its events end; its tokens, or -1 for a bad one; and how many are right or
# ignored, and of its true spans ill-formed. An event is 4 times the number of a type, plus a field of "classes".
SENTENCE_FIELDS = 5
EVENTS_END, TOKEN_COUNT, RIGHT_COUNT, IGNORED_COUNT, ILL_FORMED_COUNT = range(SENTENCE_FIELDS)
ENTITY_FIELDS = 4  # an entity's sentence, first token, end and type
BUCKET_BITS = 6  # clusters are hashed into 64 buckets. Saved states depend on it.
HASH_FIELDS = 4  # an entry of a hash table: two words of coordinates, the amount, and its carry
BLOCK = 512  # kernels read, check and add this many rows at a time
BUFFER_COPIES = 4
STRING_FIELDS = 4  # an entry of a table of strings
TEXT_PADDING = 128  # spare bytes after a chunk of text, so that no vector reaches beyond its buffer
NO_BYTE = 0xFF  # in place of a quote. No valid UTF-8 holds it.

# The guide to a histogram's edges is indexed by the exponent and first eight bits of the distance to 0 or 1.
GUIDE_SHIFT = 44
GUIDE_FIRST = (1023 - 56) << 8  # distances below 2⁻⁵⁶ share the first entry
GUIDE_SIZE = (55 << 8) + 1  # up to a distance of one half


class Lookup(NamedTuple):
    """The slot of each code: `slots[code - low]`, or without `slots` the code itself."""

    size: int
    low: int = 0
    slots: Int32s = None
    special: Int32s = None  # pairs of a code and its slot, for ignored values, which often lie far from the rest


class Lookups(NamedTuple):
    true: Lookup
    pred: Lookup  # for scores and indicators, the code is the number of the column
    other: Lookup
    groups: Lookup
    columns: Int32s  # the slot of every column, where each is added to


class RowOptions(NamedTuple):
    mask: Column = None
    weights: Column = None
    counts: Column = None
    groups: Column = None


class Decisions(NamedTuple):
    """What a chunk of scores or indicators says."""

    pred: Column  # each row's predicted column, or -1 for a bad score; multilabel: each cell's field
    hits: Int32s = None  # the first of `top_k` that each row hits
    bins: Int32s = None  # columns × rows: twice the bin, plus 1 if it is true. A last column is each row's highest.
    probabilities: Floats = None  # laid out like `bins`
    losses: Floats = None  # fields × rows


class Accumulators(NamedTuple):
    """One table: integers, or floats with the rounding error that they carry, or a hash table of either."""

    counts: Int64s = None
    sums: Floats = None
    carry: Floats = None
    hashed: Int64s = None  # its last word is the number of entries that it can still take


class Target(NamedTuple):
    """A state's tables, for kernels to add to."""

    labels: int  # the room on the label axis
    weighted: int
    largest_amount: float
    rows_left: Int64s  # before a counter could overflow
    totals: Int64s
    classes: Accumulators
    sparse: Accumulators  # "pairs", "joint" or "samples"
    ranks: Accumulators
    bins: Accumulators
    bin_sums: Accumulators
    losses: Accumulators
    confidence: Accumulators
    confidence_sums: Accumulators
    tokens: Accumulators
    matches: Accumulators
    rank_count: int
    bin_count: int
    buffer: Int32s  # for a large batch, in which frequent cells are worth counting close to the core first
    buffers_pairs: int  # or else TP, FP and FN


class Strings(NamedTuple):
    """Distinct byte strings. The one with the code `i` is `text[offsets[i]:offsets[i + 1]]`."""

    table: Int64s  # open addressing. Its last word is the number of strings.
    text: Bytes
    offsets: Int64s


class Paths(NamedTuple):
    """The ways to the wanted fields of a JSON line, as a tree of numbered nodes. -1 is a value that leads to none."""

    keys: Strings  # each key that has been met, as it is written
    children: Int32s  # keys × nodes: where that key leads from that node
    items: Int32s  # triples of a node, an index into a list, and where that leads
    wanted: int  # the nodes below this number are wanted
    nodes: int  # the last is the whole line
