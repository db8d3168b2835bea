"""Layers with their state dicts, as tests/support/modules.hpp checks them. A state dict's keys start with a colon."""

from collections import OrderedDict
from typing import Any

import numpy as np
import paddle
import torch
from torch import nn

from references.cases import Array, Cases, Function


def declare(cases: Cases) -> None:
    with cases.no_gradients("a case that checks gradients has them among its results"):
        declare_layers(cases)
        declare_norms(cases)
        declare_models(cases)
        declare_paddle_layers(cases)


def drawn_state(cases: Cases, state: dict[str, Any]) -> dict[str, Array]:
    """A tied parameter gets the same values under each name."""
    drawn: dict[int, Array] = {}
    for name, tensor in state.items():
        if name.endswith("num_batches_tracked"):
            values = np.asarray(2)
        else:
            values = cases.reals(*tensor.shape, low=0.5 if "var" in name else -1, high=1)
        drawn.setdefault(tensor.data_ptr(), values)
    return {f":{name}": drawn[tensor.data_ptr()] for name, tensor in state.items()}


def add_torch(cases: Cases, name: str, make: Function, *arguments: Array, gradients: bool = False) -> None:
    def run(**inputs: Any) -> list[Any]:
        module = make()
        module.load_state_dict({key[1:]: value for key, value in inputs.items() if key[0] == ":"})
        given = [inputs[key] for key in "xy" if key in inputs]
        with torch.enable_grad():
            output = module(*given)
            results = [output]
            if gradients:
                results += torch.autograd.grad(output, list(module.parameters()), inputs["cotangent"])
        if buffers := sorted(module.buffers(), key=lambda buffer: not buffer.is_floating_point()):
            results += [module.eval()(*given), *buffers]
        return results

    inputs = dict(zip("xy", arguments, strict=False))
    if gradients:
        inputs["cotangent"] = cases.reals(*make().double()(*map(torch.from_numpy, arguments)).shape, low=-1, high=1)
    cases.torch(f"module {name}", run, **inputs, **drawn_state(cases, make().state_dict()))


def declare_layers(cases: Cases) -> None:
    rows = cases.reals(2, 4)
    add_torch(cases, "Linear", lambda: nn.Linear(4, 6), rows)
    add_torch(cases, "Linear without a bias", lambda: nn.Linear(4, 6, bias=False), rows)
    add_torch(cases, "Bilinear", lambda: nn.Bilinear(4, 3, 6), rows, cases.reals(2, 3))
    add_torch(cases, "Embedding", lambda: nn.Embedding(6, 4), cases.integers(2, 3, high=6))
    add_torch(cases, "PReLU", lambda: nn.PReLU(4), rows)
    add_torch(
        cases, "AdaptiveLogSoftmaxWithLoss", lambda: nn.AdaptiveLogSoftmaxWithLoss(4, 6, [3]), rows, np.array([1, 5])
    )

    def convolution(name: str, rank: int) -> None:
        add_torch(cases, name, lambda: getattr(nn, name)(4, 6, 2), cases.reals(1, 4, *[2] * rank))

    for rank in (1, 2, 3):
        convolution(f"Conv{rank}d", rank)
        convolution(f"ConvTranspose{rank}d", rank)
    image = cases.reals(1, 4, 3, 4)
    add_torch(cases, "Conv2d with options", lambda: nn.Conv2d(4, 6, (1, 2), 2, 1, 3, 2, False, "reflect"), image)
    add_torch(
        cases, "ConvTranspose1d with options", lambda: nn.ConvTranspose1d(4, 6, 2, 2, 3, 1, 2, False, 5), image[0, :, 0]
    )


