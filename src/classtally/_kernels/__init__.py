"""The compiled loops: arrays in, arrays out.

A kernel is loaded when it is first used, as in `_kernels.count_labels(...)`. Numba is imported only if it must be
compiled.
"""

from typing import TYPE_CHECKING, Any

_MODULES = {
    "argmax_16": "argmax",
    "argmax_32": "argmax",
    "argmax_64": "argmax",
    "bin_scores": "probabilities",
    "compare_cells": "thresholds",
    "count_buffered": "single_label",
    "count_cells": "multilabel",
    "count_labels": "single_label",
    "count_scores": "single_label",
    "count_spans": "spans",
    "find_spans": "spans",
    "hash_clusters": "clusters",
    "sum_losses": "probabilities",
    "count_line_ends": "text",
    "double_quotes": "text",
    "gather_fields": "text",
    "is_utf8": "text",
    "number_strings": "hashing",
    "open_quote": "delimited",
    "pass_threshold": "thresholds",
    "scan_delimited": "delimited",
    "scan_json": "json_lines",
    "view_tensor": "tensors",
}

if TYPE_CHECKING:
    from classtally._kernels.argmax import argmax_16 as argmax_16
    from classtally._kernels.argmax import argmax_32 as argmax_32
    from classtally._kernels.argmax import argmax_64 as argmax_64
    from classtally._kernels.clusters import hash_clusters as hash_clusters
    from classtally._kernels.delimited import open_quote as open_quote
    from classtally._kernels.delimited import scan_delimited as scan_delimited
    from classtally._kernels.hashing import number_strings as number_strings
    from classtally._kernels.json_lines import scan_json as scan_json
    from classtally._kernels.multilabel import count_cells as count_cells
    from classtally._kernels.probabilities import bin_scores as bin_scores
    from classtally._kernels.probabilities import sum_losses as sum_losses
    from classtally._kernels.single_label import count_buffered as count_buffered
    from classtally._kernels.single_label import count_labels as count_labels
    from classtally._kernels.single_label import count_scores as count_scores
    from classtally._kernels.spans import count_spans as count_spans
    from classtally._kernels.spans import find_spans as find_spans
    from classtally._kernels.tensors import view_tensor as view_tensor
    from classtally._kernels.text import count_line_ends as count_line_ends
    from classtally._kernels.text import double_quotes as double_quotes
    from classtally._kernels.text import gather_fields as gather_fields
    from classtally._kernels.text import is_utf8 as is_utf8
    from classtally._kernels.thresholds import compare_cells as compare_cells
    from classtally._kernels.thresholds import pass_threshold as pass_threshold
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(name)
        from classtally._kernels.loading import load

        globals()[name] = kernel = load(_MODULES[name], name)
        return kernel
