"""Poolings and their inverses."""

import numpy as np
import paddle
import torch
import torch.nn.functional as F

from references.cases import Cases


def declare(cases: Cases) -> None:
    line = cases.distinct(2, 3, 11)
    image = cases.distinct(2, 2, 7, 9)
    volume = cases.distinct(1, 2, 5, 6, 7)
    ties = cases.integers(2, 2, 7, 9, high=3).astype(float)
    specials = cases.specials(2, 7, 9)
    nans = np.array([[1, np.nan, np.nan, 2, -np.inf, -np.inf, np.inf, np.nan, 0]])
    positive = cases.reals(2, 2, 5, 7, low=0.25)
    no_batch = cases.reals(0, 2, 7, 9)
    pairs = cases.reals(2, 2, 2, low=0, high=0.99)
    triples = cases.reals(1, 2, 3, low=0, high=0.99)
    peaks1, places1 = (part.numpy() for part in F.max_pool1d(torch.from_numpy(line), 3, return_indices=True))
    peaks2, places2 = (part.numpy() for part in F.max_pool2d(torch.from_numpy(image), 3, return_indices=True))
    peaks3, places3 = (part.numpy() for part in F.max_pool3d(torch.from_numpy(volume), 3, return_indices=True))

    cases.paddle("MaxPool1D", lambda x: paddle.nn.MaxPool1D(3)(x), x=line)
    cases.paddle("MaxPool2D", lambda x: paddle.nn.MaxPool2D(3)(x), x=image)
    cases.paddle("MaxPool3D", lambda x: paddle.nn.MaxPool3D(3)(x), x=volume)
    cases.paddle("AvgPool1D", lambda x: paddle.nn.AvgPool1D(3, padding=1)(x), x=line)
    cases.paddle("AvgPool2D", lambda x: paddle.nn.AvgPool2D(3, padding=1)(x), x=image)
    cases.paddle("AvgPool3D", lambda x: paddle.nn.AvgPool3D(3, padding=1)(x), x=volume)
    cases.paddle("LPPool1D", lambda x: paddle.nn.LPPool1D(2.0, 3)(x), x=line)
    cases.paddle("LPPool2D", lambda x: paddle.nn.LPPool2D(2.0, 3)(x), x=image)
    cases.paddle("AdaptiveAvgPool1D", lambda x: paddle.nn.AdaptiveAvgPool1D(4)(x), x=line)
    cases.paddle("AdaptiveAvgPool2D", lambda x: paddle.nn.AdaptiveAvgPool2D(4)(x), x=image)
    cases.paddle("AdaptiveAvgPool3D", lambda x: paddle.nn.AdaptiveAvgPool3D(4)(x), x=volume)
    cases.paddle("AdaptiveMaxPool1D", lambda x: paddle.nn.AdaptiveMaxPool1D(4)(x), x=line)
    cases.paddle("AdaptiveMaxPool2D", lambda x: paddle.nn.AdaptiveMaxPool2D(4)(x), x=image)
    cases.paddle("AdaptiveMaxPool3D", lambda x: paddle.nn.AdaptiveMaxPool3D(4)(x), x=volume)
    cases.paddle("FractionalMaxPool2D", lambda x: paddle.nn.FractionalMaxPool2D(4, random_u=0.3)(x), x=image)
    cases.paddle("FractionalMaxPool3D", lambda x: paddle.nn.FractionalMaxPool3D(4, random_u=0.3)(x), x=volume)
    cases.paddle(
        "MaxUnPool1D",
        lambda x, indices: paddle.nn.MaxUnPool1D(3)(x, indices.astype("int32")),
        x=peaks1,
        indices=places1,
    )
    cases.paddle(
        "MaxUnPool2D",
        lambda x, indices: paddle.nn.MaxUnPool2D(3)(x, indices.astype("int32")),
        x=peaks2,
        indices=places2,
    )
    cases.paddle(
        "MaxUnPool3D",
        lambda x, indices: paddle.nn.MaxUnPool3D(3)(x, indices.astype("int32")),
        x=peaks3,
        indices=places3,
    )
    cases.torch("nn.SpatialMaxPooling", lambda x: F.max_pool2d(x, 3), x=image)
    cases.torch("inn.SpatialMaxPooling", lambda x: F.max_pool2d(x, 3, ceil_mode=True), x=image)
    cases.torch("nn.VolumetricMaxPooling", lambda x: F.max_pool3d(x, 3), x=volume)
    cases.torch("nn.SpatialAveragePooling", lambda x: F.avg_pool2d(x, 3, 1), x=image)
    cases.torch("nn.VolumetricAveragePooling", lambda x: F.avg_pool3d(x, 3), x=volume)
    cases.torch(
        "nn.SpatialFractionalMaxPooling",
        lambda x, samples: F.fractional_max_pool2d(x, 3, 4, _random_samples=samples),
        x=image,
        samples=pairs,
    )
    cases.torch("nn.SpatialMaxUnpooling", lambda x, indices: F.max_unpool2d(x, indices, 3), x=peaks2, indices=places2)

    cases.torch(
        "max_pool2d_with_indices ties", lambda x: F.max_pool2d(x, (3, 2), (2, 1), 1, (1, 2), True, True), x=ties
    )
    cases.torch("max_pool1d_with_indices nans", lambda x: F.max_pool1d(x, 2, 1, 1, return_indices=True), x=nans)
    cases.torch(
        "max_pool3d_with_indices",
        lambda x: F.max_pool3d(x, (2, 3, 2), padding=(1, 0, 1), return_indices=True),
        x=volume,
    )
    cases.torch("max_pool2d_with_indices empty", lambda x: F.max_pool2d(x, 2, return_indices=True), x=no_batch)
    cases.torch("adaptive_max_pool1d_with_indices", lambda x: F.adaptive_max_pool1d(x, 1, True), x=line)
    cases.torch("adaptive_max_pool2d_with_indices", lambda x: F.adaptive_max_pool2d(x, (3, 4), True), x=specials)
    cases.torch("adaptive_max_pool3d_with_indices", lambda x: F.adaptive_max_pool3d(x, (2, 7, 3), True), x=volume)

    cases.paddle(
        "MaxPool2D same",
        lambda x: paddle.nn.functional.max_pool2d(x, (2, 4), (2, 3), "SAME", return_mask=False),
        x=image,
    )
    cases.paddle("AvgPool2D same", lambda x: paddle.nn.functional.avg_pool2d(x, (4, 2), 2, "SAME"), x=image)
    cases.paddle("MaxPool1D last window", lambda x: paddle.nn.functional.max_pool1d(x, 2, 2, 1, True, True)[1], x=line)
    cases.paddle("AvgPool1D last window", lambda x: paddle.nn.functional.avg_pool1d(x, 2, 2, 1, False, True), x=line)
    cases.paddle("LPPool2D last window", lambda x: paddle.nn.functional.lp_pool2d(x, 2.0, 2, 2, (1, 0), True), x=image)

    cases.torch("lp_pool2d", lambda x: F.lp_pool2d(x, 1.5, (2, 3), (2, 1), True), x=positive)
    cases.torch("lp_pool1d", lambda x: F.lp_pool1d(x, 2, 3, 2), x=specials)
    cases.torch("lp_pool3d", lambda x: F.lp_pool3d(x, 1, (2, 3, 2)), x=volume)
    cases.torch("lp_pool1d infinite", lambda x: (F.lp_pool1d(x, np.inf, 3), F.lp_pool1d(x, -np.inf, 3)), x=specials)

    cases.torch(
        "fractional_max_pool2d",
        lambda x, samples: F.fractional_max_pool2d(
            x, (2, 3), output_ratio=(0.6, 0.5), return_indices=True, _random_samples=samples
        ),
        x=ties,
        samples=pairs,
    )
    cases.torch(
        "fractional_max_pool3d",
        lambda x, samples: F.fractional_max_pool3d(
            x, (2, 1, 2), (1, 4, 5), return_indices=True, _random_samples=samples
        ),
        x=volume,
        samples=triples,
    )
    cases.paddle(
        "FractionalMaxPool2D kernel",
        lambda x: paddle.nn.functional.fractional_max_pool2d(x, (3, 5), (2, 3), 0.7, True),
        x=image,
    )
    cases.paddle(
        "FractionalMaxPool2D indices",
        lambda x: paddle.nn.functional.fractional_max_pool2d(x, (3, 5), None, 0.9, True),
        x=image,
    )

    with cases.by_differences("PyTorch counts a peak once for each window that has it"):
        cases.torch(
            "max_unpool2d",
            lambda x: F.max_unpool2d(*F.max_pool2d(x, 3, (2, 3), 1, return_indices=True), 3, (2, 3), 1, (7, 9)),
            x=specials,
        )
