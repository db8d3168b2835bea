"""Padding, resizing, sampling, shuffles and contrast."""

import numpy as np
import paddle
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view

from references.cases import Array, Cases


def cross_map_lrn(x: Array, size: int) -> Array:
    squares = np.pad(x * x, [(0, 0), (size // 2, size // 2), (0, 0), (0, 0)])
    return np.asarray(x * (1 + 1e-4 / size * sliding_window_view(squares, size, axis=1).sum(-1)) ** -0.75)


def subtractive(x: Array, kernel: Array) -> Array:
    def weighted(image: Array) -> Array:
        padded = np.pad(image, [(0, 0), (0, 0), *[(extent // 2, extent // 2) for extent in kernel.shape]])
        windows = sliding_window_view(padded, (1, 1, *kernel.shape))
        return np.asarray((windows * kernel).sum((-4, -3, -2, -1)))

    total = x.sum(1, keepdims=True)
    return np.asarray(x - weighted(total) / (x.shape[1] * weighted(np.ones_like(total))))


def total_variation(x: Array, strength: float) -> Array:
    corner = x[..., :-1, :-1]
    return np.asarray(strength / 2 * ((corner - x[..., :-1, 1:]) ** 2 + (corner - x[..., 1:, :-1]) ** 2).sum())


def declare(cases: Cases) -> None:
    line = cases.reals(2, 2, 7)
    image = cases.reals(1, 2, 5, 7)
    volume = cases.reals(1, 2, 3, 4, 5)
    specials = cases.specials(1, 2, 5, 7)
    pixel = cases.reals(2, 1, 1, 1)
    no_batch = cases.reals(0, 2, 5, 7)
    octets = cases.integers(1, 2, 5, 7, high=256).astype(float)
    awkward = cases.reals(1, 1, 14, 26)
    deep = cases.reals(4, 12, 2, 3)
    even = cases.specials(2, 1, 4, 6)
    batch = cases.reals(2, 3, 5, 7)
    grid = cases.reals(2, 3, 5, 2, low=-1.6, high=1.6)
    far = cases.reals(2, 3, 5, 2, low=-5, high=5)
    grid3 = cases.reals(1, 2, 3, 4, 3, low=-1.6, high=1.6)
    theta = cases.reals(2, 2, 3)
    theta3 = cases.reals(1, 3, 4)
    taps = cases.reals(3, 5, low=0.25)
    separable = cases.reals(3, low=0.25)

    cases.paddle("Pad1D", lambda x: paddle.nn.Pad1D([2, 1])(x), x=line)
    cases.paddle("Pad2D", lambda x: paddle.nn.Pad2D([2, 1, 0, 3])(x), x=image)
    cases.paddle("Pad3D", lambda x: paddle.nn.Pad3D([2, 1, 0, 3, 1, 2])(x), x=volume)
    cases.paddle("ZeroPad1D", lambda x: paddle.nn.ZeroPad1D([2, 1])(x), x=line)
    cases.paddle("ZeroPad2D", lambda x: paddle.nn.ZeroPad2D([2, 1, 0, 3])(x), x=image)
    cases.paddle("ZeroPad3D", lambda x: paddle.nn.ZeroPad3D([2, 1, 0, 3, 1, 2])(x), x=volume)
    cases.paddle("ConstantPad1D", lambda x: paddle.nn.ConstantPad1D([2, 1], 1.5)(x), x=line)
    cases.paddle("ConstantPad2D", lambda x: paddle.nn.ConstantPad2D([2, 1, 0, 3], 1.5)(x), x=image)
    cases.paddle("ConstantPad3D", lambda x: paddle.nn.ConstantPad3D([2, 1, 0, 3, 1, 2], 1.5)(x), x=volume)
    cases.paddle("ReflectionPad1D", lambda x: paddle.nn.ReflectionPad1D([2, 1])(x), x=line)
    cases.paddle("ReflectionPad2D", lambda x: paddle.nn.ReflectionPad2D([2, 1, 0, 3])(x), x=image)
    cases.paddle("ReflectionPad3D", lambda x: paddle.nn.ReflectionPad3D([2, 1, 0, 3, 1, 2])(x), x=volume)
    cases.paddle("ReplicationPad1D", lambda x: paddle.nn.ReplicationPad1D([2, 1])(x), x=line)
    cases.paddle("ReplicationPad2D", lambda x: paddle.nn.ReplicationPad2D([2, 1, 0, 3])(x), x=image)
    cases.paddle("ReplicationPad3D", lambda x: paddle.nn.ReplicationPad3D([2, 1, 0, 3, 1, 2])(x), x=volume)
    cases.paddle("CircularPad1D", lambda x: paddle.nn.CircularPad1D([2, 1])(x), x=line)
    cases.paddle("CircularPad2D", lambda x: paddle.nn.CircularPad2D([2, 1, 0, 3])(x), x=image)
    cases.paddle("CircularPad3D", lambda x: paddle.nn.CircularPad3D([2, 1, 0, 3, 1, 2])(x), x=volume)
    cases.torch("nn.SpatialZeroPadding", lambda x: F.pad(x, (2, 1, 0, 3)), x=image)
    cases.torch("nn.SpatialReflectionPadding", lambda x: F.pad(x, (2, 1, 0, 3), "reflect"), x=image)
    cases.torch("nn.SpatialReplicationPadding", lambda x: F.pad(x, (2, 1, 0, 3), "replicate"), x=image)
    cases.numpy("nn.ShaveImage", lambda x: x[..., 1:-1, 1:-1], x=image)

    cases.paddle("Upsample", lambda x: paddle.nn.Upsample([8, 4])(x), x=image)
    cases.paddle("UpsamplingNearest2D", lambda x: paddle.nn.UpsamplingNearest2D([8, 4])(x), x=image)
    cases.paddle("UpsamplingBilinear2D", lambda x: paddle.nn.UpsamplingBilinear2D([8, 4])(x), x=image)
    cases.paddle(
        "Upsample asymmetric",
        lambda x: paddle.nn.Upsample(scale_factor=[1.5, 0.75], mode="bilinear", align_mode=1)(x),
        x=image,
    )
    cases.paddle("Upsample bicubic", lambda x: paddle.nn.Upsample([8, 4], mode="bicubic")(x), x=image)

    cases.torch("interpolate nearest octets", lambda x: F.interpolate(x, scale_factor=2, mode="nearest"), x=octets)
    cases.torch(
        "interpolate nearest volume", lambda x: F.interpolate(x, scale_factor=(0.7, 1.7, 1.3), mode="nearest"), x=volume
    )
    cases.torch("interpolate nearest in f32", lambda x: F.interpolate(x.float(), (46, 22), mode="nearest"), x=awkward)
    cases.torch("interpolate nearest-exact", lambda x: F.interpolate(x, (9, 4), mode="nearest-exact"), x=specials)
    cases.torch(
        "interpolate nearest-exact line", lambda x: F.interpolate(x, scale_factor=1.6, mode="nearest-exact"), x=line
    )
    cases.torch(
        "interpolate linear", lambda x: F.interpolate(x, scale_factor=1.4142135623730951, mode="linear"), x=line
    )
    cases.torch("interpolate linear to one", lambda x: F.interpolate(x, 1, mode="linear", align_corners=True), x=line)
    cases.torch("interpolate bilinear", lambda x: F.interpolate(x, (8, 5), mode="bilinear"), x=image)
    cases.torch(
        "interpolate bilinear specials", lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), x=specials
    )
    cases.torch(
        "interpolate bilinear recomputed",
        lambda x: F.interpolate(x, scale_factor=(1.7, 0.6), mode="bilinear", recompute_scale_factor=True),
        x=image,
    )
    cases.torch("interpolate bilinear from one", lambda x: F.interpolate(x, (2, 3), mode="bilinear"), x=pixel)
    cases.torch("interpolate bilinear empty", lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), x=no_batch)
    cases.torch(
        "interpolate trilinear", lambda x: F.interpolate(x, scale_factor=(1.5, 0.6, 1.7), mode="trilinear"), x=volume
    )
    cases.torch(
        "interpolate trilinear corners",
        lambda x: F.interpolate(x, (5, 3, 6), mode="trilinear", align_corners=True),
        x=volume,
    )
    cases.torch("interpolate bicubic", lambda x: F.interpolate(x, scale_factor=(1.1, 1.7), mode="bicubic"), x=image)
    cases.torch(
        "interpolate bicubic corners", lambda x: F.interpolate(x, (9, 3), mode="bicubic", align_corners=True), x=image
    )
    cases.torch("interpolate area", lambda x: F.interpolate(x, (2, 9), mode="area"), x=image)

    cases.paddle(
        "functional.grid_sample", lambda x, grid: paddle.nn.functional.grid_sample(x, grid), x=batch, grid=grid
    )
    cases.paddle(
        "functional.affine_grid", lambda theta: paddle.nn.functional.affine_grid(theta, [2, 3, 4, 5]), theta=theta
    )
    cases.torch(
        "grid_sample batch bilinear zeros",
        lambda x, grid: F.grid_sample(x, grid, "bilinear", "zeros", False),
        x=batch,
        grid=grid,
    )
    cases.torch(
        "grid_sample batch bilinear border",
        lambda x, grid: F.grid_sample(x, grid, "bilinear", "border", True),
        x=batch,
        grid=grid,
    )
    cases.torch(
        "grid_sample batch bilinear reflection",
        lambda x, grid: F.grid_sample(x, grid, "bilinear", "reflection", False),
        x=batch,
        grid=far,
    )
    cases.torch(
        "grid_sample batch nearest zeros",
        lambda x, grid: F.grid_sample(x, grid, "nearest", "zeros", False),
        x=batch,
        grid=grid,
    )
    cases.torch(
        "grid_sample batch nearest reflection",
        lambda x, grid: F.grid_sample(x, grid, "nearest", "reflection", True),
        x=batch,
        grid=far,
    )
    cases.torch(
        "grid_sample batch bicubic zeros",
        lambda x, grid: F.grid_sample(x, grid, "bicubic", "zeros", True),
        x=batch,
        grid=grid,
    )
    cases.torch(
        "grid_sample batch bicubic border",
        lambda x, grid: F.grid_sample(x, grid, "bicubic", "border", False),
        x=batch,
        grid=grid,
    )
    cases.torch(
        "grid_sample batch bicubic reflection",
        lambda x, grid: F.grid_sample(x, grid, "bicubic", "reflection", False),
        x=batch,
        grid=far,
    )
    cases.torch(
        "grid_sample volume bilinear zeros",
        lambda x, grid: F.grid_sample(x, grid, "bilinear", "zeros", False),
        x=volume,
        grid=grid3,
    )
    cases.torch(
        "grid_sample volume bilinear reflection",
        lambda x, grid: F.grid_sample(x, grid, "bilinear", "reflection", True),
        x=volume,
        grid=grid3,
    )
    cases.torch(
        "grid_sample volume nearest border",
        lambda x, grid: F.grid_sample(x, grid, "nearest", "border", False),
        x=volume,
        grid=grid3,
    )
    cases.torch(
        "grid_sample pixel bilinear reflection",
        lambda x, grid: F.grid_sample(x, grid, "bilinear", "reflection", True),
        x=pixel,
        grid=far,
    )
    cases.torch("affine_grid", lambda theta: F.affine_grid(theta, [2, 1, 3, 5], False), theta=theta)
    cases.torch("affine_grid volume", lambda theta: F.affine_grid(theta, [1, 1, 2, 1, 3], True), theta=theta3)

    cases.paddle("PixelShuffle", lambda x: paddle.nn.PixelShuffle(2)(x), x=deep)
    cases.paddle("PixelUnshuffle", lambda x: paddle.nn.PixelUnshuffle(2)(x), x=even)
    cases.paddle("ChannelShuffle", lambda x: paddle.nn.ChannelShuffle(3)(x), x=deep)
    cases.paddle("functional.temporal_shift", lambda x: paddle.nn.functional.temporal_shift(x, 2), x=deep)
    cases.paddle("functional.temporal_shift ratio", lambda x: paddle.nn.functional.temporal_shift(x, 4, 0.15), x=deep)
    cases.torch("pixel_shuffle", lambda x: F.pixel_shuffle(x[0], 2), x=deep)
    cases.torch("pixel_unshuffle", lambda x: F.pixel_unshuffle(x, 2), x=even)
    cases.torch("channel_shuffle", lambda x: F.channel_shuffle(x, 4), x=deep)

    cases.paddle("LocalResponseNorm", lambda x: paddle.nn.LocalResponseNorm(5)(x), x=deep)
    cases.paddle("LocalResponseNorm even", lambda x: paddle.nn.LocalResponseNorm(4, 0.5, 0.75, 2.0)(x), x=deep)
    cases.torch("local_response_norm", lambda x: F.local_response_norm(x, 4, 0.5, 0.6, 2), x=deep)
    cases.torch("local_response_norm specials", lambda x: F.local_response_norm(x, 3, 0.5), x=specials)
    cases.numpy("nn.SpatialCrossMapLRN", lambda x: cross_map_lrn(x, 5), x=deep)
    cases.numpy("nn.SpatialSubtractiveNormalization", lambda x: subtractive(x, np.ones((9, 9))), x=batch)
    cases.numpy("subtractive_norm kernel", lambda x, kernel: subtractive(x, kernel), x=batch, kernel=taps)
    cases.numpy(
        "subtractive_norm separable",
        lambda x, kernel: subtractive(x, np.outer(kernel, kernel))[0],
        x=image,
        kernel=separable,
    )
    cases.numpy("nn.TotalVariation", lambda x: total_variation(x, 0.375), x=batch)
    cases.numpy("total_variation one pixel", lambda x: total_variation(x, 1), x=pixel)
