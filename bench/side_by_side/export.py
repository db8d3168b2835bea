"""Writes the files of a workload, from which the sides that are not PyTorch run it."""

import copy
import math
import operator
import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import fx, nn
from torch.fx.passes.shape_prop import ShapeProp
from torch.utils.flop_counter import FlopCounterMode

from . import models
from .layers import Layer
from .workloads import Workload

ACTIVATIONS = {nn.ReLU: "relu", nn.ReLU6: "relu6", nn.SiLU: "silu", nn.GELU: "gelu"}
KINDS = {
    "ConvTranspose": "transposed_convolution",
    "Conv": "convolution",
    "MaxPool": "max_pool",
    "AvgPool": "average_pool",
    "BatchNorm": "batch_norm",
    "GroupNorm": "group_norm",
    "LayerNorm": "layer_norm",
    "Softmax": "softmax",
}


def export(workload: Workload, folder: Path) -> None:
    model, inputs = models.build(workload), models.make_inputs(workload)
    layers = []
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        if workload.task == "forward":
            # The tracing exporter is much quicker than the newer one, and needs no other package.
            torch.onnx.export(model, tuple(inputs), folder / "model.onnx", opset_version=20, dynamo=False)
        if workload.task == "train":
            save_file(model.state_dict(), folder / "weights.safetensors")
        wide_inputs = [x.double() if x.is_floating_point() else x for x in inputs]
        run = models.runner(workload.task, copy.deepcopy(model).double(), wide_inputs)
        with FlopCounterMode(display=False, custom_mapping=ATTENTION_COUNTS) as counter:
            expected = run()
        # Sides are checked by their second run, whose loss depends on every gradient of the first.
        expected = run() if workload.task == "train" else expected
        is_transformer = any("Attention" in type(each).__name__ for each in model.modules())
        if not is_transformer and workload.modules[0].name != "timm":
            layers = list_layers(model, inputs)
    np.savez(folder / "inputs.npz", *(x.numpy() for x in inputs))
    np.save(folder / "expected.npy", np.asarray(expected).astype(np.float32))
    (folder / "layers.pickle").write_bytes(pickle.dumps(layers))
    (folder / "operations.txt").write_text(str(counter.get_total_flops()))


def count_attention(query: Any, key: Any, value: Any, _: float = 0, is_causal: bool = False, **__: object) -> int:
    """From the operands' shapes. Only the scores that a causal mask keeps are counted."""
    queries, keys = query[-2], key[-2]
    scores = sum(min(row + 1, keys) for row in range(queries)) if is_causal else queries * keys
    return int(2 * math.prod(query[:-2]) * scores * (query[-1] + value[-1]))


def count_attention_backward(*shapes: Any, **_: object) -> int:
    """Four products. Computing the scores again is a side's own choice."""
    return 2 * count_attention(*shapes[1:4], *shapes[6:8])


ATTENTION_COUNTS = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: count_attention,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: count_attention_backward,
}


def list_layers(model: Any, inputs: list[Any]) -> list[Layer]:
    """With batch norms folded into convolutions, and sums and activations joined to the layer before them."""
    traced = fx.symbolic_trace(model)
    ShapeProp(traced).propagate(*inputs)
    first, *nodes, _ = traced.graph.nodes
    layers: list[Layer] = []
    shapes, values = [list(inputs[0].shape)], {first: 0}
    for node in nodes:
        step = traced.get_submodule(node.target) if node.op == "call_module" else node.target
        sources = sorted(node.all_input_nodes, key=values.__getitem__)
        source = values[sources[-1]]
        last = layers[-1] if layers and source == len(layers) and len(sources[-1].users) == 1 else None
        last = last if last and last.activation == "none" else None
        is_bare_convolution = last and last.kind == "convolution" and last.residual == 0
        if step is torch.flatten or isinstance(step, nn.Dropout):
            values[node] = source
            continue
        if last and type(step) in ACTIVATIONS:
            last.activation = ACTIVATIONS[type(step)]
        elif last and is_bare_convolution and step is operator.add:
            last.residual = values[sources[0]]
        elif last and is_bare_convolution and isinstance(step, models.BATCH_NORMS):
            scale, shift = scale_and_shift(step)
            last.weight, last.bias = (last.weight.T * scale).T, last.bias * scale + shift
        else:
            shape = list(node.meta["tensor_meta"].shape)
            shapes.append(shape + [1] * (len(shapes[source]) - len(shape)))
            layers.append(describe(step, Layer("", source, shapes[source], shapes[-1])))
        values[node] = len(layers)
    return layers


def scale_and_shift(norm: Any) -> tuple[Any, Any]:
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return scale.numpy(), (norm.bias - norm.running_mean * scale).numpy()


def describe(step: Any, layer: Layer) -> Layer:
    spatial = len(layer.shape) - 2
    for field in ("kernel", "stride", "padding", "dilation"):
        value = getattr(step, "kernel_size" if field == "kernel" else field, 0 if field == "padding" else 1)
        setattr(layer, field, [value] * spatial if isinstance(value, int) else list(value))
    layer.kind = next((kind for prefix, kind in KINDS.items() if type(step).__name__.startswith(prefix)), "")
    layer.groups = getattr(step, "groups", getattr(step, "num_groups", 1))
    layer.epsilon = getattr(step, "eps", 0)
    if isinstance(step, nn.Linear):
        layer.kind = "convolution"
    if isinstance(step, nn.AdaptiveAvgPool2d) or step is nn.functional.adaptive_avg_pool2d:
        layer.kind, layer.kernel = "average_pool", layer.source_shape[2:]
    if not layer.kind:
        raise RuntimeError(f"{step} cannot be described as a layer")
    if layer.kind == "batch_norm":
        layer.weight, layer.bias = scale_and_shift(step)
    elif hasattr(step, "weight"):
        layer.weight = step.weight.numpy()
        layer.bias = np.zeros(layer.shape[1], np.float32) if step.bias is None else step.bias.numpy()
    return layer
