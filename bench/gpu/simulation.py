"""Runs cases on the simulator. A process poses as one architecture, so each has a process of its own."""

import functools
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import reference
from driver import Driver, DriverError
from library import Smelt, SmeltError
from loops import main_loop
from suite import Case

SECTOR_BYTES = 32


class Launch:
    """The simulator's counts for one launch."""

    def __init__(self, report: dict[str, Any]) -> None:
        self.ptx: str = report["ptx"]
        self.traffic: int = SECTOR_BYTES * (report["sectors_read"] + report["sectors_written"])
        self.requested: int = SECTOR_BYTES * (report["sectors_read_requested"] + report["sectors_written_requested"])
        self.loaded = Counter[str](report["global_load_bytes"])
        self.stored = Counter[str](report["global_store_bytes"])
        self.conflicts: int = report["bank_conflicts"]
        self.instructions: int = report["warp_instructions"]
        self.matrix_instructions: int = report["matrix_instructions"]

        lines = report["lines"]
        opcode = "mma." if self.matrix_instructions else "fma."
        multiplies = {line["line"]: line["executed"] for line in lines if line["form"].startswith(opcode)}
        loop = main_loop(self.ptx, multiplies)
        self.loop_instructions: int = sum(line["executed"] for line in lines if line["line"] in loop)
        self.loop_multiplies: int = sum(count for line, count in multiplies.items() if line in loop)
        # Where the loop is unrolled away, all up to the last multiply stands for it.
        loop = loop or set(range(max(multiplies, default=0)))
        self.loop_conflicts: int = sum(line["bank_conflicts"] for line in lines if line["line"] in loop)


@dataclass(frozen=True)
class Outcome:
    launches: list[Launch]
    failure: str = ""


def pose_as(architecture: str, folder: Path) -> None:
    simulator = str(folder.resolve() / "libsmelt_ptxsim.so")
    os.environ.update(PTXSIM_ARCH=architecture, SMELT_CUDA_DRIVER=simulator, SMELT_TUNE="off")


@functools.cache
def open_smelt(folder: Path) -> Smelt:
    return Smelt(folder, Driver(os.environ["SMELT_CUDA_DRIVER"]))


def simulate(case: Case, folder: Path, with_triton: bool = False) -> Outcome:
    """The launches of one run, without those that work on constants, and whether its result is NumPy's."""
    smelt = open_smelt(folder)
    driver = smelt.driver
    try:
        with driver.scope():
            inputs = [driver.upload(operand.contents()) for operand in case.inputs]
            result = driver.allocate_poisoned(case.output.size)
            if with_triton:
                from triton_peer import TritonRun

                run = TritonRun(driver, case, inputs, result).run
            else:
                smelt.prepare(case, inputs)
                run = functools.partial(smelt.run, inputs, result)
            driver.take_launches()
            run()
            launches = [Launch(report) for report in driver.take_launches()]
            error = reference.error_of(case, driver.download(result, case.output.size), reference.evaluate(case))
    except (DriverError, SmeltError) as failure:
        return Outcome([], " ".join(str(failure).split()))
    return Outcome(launches, "" if error <= case.tolerance else f"wrong by {error:.2g} of the largest element")
