"""Runs a case in PyTorch: as a reference in a wider type, and as a peer to time."""

import math
import os
from collections.abc import Callable

import torch
import torch._inductor.config
import torch_operators
from suite import Case, Operand
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_networks import Function

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i8": torch.int8, "u8": torch.uint8}
# On Hopper cuDNN's is the fastest, but not every release tries it first.
ATTENTION_KERNELS = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]


class TorchCase:
    """A case's tensors on a device, and the functions over them."""

    def __init__(self, case: Case, device: str) -> None:
        self.case = case
        self.device = device
        self.inputs = [self.decode(operand, operand.period()) for operand in case.inputs]
        self.constants = {operand.name: self.decode(operand, operand.period()) for operand in case.constants}
        for name, value in self.constants.items():
            if value.dim() >= 4 and case.inputs[0].channels_last:
                self.constants[name] = torch_operators.channels_last(value)
        self.inputs += torch_operators.saved_by_forward(case, self.constants, self.inputs[0])
        # cuDNN would otherwise use TF32 for f32, which Smelt does only when asked.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = bool(case.options.get("tf32"))

    def decode(self, operand: Operand, contents: bytes) -> torch.Tensor:
        """Contents that are too short are repeated, on the device."""
        flat = torch.frombuffer(bytearray(contents), dtype=DTYPES[operand.dtype]).to(self.device)
        flat = flat.repeat(math.ceil(operand.count / len(flat)))
        # A tensor of its own, since torch.compile treats a view differently.
        tensor = torch.empty_strided(operand.shape, operand.strides, dtype=flat.dtype, device=self.device)
        return tensor.copy_(flat.as_strided(operand.shape, operand.strides))

    def reference(self) -> torch.Tensor:
        """In f64; or for the two largest networks, whose own type is f16, in f32."""
        torch.backends.cudnn.benchmark = False
        dtype = torch.float32 if self.case.group in ("vae", "training") else torch.float64

        def widen(value: torch.Tensor) -> torch.Tensor:
            return value.to(dtype, memory_format=torch.contiguous_format)

        constants = {name: widen(value) for name, value in self.constants.items()}
        with sdpa_kernel(SDPBackend.MATH):
            inputs = [widen(value) for value in self.inputs[: len(self.case.inputs)]]
            return torch_operators.reference(self.case, constants, inputs)

    def compiler(self) -> Callable[[Function], Function]:
        # Cases share their functions' code, which may be compiled only a few times.
        torch.compiler.reset()
        # Dynamo reads this too, so an option of torch.compile would come too late.
        torch._inductor.config.freezing = not torch_operators.uses_autograd(self.case)
        searches = os.getenv("SMELT_BENCH_MAX_AUTOTUNE") and not self.case.is_memory_bound
        mode = "max-autotune-no-cudagraphs" if searches else None
        return lambda function: torch.compile(function, fullgraph=True, dynamic=False, mode=mode)

    def function(self, compiled: bool) -> Function:
        """A function of `inputs`."""
        torch.backends.cudnn.benchmark = True
        compiler = self.compiler() if compiled else lambda function: function
        function = torch_operators.contender(self.case, self.constants, compiler)
        if self.case.kind != "attention":
            return function

        def with_fastest_kernel(*inputs: torch.Tensor) -> torch.Tensor:
            with sdpa_kernel(ATTENTION_KERNELS, set_priority=True):
                return function(*inputs)

        return with_fastest_kernel

    def replayer(self, function: Function, sets: int) -> Callable[[], object]:
        """Runs a warm function once on each of so many copies of the inputs: from a graph, on a GPU."""
        copies = [[value.clone() for value in self.inputs] for _ in range(sets)]

        def run_all() -> list[torch.Tensor]:
            # Keeping the results gives each its own memory, as Smelt's have.
            return [function(*inputs) for inputs in copies]

        if self.device == "cpu":
            return run_all
        # Copies may have other strides along an axis of one element, and must not be first met during the capture.
        function(*copies[0])
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            results = run_all()

        def replay() -> object:
            graph.replay()
            # The graph does not keep its memory alive; this closure does.
            return copies, results

        return replay


def launch_microseconds(run: Callable[[], object]) -> list[float]:
    """For each kernel of a run, the time from the end of the one before to its own end, since they may overlap."""
    run()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
        torch.cuda.synchronize()
    spans = sorted((each.time_range.start, each.time_range.end) for each in profile.events() if "smelt" in each.name)
    ends = [start for start, _ in spans[:1]] + [end for _, end in spans]
    return [round(end - max(start, before), 2) for (start, end), before in zip(spans, ends, strict=False)]


def error_of(result: torch.Tensor, expected: torch.Tensor) -> float:
    """The largest error over the largest expected element. A NaN gives NaN."""
    return float((result.double() - expected).abs().max() / expected.abs().max())


def start(stream: int | None) -> str:
    """Makes PyTorch work on a CUDA stream, or without one on the CPU, and names the device."""
    torch.set_grad_enabled(False)
    # A backward pass then runs on the thread that has the CUDA context and makes the capture.
    torch.autograd.set_multithreading_enabled(False)
    if stream is None:
        return "cpu"
    if not torch.cuda.is_available():
        raise ImportError(f"PyTorch {torch.__version__} sees no GPU")
    torch.cuda.set_stream(torch.cuda.ExternalStream(stream))
    return "cuda"


def versions() -> str:
    return f"{torch.__version__}, cuDNN {torch.backends.cudnn.version()}"  # type: ignore[no-untyped-call, unused-ignore]
