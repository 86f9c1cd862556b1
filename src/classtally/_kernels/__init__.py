"""The compiled loops: arrays in, arrays out. Start with `counting`, and docs/kernels.md beside it.

A kernel is loaded when it is first used, as in `_kernels.count_labels(...)`. Its module, and Numba, are imported only
if it must be compiled.
"""

from typing import TYPE_CHECKING, Any

__all__ = [
    "add_to_cells",
    "argmax_16",
    "argmax_32",
    "argmax_64",
    "bin_numbers",
    "bin_scores",
    "compare_cells",
    "count_buffered",
    "count_cells",
    "count_labels",
    "count_line_ends",
    "count_scores",
    "count_spans",
    "double_quotes",
    "find_spans",
    "gather_fields",
    "hash_clusters",
    "is_utf8",
    "keep_rows",
    "list_entities",
    "number_strings",
    "open_quote",
    "pass_threshold",
    "scan_delimited",
    "scan_json",
    "sum_losses",
]

if TYPE_CHECKING:
    from classtally._kernels.argmax import argmax_16, argmax_32, argmax_64
    from classtally._kernels.buffered import count_buffered
    from classtally._kernels.clusters import hash_clusters
    from classtally._kernels.counting import count_labels, count_scores
    from classtally._kernels.delimited import open_quote, scan_delimited
    from classtally._kernels.entities import list_entities
    from classtally._kernels.hashing import number_strings
    from classtally._kernels.json_lines import scan_json
    from classtally._kernels.multilabel import count_cells
    from classtally._kernels.probabilities import bin_scores, sum_losses
    from classtally._kernels.slices import add_to_cells, bin_numbers, keep_rows
    from classtally._kernels.spans import count_spans, find_spans
    from classtally._kernels.text import count_line_ends, double_quotes, gather_fields, is_utf8
    from classtally._kernels.thresholds import compare_cells, pass_threshold
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(name)
        from classtally._kernels.runtime.loading import load

        globals()[name] = kernel = load(name)
        return kernel
