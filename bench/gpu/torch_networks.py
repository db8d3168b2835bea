"""The networks of networks.py in PyTorch."""

from collections.abc import Callable

import torch
from torch.nn import functional

Tensors = dict[str, torch.Tensor]
Function = Callable[..., torch.Tensor]
# torch.compile, or a function that returns what it is given.
Compiler = Callable[[Function], Function]
MOMENTUM = 0.9


def norm(x: torch.Tensor, weights: Tensors, prefix: str = "", training: bool = False) -> torch.Tensor:
    mean, variance, scale, bias = (weights[prefix + name] for name in ("mean", "variance", "scale", "bias"))
    return functional.batch_norm(x, mean, variance, scale, bias, training)


def conv_norm(
    x: torch.Tensor, weights: Tensors, prefix: str, stride: int = 1, groups: int = 1, training: bool = False
) -> torch.Tensor:
    weight = weights[prefix + "weight"]
    convolve = functional.conv3d if x.dim() == 5 else functional.conv2d
    return norm(convolve(x, weight, None, stride, weight.shape[-1] // 2, 1, groups), weights, prefix, training)


def stem(x: torch.Tensor, weights: Tensors, prefix: str = "", training: bool = False) -> torch.Tensor:
    return functional.max_pool2d(conv_norm(x, weights, prefix, 2, training=training).relu(), 3, 2, 1)


def blocks_of(stage: int, weights: Tensors, member: str) -> list[str]:
    """The prefixes of a stage's blocks, each of which has a weight of this name."""
    return [name[: -len(member)] for name in weights if name.startswith(f"{stage}.") and name.endswith(member)]


def resnet50(x: torch.Tensor, weights: Tensors, training: bool = False) -> torch.Tensor:
    x = stem(x, weights, "stem.", training)
    for stage in range(4):
        for index, block in enumerate(blocks_of(stage, weights, "reduce.weight")):
            stride = 2 if stage > 0 and index == 0 else 1
            hidden = conv_norm(x, weights, block + "reduce.", training=training).relu()
            hidden = conv_norm(hidden, weights, block + "spatial.", stride, training=training).relu()
            if index == 0:
                x = conv_norm(x, weights, block + "shortcut.", stride, training=training)
            x = (conv_norm(hidden, weights, block + "expand.", training=training) + x).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def training_step(start: Tensors, loss_scale: int, compiler: Compiler) -> Function:
    """Mixed precision as autocast has it: f32 parameters, cast in each step. The loss and the update compile apart."""
    state = {name: value.to(torch.float32, copy=True) for name, value in start.items()}
    dtypes = {name: value.dtype for name, value in start.items()}
    rate = state["rate"]
    names = [name for name in state if name.endswith(("weight", "scale", "bias"))]
    parameters = [state[name].requires_grad_() for name in names]
    velocities = [torch.zeros_like(parameter) for parameter in parameters]

    @compiler
    def loss_of(images: torch.Tensor) -> torch.Tensor:
        logits = resnet50(images, {name: value.to(dtypes[name]) for name, value in state.items()}, training=True)
        return functional.cross_entropy(logits.float(), torch.arange(len(images), device=images.device)) * loss_scale

    @compiler
    def update(gradients: list[torch.Tensor]) -> torch.Tensor:
        torch._foreach_mul_(velocities, MOMENTUM)
        torch._foreach_add_(velocities, gradients)
        torch._foreach_sub_(parameters, torch._foreach_mul(velocities, rate))
        return gradients[checked].to(dtypes["stem.weight"])

    checked = names.index("stem.weight")

    def step(images: torch.Tensor) -> torch.Tensor:
        with torch.enable_grad():
            gradients = torch.autograd.grad(loss_of(images), parameters)
        with torch.no_grad():
            return update(list(gradients))

    return step


def vae_decoder(latent: torch.Tensor, weights: Tensors) -> torch.Tensor:
    def conv(x: torch.Tensor, prefix: str) -> torch.Tensor:
        weight = weights[prefix + "weight"]
        return functional.conv2d(x, weight, weights[prefix + "bias"], padding=weight.shape[-1] // 2)

    def linear(x: torch.Tensor, prefix: str) -> torch.Tensor:
        return functional.linear(x, weights[prefix + "weight"], weights[prefix + "bias"])

    def group_norm(x: torch.Tensor, prefix: str) -> torch.Tensor:
        return functional.group_norm(x, 32, weights[prefix + "norm.scale"], weights[prefix + "norm.bias"], 1e-6)

    def norm_silu_conv(x: torch.Tensor, prefix: str) -> torch.Tensor:
        return conv(functional.silu(group_norm(x, prefix)), prefix)

    def residual(x: torch.Tensor, prefix: str) -> torch.Tensor:
        hidden = norm_silu_conv(norm_silu_conv(x, prefix + "first."), prefix + "second.")
        return hidden + (conv(x, prefix + "shortcut.") if prefix + "shortcut.weight" in weights else x)

    def attend(x: torch.Tensor, prefix: str) -> torch.Tensor:
        # The fused kernels need an axis of heads.
        tokens = group_norm(x, prefix).flatten(2).transpose(1, 2)
        query, key, value = (linear(tokens, prefix + name).unsqueeze(1) for name in ("query.", "key.", "value."))
        mixed = functional.scaled_dot_product_attention(query, key, value).squeeze(1)
        return x + linear(mixed, prefix + "out.").transpose(1, 2).reshape(x.shape)

    x = conv(conv(latent, "latent."), "in.")
    x = residual(attend(residual(x, "middle.0."), "attention."), "middle.1.")
    for stage in range(4):
        if stage > 0:
            x = conv(functional.interpolate(x, scale_factor=2.0), f"{stage}.upsample.")
        for block in blocks_of(stage, weights, "first.weight"):
            x = residual(x, block)
    return norm_silu_conv(x, "out.")
