"""Shares of whole rows: top-k accuracy, and the accuracy of multilabel rows and of tokens."""

from classtally._metrics.formulas import Ratio
from classtally._metrics.tables import ResultTables
from classtally._state.tables import TP
from classtally._support.errors import InputError
from classtally._support.terms import for_caller


def top_k(tables: ResultTables, k: int) -> Ratio:
    kept = tables.settings.top_k
    if k == 1 and tables.has_one_label:
        return Ratio(tables.classes[..., TP].sum(axis=-1), tables.weight)
    if k not in kept:
        remedy = for_caller(python="Make the accumulator", command="Count it in Python, in an accumulator")
        raise InputError(f"top{k}_accuracy wasn't counted. {remedy} with top_k={(*kept, k)}.")
    ranks = tables.dense("ranks")
    return Ratio(ranks[..., : kept.index(k) + 1].sum(axis=-1), ranks.sum(axis=-1))


def exact_rows(tables: ResultTables) -> Ratio:
    return Ratio(tables.sum_cells("samples", lambda _, fp, fn: fp + fn == 0), tables.sum_cells("samples"))


def inexact_rows(tables: ResultTables) -> Ratio:
    return Ratio(tables.sum_cells("samples", lambda _, fp, fn: fp + fn > 0), tables.sum_cells("samples"))


def matching_tokens(tables: ResultTables, is_right: bool) -> Ratio:
    matches = tables.dense("matches")
    return Ratio(matches[..., int(is_right)], matches.sum(axis=-1))
