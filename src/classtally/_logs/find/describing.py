"""From the slices that a search found to the summary that reports are made of."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from classtally._analysis.search.outcomes import MISS
from classtally._analysis.search.searching import Found, Search
from classtally._inputs.arrays import Array
from classtally._logs.find.binning import Binning
from classtally._logs.find.examples import Wish, examples_of
from classtally._logs.find.listing import Log
from classtally._logs.find.request import Request
from classtally._logs.options import LogOptions, listed
from classtally._logs.sources.find import identity
from classtally._logs.values.filters import read_filters
from classtally._metrics.choice import Options
from classtally._metrics.clusters import FEW_CLUSTERS, bucket_count
from classtally._metrics.names import options_used, read_name
from classtally._metrics.tables import ResultTables
from classtally._reports.findings_outline import FindingsSummary, FindingSummary, Mistake, Rated, Wording
from classtally._reports.misspellings import spelling_warnings
from classtally._reports.summary import summarize
from classtally._reports.warnings import option_warnings
from classtally._reports.wording import headline, plural, source_lines
from classtally._state.settings import NO_ANSWER
from classtally._support.errors import ClasstallyWarning

_FEW_ALIKE = 3


class Described:
    def __init__(
        self, search: Search, found: list[Found], binnings: Sequence[Binning], request: Request, options: LogOptions
    ) -> None:
        self._search = search
        self._outcomes = search.measure.outcomes
        self._binnings = binnings
        self._request = request
        self._options = options
        self._found = found
        self.findings = list(map(self._finding, found))

    def add_examples(self, log: Log) -> None:
        mistakes = {self._outcomes.listed[number] for number in np.flatnonzero(self._search.costs)}
        wish = Wish(self._request.examples, self._request.show, mistakes)
        examples = examples_of(list(map(self._conditions, self._found)), wish, log)
        for finding, own in zip(self.findings, examples, strict=True):
            finding["examples"] = own

    def _conditions(self, found: Found) -> list[str]:
        return [each for column, bins in found.conditions for each in self._binnings[column].where(bins)]

    def _where(self, conditions: list[str]) -> list[str]:
        """With the options' own, apart from a choice of values that the finding narrows: = adds to a choice."""

        def chosen_columns(texts: Sequence[str]) -> set[str]:
            filters = read_filters(texts, self._options.spelling, self._options.clock)
            return {each.column.casefold() for each in filters if each.wanted}

        narrowed = chosen_columns(conditions)
        kept = [str(each) for each in listed(self._options.where) if not chosen_columns([each]) & narrowed]
        return list(dict.fromkeys([*kept, *conditions]))

    def _rated(self, rows: Array, weights: Array, side: Array) -> Rated:
        value = self._search.measure.value(weights * side)
        return {"n": int((rows * side) @ self._outcomes.sizes), "value": None if math.isnan(value) else value}

    def _baseline(self, rows: Array, weights: Array) -> Rated | None:
        is_current = self._outcomes.is_current
        return None if is_current.all() else self._rated(rows, weights, ~is_current)

    def _confusion(self, rows: Array) -> Mistake | None:
        """The commonest that costs the metric something. With several labels a row, it is a miss or a false alarm."""
        outcomes = self._outcomes
        if self._options.settings.task.has_one_label:
            commonest = int((rows * (self._search.costs > 0)).argmax())
            _, (predicted,), (true,), *_ = outcomes.listed[commonest]
            answer = None if predicted == NO_ANSWER else predicted
            return {"true": true, "predicted": answer, "count": int(rows[commonest])}
        is_costly = self._search.measure.event_losses(self._search.weights) > 0
        counts = np.bincount(2 * outcomes.places + (outcomes.fields == MISS), rows[outcomes.owners] * is_costly, 1)
        if not counts.any():  # a token may be wrong, and its entity right
            return None
        place, is_miss = divmod(int(counts.argmax()), 2)
        label = outcomes.labels[place]
        return {"true": label if is_miss else None, "predicted": None if is_miss else label, "count": int(counts.max())}

    def _finding(self, found: Found) -> FindingSummary:
        rows = found.rows * self._outcomes.is_current
        *others, last = [self._binnings[column].words(bins) for column, bins in found.worst_first]
        return {
            "where": self._where(self._conditions(found)),
            "description": f"{', '.join(others)} and {last}" if others else last,
            "n": int(rows @ self._outcomes.sizes),
            "value": found.value,
            "expected": found.expected,
            "p_value": found.p_value,
            "confusion": self._confusion(rows),
            "baseline": self._baseline(found.rows, found.weights),
            "examples": [],
        }

    def summary(
        self,
        tables: ResultTables,
        metric_options: Options,
        passed_over: dict[str, str],
        warnings: Sequence[ClasstallyWarning],
    ) -> tuple[FindingsSummary, Wording]:
        result = summarize(tables, metric_options.exclude, slices=False, brief=True)
        summary: FindingsSummary = {
            "metric": self._request.metric,
            "value": self._rated(self._search.sizes, self._search.weights, self._outcomes.is_current)["value"],
            "n": result["n"],
            "baseline": self._baseline(self._search.sizes, self._search.weights),
            "findings": self.findings,
            "columns": [each.name for each in self._binnings],
            "passed_over": passed_over,
            "min_rows": int(self._request.min_rows),
            "dropped": result["dropped"],
            "source": result["source"],
            "warnings": list(map(str, warnings)),
        }
        names = {entry["label"]: entry["name"] for entry in (*result["names"], *result["own_names"])}
        heading = [headline(result), *source_lines(result)]
        return summary, Wording(self._search.measure.title, result["task"], heading, names)


def search_warnings(
    search: Search, tables: ResultTables, options: Options, metric: str, logs: Sequence[Log]
) -> Iterator[ClasstallyWarning]:
    yield from spelling_warnings(tables)
    yield from option_warnings(tables, options_used(read_name(metric), tables.settings.task.name, False), options)
    in_stratum = np.bincount(search.measure.strata, search.sizes)
    if (alone := in_stratum[in_stratum < _FEW_ALIKE].sum() / in_stratum.sum()) > 0.5:
        yield ClasstallyWarning(
            "rare truths",
            f"Rows are compared with others that have the same truth, and {alone:.0%} have fewer than {_FEW_ALIKE - 1} "
            "such others. So weak slices may be missed. Search more rows, or join labels with --map.",
        )
    if tables.has_clusters and bucket_count(tables) < FEW_CLUSTERS:
        yield ClasstallyWarning(
            "few clusters",
            f"The rows fall in about {plural(bucket_count(tables), 'cluster')}, too few for a slice to hold up across "
            "them, however weak it is. To compare the clusters themselves, name that column with --by instead.",
        )
    if len(logs) > 1:
        earlier = {identity(file.path) for file in logs[1].sides[-1] if file.memory is None}
        if shared := [
            file.name for file in logs[0].sides[-1] if file.memory is None and identity(file.path) in earlier
        ]:
            text = f"{shared[0]} is in --baseline too, which hides what changed. Give each side its own files."
            yield ClasstallyWarning("shared file", text)
