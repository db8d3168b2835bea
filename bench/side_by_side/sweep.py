"""Workloads that no schedule was written for: a few of each family, with sizes drawn from a seed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from .workloads import GELU, RELU, RELU6, SILU, Module, Workload, module

FLOOR = 0.8
BATCHES = [1, 2, 3, 4, 6, 8, 16, 32, 48, 64]
SIDES = {
    1: [50, 127, 256, 500, 1024, 3000, 8000],
    2: [7, 9, 14, 19, 28, 33, 40, 56, 75, 112],
    3: [4, 7, 12, 16, 21, 32],
}
WIDTHS = [16, 24, 32, 48, 64, 96, 128, 192, 256, 384]
# Large enough that a call from Python is no part of the time, and small enough to be quick.
ELEMENTS = range(200_000, 6_000_000)
MOST_MULTIPLICATIONS = 1_200_000_000


@dataclass
class Draw:
    """One sample of a batch."""

    title: str
    shape: tuple[int, ...]
    modules: list[Module]
    result_elements: int
    multiplications: int = 0


def extents(random: Random, rank: int) -> list[int]:
    side = random.choice(SIDES[rank])
    return [side if random.random() < 0.7 else random.choice(SIDES[rank]) for _ in range(rank)]


def convolution(
    random: Random,
    rank: int,
    inputs: int,
    outputs: int,
    kernel: int,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
) -> Draw:
    sides = extents(random, rank)
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    options = {key: value for key, value in options.items() if value > 1}
    conv = module(f"Conv{rank}d", inputs, outputs, kernel, padding=kernel // 2 * dilation, **options)
    norm = module(f"BatchNorm{rank}d", outputs)
    rest = random.choice([[], [RELU], [norm, RELU], [norm, RELU6], [norm, SILU]])
    title = f"Conv {rank}-D k{kernel}{''.join(f' {key[0]}{value}' for key, value in options.items())}, to {outputs}"
    elements = outputs * math.prod(math.ceil(side / stride) for side in sides)
    return Draw(
        followed(title, rest), (inputs, *sides), [conv, *rest], elements, elements * inputs // groups * kernel**rank
    )


def followed(title: str, modules: list[Module]) -> str:
    return " + ".join([title, *("batch norm" if each.name.startswith("Batch") else each.name for each in modules)])


def odd_channels(kernel: int, random: Random) -> Draw:
    inputs, outputs = (random.randrange(3, 140, 2) for _ in range(2))
    return convolution(random, 2, inputs, outputs, kernel)


def dense(rank: int, kernel: int, stride: int, dilation: int, random: Random) -> Draw:
    inputs, outputs = random.choices(WIDTHS, k=2)
    return convolution(random, rank, inputs, outputs, kernel, stride, dilation)


def grouped(groups: int, random: Random) -> Draw:
    width = random.choice([4, 8, 12, 16, 32])
    return convolution(random, 2, groups * width, groups * width * random.choice([1, 1, 2]), 3, groups=groups)


def large_depthwise(kernel: int, random: Random) -> Draw:
    channels = random.choice(WIDTHS)
    return convolution(random, 2, channels, channels, kernel, random.choice([1, 1, 1, 2]), groups=channels)


def transposed(rank: int, random: Random) -> Draw:
    inputs, outputs = random.choices(WIDTHS, k=2)
    kernel, padding = random.choice([(2, 0), (3, 1), (4, 1)])
    sides = extents(random, rank)
    modules = [module(f"ConvTranspose{rank}d", inputs, outputs, kernel, 2, padding), RELU]
    title = f"Transposed conv {rank}-D k{kernel} s2 p{padding}, to {outputs} + ReLU"
    elements = outputs * math.prod(sides)
    return Draw(title, (inputs, *sides), modules, elements * 2**rank, elements * inputs * kernel**rank)


def pooling(rank: int, random: Random) -> Draw:
    kind = random.choice(["Max", "Avg"])
    kernel, stride, padding = random.choice([(2, 2, 0), (3, 2, 1), (3, 1, 1)])
    shape = (random.choice([*WIDTHS, 13, 51]), *extents(random, rank))
    title = f"{'Max' if kind == 'Max' else 'Average'} pool {rank}-D k{kernel} s{stride} p{padding}"
    return Draw(title, shape, [module(f"{kind}Pool{rank}d", kernel, stride, padding)], math.prod(shape) // stride**rank)


def norm(kind: str, random: Random) -> Draw:
    rank, channels, groups = random.choice([1, 2, 2, 3]), random.choice(WIDTHS), random.choice([1, 4, 8])
    shape, features = (channels, *extents(random, rank)), random.choice([96, 197, 384, 1000, 1536])
    title, shape, first = {
        "batch": ("Batch norm", shape, module(f"BatchNorm{rank}d", channels)),
        "group": (f"Group norm ({groups})", shape, module("GroupNorm", groups, channels)),
        "layer": ("Layer norm", (random.choice(SIDES[1]), features), module("LayerNorm", features)),
    }[kind]
    rest = random.choice([[], [RELU], [SILU], [GELU]])
    return Draw(followed(title, rest), shape, [first, *rest], math.prod(shape))


def softmax(rank: int, random: Random) -> Draw:
    shape = (random.choice([2, 5, 19, 21, 64, 150, 1000]), *extents(random, rank))
    return Draw("Softmax over channels", shape, [module("Softmax", 1)], math.prod(shape))


# Each family's five kinds differ in what most changes the work, so that every seed has them all.
FAMILIES: dict[str, list[Callable[[Random], Draw]]] = {
    "odd": [partial(odd_channels, kernel) for kernel in (1, 3, 3, 3, 5)],
    "conv1d": [partial(dense, 1, kernel, stride, 1) for kernel, stride in ((3, 1), (3, 2), (5, 1), (7, 2), (9, 1))],
    "conv3d": [partial(dense, 3, kernel, stride, 1) for kernel, stride in ((1, 1), (3, 1), (3, 1), (3, 1), (3, 2))],
    "pointwise": [partial(dense, 2, 1, 1, 1)] * 5,
    "strided": [partial(dense, 2, kernel, 2, 1) for kernel in (1, 3, 3, 5, 7)],
    "dilated": [partial(dense, rank, 3, 1, dilation) for rank, dilation in ((1, 8), (2, 2), (2, 3), (2, 4), (2, 6))],
    "grouped": [partial(grouped, groups) for groups in (2, 3, 4, 8, 32)],
    "depthwise": [partial(large_depthwise, kernel) for kernel in (5, 7, 9, 13, 31)],
    "transposed": [partial(transposed, rank) for rank in (1, 2, 2, 2, 3)],
    "pool": [partial(pooling, rank) for rank in (1, 2, 2, 2, 3)],
    "norm": [partial(norm, kind) for kind in ("batch", "group", "group", "layer", "layer")],
    "softmax": [partial(softmax, rank) for rank in (1, 2, 2, 2, 3)],
}


def draw_workload(name: str, family: Callable[[Random], Draw], batch: int, random: Random) -> Workload:
    while True:
        draw = family(random)
        elements = batch * (math.prod(draw.shape) + draw.result_elements)
        if elements in ELEMENTS and batch * draw.multiplications <= MOST_MULTIPLICATIONS:
            return Workload(name, draw.title, (batch, *draw.shape), draw.modules, FLOOR)


def sweep(seed: int) -> list[Workload]:
    random = Random(seed)
    names = [(f"{family}-{number}", draw) for family, draws in FAMILIES.items() for number, draw in enumerate(draws, 1)]
    batches = [BATCHES[position % len(BATCHES)] for position in range(len(names))]
    random.shuffle(batches)
    return [draw_workload(name, draw, batch, random) for (name, draw), batch in zip(names, batches, strict=True)]
