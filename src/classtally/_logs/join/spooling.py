"""One side of a join: its rows, parsed by our readers and written to disk as keys and codes."""

import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from classtally._inputs.arrays import Array
from classtally._inputs.coded import Coded
from classtally._inputs.row_options import buckets_of
from classtally._logs.options.wanted import Wanted
from classtally._logs.pipeline.counting import require_few_slices
from classtally._logs.pipeline.run import run_jobs
from classtally._logs.pipeline.screening import Screened
from classtally._logs.readers.dispatch import file_jobs
from classtally._logs.readers.reading import Reading
from classtally._logs.readers.records import RawColumn
from classtally._logs.sources.find import LogFile
from classtally._logs.values.numbers import arrow_of
from classtally._logs.values.spelling import as_text, as_unicode, is_blank
from classtally._state.coverage import commonest
from classtally._support.extras import require
from classtally._support.files import naming_file
from classtally._support.labels import Invalid

NUMBERS = ("score", "weight", "count")
REASONS = ("filtered", "unlabelled", "unanswered", "skipped")  # of several for one key, the first holds
FILTERED, UNLABELLED, UNANSWERED, _SKIPPED, KEPT = range(len(REASONS) + 1)

Codebook = defaultdict[Wanted, dict[Any, int]]  # from each column's values to their codes, on every side


class Side:
    """One side's rows on disk. Those that are left out keep their keys, so that their partners go quietly too."""

    def __init__(
        self, files: Sequence[LogFile], reading: Reading, codebook: Codebook, path: str, stack: ExitStack
    ) -> None:
        self.pa = require("pyarrow", "logs")
        self.reading = reading
        self.files = files
        self.name = files[0].name
        self.rows = 0  # those that are kept
        self.left_out = Counter[str]()
        self.outside: dict[str, int] = {}
        self.codebook = codebook
        self.spools: dict[tuple[str, Any], tuple[str, Any]] = {}  # by their kind and schema
        # By the index of each column of --where, its bit in the "failed" of a row that is left out.
        filtered = [index for index, wanted in enumerate(reading.wanted) if wanted.role == "where"]
        self.filter_bits = {index: 1 << min(number, 62) for number, index in enumerate(filtered)}
        self._path = path
        self._stack = stack
        self._lock = threading.Lock()
        with naming_file("write", tempfile.gettempdir()):
            run_jobs(file_jobs(files, reading), reading, self._take)
            for _, writer in self.spools.values():
                writer.close()

    def _take(self, rows: Screened) -> None:
        tables = self._tables(rows) if rows.fields else {}
        with self._lock:
            self.left_out += rows.left_out(with_missed=False)  # a miss needs a truth, which the join finds
            self.outside = commonest([self.outside, rows.outside])
            self.rows += len(tables.get("kept", ()))
            for kind, table in tables.items():
                if len(table):
                    self._writer(kind, table.schema).write_batch(table)

    def _tables(self, rows: Screened) -> dict[str, Any]:
        """The rows by the kind of spool. Key `i` is the column `k<i>`, and wanted column `i` is `c<i>`."""
        keys: dict[str, Any] = {}
        columns: dict[str, Any] = {}
        has_key = np.ones(rows.records.size, bool)
        for index, (wanted, field) in enumerate(zip(self.reading.wanted, rows.fields, strict=True)):
            if wanted.role == "key":
                keys[f"k{len(keys)}"] = field.data
                keyless = field.bad()
                if keyless is not None:
                    has_key &= ~keyless
            elif wanted.role == "where" or index in rows.records.header.absent:
                continue
            elif wanted.is_raw:
                columns[f"c{index}"] = self._texts(field.data)
            elif wanted.role == "latest":
                columns[f"c{index}"] = field.data
            else:
                numbers = field.data if wanted.role in NUMBERS else self._codes(wanted, field.data)
                columns[f"c{index}"] = self._array(numbers)
        if rows.missed is not None:
            columns["missed"] = self._array(rows.missed.view(np.uint8))
        table = self.pa.record_batch(keys | columns)
        if rows.kept is None:
            return {"kept": table}
        # A row that is left out still has a slice, and a place among its key's rows.
        placing = [
            index for index, each in enumerate(self.reading.wanted) if each.is_sliced_by or each.role == "latest"
        ]
        keys |= {name: columns[name] for index in placing if (name := f"c{index}") in columns}
        return {
            "kept": table.take(self._array(np.flatnonzero(rows.kept))),
            "out": self._left_out(rows, self.pa.record_batch(keys), has_key),
        }

    def _left_out(self, rows: Screened, keys: Any, has_key: Array) -> Any:
        reasons = np.full(len(has_key), KEPT, np.uint8)
        amounts = np.ones(len(has_key), np.int64)
        for reason, own in rows.reasons.items():
            np.copyto(reasons, np.uint8(REASONS.index(reason)), where=own)
            counts = rows.amounts(reason)
            if counts is not None:
                amounts[own] = counts[own]
        indexes = np.flatnonzero((reasons != KEPT) & has_key)
        failed = np.zeros(len(indexes), np.uint64)
        for index, bit in self.filter_bits.items():
            failed[~rows.fields[index].data[indexes]] |= np.uint64(bit)
        table = keys.take(self._array(indexes)).append_column("reason", self._array(reasons[indexes]))
        table = table.append_column("failed", self._array(failed))
        return table.append_column("amount", self._array(amounts[indexes]))

    def _writer(self, kind: str, schema: Any) -> Any:
        if (kind, schema) not in self.spools:
            path = f"{self._path}-{len(self.spools)}.arrows"
            file = self._stack.enter_context(self.pa.OSFile(path, "wb"))
            self.spools[kind, schema] = path, self.pa.ipc.new_stream(file, schema)
        return self.spools[kind, schema][1]

    def _array(self, numbers: Array) -> Any:
        array = arrow_of(numbers)
        return array if numbers.ndim == 1 else self.pa.FixedSizeListArray.from_arrays(array, numbers.shape[1])

    def _texts(self, column: RawColumn) -> Any:
        """As a CSV file would spell them, since the files of one side may differ in their types."""
        codes, values = column.coded().used()
        texts = [None if is_blank(value) else as_unicode(as_text(value)) for value in values]
        return self.pa.array(texts, self.pa.string()).take(self._array(codes))

    def _codes(self, wanted: Wanted, column: Coded) -> Array:
        if wanted.role == "cluster":  # a small integer of the same bucket stands for each
            _, stand_ins = np.unique(buckets_of(np.arange(256)), return_index=True)
            return stand_ins.astype(np.int32)[buckets_of(column.as_column())]
        codes, values = column.used() if column.values is None or len(column.values) > 1024 else column
        labels = [None if isinstance(value, Invalid) else value for value in list(values or ())]  # in rows left out
        with self._lock:
            known = self.codebook[wanted]
            numbered = np.array([known.setdefault(value, len(known)) for value in labels], np.int32)
        if wanted.role == "by":
            require_few_slices(len(known), self.reading.options)
        return numbered.take(codes)
