"""The benchmark's workloads as ONNX models with random weights, named as in timm's ResNet-18."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[np.float32]


@dataclass
class Workload:
    model: bytes
    weights: dict[str, Array]
    input: Array


class Network:
    """Collects nodes and weights. Each method takes and returns the name of a value."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: dict[str, Array] = {}

    def node(self, operator: str, inputs: list[str], **attributes: int | list[int]) -> str:
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], None, None, None, None, **attributes))
        return output

    def weight(self, name: str, shape: list[int], low: float, high: float) -> str:
        self.weights[name] = self.random.uniform(low, high, shape).astype(np.float32)
        return name

    def conv(self, x: str, name: str, inputs: int, outputs: int, kernel: int, stride: int) -> str:
        bound = (3 / (inputs * kernel * kernel)) ** 0.5
        weight = self.weight(f"{name}.weight", [outputs, inputs, kernel, kernel], -bound, bound)
        return self.node("Conv", [x, weight], strides=[stride] * 2, pads=[kernel // 2] * 4)

    def norm(self, x: str, name: str, channels: int) -> str:
        ranges = {"weight": (0.5, 1.5), "bias": (-0.1, 0.1), "running_mean": (-0.1, 0.1), "running_var": (0.5, 1.5)}
        parameters = [self.weight(f"{name}.{role}", [channels], *bounds) for role, bounds in ranges.items()]
        return self.node("BatchNormalization", [x, *parameters])

    def relu(self, x: str) -> str:
        return self.node("Relu", [x])


def batch_norm(net: Network, x: str) -> str:
    return net.norm(x, "bn", 64)


def conv_block(net: Network, x: str) -> str:
    return net.relu(net.norm(net.conv(x, "conv", 64, 64, 3, 1), "bn", 64))


def residual_block(net: Network, x: str, name: str, inputs: int, outputs: int) -> str:
    stride = outputs // inputs
    y = net.relu(net.norm(net.conv(x, f"{name}.conv1", inputs, outputs, 3, stride), f"{name}.bn1", outputs))
    y = net.norm(net.conv(y, f"{name}.conv2", outputs, outputs, 3, 1), f"{name}.bn2", outputs)
    if stride > 1:
        x = net.norm(net.conv(x, f"{name}.downsample.0", inputs, outputs, 1, stride), f"{name}.downsample.1", outputs)
    return net.relu(net.node("Add", [y, x]))


def resnet18(net: Network, x: str) -> str:
    x = net.relu(net.norm(net.conv(x, "conv1", 3, 64, 7, 2), "bn1", 64))
    x = net.node("MaxPool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], start=1):
        x = residual_block(net, x, f"layer{layer}.0", inputs, outputs)
        x = residual_block(net, x, f"layer{layer}.1", outputs, outputs)
    x = net.node("Flatten", [net.node("GlobalAveragePool", [x])])
    weight = net.weight("fc.weight", [1000, 512], -0.05, 0.05)
    return net.node("Gemm", [x, weight, net.weight("fc.bias", [1000], -0.1, 0.1)], transB=1)


def make_workload(define: Callable[[Network, str], str], shape: list[int]) -> Workload:
    net = Network()
    output = define(net, "x")
    graph = helper.make_graph(
        net.nodes,
        define.__name__,
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in net.weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return Workload(model.SerializeToString(), net.weights, net.random.standard_normal(shape, dtype=np.float32))
