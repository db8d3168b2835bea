"""The fixed GPU suite. It needs only the standard library, as a machine with a GPU may have no more."""

import math
import random
import struct
import zlib
from dataclasses import dataclass, field, replace
from typing import Literal

DType = Literal["f32", "f16", "bf16"]
Kind = Literal["pointwise", "row", "window", "contraction", "network"]
Shape = tuple[int, ...]

# Values repeat after this many. It is prime, so a wrong index meets a different value.
PERIOD = 16381
STEM_POOLING = {"kernel": 3, "stride": 2, "padding": 1}


@dataclass(frozen=True)
class Operand:
    """A tensor of values that are uniform about `centre`, and the same in every process."""

    name: str
    shape: Shape
    dtype: DType
    channels_last: bool = False
    centre: float = 0
    spread: float = 1

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        return self.count * (4 if self.dtype == "f32" else 2)

    @property
    def strides(self) -> Shape:
        if self.channels_last:
            _, channels, height, width = self.shape
            return (height * width * channels, 1, width * channels, channels)
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    def contents(self) -> bytes:
        generator = random.Random(zlib.crc32(self.name.encode()))
        values = [self.centre + self.spread * generator.uniform(-1, 1) for _ in range(min(self.count, PERIOD))]
        period = struct.pack(f"{len(values)}{'e' if self.dtype == 'f16' else 'f'}", *values)
        if self.dtype == "bf16":
            period = memoryview(period).cast("H")[1::2].tobytes()
        return (period * math.ceil(self.count / len(values)))[: self.size]


@dataclass(frozen=True)
class Case:
    name: str
    kind: Kind
    operator: str  # as operators.hpp and each peer know it
    inputs: tuple[Operand, ...]
    output: Operand
    constants: tuple[Operand, ...] = ()
    options: dict[str, int] = field(default_factory=dict)
    is_fused: bool = False

    @property
    def least_bytes(self) -> int:
        """Each operand read once, and the result written once."""
        return sum(operand.size for operand in (*self.inputs, *self.constants, self.output))

    @property
    def is_memory_bound(self) -> bool:
        return self.kind in ("pointwise", "row", "window")

    @property
    def tolerance(self) -> float:
        """The largest error, over the reference's largest element: a few roundings, or a network's worth of them."""
        rounding = 2e-3 if self.options.get("tf32") else {"f32": 2e-5, "f16": 2e-3, "bf16": 1.6e-2}[self.output.dtype]
        return 10 * rounding if self.kind == "network" else rounding


def image(dtype: DType, layout: str, batch: int, channels: int, side: int) -> Operand:
    return Operand("x", (batch, channels, side, side), dtype, channels_last=layout == "nhwc")


def affine(channels: int, dtype: DType, prefix: str = "", gain: float = 1) -> tuple[Operand, ...]:
    return (
        Operand(prefix + "scale", (channels,), dtype, centre=gain, spread=gain / 4),
        Operand(prefix + "bias", (channels,), dtype, spread=0.2),
    )


def statistics(channels: int, prefix: str = "", gain: float = 1) -> tuple[Operand, ...]:
    return (
        Operand(prefix + "mean", (channels,), "f32", spread=0.2),
        Operand(prefix + "variance", (channels,), "f32", centre=1, spread=0.5),
        *affine(channels, "f32", prefix, gain),
    )


def weight(name: str, shape: Shape, dtype: DType) -> Operand:
    """Scaled so that activations keep their size from layer to layer."""
    return Operand(name, shape, dtype, spread=math.sqrt(6 / math.prod(shape[1:])))


def slid(x: Operand, channels: int, options: dict[str, int]) -> Operand:
    side = (x.shape[2] + 2 * options["padding"] - options["kernel"]) // options["stride"] + 1
    return replace(x, shape=(x.shape[0], channels, side, side))


def pool(name: str, operator: str, x: Operand, kernel: int, stride: int, padding: int) -> Case:
    options = {"kernel": kernel, "stride": stride, "padding": padding}
    return Case(name, "window", operator, (x,), slid(x, x.shape[1], options), options=options)


