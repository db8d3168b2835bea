"""Counts what the GPU suite's kernels do on the simulator, beside Triton's. Run it with `tools/dev gpu-counts`."""

import argparse
import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import suite
from assembler import Assembler, Assembly
from simulation import Launch, Outcome, pose_as, simulate

TRAFFIC_BOUNDS = {"pointwise": 1.1, "row": 1.1, "window": 1.3}
# The rest may be the ragged ends of rows.
WIDE_SHARE_BOUND = 0.9
COLUMNS = ["Case", "By", "Traffic", "Requested", "16-byte loads, stores", "Conflicts (loop)", "Instructions"]
COLUMNS += ["Per `mma` (loop)", "Per `HMMA`", "Registers", "Spills", "Misses"]
TABLE_START, TABLE_END = "<!-- counts -->\n", "<!-- end of counts -->\n"


@dataclass(frozen=True)
class Kernel:
    """A launch on sm_80, and its code for each architecture. Some are missing where those split work differently."""

    launch: Launch | None
    code: dict[str, tuple[str, Assembly]]


def assemble(outcomes: dict[str, Outcome], assembler: Assembler) -> list[Kernel]:
    kernels = []
    for launches in zip_longest(*(outcome.launches for outcome in outcomes.values())):
        pairs = zip(outcomes, launches, strict=True)
        code = {name: (launch.ptx, assembler.assemble(launch.ptx, name)) for name, launch in pairs if launch}
        kernels.append(Kernel(launches[0], code))
    return kernels


def instructions_per_mma(outcome: Outcome) -> float:
    multiplies = sum(launch.matrix_instructions for launch in outcome.launches)
    return sum(launch.instructions for launch in outcome.launches) / multiplies if multiplies else float("inf")


def missed_bounds(case: suite.Case, ours: Outcome, triton: Outcome | None, kernels: list[Kernel]) -> list[str]:
    launches = ours.launches
    missed = {"spills": any(assembly.spilled_bytes for kernel in kernels for _, assembly in kernel.code.values())}
    if case.kind in TRAFFIC_BOUNDS:
        missed["traffic"] = sum(launch.traffic for launch in launches) > TRAFFIC_BOUNDS[case.kind] * case.least_bytes
        source, result = case.inputs[0].size, case.output.size
        missed["narrow loads"] = sum(launch.loaded["16"] for launch in launches) < WIDE_SHARE_BOUND * source
        # A reduction's few results need not be stored as vectors.
        wide_stores = sum(launch.stored["16"] for launch in launches)
        missed["narrow stores"] = 8 * result >= source and wide_stores < WIDE_SHARE_BOUND * result
    else:
        missed["conflicts"] = any(launch.loop_conflicts for launch in launches)
        if case.output.dtype != "f32" or case.options.get("tf32"):
            missed["no mma"] = not any(launch.matrix_instructions for launch in launches)
            if case.operator == "matmul" and triton and not missed["no mma"]:
                missed["instructions"] = instructions_per_mma(ours) > instructions_per_mma(triton)
    return [name for name, is_missed in missed.items() if is_missed]


def ratio(value: int, base: int) -> str:
    return f"{value / base:.2f}" if base else "-"


def wide_share(sizes: Counter[str]) -> str:
    return f"{sizes['16'] / sizes.total():.0%}" if sizes.total() else "-"


def cells(case: suite.Case, kernel: Kernel) -> list[str]:
    assemblies = [assembly for _, assembly in kernel.code.values()]
    registers = "/".join(str(assembly.registers) for assembly in assemblies)
    spills = [assembly.spilled_bytes for assembly in assemblies]
    resources = [registers, "/".join(map(str, spills)) if any(spills) else "0"]
    if not (launch := kernel.launch):
        return ["-"] * 7 + resources
    per_mma = ["-", "-"]
    if launch.matrix_instructions:
        in_loop = ratio(launch.loop_instructions, launch.loop_multiplies)
        per_hmma = assemblies[0].instructions_per_hmma()
        per_mma = [
            f"{ratio(launch.instructions, launch.matrix_instructions)} ({in_loop})",
            f"{per_hmma:.2f}" if per_hmma else "-",
        ]
    return [
        ratio(launch.traffic, case.least_bytes),
        ratio(launch.requested, case.least_bytes),
        f"{wide_share(launch.loaded)}, {wide_share(launch.stored)}",
        f"{launch.conflicts:,}" + (f" ({launch.loop_conflicts:,})" if case.kind == "contraction" else ""),
        f"{launch.instructions:,}",
        *per_mma,
        *resources,
    ]


