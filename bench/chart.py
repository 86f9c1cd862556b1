"""Draws the README's chart. Run `pytest bench --races races.json`, then `python bench/chart.py races.json`."""

import json
import sys
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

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
    figure = Figure(figsize=(10.5, 3.3), layout="constrained")
    for axes, (title, rows) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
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


if __name__ == "__main__":
    races = [race for path in sys.argv[1:] for race in json.loads(Path(path).read_text(encoding="utf-8"))]
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "classtally", "font.size": 9}):
        figure = draw({race["work"]: race["peer_seconds"] / race["seconds"] for race in races})
        figure.savefig(Path(__file__).parent.parent / "docs/speed.svg", metadata={"Date": None})
