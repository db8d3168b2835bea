"""Rearrangements, linear layers and einsum."""

from typing import Any

import numpy as np
import paddle
import torch
import torch.nn.functional as F

from references.cases import Cases, with_weights


def declare(cases: Cases) -> None:
    declare_arrangements(cases)
    declare_einsum(cases)
    declare_paddle(cases)
    declare_torch7(cases)


def declare_arrangements(cases: Cases) -> None:
    x, other, empty = cases.specials(2, 5, 3), cases.reals(2, 5, 3), cases.reals(0, 3)
    cases.torch("split", lambda x: (x.split(2, 1), x.split([1, 0, 4], -2), x.split(9)), x=x)
    cases.torch("chunk", lambda x: (x.chunk(4, 1), x.unbind(-1)), x=x)
    cases.torch("stack", lambda a, b: (torch.stack([a, b, a], -1), torch.stack([b])), a=x, b=other)
    cases.torch(
        "flip and roll",
        lambda x: (x.flip(0, -1), x.roll(7), x.roll(-12, 1), x.roll((1, 2, 1), (0, -2, 1))),
        x=x,
    )
    cases.torch("tile", lambda x: (x.tile(2), x.tile(2, 1, 1, 1)), x=x)
    cases.torch("repeat_interleave", lambda x: (x.repeat_interleave(3, 1), x.repeat_interleave(2)), x=x)
    cases.torch("triangles", lambda x: (x.tril(), x.triu(), x.tril(-2), x.triu(1), x.tril(99), x.triu(99)), x=x)
    cases.torch(
        "arrangements of integers",
        lambda x: (x.tril(1).flip(0), x.roll(1, 1), x.unflatten(1, (-1, 1, 2)).flatten(1)),
        x=cases.integers(3, 6, high=200),
    )
    cases.torch(
        "arrangements of nothing",
        lambda x, full: (
            (x.split(2), x.chunk(3), x.unbind(), torch.stack([x, x]), x.flip(0), x.roll(1, 0), x.roll(1), x.tril()),
            (x.tile(2, 2), full.tile(0), full.repeat_interleave(0, 1), x.unflatten(0, (0, 4))),
        ),
        x=empty,
        full=x,
    )


def declare_einsum(cases: Cases) -> None:
    def case(name: str, *equations: str, **shapes: tuple[int, ...]) -> None:
        cases.torch(
            f"einsum {name}",
            lambda **operands: [torch.einsum(equation, *operands.values()) for equation in equations],
            **{key: cases.reals(*shape, low=-1, high=1) for key, shape in shapes.items()},
        )

    case("of batches", "bij,bkj->bki", a=(2, 3, 7), b=(2, 5, 7))
    case("of one operand", "iji->j", "iji->ji", "jBa", "...i->", a=(3, 2, 3))
    case("with ellipses", "...ij, j...", "i...j,j...->i", a=(2, 1, 3, 5), b=(5, 1))
    case("with broadcasting", "...i,...i->...", "abi,ci->abc", a=(2, 1, 3), b=(4, 1))
    case("of a chain", "ij,kl,jk,l,->i", a=(2, 3), b=(5, 4), c=(3, 5), d=(4,), e=())
    case("of nothing", "ij,jk", "ij,jk->kj", a=(2, 0), b=(0, 3))
    integers = cases.integers(3, 4, low=-9, high=9)
    cases.torch("einsum of integers", lambda a: torch.einsum("ij,kj,kl", a, a, a), a=integers)
    a, b, weight = cases.reals(2, 1, 3), cases.reals(2, 1, 5), cases.reals(4, 3, 5, low=-0.5, high=0.5)
    cases.torch("bilinear", lambda a, b, weight: F.bilinear(a, b, weight), a=a, b=b, weight=weight)


def declare_paddle(cases: Cases) -> None:
    def parameters(*values: Any) -> list[Any]:
        assign = paddle.nn.initializer.Assign
        return [paddle.create_parameter(v.shape, v.dtype, default_initializer=assign(v.numpy())) for v in values]

    def from_vector(vector: Any) -> list[Any]:
        targets = parameters(paddle.zeros([2, 3]), paddle.zeros([5]))
        paddle.nn.utils.vector_to_parameters(vector, targets)
        return [target.flatten() for target in targets]

    x = cases.reals(2, 6, 3)
    cases.paddle("Identity", lambda x: paddle.nn.Identity()(x), x=x)
    cases.paddle("Flatten", lambda x: paddle.nn.Flatten()(x), x=x)
    cases.paddle("Unflatten", lambda x: paddle.nn.Unflatten(1, [3, -1])(x), x=x)
    cases.paddle("split with a rest", lambda x: paddle.split(x, [1, -1, 2], 1), x=x)
    cases.paddle(
        "Linear",
        lambda x, **weights: with_weights(paddle.nn.Linear(3, 5), **weights)(x),
        x=x,
        weight=cases.reals(3, 5),
        bias=cases.reals(5),
    )
    cases.paddle(
        "Bilinear",
        lambda a, b, **weights: with_weights(paddle.nn.Bilinear(3, 5, 4), **weights)(a, b),
        a=cases.reals(2, 3),
        b=cases.reals(2, 5),
        weight=cases.reals(4, 3, 5, low=-0.5, high=0.5),
        bias=cases.reals(1, 4),
    )
    to_vector = paddle.nn.utils.parameters_to_vector
    with cases.by_differences("Paddle copies outside its graph"):
        cases.paddle("utils.parameters_to_vector", lambda a, b: to_vector(parameters(a, b)), a=x, b=cases.reals(5))
        cases.paddle("utils.vector_to_parameters", from_vector, vector=cases.reals(11))


def declare_torch7(cases: Cases) -> None:
    x, other, weight = cases.reals(2, 6, 3), cases.reals(2, 6, 3), cases.reals(5, 3)
    cases.numpy("nn.Linear", lambda x, weight, bias: x @ weight.T + bias, x=x[0], weight=weight, bias=cases.reals(5))
    cases.numpy("nn.LinearNoBias", lambda x, weight: x @ weight.T, x=x[0], weight=weight)
    cases.numpy("nn.MM", lambda a, b: a @ b, a=x, b=cases.reals(2, 3, 4))
    cases.numpy("nn.MM transposed", lambda a, b: a.swapaxes(-1, -2) @ b, a=x, b=other)
    cases.numpy("nn.CAddTable", lambda a, b: a + b, a=x, b=other)
    cases.numpy("nn.Concat", lambda a, b: np.concatenate([a, b], 1), a=x, b=other)
    cases.numpy("nn.SplitTable", lambda x: list(np.moveaxis(x, 1, 0)), x=x)
    cases.numpy("nn.Mean", lambda x: x.mean(0), x=x)
    cases.numpy("nn.MulConstant", lambda x: x * 1.5, x=x)
    cases.numpy("nn.ScaleTable", lambda x, scale: x * scale, x=x[..., None], scale=cases.reals(2, 6, 1, 1))
    cases.numpy("nn.Identity", lambda x: x, x=x)
    with cases.no_gradients("a copy has no history"):
        cases.numpy("nn.Contiguous", lambda x: np.ascontiguousarray(x), x=x)
    cases.numpy("nn.Reshape", lambda x: x.reshape(-1, 9), x=x)
    cases.numpy("nn.Squeeze", lambda x: x.squeeze(1), x=x[:, :1])
    cases.numpy("nn.Transpose", lambda x: x.swapaxes(0, 2), x=x)
