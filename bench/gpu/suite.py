"""The fixed GPU suite. It needs only the standard library, as a machine with a GPU may have no more."""

import math
from dataclasses import replace

from cases import UNIT_SPREAD, Case, DType, Group, Operand, affine, image, statistics, weight
from networks import network_cases, resnet50, resnet50_layers

__all__ = [
    "STEM_POOLING",
    "Case",
    "DType",
    "Operand",
    "kernel_cases",
    "pool",
    "resnet50",
    "select",
    "slid",
    "timed_cases",
]

STEM_POOLING = {"kernel": 3, "stride": 2, "padding": 1}
HALVING = {"kernel": 2, "stride": 2, "padding": 0}


def slid(x: Operand, channels: int, options: dict[str, int]) -> Operand:
    sides = ((side + 2 * options["padding"] - options["kernel"]) // options["stride"] + 1 for side in x.shape[2:])
    return replace(x, shape=(x.shape[0], channels, *sides))


def pool(name: str, operator: str, x: Operand, kernel: int, stride: int, padding: int) -> Case:
    options = {"kernel": kernel, "stride": stride, "padding": padding}
    return Case(name, "window", operator, (x,), slid(x, x.shape[1], options), options=options)


def convolution(name: str, x: Operand, channels: int, kernel: int, stride: int, groups: int = 1) -> Case:
    """With batch norm and ReLU, over two or three axes."""
    options = {"kernel": kernel, "stride": stride, "padding": kernel // 2, "groups": groups}
    filters = weight("weight", (channels, x.shape[1] // groups, *[kernel] * len(x.shape[2:])), x.dtype)
    y = slid(x, channels, options)
    case = Case(name, "window", "conv_block", (x,), y, (filters, *statistics(channels)), options)
    if groups == x.shape[1]:
        return case
    group: Group = "other" if x.dtype == "f32" else "convolution"
    return replace(case, kind="contraction", group=group, multiplies=y.count * math.prod(filters.shape[1:]))


def then_pool(case: Case, operator: str, pooling: dict[str, int]) -> Case:
    group: Group = "other" if case.group == "other" else "fusion"
    return replace(case, operator=operator, output=slid(case.output, case.output.shape[1], pooling), group=group)


def stem(name: str, x: Operand, kernel: int) -> Case:
    """A network's first convolution, with the pooling after it."""
    return then_pool(convolution(name, x, 64, kernel, 2), "stem", STEM_POOLING)


def separable(name: str, x: Operand, channels: int, stride: int) -> Case:
    """MobileNet's block: a depthwise and a pointwise convolution, each with batch norm and ReLU."""
    depthwise = convolution(name, x, x.shape[1], 3, stride, groups=x.shape[1])
    pointwise = convolution(name, depthwise.output, channels, 1, 1)
    constants = (*depthwise.constants, *(replace(each, name="pointwise." + each.name) for each in pointwise.constants))
    return replace(
        pointwise, operator="separable", inputs=(x,), constants=constants, options=depthwise.options, group="fusion"
    )


def transposed_convolution(name: str, x: Operand, channels: int) -> Case:
    """DCGAN's layer, which doubles each side: 4x4 with stride 2, batch norm and ReLU."""
    batch, inputs, side, _ = x.shape
    # Four of the sixteen taps reach each result.
    filters = Operand("weight", (inputs, channels, 4, 4), x.dtype, spread=math.sqrt(6 / (4 * inputs)))
    y = replace(x, shape=(batch, channels, 2 * side, 2 * side))
    constants, options = (filters, *statistics(channels)), {"kernel": 4, "stride": 2, "padding": 1}
    return Case(name, "contraction", "deconv_block", (x,), y, constants, options, "convolution", y.count * 4 * inputs)


def matmul(name: str, dtype: DType, rows: int, columns: int, depth: int, **options: int) -> Case:
    inputs = (Operand("x", (rows, depth), dtype), Operand("y", (depth, columns), dtype))
    y = Operand("result", (rows, columns), dtype)
    group: Group = "other" if dtype == "f32" else "gemm"
    return Case(name, "contraction", "matmul", inputs, y, options=options, group=group, multiplies=y.count * depth)


def quantized(name: str, x: Operand, channels: int, zero_point: int, kernel: int = 1) -> Case:
    """A linear layer or a convolution of bytes, with a bias and ReLU. Its result is quantised as its input is."""
    steps, weight_steps = 32, 40  # to one standard deviation
    options = {"kernel": kernel, "stride": 1, "padding": kernel // 2, "zero_point": zero_point, "steps": steps}
    x = replace(x, centre=zero_point, spread=steps * UNIT_SPREAD)
    shape = (channels, x.shape[1], *[kernel] * len(x.shape[2:]))
    depth = math.prod(shape[1:])
    scale = math.sqrt(2 / depth) / weight_steps
    constants = (
        Operand("weight", shape, "i8", spread=weight_steps * UNIT_SPREAD),
        Operand("scale", (channels,), "f32", centre=scale, spread=scale / 4),
        Operand("bias", (channels,), "f32", spread=0.2),
    )
    y = slid(x, channels, options)
    return Case(name, "contraction", "quantized_layer", (x,), y, constants, options, "int8", y.count * depth)


def pointwise_cases(large: bool) -> list[Case]:
    cases = []
    for shape in [(4, 64, 112, 112), (1, 64, 112, 112), (4096, 768), (1, 64, 63, 63)]:
        x = Operand("x", shape, "f32")
        name = "batch_norm_" + "x".join(map(str, shape))
        cases.append(Case(name, "pointwise", "batch_norm", (x,), x, statistics(shape[1])))
    for layout in ("nchw", "nhwc"):
        x = image("f16", layout, 64 if large else 1, 256, 56)
        name = f"batch_norm_relu_{layout}"
        cases.append(Case(name, "pointwise", "batch_norm_relu", (x,), x, statistics(256)))
    x = Operand("x", (8192, 4096) if large else (1024, 512), "f32")
    return [*cases, Case("transpose", "pointwise", "transpose", (x,), replace(x, shape=x.shape[::-1]))]


def row_cases(large: bool) -> list[Case]:
    x = Operand("x", (65536 if large else 1024, 768), "f16")
    cases = [Case("layer_norm_gelu", "row", "layer_norm_gelu", (x,), x, affine(768, "f16"))]
    x = image("f16", "nchw", 64 if large else 4, 512, 32)
    cases.append(Case("group_norm_silu", "row", "group_norm_silu", (x,), x, affine(512, "f16"), {"groups": 32}))
    for name, rows, length in [("short", 4096, 128), ("medium", 512, 1000), ("long", 128, 16384)]:
        x = Operand("x", (64 * rows if large else rows, length), "f32", spread=4)
        cases.append(Case(f"softmax_{name}", "row", "softmax", (x,), x))
    x = Operand("x", (2**26 if large else 2**21,), "f32", centre=0.25)
    cases.append(Case("sum", "row", "sum", (x,), Operand("result", (), "f32")))
    for layout in ("nchw", "nhwc"):
        x = image("f16", layout, 512 if large else 8, 2048, 7)
        cases.append(Case(f"global_pool_{layout}", "row", "global_pool", (x,), Operand("result", x.shape[:2], "f16")))
    return cases


def window_cases(large: bool) -> list[Case]:
    batch = 64 if large else 2
    cases = []
    forms: list[tuple[DType, str]] = [("f32", "nchw"), ("f16", "nhwc")]
    for dtype, layout in forms:
        early, late = image(dtype, layout, batch, 64, 112), image(dtype, layout, batch, 128, 56)
        cases += [
            pool(f"max_pool_k3s2_{layout}", "max_pool", early, 3, 2, 1),
            pool(f"avg_pool_k3s1_{layout}", "avg_pool", late, 3, 1, 1),
            convolution(f"depthwise_s1_{layout}", late, 128, 3, 1, groups=128),
            convolution(f"depthwise_s2_{layout}", early, 64, 3, 2, groups=64),
        ]
    return cases


def matmul_cases(large: bool) -> list[Case]:
    # The small size still has a 128x128 tile for each multiprocessor, so it gets a large product's schedule.
    extents = (4096, 4096, 4096) if large else (2048, 1024, 512)
    return [
        matmul("matmul_f16", "f16", *extents),
        matmul("matmul_bf16", "bf16", *extents),
        matmul("matmul_f32", "f32", *extents),
        matmul("matmul_tf32", "f32", *extents, tf32=1),
        replace(matmul("matmul_deep_f16", "f16", 128, 128, 262144 if large else 16384), group="other"),
    ]


def convolution_cases(large: bool) -> list[Case]:
    batch = 32 if large else 2
    cases = [
        convolution("conv_stem", image("f16", "nhwc", batch, 3, 224), 64, 7, 2),
        stem("stem_pool_k7_f16", image("f16", "nhwc", max(batch, 8), 3, 224), 7),
        stem("stem_pool_k3_f32", image("f32", "nchw", max(batch, 8), 3, 224), 3),
        convolution("conv_56_64_64_k3s1_nchw", image("f16", "nchw", batch, 64, 56), 64, 3, 1),
        convolution("conv_56_64_64_k3s1_f32", image("f32", "nhwc", batch, 64, 56), 64, 3, 1),
    ]
    for side, channels, filters, kernel, stride in dict.fromkeys(layer[1:] for layer in resnet50_layers()):
        name = f"conv_{side}_{channels}_{filters}_k{kernel}s{stride}"
        cases.append(convolution(name, image("f16", "nhwc", batch, channels, side), filters, kernel, stride))
    return cases


def fusion_cases(large: bool) -> list[Case]:
    batch, shrink = (32, 1) if large else (2, 4)
    vgg = convolution("vgg_conv_pool", image("f16", "nhwc", batch, 128, 112 // shrink), 128, 3, 1)
    cases = [
        separable("separable_112_32_64_s1", image("f16", "nhwc", batch, 32, 112 // shrink), 64, 1),
        separable("separable_56_128_256_s2", image("f16", "nhwc", batch, 128, 56 // shrink), 256, 2),
        then_pool(vgg, "conv_pool", HALVING),
    ]
    # The first level of Stable Diffusion's U-Net, and the last of its decoder.
    for channels, side in [(320, 64), (128, 512)]:
        for layout in ("nchw", "nhwc"):
            x = image("f16", layout, 1, channels, side if large else side // 8)
            name, constants = f"group_norm_silu_{side}_{channels}_{layout}", affine(channels, "f16")
            cases.append(Case(name, "row", "group_norm_silu", (x,), x, constants, {"groups": 32}, "fusion"))
    return cases


def backward_cases(large: bool) -> list[Case]:
    """Each gives the gradient of its input x from that of its result, dy."""

    def backward(forward: Case, reads_x: bool = True) -> Case:
        (x,), dy = forward.inputs, replace(forward.output, name="dy")
        name, inputs = forward.operator + "_backward", (x, dy) if reads_x else (dy,)
        return replace(forward, name=name, operator=name, inputs=inputs, output=x, group="fusion")

    batch, shrink = (64, 1) if large else (2, 4)
    rows, maps = Operand("x", (65536 if large else 256, 768), "f16"), image("f16", "nhwc", batch, 256, 56 // shrink)
    return [
        backward(Case("", "row", "layer_norm", (rows,), rows, affine(768, "f16"))),
        backward(Case("", "row", "batch_norm", (maps,), maps, statistics(256))),
        backward(pool("", "max_pool", image("f16", "nhwc", batch, 64, 112 // shrink), 3, 2, 1)),
        # It is linear and keeps the shape, so dy can stand for x.
        backward(pool("", "avg_pool", image("f16", "nhwc", batch, 128, 56 // shrink), 3, 1, 1), reads_x=False),
    ]


def other_contraction_cases(large: bool) -> list[Case]:
    batch, shrink = (32, 1) if large else (2, 4)
    clips = Operand("x", (8, 64, 16, 56, 56) if large else (1, 64, 4, 14, 14), "f16", channels_last=True)
    return [
        matmul("matmul_8192_bf16", "bf16", *((8192, 8192, 8192) if large else (256, 256, 256))),
        transposed_convolution("deconv_32_256_128_k4s2", image("f16", "nhwc", batch, 256, 32 // shrink), 128),
        convolution("grouped_28_256_256_g32", image("f16", "nhwc", batch, 256, 28 // shrink), 256, 3, 1, groups=32),
        convolution("conv3d_56_64_64_k3s1", clips, 64, 3, 1),
    ]


def int8_cases(large: bool) -> list[Case]:
    batch, shrink = (32, 1) if large else (2, 4)
    return [
        quantized("int8_linear", Operand("x", (4096 // shrink**2, 4096 // shrink), "i8"), 4096 // shrink**2, -5),
        quantized("int8_conv_28_128_128_k3s1", image("i8", "nhwc", batch, 128, 28 // shrink), 128, 0, kernel=3),
        quantized("int8_conv_56_64_64_k3s1_u8", image("u8", "nhwc", batch, 64, 56 // shrink), 64, 121, kernel=3),
    ]


def attention_cases(large: bool) -> list[Case]:
    """A backward case makes both passes, and its result is the sum of the output and the three gradients."""
    shape = (1, 16, 8192, 128) if large else (1, 2, 256, 128)
    query, key, value, dy = (Operand(name, shape, "f16", spread=UNIT_SPREAD) for name in ("q", "k", "v", "dy"))
    cases = []
    for name, causal in [("attention_plain", 0), ("attention_causal", 1)]:
        product = query.count * shape[2] // (2 if causal else 1)
        forward = Case(
            name + "_forward",
            "attention",
            "attention",
            (query, key, value),
            value,
            (),
            {"causal": causal},
            "attention",
            2 * product,
        )
        # The backward pass counts as five products, of which one finds the scores again.
        both = replace(
            forward,
            name=name + "_backward",
            operator="attention_backward",
            inputs=(query, key, value, dy),
            multiplies=7 * product,
        )
        short = replace(query, shape=(4, 16, 2048, 64) if large else (1, 2, 128, 64))
        operands = tuple(replace(short, name=each) for each in ("q", "k", "v"))
        multiplies = 2 * short.count * short.shape[2] // (2 if causal else 1)
        narrow = replace(forward, name=name + "_short", inputs=operands, output=short, multiplies=multiplies)
        cases += [forward, narrow, both]
    return cases


def kernel_cases(large: bool) -> list[Case]:
    """Those that are counted as well as timed. Large cases fill a GPU. Small ones suit the simulator."""
    families = [pointwise_cases, row_cases, window_cases, matmul_cases, convolution_cases]
    return [case for family in families for case in family(large)]


def timed_cases(large: bool) -> list[Case]:
    """The many convolutions come last, so that they are what a run that is short of time leaves out."""
    families = [kernel_cases, fusion_cases, backward_cases, other_contraction_cases, int8_cases]
    families += [attention_cases, network_cases]
    return sorted(
        (case for family in families for case in family(large)), key=lambda case: case.name.startswith("conv_")
    )


def select(cases: list[Case], filters: list[str]) -> list[Case]:
    """Those with any filter in their name, or all without filters."""
    for part in filters:
        if not any(part in case.name for case in cases):
            raise SystemExit(f"no case has '{part}' in its name; the cases are {', '.join(c.name for c in cases)}")
    return [case for case in cases if not filters or any(part in case.name for part in filters)]