def convolution(name: str, x: Operand, channels: int, kernel: int, stride: int, groups: int = 1) -> Case:
    options = {"kernel": kernel, "stride": stride, "padding": kernel // 2, "groups": groups}
    constants = (weight("weight", (channels, x.shape[1] // groups, kernel, kernel), x.dtype), *statistics(channels))
    kind: Kind = "contraction" if groups == 1 else "window"
    return Case(name, kind, "conv_block", (x,), slid(x, channels, options), constants, options, is_fused=True)


def stem(name: str, x: Operand, kernel: int) -> Case:
    """A network's first convolution, with the pooling after it."""
    case = convolution(name, x, 64, kernel, 2)
    return replace(case, operator="stem", output=slid(case.output, 64, STEM_POOLING))


def matmul(name: str, dtype: DType, rows: int, columns: int, depth: int, **options: int) -> Case:
    inputs = (Operand("x", (rows, depth), dtype), Operand("y", (depth, columns), dtype))
    return Case(name, "contraction", "matmul", inputs, Operand("result", (rows, columns), dtype), options=options)


def pointwise_cases(large: bool) -> list[Case]:
    cases = []
    for shape in [(4, 64, 112, 112), (1, 64, 112, 112), (4096, 768), (1, 64, 63, 63)]:
        x = Operand("x", shape, "f32")
        name = "batch_norm_" + "x".join(map(str, shape))
        cases.append(Case(name, "pointwise", "batch_norm", (x,), x, statistics(shape[1])))
    for layout in ("nchw", "nhwc"):
        x = image("f16", layout, 64 if large else 1, 256, 56)
        name = f"batch_norm_relu_{layout}"
        cases.append(Case(name, "pointwise", "batch_norm_relu", (x,), x, statistics(256), is_fused=True))
    x = Operand("x", (8192, 4096) if large else (1024, 512), "f32")
    return [*cases, Case("transpose", "pointwise", "transpose", (x,), replace(x, shape=x.shape[::-1]))]


def row_cases(large: bool) -> list[Case]:
    x = Operand("x", (65536 if large else 1024, 768), "f16")
    cases = [Case("layer_norm_gelu", "row", "layer_norm_gelu", (x,), x, affine(768, "f16"), is_fused=True)]
    x = image("f16", "nchw", 64 if large else 4, 512, 32)
    cases.append(Case("group_norm_silu", "row", "group_norm_silu", (x,), x, affine(512, "f16"), {"groups": 32}, True))
    for name, rows, length in [("short", 4096, 128), ("medium", 512, 1000), ("long", 128, 16384)]:
        x = Operand("x", (64 * rows if large else rows, length), "f32", spread=4)
        cases.append(Case(f"softmax_{name}", "row", "softmax", (x,), x))
    x = Operand("x", (2**26 if large else 2**21,), "f32", centre=0.25)
    cases.append(Case("sum", "row", "sum", (x,), Operand("result", (), "f32")))
    for layout in ("nchw", "nhwc"):
        x = image("f16", layout, 512 if large else 8, 2048, 7)
        cases.append(Case(f"global_pool_{layout}", "row", "global_pool", (x,), Operand("result", x.shape[:2], "f16")))
    return cases


def window_cases(large: bool) -> list[Case]:
    batch = 64 if large else 2
    cases = []
    forms: list[tuple[DType, str]] = [("f32", "nchw"), ("f16", "nhwc")]
    for dtype, layout in forms:
        early, late = image(dtype, layout, batch, 64, 112), image(dtype, layout, batch, 128, 56)
        cases += [
            pool(f"max_pool_k3s2_{layout}", "max_pool", early, 3, 2, 1),
            pool(f"avg_pool_k3s1_{layout}", "avg_pool", late, 3, 1, 1),
            convolution(f"depthwise_s1_{layout}", late, 128, 3, 1, groups=128),
            convolution(f"depthwise_s2_{layout}", early, 64, 3, 2, groups=64),
        ]
    return cases


def matmul_cases(large: bool) -> list[Case]:
    # The small size still has a 128x128 tile for each multiprocessor, so it gets a large product's schedule.
    extents = (4096, 4096, 4096) if large else (2048, 1024, 512)
    return [
        matmul("matmul_f16", "f16", *extents),
        matmul("matmul_bf16", "bf16", *extents),
        matmul("matmul_f32", "f32", *extents),
        matmul("matmul_tf32", "f32", *extents, tf32=1),
        matmul("matmul_deep_f16", "f16", 128, 128, 262144 if large else 16384),
    ]


def resnet50_layers() -> list[tuple[str, int, int, int, int, int]]:
    """The name, input's side, input's channels, output's channels, kernel and stride of each after the stem."""
    layers = []
    side, channels = 56, 64
    for stage, blocks in enumerate([3, 4, 6, 3]):
        width = 64 << stage
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            name = f"{stage}.{block}."
            layers += [
                (name + "reduce.", side, channels, width, 1, 1),
                (name + "spatial.", side, width, width, 3, stride),
                (name + "expand.", side // stride, width, 4 * width, 1, 1),
            ]
            if block == 0:
                layers.append((name + "shortcut.", side, channels, 4 * width, 1, stride))
            side, channels = side // stride, 4 * width
    return layers


def convolution_cases(large: bool) -> list[Case]:
    batch = 32 if large else 2
    cases = [
        convolution("conv_stem", image("f16", "nhwc", batch, 3, 224), 64, 7, 2),
        stem("stem_pool_k7_f16", image("f16", "nhwc", max(batch, 8), 3, 224), 7),
        stem("stem_pool_k3_f32", image("f32", "nchw", max(batch, 8), 3, 224), 3),
        convolution("conv_56_64_64_k3s1_nchw", image("f16", "nchw", batch, 64, 56), 64, 3, 1),
        convolution("conv_56_64_64_k3s1_f32", image("f32", "nhwc", batch, 64, 56), 64, 3, 1),
    ]
    for side, channels, filters, kernel, stride in dict.fromkeys(layer[1:] for layer in resnet50_layers()):
        name = f"conv_{side}_{channels}_{filters}_k{kernel}s{stride}"
        cases.append(convolution(name, image("f16", "nhwc", batch, channels, side), filters, kernel, stride))
    return cases


def resnet50(dtype: DType, batch: int, side: int) -> Case:
    constants = [weight("fc.weight", (1000, 2048), dtype), Operand("fc.bias", (1000,), dtype)]
    for name, _, channels, filters, kernel, _ in [("stem.", 224, 3, 64, 7, 2), *resnet50_layers()]:
        constants.append(weight(name + "weight", (filters, channels, kernel, kernel), dtype))
        # A small gain on each residual keeps sixteen of them within f16's range.
        constants += statistics(filters, name, gain=0.25 if name.endswith("expand.") else 1)
    x, logits = image(dtype, "nhwc", batch, 3, side), Operand("result", (batch, 1000), dtype)
    return Case(f"resnet50_{dtype}_batch{batch}", "network", "resnet50", (x,), logits, tuple(constants), is_fused=True)


def kernel_cases(large: bool) -> list[Case]:
    """Large cases fill a GPU. Small ones suit the simulator."""
    families = [pointwise_cases, row_cases, window_cases, matmul_cases, convolution_cases]
    return [case for family in families for case in family(large)]


def network_cases(large: bool) -> list[Case]:
    dtypes: list[DType] = ["f16", "f32"]
    return [resnet50(dtype, batch, 224 if large else 32) for dtype in dtypes for batch in (32 if large else 2, 1)]


def timed_cases(large: bool) -> list[Case]:
    """The many convolutions come last, so that they are what a run that is short of time leaves out."""
    return sorted(kernel_cases(large) + network_cases(large), key=lambda case: case.name.startswith("conv_"))


def select(cases: list[Case], filters: list[str]) -> list[Case]:
    """Those with any filter in their name, or all without filters."""
    for part in filters:
        if not any(part in case.name for case in cases):
            raise SystemExit(f"no case has '{part}' in its name; the cases are {', '.join(c.name for c in cases)}")
    return [case for case in cases if not filters or any(part in case.name for part in filters)]
