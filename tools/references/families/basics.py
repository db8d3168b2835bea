"""Arithmetic, reductions, views, products and the common layers, with the kinks and windows that try a gradient."""

from math import inf

import numpy as np
import paddle
import torch
import torch.nn.functional as F

from references.cases import Array, Cases


def declare(cases: Cases) -> None:
    declare_pointwise(cases)
    declare_reductions(cases)
    declare_shapes(cases)
    declare_windows(cases)
    declare_kinks(cases)


def declare_pointwise(cases: Cases) -> None:
    x, row, positive = cases.reals(3, 5), cases.reals(5, low=0.5), cases.reals(3, 5, low=0.25)
    cases.torch("arithmetic", lambda a, b: (a + b, b - a, a * b, a / b, -a, a.square(), b.reciprocal()), a=x, b=row)
    cases.torch("roots and logarithms", lambda x: (x.sqrt(), x.rsqrt(), x.log(), x.log1p()), x=positive)
    cases.torch("transcendentals", lambda x: (x.exp(), x.expm1(), x.sin(), x.cos(), x.tanh(), x.erf()), x=x)
    cases.torch("pow", lambda a, b: (a**b, b**3), a=positive, b=x)
    cases.torch("pow of zero", lambda a, b: a**b, a=[0.0, 0, 0, 2], b=[0.0, 1, 2, 0])
    cases.torch("steps", lambda x: (x.floor(), x.ceil(), x.trunc(), x.round(), x.sign(), x.float() * 2), x=x)
    cases.torch("where", lambda mask, a, b: torch.where(mask, a, b), mask=cases.booleans(3, 1), a=x, b=row)
    cases.torch(
        "gates",
        lambda x: (x.sigmoid(), F.silu(x), F.gelu(x), F.gelu(x, approximate="tanh")),
        x=[-120.0, -20, -3, -0.5, 0, 0.25, 2, 20, 120],
    )


def declare_reductions(cases: Cases) -> None:
    x = cases.reals(3, 4, 5)
    cases.torch("sum and mean", lambda x: (x.sum(), x.sum((0, 2)), x.mean(1, True)), x=x)
    cases.torch("var and stddev", lambda x: (x.var(1), x.std((0, 2), correction=0)), x=x)
    cases.torch("max and min with ties", lambda x: (x.amax(1), x.min()), x=np.round(x))
    zeros = np.array([[0.5, 2, -1.5, 3], [1.5, 0, 2, -1], [0, 3, 0, 2], [2, -1, 0.5, 0]])
    cases.torch("products with zeros", lambda x: (x.prod(1), x.cumprod(1)), x=zeros)
    long = cases.reals(2, 37, low=0.9, high=1.1)
    long[1, [20, 35]] = 0
    cases.torch("cumprod long", lambda x: x.cumprod(1), x=long)
    with cases.keeping_specials():
        masked = np.array([[1, -inf, 0.5, 2], [120, 120, -120, 119], [-inf, -inf, 3, -inf]])
        cases.torch("softmax under a mask", lambda x: (x.softmax(1), x.log_softmax(1)), x=masked)
    weight, bias = cases.reals(4, 5), cases.reals(4, 5)
    cases.torch("layer_norm of two axes", lambda x, w, b: F.layer_norm(x, (4, 5), w, b), x=x, w=weight, b=bias)


def declare_shapes(cases: Cases) -> None:
    x = cases.reals(3, 4, 5)
    cases.torch(
        "views",
        lambda x: (
            x.permute(2, 0, 1).reshape(6, 10),
            x[:, 1],
            x[..., 1::3],
            x.flip(1)[:, ::2],
            x[:, :1].expand(3, 2, 5),
        ),
        x=x,
    )
    cases.torch("concat of three", lambda a, b: torch.cat([a, b, a], 1), a=x, b=x[:, :1])
    cases.torch(
        "pad and crop",
        lambda x: [F.pad(x, (-1, 3), mode) for mode in ("constant", "reflect", "replicate", "circular")],
        x=x,
    )
    cases.torch("matmul broadcast", lambda a, b: a @ b, a=cases.reals(2, 1, 2, 4), b=x)
    cases.torch("matmul of vectors", lambda a, v: (a @ v, v @ a.mT, v @ v), a=x, v=cases.reals(5))
    cases.torch("linear of a batch", lambda x, w, b: F.linear(x, w, b), x=x, w=cases.reals(2, 5), b=cases.reals(2))


