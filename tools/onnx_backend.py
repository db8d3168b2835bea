"""Runs ONNX's backend tests through `smelt run`. A case must match its outputs, or be refused by name."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ["node", "pytorch-converted", "pytorch-operator", "simple"]
REFUSAL = re.compile(r"Smelt does not support: (.*)|([^:]*:[^:]* is not supported)")
Array = NDArray[Any]


@dataclass
class Outcome:
    verdict: Literal["passed", "refused", "failed"]
    cause: str = ""


def read_tensors(folder: Path, role: str) -> list[Array]:
    """The files of one role, in order. `smelt run` takes and gives bf16 as f32, since .npy has no such type."""
    paths = sorted(folder.glob(f"{role}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    arrays = [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]
    return [array.astype(np.float32) if array.dtype.name == "bfloat16" else array for array in arrays]


def takes_plain_tensors(case: Path) -> bool:
    """Whether .npy can hold the inputs. If not, the model is run without any, and must be refused before that shows."""
    kinds = [value.type.tensor_type.elem_type for value in onnx.load(case / "model.onnx").graph.input]
    return all(0 < kind <= onnx.TensorProto.BFLOAT16 and kind != onnx.TensorProto.STRING for kind in kinds)


def saturated_product(inputs: list[Array]) -> Array:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (x.astype(np.float64) for x in inputs)
    steps = np.rint((a - a_zero) @ (b - b_zero) * (a_scale * b_scale / scale))
    return np.asarray(np.clip(steps + zero, -128, 127), np.int8)


def expected_outputs(case: Path, data: Path, first_result: Array) -> list[Array]:
    """The stored ones, unless the specification allows or demands others."""
    inputs, stored = read_tensors(data, "input"), read_tensors(data, "output")
    # These wrap where the specification saturates, as ONNX Runtime and later releases of ONNX do.
    if re.fullmatch(r"test_qlinearmatmul_.D_int8_float(16|32)", case.name):
        return [saturated_product(inputs)]
    # These hold one draw of NumPy's. Another will do, if the results agree with it.
    is_drawn = first_result != 0
    if case.name.startswith("test_bernoulli"):
        return [is_drawn.astype(stored[0].dtype).reshape(stored[0].shape)]
    if case.name.startswith("test_training_dropout") and inputs[1] > 0:
        return [inputs[0] * is_drawn / (1 - inputs[1]), is_drawn][: len(stored)]
    return stored


def difference(case: Path, actual: Array, expected: Array) -> str:
    """How they differ, by the tolerances of ONNX's own runner; or nothing."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
    stated = json.loads((case / "data.json").read_text()) if (case / "data.json").exists() else {}
    # The stored transforms have rounding errors where the result is zero, so ONNX allows its own reference this much.
    absolute = 1e-6 if case.name.startswith("test_dft") else stated.get("atol", 1e-7)
    if expected.dtype.kind == "f":
        is_right = np.isclose(actual, expected, stated.get("rtol", 1e-3), absolute, equal_nan=True)
    else:
        is_right = actual == expected
    wrong = np.flatnonzero(~is_right)
    if wrong.size == 0:
        return ""
    return f"{wrong.size} of {actual.size} differ: {actual.flat[wrong[0]]}, not {expected.flat[wrong[0]]}"


def run_data_set(command: list[str], case: Path, data: Path, scratch: Path) -> Outcome:
    command = [*command, str(case / "model.onnx"), "--output", str(scratch / "results")]
    for number, array in enumerate(read_tensors(data, "input") if takes_plain_tensors(case) else []):
        np.save(scratch / f"{number}.npy", array)
        command += ["--input", str(scratch / f"{number}.npy")]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode == 1 and (refusal := REFUSAL.search(run.stderr)):
        return Outcome("refused", (refusal[1] or re.sub(r" (for )?'.*'", "", refusal[2])).strip())
    if run.returncode != 0:
        return Outcome("failed", f"status {run.returncode}: {run.stderr.strip()}")
    for number, expected in enumerate(expected_outputs(case, data, np.load(scratch / "results/0.npy"))):
        if complaint := difference(case, np.load(scratch / f"results/{number}.npy"), expected):
            return Outcome("failed", f"output {number}: {complaint}")
    return Outcome("passed")


def run_case(command: list[str], case: Path) -> Outcome:
    data_sets = sorted(case.glob("test_data_set_*"))
    if not data_sets:
        return Outcome("failed", "there is no folder test_data_set_*")
    for data in data_sets:
        with tempfile.TemporaryDirectory() as scratch:
            outcome = run_data_set(command, case, data, Path(scratch))
        if outcome.verdict != "passed":
            return outcome
    return Outcome("passed")


def name_of(case: Path) -> str:
    return f"{case.parent.name}/{case.name}"


def summarise(outcomes: dict[Path, Outcome]) -> None:
    causes = [outcome.cause for outcome in outcomes.values() if outcome.verdict == "refused"]
    reasons = Counter(
        item for cause in causes for item in {re.sub(r" in \S+$", "", part) for part in cause.split("; ")}
    )
    for reason, count in sorted(reasons.items()):
        print(f"refused in {count:4}: {reason}")
    for suite in SUITES:
        counts = Counter(outcome.verdict for case, outcome in outcomes.items() if case.parent.name == suite)
        if counts:
            print(f"{suite}: {counts['passed']} passed, {counts['refused']} refused, {counts['failed']} failed")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev onnx-tests", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("patterns", nargs="*", help="regular expressions, of which a case's name must have one")
    parser.add_argument("--device", default="cpu", help="cpu (the default), simulator, cuda or cuda:N")
    parser.add_argument("--failed", action="store_true", help="only the cases that last failed on this device")
    parser.add_argument("--data", type=Path, default=DATA, help="a folder of suites, in place of the package's")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cases at once")
    options = parser.parse_intermixed_args()

    build = options.build.resolve()
    record = build / f"onnx-tests/failed-{options.device}.txt"
    record.parent.mkdir(exist_ok=True)
    failed = set(record.read_text().split()) if record.exists() else set()
    os.environ.setdefault("SMELT_CACHE_DIR", str(record.parent / "cache"))
    if options.device == "simulator":
        os.environ["SMELT_CUDA_DRIVER"] = str(build / "lib/libsmelt_ptxsim.so")
    device = "cuda" if options.device == "simulator" else options.device
    command = [str(build / "bin/smelt"), "run", "--device", device, "--repeat", "1"]

    cases = [model.parent for suite in SUITES for model in sorted((options.data / suite).glob("*/model.onnx"))]
    cases = [case for case in cases if any(re.search(pattern, name_of(case)) for pattern in options.patterns or [""])]
    cases = [case for case in cases if name_of(case) in failed or not options.failed]
    if not cases:
        sys.exit("No case matches.")
    outcomes = {}
    with ThreadPoolExecutor(options.jobs) as pool:
        for case, outcome in zip(cases, pool.map(lambda case: run_case(command, case), cases), strict=True):
            outcomes[case] = outcome
            if outcome.verdict == "failed":
                print(f"FAILED {name_of(case)}: {outcome.cause}", flush=True)
    summarise(outcomes)

    failed_now = {name_of(case) for case, outcome in outcomes.items() if outcome.verdict == "failed"}
    record.write_text("".join(f"{name}\n" for name in sorted(failed - set(map(name_of, cases)) | failed_now)))
    sys.exit(1 if failed_now else 0)


if __name__ == "__main__":
    main()
