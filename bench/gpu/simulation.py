"""Runs cases on the simulator. A process poses as one architecture."""

import functools
import math
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from driver import Driver, DriverError
from library import Smelt, SmeltError
from loops import main_loop, mma_count
from suite import Case

SECTOR_BYTES = 32


class Launch:
    """The simulator's counts for one launch, scaled from the blocks that ran to the whole grid."""

    def __init__(self, report: dict[str, Any]) -> None:
        self.ptx: str = report["ptx"]
        self.blocks: int = math.prod(report["grid"])
        self.blocks_run: int = report["blocks_run"]
        self.threads: int = math.prod(report["block"])

        def scaled(count: int) -> int:
            return round(count * self.blocks / self.blocks_run)

        self.traffic = scaled(SECTOR_BYTES * (report["sectors_read"] + report["sectors_written"]))
        self.requested = scaled(SECTOR_BYTES * (report["sectors_read_requested"] + report["sectors_written_requested"]))
        self.loaded = Counter[str]({width: scaled(size) for width, size in report["global_load_bytes"].items()})
        self.stored = Counter[str]({width: scaled(size) for width, size in report["global_store_bytes"].items()})
        self.conflicts = scaled(report["bank_conflicts"])
        self.instructions = scaled(report["warp_instructions"])

        lines = report["lines"]
        # A line of inline PTX may hold several instructions.
        mmas, fmas = Counter[int](), Counter[int]()
        for line in lines:
            mmas[line["line"]] += line["executed"] * mma_count(line["form"])
            fmas[line["line"]] += line["executed"] * line["form"].startswith("fma.")
        self.mmas = scaled(mmas.total())
        multiplies = +mmas or +fmas
        loop = main_loop(self.ptx, multiplies)
        self.loop_instructions = scaled(sum(line["executed"] for line in lines if line["line"] in loop))
        self.loop_multiplies = scaled(sum(count for line, count in multiplies.items() if line in loop))
        # Where the loop is unrolled away, all up to the last multiply stands for it.
        loop = loop or set(range(max(multiplies, default=0)))
        self.loop_conflicts = scaled(sum(line["bank_conflicts"] for line in lines if line["line"] in loop))


@dataclass(frozen=True)
class Outcome:
    launches: list[Launch]
    failure: str = ""


def pose_as(architecture: str, folder: Path) -> None:
    simulator = str(folder.resolve() / "libsmelt_ptxsim.so")
    os.environ.update(PTXSIM_ARCH=architecture, SMELT_CUDA_DRIVER=simulator, SMELT_TUNE="off")
    if architecture == "sm_90":
        os.environ.setdefault("SMELT_GPU", "sm_90a")


@functools.cache
def open_smelt(folder: Path) -> Smelt:
    return Smelt(folder, Driver(os.environ["SMELT_CUDA_DRIVER"]))


def sample_for(case: Case) -> int:
    """How many blocks of each launch to run. A block of a large product takes seconds."""
    if case.kind == "attention":
        return 13  # a prime, so that under a causal mask they have all lengths
    return 64 if case.multiplies < 2**33 else 16 if case.multiplies < 2**37 else 4


def set_sample(driver: Driver, blocks: int) -> None:
    os.environ["PTXSIM_SAMPLE"] = str(blocks)
    driver.call("cuInit", 0)


def outcome_of(driver: Driver, prepare: Callable[[], Callable[[], None]]) -> Outcome:
    """The launches of the function that `prepare` gives, without those that `prepare` makes on constants."""
    try:
        run = prepare()
        driver.take_launches()
        run()
        return Outcome([Launch(report) for report in driver.take_launches()])
    except (DriverError, SmeltError) as failure:
        return Outcome([], " ".join(str(failure).split()))


def count(case: Case, folder: Path, with_triton: bool, sample: int | None) -> dict[str, Outcome]:
    """One run by each author, on a sample of each launch's blocks. Its result is incomplete, so it is not checked."""
    smelt = open_smelt(folder)
    driver = smelt.driver
    set_sample(driver, sample_for(case) if sample is None else sample)
    with driver.scope():
        inputs = [driver.upload(operand.contents()) for operand in case.inputs]
        result = driver.allocate(case.output.size)

        def prepare_smelt() -> Callable[[], None]:
            smelt.prepare(case, inputs)
            return functools.partial(smelt.run, inputs, result)

        outcomes = {"Smelt": outcome_of(driver, prepare_smelt)}
        if with_triton:
            from triton_peer import TritonRun

            outcomes["Triton"] = outcome_of(driver, lambda: TritonRun(driver, case, inputs, result).run)
    return outcomes


def check_triton(case: Case, folder: Path) -> str:
    """Runs all of Triton's blocks, and says what is wrong, if anything."""
    import reference
    from triton_peer import TritonRun

    driver = open_smelt(folder).driver
    set_sample(driver, 0)
    with driver.scope():
        inputs = [driver.upload(operand.contents()) for operand in case.inputs]
        result = driver.allocate_poisoned(case.output.size)
        if failure := outcome_of(driver, lambda: TritonRun(driver, case, inputs, result).run).failure:
            return failure
        error = reference.error_of(case, driver.download(result, case.output.size), reference.evaluate(case))
    return "" if error <= case.tolerance else f"wrong by {error:.2g} of the largest element"
