"""The operators that the Triton peer has, in NumPy and f64."""

import math

import numpy as np
from cases import BYTE_RANGES
from numpy.typing import NDArray
from suite import STEM_POOLING, Case, Operand

Array = NDArray[np.float64]
EPSILON = 1e-5
STORED_AS = {"f32": np.float32, "f16": np.float16, "bf16": np.float32, "i8": np.int8, "u8": np.uint8}


def decode(operand: Operand, contents: bytes) -> Array:
    if operand.dtype == "bf16":
        contents = (np.frombuffer(contents, np.uint16).astype(np.uint32) << 16).tobytes()
    flat = np.frombuffer(contents, STORED_AS[operand.dtype]).astype(np.float64)
    return np.lib.stride_tricks.as_strided(flat, operand.shape, [flat.itemsize * step for step in operand.strides])


def values_of(operands: tuple[Operand, ...]) -> dict[str, Array]:
    return {each.name: decode(each, each.contents()) for each in operands}


def per_channel(values: Array, x: Array) -> Array:
    return values.reshape(-1, *[1] * (x.ndim - 2))


def batch_norm(x: Array, values: dict[str, Array]) -> Array:
    mean, variance, scale, bias = (per_channel(values[name], x) for name in ("mean", "variance", "scale", "bias"))
    return (x - mean) / np.sqrt(variance + EPSILON) * scale + bias


def standardize(rows: Array) -> Array:
    return np.asarray((rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + EPSILON))


def windows(x: Array, options: dict[str, int], fill: float) -> Array:
    """[batch, channels, height, width, kernel, kernel]"""
    kernel, stride, padding = options["kernel"], options["stride"], options["padding"]
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)], constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), axis=(2, 3))
    return view[:, :, ::stride, ::stride]


def attention(query: Array, key: Array, value: Array, causal: bool) -> Array:
    weights = np.exp(query @ key.swapaxes(-1, -2) / math.sqrt(query.shape[-1]))
    weights = np.tril(weights) if causal else weights
    return np.asarray(weights / weights.sum(-1, keepdims=True) @ value)


def quantized_layer(case: Case, values: dict[str, Array]) -> Array:
    """The input's and the result's scales are the same."""
    steps, weight = values["x"] - case.options["zero_point"], values["weight"]
    if steps.ndim == 2:
        y = steps @ weight.T
    else:
        y = np.einsum("nchwrs,ocrs->nohw", windows(steps, case.options, 0), weight, optimize=True)
    y = y * per_channel(values["scale"], y) + per_channel(values["bias"], y) * case.options["steps"]
    return np.asarray(np.clip(np.rint(np.maximum(y, 0)) + case.options["zero_point"], *BYTE_RANGES[case.output.dtype]))


def evaluate(case: Case) -> Array:
    values = values_of(case.inputs + case.constants)
    x = values[case.inputs[0].name]
    match case.operator:
        case "batch_norm":
            y = batch_norm(x, values)
        case "batch_norm_relu":
            y = np.maximum(batch_norm(x, values), 0)
        case "transpose":
            y = x.T
        case "layer_norm_gelu":
            y = standardize(x) * values["scale"] + values["bias"]
            y = y * (1 + np.vectorize(math.erf)(y / math.sqrt(2))) / 2
        case "group_norm_silu":
            y = standardize(x.reshape(len(x), case.options["groups"], -1)).reshape(x.shape)
            y = y * per_channel(values["scale"], x) + per_channel(values["bias"], x)
            y = y / (1 + np.exp(-y))
        case "softmax":
            y = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
        case "sum":
            y = np.asarray(x.sum())
        case "global_pool":
            y = x.mean((2, 3))
        case "max_pool":
            y = windows(x, case.options, -math.inf).max((4, 5))
        case "avg_pool":
            y = windows(x, case.options, 0).mean((4, 5))
        case "conv_block" | "stem":
            formula = "nchwrs,ocrs->nohw" if case.options["groups"] == 1 else "nchwrs,cirs->nchw"
            y = np.einsum(formula, windows(x, case.options, 0), values["weight"], optimize=True)
            y = np.maximum(batch_norm(y, values), 0)
            if case.operator == "stem":
                y = windows(y, STEM_POOLING, -math.inf).max((4, 5))
        case "matmul":
            y = x @ values["y"]
        case "quantized_layer":
            y = quantized_layer(case, values)
        case "attention":
            y = attention(x, values["k"], values["v"], bool(case.options["causal"]))
        case _:
            raise ValueError(f"there is no reference for {case.operator}")
    return y


def error_of(case: Case, result: bytes, expected: Array) -> float:
    """The largest error over the largest expected element. A NaN gives NaN."""
    return float(np.abs(decode(case.output, result) - expected).max() / np.abs(expected).max())
