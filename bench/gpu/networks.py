"""The suite's whole networks. networks.hpp and torch_networks.py take a network's depth from its constants' names."""

from dataclasses import replace

from cases import UNIT_SPREAD, Case, DType, Group, Operand, affine, image, statistics, weight

RESNET50_BLOCKS = (3, 4, 6, 3)


def resnet50_layers(depths: tuple[int, ...] = RESNET50_BLOCKS) -> list[tuple[str, int, int, int, int, int]]:
    """The name, input's side, input's channels, output's channels, kernel and stride of each after the stem."""
    layers = []
    side, channels = 56, 64
    for stage, blocks in enumerate(depths):
        width = 64 << stage
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            name = f"{stage}.{block}."
            layers += [
                (name + "reduce.", side, channels, width, 1, 1),
                (name + "spatial.", side, width, width, 3, stride),
                (name + "expand.", side // stride, width, 4 * width, 1, 1),
            ]
            if block == 0:
                layers.append((name + "shortcut.", side, channels, 4 * width, 1, stride))
            side, channels = side // stride, 4 * width
    return layers


def resnet50(dtype: DType, batch: int, side: int, depths: tuple[int, ...] = RESNET50_BLOCKS) -> Case:
    constants = [weight("fc.weight", (1000, 2048), dtype), Operand("fc.bias", (1000,), dtype)]
    multiplies = constants[0].count
    for name, full_side, channels, filters, kernel, stride in [("stem.", 224, 3, 64, 7, 2), *resnet50_layers(depths)]:
        constants.append(weight(name + "weight", (filters, channels, kernel, kernel), dtype))
        multiplies += constants[-1].count * (full_side * side // 224 // stride) ** 2
        # A small gain on each residual keeps sixteen of them within f16's range.
        constants += statistics(filters, name, gain=0.25 if name.endswith("expand.") else 1)
    x, logits = image(dtype, "nhwc", batch, 3, side), Operand("result", (batch, 1000), dtype)
    group: Group = "other" if dtype == "f32" else "resnet50"
    name = f"resnet50_{dtype}_batch{batch}"
    return Case(name, "network", "resnet50", (x,), logits, tuple(constants), {}, group, batch * multiplies)


def training_step(batch: int, side: int, depths: tuple[int, ...]) -> Case:
    """ResNet-50's. Its result is the gradient of the stem's weight, which the whole of both passes goes into.

    Its "constants" are the tensors that a step starts from. The rate is a tensor that holds zero, so every step does
    all the work of an update, and yet finds the weights as the first one did.
    """
    forward = resnet50("f16", batch, side, depths)
    state = {each.name: replace(each, channels_last=len(each.shape) == 4) for each in forward.constants}
    stem = state["stem.weight"]
    return replace(
        forward,
        name="training_step",
        operator="training_step",
        output=replace(stem, name="result"),
        constants=(*state.values(), Operand("rate", (), "f32", spread=0)),
        # The scale keeps the activations' gradients above f16's underflow.
        options={"loss_scale": 256},
        group="training",
        # The images need no gradient.
        multiplies=3 * forward.multiplies - batch * stem.count * (side // 2) ** 2,
    )


def vae_decoder(side: int, widths: tuple[int, ...], blocks: int) -> Case:
    """Stable Diffusion's has the widths 512, 512, 256 and 128, with three residual blocks at each."""
    latent = replace(image("f16", "nhwc", 1, 4, side), spread=UNIT_SPREAD)
    constants: list[Operand] = []
    multiplies = 0

    def add_layer(name: str, *shape: int) -> None:
        nonlocal multiplies
        constants.append(weight(name + "weight", shape, "f16", gain=1))
        multiplies += constants[-1].count * side**2
        constants.append(Operand(name + "bias", shape[:1], "f16", spread=0.2))

    def add_block(name: str, channels: int, filters: int) -> None:
        for part, inputs in [("first.", channels), ("second.", filters)]:
            constants.extend(affine(inputs, "f16", name + part + "norm."))
            add_layer(name + part, filters, inputs, 3, 3)
        if channels != filters:
            add_layer(name + "shortcut.", filters, channels, 1, 1)

    channels = widths[0]
    add_layer("latent.", 4, 4, 1, 1)
    add_layer("in.", channels, 4, 3, 3)
    add_block("middle.0.", channels, channels)
    constants.extend(affine(channels, "f16", "attention.norm."))
    for name in ("query.", "key.", "value.", "out."):
        add_layer("attention." + name, channels, channels)
    multiplies += 2 * side**4 * channels
    add_block("middle.1.", channels, channels)
    for stage, width in enumerate(widths):
        if stage > 0:
            side *= 2
            add_layer(f"{stage}.upsample.", channels, channels, 3, 3)
        for block in range(blocks):
            add_block(f"{stage}.{block}.", channels, width)
            channels = width
    constants.extend(affine(channels, "f16", "out.norm."))
    add_layer("out.", 3, channels, 3, 3)
    picture = image("f16", "nhwc", 1, 3, side)
    name = "vae_decoder"
    return Case(name, "network", name, (latent,), picture, tuple(constants), {}, "vae", multiplies)


def network_cases(large: bool) -> list[Case]:
    dtypes: list[DType] = ["f16", "f32"]
    return [
        *(resnet50(dtype, batch, 224 if large else 32) for dtype in dtypes for batch in (32 if large else 2, 1)),
        vae_decoder(64, (512, 512, 256, 128), 3) if large else vae_decoder(4, (128, 128, 64, 32), 1),
        # A batch norm needs a few values in each channel of the last stage, or it magnifies every rounding.
        training_step(64, 224, RESNET50_BLOCKS) if large else training_step(4, 64, (2, 1, 1, 1)),
    ]
