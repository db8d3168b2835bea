"""The operators of suite.py in PyTorch: as a reference in f64, and as a peer to time."""

from collections.abc import Callable

import torch
from suite import Case, Operand, resnet50_layers
from torch.nn import functional

Tensors = dict[str, torch.Tensor]
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def norm(x: torch.Tensor, constants: Tensors, prefix: str = "") -> torch.Tensor:
    mean, variance, scale, bias = (constants[prefix + name] for name in ("mean", "variance", "scale", "bias"))
    return functional.batch_norm(x, mean, variance, scale, bias)


def conv_norm(x: torch.Tensor, constants: Tensors, prefix: str, stride: int, groups: int = 1) -> torch.Tensor:
    weight = constants[prefix + "weight"]
    return norm(functional.conv2d(x, weight, None, stride, weight.shape[-1] // 2, 1, groups), constants, prefix)


def stem(x: torch.Tensor, constants: Tensors, prefix: str = "") -> torch.Tensor:
    return functional.max_pool2d(conv_norm(x, constants, prefix, 2).relu(), 3, 2, 1)


def resnet50(x: torch.Tensor, constants: Tensors, strides: dict[str, int]) -> torch.Tensor:
    x = stem(x, constants, "stem.")
    for block, stride in strides.items():
        hidden = conv_norm(x, constants, block + "reduce.", 1).relu()
        hidden = conv_norm(hidden, constants, block + "spatial.", stride).relu()
        if block + "shortcut.weight" in constants:
            x = conv_norm(x, constants, block + "shortcut.", stride)
        x = (conv_norm(hidden, constants, block + "expand.", 1) + x).relu()
    return functional.linear(x.mean((2, 3)), constants["fc.weight"], constants["fc.bias"])


def define(case: Case, constants: Tensors) -> Callable[..., torch.Tensor]:
    kernel, stride, padding, groups = (case.options.get(name, 1) for name in ("kernel", "stride", "padding", "groups"))
    scale, bias = constants.get("scale"), constants.get("bias")
    strides = {name.removesuffix("spatial."): last for name, *_, last in resnet50_layers() if "spatial" in name}
    functions: dict[str, Callable[..., torch.Tensor]] = {
        "batch_norm": lambda x: norm(x, constants),
        "batch_norm_relu": lambda x: norm(x, constants).relu(),
        "transpose": lambda x: x.t().contiguous(),
        "layer_norm_gelu": lambda x: functional.gelu(functional.layer_norm(x, x.shape[-1:], scale, bias)),
        "group_norm_silu": lambda x: functional.silu(functional.group_norm(x, groups, scale, bias)),
        "softmax": lambda x: x.softmax(-1),
        "sum": lambda x: x.sum(),
        "global_pool": lambda x: x.mean((2, 3)),
        "max_pool": lambda x: functional.max_pool2d(x, kernel, stride, padding),
        "avg_pool": lambda x: functional.avg_pool2d(x, kernel, stride, padding),
        "conv_block": lambda x: conv_norm(x, constants, "", stride, groups).relu(),
        "stem": lambda x: stem(x, constants),
        "matmul": lambda x, y: x @ y,
        "resnet50": lambda x: resnet50(x, constants, strides),
    }
    return functions[case.operator]


class TorchCase:
    """A case's tensors on a device, and the functions over them."""

    def __init__(self, case: Case, device: str) -> None:
        self.case = case
        self.device = device
        self.inputs = [self.decode(operand, operand.contents()) for operand in case.inputs]
        self.constants = {operand.name: self.decode(operand, operand.contents()) for operand in case.constants}
        for name, value in self.constants.items():
            if value.dim() == 4 and case.inputs[0].channels_last:
                self.constants[name] = value.contiguous(memory_format=torch.channels_last)
        # cuDNN would otherwise use TF32 for f32, which Smelt does only when asked.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = bool(case.options.get("tf32"))

    def decode(self, operand: Operand, contents: bytes) -> torch.Tensor:
        flat = torch.frombuffer(bytearray(contents), dtype=DTYPES[operand.dtype])
        return flat.to(self.device).as_strided(operand.shape, operand.strides)

    def reference(self) -> torch.Tensor:
        torch.backends.cudnn.benchmark = False
        function = define(self.case, {name: value.double() for name, value in self.constants.items()})
        return function(*(value.double() for value in self.inputs))

    def function(self, compiled: bool) -> Callable[..., torch.Tensor]:
        torch.backends.cudnn.benchmark = True
        eager = define(self.case, self.constants)
        if not compiled:
            return eager
        # Cases share their functions' code, which may be compiled only a few times.
        torch.compiler.reset()
        return torch.compile(eager, fullgraph=True, dynamic=False)  # type: ignore[no-any-return, unused-ignore]

    def replayer(self, function: Callable[..., torch.Tensor], sets: int) -> Callable[[], object]:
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


def error_of(result: torch.Tensor, expected: torch.Tensor) -> float:
    """The largest error over the largest expected element. A NaN gives NaN."""
    return float((result.double() - expected).abs().max() / expected.abs().max())


def start(stream: int | None) -> str:
    """Makes PyTorch work on a CUDA stream, or without one on the CPU, and names the device."""
    torch.set_grad_enabled(False)
    if stream is None:
        return "cpu"
    if not torch.cuda.is_available():
        raise ImportError(f"PyTorch {torch.__version__} sees no GPU")
    torch.cuda.set_stream(torch.cuda.ExternalStream(stream))
    return "cuda"


def versions() -> str:
    return f"{torch.__version__}, cuDNN {torch.backends.cudnn.version()}"  # type: ignore[no-untyped-call, unused-ignore]
