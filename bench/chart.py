"""Draws the README's chart from pytest-benchmark's JSON. Run `python -m bench.chart races.json --output FILE`."""

import argparse
import json
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from bench.table import races, seconds

PANELS = {
    "One update in a training loop, on CPU tensors\nbeside the faster of torcheval and torchmetrics": {
        "256 labels": "256 labels",
        "256 labels with a mask": "256 labels, with a mask",
        "256 × 10 bfloat16 logits": "256 × 10 bfloat16 logits",
        "top-5 of 256 × 1,000 logits": "top-5 of 256 × 1,000 logits",
        "16 × 128 × 9 token logits, ignore=-100": "padded token logits",
        "4 × 19 × 256 × 256 logits, ignore=255": "segmentation logits",
        "256 probabilities": "256 binary probabilities",
        "64 × 28 multilabel logits": "64 × 28 multilabel logits",
    },
    "The whole command, from start to exit\nbeside a group-by in the faster of DuckDB and Polars": {
        "10M rows of CSV, start to exit": "10M rows of CSV",
        "10M rows of JSON Lines, start to exit": "10M rows of JSON Lines",
        "10M rows of Parquet from pyarrow, start to exit": "10M rows of Parquet, from pyarrow",
        "10M rows of Parquet from Polars, start to exit": "10M rows of Parquet, from Polars",
        "10M rows of Parquet in 200 zstd files, start to exit": "10M rows of Parquet, in 200 files",
        "100 rows of CSV, start to exit": "100 rows of CSV",
    },
}
FASTER, SLOWER = "#2563eb", "#9ca3af"


def draw(ratios):
    """A bar for each row of `PANELS` that was measured."""
    panels = {}
    for title, rows in PANELS.items():
        if measured := {work: label for work, label in rows.items() if work in ratios}:
            panels[title] = measured
    if not panels:
        raise SystemExit("None of the chart's races was run. They are in test_updates.py and test_logs.py.")
    figure = Figure(figsize=(10.5, 3.3), layout="constrained")
    for axes, (title, rows) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        values = [ratios[work] for work in rows]
        bars = axes.barh(list(rows.values()), values, 0.7, color=[FASTER if value >= 1 else SLOWER for value in values])
        axes.bar_label(bars, [f"{value:.1f}×" for value in values], padding=3, backgroundcolor="white")
        axes.axvline(1, color="black", linewidth=0.8, linestyle="--")
        axes.set(xticks=[1], xticklabels=["the peer's speed"], xlim=(0, 1.15 * max(values)))
        axes.set_title(title, fontsize=10, loc="right")
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="files from --benchmark-json or --benchmark-save")
    parser.add_argument("--output", required=True, help="the SVG file to write")
    arguments = parser.parse_args()
    ratios = {}
    for path in arguments.paths:
        for race in races(json.loads(path.read_text(encoding="utf-8"))["benchmarks"]):
            if race.peers:
                ratios[race.work] = min(map(seconds, race.peers)) / seconds(race.ours)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "classtally", "font.size": 9}):
        draw(ratios).savefig(arguments.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
