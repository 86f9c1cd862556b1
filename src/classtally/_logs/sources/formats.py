"""The table of log formats. Which files of a folder are read, and by which reader, follows from it.

To add a format, write its reader in readers/, add a row here, and give it a writer in tests/laws/test_log_formats.py.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class LogFormat:
    """Its functions are named as "module.function" in readers/, and are imported when a file needs them."""

    name: str
    title: str  # in messages
    suffixes: tuple[str, ...]  # of the files that are read in a folder. A file's content decides its format.
    first_bytes: bytes | None = None  # None for text
    recognizer: str | None = None  # for text, (chunker, file, reading) -> whether it is in this format
    reader: str  # (chunker for text or else the opened file, file, reading) -> its jobs
    splitter: str | None = None  # (file) -> the parts that separate processes can read
    needs_random_access: bool = False  # so it can't come through a pipe, or be compressed whole
    can_resume: bool  # `--update` can go on in the middle of a file that has grown
    why_not_resumed: str = ""  # for text. A binary file is counted whole, once.

    @property
    def is_text(self) -> bool:
        return self.first_bytes is None


PARQUET = LogFormat(
    name="parquet",
    title="Parquet",
    suffixes=(".parquet", ".pq"),
    first_bytes=b"PAR1",
    reader="parquet.parquet_jobs",
    splitter="parquet.parquet_parts",
    needs_random_access=True,
    can_resume=False,
)
ARROW_FILE = LogFormat(
    name="arrow",
    title="an Arrow file",
    suffixes=(".arrow", ".feather", ".ipc"),
    first_bytes=b"ARROW1",
    reader="arrow.file_jobs",
    can_resume=False,
)
ARROW_STREAM = LogFormat(
    name="arrows",
    title="an Arrow stream",
    suffixes=(".arrows",),
    first_bytes=b"\xff\xff\xff\xff",
    reader="arrow.stream_jobs",
    can_resume=False,
)
NPY = LogFormat(
    name="npy",
    title="a NumPy array",
    suffixes=(),
    first_bytes=b"\x93NUMPY",
    reader="label_files.refuse_as_log",  # it holds one side only
    can_resume=False,
)
JSON_LINES = LogFormat(
    name="jsonl",
    title="JSON Lines",
    suffixes=(".jsonl", ".ndjson", ".json"),
    recognizer="jsonl.is_jsonl",
    reader="jsonl.jsonl_jobs",
    can_resume=True,
)
CONLL = LogFormat(
    name="conll",
    title="CoNLL",
    suffixes=(),
    recognizer="conll.is_conll",
    reader="conll.conll_jobs",
    can_resume=False,
    why_not_resumed="whose last sentence may still go on",
)
CSV = LogFormat(
    name="csv",
    title="CSV",
    suffixes=(".csv", ".tsv", ".psv"),
    reader="delimited.delimited_jobs",
    can_resume=True,
)

# Recognizers are asked in this order, and text that none of them knows is CSV.
FORMATS = (PARQUET, ARROW_FILE, ARROW_STREAM, NPY, JSON_LINES, CONLL, CSV)


def binary_format(start: bytes) -> LogFormat | None:
    """The format of a file that starts so, unless it is text."""
    return next((each for each in FORMATS if each.first_bytes and start.startswith(each.first_bytes)), None)
