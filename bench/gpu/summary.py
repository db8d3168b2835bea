"""Prints a report's verdicts as the manual's table, and draws them: summary.py REPORT CHART."""

import json
import sys
from pathlib import Path

from speed_chart import Bar, draw_bars
from targets import TARGETS


def main() -> None:
    verdicts = json.loads(Path(sys.argv[1]).read_text())["targets"]
    print("| Work | Cases | Geometric mean | Least | Slowest case | Target | Met |\n|---|---|---|---|---|---|---|")
    bars = []
    for target in (each for each in TARGETS if each.work in verdicts):
        cases, mean, least, slowest, is_met = verdicts[target.work].values()
        aim = f"{target.mean:g}x, none under {target.least:g}x" if target.mean else f"{target.least:g}x"
        cells = [target.work, cases, f"{mean:.2f}x", f"{least:.2f}x", f"`{slowest}`", aim, "Yes" if is_met else "No"]
        print(f"| {' | '.join(map(str, cells))} |")
        remark = "a copy" if target.peers == ("copy",) else "PyTorch"
        bars.append(Bar(target.work, mean, target.mean or target.least, remark))
    draw_bars(bars, Path(sys.argv[2]))


if __name__ == "__main__":
    main()
