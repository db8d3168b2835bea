"""Indexing, embedding, scans, sorting, and what dropout does without drawing."""

from functools import partial
from typing import Any

import numpy as np
import paddle
import torch.nn.functional as F

from references.cases import Cases, with_weights


def declare(cases: Cases) -> None:
    declare_reads(cases)
    declare_writes(cases)
    declare_ordering(cases)
    declare_dropout(cases)


def declare_reads(cases: Cases) -> None:
    x = cases.specials(3, 5, 7)
    cases.torch("gather", lambda x, index: x.gather(1, index), x=x, index=cases.integers(2, 9, 6, high=5))
    cases.torch("gather last", lambda x, index: x.gather(-1, index), x=x, index=cases.integers(3, 5, 1, high=7))
    cases.torch("gather none", lambda x, index: x.gather(1, index), x=x, index=cases.integers(3, 0, 7, high=5))
    wrapping = cases.integers(1, 4, 7, low=-5, high=5)
    cases.numpy("take_along_dim", lambda x, index: np.take_along_axis(x, index, 1), x=x, index=wrapping)
    cases.torch("index_select", lambda x, index: x.index_select(1, index), x=x, index=[4, 0, 0, 3])
    cases.torch("index_select one", lambda x, index: x.index_select(2, index), x=x, index=6)

    weight = cases.specials(6, 9)
    tokens = [[2, 5, 0], [1, 2, 4]]
    cases.torch("embedding", lambda x, weight: F.embedding(x, weight, padding_idx=2), x=tokens, weight=weight)
    cases.torch("embedding none", F.embedding, input=cases.integers(2, 0, high=6), weight=weight)
    for name, options in (("Embedding", {}), ("Embedding padded", {"padding_idx": -4})):
        cases.paddle(name, partial(paddle_embedding, **options), x=tokens, weight=weight)
    cases.torch("one_hot single", lambda x: F.one_hot(x, 1), x=[0, 0])
    cases.paddle("functional.one_hot", lambda x: paddle.nn.functional.one_hot(x, 7), x=tokens)
    cases.paddle(
        "functional.sequence_mask", lambda lengths: paddle.nn.functional.sequence_mask(lengths, 4), lengths=tokens
    )


def paddle_embedding(x: Any, weight: Any, **options: int) -> Any:
    return with_weights(paddle.nn.Embedding(6, 9, **options), weight=weight)(x)


def declare_writes(cases: Cases) -> None:
    x = cases.specials(3, 5, 7)
    source = cases.specials(3, 9, 7)
    whole = cases.integers(3, 9, 7, high=5)
    corner = cases.integers(2, 8, 6, high=5)
    with cases.by_differences("PyTorch also passes a gradient to the values that later ones overwrite"):
        cases.torch("scatter", lambda x, index, source: x.scatter(1, index, source), x=x, index=corner, source=source)
    cases.torch(
        "scatter number", lambda x, index: x.scatter(-1, index, 1.5), x=x, index=cases.integers(3, 5, 1, high=7)
    )
    cases.torch("scatter none", lambda x, index: x.scatter(1, index, 1.5), x=x, index=cases.integers(3, 0, 7, high=5))
    cases.torch(
        "scatter_add", lambda x, index, source: x.scatter_add(1, index, source), x=x, index=whole, source=source
    )

    def reduce(x: Any, index: Any, source: Any, reduction: str, include_self: bool) -> Any:
        return x.scatter_reduce(1, index, source, reduction, include_self=include_self)

    for reduction, include_self in (("prod", True), ("mean", True), ("mean", False), ("amax", False), ("amin", True)):
        name = f"scatter_reduce {reduction}{'' if include_self else ' alone'}"
        cases.torch(
            name, partial(reduce, reduction=reduction, include_self=include_self), x=x, index=whole, source=source
        )
    cases.torch(
        "scatter_reduce integers",
        partial(reduce, reduction="mean", include_self=True),
        x=cases.integers(2, 5, low=-9, high=9),
        index=cases.integers(2, 7, high=5),
        source=cases.integers(2, 7, low=-9, high=9),
    )
    rows = cases.reals(3, 4, 7)
    cases.torch(
        "index_add", lambda x, index, source: x.index_add(1, index, source), x=x, index=[3, 0, 3, 3], source=rows
    )
    cases.torch(
        "index_copy", lambda x, index, source: x.index_copy(1, index, source), x=x, index=[3, 0, 4, 1], source=rows
    )


def declare_ordering(cases: Cases) -> None:
    x = cases.specials(3, 5, 7)
    # Few values, so that there are ties, and a NaN in one row only.
    ties = np.round(cases.specials(2, 71))
    integers = cases.integers(3, 6, low=-4, high=5)
    cases.torch("cumsum", lambda x: x.cumsum(1), x=x)
    cases.torch("cumsum long", lambda x: x.cumsum(-1), x=cases.reals(2, 71))
    cases.torch("cumsum integers", lambda x: x.cumsum(1), x=integers)
    cases.torch("cumsum none", lambda x: x.cumsum(1), x=cases.reals(2, 0))
    cases.torch("cumprod", lambda x: x.cumprod(-1), x=x)
    cases.torch("argmax", lambda x: x.argmax(1), x=x)
    cases.torch("argmax all", lambda x: x.argmax(), x=integers)
    cases.torch("argmin", lambda x: x.argmin(-1, keepdim=True), x=ties)
    cases.torch("argmin single", lambda x: x.argmin(1), x=cases.reals(3, 1))
    cases.torch("sort", lambda x: x.sort(dim=1, stable=True), x=x)
    cases.torch("sort ties", lambda x: x.sort(stable=True, descending=True), x=ties)
    cases.torch("sort none", lambda x: x.sort(stable=True), x=cases.reals(2, 0))
    cases.torch("argsort", lambda x: x.argsort(stable=True), x=integers)
    distinct = cases.distinct(3, 71)
    distinct[0, [5, 40, 66]] = [np.nan, np.inf, -np.inf]
    cases.torch("topk", lambda x: x.topk(3), x=distinct)
    cases.torch("topk smallest", lambda x: x.topk(1, 0, largest=False), x=distinct)
    cases.torch("topk none", lambda x: x.topk(0), x=distinct)


def declare_dropout(cases: Cases) -> None:
    x = cases.specials(2, 3, 5)
    paddle_dropout = partial(paddle.nn.functional.dropout, p=0.25, training=False, mode="downscale_in_infer")
    cases.paddle("Dropout inference", paddle_dropout, x=x)
    cases.torch("dropout inference", lambda x: F.dropout(x, 0.25, training=False), x=x)
    cases.torch("dropout all", lambda x: F.dropout(x, 1), x=x)
    cases.torch("alpha_dropout all", lambda x: F.alpha_dropout(x, 1, training=True), x=x)
    cases.torch("rrelu", lambda x: F.rrelu(x), x=x)

    # Among enough equal elements, the extremes are what a kept one and a dropped one become.
    def extremes(y: Any) -> Any:
        return y.min(), y.max()

    level = np.full((8, 9), 0.75)
    with cases.no_gradients("which element is the extreme depends on the draws"):
        cases.torch("alpha_dropout extremes", lambda x: extremes(F.alpha_dropout(x, 0.25, training=True)), x=level)
        cases.paddle("AlphaDropout extremes", lambda x: extremes(paddle.nn.AlphaDropout()(x)), x=level)
        cases.paddle("FeatureAlphaDropout extremes", lambda x: extremes(paddle.nn.FeatureAlphaDropout()(x)), x=level)
        cases.paddle("Dropout extremes", lambda x: extremes(paddle.nn.Dropout()(x)), x=level)
