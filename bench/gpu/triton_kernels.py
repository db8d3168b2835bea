"""The suite's operators in Triton. Sizes are compile-time constants, as they are in Smelt's kernels."""

import triton
import triton.language as tl


@triton.jit
def channel_affine(
    x: tl.tensor, scale: tl.tensor, shift: tl.tensor, result: tl.tensor,
    count: tl.constexpr, channels: tl.constexpr, inner: tl.constexpr, relu: tl.constexpr, tile: tl.constexpr,
) -> None:  # fmt: skip
    index = tl.program_id(0) * tile + tl.arange(0, tile)
    inside = (index < count) | (count % tile == 0)
    channel = index // inner % channels
    y = tl.load(x + index, inside).to(tl.float32) * tl.load(scale + channel) + tl.load(shift + channel)
    tl.store(result + index, tl.maximum(y, 0) if relu else y, inside)


@triton.jit
def column_affine(
    x: tl.tensor, scale: tl.tensor, shift: tl.tensor, result: tl.tensor,
    columns: tl.constexpr, relu: tl.constexpr, tile_rows: tl.constexpr, tile: tl.constexpr,
) -> None:  # fmt: skip
    column = tl.program_id(0) * tile + tl.arange(0, tile)[None, :]
    index = (tl.program_id(1) * tile_rows + tl.arange(0, tile_rows)[:, None]) * columns + column
    y = tl.load(x + index).to(tl.float32) * tl.load(scale + column) + tl.load(shift + column)
    tl.store(result + index, tl.maximum(y, 0) if relu else y)


@triton.jit
def transpose(x: tl.tensor, result: tl.tensor, rows: tl.constexpr, columns: tl.constexpr, tile: tl.constexpr) -> None:
    row = tl.program_id(1) * tile + tl.arange(0, tile)[:, None]
    column = tl.program_id(0) * tile + tl.arange(0, tile)[None, :]
    tl.store(result + column * rows + row, tl.load(x + row * columns + column))


@triton.jit
def layer_norm_gelu(
    x: tl.tensor, scale: tl.tensor, bias: tl.tensor, result: tl.tensor,
    length: tl.constexpr, tile_rows: tl.constexpr, tile: tl.constexpr,
) -> None:  # fmt: skip
    column = tl.arange(0, tile)[None, :]
    index = (tl.program_id(0) * tile_rows + tl.arange(0, tile_rows)[:, None]) * length + column
    inside = column < length
    y = tl.load(x + index, inside, 0).to(tl.float32)
    y = tl.where(inside, y - tl.sum(y, 1, keep_dims=True) / length, 0)
    y *= tl.rsqrt(tl.sum(y * y, 1, keep_dims=True) / length + 1e-5)
    y = y * tl.load(scale + column, inside).to(tl.float32) + tl.load(bias + column, inside).to(tl.float32)
    tl.store(result + index, 0.5 * y * (1 + tl.erf(y * 0.7071067811865476)), inside)


@triton.jit
def group_norm_silu(
    x: tl.tensor, scale: tl.tensor, bias: tl.tensor, result: tl.tensor,
    groups: tl.constexpr, width: tl.constexpr, pixels: tl.constexpr,
) -> None:  # fmt: skip
    member = tl.arange(0, width)[:, None]
    index = (tl.program_id(0) * width + member) * pixels + tl.arange(0, pixels)[None, :]
    channel = tl.program_id(0) % groups * width + member
    y = tl.load(x + index).to(tl.float32)
    y -= tl.sum(y) / (width * pixels)
    y *= tl.rsqrt(tl.sum(y * y) / (width * pixels) + 1e-5)
    y = y * tl.load(scale + channel).to(tl.float32) + tl.load(bias + channel).to(tl.float32)
    tl.store(result + index, y * tl.sigmoid(y))


@triton.jit
def softmax(x: tl.tensor, result: tl.tensor, length: tl.constexpr, tile_rows: tl.constexpr, tile: tl.constexpr) -> None:
    column = tl.arange(0, tile)[None, :]
    index = (tl.program_id(0) * tile_rows + tl.arange(0, tile_rows)[:, None]) * length + column
    y = tl.load(x + index, column < length, float("-inf"))
    y = tl.exp(y - tl.max(y, 1, keep_dims=True))
    tl.store(result + index, y * (1 / tl.sum(y, 1, keep_dims=True)), column < length)


@triton.jit
def sum_rows(
    x: tl.tensor, result: tl.tensor,
    length: tl.constexpr, factor: tl.constexpr, tile_rows: tl.constexpr, tile: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0) * tile_rows + tl.arange(0, tile_rows)
    column = tl.arange(0, tile)[None, :]
    y = tl.load(x + row[:, None] * length + column, column < length, 0).to(tl.float32)
    tl.store(result + row, tl.sum(y, 1) * factor)


