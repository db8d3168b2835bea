"""What the benchmarks on the CPU share: C++ as a library, timing by turns, and peak memory."""

import ctypes
import multiprocessing
import re
import statistics
import threading
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

Runner = Callable[[], object]
Turn = Callable[[], list[float]]  # gives the seconds of each run

TURN_SECONDS = 0.04
WARMING_SECONDS = 0.005
# Waking threads and filling caches are lost in a run this long, so it needs no run before it.
LONG_RUN_SECONDS = 0.15
HOPELESS_FACTOR = 1.5


class Library:
    """A shared library whose functions return null, or an error's message."""

    def __init__(self, path: Path) -> None:
        self.library = ctypes.CDLL(str(path.resolve()))

    def bind(self, name: str, *arguments: object) -> Runner:
        function = getattr(self.library, name)
        function.restype = ctypes.c_char_p

        def run() -> None:
            if error := function(*arguments):
                raise RuntimeError(error.decode())

        return run

    def call(self, name: str, *arguments: object) -> None:
        self.bind(name, *arguments)()


def is_another_thread_running() -> bool:
    for thread in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            state = (thread / "stat").read_text().rpartition(")")[2].split()[0]
            if state in ("R", "D") and int(thread.name) != threading.get_native_id():
                return True
    return False


def settle(patience: float = 10) -> None:
    """Waits for all other threads to sleep. Every library's workers spin for a while after a run."""
    deadline = time.monotonic() + patience
    while is_another_thread_running():
        if time.monotonic() > deadline:
            raise RuntimeError("a thread never sleeps, and would slow the next side: is OMP_WAIT_POLICY set?")
        time.sleep(0.001)


def run_for(run: Runner, seconds: float) -> list[float]:
    """The seconds of each run, of which there is at least one."""
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or not samples:
        run()
        samples.append(time.perf_counter() - start)
    return samples


def take_turn(run: Runner) -> list[float]:
    """Leaves all threads asleep."""
    settle()
    warming = run_for(run, WARMING_SECONDS)
    samples = warming if warming[0] > LONG_RUN_SECONDS else run_for(run, TURN_SECONDS)
    settle()
    return samples


def take_turns(sides: Mapping[str, Turn], turns: int, contests: Collection[Collection[str]] = ()) -> dict[str, float]:
    """Each side's median seconds.

    Of the sides in a contest only the fastest matters, so one drops out once even its best run is far behind. One
    stall can spoil a whole turn of short runs, so those get a second.
    """
    samples: dict[str, list[float]] = {name: [] for name in sides}
    active = list(sides)
    for turn in range(turns):
        for name in active:
            samples[name] += sides[name]()
        for contest in filter(None, contests):
            limit = HOPELESS_FACTOR * min(statistics.median(samples[name]) for name in contest)
            limit = limit if turn > 0 else max(limit, TURN_SECONDS)
            active = [name for name in active if name not in contest or min(samples[name]) <= limit]
    return {name: statistics.median(times) for name, times in samples.items()}


def mebibytes(field: str) -> float:
    """Of this process: VmRSS is what is resident, and VmHWM the most that ever was."""
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024


def new_process() -> ProcessPoolExecutor:
    """One that has loaded nothing yet."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with new_process() as process:
        return process.submit(function, *arguments).result()
