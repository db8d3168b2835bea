"""Convolutions, their transposes, fold and unfold."""

import paddle
import torch
import torch.nn.functional as F

from references.cases import Cases, with_weights


def declare(cases: Cases) -> None:
    line = cases.reals(2, 4, 7)
    image = cases.reals(2, 4, 5, 6)
    volume = cases.reals(1, 4, 3, 4, 5)
    small = cases.reals(1, 4, 3, 4)
    cube = cases.reals(1, 4, 2, 3, 2)
    pixel = cases.reals(4, 1, 1)
    no_batch = cases.reals(0, 4, 3, 4)
    specials = cases.specials(1, 4, 6, 5)
    w1 = cases.reals(4, 4, 3, low=-0.5, high=0.5)
    w2 = cases.reals(4, 4, 3, 2, low=-0.5, high=0.5)
    w3 = cases.reals(4, 4, 2, 3, 2, low=-0.5, high=0.5)
    grouped = cases.reals(4, 2, 3, 2, low=-0.5, high=0.5)
    square = cases.reals(4, 4, 4, 4, low=-0.5, high=0.5)
    depthwise = cases.reals(4, 1, 3, 3)
    long = cases.reals(4, 1, 5)
    bias = cases.reals(4)
    columns = cases.reals(2, 12, 20)
    sparse = cases.specials(1, 12, 9)
    uneven = cases.reals(1, 12, 18)

    cases.paddle(
        "Conv1D",
        lambda x, weight, bias: with_weights(paddle.nn.Conv1D(4, 4, 3), weight=weight, bias=bias)(x),
        x=line,
        weight=w1,
        bias=bias,
    )
    cases.paddle(
        "Conv2D",
        lambda x, weight, bias: with_weights(paddle.nn.Conv2D(4, 4, (3, 2)), weight=weight, bias=bias)(x),
        x=image,
        weight=w2,
        bias=bias,
    )
    cases.paddle(
        "Conv3D",
        lambda x, weight, bias: with_weights(paddle.nn.Conv3D(4, 4, (2, 3, 2)), weight=weight, bias=bias)(x),
        x=volume,
        weight=w3,
        bias=bias,
    )
    cases.paddle(
        "Conv1DTranspose",
        lambda x, weight, bias: with_weights(paddle.nn.Conv1DTranspose(4, 4, 3), weight=weight, bias=bias)(x),
        x=line,
        weight=w1,
        bias=bias,
    )
    cases.paddle(
        "Conv2DTranspose",
        lambda x, weight, bias: with_weights(paddle.nn.Conv2DTranspose(4, 4, (3, 2)), weight=weight, bias=bias)(x),
        x=small,
        weight=w2,
        bias=bias,
    )
    cases.paddle(
        "Conv3DTranspose",
        lambda x, weight, bias: with_weights(paddle.nn.Conv3DTranspose(4, 4, (2, 3, 2)), weight=weight, bias=bias)(x),
        x=cube,
        weight=w3,
        bias=bias,
    )
    cases.torch(
        "nn.SpatialConvolution", lambda x, weight, bias: F.conv2d(x, weight, bias), x=image, weight=w2, bias=bias
    )
    cases.torch(
        "nn.SpatialDilatedConvolution",
        lambda x, weight, bias: F.conv2d(x, weight, bias, dilation=(2, 3)),
        x=image,
        weight=w2,
        bias=bias,
    )
    cases.torch(
        "nn.VolumetricConvolution", lambda x, weight, bias: F.conv3d(x, weight, bias), x=volume, weight=w3, bias=bias
    )
    cases.torch(
        "nn.SpatialFullConvolution",
        lambda x, weight, bias: F.conv_transpose2d(x, weight, bias),
        x=small,
        weight=w2,
        bias=bias,
    )

    cases.torch(
        "conv2d same", lambda x, weight: F.conv2d(x, weight, padding="same", dilation=(2, 3)), x=image, weight=w2
    )
    cases.paddle(
        "Conv2D same",
        lambda x, weight: paddle.nn.functional.conv2d(x, weight, stride=2, padding="SAME"),
        x=image,
        weight=square,
    )
    cases.paddle(
        "Conv2DTranspose same",
        lambda x, weight: paddle.nn.functional.conv2d_transpose(x, weight, stride=2, padding="SAME"),
        x=small,
        weight=square,
    )
    cases.torch(
        "conv2d reflect",
        lambda x, weight, bias: with_weights(
            torch.nn.Conv2d(4, 4, (3, 2), (1, 2), (2, 1), padding_mode="reflect"), weight=weight, bias=bias
        )(x),
        x=image,
        weight=w2,
        bias=bias,
    )
    cases.torch(
        "conv2d replicate",
        lambda x, weight, bias: with_weights(
            torch.nn.Conv2d(4, 4, (3, 2), (1, 2), (2, 1), padding_mode="replicate"), weight=weight, bias=bias
        )(x),
        x=image,
        weight=w2,
        bias=bias,
    )
    cases.torch(
        "conv2d circular",
        lambda x, weight, bias: with_weights(
            torch.nn.Conv2d(4, 4, (3, 2), (1, 2), (2, 1), padding_mode="circular"), weight=weight, bias=bias
        )(x),
        x=image,
        weight=w2,
        bias=bias,
    )

    cases.torch(
        "conv_transpose2d even phases",
        lambda x, weight, bias: F.conv_transpose2d(x, weight, bias, 2, 1),
        x=small,
        weight=square,
        bias=bias,
    )
    cases.torch(
        "conv_transpose2d uneven phases",
        lambda x, weight, bias: F.conv_transpose2d(x, weight, bias, 2, (1, 0), (1, 0)),
        x=small,
        weight=w2,
        bias=bias,
    )
    cases.torch(
        "conv_transpose2d groups",
        lambda x, weight, bias: F.conv_transpose2d(x, weight, bias, (3, 2), (2, 1), (2, 1), 2, (2, 4)),
        x=small,
        weight=grouped,
        bias=bias,
    )
    cases.torch(
        "conv_transpose2d specials",
        lambda x, weight: F.conv_transpose2d(x, weight, None, 2, 1, 1, 4),
        x=specials,
        weight=depthwise,
    )
    cases.torch(
        "conv_transpose2d specials without workspace",
        lambda x, weight: F.conv_transpose2d(x, weight, None, 2, 1, 1, 4),
        x=specials,
        weight=depthwise,
    )
    cases.torch(
        "conv_transpose2d one pixel", lambda x, weight: F.conv_transpose2d(x, weight, None, 5), x=pixel, weight=w2
    )
    cases.torch(
        "conv_transpose2d empty",
        lambda x, weight, bias: F.conv_transpose2d(x, weight, bias, 2),
        x=no_batch,
        weight=w2,
        bias=bias,
    )
    cases.torch("conv_transpose1d", lambda x, weight: F.conv_transpose1d(x, weight, None, 3, 4, 1), x=line, weight=long)
    cases.torch(
        "conv_transpose3d",
        lambda x, weight, bias: F.conv_transpose3d(x, weight, bias, (2, 2, 1), (0, 1, 1), (0, 1, 1), 1, (1, 1, 2)),
        x=cube,
        weight=w3,
        bias=bias,
    )

    cases.paddle("Unfold", lambda x: paddle.nn.Unfold([2, 3])(x), x=small)
    cases.paddle("Fold", lambda x: paddle.nn.Fold([5, 7], [2, 3])(x), x=columns)
    cases.paddle("Unfold by side", lambda x: paddle.nn.functional.unfold(x, [2, 3], [2, 1], [0, 2, 1, 1]), x=small)
    cases.torch("unfold", lambda x: F.unfold(x, (3, 2), (2, 1), (1, 2), (2, 3)), x=specials)
    cases.torch("unfold unbatched", lambda x: F.unfold(x, 2, padding=1), x=pixel)
    cases.torch("fold", lambda x: F.fold(x, (7, 7), (3, 2), (2, 2), (1, 2), (2, 3)), x=sparse)
    cases.torch("fold by side", lambda x: F.fold(x, (6, 8), (2, 3), stride=(2, 1))[..., :-1, 2:-1], x=uneven)
