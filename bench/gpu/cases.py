"""What describes a case of the GPU suite: its operands, their values, and how its result is judged."""

import functools
import math
import random
import struct
import zlib
from dataclasses import dataclass, field
from typing import Literal

DType = Literal["f32", "f16", "bf16", "i8", "u8"]
Kind = Literal["pointwise", "row", "window", "contraction", "attention", "network"]
Group = Literal["memory", "fusion", "convolution", "gemm", "int8", "attention", "resnet50", "vae", "training", "other"]
Shape = tuple[int, ...]

# Values repeat after this many. It is prime, so a wrong index meets a different value.
PERIOD = 16381
# The spread that gives a variance of 1.
UNIT_SPREAD = math.sqrt(3)
BYTE_RANGES = {"i8": (-128, 127), "u8": (0, 255)}


@dataclass(frozen=True)
class Operand:
    """A tensor of values that are normal about `centre`, with the variance spread^2 / 3, the same in every process."""

    name: str
    shape: Shape
    dtype: DType
    channels_last: bool = False
    centre: float = 0
    spread: float = 1
    least: float = -math.inf  # smaller values are raised to it

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        return self.count * (4 if self.dtype == "f32" else 1 if self.dtype in BYTE_RANGES else 2)

    @property
    def strides(self) -> Shape:
        if self.channels_last:
            batch, *spatial, channels = row_major((self.shape[0], *self.shape[2:], self.shape[1]))
            return (batch, channels, *spatial)
        return row_major(self.shape)

    def period(self) -> bytes:
        """The start of the contents, which the rest repeats."""
        return draw(self.name, self.dtype, min(self.count, PERIOD), self.centre, self.spread / UNIT_SPREAD, self.least)

    def contents(self) -> bytes:
        period = self.period()
        whole, rest = divmod(self.size, len(period))
        return b"".join([period] * whole + [period[:rest]])


def row_major(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@functools.cache
def draw(name: str, dtype: DType, count: int, mean: float, deviation: float, least: float) -> bytes:
    gauss = random.Random(zlib.crc32(name.encode())).gauss
    values = [value if (value := gauss(mean, deviation)) > least else least for _ in range(count)]
    if dtype in BYTE_RANGES:
        low, high = BYTE_RANGES[dtype]
        return bytes(min(max(round(value), low), high) % 256 for value in values)
    packed = struct.pack(f"{count}{'e' if dtype == 'f16' else 'f'}", *values)
    return memoryview(packed).cast("H")[1::2].tobytes() if dtype == "bf16" else packed


@dataclass(frozen=True)
class Case:
    name: str
    kind: Kind
    operator: str  # as operators.hpp and each peer know it
    inputs: tuple[Operand, ...]  # all of one type, which is the output's
    output: Operand
    constants: tuple[Operand, ...] = ()
    options: dict[str, int] = field(default_factory=dict)
    group: Group = "memory"  # the cases of a group share a target
    multiplies: int = 0  # those of its contractions

    @property
    def flops(self) -> int:
        """A multiplication and an addition for each term of its contractions, by the direct algorithm."""
        return 2 * self.multiplies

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
        if self.group == "training":
            # Rounding flips some ReLUs, and each flip changes its gradient wholly. An unrelated gradient is off by 1.
            return 0.4
        if self.output.dtype in BYTE_RANGES:
            # One step, of results that reach the end of their range.
            return 1.5 / BYTE_RANGES[self.output.dtype][1]
        rounding = 2e-3 if self.options.get("tf32") else {"f32": 2e-5, "f16": 2e-3, "bf16": 1.6e-2}[self.output.dtype]
        return {"network": 10, "attention": 4}.get(self.kind, 1) * rounding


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
        Operand(prefix + "variance", (channels,), "f32", centre=1, spread=0.5, least=0.25),
        *affine(channels, "f32", prefix, gain),
    )


def weight(name: str, shape: Shape, dtype: DType, gain: float = 2) -> Operand:
    """Its layer multiplies the activations' variance by `gain`. The default makes up for a ReLU."""
    return Operand(name, shape, dtype, spread=math.sqrt(3 * gain / math.prod(shape[1:])))
