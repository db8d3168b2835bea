"""The losses, but for those of sequences."""

from math import inf, nan
from typing import Any

import numpy as np
import paddle
import torch
import torch.nn.functional as F

from references.cases import Cases, with_weights
from references.peers import overwrite

NONE: dict[str, Any] = {"reduction": "none"}
SUM: dict[str, Any] = {"reduction": "sum"}


def declare(cases: Cases) -> None:
    declare_elementwise(cases)
    declare_margins(cases)
    declare_classes(cases)
    declare_adaptive(cases)
    declare_trees(cases)


def paddle_layer(cases: Cases, name: str, /, **inputs: Any) -> None:
    """A layer with its default options, which takes the inputs in their order."""
    cases.paddle(name, lambda **tensors: getattr(paddle.nn, name)()(*tensors.values()), **inputs)


def paddle_function(cases: Cases, name: str, /, **inputs: Any) -> None:
    cases.paddle(f"functional.{name}", lambda **t: getattr(paddle.nn.functional, name)(*t.values()), **inputs)


def declare_elementwise(cases: Cases) -> None:
    x, y, specials = cases.reals(3, 5), cases.reals(3, 5), cases.specials(3, 5)
    p, q = cases.reals(3, 5, low=0.05, high=0.95), cases.reals(3, 5, low=0.05, high=0.95)
    bits = cases.booleans(3, 5) * 1.0
    counts = cases.integers(3, 5, high=5) * 1.0
    weight = cases.reals(5, low=0.1)
    cases.torch(
        "regression losses",
        lambda x, y: (
            F.l1_loss(x, y, **NONE),
            F.mse_loss(x, y, **NONE),
            F.smooth_l1_loss(x, y, beta=1.5, **NONE),
            F.smooth_l1_loss(x, y, beta=0, **NONE),
            F.huber_loss(x, y, delta=1.5, **NONE),
        ),
        x=specials,
        y=y,
    )
    cases.torch(
        "reductions",
        lambda x, y: (F.smooth_l1_loss(x, y), F.huber_loss(x, y, **SUM), F.kl_div(x, y, reduction="batchmean")),
        x=x,
        y=p,
    )
    cases.torch("losses of nothing", lambda x: [F.l1_loss(x, x, reduction=r) for r in ("none", "mean", "sum")], x=[[]])
    cases.torch(
        "binary_cross_entropy",
        lambda x, y, weight: F.binary_cross_entropy(x, y, weight, **NONE),
        x=np.concatenate([p, [[0, 0, 1, 1, 2**-14]]]),
        y=np.concatenate([q, [[0, 1, 0, 1, 0]]]),
        weight=weight,
    )
    cases.torch(
        "binary_cross_entropy_with_logits",
        lambda x, y, weight, positive: (
            F.binary_cross_entropy_with_logits(x, y, weight, **NONE),
            F.binary_cross_entropy_with_logits(x, y, weight, pos_weight=positive, **NONE),
            F.binary_cross_entropy_with_logits(x, y, pos_weight=positive, **NONE),
        ),
        x=np.concatenate([x, [[120, 120, -120, -120, nan]]]),
        y=np.concatenate([q, [[0, 1, 0, 1, 0]]]),
        weight=weight,
        positive=cases.reals(5, low=0.1),
    )
    with cases.keeping_specials(), cases.no_gradients("it is infinite", "y"):
        cases.torch(
            "logistic losses of infinities",
            lambda x, y: F.binary_cross_entropy_with_logits(x, y, **NONE),
            x=[inf, inf, inf, -inf],
            y=[0, 0.5, 1, 0],
        )
    # PyTorch's formula meets inf - inf here.
    cases.numpy(
        "logistic losses of an impossible class",
        lambda x, y: y * np.logaddexp(0, -x) + (1 - y) * np.logaddexp(0, x),
        x=[-inf, -inf, -120, -20],
        y=[0.5, 1, 1, 0],
    )
    cases.torch(
        "multilabel_soft_margin_loss",
        lambda x, y, weight: F.multilabel_soft_margin_loss(x, y, weight, **NONE),
        x=x,
        y=bits,
        weight=weight,
    )
    cases.torch(
        "likelihoods",
        lambda x, p, counts: (
            F.kl_div(x, counts, **NONE),
            F.kl_div(x, p, log_target=True, **NONE),
            F.poisson_nll_loss(x, counts, full=True, **NONE),
            F.poisson_nll_loss(p, counts, log_input=False, eps=0.01, **NONE),
            F.gaussian_nll_loss(x, counts, p, full=True, eps=0.3, **NONE),
        ),
        x=specials,
        p=p,
        counts=counts,
    )
    cases.torch("gaussian_nll_loss by row", lambda x, y, v: F.gaussian_nll_loss(x, y, v), x=x, y=y, v=p[:, 0])

    for name in ("L1Loss", "MSELoss", "SmoothL1Loss"):
        paddle_layer(cases, name, input=x, label=y)
    cases.paddle("SmoothL1Loss delta", lambda x, y: paddle.nn.SmoothL1Loss(delta=2.0)(x, y), x=x, y=y)
    paddle_layer(cases, "BCELoss", input=p, label=q)
    paddle_layer(cases, "BCEWithLogitsLoss", input=x, label=q)
    paddle_layer(cases, "MultiLabelSoftMarginLoss", input=x, label=bits)
    paddle_layer(cases, "KLDivLoss", input=x, label=q)
    paddle_layer(cases, "PoissonNLLLoss", input=x, label=counts)
    paddle_layer(cases, "GaussianNLLLoss", input=x, label=y, variance=p)
    paddle_function(cases, "square_error_cost", input=x, label=y)
    with cases.no_gradients("Paddle has neither that gradient nor f64 for it", "label"):
        paddle_function(cases, "log_loss", input=p[:, :1], label=q[:, :1])
    with cases.by_differences("Paddle leaves out a part of the label's gradient"):
        paddle_function(cases, "sigmoid_focal_loss", input=x, label=bits)
    paddle_function(cases, "label_smooth", label=bits)
    functional = paddle.nn.functional
    with cases.by_differences("Paddle leaves out a part of the label's gradient"):
        cases.paddle(
            "focal loss and smoothing with options",
            lambda x, y, normalizer, prior: (
                functional.sigmoid_focal_loss(x, y, normalizer, 0.4, 1.5, "none"),
                functional.label_smooth(y, prior, 0.3),
            ),
            x=x,
            y=q,
            normalizer=[3.0],
            prior=p[:1],
        )