def declare_norms(cases: Cases) -> None:
    line = cases.reals(2, 4, 4)
    inputs = {1: line, 2: line.reshape(2, 4, 1, 4), 3: line.reshape(2, 4, 1, 4, 1)}

    def norms(rank: int) -> None:
        add_torch(cases, f"BatchNorm{rank}d", lambda: getattr(nn, f"BatchNorm{rank}d")(4), inputs[rank])
        instance = getattr(nn, f"InstanceNorm{rank}d")
        add_torch(cases, f"InstanceNorm{rank}d", lambda: instance(4, affine=True), inputs[rank])

    for rank in inputs:
        norms(rank)
    add_torch(cases, "BatchNorm1d averaging", lambda: nn.BatchNorm1d(4, 0.5, None, False), line[0])
    add_torch(cases, "BatchNorm1d untracked", lambda: nn.BatchNorm1d(4, track_running_stats=False), line)
    add_torch(cases, "InstanceNorm2d tracked", lambda: nn.InstanceNorm2d(4, 1e-5, 0.1, True, True), inputs[2])
    add_torch(cases, "InstanceNorm1d unbatched", lambda: nn.InstanceNorm1d(4, 0.5), line[0])
    add_torch(cases, "LayerNorm", lambda: nn.LayerNorm(4), line)
    add_torch(cases, "LayerNorm without a bias", lambda: nn.LayerNorm((4, 4), 0.5, bias=False), line)
    add_torch(cases, "GroupNorm", lambda: nn.GroupNorm(2, 4), line)
    add_torch(cases, "RMSNorm", lambda: nn.RMSNorm(4, 0.5), line)


def declare_models(cases: Cases) -> None:
    def network() -> nn.Module:
        features = nn.Sequential(nn.Conv2d(2, 3, 2, bias=False), nn.BatchNorm2d(3), nn.ReLU())
        return nn.Sequential(OrderedDict(features=features, flatten=nn.Flatten(), head=nn.Linear(12, 2)))

    def tied() -> nn.Module:
        embedding, head = nn.Embedding(6, 4), nn.Linear(4, 6)
        head.weight = embedding.weight
        return nn.Sequential(embedding, head)

    def twice() -> nn.Module:
        norm = nn.BatchNorm1d(4, momentum=0.25)
        return nn.Sequential(norm, norm)

    rows = cases.reals(2, 4)
    add_torch(cases, "network", network, cases.reals(2, 2, 3, 3), gradients=True)
    add_torch(cases, "tied", tied, cases.integers(2, 3, high=6), gradients=True)
    add_torch(cases, "called twice", twice, cases.reals(4, 4))
    add_torch(cases, "weight_norm", lambda: nn.utils.weight_norm(nn.Linear(4, 6)), rows, gradients=True)
    add_torch(cases, "weight_norm of the whole", lambda: nn.utils.weight_norm(nn.PReLU(4), dim=-1), rows)
    add_torch(cases, "spectral_norm", lambda: nn.utils.spectral_norm(nn.Linear(4, 6)), rows, gradients=True)
    add_torch(cases, "spectral_norm transposed", lambda: nn.utils.spectral_norm(nn.ConvTranspose1d(2, 3, 1)), rows)


def declare_paddle_layers(cases: Cases) -> None:
    def load(layer: Any, inputs: dict[str, Any], **renamed: str) -> Any:
        for name, tensor in layer.state_dict().items():
            tensor.set_value(inputs[f":{renamed.get(name, name)}"])
        return layer

    def batch_norm(**options: bool) -> Function:
        def run(x: Any, **state: Any) -> list[Any]:
            layer = load(paddle.nn.BatchNorm1D(4, **options), state, _mean="running_mean", _variance="running_var")
            output = layer(x)
            layer.eval()
            return [output, layer(x), layer._mean, layer._variance, np.asarray(2 if options else 3)]

        return run

    # Paddle does not keep the better vectors, so their formula gives those.
    def spectral_norm(x: Any, **state: Any) -> list[Any]:
        output = load(paddle.nn.SpectralNorm(x.shape), state)(x)
        v = paddle.nn.functional.normalize(x.T @ state[":weight_u"], axis=0)
        u = paddle.nn.functional.normalize(x @ v, axis=0)
        return [output, load(paddle.nn.SpectralNorm(x.shape), {":weight_u": u, ":weight_v": v})(x), u, v]

    line, rows = cases.reals(2, 4, 4), cases.reals(2, 4)
    state = drawn_state(cases, nn.BatchNorm1d(4).state_dict())
    cases.paddle("module BatchNorm", batch_norm(), x=line, **state)
    cases.paddle("module BatchNorm frozen", batch_norm(use_global_stats=True), x=line, **state)
    vectors = {":weight_u": cases.reals(6), ":weight_v": cases.reals(4)}
    cases.paddle("module SpectralNorm", spectral_norm, x=cases.reals(6, 4), **vectors)
    cases.paddle(
        "module HSigmoidLoss",
        lambda x, y, **state: load(paddle.nn.HSigmoidLoss(4, 6), state)(x, y),
        x=rows,
        y=[[1], [5]],
        **{":weight": cases.reals(5, 4), ":bias": cases.reals(5, 1)},
    )
