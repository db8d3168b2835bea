"""What the benchmarks on the CPU share: Smelt's side as a library, and timing by turns."""

import ctypes
import statistics
import time
from collections.abc import Callable
from pathlib import Path

Runner = Callable[[], object]

TURN_SECONDS = 0.15
# Both libraries' threads spin for a while after a run, and must be asleep before the other's turn.
SETTLE_SECONDS = 0.15


class Library:
    """The functions of libsmelt_bench.so."""

    def __init__(self, path: Path) -> None:
        self.library = ctypes.CDLL(str(path.resolve()))

    def call(self, name: str, *arguments: object) -> None:
        function = getattr(self.library, name)
        function.restype = ctypes.c_char_p
        if error := function(*arguments):
            raise SystemExit(f"Smelt failed: {error.decode()}")


def take_turns(runners: dict[str, Runner], turns: int) -> dict[str, float]:
    """The median seconds of each, over all its runs but the first of each turn."""
    samples: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(turns):
        for name, run in runners.items():
            time.sleep(SETTLE_SECONDS)
            run()
            deadline = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < deadline:
                run()
                samples[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in samples.items()}
