"""Times Smelt beside its peers on the CPU. Tables go to standard output and to files, progress to standard error."""

import argparse
import ctypes
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from . import low_precision, report, scaling
from .compare import compare, describe_machine, note, prepare_peers
from .problem import Problem
from .results import PEER_NAMES, side_of
from .sides import PEERS, Setup
from .sweep import sweep
from .workloads import ATTENTION, BF16, INT8, NETWORKS, PRECISIONS, TABLE, Workload

Row = TypeVar("Row")

PARTS = """\
parts:
  table      fused operators and networks, beside every peer (the default)
  networks   nine published architectures, at the default precision
  int8       four of them as ONNX Runtime's tool quantises them, beside it and OpenVINO
  bf16       four of them at the precision bf16, beside OpenVINO at bf16
  attention  attention, its backward pass, and a Transformer's training step
  sweep      60 other workloads, drawn from --seed
  batch      the table's workloads with ten times the batch
  threads    its compute-bound ones on one thread and on --threads
  memory     its networks' peak memory, beside ONNX Runtime's
"""
SCALING = {
    "batch": (scaling.BATCH_HEADER, scaling.batch_row),
    "threads": (scaling.THREADS_HEADER, scaling.threads_row),
    "memory": (scaling.MEMORY_HEADER, scaling.memory_row),
}
LOW_PRECISION = {"int8": INT8, "bf16": BF16}
PART_NAMES = ["table", "networks", *LOW_PRECISION, "attention", "sweep", *SCALING]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not a regular expression: {error}") from None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "tools/dev bench", description=__doc__, epilog=PARTS, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "smelt-bench"
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="what to measure: those below, or all")
    add("--only", type=pattern, default="", metavar="REGEX", help="workloads with this in their names; writes no files")
    add("--peers", nargs="*", choices=PEER_NAMES, metavar="PEER", help=f"some or none of: {', '.join(PEER_NAMES)}")
    add("--quick", action="store_true", help="only the peers that were near the fastest when they last all ran")
    add("--explain", action="store_true", help="print Smelt's kernels, and why a peer is left out")
    add("--list", action="store_true", help="print the workloads, and stop")
    add("--prepare", action="store_true", help="export the models, compile and check the peers, and time nothing")
    add("--seed", type=int, default=0)
    add("--threads", type=positive, default=2)
    add("--turns", type=positive, help="of each side; 11, or 5 in the sweep")
    add("--build", type=Path, default=Path("build"), help="the build folder, with the target side_by_side built")
    add("--cache", type=Path, default=cache, help="for exported models and torch.compile's code (%(default)s)")
    add("--output", type=Path, help="the folder for PART.md and table.svg; BUILD/results by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {*PART_NAMES, "all"}:
        parser.error(f"there is no part {', '.join(sorted(unknown))}: choose from {', '.join(PART_NAMES)} and all")
    arguments.parts = PART_NAMES if "all" in arguments.parts else arguments.parts or ["table"]
    return arguments


def configure_process(setup: Setup) -> None:
    os.environ["SMELT_THREADS"] = os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(setup.threads)
    os.environ["SMELT_DEVICE"] = "cpu"
    # LLVM's and Intel's OpenMP threads spin for 200 ms by default. No gap within a turn is near this long.
    os.environ.setdefault("KMP_BLOCKTIME", "10")
    os.environ["TORCHINDUCTOR_FREEZING"] = os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(setup.cache / "inductor")
    # PyTorch allocates in every run. As with the allocators that it recommends, freed memory stays mapped and touched.
    trim_threshold, most_mappings = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, -1)
    ctypes.CDLL(None).mallopt(most_mappings, 0)


