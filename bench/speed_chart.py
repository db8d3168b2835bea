"""Speeds over a peer's as a chart."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

# Text stays text, and the same results give the same file.
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "smelt", "font.size": 9}


@dataclass(frozen=True)
class Bar:
    title: str
    speedup: float
    target: float
    remark: str
    speedup_at_fast: float = 0


def draw_bars(bars: list[Bar], path: Path) -> None:
    """In the format that the path's suffix names."""
    rows = range(len(bars))
    speedups = [bar.speedup for bar in bars]
    at_fast = [bar.speedup_at_fast for bar in bars]
    targets = [bar.target for bar in bars]
    with rc_context(STYLE):
        figure = Figure(figsize=(10, 1.1 + 0.3 * len(bars)), layout="constrained")
        axes = figure.subplots()
        if any(at_fast):
            axes.barh(rows, at_fast, 0.62, color="#f3c9a8", label="Gained at the precision fast")
        axes.barh(rows, speedups, 0.62, color="#e07b39")
        axes.axvline(1, color="#555555", linewidth=0.8, linestyle=":")
        axes.scatter(targets, rows, 150, "black", marker="|", linewidths=1.6, label="Target", zorder=3)
        axes.set_yticks(rows, [bar.title for bar in bars])
        axes.set(xlim=(0, 1.03 * max(1, *speedups, *at_fast, *targets)), ylim=(len(bars) - 0.5, -0.5))
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set_xlabel("Smelt's speed over the fastest peer's, or a copy's")
        labels = [f"{bar.speedup:.2f}x  {bar.remark}" for bar in bars]
        figures = axes.secondary_yaxis("right")
        figures.set_ticks(rows, labels)
        for each in (axes, figures):
            each.tick_params(axis="y", length=0)
            each.spines[["top", "right", "left"]].set_visible(False)
        figure.legend(loc="outside upper right", frameon=False)
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
