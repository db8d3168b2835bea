"""Well-known networks as PyTorch exports them to ONNX, each with inputs to run it on.

Published weights come from Hugging Face. The batch, and a text's length, are symbolic sizes.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from numpy.typing import NDArray
from torch import nn

Feeds = dict[str, NDArray[Any]]

# PyTorch's own default, which traces through torch.export, and the older one that made most files in use.
EXPORTERS = ("dynamo", "torchscript")


class FirstOutput(nn.Module):  # type: ignore[misc]
    """A model of the transformers library, as a function from tensors to one tensor."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Any, attention_mask: Any = None) -> Any:
        return (self.model(x) if attention_mask is None else self.model(x, attention_mask=attention_mask))[0]


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512), classes: int = 2) -> None:
        super().__init__()
        rising = list(zip((3, *widths), widths, strict=False))
        falling = [(outputs, inputs) for inputs, outputs in reversed(rising[1:])]
        self.encoders = nn.ModuleList(self.block(*pair) for pair in rising)
        self.enlargers = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in falling)
        self.decoders = nn.ModuleList(self.block(*pair) for pair in falling)
        self.head = nn.Conv2d(widths[0], classes, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> Any:
        layers = []
        for channels in (inputs, outputs):
            layers += [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: Any) -> Any:
        skips = [self.encoders[0](x)]
        for encode in self.encoders[1:]:
            skips.append(encode(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for enlarge, decode in zip(self.enlargers, self.decoders, strict=True):
            x = decode(torch.cat([skips.pop(), enlarge(x)], 1))
        return self.head(x)


def published(kind: str, name: str, **settings: object) -> Callable[[], Any]:
    return lambda: FirstOutput(getattr(transformers, kind).from_pretrained(name, **settings))


def random(define: Callable[[], Any]) -> Callable[[], Any]:
    """With PyTorch's initial statistics the output would fade to nothing, and any result would be within tolerance."""

    def build() -> Any:
        torch.manual_seed(0)
        model = define().train()
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1.0
        with torch.no_grad():
            model(torch.randn(4, 3, 128, 128))
        return model

    return build


def images(side: int) -> Callable[[int], Feeds]:
    return lambda batch: {"images": np.random.default_rng(0).standard_normal((batch, 3, side, side), np.float32)}


def texts(batch: int, length: int = 128) -> Feeds:
    """Each text is padded more than the one before it."""
    lengths = length - np.arange(batch)[:, None] * length // (2 * batch)
    return {
        "input_ids": np.random.default_rng(0).integers(1000, 30000, (batch, length)),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
    }


@dataclass
class Model:
    build: Callable[[], Any]
    inputs: Callable[[int], Feeds]  # for a batch of that size


MODELS = {
    "resnet50": Model(published("AutoModelForImageClassification", "microsoft/resnet-50"), images(224)),
    "vit_b16": Model(published("AutoModelForImageClassification", "google/vit-base-patch16-224"), images(224)),
    "minilm": Model(published("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"), texts),
    "distilgpt2": Model(published("AutoModelForCausalLM", "distilbert/distilgpt2", use_cache=False), texts),
    "mobilenet_v2": Model(random(torchvision.models.mobilenet_v2), images(224)),
    "unet": Model(random(UNet), images(256)),
}


def export(name: str, folder: Path, exporter: str = EXPORTERS[0]) -> Path:
    """The model's file, which is made only if `folder` does not have it yet."""
    home = folder / f"{name}-{exporter}"
    if not home.exists():
        draft = home.with_suffix(".draft")
        draft.mkdir(parents=True, exist_ok=True)
        write(MODELS[name], draft / "model.onnx", exporter)
        draft.rename(home)
    return home / "model.onnx"


def write(model: Model, path: Path, exporter: str) -> None:
    # A size of 1 in the example would be taken as fixed.
    feeds = model.inputs(2)
    axes = {name: {0: "batch"} if name == "images" else {0: "batch", 1: "length"} for name in feeds}
    sizes = {"dynamic_shapes": tuple(axes.values())} if exporter == "dynamo" else {"dynamic_axes": axes}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model.build().eval(),
            tuple(map(torch.from_numpy, feeds.values())),
            path,
            input_names=list(feeds),
            output_names=["output"],
            dynamo=exporter == "dynamo",
            verbose=False,
            **sizes,
        )