def declare_margins(cases: Cases) -> None:
    a, b, c = (cases.reals(7, 3) for _ in range(3))
    signs = cases.integers(7, 3, high=2) * 2 - 1
    row_signs = np.array([1, -1, -1, 1, -1, -1, -1])
    cases.torch(
        "margins of elements",
        lambda a, b, y: (
            F.soft_margin_loss(a, y.double(), **NONE),
            F.hinge_embedding_loss(a, y, 0.5, **NONE),
            F.margin_ranking_loss(a, b, y, 0.5, **NONE),
        ),
        a=cases.specials(7, 3),
        b=b,
        y=signs,
    )
    cases.torch(
        "margins of rows",
        lambda a, b, c, y: (
            F.cosine_embedding_loss(a, b, y, -0.25, **NONE),
            F.triplet_margin_loss(a, b, c, 0.5, 1, 0.01, True, **NONE),
            F.triplet_margin_with_distance_loss(
                a, b, c, distance_function=lambda u, v: 1 - F.cosine_similarity(u, v), margin=0.5, swap=True, **NONE
            ),
        ),
        a=np.concatenate([a[:6], np.zeros((1, 3))]),
        b=b,
        c=c,
        y=row_signs,
    )
    cases.torch(
        "margins of one row",
        lambda a, b, c, y: (F.cosine_embedding_loss(a, b, y, **NONE), F.triplet_margin_loss(a, b, c, 3, **NONE)),
        a=a[0],
        b=b[0],
        c=c[0],
        y=1,
    )
    with cases.no_gradients("the labels are only compared", "label", "labels"):
        paddle_layer(cases, "SoftMarginLoss", input=a, label=signs * 1.0)
        paddle_layer(cases, "HingeEmbeddingLoss", input=a, label=signs * 1.0)
        paddle_layer(cases, "MarginRankingLoss", input=a, other=b, label=signs * 1.0)
        paddle_layer(cases, "CosineEmbeddingLoss", a=a, b=b, label=row_signs)
        paddle_layer(cases, "TripletMarginLoss", input=a, positive=b, negative=c)
        paddle_layer(cases, "TripletMarginWithDistanceLoss", input=a, positive=b, negative=c)
        paddle_function(cases, "npair_loss", anchor=a, positive=b, labels=[0.0, 1, 0, 2, 1, 0, 5])


