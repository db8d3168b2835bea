"""Results as Markdown."""

import math
import statistics
from collections.abc import Iterable, Sequence

from .results import PEER_NAMES, TITLES, LowPrecisionResult, Result
from .workloads import PRECISIONS


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def milliseconds(seconds: float) -> str:
    """To three digits."""
    return f"{1e3 * seconds:.{max(0, -1 - math.floor(math.log10(seconds)))}f}"


def verdict(is_met: bool) -> str:
    return "yes" if is_met else "**no**"


def table(results: list[Result]) -> str:
    sides = [side for side in TITLES if any(side in result.seconds for result in results)]
    precisions = [side for side in sides if side in PRECISIONS]
    has_peak = any(result.seconds_at_peak for result in results)

    def row(result: Result) -> list[str]:
        times = {side: milliseconds(seconds) for side, seconds in result.seconds.items()}
        cells = [f"**{times[side]}**" if side == result.rival else times.get(side, "") for side in sides]
        if has_peak:
            cells.append(f"{result.seconds_at_peak / result.seconds['exact']:.0%}" if result.seconds_at_peak else "")
        workload, speedups = result.workload, result.speedups
        outcome = [""] * (len(precisions) + 2)
        if speedups:
            ratios = [f"{speedup:.2f}x" for speedup in speedups.values()]
            outcome = [*ratios, f"{workload.target:g}x", verdict(speedups[precisions[-1]] >= workload.target)]
        return [workload.title, str(list(workload.shape)), *cells, *outcome]

    header = ["Work", "Input", *(TITLES[side] for side in sides), *["Share of the FMA peak, exact"] * has_peak]
    header += [*(f"Speed-up, {name}" for name in precisions), *(f"Target at {name}" for name in precisions[-1:]), "Met"]
    return f"Milliseconds. The speed-up is over the time in bold.\n\n{markdown(header, map(row, results))}"


def low_precision_table(results: list[LowPrecisionResult], name: str) -> str:
    peers = [side for side in PEER_NAMES if any(side in result.seconds for result in results)]
    titles = {"narrow": f"Smelt {name}", **{side: TITLES[side] for side in peers}}

    def row(result: LowPrecisionResult) -> list[str]:
        times = {side: milliseconds(seconds) for side, seconds in result.seconds.items()}
        cells = [f"**{times[side]}**" if side == result.rival else times[side] for side in ("exact", *titles)]
        errors = [f"{result.errors[side]:.1e}" for side in titles]
        outcome = [f"{result.speedups['narrow']:.2f}x", verdict(result.is_met)] if result.rival else ["", ""]
        return [result.workload.title, str(list(result.workload.shape)), *cells, *errors, *outcome]

    header = ["Work", "Input", "Smelt f32", *titles.values(), *(f"Error, {title}" for title in titles.values())]
    reference = "the result without rounding" if name == "bf16" else "ONNX Runtime's unoptimised result"
    return (
        f"Milliseconds. The speed-up is over the time in bold. An error is the distance from {reference}, over that "
        f"result's norm.\n\n{markdown([*header, 'Speed-up', 'Met'], map(row, results))}"
    )


def summary(results: Sequence[Result], precision: str, name: str = "") -> str:
    speedups = [(result.speedups[precision], result.workload) for result in results if result.rival]
    if not speedups:
        return "No peer offers this work."
    least, worst = min(speedups, key=lambda pair: pair[0])
    mean = statistics.geometric_mean(speedup for speedup, _ in speedups)
    missed = sum(speedup < workload.target for speedup, workload in speedups)
    return (
        f"At {name or precision}, over the fastest peer, in {len(speedups)} workloads: {mean:.2f}x in geometric mean, "
        f"and {least:.2f}x at least ({worst.name}). Under their target: {missed}."
    )
