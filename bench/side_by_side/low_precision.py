"""Networks in int8 and at bf16, beside the peers that have them and beside Smelt's own f32."""

import hashlib
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from harness import Runner, settle

from .compare import note, time_all
from .problem import Array, Problem
from .report import milliseconds
from .results import LowPrecisionResult, fastest_forms, side_of
from .sides import Setup, Smelt, check, onnx_runtime, openvino
from .workloads import Workload

# A network amplifies one step's difference in rounding until two right implementations round independently. They are
# then at most the square root of 2 times as far from each other as either is from the f32 result.
QUANTIZATION_ERRORS_ALLOWED = 1.5
# Zeros are at a distance of 1, so a limit near that would tell nothing.
LARGEST_TOLERANCE = 0.5
# Random weights amplify rounding: OpenVINO's ResNet-50 is 0.12 from f32. The table compares the two sides' errors.
BF16_TOLERANCE = 0.25

Peers = dict[str, Callable[[Problem, Setup], Runner]]
BF16_PEERS: Peers = {"openvino:bf16": partial(openvino, hint="bf16")}
INT8_PEERS: Peers = {"ort": onnx_runtime, "openvino:f32": openvino, **BF16_PEERS}


def distance(found: Array, expected: Array) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


class RoundedProblem(Problem):
    """Its error is the norm of the difference over that of the result, which varies less than the largest element's."""

    def __init__(self, workload: Workload, cache: Path) -> None:
        super().__init__(workload, cache)
        self.tolerance = BF16_TOLERANCE

    def error_of(self, result: Array) -> float:
        return distance(result, self.expected) if result.shape == self.expected.shape else math.inf


class QuantizedProblem(RoundedProblem):
    """The expected result is ONNX Runtime's with no optimisation, which runs each operator as it is defined."""

    def __init__(self, workload: Workload, cache: Path) -> None:
        super().__init__(workload, cache)
        recipe = hashlib.sha256(Path(__file__).parents[1].joinpath("quantization.py").read_bytes()).hexdigest()[:16]
        model = self.folder / f"{workload.narrowing}-{recipe}.onnx"
        if not model.with_suffix(".npy").exists():
            self.quantize_to(model)
        in_f32, self.expected, self.model = self.expected, np.load(model.with_suffix(".npy")), model
        self.tolerance = QUANTIZATION_ERRORS_ALLOWED * self.error_of(in_f32)
        if not self.tolerance <= LARGEST_TOLERANCE:
            raise RuntimeError(f"quantisation moves the result by {self.error_of(in_f32):.1e}, too far to check a side")

    def quantize_to(self, path: Path) -> None:
        from quantization import quantize, unoptimized_session

        names = [each.name for each in unoptimized_session(self.model).get_inputs()]
        feeds = dict(zip(names, self.inputs, strict=True))
        quantize(self.model, path, [feeds] if self.workload.narrowing == "static" else None)
        np.save(path.with_suffix(".npy"), unoptimized_session(path).run(None, feeds)[0])


def narrow_problem(workload: Workload, cache: Path) -> Problem:
    return (RoundedProblem if workload.narrowing == "bf16" else QuantizedProblem)(workload, cache)


def compare(workload: Workload, setup: Setup, sides: list[str], turns: int, *, explains: bool) -> LowPrecisionResult:
    wide, narrow = Problem(workload, setup.cache), narrow_problem(workload, setup.cache)
    is_bf16 = workload.narrowing == "bf16"
    # The tuner needs the processors to itself.
    settle()
    in_f32, ours = Smelt(wide, setup, "exact"), Smelt(narrow, setup, "bf16" if is_bf16 else "exact")
    if explains:
        note(ours.explain())
    check("Smelt in f32", in_f32, wide)
    errors = {"narrow": check("Smelt", ours, narrow)}
    offered = BF16_PEERS if is_bf16 else INT8_PEERS
    peers = {form: prepare(narrow, setup) for form, prepare in offered.items() if side_of(form) in sides}
    errors |= {form: check(form, run, narrow) for form, run in peers.items()}
    seconds = time_all({"exact": in_f32, "narrow": ours, **peers}, turns)
    forms = sorted(seconds, key=seconds.__getitem__)
    note(f"{workload.name:<18}ms: {', '.join(f'{form} {milliseconds(seconds[form])}' for form in forms)}")
    errors_of_fastest = {side_of(form): errors[form] for form in reversed(forms) if form in errors}
    return LowPrecisionResult(workload, fastest_forms(seconds), errors=errors_of_fastest)