class Benchmark:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.setup = Setup(arguments.build / "lib", arguments.cache.resolve(), arguments.threads)
        self.output: Path = arguments.output or arguments.build / "results"
        self.failures: list[str] = []
        peers = PEER_NAMES if arguments.peers is None else arguments.peers
        if arguments.peers is None and not self.setup.path("onednn").exists():
            note("oneDNN is left out, as the build found none under SMELT_ONEDNN.")
            peers = [peer for peer in peers if peer != "onednn"]
        self.forms = [form for form in PEERS if side_of(form) in peers]

    def require_libraries(self) -> None:
        sides = set() if set(self.arguments.parts) <= set(LOW_PRECISION) else set(map(side_of, self.forms))
        for name in ["plan", "limits", *({"onednn", "eigen"} & sides)]:
            if not self.setup.path(name).exists():
                raise SystemExit(f"There is no {self.setup.path(name)}: build the target side_by_side.")

    def workloads(self, part: str) -> list[Workload]:
        own = {"networks": NETWORKS, "attention": ATTENTION, "sweep": sweep(self.arguments.seed), **LOW_PRECISION}
        return [
            workload
            for workload in own.get(part, TABLE)
            if self.arguments.only.search(workload.name)
            and not (part == "threads" and workload.is_memory_bound)
            and (part != "memory" or workload.is_network)
        ]

    def for_each(self, part: str, measure: Callable[[Workload], Row]) -> list[Row]:
        """One workload's failure does not cost the times of the rest."""
        rows = []
        for workload in self.workloads(part):
            try:
                rows.append(measure(workload))
            except RuntimeError as error:
                self.failures.append(f"{part}, {workload.name}: {error}")
                note(f"Failed: {self.failures[-1]}")
        return rows

    def prepare(self, part: str, workload: Workload) -> None:
        if part in LOW_PRECISION:
            note(f"{workload.name}: exported to {low_precision.narrow_problem(workload, self.setup.cache).model}")
            return
        problem = Problem(workload.with_batch_times(10) if part == "batch" else workload, self.setup.cache)
        peers = prepare_peers(problem, self.setup, [] if part in SCALING else self.forms, self.arguments.explain)
        note(f"{problem.workload.name}: {', '.join(['exported', *peers])}")

    def conditions(self, arithmetic: str, sides: list[str]) -> str:
        versions = dict.fromkeys(map(self.setup.version, sides))
        tuning = f"tuning {os.environ.get('SMELT_TUNE', 'quick')}"
        return f"{', '.join([arithmetic, f'{self.setup.threads} threads', tuning, *versions])}."

    def compare_low_precision(self, part: str) -> str:
        offered = ["openvino"] if part == "bf16" else ["ort", "openvino"]
        sides = [side for side in offered if side in self.forms]
        options = {"turns": self.arguments.turns or 11, "explains": self.arguments.explain}
        results = self.for_each(part, partial(low_precision.compare, setup=self.setup, sides=sides, **options))
        table, summary = report.low_precision_table(results, part), report.summary(results, "narrow", part)
        return "\n\n".join([self.conditions(part, sides), table, summary])

    def compare(self, part: str) -> str:
        arguments, turns = self.arguments, self.arguments.turns or (5 if part == "sweep" else 11)
        # A turn or two is too little to rank the peers for later runs.
        options = {
            "quick": arguments.quick,
            "records": arguments.peers is None and turns > 2,
            "explains": arguments.explain,
        }
        results = self.for_each(part, lambda workload: compare(workload, self.setup, self.forms, turns, **options))
        sections = [self.conditions("f32", list(map(side_of, self.forms))), report.table(results)]
        if part == "sweep":
            sections.append(
                " ".join([f"Seed {arguments.seed}.", *(report.summary(results, each) for each in PRECISIONS)])
            )
        elif part == "networks":
            sections.append(report.summary(results, "exact"))
        elif part == "table" and not arguments.only.pattern and any(result.rival for result in results):
            from .chart import draw

            sections.append(describe_machine(self.setup, turns))
            draw(results, self.output / "table.svg")
        return "\n\n".join(sections)

    def scale(self, part: str) -> str:
        header, measure = SCALING[part]

        def row(workload: Workload) -> list[str]:
            cells = measure(workload, self.setup, self.arguments.turns or 11)
            note(f"{workload.name:<18}{'  '.join(cells)}")
            return [workload.title, str(list(workload.shape)), *cells]

        return report.markdown(header, self.for_each(part, row))

    def run(self, part: str) -> None:
        if self.arguments.prepare:
            self.for_each(part, lambda workload: self.prepare(part, workload))
            return
        self.output.mkdir(parents=True, exist_ok=True)
        measure = self.compare_low_precision if part in LOW_PRECISION else self.compare
        text = self.scale(part) if part in SCALING else measure(part)
        if not self.arguments.only.pattern:
            (self.output / f"{part}.md").write_text(f"{text}\n")
        print(f"\n{text}\n", flush=True)


def main() -> None:
    benchmark = Benchmark(parse_arguments())
    parts = [part for part in benchmark.arguments.parts if benchmark.workloads(part)]
    if not parts:
        raise SystemExit(f"No workload's name has '{benchmark.arguments.only.pattern}' in it; --list shows them all.")
    if benchmark.arguments.list:
        for part in parts:
            for workload in benchmark.workloads(part):
                print(f"{part:<10}{workload.name:<20}{list(workload.shape)!s:<24}{workload.title}")
        return
    benchmark.require_libraries()
    configure_process(benchmark.setup)
    try:
        for part in parts:
            benchmark.run(part)
    except ModuleNotFoundError as error:
        raise SystemExit(
            f"{sys.executable} has no {error.name}: see bench.txt and openvino.txt in third_party/python."
        ) from None
    if benchmark.failures:
        raise SystemExit("\n".join(["These failed, and are not in the tables:", *benchmark.failures]))
