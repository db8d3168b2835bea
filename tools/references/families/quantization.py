"""Quantised weights. Paddle's products with them need a GPU, so those are its formulas in NumPy."""

from typing import Any

import numpy as np
import paddle

from references.cases import Array, Cases, exact


def rounded(x: Array) -> Array:
    """Ties go away from zero."""
    return np.asarray(np.sign(x) * np.floor(abs(x) + 0.5))


def packed(levels: Array, bits: int) -> Array:
    if bits == 8:
        return levels.astype(np.int8)
    nibbles = np.pad(levels, ((0, len(levels) % 2), (0, 0))).astype(np.int64) & 15
    return np.asarray((nibbles[0::2] | nibbles[1::2] << 4).astype(np.uint8).view(np.int8))


def by_element(scale: Array, columns: int) -> Array:
    groups = np.atleast_2d(scale).T
    return np.repeat(groups, columns // groups.shape[1], 1)


def quantize(weight: Array, bits: int, group_size: int = -1) -> tuple[Array, Array]:
    largest = abs(weight).max(1) if group_size == -1 else abs(weight).reshape(len(weight), -1, group_size).max(2).T
    scale = largest / (2 ** (bits - 1) - 1)
    return packed(np.nan_to_num(rounded(weight / by_element(scale, weight.shape[1]))), bits), scale


def llm_int8(x: Array, weight: Array, scale: Array, bias: Any = 0, threshold: float = 6) -> Array:
    is_outlier = abs(x) > threshold
    apart = is_outlier.any(0)
    row_range = np.where(is_outlier, 0, abs(x)).max(1, keepdims=True)
    levels = np.nan_to_num(rounded(127 * x[:, ~apart] / row_range)).astype(np.int64)
    integers = levels @ weight[:, ~apart].T.astype(np.int64)
    return np.asarray(integers * row_range / 127 * scale + x[:, apart] @ (weight[:, apart].T * scale) + bias)


def declare(cases: Cases) -> None:
    def product(name: str, rows: tuple[int, ...], out: int, columns: int, bits: int, groups: int = 0) -> None:
        levels = cases.integers(out, columns, low=-(2 ** (bits - 1)), high=2 ** (bits - 1))
        shape = (groups, out) if groups else (out,)
        # Powers of two leave a narrow float nothing to round but the result.
        scale = (
            2.0 ** (cases.integers(*shape, high=3) - bits - 3) if groups else exact(cases.reals(out) / 2 ** (bits + 2))
        )
        cases.numpy(
            name,
            lambda x, weight, scale, bias: x @ (levels * by_element(scale, columns)).T + bias,
            x=cases.reals(*rows, columns),
            weight=packed(levels, bits),
            scale=scale,
            bias=cases.reals(out),
        )

    with cases.no_gradients("its terms reach 500 and cancel; the other products check it", "scale"):
        product("quant.weight_only_linear", (2, 3), 10, 24, 8)
    product("weight_only_linear of a vector", (), 5, 128, 4, 2)
    product("weight_only_linear in groups", (3,), 10, 256, 4, 2)
    product("weight_only_linear of many rows", (19,), 7, 128, 8, 2)
    product("weight_only_linear of no rows", (0,), 4, 8, 4)

    def with_exact_scale(rows: int, columns: int, largest: int, group_size: int) -> Array:
        """Halves, so that there are ties, in groups whose scale is a power of two; and a row of zeros."""
        halves = cases.integers(rows, columns, low=-2 * largest, high=2 * largest + 1) / 2
        halves[:, ::group_size] = -largest
        halves[1] = 0
        return np.asarray(halves / 2.0 ** cases.integers(rows, columns // group_size, high=4).repeat(group_size, 1))

    with cases.no_gradients("the weight is rounded"):
        cases.numpy("quant.weight_quantize", lambda weight: quantize(weight, 8), weight=with_exact_scale(5, 9, 127, 9))
        cases.numpy(
            "weight_quantize to 4 bits", lambda weight: quantize(weight, 4, 64), weight=with_exact_scale(3, 128, 7, 64)
        )
    levels = cases.integers(5, 6, low=-8, high=8)
    inputs = {"weight": packed(levels, 8), "scale": cases.reals(5)}
    cases.numpy("quant.weight_dequantize", lambda weight, scale: weight * scale[:, None], **inputs)
    cases.numpy(
        "weight_dequantize from 4 bits",
        lambda weight, scale: levels * by_element(scale, 6),
        weight=packed(levels, 4),
        scale=cases.reals(2, 5),
    )

    x = cases.reals(4, 12)
    x[:, 0], x[1, 3], x[2, 7], x[3] = 2.015625, -9, 6.5, 0
    inputs = {"weight": packed(cases.integers(5, 12, low=-127, high=128), 8), "scale": exact(cases.reals(5) / 2**9)}
    with cases.no_gradients("its gradient ignores the rounding, as differences cannot", "x"):
        cases.numpy("quant.llm_int8_linear", llm_int8, x=x, bias=cases.reals(5), **inputs)
        cases.numpy("llm_int8_linear with a threshold", lambda **t: llm_int8(**t, threshold=7), x=x, **inputs)

    # Paddle does quantise on a CPU, and this is the one algorithm whose integers it does not interleave.
    def paddle_quantize(weight: Any) -> Any:
        levels, scale = paddle.nn.quant.weight_quantize(weight.astype("float16"), "llm.int8", 80)
        return levels, scale.astype("float32")

    # It gives a row of zeros the integers 127, under a scale of 0, so that row is left out.
    with cases.no_gradients("the weight is rounded"):
        cases.paddle("quant.weight_quantize", paddle_quantize, weight=with_exact_scale(18, 64, 127, 64)[2:].T)