def declare_windows(cases: Cases) -> None:
    line, image, volume = cases.reals(4, 11), cases.reals(2, 4, 7, 8), cases.reals(1, 2, 4, 5, 3)

    def weight(*shape: int) -> Array:
        return cases.reals(*shape, low=-0.5, high=0.5)

    cases.torch("conv1d skipping pixels", lambda x, w: F.conv1d(x, w, None, 4, 3), x=line, w=weight(3, 4, 2))
    cases.torch(
        "conv2d with every option",
        lambda x, w, b: F.conv2d(x, w, b, (2, 3), (1, 2), (2, 1), 2),
        x=image,
        w=weight(6, 2, 3, 4),
        b=cases.reals(6),
    )
    cases.torch("conv2d depthwise", lambda x, w: F.conv2d(x, w, None, 2, 1, 1, 4), x=image, w=weight(8, 1, 3, 3))
    cases.torch("conv2d of single pixels", lambda x, w: F.conv2d(x, w, None, 2), x=image, w=weight(3, 4, 1, 1))
    cases.torch(
        "conv2d padded by side", lambda x, w: F.conv2d(F.pad(x, (3, 0, 0, 1)), w), x=image, w=weight(1, 4, 2, 2)
    )
    cases.torch(
        "conv3d strided",
        lambda x, w: F.conv3d(x, w, None, (2, 1, 2), (1, 0, 1), (1, 2, 1)),
        x=volume,
        w=weight(2, 2, 2, 2, 3),
    )
    cases.torch("max_pool2d overlapping ties", lambda x: F.max_pool2d(x, 3, 2, 1), x=np.round(image))
    cases.torch("adaptive_max_pool1d ties", lambda x: F.adaptive_max_pool1d(x, 4), x=np.round(line))
    cases.torch(
        "avg_pool2d with every option",
        lambda x: (F.avg_pool2d(x, (3, 2), (2, 3), 1, True), F.avg_pool2d(x, 2, divisor_override=3)),
        x=image,
    )


def declare_kinks(cases: Cases) -> None:
    x = [-3.0, -1, -0.5, 0, 0.5, 1, 3, 6]
    cases.torch(
        "kinks of activations",
        lambda x: [f(x) for f in (torch.abs, F.relu, F.leaky_relu, F.elu, F.logsigmoid, F.softsign, F.rrelu)],
        x=x,
    )
    cases.torch("ties of two", lambda a, b: (a.maximum(b), a.minimum(b)), a=x, b=np.abs(x))
    cases.torch(
        "clamp at its bounds",
        lambda x, low, high: (x.clamp(-1, 1), x.clamp(low, high)),
        x=x,
        low=[-1.0, -1, -1, 1, 0.75, 1, 1, 1],
        high=[1.0, 1, -0.5, -1, 1, 1, 2, 0],
    )
    cases.torch(
        "losses at their kinks",
        lambda x, y: (
            F.l1_loss(x, y),
            F.huber_loss(x, y),
            F.binary_cross_entropy_with_logits(x, y),
            F.margin_ranking_loss(x, y, torch.ones(8)),
            F.hinge_embedding_loss(x, -torch.ones(8)),
        ),
        x=x,
        y=[0.0, 0, 1, 0, 0.5, 1, 1, 0],
    )
    rows = np.array([[0.0, 0, 0], [2, 0, -2], [1.5, 1.5, 1.5]])
    norm = torch.linalg.vector_norm
    cases.torch("norms at zero", lambda x: [norm(x, p, 1) for p in (2, 1, 3, 0.5, inf)], x=rows)
    cases.torch("distances at zero", lambda x: (torch.cdist(x, x), x.std(1), F.lp_pool1d(x, 2, 3)), x=rows)
    cases.paddle("maxout ties", lambda x: paddle.nn.functional.maxout(x, 3), x=np.reshape(rows, (1, 9, 1, 1)))