def table_row(texts: list[str]) -> str:
    return f"| {' | '.join(texts)} |"


def rows_of(case: suite.Case, author: str, kernels: list[Kernel], remarks: list[str]) -> list[str]:
    rows = []
    for index, kernel in enumerate(kernels or [Kernel(None, {})]):
        title = case.name if index == 0 and author == "Smelt" else ""
        label = f"{author} {index + 1}/{len(kernels)}" if len(kernels) > 1 else author
        rows.append(table_row([title, label, *cells(case, kernel), ", ".join(remarks) if index == 0 else ""]))
    return rows


def keep(folder: Path, stem: str, kernels: list[Kernel]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for index, kernel in enumerate(kernels, 1):
        for architecture, (ptx, assembly) in kernel.code.items():
            (folder / f"{stem}.{index}.{architecture}.ptx").write_text(ptx)
            (folder / f"{stem}.{index}.{architecture}.sass").write_text(assembly.sass)


def replace_table(page: Path, rows: list[str]) -> None:
    before, start, rest = page.read_text().partition(TABLE_START)
    _, end, after = rest.partition(TABLE_END)
    if not end:
        raise SystemExit(f"{page} has no lines {TABLE_START.strip()} and {TABLE_END.strip()} to put the table between")
    page.write_text(before + start + "\n".join(rows) + "\n" + end + after)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev gpu-counts", description=__doc__)
    parser.add_argument("filters", nargs="*", metavar="NAME", help="run the cases with any of these in their name")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--no-triton", action="store_true")
    parser.add_argument("--sm80-only", action="store_true", help="neither pose as sm_90 nor assemble for newer GPUs")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave each kernel's PTX and SASS there")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="also replace the table in a page: docs/gpu.md")
    return parser.parse_intermixed_args()


def main() -> None:
    arguments = parse_arguments()
    cases = suite.select(suite.kernel_cases(large=False), arguments.filters)
    libraries = arguments.build / "lib"
    assembler = Assembler(arguments.build / "assembled")
    posers = {
        name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), pose_as, (name, libraries))
        for name in (["sm_80"] if arguments.sm80_only else ["sm_80", "sm_90"])
    }

    table = [table_row(COLUMNS), "|" + "---|" * len(COLUMNS)]
    print(*table, sep="\n")
    failed, missed = set(), set()
    for case in cases:
        pending = {name: poser.submit(simulate, case, libraries) for name, poser in posers.items()}
        triton = None if arguments.no_triton else posers["sm_80"].submit(simulate, case, libraries, True).result()
        ours = {name: future.result() for name, future in pending.items()}
        # sm_120 runs sm_90's PTX.
        authors = {"Smelt": ours | ({"sm_120": ours["sm_90"]} if "sm_90" in ours else {})}
        authors |= {"Triton": {"sm_80": triton}} if triton else {}
        for author, outcomes in authors.items():
            kernels = assemble(outcomes, assembler)
            remarks = [f"FAILED on {name}: {each.failure}" for name, each in outcomes.items() if each.failure][:1]
            if remarks:
                failed.add(case.name)
            elif author == "Smelt" and (remarks := missed_bounds(case, ours["sm_80"], triton, kernels)):
                missed.add(case.name)
            rows = rows_of(case, author, kernels, remarks)
            print(*rows, sep="\n", flush=True)
            table += rows
            if arguments.keep:
                keep(arguments.keep, f"{case.name}.{author.lower()}", kernels)
    for poser in posers.values():
        poser.shutdown()

    print(f"\nThese are counts, not times. Of {len(cases)} cases, {len(failed)} failed and {len(missed)} miss a bound.")
    if arguments.write:
        replace_table(arguments.write, table)
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