def declare_classes(cases: Cases) -> None:
    x, image = cases.reals(4, 5), cases.reals(2, 5, 3)
    labels = np.array([4, 0, 2, 2])
    pixels = np.array([[1, 4, 3], [0, 3, 2]])
    weight = cases.reals(5, low=0.1)
    shares = cases.reals(2, 5, 3, low=0, high=0.4)
    masked = np.array([[1, -inf, 0.5, 2, 0], [-inf, 1, 2, 0, 1], [nan, 0, 1, 2, 3], [120, 119, -120, 0, 1]])
    cases.torch(
        "nll_loss",
        lambda x, y, w: (F.nll_loss(x, y, w, ignore_index=3), F.nll_loss(x, y, **NONE)),
        x=image,
        y=pixels,
        w=weight,
    )
    cases.torch(
        "cross_entropy",
        lambda x, y, w: F.cross_entropy(x, y, w, ignore_index=3, label_smoothing=0.2),
        x=image,
        y=pixels,
        w=weight,
    )
    with cases.keeping_specials():
        cases.torch(
            "cross_entropy of specials", lambda x, y: F.cross_entropy(x, y, **NONE), x=masked, y=[0, 0, -100, 2]
        )
    cases.torch("cross_entropy of a vector", lambda x, y: F.cross_entropy(x, y, label_smoothing=0.5), x=x[0], y=3)
    cases.torch(
        "cross_entropy with no label that counts",
        lambda x, y: (F.cross_entropy(x, y), F.cross_entropy(x, y, **SUM), F.cross_entropy(x[:0], y[:0])),
        x=x,
        y=[-100] * 4,
    )
    cases.torch(
        "cross_entropy of soft targets",
        lambda x, y, w: (F.cross_entropy(x, y, w, label_smoothing=0.2), F.cross_entropy(x, y, **NONE)),
        x=image,
        y=shares,
        w=weight,
    )
    cases.torch(
        "multi_margin_loss",
        lambda x, y, w: (F.multi_margin_loss(x, y, 2, 0.5, w, **NONE), F.multi_margin_loss(x[0], y[0], **NONE)),
        x=np.concatenate([x, masked]),
        y=np.concatenate([labels, labels]),
        w=weight,
    )
    lists = np.array([[3, 0, -1, 1, 2], [-1, 2, 2, 0, 0], [4, 4, 1, -1, -1], [0, 1, 2, 3, 4]])
    cases.torch(
        "multilabel_margin_loss",
        lambda x, y: (F.multilabel_margin_loss(x, y, **NONE), F.multilabel_margin_loss(x[0], y[0])),
        x=x,
        y=lists,
    )

    last = image.transpose(0, 2, 1)
    paddle_layer(cases, "CrossEntropyLoss", input=last, label=pixels)
    paddle_layer(cases, "NLLLoss", input=image, label=pixels)
    paddle_layer(cases, "MultiMarginLoss", input=x, label=labels)
    paddle_layer(
        cases, "MultiLabelMarginLoss", input=x, label=[[3, 0, -1, -1, -1], [-1] * 5, [4, 1, 2, -1, -1], lists[3]]
    )
    paddle_function(cases, "dice_loss", input=shares.transpose(0, 2, 1), label=pixels[..., None])
    entropy = paddle.nn.functional.cross_entropy
    with cases.by_differences("Paddle's gradient takes soft labels to add up to 1"):
        cases.paddle(
            "cross entropy with weighted samples",
            lambda x, y, soft, w: (entropy(x, soft, w, soft_label=True), entropy(x, y, w, label_smoothing=0.2)),
            x=x,
            y=labels,
            soft=cases.reals(4, 5, low=0, high=0.4),
            w=weight,
        )
    cases.paddle(
        "cross entropy with ignored labels",
        lambda x, y, negative: (entropy(x, y, ignore_index=3), entropy(x, negative)),
        x=last,
        y=pixels,
        negative=np.where(pixels == 3, -100, pixels),
    )
    cases.paddle("cross entropy of kept labels", lambda x, y: entropy(x, y, **NONE), x=x, y=labels[:, None])


