"""Results as a chart."""

from pathlib import Path

from speed_chart import Bar, draw_bars

from .results import TITLES, Result


def draw(results: list[Result], path: Path) -> None:
    bars = [
        Bar(
            f"{each.workload.title}  {list(each.workload.shape)}",
            each.speedup,
            each.workload.target,
            TITLES[each.rival],
        )
        for each in results
        if each.speedup and each.rival
    ]
    draw_bars(bars, path)
