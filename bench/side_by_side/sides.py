"""Each side's way to run a problem. A side's library is loaded only when it is first asked for."""

import ctypes
import importlib.metadata
import os
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from harness import Library, Runner

from .layers import NotOffered, to_native
from .problem import Array, Problem, address, aligned_like

PEAK_OPERATIONS = 10**9
PACKAGES = {"ort": ("onnxruntime", "ONNX Runtime"), "openvino": ("openvino", "OpenVINO")}


@dataclass(frozen=True)
class Setup:
    libraries: Path
    cache: Path
    threads: int

    def path(self, name: str) -> Path:
        return self.libraries / f"lib{name}_bench.so"

    def library(self, name: str) -> Library:
        return Library(self.path(name))

    def version(self, peer: str) -> str:
        if peer not in ("onednn", "eigen"):
            package, title = PACKAGES.get(peer, ("torch", "PyTorch"))
            return f"{title} {importlib.metadata.version(package)}"
        major, minor = ctypes.c_int(), ctypes.c_int()
        self.library(peer).call(f"{peer}_version", ctypes.byref(major), ctypes.byref(minor))
        return f"{'oneDNN' if peer == 'onednn' else 'Eigen'} {major.value}.{minor.value}"


class Native:
    """Work that a library has prepared. It keeps the arguments alive, since the library points into them."""

    def __init__(self, setup: Setup, name: str, *arguments: object, kind: str = "") -> None:
        self.library, self.arguments, self.handle = setup.library(name), arguments, ctypes.c_void_p()
        try:
            self.library.call(f"{kind or name}_prepare", *arguments, ctypes.byref(self.handle))
        except RuntimeError as error:
            failure, is_declined, work = str(error).partition("not offered: ")
            raise NotOffered(work) if is_declined else RuntimeError(f"{name}: {failure}") from None
        self.run = self.library.bind(f"{name}_run", self.handle)
        weakref.finalize(self, self.library.call, f"{name}_release", self.handle)

    def __call__(self) -> None:
        self.run()


class Smelt(Native):
    """Attention and training are written in C++, and all else is imported from ONNX."""

    def __init__(self, problem: Problem, setup: Setup, precision: str | None = None) -> None:
        precision = precision or os.environ.get("SMELT_PRECISION") or "exact"
        inputs = (ctypes.c_void_p * len(problem.inputs))(*map(address, problem.inputs))
        workload, first = problem.workload, problem.workload.modules[0]
        shape = (ctypes.c_int64 * len(workload.shape))(*workload.shape)
        own: list[object] = [bytes(problem.model)]
        kind = first.name if first.name in ("attention", "language_model") else "model"
        if kind == "attention":
            own = [shape, first.options["is_causal"], workload.task == "backward"]
        elif kind == "language_model":
            own = [shape, bytes(problem.folder / "weights.safetensors"), *first.options.values()]
        super().__init__(setup, "plan", *own, precision.encode(), inputs, address(problem.output), kind=kind)
        self.problem = problem

    def explain(self) -> str:
        text = ctypes.c_char_p()
        self.library.call("plan_explain", self.handle, ctypes.byref(text))
        return (text.value or b"").decode()


def require_onnx(problem: Problem) -> None:
    if not problem.model.exists():
        raise NotOffered("gradients")


def onnx_runtime(problem: Problem, setup: Setup) -> Runner:
    import onnxruntime

    require_onnx(problem)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setup.threads
    session = onnxruntime.InferenceSession(problem.model, options, providers=["CPUExecutionProvider"])
    binding, output = session.io_binding(), problem.output
    for declared, array in zip(session.get_inputs(), problem.inputs, strict=True):
        binding.bind_cpu_input(declared.name, array)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, np.float32, output.shape, output.ctypes.data)
    return partial(session.run_with_iobinding, binding)


def openvino(problem: Problem, setup: Setup, hint: str = "f32") -> Runner:
    """Left to itself, it would compute in bf16 on a CPU that has such instructions."""
    from openvino import Core, Tensor

    require_onnx(problem)
    options = {
        "INFERENCE_PRECISION_HINT": hint,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": setup.threads,
        # It would leave the calling thread pinned, and the other sides share that thread.
        "ENABLE_CPU_PINNING": False,
    }
    request = Core().compile_model(problem.model, "CPU", options).create_infer_request()
    for position, array in enumerate(problem.inputs):
        request.set_input_tensor(position, Tensor(array, shared_memory=True))
    request.set_output_tensor(Tensor(problem.output, shared_memory=True))

    def run() -> None:
        request.infer(share_outputs=True)

    return run


def from_layers(name: str, problem: Problem, setup: Setup, option: object) -> Runner:
    if not problem.layers:
        raise NotOffered("transformers or timm's networks")
    layers = to_native(problem.layers)
    return Native(setup, name, layers, len(layers), address(problem.inputs[0]), address(problem.output), option)


def onednn(layout: str, problem: Problem, setup: Setup) -> Runner:
    kinds = " ".join(layer.kind for layer in problem.layers)
    if (layout == "plain" and "convolution" not in kinds) or (
        layout == "blocked" and "convolution" not in kinds and "pool" not in kinds
    ):
        raise NotOffered("a second way to do the same")
    return from_layers("onednn", problem, setup, layout.encode())


def eigen(problem: Problem, setup: Setup) -> Runner:
    return from_layers("eigen", problem, setup, setup.threads)


def pytorch(form: str, problem: Problem, _: Setup) -> Runner:
    from . import pytorch

    return pytorch.prepare(form, problem)


# A peer with several forms, such as "onednn:plain", is as fast as the fastest.
PEERS: dict[str, Callable[[Problem, Setup], Runner]] = {
    "ort": onnx_runtime,
    "openvino": openvino,
    **{form: partial(pytorch, form) for form in ("eager", "channels-last", "frozen", "compile")},
    **{f"onednn:{layout}": partial(onednn, layout) for layout in ("preferred", "blocked", "plain")},
    "eigen": eigen,
}


def check(name: str, run: Runner, problem: Problem) -> float:
    """The error of a second run, in case the first spoils something. Only PyTorch returns its result."""
    run()
    problem.output.fill(np.nan)
    returned = run()
    error = problem.error_of(problem.output if returned is None else np.asarray(returned))
    if not error <= problem.tolerance:
        raise RuntimeError(f"{name} is wrong, by {error:.1e} of the result, where {problem.tolerance:.1e} is allowed")
    return error


def copies(source: Array, target: Array, setup: Setup) -> Iterator[tuple[str, Runner]]:
    library = setup.library("limits")
    for way in ("memcpy", "loop", "streaming"):
        run = library.bind(f"copy_{way}", address(source), address(target), ctypes.c_int64(source.size), setup.threads)
        target.fill(np.nan)
        run()
        if not np.array_equal(source.ravel(), target.ravel()):
            raise RuntimeError(f"the copy by {way} is wrong")
        yield f"copy:{way}", run


def arithmetic(setup: Setup) -> Runner:
    """Multiply-adds in registers, `PEAK_OPERATIONS` in all."""
    return setup.library("limits").bind("do_arithmetic", ctypes.c_int64(PEAK_OPERATIONS), setup.threads)


def copies_like(problem: Problem, setup: Setup) -> dict[str, Runner]:
    """They move as many bytes as the problem reads and writes, in its own memory if they can."""
    source, target = problem.inputs[0], problem.output
    if source.size != target.size:
        source = aligned_like(np.resize(source, (source.size + target.size) // 2))
        target = aligned_like(source)
    return dict(copies(source, target, setup))
