"""The table of reading options, behind the command's flags and the keywords of `score_files` and `score_table`.

To add an option, add a row here, use it in one place, and give it an example in tests/laws/reading_examples.py. For
an option that acts on labels, that place is `_rewrites` in pipeline/labels.py.
"""

# ruff: noqa: RUF009, as `option` makes a dataclass field

import codecs
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal

from classtally._api.accumulator import Accumulator
from classtally._logs.options.arguments import is_encoding, listed
from classtally._logs.options.row import Conflict, Flag, Meaning, Section, Unused, option
from classtally._logs.options.wanted import USUAL_NAMES, plain_name
from classtally._logs.values.spelling import as_text
from classtally._logs.values.times import UNITS, duration_text
from classtally._support.errors import quote, quote_some
from classtally._support.files import PathLike, is_url

if TYPE_CHECKING:
    from classtally._logs.options.log_options import LogOptions

_READERS = ("score", "compare", "diff", "watch", "find")

# By the values of --input-format, the formats as `Notes.met` names them.
INPUT_FORMATS = {
    "csv": "csv",
    "tsv": "csv",
    "jsonl": "jsonl",
    "conll": "conll",
    "conllu": "conll",
    "lines": "lines",
    "parquet": "parquet",
    "arrow": "arrow",
}

STATE = Section(("score", "compare", "watch"))
COLUMNS = Section(_READERS, "columns", "Names match in any case. A nested field is a.b, and an item a[0].")
SLICES = Section(_READERS, "slices")
READING = Section(_READERS, "reading")
SCORES = Section(_READERS, "scores")
TRUTH_FILE = Section(("score", "compare", "diff", "find"), "the truth in another file")
WORKERS = Section(("score", "compare", "diff"))
LIMITS = Section((*_READERS, "merge"))
SECTIONS = (STATE, COLUMNS, SCORES, SLICES, READING, TRUTH_FILE, WORKERS, LIMITS)

BINS_NEED_SCORES = "--bins is for scores. Pass --score or --logits too."

# The conflicts that belong to several rows.
_NEEDS_TIMES = Conflict(
    "--time-unit and --time-format say how times are read. Pass --time and --every too.",
    when=lambda options: (
        (options.time_unit or (options.time_format and not options.latest)) and not options.reads_times
    ),
    order=9,
)
_NEEDS_BOTH_SIDES = Conflict(
    "--true-file and --pred-file go together. Pass both; or to join --true-file to logs by a key, pass --on.",
    when=lambda options: (options.true_file is not None) != bool(listed(options.pred_file) or options.on),
    order=1,
)


def _unusual_names(argument: Any, role: str) -> list[str] | str | None:
    """Whichever usual name a shard has, it means the same."""
    names = listed(argument)
    if len(names) > 1:
        return names
    return next((name for name in names if plain_name(name) not in USUAL_NAMES[role]), None)


def _one_or_all(argument: Any) -> list[str] | str | None:
    names = listed(argument)
    return names if len(names) > 1 else next(iter(names), None)


def _has_uneven_models(options: "LogOptions") -> bool:
    columns = len(options.score_columns or listed(options.pred))
    return columns > 1 and len(listed(options.pred_file)) not in (0, 1, columns)


def _has_typed_times(options: "LogOptions", met: Set[str]) -> bool:
    """Whether the column of times came as timestamps, which need no parsing."""
    return bool(options.time) and "times as text" not in met


def _lacks_input_format(options: "LogOptions", met: Set[str]) -> bool:
    name = INPUT_FORMATS[str(options.input_format)]
    return name not in met and not (name == "arrow" and "arrows" in met)


