"""The operators of suite.py in PyTorch."""

import torch
from cases import BYTE_RANGES
from suite import Case
from torch.nn import functional
from torch_networks import Compiler, Function, Tensors, conv_norm, norm, resnet50, stem, training_step, vae_decoder

aten = torch.ops.aten
EPSILON = 1e-5


def window_of(case: Case) -> tuple[list[int], list[int], list[int]]:
    kernel, stride, padding = ([case.options.get(name, 1)] * 2 for name in ("kernel", "stride", "padding"))
    return kernel, stride, padding


def quantized_layer(case: Case, w: Tensors, x: torch.Tensor) -> torch.Tensor:
    """On a GPU, PyTorch has a product of int8 but no convolution, so that one is in f16. The reference is in f64."""
    zero_point, weight = case.options["zero_point"], w["weight"]
    if x.dim() == 2 and not x.is_floating_point():
        y = (torch._int_mm(x, weight.t()) - zero_point * weight.sum(1, dtype=torch.int32)) * w["scale"]
    elif x.dim() == 2:
        y = functional.linear(x - zero_point, weight) * w["scale"]
    else:
        dtype = x.dtype if x.is_floating_point() else torch.float16
        filters = (weight * w["scale"].view(-1, 1, 1, 1)).to(dtype)
        y = functional.conv2d(x.to(dtype) - zero_point, filters, padding=case.options["padding"])
    y = y + w["bias"].view(-1, *[1] * (x.dim() - 2)) * case.options["steps"]
    levels: torch.Tensor = (y.relu().round() + zero_point).clamp(*BYTE_RANGES[case.output.dtype])
    return levels.to(x.dtype)


def forward_of(case: Case) -> Function:
    """A function of the weights and the inputs. For a backward case, it is the one whose gradient that takes."""
    kernel, strides, padding = window_of(case)
    stride, groups, is_causal = strides[0], case.options.get("groups", 1), bool(case.options.get("causal"))

    def layer_norm(w: Tensors, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, x.shape[-1:], w["scale"], w["bias"])

    def conv_block(w: Tensors, x: torch.Tensor) -> torch.Tensor:
        return conv_norm(x, w, "", stride, groups).relu()

    functions: dict[str, Function] = {
        "batch_norm": lambda w, x: norm(x, w),
        "batch_norm_relu": lambda w, x: norm(x, w).relu(),
        "batch_norm_backward": lambda w, x: functional.batch_norm(x, None, None, w["scale"], w["bias"], training=True),
        "transpose": lambda w, x: x.t().contiguous(),
        "layer_norm": layer_norm,
        "layer_norm_gelu": lambda w, x: functional.gelu(layer_norm(w, x)),
        "group_norm_silu": lambda w, x: functional.silu(functional.group_norm(x, groups, w["scale"], w["bias"])),
        "softmax": lambda w, x: x.softmax(-1),
        "sum": lambda w, x: x.sum(),
        "global_pool": lambda w, x: x.mean((2, 3)),
        "max_pool": lambda w, x: functional.max_pool2d(x, kernel, strides, padding),
        "avg_pool": lambda w, x: functional.avg_pool2d(x, kernel, strides, padding),
        "conv_block": conv_block,
        "conv_pool": lambda w, x: functional.max_pool2d(conv_block(w, x), 2),
        "separable": lambda w, x: conv_norm(conv_block(w, x), w, "pointwise.").relu(),
        "deconv_block": lambda w, x: norm(
            functional.conv_transpose2d(x, w["weight"], None, strides, padding), w
        ).relu(),
        "stem": lambda w, x: stem(x, w),
        "matmul": lambda w, x, y: x @ y,
        "quantized_layer": lambda w, x: quantized_layer(case, w, x),
        "attention": lambda w, q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=is_causal),
        "resnet50": lambda w, x: resnet50(x, w),
        "vae_decoder": lambda w, x: vae_decoder(x, w),
    }
    return functions.get(case.operator) or functions[case.operator.removesuffix("_backward")]


def saved_by_forward(case: Case, weights: Tensors, x: torch.Tensor) -> list[torch.Tensor]:
    """What a backward kernel takes after the case's inputs. Smelt finds it anew, from no more bytes."""
    if case.operator == "layer_norm_backward":
        return list(aten.native_layer_norm(x, x.shape[-1:], weights["scale"], weights["bias"], EPSILON)[1:])
    if case.operator == "max_pool_backward":
        return [aten.max_pool2d_with_indices(x, *window_of(case))[1]]
    return []


