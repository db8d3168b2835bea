"""Cases with which tests/support_test.cpp checks the harness itself."""

import paddle
import torch

from references.cases import Cases, with_weights


def declare(cases: Cases) -> None:
    x = cases.reals(3, 5)
    cases.torch("harness tanh", lambda x: torch.tanh(x) + x, x=cases.specials(2, 3, 5))
    cases.torch("harness empty", lambda x: x.sum(0), x=cases.reals(0, 3))
    cases.paddle(
        "harness linear",
        lambda x, weight, bias: with_weights(paddle.nn.Linear(5, 2), weight=weight, bias=bias)(x),
        x=x,
        weight=cases.reals(5, 2),
        bias=cases.reals(2),
    )
    cases.numpy("harness several", lambda x, n: (x.max(1), n.sum(), x > 0), x=x, n=cases.integers(7, high=300))
