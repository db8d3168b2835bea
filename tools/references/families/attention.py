"""Scaled dot-product attention."""

from typing import Any

import numpy as np
import paddle
from torch.nn.functional import scaled_dot_product_attention as attend

from references.cases import Cases, with_weights


def multi_head(x: Any, **parameters: Any) -> Any:
    layer = paddle.nn.MultiHeadAttention(6, 2)
    for projection, part in zip(layer.children(), "qkvo", strict=True):
        with_weights(projection, weight=parameters[f"w{part}"], bias=parameters[f"b{part}"])
    return layer(x)


def windowed(q: Any, k: Any, v: Any) -> Any:
    i, j = paddle.arange(7).unsqueeze(1), paddle.arange(7)
    return paddle.nn.functional.scaled_dot_product_attention(q, k, v, (j <= i) & (i - j < 3))


def declare(cases: Cases) -> None:
    q, k, v = cases.reals(2, 4, 7, 3), cases.reals(2, 4, 5, 3), cases.reals(2, 4, 5, 6)
    cases.torch("attention", lambda q, k, v: attend(q, k, v), q=q, k=k, v=v)
    cases.torch("attention causal", lambda q, k, v: attend(q, k, v, is_causal=True, scale=0.75), q=q, k=k, v=v)
    cases.torch("attention grouped", lambda q, k, v: attend(q, k, v, enable_gqa=True), q=q, k=k[:, :2], v=v[:, :2])
    cases.torch("attention broadcast", lambda q, k, v: attend(q, k, v), q=q[0, :, :1], k=k[:, :1], v=v[0, 0])
    cases.torch("attention one key", lambda q, k, v: attend(q, k, v), q=q[0, 0], k=k[0, 0, :1], v=v[0, 0, :1])
    cases.torch("attention no keys", lambda q, k, v: attend(q, k, v), q=q[0], k=k[0, :, :0], v=v[0, :, :0])
    cases.torch("attention no queries", lambda q, k, v: attend(q, k, v), q=q[0, :, :0], k=k[0], v=v[0])
    cases.torch("attention specials", lambda q, k, v: attend(q, k, v), q=cases.specials(4, 7, 3), k=k[0], v=v[0])

    keep, bias = cases.booleans(2, 1, 7, 5), cases.reals(7, 5)
    keep[1, 0, 2] = False
    bias[4] = bias[1, 3] = -np.inf
    padding = np.arange(5) < np.reshape([3, 0], (2, 1, 1, 1))
    with cases.keeping_specials():
        for name, mask in (("bool mask", keep), ("float mask", bias), ("padding mask", padding)):
            cases.torch(f"attention {name}", lambda q, k, v, mask: attend(q, k, v, mask), q=q, k=k, v=v, mask=mask)

    inputs = {"q": cases.reals(2, 7, 4, 3), "k": cases.reals(2, 7, 2, 3), "v": cases.reals(2, 7, 2, 3)}
    function = paddle.nn.functional.scaled_dot_product_attention
    cases.paddle("functional.scaled_dot_product_attention", lambda q, k, v: function(q, k, v), **inputs)
    cases.paddle("attention", windowed, **inputs)
    weights = {f"w{part}": cases.reals(6, 6, low=-0.5, high=0.5) for part in "qkvo"}
    biases = {f"b{part}": cases.reals(6) for part in "qkvo"}
    cases.paddle("MultiHeadAttention", multi_head, x=cases.reals(2, 5, 6), **weights, **biases)
