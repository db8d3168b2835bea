"""Counts what the GPU suite's kernels do on the simulator, beside Triton's. Run it with `tools/dev gpu-counts`."""

import argparse
import multiprocessing
import os
import sys
from collections import Counter
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import simulation
import suite
from assembler import Assembler, Assembly
from simulation import Launch, Outcome

TRAFFIC_BOUNDS = {"pointwise": 1.1, "row": 1.1, "window": 1.3}
# The rest may be the ragged ends of rows.
WIDE_SHARE_BOUND = 0.9
COLUMNS = ["Case", "By", "Blocks (run)", "Threads", "Traffic", "Requested", "16-byte loads, stores", "Conflicts (loop)"]
COLUMNS += ["Instructions", "Per `mma` (loop)", "Per `HMMA`", "Registers", "Spills", "Misses"]
HEADING = [f"| {' | '.join(COLUMNS)} |", "|" + "---|" * len(COLUMNS)]
RESULTS = Path(__file__).parent / "results"
# A worker holds up to 3 GB.
MOST_WORKERS = 4


@dataclass(frozen=True)
class Kernel:
    launch: Launch
    assembly: Assembly


def counted_cases(large: bool) -> list[suite.Case]:
    return [case for case in suite.timed_cases(large) if case.kind != "network"]


def has_triton(case: suite.Case) -> bool:
    is_kernel_case = any(case.name == each.name for each in suite.kernel_cases(large=True))
    # Triton multiplies no unsigned bytes.
    return is_kernel_case or case.operator in ("matmul", "attention") or case.output.dtype == "i8"


def instructions_per_mma(launches: list[Launch]) -> float:
    mmas = sum(launch.mmas for launch in launches)
    return sum(launch.instructions for launch in launches) / mmas if mmas else float("inf")


def missed_bounds(case: suite.Case, kernels: list[Kernel], triton: Outcome | None) -> list[str]:
    launches = [kernel.launch for kernel in kernels]
    missed = {
        "spills": any(kernel.assembly.spilled_bytes for kernel in kernels),
        "slowed": any(kernel.assembly.is_slowed for kernel in kernels),
    }
    if case.kind in TRAFFIC_BOUNDS:
        missed["traffic"] = sum(launch.traffic for launch in launches) > TRAFFIC_BOUNDS[case.kind] * case.least_bytes
        source, result = sum(operand.size for operand in case.inputs), case.output.size
        missed["narrow loads"] = sum(launch.loaded["16"] for launch in launches) < WIDE_SHARE_BOUND * source
        # A reduction's few results need not be stored as vectors.
        wide_stores = sum(launch.stored["16"] for launch in launches)
        missed["narrow stores"] = 8 * result >= source and wide_stores < WIDE_SHARE_BOUND * result
    else:
        missed["conflicts"] = any(launch.loop_conflicts for launch in launches)
        if case.output.dtype != "f32" or case.options.get("tf32"):
            missed["no mma"] = not any(launch.mmas for launch in launches)
            if case.operator == "matmul" and triton and not missed["no mma"]:
                missed["instructions"] = instructions_per_mma(launches) > instructions_per_mma(triton.launches)
    return [name for name, is_missed in missed.items() if is_missed]


def ratio(value: int, base: int) -> str:
    return f"{value / base:.2f}" if base else "-"


def wide_share(sizes: Counter[str]) -> str:
    return f"{sizes['16'] / sizes.total():.0%}" if sizes.total() else "-"


def cells(case: suite.Case, kernel: Kernel) -> list[str]:
    launch, assembly = kernel.launch, kernel.assembly
    per_mma = ["-", "-"]
    if launch.mmas:
        in_loop = ratio(launch.loop_instructions, launch.loop_multiplies)
        per_hmma = assembly.instructions_per_hmma()
        per_mma = [f"{ratio(launch.instructions, launch.mmas)} ({in_loop})", f"{per_hmma:.2f}" if per_hmma else "-"]
    return [
        f"{launch.blocks:,} ({launch.blocks_run:,})",
        str(launch.threads),
        ratio(launch.traffic, case.least_bytes),
        ratio(launch.requested, case.least_bytes),
        f"{wide_share(launch.loaded)}, {wide_share(launch.stored)}",
        f"{launch.conflicts:,}" + (f" ({launch.loop_conflicts:,})" if case.kind not in TRAFFIC_BOUNDS else ""),
        f"{launch.instructions:,}",
        *per_mma,
        str(assembly.registers),
        str(assembly.spilled_bytes),
    ]


def table_row(texts: list[str]) -> str:
    return f"| {' | '.join(texts)} |"


def rows_of(case: suite.Case, author: str, kernels: list[Kernel], remarks: list[str]) -> list[str]:
    rows = []
    for index, texts in enumerate([cells(case, kernel) for kernel in kernels] or [["-"] * (len(COLUMNS) - 3)]):
        title = case.name if index == 0 and author == "Smelt" else ""
        label = f"{author} {index + 1}/{len(kernels)}" if len(kernels) > 1 else author
        rows.append(table_row([title, label, *texts, ", ".join(remarks) if index == 0 else ""]))
    return rows