def declare_adaptive(cases: Cases) -> None:
    def torch_layer(x: Any, y: Any, head: Any, bias: Any, **tails: Any) -> Any:
        layer = torch.nn.AdaptiveLogSoftmaxWithLoss(8, 9, [3, 5], div_value=2, head_bias=True)
        with_weights(layer.head, weight=head, bias=bias)
        for linear, weight in zip((*layer.tail[0], *layer.tail[1]), tails.values(), strict=True):
            with_weights(linear, weight=weight)
        return tuple(layer(x, y)), layer.log_prob(x)

    def paddle_adaptive(input: Any, label: Any, head: Any, projection: Any, weight: Any) -> Any:
        layer = with_weights(paddle.nn.AdaptiveLogSoftmaxWithLoss(8, 9, [3]), head_weight=head)
        for parameter, value in zip(layer.tail_weights[0], (projection, weight), strict=True):
            overwrite(parameter, value)
        return layer(input, label)

    def weights(**shapes: tuple[int, ...]) -> dict[str, Any]:
        return {name: cases.reals(*shape, low=-0.5, high=0.5) for name, shape in shapes.items()}

    x, labels = cases.reals(7, 8), [0, 8, 2, 3, 4, 5, 6]
    tails = weights(head=(5, 8), bias=(5,), p0=(4, 8), w0=(2, 4), p1=(2, 8), w1=(4, 2))
    cases.torch("adaptive_log_softmax", torch_layer, x=x, y=labels, **tails)
    tails = weights(head=(8, 4), projection=(8, 2), weight=(2, 6))
    cases.paddle("AdaptiveLogSoftmaxWithLoss", paddle_adaptive, input=x, label=labels, **tails)


def declare_trees(cases: Cases) -> None:
    def default(input: Any, label: Any, **weights: Any) -> Any:
        return with_weights(paddle.nn.HSigmoidLoss(3, 6), **weights)(input, label)

    def custom(input: Any, path_table: Any, path_code: Any, **weights: Any) -> Any:
        layer = with_weights(paddle.nn.HSigmoidLoss(3, 5, is_custom=True), **weights)
        return layer(input, paddle.zeros([6, 1], "int64"), path_table, path_code)

    def formula(x: Any, y: Any, weight: Any) -> Any:
        def loss(row: Any, leaf: int) -> float:
            total = 0.0
            while leaf > 1:
                logit = np.clip(row @ weight[leaf // 2 - 1], -40, 40)
                total += np.logaddexp(0, logit) - leaf % 2 * logit
                leaf //= 2
            return total

        return np.array([[loss(row, int(label) + len(weight) + 1)] for row, label in zip(x, y, strict=True)])

    x = cases.reals(6, 3)
    weights = {"weight": cases.reals(5, 3), "bias": cases.reals(5, 1)}
    cases.paddle("HSigmoidLoss", default, input=x, label=[[0], [5], [1], [2], [4], [3]], **weights)
    table = [[0, 2, -1, -1], [0, 1, 3, 4], [4, -1, 2, 1], [0, 1, 4, -1], [3, 2, -1, -1], [1, -1, -1, -1]]
    cases.paddle(
        "HSigmoidLoss custom", custom, input=x, path_table=table, path_code=cases.integers(6, 4, high=2), **weights
    )
    far = np.concatenate([x, [[64, -64, 64]]])
    cases.numpy(
        "hsigmoid_loss without padding", formula, x=far, y=[0, 36, 26, 27, 11, 30, 9], weight=cases.reals(36, 3)
    )