@dataclass(frozen=True)
class OptionRows:
    """A field for each option. Its rules are given `LogOptions`, which adds what follows from the fields."""

    paths: PathLike | Iterable[PathLike] = option((), None, meaning=Meaning.UNCHANGED)
    _: KW_ONLY
    true: str | None = option(
        None,
        Flag(COLUMNS, "COL", "the true labels (default: a usual name, such as y_true)", order=1),
        meaning=Meaning.RECORDED,
        recorded_as=lambda options: _unusual_names(options.true, "true"),
    )
    pred: str | Sequence[str] | None = option(
        None,
        Flag(
            COLUMNS,
            "COL",
            "the predictions (default: a usual name, such as y_pred)",
            takes="texts",
            help_in={"compare": "give it for each model; the others are tested against the first"},
            order=2,
        ),
        meaning=Meaning.RECORDED,
        recorded_as=lambda options: _unusual_names(options.pred, "pred"),
    )
    by: str | Sequence[str] = option(
        (),
        Flag(
            SLICES,
            "COL",
            "a column or key=value folder; may be repeated",
            takes="texts",
            help_in={
                "merge": "keep only this column's slices; may be repeated",
                "find": "search this column or key=value folder (default: all); may be repeated",
            },
            order=1,
        ),
        meaning=Meaning.IN_STATE,
        conflicts=[
            Conflict(
                lambda options: f"--by and --time name {quote_some(options.group_names)}. Name each column once.",
                when=lambda options: len(set(options.group_names)) < len(options.group_names),
                order=13,
            )
        ],
    )
    like: Accumulator | None = option(
        None,
        None,
        meaning=Meaning.IN_STATE,
        conflicts=[
            Conflict(
                lambda options: (
                    f"like is of type {type(options.like).__name__}. Pass an Accumulator, whose settings will be used."
                ),
                when=lambda options: not isinstance(options.like, Accumulator | None),
                order=12,
            )
        ],
    )
    weight: str | None = option(
        None,
        Flag(COLUMNS, "COL", "a weight for each row", order=3),
        meaning=Meaning.RECORDED,
    )
    count: str | None = option(
        None,
        Flag(COLUMNS, "COL", "how many identical rows each row stands for", order=4),
        meaning=Meaning.RECORDED,
    )
    score: str | Sequence[str] | None = option(
        None,
        Flag(
            SCORES,
            "COL",
            "in place of --pred: a probability, or a list with one a class",
            help_in={"compare": "in place of --pred: a probability, or a list with one a class; one for each model"},
            order=1,
            repeats_in=("compare",),
        ),
        meaning=Meaning.RECORDED,
        recorded_as=lambda options: _one_or_all(options.score),
        conflicts=[
            Conflict(
                "--score makes the predictions, for two classes. Leave out --pred and --multilabel.",
                when=lambda options: options.score and (options.pred or options.multilabel),
                order=10,
            )
        ],
    )
    pos_label: int | str | None = option(
        None,
        Flag(SCORES, "LABEL", "the class that leads the report, and that scores are for (default: 1 or true)", order=3),
        meaning=Meaning.RECORDED,
        recorded_as=lambda options: None if options.positive is None else str(options.positive),
        conflicts=[
            Conflict(
                "--pos-label is for one label a row. With --multilabel or --spans, leave it out.",
                when=lambda options: options.pos_label is not None and (options.multilabel or options.spans),
                order=11,
            ),
            Conflict(
                lambda options: f"--pos-label is {quote(options.positive)}. Pass one of {quote_some(options.classes)}.",
                when=lambda options: options.classes and options.positive not in (None, *options.classes),
                order=11,
            ),
        ],
    )
    threshold: float = option(
        0.5,
        Flag(SCORES, "P", "probabilities above it are positive (default: 0.5)", takes="number", order=4),
        meaning=Meaning.IN_STATE,
        conflicts=[
            Conflict(
                "--threshold is for scores. Pass --score too.",
                when=lambda options: options.threshold != 0.5 and not options.score_columns,
                order=11,
            )
        ],
    )
    time: str | None = option(
        None,
        Flag(SLICES, "COL", "slice by this column's time, in UTC", order=2),
        meaning=Meaning.IN_STATE,
    )
    every: str | None = option(
        None,
        Flag(
            SLICES,
            "SPAN",
            "the length of a time slice: 30s, 15m, 1h, 1d, 1w",
            help_in={"merge": "roll slices in time up into longer ones, such as 1d"},
            order=3,
        ),
        meaning=Meaning.RECORDED,
        recorded_as=lambda options: duration_text(options.clock.seconds) if options.time else None,
    )
    time_unit: str | None = option(
        None,
        Flag(SLICES, None, "for times that are numbers since 1970", choices=tuple(UNITS), order=4),
        meaning=Meaning.FILE_LAYOUT,
        recorded_as=lambda options: options.time_unit,
        conflicts=[_NEEDS_TIMES],
        unused=Unused(
            "the times aren't read as numbers",
            when=lambda options, met: options.time_format or _has_typed_times(options, met),
            order=7,
        ),
    )
    time_format: str | None = option(
        None,
        Flag(SLICES, "FORMAT", "for times that aren't ISO 8601, as in %d/%m/%Y", order=5),
        meaning=Meaning.FILE_LAYOUT,
        recorded_as=lambda options: options.time_format,
        conflicts=[_NEEDS_TIMES],
        unused=Unused("the times aren't text", when=_has_typed_times, order=8),
    )
    true_file: PathLike | None = option(
        None,
        Flag(TRUTH_FILE, "FILE", "a table, a label a line, or .npy; row for row, or joined by --on", order=1),
        meaning=Meaning.FILE_LAYOUT,
        conflicts=[
            _NEEDS_BOTH_SIDES,
            Conflict(
                "--dask and --update read logs that hold both labels. With --true-file, leave them out.",
                when=lambda options: options.true_file is not None and (options.dask or options.update),
                order=3,
            ),
        ],
    )
    pred_file: PathLike | Sequence[PathLike] | None = option(
        None,
        Flag(TRUTH_FILE, "FILE", "likewise, in place of logs", takes="texts", order=2),
        meaning=Meaning.FILE_LAYOUT,
        conflicts=[
            _NEEDS_BOTH_SIDES,
            Conflict(
                "The predictions are in --pred-file or in the logs. With --pred-file, leave out other files.",
                when=lambda options: listed(options.pred_file) and options.paths,
                order=2,
            ),
            Conflict(
                "--pred-file is given more or less often than --pred. Give each model its own, or all the same.",
                when=_has_uneven_models,
                order=5,
            ),
        ],
    )
    on: str | Sequence[str] | Mapping[str, str] = option(
        (),
        Flag(TRUTH_FILE, "COL", "join by this key, or by TRUTH=PRED; may be repeated", takes="texts", order=3),
        meaning=Meaning.RECORDED,
        recorded_as=lambda options: options.join_keys,
        conflicts=[_NEEDS_BOTH_SIDES],
    )
    unanswered: Literal["miss", "skip"] | None = option(
        None,
        Flag(READING, None, "what to do with a truth that has no prediction", choices=("miss", "skip"), order=4),
        meaning=Meaning.RECORDED,
        conflicts=[
            Conflict(
                lambda options: f"--unanswered is {quote(options.unanswered)}. Pass miss or skip.",
                when=lambda options: options.unanswered not in (None, "miss", "skip"),
                order=6,
            ),
            Conflict(
                lambda options: (
                    f"A row with no score has no place on a curve. With {options.score_flag}, pass --unanswered skip."
                ),
                when=lambda options: options.score_columns and options.unanswered == "miss",
                order=7,
            ),
        ],
    )
    skip_unlabelled: bool = option(
        False,
        Flag(READING, None, "drop and count rows that have no truth yet", takes="nothing", order=5),
        meaning=Meaning.UNCHANGED,
    )
    where: str | Sequence[str] = option(
        (),
        Flag(
            READING,
            "CONDITION",
            "score only these rows, as in 'model=v2' or 'latency<200'; may be repeated",
            takes="texts",
            help_in={"merge": "keep only these slices, as in 'region=eu'; may be repeated"},
            order=1,
        ),
        meaning=Meaning.RECORDED,
        recorded_as=lambda options: sorted(listed(options.where)),
    )
    map: Mapping[Any, Any] | PathLike | Sequence[str] | None = option(
        None,
        Flag(
            READING,
            "OLD=NEW|FILE",
            "rename a label on both sides, or many from a JSON file; may be repeated",
            takes="texts",
            order=2,
        ),
        meaning=Meaning.RECORDED,
        recorded_as=lambda options: sorted(f"{old}={new}" for old, new in options.renames.items()),
        unused=Unused(
            "no row has a label that it renames",
            when=lambda options, met: options.renames and "renamed label" not in met,
            needs_all_rows=True,
            order=6,
        ),
    )
    no_header: bool = option(
        False,
        Flag(READING, None, "columns are numbers from 1, and -1 is the last", takes="nothing", order=6),
        meaning=Meaning.FILE_LAYOUT,
        unused=Unused("no input is CSV or TSV", when=lambda _, met: not met & {"csv", "conll"}, order=3),
    )
    delimiter: str | None = option(
        None,
        Flag(READING, "D", "between fields: a character, tab or space (default: found)", order=7),
        meaning=Meaning.FILE_LAYOUT,
        unused=Unused("no input is read as CSV or TSV", when=lambda _, met: not met & {"csv", "conll"}, order=4),
    )
    spans: bool | str = option(
        False,
        Flag(
            COLUMNS,
            "SCHEME",
            "score entities, in lists of tags or CoNLL; strictly under iob2, iobes or bilou",
            takes="optional text",
            order=6,
        ),
        meaning=Meaning.IN_STATE,
        conflicts=[
            Conflict(
                "--spans reads tags. Leave out --score and --multilabel.",
                when=lambda options: options.spans and (options.score or options.multilabel),
                order=8,
            )
        ],
    )
    cluster: str | None = option(
        None,
        Flag(COLUMNS, "COL", "rows that belong together, such as a user's, for intervals", order=5),
        meaning=Meaning.RECORDED,
    )
    update: PathLike | None = option(
        None,
        Flag(STATE, "STATE", "count only what this state hasn't seen, and save it", order=1),
        meaning=Meaning.UNCHANGED,
        conflicts=[
            Conflict(
                "--update counts on this machine, into a local file. Leave out --dask, and pass a path.",
                when=lambda options: options.update and (options.dask or is_url(options.update)),
                order=4,
            )
        ],
    )
    max_bytes: int | None = option(
        None,
        Flag(LIMITS, "N", "the most that a state may take (default: 2G)", takes="size"),
        meaning=Meaning.UNCHANGED,
    )
    ignore: int | str | Sequence[int | str] | None = option(
        None,
        Flag(READING, "LABEL", "drop rows with this true label; may be repeated", takes="texts", order=3),
        meaning=Meaning.IN_STATE,
    )
    multilabel: bool = option(
        False,
        Flag(COLUMNS, None, "each cell holds a list of labels", takes="nothing", order=6),
        meaning=Meaning.IN_STATE,
    )
    label_separator: str | None = option(
        None,
        Flag(COLUMNS, "TEXT", "between a cell's labels (default: any of , ; |)", order=7),
        meaning=Meaning.RECORDED,
        unused=Unused(
            "it is for cells that hold several labels, under --multilabel or --spans",
            when=lambda options, met: options.settings.task.has_one_label or "conll" in met,
            order=5,
        ),
    )
    ignore_case: bool = option(
        False,
        Flag(READING, None, "labels that differ only in case are the same", takes="nothing", order=8),
        meaning=Meaning.RECORDED,
    )
    literal: bool = option(
        False,
        Flag(READING, None, "keep 1, 1.0 and True apart, as text", takes="nothing", order=9),
        meaning=Meaning.RECORDED,
    )
    skip_bad: bool = option(
        False,
        Flag(READING, None, "drop and count broken rows, instead of stopping", takes="nothing", order=10),
        meaning=Meaning.UNCHANGED,
    )
    no_quotes: bool = option(
        False,
        Flag(READING, None, "quotes are ordinary characters, as in some TSV", takes="nothing", order=11),
        meaning=Meaning.FILE_LAYOUT,
        recorded_as=lambda options: options.no_quotes,
        unused=Unused("no input is CSV or TSV", when=lambda _, met: not met & {"csv", "header line"}, order=2),
    )
    encoding: str = option(
        "utf-8",
        Flag(READING, "NAME", "of text files (default: utf-8)", order=12),
        meaning=Meaning.FILE_LAYOUT,
        recorded_as=lambda options: codecs.lookup(options.encoding).name.removesuffix("-sig"),
        conflicts=[
            Conflict(
                lambda options: (
                    f"--encoding is {quote(options.encoding)}. Pass a name such as utf-8, utf-16 or cp1252."
                ),
                when=lambda options: not is_encoding(options.encoding),
                order=14,
            )
        ],
        unused=Unused("no input is text", when=lambda _, met: "text" not in met, order=1),
    )
    shard: str | int | None = option(
        None,
        Flag(STATE, "NAME", "the saved state's id (default: a digest of the inputs)", order=2),
        meaning=Meaning.UNCHANGED,
    )
    dask: str | None = option(
        None,
        Flag(WORKERS, "local|ADDRESS", "count on a Dask cluster"),
        meaning=Meaning.UNCHANGED,
    )
    progress: bool = option(False, None, meaning=Meaning.UNCHANGED)
    sentence: str | None = option(
        None,
        Flag(COLUMNS, "COL", "under --spans, a row is a token, and a sentence ends where this changes", order=8),
        meaning=Meaning.RECORDED,
        conflicts=[
            Conflict(
                "--sentence gathers tokens into sentences, to score entities. Pass --spans too.",
                when=lambda options: options.sentence and not options.settings.task.has_sentences,
            ),
            Conflict(
                "--sentence is for tables with a token a row. Leave it out, or leave out --input-format.",
                when=lambda options: options.sentence and options.input_format in ("conll", "conllu", "lines"),
            ),
        ],
    )
    input_format: str | None = option(
        None,
        Flag(READING, None, "the files' format (default: found)", choices=tuple(INPUT_FORMATS), order=13),
        meaning=Meaning.FILE_LAYOUT,
        recorded_as=lambda options: options.input_format,
        conflicts=[
            Conflict(
                lambda options: (
                    f"--input-format is {quote(options.input_format)}. Pass one of {', '.join(INPUT_FORMATS)}."
                ),
                when=lambda options: options.input_format not in (None, *INPUT_FORMATS),
            ),
            Conflict(
                "With --input-format lines, a file holds one side. Pass --true-file and --pred-file, without --on.",
                when=lambda options: options.input_format == "lines" and (options.true_file is None or options.on),
            ),
        ],
        unused=Unused("no input is in that format", when=_lacks_input_format, order=9),
    )
    latest: str | None = option(
        None,
        Flag(
            TRUTH_FILE, "COL", "of a key's rows in the truth, count the one with the greatest time or number", order=4
        ),
        meaning=Meaning.RECORDED,
        conflicts=[
            Conflict(
                "--latest chooses among a key's rows in the truth. Pass --true-file and --on too.",
                when=lambda options: options.latest and not options.on,
            )
        ],
    )
    absent: int | str | None = option(
        None,
        Flag(TRUTH_FILE, "LABEL", "the true label of a prediction that has no row in the truth", order=5),
        meaning=Meaning.RECORDED,
        recorded_as=lambda options: None if options.absent is None else str(as_text(options.absent)) or "[]",
        conflicts=[
            Conflict(
                "--absent is for predictions that a join finds no truth for. Pass --true-file and --on too.",
                when=lambda options: options.absent is not None and not options.on,
            ),
            Conflict(
                "--absent is one label, and a sentence has a tag for each token. Put every sentence in the truth.",
                when=lambda options: options.absent is not None and options.settings.task.has_sentences,
            ),
        ],
    )
    cut: str | Sequence[str] | Mapping[str, Sequence[float]] = option(
        (),
        Flag(
            SLICES, "COL=EDGES", "slice by ranges of a number, as in amount=10,100; may be repeated", "texts", order=1
        ),
        meaning=Meaning.RECORDED,
        recorded_as=lambda options: sorted(f"{column}={cut}" for column, cut in options.cuts.items()),
    )
    bins: int | Literal["exact"] | None = option(
        None,
        Flag(SCORES, "exact|N", "for the curves: every distinct score, or N equal bins (default: fine ones)", order=5),
        meaning=Meaning.IN_STATE,
        conflicts=[
            Conflict(
                BINS_NEED_SCORES,  # which a matrix in --pred-file may turn out to hold
                when=lambda options: options.bins is not None and not (options.score_columns or options.pred_file),
            )
        ],
    )
    logits: str | Sequence[str] | None = option(
        None,
        Flag(
            SCORES,
            "COL",
            "as --score, for logits or log-likelihoods; lists may differ in length",
            order=2,
            repeats_in=("compare",),
        ),
        meaning=Meaning.RECORDED,
        recorded_as=lambda options: _one_or_all(options.logits),
        conflicts=[
            Conflict(
                "--logits makes the predictions. Leave out --score, --pred, --multilabel and --spans.",
                when=lambda options: (
                    options.logits and (options.score or options.pred or options.multilabel or options.spans)
                ),
                order=7,
            )
        ],
    )
    labels: str | Sequence[int | str] | None = option(
        None,
        Flag(READING, "A,B,...", "the classes; another prediction is an error, or under --unanswered none", order=2),
        meaning=Meaning.IN_STATE,
        conflicts=[
            Conflict(
                "--labels declares classes, and --spans finds its entity types in the tags. Leave one out.",
                when=lambda options: options.labels is not None and options.spans,
                order=7,
            )
        ],
    )
    extract: str | None = option(
        None,
        Flag(READING, "REGEX", "the prediction is the first group of its last match in the text", order=2),
        meaning=Meaning.RECORDED,
        conflicts=[
            Conflict(
                "--extract finds an answer in text, and scores are numbers. Leave it out, or pass --pred.",
                when=lambda options: options.extract and options.score_columns,
                order=7,
            )
        ],
    )
