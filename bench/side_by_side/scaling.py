"""How Smelt's time follows the batch and the threads, and how much memory it takes."""

import os
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from harness import Runner, in_new_process, mebibytes, new_process, settle, take_turn, take_turns

from .compare import time_all
from .problem import Problem, files_of
from .report import milliseconds, verdict
from .results import fastest_forms
from .sides import Setup, Smelt, check, copies_like, onnx_runtime
from .workloads import Workload

BATCH_HEADER = ["Work", "Input", "Smelt, ms", "Ten times the batch, ms", "Growth", "A copy's growth", "Met"]
MOST_GROWTH = 11
THREADS_HEADER = ["Work", "Input", "One thread, ms", "All threads, ms", "Speed-up", "Target", "Met"]
LEAST_EFFICIENCY = 0.9
MEMORY_HEADER = ["Work", "Input", "Smelt, MiB", "Above its start", "ONNX Runtime, MiB", "Above its start", "Met"]


def checked_smelt(problem: Problem, setup: Setup) -> Runner:
    settle()
    smelt = Smelt(problem, setup)
    check("Smelt", smelt, problem)
    return smelt


def batch_row(workload: Workload, setup: Setup, turns: int) -> list[str]:
    runners: dict[str, Runner] = {}
    contests = []
    for size, each in (("small", workload), ("large", workload.with_batch_times(10))):
        problem = Problem(each, setup.cache)
        copies = copies_like(problem, setup) if workload.is_memory_bound else {}
        runners |= {size: checked_smelt(problem, setup)} | {f"{size} {form}": run for form, run in copies.items()}
        contests.append([f"{size} {form}" for form in copies])
    seconds = fastest_forms(time_all(runners, turns, *contests))
    growth = seconds["large"] / seconds["small"]
    copy = seconds["large copy"] / seconds["small copy"] if workload.is_memory_bound else 0
    times = [milliseconds(seconds["small"]), milliseconds(seconds["large"])]
    return [*times, f"{growth:.1f}x", f"{copy:.1f}x" if copy else "", verdict(growth <= max(MOST_GROWTH, copy))]


# Smelt's threads belong to the process, so each number of them has a process, which keeps its runner here.
resident: list[Runner] = []


def become_resident(workload: Workload, setup: Setup) -> None:
    os.environ["SMELT_THREADS"] = str(setup.threads)
    resident.append(checked_smelt(Problem(workload, setup.cache), setup))
    settle()


def resident_turn() -> list[float]:
    return take_turn(resident[0])


def threads_row(workload: Workload, setup: Setup, turns: int) -> list[str]:
    files_of(workload, setup.cache)
    settle()
    with ExitStack() as stack:
        sides = {}
        for name, threads in (("one", 1), ("all", setup.threads)):
            process = stack.enter_context(new_process())
            process.submit(become_resident, workload, replace(setup, threads=threads)).result()
            sides[name] = partial(lambda each: each.submit(resident_turn).result(), process)
        seconds = take_turns(sides, turns)
    speedup, target = seconds["one"] / seconds["all"], LEAST_EFFICIENCY * setup.threads
    return [*map(milliseconds, seconds.values()), f"{speedup:.2f}x", f"{target:g}x", verdict(speedup >= target)]


def peak_memory(side: str, workload: Workload, setup: Setup) -> tuple[float, float]:
    """The most that is resident: in all, and above what was when the side's library and the inputs were loaded."""
    problem = Problem(workload, setup.cache)
    if side == "Smelt":
        setup.library("plan")
    else:
        import onnxruntime  # noqa: F401
    start = mebibytes("VmRSS")
    run = (Smelt if side == "Smelt" else onnx_runtime)(problem, setup)
    check(side, run, problem)
    run()
    return mebibytes("VmHWM"), mebibytes("VmHWM") - start


def memory_row(workload: Workload, setup: Setup, _: int) -> list[str]:
    """With a warm kernel cache, so that neither LLVM nor the tuner is counted."""
    checked_smelt(Problem(workload, setup.cache), setup)
    ours, theirs = (in_new_process(peak_memory, side, workload, setup) for side in ("Smelt", "ONNX Runtime"))
    return [*(f"{size:.0f}" for size in (*ours, *theirs)), verdict(ours[0] <= theirs[0] and ours[1] <= theirs[1])]
