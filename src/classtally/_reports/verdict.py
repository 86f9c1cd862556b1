"""A comparison or a diff in plain sentences. Each figure in them stands in a table too."""

from collections.abc import Sequence

from classtally._metrics.names import direction, read_name
from classtally._reports.summary_types import DifferenceEntry, ModelEntry, ResultSummary, Source
from classtally._reports.wording import capitalized, p_text, ratio, sign_of, title_of

SIGNIFICANT = 0.05
NOTHING_TO_COMPARE = "No rows were counted, so there is nothing to compare."


def model_names(source: Source, count: int = 2) -> list[str]:
    """The columns or files that the predictions were read from, or else letters."""
    for role in ("pred", "score"):
        names = source["columns"].get(role)
        if isinstance(names, list) and len(set(names)) == count:
            return names
    return [chr(ord("A") + model) if count <= 26 else f"model {model + 1}" for model in range(count)]


def comparison_verdict(first: ResultSummary, metric: str, difference: DifferenceEntry, names: Sequence[str]) -> str:
    if not first["n"]:
        return NOTHING_TO_COMPARE
    by_metric = f"By {title_of(first, metric)}"
    if difference["estimate"] is None:
        return f"{by_metric}, which is undefined here, {names[0]} and {names[1]} can't be compared."
    if not difference["estimate"]:
        return f"{by_metric}, {names[0]} and {names[1]} are level at {ratio(difference['b'])}."
    models = [(names[0], difference["a"]), (names[1], difference["b"])]
    if sign_of(metric) * difference["estimate"] > 0:
        models.reverse()
    (leader, best), (other, worst) = models
    p_value = difference["p_value"]
    verb = "is better than" if p_value is not None and p_value < SIGNIFICANT else "is ahead of"
    if direction(read_name(metric)) is None:
        verb = "is above"
    return f"{by_metric}, {leader} {verb} {other}: {ratio(best)} against {ratio(worst)}{_noise(p_value)}."


def ranking_verdict(first: ResultSummary, metric: str, models: Sequence[ModelEntry]) -> str:
    """The best model is set against the first, which is the only one that it was tested against."""
    if not first["n"]:
        return NOTHING_TO_COMPARE
    by_metric = f"By {title_of(first, metric)}"
    best, runner_up, *_ = sorted(models, key=lambda model: model["rank"])
    value = best["metrics"][metric]
    if value is None:
        return f"{by_metric}, which is undefined here, the {len(models)} models can't be ranked."
    if runner_up["rank"] == best["rank"]:
        *others, last = (model["name"] for model in models if model["rank"] == best["rank"])
        return f"{by_metric}, {', '.join(others)} and {last} share the lead of {len(models)} models at {ratio(value)}."
    rival = runner_up if best is models[0] else models[0]
    tested = runner_up if best is models[0] else best
    return (
        f"{by_metric}, {best['name']} leads the {len(models)} models: {ratio(value)} against "
        f"{ratio(rival['metrics'][metric])} for {rival['name']}{_noise(tested['differences'][metric]['p_value'])}."
    )


def diff_verdict(before: ResultSummary, after: ResultSummary, metric: str, difference: DifferenceEntry) -> str:
    if not (before["n"] and after["n"]):
        return "One side has no rows, so there is nothing to compare."
    title = capitalized(title_of(before, metric))
    change = difference["estimate"]
    if change is None:
        return f"{title} was {ratio(difference['a'])} and is {ratio(difference['b'])}, so its change is undefined."
    if not change:
        return f"{title} stayed at {ratio(difference['b'])}."
    verb = "rose" if change > 0 else "fell"
    return f"{title} {verb} from {ratio(difference['a'])} to {ratio(difference['b'])}{_noise(difference['p_value'])}."


def _noise(p_value: float | None) -> str:
    if p_value is None:
        return ""
    return f", which {'is more than' if p_value < SIGNIFICANT else 'may be'} noise (p {p_text(p_value)})"
