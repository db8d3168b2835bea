"""Results as a chart."""

from pathlib import Path

from speed_chart import Bar, draw_bars

from .results import TITLES, Result


def draw(results: list[Result], path: Path) -> None:
    bars = [
        Bar(
            f"{each.workload.title}  {list(each.workload.shape)}",
            each.speedups["exact"],
            each.workload.target,
            f"exact, {each.speedups['fast']:.2f}x fast, over {TITLES[each.rival]}",
            each.speedups["fast"],
        )
        for each in results
        if each.rival
    ]
    draw_bars(bars, path)
