"""Activations."""

from typing import Any

import numpy as np
import paddle
import torch
import torch.nn.functional as F

from references.cases import Cases, with_weights


def declare(cases: Cases) -> None:
    declare_torch(cases)
    declare_paddle(cases)
    declare_torch7(cases)
    declare_logit(cases)


def declare_torch(cases: Cases) -> None:
    # Every corner of every function, a tiny number, and numbers whose exponential overflows.
    corners = [-120, -21, -3, -1, -0.5, -0.25, 2**-14, 0.25, 0.5, 1, 3, 6, 19, 21, 120]
    x = np.concatenate([cases.specials(18, low=-7, high=7), corners]).reshape(3, 11)
    cases.torch(
        "piecewise linear activations",
        lambda x: [f(x) for f in (F.hardshrink, F.softshrink, F.hardsigmoid, F.hardswish, F.hardtanh, F.relu6)],
        x=x,
    )
    cases.torch("exponential activations", lambda x: [f(x) for f in (F.elu, F.celu, F.selu, F.logsigmoid)], x=x)
    cases.torch("smooth activations", lambda x: [f(x) for f in (F.softplus, F.mish, F.softsign, F.tanhshrink)], x=x)
    cases.torch(
        "activations with options",
        lambda x: (
            F.elu(x, 0.3),
            F.celu(x, 1.7),
            F.hardshrink(x, 1),
            F.softshrink(x, 0.25),
            F.hardtanh(x, -0.5, 3),
            F.leaky_relu(x, -0.2),
            F.threshold(x, 0.5, -4),
            F.softplus(x, 2, 1),
        ),
        x=x,
    )
    image = cases.specials(2, 6, 3)
    cases.torch("glu", lambda x: F.glu(x, 1), x=image)
    cases.torch("softmin", lambda x: F.softmin(x, -2), x=image)
    cases.torch("prelu", lambda x, w, one: (F.prelu(x, w), F.prelu(x, one)), x=image, w=cases.reals(6), one=[0.25])
    cases.torch("prelu of a scalar", lambda x, one: F.prelu(x, one), x=-1.5, one=[0.25])
    cases.torch("empty activations", lambda x: (F.glu(x, 1), F.mish(x), F.softmin(x, 0)), x=cases.reals(0, 4))


def declare_paddle(cases: Cases) -> None:
    def layer(name: str, *arguments: Any, label: str = "", **inputs: Any) -> None:
        cases.paddle(f"{name} {label}".strip(), lambda x: getattr(paddle.nn, name)(*arguments)(x), **inputs)

    x = cases.reals(2, 6, 1, 4, low=-7, high=7)
    for name in (
        *("CELU", "ELU", "GELU", "GLU", "SELU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "LeakyReLU"),
        *("LogSigmoid", "LogSoftmax", "Mish", "ReLU", "ReLU6", "Sigmoid", "Silu", "Softmax", "Softmax2D", "Softplus"),
        *("Softshrink", "Softsign", "Swish", "Tanh", "Tanhshrink", "ThresholdedReLU"),
    ):
        layer(name, x=x)
    layer("Maxout", 3, x=x)
    layer("Maxout", 2, -1, label="last", x=x)
    weight = cases.reals(6)
    cases.paddle("PReLU", lambda x, weight: with_weights(paddle.nn.PReLU(6), _weight=weight)(x), x=x, weight=weight)
    functional = paddle.nn.functional
    cases.paddle(
        "activations with options",
        lambda x, weight: (
            functional.selu(x, 1.5, 0.5),
            functional.hardsigmoid(x, 0.2, 0.4),
            functional.prelu(x, weight, "NHWC"),
        ),
        x=x,
        weight=cases.reals(4),
    )


def declare_torch7(cases: Cases) -> None:
    x = cases.reals(2, 6, 1, 4, low=-7, high=7)
    cases.torch("nn.ReLU", lambda x: F.threshold(x, 0, 0), x=x)
    cases.torch("nn.LeakyReLU", lambda x: F.leaky_relu(x), x=x)
    cases.torch("nn.PReLU", lambda x, weight: F.prelu(x, weight), x=x, weight=cases.reals(6))
    cases.torch("nn.Sigmoid", lambda x: torch.sigmoid(x), x=x)
    cases.torch("nn.Tanh", lambda x: torch.tanh(x), x=x)
    cases.numpy("nn.SoftMax", lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True), x=x)
    cases.numpy("nn.LogSoftMax", lambda x: x - np.log(np.exp(x).sum(1, keepdims=True)), x=x)
    cases.numpy("cudnn.LogSoftMax", lambda x: x - np.log(np.exp(x).sum((1, 2, 3), keepdims=True)), x=x)


def declare_logit(cases: Cases) -> None:
    x = np.concatenate([cases.reals(14, low=0.02, high=0.98), [0.125, 0.875]])
    cases.torch("logit", lambda x: (torch.logit(x), torch.logit(x, 0.125)), x=x)
    with cases.no_gradients("the result is not finite"):
        cases.torch("logit at its edges", lambda x: (torch.logit(x), torch.logit(x, 0.125)), x=[-1, 0, 1, 2, np.nan])
