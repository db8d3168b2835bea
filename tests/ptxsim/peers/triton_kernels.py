"""Kernels whose PTX, as Triton writes it, checks the simulator. ../peers_test.cpp has the loops to match."""

import triton
import triton.language as tl


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, columns: tl.tensor, block: tl.constexpr) -> None:
    column = tl.arange(0, block)
    offsets = tl.program_id(0) * columns + column
    row = tl.load(x + offsets, mask=column < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + offsets, powers / tl.sum(powers, 0), mask=column < columns)


@triton.jit
def layer_norm(
    x: tl.tensor, weight: tl.tensor, bias: tl.tensor, out: tl.tensor, columns: tl.tensor, block: tl.constexpr
) -> None:
    column = tl.arange(0, block)
    inside = column < columns
    offsets = tl.program_id(0) * columns + column
    row = tl.load(x + offsets, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, 0) / columns, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred, 0) / columns + 1e-5)
    result = normal * tl.load(weight + column, mask=inside) + tl.load(bias + column, mask=inside)
    tl.store(out + offsets, result, mask=inside)


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    depth: tl.tensor,
    tile: tl.constexpr,
    tile_depth: tl.constexpr,
) -> None:
    row = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    column = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    total = tl.zeros((tile, tile), out.dtype.element_ty)
    for start in range(0, depth, tile_depth):
        step = start + tl.arange(0, tile_depth)
        left = tl.load(a + row * depth + step[None, :], mask=(row < rows) & (step[None, :] < depth), other=0.0)
        right = tl.load(
            b + step[:, None] * columns + column, mask=(step[:, None] < depth) & (column < columns), other=0.0
        )
        total = tl.dot(left, right, total, input_precision="tf32", out_dtype=total.dtype)
    tl.store(out + row * columns + column, total, mask=(row < rows) & (column < columns))


@triton.jit
def tma_matmul(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
    depth: tl.tensor,
    tile: tl.constexpr,
    tile_depth: tl.constexpr,
    k_major: tl.constexpr,
) -> None:
    row = tl.program_id(0) * 64
    column = tl.program_id(1) * tile
    total = tl.zeros((64, tile), tl.float32)
    for start in range(0, depth, tile_depth):
        if k_major:
            total = tl.dot(a.load([row, start]), b.load([column, start]).T, total, input_precision="tf32")
        else:
            total = tl.dot(a.load([start, row]).T, b.load([start, column]), total, input_precision="tf32")
    out.store([row, column], total)