def keep(folder: Path, stem: str, kernels: list[Kernel]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for index, kernel in enumerate(kernels, 1):
        (folder / f"{stem}.{index}.ptx").write_text(kernel.launch.ptx)
        (folder / f"{stem}.{index}.sass").write_text(kernel.assembly.sass)


def summary_of(rows: dict[str, list[str]]) -> str:
    """A case's first row has its misses."""
    failed = {name for name, own in rows.items() if any("| FAILED: " in row for row in own)}
    missed = {name for name, own in rows.items() if not own[0].endswith("|  |") and "| FAILED: " not in own[0]}
    return f"These are counts, not times. Of {len(rows)} cases, {len(failed)} failed and {len(missed)} miss a bound."


def updated_rows(path: Path, fresh: dict[str, list[str]]) -> dict[str, list[str]]:
    """Those of a report, in the suite's order, with the fresh ones in their place."""
    rows: dict[str, list[str]] = {}
    name = ""
    for line in path.read_text().partition(HEADING[1] + "\n")[2].splitlines():
        name = line.split("|")[1].strip() or name
        rows.setdefault(name, []).append(line)
    rows |= fresh
    return {case.name: rows[case.name] for case in counted_cases(large=True) if case.name in rows}


def write_report(path: Path, architecture: str, rows: dict[str, list[str]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    summary, table = summary_of(rows), [*HEADING, *(row for own in rows.values() for row in own)]
    source = "`tools/dev gpu-counts` wrote this page, and `docs/gpu-counts.md` explains its columns."
    path.write_text("\n".join([f"# GPU kernel counts for {architecture}", "", source, summary, "", *table, ""]))


def is_standard(arguments: argparse.Namespace) -> bool:
    """Whether it counts as the committed table was counted."""
    return not arguments.no_triton and arguments.arch == "sm_90" and arguments.sample is None


def count_cases(arguments: argparse.Namespace, workers: Executor) -> bool:
    """Prints the table, writes the report, and says whether every case ran."""
    cases = suite.select(counted_cases(large=True), arguments.filters)
    assembler = Assembler(arguments.build / "assembled")
    libraries, with_triton = arguments.build / "lib", not arguments.no_triton
    pending = [
        workers.submit(simulation.count, case, libraries, with_triton and has_triton(case), arguments.sample)
        for case in cases
    ]
    print(*HEADING, sep="\n")
    table: dict[str, list[str]] = {}
    has_failed = False
    for case, future in zip(cases, pending, strict=True):
        outcomes = future.result()
        for author, outcome in outcomes.items():
            kernels = [Kernel(launch, assembler.assemble(launch.ptx)) for launch in outcome.launches]
            remarks = [f"FAILED: {outcome.failure}"] if outcome.failure else []
            if remarks:
                has_failed = True
            elif author == "Smelt":
                remarks = missed_bounds(case, kernels, outcomes.get("Triton"))
            rows = rows_of(case, author, kernels, remarks)
            print(*rows, sep="\n", flush=True)
            table.setdefault(case.name, []).extend(rows)
            if arguments.keep:
                keep(arguments.keep, f"{case.name}.{author.lower()}", kernels)

    print(f"\n{summary_of(table)}")
    writes_results = is_standard(arguments) and (arguments.update or not arguments.filters)
    if path := arguments.report or (RESULTS / "counts.md" if writes_results else None):
        write_report(path, arguments.arch, updated_rows(path, table) if arguments.update else table)
        print(f"The report is {path}")
    return not has_failed


def check_triton(arguments: argparse.Namespace, workers: Executor) -> bool:
    cases = suite.select(list(filter(has_triton, counted_cases(large=False))), arguments.filters)
    pending = [workers.submit(simulation.check_triton, case, arguments.build / "lib") for case in cases]
    for case, future in zip(cases, pending, strict=True):
        print(f"{case.name}: {future.result() or 'right'}", flush=True)
    return not any(future.result() for future in pending)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev gpu-counts", description=__doc__)
    parser.add_argument("filters", nargs="*", metavar="NAME", help="run the cases with any of these in their name")
    parser.add_argument("--arch", choices=["sm_80", "sm_90"], default="sm_90", help="an A100, or by default an H100")
    parser.add_argument("--sample", type=int, metavar="BLOCKS", help="run this many blocks of a launch, or all with 0")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave each kernel's PTX and SASS there")
    parser.add_argument(
        "--report",
        type=Path,
        metavar="FILE",
        help="write the table there; a run of every case as sm_90 writes bench/gpu/results/counts.md by default",
    )
    parser.add_argument("--update", action="store_true", help="replace only these cases' rows in counts.md")
    triton = parser.add_mutually_exclusive_group()
    triton.add_argument("--no-triton", action="store_true", help="count only Smelt's kernels")
    triton.add_argument("--check-triton", action="store_true", help="only check Triton's results, at the small sizes")
    arguments = parser.parse_intermixed_args()
    if not 0 <= (arguments.sample or 0) <= 65536:
        parser.error("--sample takes a number from 0 to 65536")
    if arguments.update and (arguments.report or not is_standard(arguments)):
        parser.error("--update does not go with --report, --no-triton, --sample or another --arch")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    workers = ProcessPoolExecutor(
        min(os.cpu_count() or 1, MOST_WORKERS),
        multiprocessing.get_context("spawn"),
        simulation.pose_as,
        (arguments.arch, arguments.build / "lib"),
    )
    try:
        succeeded = (check_triton if arguments.check_triton else count_cases)(arguments, workers)
    finally:
        workers.shutdown(cancel_futures=True)
    sys.exit(0 if succeeded else 1)


if __name__ == "__main__":
    main()
