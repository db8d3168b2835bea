"""Smelt beside its peers, and beside the limits of the machine."""

import json
import sys
from collections.abc import Mapping
from functools import partial

import numpy as np
from harness import Runner, settle, take_turn, take_turns

from .layers import NotOffered
from .problem import Problem, aligned_like
from .report import milliseconds
from .results import Result, fastest_forms
from .sides import PEAK_OPERATIONS, PEERS, Setup, Smelt, arithmetic, check, copies, copies_like
from .workloads import Workload


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def time_all(runners: Mapping[str, Runner], turns: int, *contests: list[str]) -> dict[str, float]:
    return take_turns({name: partial(take_turn, run) for name, run in runners.items()}, turns, contests)


def prepare_peers(problem: Problem, setup: Setup, forms: list[str], explains: bool) -> dict[str, Runner]:
    runners = {}
    for form in forms:
        try:
            runners[form] = PEERS[form](problem, setup)
            check(form, runners[form], problem)
        except NotOffered as reason:
            if explains:
                note(f"{form} does not offer {reason}")
    return runners


class Standings:
    """How far each peer was behind the fastest, the last time that they all ran a problem."""

    def __init__(self, problem: Problem, setup: Setup) -> None:
        self.path = problem.folder / f"standings-{setup.threads}.json"

    def record(self, seconds: dict[str, float]) -> None:
        self.path.write_text(json.dumps({form: time / min(seconds.values()) for form, time in seconds.items()}))

    def leaders(self, forms: list[str]) -> list[str]:
        """Those within a fifth of the fastest of `forms`; all of them if nothing is known."""
        known = json.loads(self.path.read_text()) if self.path.exists() else {}
        known = {form: known[form] for form in forms if form in known}
        return [form for form in known if known[form] <= 1.2 * min(known.values())] or forms


def compare(
    workload: Workload, setup: Setup, forms: list[str], turns: int, *, quick: bool, records: bool, explains: bool
) -> Result:
    problem = Problem(workload, setup.cache)
    standings = Standings(problem, setup)
    # The tuner needs the processors to itself.
    settle()
    ours = {precision: Smelt(problem, setup, precision) for precision in workload.precisions}
    if explains:
        note("\n".join(smelt.explain() for smelt in ours.values()))
    errors = "/".join(f"{check(f'Smelt at {name}', smelt, problem):.0e}" for name, smelt in ours.items())
    chosen = standings.leaders(forms) if quick else forms
    peers = prepare_peers(problem, setup, chosen, explains)
    limits = copies_like(problem, setup) if workload.is_memory_bound else {}
    seconds = time_all({**ours, **peers, **limits, "peak": arithmetic(setup)}, turns, list(peers), list(limits))
    at_peak = seconds.pop("peak") * problem.operations / PEAK_OPERATIONS
    if records and chosen == forms:
        standings.record({form: seconds[form] for form in peers})
    result = Result(workload, fastest_forms(seconds), 0 if workload.is_memory_bound else at_peak)
    times = ", ".join(f"{form} {milliseconds(seconds[form])}" for form in sorted(seconds, key=seconds.__getitem__))
    speedups = "/".join(f"{speedup:.2f}x" for speedup in result.speedups.values())
    note(f"{workload.name:<18}{speedups:>12}  error {errors}  ms: {times}")
    return result


def describe_machine(setup: Setup, turns: int) -> str:
    evaluations, mebibytes = 1000, 256
    source = aligned_like(np.ones(mebibytes << 18, np.float32))
    moves = dict(copies(source, aligned_like(source), setup))
    others = {
        "arithmetic": arithmetic(setup),
        "small": setup.library("plan").bind("evaluate_small", evaluations),
    }
    others["small"]()
    seconds = fastest_forms(time_all(moves | others, turns, list(moves)))
    peak, bandwidth = PEAK_OPERATIONS / seconds["arithmetic"] / 1e9, 2 * source.nbytes / seconds["copy"] / 1e9
    return (
        f"Multiply-adds peak at {peak:.0f} GFLOP/s, and a copy of {mebibytes} MiB moves {bandwidth:.1f} GB/s. "
        "A warm evaluation of `relu(a * 2 + b)` on 16 elements, into a new tensor, takes "
        f"{1e6 * seconds['small'] / evaluations:.2f} microseconds."
    )
