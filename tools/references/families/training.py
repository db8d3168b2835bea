"""Optimisers, and a whole training run."""

import runpy
from pathlib import Path
from typing import Any

import paddle
import torch

from references.cases import Cases, with_weights
from references.peers import overwrite

RATES = [0.125, 0.0625, 0.03125, 0.0625]


def loss_of(a: Any, b: Any) -> Any:
    return ((a * b - 1) ** 2).mean()


def torch_steps(kind: Any, group: dict[str, float] | None = None, **options: Any) -> Any:
    """`group` has the second parameter's own options, with its rate as a share of the first one's."""

    def run(a: Any, b: Any) -> Any:
        parameters = [torch.nn.Parameter(a), torch.nn.Parameter(b)]
        optimizer = kind([{"params": parameters[:1]}, {"params": parameters[1:], **(group or {})}], lr=1, **options)
        shares = [each["lr"] for each in optimizer.param_groups]
        for rate in RATES:
            for each, share in zip(optimizer.param_groups, shares, strict=True):
                each["lr"] = rate * share
            optimizer.zero_grad()
            with torch.enable_grad():
                loss_of(*parameters).backward()
            optimizer.step()
        return parameters

    return run


def paddle_steps(kind: Any, **options: Any) -> Any:
    def run(a: Any, b: Any) -> Any:
        parameters = [paddle.create_parameter(a.shape, "float32") for _ in range(2)]
        overwrite(parameters[0], a)
        overwrite(parameters[1], b)
        optimizer = kind(parameters=parameters, **options)
        for rate in RATES:
            optimizer.set_lr(rate)
            optimizer.clear_grad()
            with paddle.enable_grad():
                loss_of(*parameters).backward()
            optimizer.step()
        return parameters

    return run


def scattered(shape: Any, salt: int) -> Any:
    """Numbers in [-1, 1) that tests/nn/training_test.cpp can make too."""
    i = torch.arange(torch.Size(shape).numel())
    return ((i * i * 7919 + i * 104729 + salt * 1299709) % 65537 % 2048 / 1024 - 1).reshape(shape)


def cnn_losses() -> Any:
    network = runpy.run_path(str(Path(__file__).parents[3] / "bench/torch_models.py"))["cnn"](dropout=0)
    for salt, layer in enumerate([network.conv1, network.conv2, network.fc1, network.fc2]):
        with_weights(layer, weight=scattered(layer.weight.shape, salt) / layer.weight[0].numel() ** 0.5)
        if layer.bias is not None:
            layer.bias.zero_()
    optimizer = torch.optim.SGD(network.parameters(), momentum=0.9)
    losses = []
    for step in range(20):
        optimizer.param_groups[0]["lr"] = 0.002 * (1 - step / 40)
        optimizer.zero_grad()
        with torch.enable_grad():
            logits = network(scattered([4, 1, 28, 28], 10 + step % 5))
            losses.append(torch.nn.functional.cross_entropy(logits, (torch.arange(4) * 3 + step % 5) % 10))
            losses[-1].backward()
        optimizer.step()
    return torch.stack(losses)


def declare(cases: Cases) -> None:
    a, b = cases.reals(7), cases.reals(7)
    sgd, adam, adamw = torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW
    by_torch = {
        "SGD": torch_steps(sgd),
        "SGD damped": torch_steps(sgd, momentum=0.8, dampening=0.3, weight_decay=0.1),
        "Adam": torch_steps(adam),
        "Adam amsgrad": torch_steps(adam, betas=(0.7, 0.2), eps=0.01, weight_decay=0.1, amsgrad=True),
        "AdamW groups": torch_steps(adamw, {"lr": 0.5, "weight_decay": 0}, weight_decay=0.3),
    }
    by_paddle = {
        "optimizer.Momentum": paddle_steps(paddle.optimizer.Momentum, momentum=0.8, use_nesterov=True),
        "optimizer.AdamW": paddle_steps(paddle.optimizer.AdamW, beta1=0.75, beta2=0.875),
    }
    with cases.no_gradients("the peers step outside their graphs"):
        for name, function in by_torch.items():
            cases.torch(name, function, a=a, b=b)
        for name, function in by_paddle.items():
            cases.paddle(name, function, a=a, b=b)
        cases.torch("CNN losses", cnn_losses)
