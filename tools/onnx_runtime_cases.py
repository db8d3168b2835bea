"""Stores small models of ONNX Runtime's own operators and of packed integers, with what ONNX Runtime makes of them.

tests/io/onnx_test.cpp reads the file. It has the tensors "CASE/model", "CASE/input N" and "CASE/output N".
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import safetensors.numpy
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

FILE = Path(__file__).resolve().parents[1] / "tests/io/onnx_runtime.safetensors"
Array = NDArray[Any]
# Unlike the newer generators, this one gives the same numbers in every version of NumPy.
random = np.random.RandomState(0)
stored: dict[str, Array] = {}


@dataclass
class Fed:
    """An operand that is an input of the model. A plain array is an initializer."""

    array: Array


@dataclass
class Node:
    """Its type starts with a dot if it is ONNX Runtime's. As an operand, it stands for its first output."""

    type: str
    operands: tuple[Any, ...]
    attributes: dict[str, Any]


def node(type: str, /, *operands: Any, **attributes: Any) -> Node:
    return Node(type, operands, attributes)


def case(name: str, last: Node, outputs: str = "y") -> None:
    """`outputs` has a letter for each output of the last node, or an underscore to leave one out."""
    nodes: list[onnx.NodeProto] = []
    initializers: list[TensorProto] = []
    feeds: dict[str, Array] = {}

    def add(operand: Any, names: list[str] | None = None) -> str:
        if operand is None:
            return ""
        if isinstance(operand, Fed):
            feeds[own := f"x{len(feeds)}"] = operand.array
        elif isinstance(operand, Node):
            inputs = [add(each) for each in operand.operands]
            own = f"t{len(nodes)}"
            domain = "com.microsoft" if operand.type.startswith(".") else None
            type = operand.type.lstrip(".")
            nodes.append(helper.make_node(type, inputs, names or [own], domain=domain, **operand.attributes))
        else:
            initializers.append(numpy_helper.from_array(np.asarray(operand), own := f"w{len(initializers)}"))
        return own

    names = [letter.strip("_") for letter in outputs]
    add(last, names)

    def model(results: list[onnx.ValueInfoProto]) -> bytes:
        graph = helper.make_graph(nodes, "g", [port(*feed) for feed in feeds.items()], results, initializers)
        opsets = [helper.make_opsetid("", 25), helper.make_opsetid("com.microsoft", 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString())

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    names = [each for each in names if each]
    session = onnxruntime.InferenceSession(model([onnx.ValueInfoProto(name=each) for each in names]), options)
    results = session.run(None, feeds)
    stored[f"{name}/model"] = np.frombuffer(model(list(map(port, names, results))), np.uint8)
    stored.update({f"{name}/input {number}": array for number, array in enumerate(feeds.values())})
    stored.update({f"{name}/output {number}": array for number, array in enumerate(results)})


def port(name: str, array: Array) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def reals(*shape: int, low: float = -1, high: float = 1) -> Array:
    return np.asarray(random.uniform(low, high, shape), np.float32)


def scales(*shape: int) -> Array:
    return reals(*shape, low=0.01, high=0.03)


def u8(*shape: int) -> Array:
    return np.asarray(random.randint(0, 256, shape), np.uint8)


def i8(*shape: int) -> Array:
    # Without VNNI, ONNX Runtime's products saturate for larger weights.
    return np.asarray(random.randint(-64, 64, shape), np.int8)


def packed(type: int, *shape: int) -> Array:
    bits = 4 if type in (TensorProto.INT4, TensorProto.UINT4) else 2
    low = -(2 ** (bits - 1)) if type in (TensorProto.INT4, TensorProto.INT2) else 0
    return np.asarray(random.randint(low, low + 2**bits, shape).astype(helper.tensor_dtype_to_np_dtype(type)))


def packed_integers() -> None:
    int4, uint4 = TensorProto.INT4, TensorProto.UINT4
    for name, type in {"int4": int4, "uint4": uint4, "int2": TensorProto.INT2, "uint2": TensorProto.UINT2}.items():
        blocks = {"axis": 0, "block_size": 4}
        weight = node("DequantizeLinear", packed(type, 10, 8), scales(3, 8), packed(type, 3, 8), **blocks)
        case(f"{name} in blocks", node("MatMul", Fed(reals(2, 10)), weight))
        levels = node("QuantizeLinear", Fed(reals(3, 5) / 5), scales(5), packed(type, 5))
        case(f"quantised to {name}", node("Cast", levels, to=TensorProto.FLOAT))
    case("int4 in odd rows", node("DequantizeLinear", packed(int4, 3, 5), Fed(scales()), packed(int4)))
    case("int4 in the old domain", node(".DequantizeLinear", packed(int4, 3, 4), Fed(scales(3)), None, axis=0))
    levels = node("QuantizeLinear", Fed(reals(2, 6) / 4), scales(2, 2), None, block_size=4, output_dtype=int4)
    case("int4 by output_dtype", node("Cast", levels, to=TensorProto.INT32))
    levels = node(
        "QuantizeLinear", Fed(reals(4, 2) / 4), scales(4, 1), node("Transpose", packed(uint4, 1, 4)), block_size=2
    )
    case("a moved zero point keeps its type", node("Cast", levels, to=TensorProto.INT32))
    wrapped = node("Cast", Fed(np.arange(-20, 20, dtype=np.int32)), to=int4)
    case("Cast to int4", node("Cast", wrapped, to=TensorProto.FLOAT))
    wrapped = node("Cast", Fed(np.arange(-20, 20, dtype=np.float32)), to=uint4)
    case("Cast to uint4", node("Cast", wrapped, to=TensorProto.FLOAT))


def weight_only() -> None:
    def product(name: str, bits: int, depth: int, *others: Any, dtype: Any = np.float32, flat: bool = False) -> None:
        blocks = -(-depth // 16)
        x, scale = reals(2, 3, depth).astype(dtype), scales(5, blocks).astype(dtype)
        operands = Fed(x), u8(5, blocks, 2 * bits), scale.ravel() if flat else scale, *others
        case(f"MatMulNBits {name}", node(".MatMulNBits", *operands, K=depth, N=5, bits=bits, block_size=16))

    product("of 4 bits", 4, 32, flat=True)
    product("with zero points and a part of a block", 4, 40, u8(5, 2), None, reals(5))
    product("with zero points of 0", 4, 32, np.zeros((5, 1), np.uint8))
    product("with float zero points", 4, 32, reals(5, 2) + 8)
    # Beside g_idx, ONNX Runtime 1.32 ignores packed zero points.
    product("with g_idx", 4, 32, reals(5, 2) + 8, random.permutation(np.arange(32, dtype=np.int32) // 16))
    product("of 8 bits", 8, 32)
    product("of 8 bits with zero points", 8, 48, u8(5, 3))
    product("of 2 bits", 2, 48, u8(5, 1))
    product("in f16", 4, 32, dtype=np.float16)

    def gather(name: str, data: Array, scale: Array, zero: Array | None, picks: list[Any], **attributes: int) -> None:
        operands = data, Fed(np.array(picks)), scale, zero
        case(f"GatherBlockQuantized {name}", node(".GatherBlockQuantized", *operands, block_size=16, **attributes))

    int4, uint4 = TensorProto.INT4, TensorProto.UINT4
    gather("of int4", packed(int4, 5, 40), scales(5, 3), packed(int4, 5, 3), [[4, -1], [0, 2]])
    gather("along the blocks", packed(uint4, 3, 20), scales(3, 2), None, [19, 0, 16], gather_axis=1)
    gather("of bytes", u8(5, 24), scales(5, 3), None, [1, 4, 5, -6])
    gather("of bytes with zero points", u8(5, 24), scales(5, 3), u8(5, 2), [1, 4])
    gather("of 8 bits", u8(5, 32), scales(5, 2), u8(5, 2), [3], bits=8)


def quantized_activations() -> None:
    def tensor(x: Array) -> tuple[Any, ...]:
        return Fed(x), scales(), (u8() // 4 + 96 if x.dtype == np.uint8 else i8()).astype(x.dtype)

    def result(scale: float, zero: Any = None) -> tuple[Any, ...]:
        return np.float32(scale), np.uint8(120) if zero is None else zero

    case("QuantizeLinear", node(".QuantizeLinear", Fed(reals(2, 3) * 3), scales(3), i8(3), axis=1))
    case("QLinearAdd", node(".QLinearAdd", *tensor(u8(2, 3, 4)), *tensor(u8(3, 1)), *result(0.023)))
    case(
        "QLinearAdd in i8",
        node(".QLinearAdd", Fed(i8(9)), scales(), np.int8(0), *tensor(i8(9)), *result(0.011, np.int8(0))),
    )
    case("QLinearMul", node(".QLinearMul", *tensor(u8(2, 3, 4)), *tensor(u8(4)), *result(0.031)))
    case("QLinearSigmoid", node(".QLinearSigmoid", *tensor(u8(20)), *result(1 / 256, np.uint8(0))))
    case("QLinearLeakyRelu", node(".QLinearLeakyRelu", *tensor(i8(20)), *result(0.013, np.int8(-90)), alpha=0.2))
    for opset in 12, 13:
        operands = *tensor(u8(2, 3, 4)), *result(1 / 256, np.uint8(0))
        case(f"QLinearSoftmax of opset {opset}", node(".QLinearSoftmax", *operands, axis=1, opset=opset))
    for last in 0, 1:
        window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1], "count_include_pad": last}
        operands = *tensor(u8(1, 4, 5, 3)), *result(0.017)
        case(f"QLinearAveragePool {last}", node(".QLinearAveragePool", *operands, channels_last=last, **window))
        case(f"QLinearGlobalAveragePool {last}", node(".QLinearGlobalAveragePool", *operands, channels_last=last))
    operands = *tensor(u8(1, 4, 5, 2)), i8(3, 2, 3, 3), scales(3), np.zeros(3, np.int8), *result(0.11)
    case("QLinearConv", node(".QLinearConv", *operands, i8(3).astype(np.int32) * 9, channels_last=1, pads=[1, 0, 1, 0]))
    case(
        "NhwcMaxPool", node(".NhwcMaxPool", Fed(u8(1, 5, 4, 2)), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0])
    )
    operands = *result(0.02), *tensor(u8(2, 3)), Fed(u8(2, 2)), *result(0.02)
    case("QLinearConcat", node(".QLinearConcat", *operands, axis=-1))
    case("QLinearWhere", node(".QLinearWhere", Fed(u8(2, 4) > 127), *tensor(u8(2, 4)), *tensor(u8(4)), *result(0.02)))
    operands = *tensor(u8(3, 8)), i8(5, 8), scales(5), np.zeros(5, np.int8), i8(5).astype(np.int32) * 20, *result(0.09)
    case("QGemm", node(".QGemm", *operands, transB=1))
    case("QGemm to floats", node(".QGemm", *tensor(u8(8, 3)), u8(8, 5), scales(5), u8(5), transA=1, alpha=0.5))
    operands = Fed(u8(2, 3, 8)), i8(8, 5), Fed(scales()), scales(5), Fed(u8()), i8(5), reals(5)
    case("MatMulIntegerToFloat", node(".MatMulIntegerToFloat", *operands))
    case(
        "DynamicQuantizeMatMul", node(".DynamicQuantizeMatMul", Fed(reals(2, 3, 8)), i8(8, 5), scales(), None, reals(5))
    )


def fused() -> None:
    x = Fed(reals(2, 3, 4) * 3)
    case("Gelu", node(".Gelu", x))
    case("BiasGelu", node(".BiasGelu", x, reals(4)))
    case("FastGelu", node(".FastGelu", x, reals(4)))
    case("QuickGelu", node(".QuickGelu", x))
    case("SimplifiedLayerNormalization", node("SimplifiedLayerNormalization", x, reals(4), epsilon=0.1), "yi")
    skip = Fed(reals(3, 4))
    case("SkipLayerNormalization", node(".SkipLayerNormalization", x, skip, reals(4), reals(4), reals(4)), "y__s")
    operands: tuple[Any, ...] = x, Fed(reals(2, 3, 4)), reals(4), reals(4)
    case("SkipSimplifiedLayerNormalization", node(".SkipSimplifiedLayerNormalization", *operands, epsilon=0.1), "y__s")
    case("FusedMatMul", node(".FusedMatMul", x, Fed(reals(2, 5, 4)), transB=1, alpha=0.25))
    turned = {"transA": 1, "transBatchA": 1, "transBatchB": 1}
    case("FusedMatMul of batches", node(".FusedMatMul", Fed(reals(5, 2, 3, 4)), Fed(reals(5, 2, 3, 2)), **turned))
    operands = Fed(reals(1, 2, 4, 4)), reals(3, 2, 3, 3), reals(3), Fed(reals(1, 3, 2, 2))
    case("FusedConv", node(".FusedConv", *operands, activation="Clip", activation_params=[-0.5, 1.0]))
    case(
        "FusedConv with HardSigmoid",
        node(".FusedConv", *operands[:2], activation="HardSigmoid", activation_params=[0.3, 0.4]),
    )
    operands = Fed(reals(3, 4)), reals(5, 4), reals(5)
    case("FusedGemm", node(".FusedGemm", *operands, transB=1, activation="LeakyRelu", activation_alpha=0.3))


def attention() -> None:
    def rotary(name: str, x: Array, ids: list[Any], width: int, **attributes: int) -> None:
        operands = Fed(x), Fed(np.array(ids)), reals(8, width), reals(8, width)
        case(f"RotaryEmbedding {name}", node(".RotaryEmbedding", *operands, **attributes))

    rotary("at positions", reals(2, 3, 8), [[0, 1, 2], [7, 5, 3]], 2)
    rotary("from an offset", reals(2, 2, 3, 4), [4], 2, interleaved=1)
    rotary("of a part", reals(1, 2, 12), [[3, 4]], 2, num_heads=2, rotary_embedding_dim=4)

    def heads(name: str, *others: Any, outputs: str = "y", **attributes: Any) -> None:
        operands = Fed(reals(2, 3, 8)), Fed(reals(2, 3, 8)), Fed(reals(2, 3, 8)), *others
        case(f"MultiHeadAttention {name}", node(".MultiHeadAttention", *operands, num_heads=2, **attributes), outputs)

    heads("with a bias and a mask", reals(24), Fed(np.array([[1, 1, 0], [0, 1, 1]], np.int32)), scale=0.3)
    heads("with lengths", None, Fed(np.array([2, 3], np.int32)), Fed(reals(1, 2, 3, 3)), mask_filter_value=-2.0)
    heads("with a mask for each query", None, Fed((np.eye(3) + u8(2, 3, 3) // 128 > 0).astype(np.int32)))
    past = Fed(reals(2, 2, 2, 4)), Fed(reals(2, 2, 2, 4))
    heads("with a past", None, None, None, *past, outputs="ykv", unidirectional=1)
    operands = Fed(reals(1, 2, 8)), Fed(reals(1, 2, 5, 4)), Fed(reals(1, 2, 5, 4))
    case("MultiHeadAttention over a cache", node(".MultiHeadAttention", *operands, num_heads=2))

    def groups(name: str, steps: int, held: int | None, ends: list[int], *others: Any, **attributes: Any) -> None:
        batch = len(ends)
        parts: list[Fed | None] = [Fed(reals(batch, steps, count * 16)) for count in (4, 2, 2)]
        if attributes.pop("is_packed", False):
            parts = [Fed(reals(batch, steps, 8 * 16)), None, None]
        parts += [None if held is None else Fed(reals(batch, 2, held, 16)) for _ in "kv"]
        operands = *parts, Fed(np.array(ends, np.int32) - 1), np.int32(max(ends)), *others
        last = node(".GroupQueryAttention", *operands, num_heads=4, kv_num_heads=2, **attributes)
        case(f"GroupQueryAttention {name}", last, "ykv")

    tables = reals(8, 8), reals(8, 8)
    groups("of a prompt", 3, None, [3])
    groups("of a packed prompt", 3, 0, [3], *tables, do_rotary=1, is_packed=True)
    groups("of ragged rows", 1, 3, [4, 2], *tables, do_rotary=1, rotary_interleaved=1, scale=0.2)
    groups("in a cache with room", 2, 6, [4], softcap=0.5)
    groups("in a window", 2, 3, [5], local_window_size=2, smooth_softmax=1)
    others = *tables, Fed(np.array([[6]])), Fed(reals(1, 4, 1, 3)), reals(4)
    groups("with positions, a bias and sinks", 1, 2, [3], *others, do_rotary=1, softcap=2.0)
    groups("that is not causal", 3, None, [3], causal=0)


def main() -> None:
    for family in packed_integers, weight_only, quantized_activations, fused, attention:
        family()
    size = FILE.write_bytes(safetensors.numpy.save({name: array.copy() for name, array in stored.items()}))
    print(f"{sum(name.endswith('/model') for name in stored)} cases, {size:,} bytes")


if __name__ == "__main__":
    main()