@triton.jit
def sum_columns(
    x: tl.tensor, result: tl.tensor,
    rows: tl.constexpr, columns: tl.constexpr, factor: tl.constexpr, tile_rows: tl.constexpr, tile: tl.constexpr,
) -> None:  # fmt: skip
    column = tl.program_id(0) * tile + tl.arange(0, tile)
    total = tl.zeros((tile_rows, tile), tl.float32)
    for first in tl.static_range(0, rows, tile_rows):
        row = first + tl.arange(0, tile_rows)[:, None]
        total += tl.load(x + (tl.program_id(1) * rows + row) * columns + column[None, :], row < rows, 0)
    tl.store(result + tl.program_id(1) * columns + column, tl.sum(total, 0) * factor)


@triton.jit
def offset_of(
    sample: tl.tensor, channel: tl.tensor, pixel: tl.tensor,
    channels: tl.constexpr, side: tl.constexpr, channels_last: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    if channels_last:
        return (sample * side * side + pixel) * channels + channel
    else:
        return (sample * channels + channel) * side * side + pixel


@triton.jit
def window(
    x: tl.tensor, weight: tl.tensor, scale: tl.tensor, shift: tl.tensor, result: tl.tensor,
    operator: tl.constexpr, channels: tl.constexpr, side: tl.constexpr, out_side: tl.constexpr,
    kernel: tl.constexpr, stride: tl.constexpr, padding: tl.constexpr, channels_last: tl.constexpr,
    tile_height: tl.constexpr, tile_width: tl.constexpr, tile_channels: tl.constexpr,
) -> None:  # fmt: skip
    """Pooling, or a depthwise convolution whose weight is [kernel, kernel, channels]."""
    across: tl.constexpr = (out_side + tile_width - 1) // tile_width
    row = tl.program_id(0) // across * tile_height + tl.arange(0, tile_height)[:, None, None]
    column = tl.program_id(0) % across * tile_width + tl.arange(0, tile_width)[None, :, None]
    channel = tl.program_id(1) * tile_channels + tl.arange(0, tile_channels)[None, None, :]
    fill: tl.constexpr = float("-inf") if operator == "max_pool" else 0.0
    y = tl.full((tile_height, tile_width, tile_channels), fill, tl.float32)
    for tap in tl.static_range(kernel * kernel):
        down, right = row * stride + (tap // kernel - padding), column * stride + (tap % kernel - padding)
        source = x + offset_of(tl.program_id(2), channel, down * side + right, channels, side, channels_last)
        value = tl.load(source, (down >= 0) & (down < side) & (right >= 0) & (right < side), fill).to(tl.float32)
        if operator == "max_pool":
            y = tl.maximum(y, value)
        elif operator == "avg_pool":
            y += value * (1 / (kernel * kernel))
        else:
            y += value * tl.load(weight + tap * channels + channel).to(tl.float32)
    if operator == "conv_block":
        y = tl.maximum(y * tl.load(scale + channel) + tl.load(shift + channel), 0)
    target = result + offset_of(tl.program_id(2), channel, row * out_side + column, channels, out_side, channels_last)
    tl.store(target, y, (row < out_side) & (column < out_side))


@triton.jit
def matmul(
    x: tl.tensor, y: tl.tensor, result: tl.tensor,
    rows: tl.constexpr, columns: tl.constexpr, depth: tl.constexpr, splits: tl.constexpr, precision: tl.constexpr,
    tile_rows: tl.constexpr, tile_columns: tl.constexpr, tile_depth: tl.constexpr,
) -> None:  # fmt: skip
    """The tiles divide the extents, so nothing is masked."""
    row = tl.program_id(0) * tile_rows + tl.arange(0, tile_rows)[:, None]
    column = tl.program_id(1) * tile_columns + tl.arange(0, tile_columns)[None, :]
    step = tl.program_id(2) * (depth // splits) + tl.arange(0, tile_depth)
    left, right = x + row * depth + step[None, :], y + step[:, None] * columns + column
    total = tl.zeros((tile_rows, tile_columns), tl.float32)
    for _ in range(depth // splits // tile_depth):
        total = tl.dot(tl.load(left), tl.load(right), total, input_precision=precision)
        left += tile_depth
        right += tile_depth * columns
    tl.store(result + (tl.program_id(2) * rows + row) * columns + column, total)


@triton.jit
def attention(
    query: tl.tensor, key: tl.tensor, value: tl.tensor, result: tl.tensor,
    length: tl.constexpr, features: tl.constexpr, scale: tl.constexpr, causal: tl.constexpr,
    tile_rows: tl.constexpr, tile_columns: tl.constexpr,
) -> None:  # fmt: skip
    """An online softmax in base 2, for which `scale` allows. The tiles divide the length."""
    row = tl.program_id(0) * tile_rows + tl.arange(0, tile_rows)[:, None]
    head = tl.program_id(1) * length * features + tl.arange(0, features)[None, :]
    queries = tl.load(query + head + row * features)
    highest = tl.full((tile_rows, 1), float("-inf"), tl.float32)
    total = tl.zeros((tile_rows, 1), tl.float32)
    mixed = tl.zeros((tile_rows, features), tl.float32)
    for first in range(0, (tl.program_id(0) + 1) * tile_rows if causal else length, tile_columns):
        column = first + tl.arange(0, tile_columns)
        place = head + column[:, None] * features
        scores = tl.dot(queries, tl.trans(tl.load(key + place))) * scale
        if causal:
            scores = tl.where(column[None, :] <= row, scores, float("-inf"))
        raised = tl.maximum(highest, tl.max(scores, 1, keep_dims=True))
        weights, factor = tl.exp2(scores - raised), tl.exp2(highest - raised)
        highest, total = raised, total * factor + tl.sum(weights, 1, keep_dims=True)
        mixed = tl.dot(weights.to(queries.dtype), tl.load(value + place), mixed * factor)
    tl.store(result + head + row * features, mixed / total)


@triton.jit
def convolution(
    x: tl.tensor, weight: tl.tensor, scale: tl.tensor, shift: tl.tensor, result: tl.tensor,
    batch: tl.constexpr, channels: tl.constexpr, filters: tl.constexpr, side: tl.constexpr, out_side: tl.constexpr,
    kernel: tl.constexpr, stride: tl.constexpr, padding: tl.constexpr, channels_last: tl.constexpr,
    tile_rows: tl.constexpr, tile_columns: tl.constexpr, tile_depth: tl.constexpr,
) -> None:  # fmt: skip
    """An implicit GEMM. The weight is [kernel * kernel * channels, filters], with zeros up to a whole tile."""
    position = tl.program_id(0) * tile_rows + tl.arange(0, tile_rows)[:, None]
    column = tl.program_id(1) * tile_columns + tl.arange(0, tile_columns)[None, :]
    sample, pixel = position // (out_side * out_side), position % (out_side * out_side)
    top, left = pixel // out_side * stride - padding, pixel % out_side * stride - padding
    step = tl.arange(0, tile_depth)
    weights = weight + step[:, None] * filters + column
    total = tl.zeros((tile_rows, tile_columns), tl.float32)
    for index in range((kernel * kernel * channels + tile_depth - 1) // tile_depth):
        if channels % tile_depth == 0:
            tap, channel = (
                index // (channels // tile_depth),
                index % (channels // tile_depth) * tile_depth + step[None, :],
            )
            inside = sample < batch
        else:
            flat = index * tile_depth + step[None, :]
            tap, channel = flat // channels, flat % channels
            inside = (sample < batch) & (tap < kernel * kernel)
        down, right = top + tap // kernel, left + tap % kernel
        if padding > 0:
            inside = inside & (down >= 0) & (down < side) & (right >= 0) & (right < side)
        patch = tl.load(x + offset_of(sample, channel, down * side + right, channels, side, channels_last), inside, 0)
        total = tl.dot(patch, tl.load(weights), total, input_precision="ieee")
        weights += tile_depth * filters
    total = tl.maximum(total * tl.load(scale + column) + tl.load(shift + column), 0)
    tl.store(result + offset_of(sample, column, pixel, filters, out_side, channels_last), total, sample < batch)


@triton.jit
def quantized_layer(
    x: tl.tensor, weight: tl.tensor, scale: tl.tensor, shift: tl.tensor, result: tl.tensor,
    batch: tl.constexpr, channels: tl.constexpr, filters: tl.constexpr, side: tl.constexpr, kernel: tl.constexpr,
    zero_point: tl.constexpr, tile_rows: tl.constexpr, tile_columns: tl.constexpr, tile_depth: tl.constexpr,
) -> None:  # fmt: skip
    """A channels-last convolution that keeps its size. The weight is [filters, kernel * kernel * channels]."""
    position = tl.program_id(0) * tile_rows + tl.arange(0, tile_rows)[:, None]
    column = tl.program_id(1) * tile_columns + tl.arange(0, tile_columns)[None, :]
    exists = position < batch * side * side
    step = tl.arange(0, tile_depth)
    weights = weight + column * (kernel * kernel * channels) + step[:, None]
    total = tl.zeros((tile_rows, tile_columns), tl.int32)
    for index in range(kernel * kernel * channels // tile_depth):
        tap, channel = index // (channels // tile_depth), index % (channels // tile_depth) * tile_depth + step[None, :]
        if kernel == 1:
            patch = tl.load(x + position * channels + channel, exists, 0)
        else:
            down, right = tap // kernel - kernel // 2, tap % kernel - kernel // 2
            row, place = position // side % side + down, position % side + right
            inside = exists & (row >= 0) & (row < side) & (place >= 0) & (place < side)
            patch = tl.load(x + (position + down * side + right) * channels + channel, inside, zero_point)
        total = tl.dot(patch, tl.load(weights), total, out_dtype=tl.int32)
        weights += tile_depth
    steps = tl.maximum(total.to(tl.float32) * tl.load(scale + column) + tl.load(shift + column), 0)
    levels = tl.minimum((steps + 0.5).to(tl.int32) + zero_point, 127)
    tl.store(result + position * filters + column, levels.to(tl.int8), exists)