def batch_norm_backward(w: Tensors, x: torch.Tensor, dy: torch.Tensor) -> torch.Tensor:
    """The statistics take a pass over x, which Smelt has to make too. Neither computes the forward pass's result."""
    if torch.compiler.is_compiling() or not x.is_cuda:
        variance, mean = torch.var_mean(x.float(), (0, 2, 3), correction=0)
        reciprocal = (variance + EPSILON).rsqrt()
    else:
        # One kernel, with no copy in f32; but only CUDA has it, and Inductor cannot fuse it.
        mean, reciprocal = torch.batch_norm_stats(x, EPSILON)
    wanted = [True, False, False]
    return aten.native_batch_norm_backward(dy, x, w["scale"], None, None, mean, reciprocal, True, EPSILON, wanted)[0]


def backward_of(case: Case) -> Function | None:
    """A backward pass that needs no autograd: a function of the weights, the inputs and what the forward one saved."""
    kernel, stride, padding = window_of(case)
    functions: dict[str, Function] = {
        "layer_norm_backward": lambda w, x, dy, mean, reciprocal: aten.native_layer_norm_backward(
            dy, x, x.shape[-1:], mean, reciprocal, w["scale"], w["bias"], [True, False, False]
        )[0],
        "batch_norm_backward": batch_norm_backward,
        "max_pool_backward": lambda w, x, dy, indices: aten.max_pool2d_with_indices_backward(
            dy, x, kernel, stride, padding, [1, 1], False, indices
        ),
        "avg_pool_backward": lambda w, dy: aten.avg_pool2d_backward(dy, dy, kernel, stride, padding, False, True, None),
    }
    return functions.get(case.operator)


def both_passes(forward: Function, variables: list[torch.Tensor], dy: torch.Tensor) -> list[torch.Tensor]:
    """The result, and the gradient by each variable."""
    leaves = [variable.detach().requires_grad_() for variable in variables]
    with torch.enable_grad():
        y = forward(*leaves)
        return [y.detach(), *torch.autograd.grad(y, leaves, dy)]


def channels_last(x: torch.Tensor) -> torch.Tensor:
    return x.contiguous(memory_format=torch.channels_last_3d if x.dim() == 5 else torch.channels_last)


class Inference(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Holds the weights as parameters, since Inductor freezes only those."""

    def __init__(self, function: Function, weights: Tensors, is_channels_last: bool) -> None:
        super().__init__()
        self.function = function
        self.is_channels_last = is_channels_last
        self.names = {name: f"weight_{index}" for index, name in enumerate(weights)}
        for name, value in weights.items():
            self.register_parameter(self.names[name], torch.nn.Parameter(value, requires_grad=False))

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        result = self.function({name: getattr(self, member) for name, member in self.names.items()}, *inputs)
        # It costs a copy only where an operator has left the case's layout, as the eager group norm does.
        return channels_last(result) if self.is_channels_last else result


def uses_autograd(case: Case) -> bool:
    return case.operator in ("attention_backward", "training_step")


def contender(case: Case, weights: Tensors, compiler: Compiler) -> Function:
    """A function of the case's inputs and of `saved_by_forward`."""
    if case.operator == "training_step":
        return training_step(weights, case.options["loss_scale"], compiler)
    function = compiler(Inference(backward_of(case) or forward_of(case), weights, case.output.channels_last))
    if case.operator == "attention_backward":
        total = compiler(lambda y, dq, dk, dv: y + dq + dk + dv)
        return lambda q, k, v, dy: total(*both_passes(function, [q, k, v], dy))
    return function


def reference(case: Case, weights: Tensors, inputs: list[torch.Tensor]) -> torch.Tensor:
    """It takes every gradient by autograd, and attention one head at a time, whose scores alone fill 512 MiB."""
    if case.operator == "training_step":
        return training_step(weights, case.options["loss_scale"], lambda function: function)(*inputs)
    forward = forward_of(case)

    def evaluate(*values: torch.Tensor) -> torch.Tensor:
        if case.operator == "attention_backward":
            return torch.stack(both_passes(lambda *x: forward(weights, *x), list(values[:3]), values[3])).sum(0)
        if case.operator.endswith("_backward"):
            return both_passes(lambda x: forward(weights, x), [values[0]], values[-1])[1]
        return forward(weights, *values)

    if case.kind == "attention":
        return torch.cat([evaluate(*head) for head in zip(*(each.split(1, 1) for each in inputs), strict=True)], 1)
    return evaluate(*inputs)
