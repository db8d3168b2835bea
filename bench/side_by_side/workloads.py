"""What is timed, as data: models.py makes PyTorch modules of it, from which every side's form is derived."""

from dataclasses import dataclass, replace

PRECISIONS = ("exact", "fast")


@dataclass(frozen=True)
class Module:
    """A class of torch.nn or a network of models.py, and its arguments."""

    name: str
    arguments: tuple[object, ...]
    options: dict[str, object]

    def __repr__(self) -> str:
        words = [*map(repr, self.arguments), *(f"{key}={value!r}" for key, value in self.options.items())]
        return f"{self.name}({', '.join(words)})"


def module(name: str, *arguments: object, **options: object) -> Module:
    return Module(name, arguments, options)


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    shape: tuple[int, ...]
    modules: list[Module]
    target: float  # Smelt's speed over its rival's
    rival: str = "peer"  # the fastest peer, or "copy"
    is_memory_bound: bool = False
    is_network: bool = False
    task: str = "forward"  # or "backward", which also gives the inputs' gradients, or "train", for an optimiser's step
    precisions: tuple[str, ...] = PRECISIONS  # the target is for the last
    narrowing: str = ""  # "static" or "dynamic" quantisation to int8, or "bf16"

    def with_batch_times(self, factor: int) -> "Workload":
        return replace(self, name=f"{self.name}-x{factor}", shape=(factor * self.shape[0], *self.shape[1:]))


def batch_norm(*shape: int) -> Workload:
    norm = module("BatchNorm2d" if len(shape) == 4 else "BatchNorm1d", shape[1])
    return Workload(f"bn-{'x'.join(map(str, shape))}", "Batch norm", shape, [norm], 0.95, "copy", is_memory_bound=True)


def network(name: str, title: str, target: float, shape: tuple[int, ...] = (1, 3, 224, 224)) -> Workload:
    return Workload(name, title, shape, [module(name)], target, is_network=True)


def at_exact(name: str, title: str, target: float, shape: tuple[int, ...], model: Module, task: str) -> Workload:
    is_network = model.name != "attention"
    return Workload(name, title, shape, [model], target, is_network=is_network, task=task, precisions=("exact",))


def published(name: str, title: str, model: Module, shape: tuple[int, ...] = (1, 3, 224, 224)) -> Workload:
    return at_exact(name, title, 1.1, shape, model, "forward")


def attention(name: str, title: str, target: float, task: str = "forward", *, is_causal: bool = False) -> Workload:
    return at_exact(name, title, target, (1, 8, 2048, 64), module("attention", is_causal=is_causal), task)


RELU = module("ReLU", inplace=True)
RELU6 = module("ReLU6", inplace=True)
SILU = module("SiLU", inplace=True)
GELU = module("GELU")
POOL = module("MaxPool2d", 3, 2, 1)

TABLE = [
    batch_norm(4, 64, 112, 112),
    batch_norm(1, 64, 112, 112),
    batch_norm(4096, 768),
    batch_norm(1, 64, 63, 63),
    Workload(
        "bn-pool",
        "Batch norm + ReLU + max pool k3 s2 p1",
        (8, 64, 112, 112),
        [module("BatchNorm2d", 64), RELU, POOL],
        target=3,
        is_memory_bound=True,
    ),
    Workload(
        "group-norm",
        "Group norm (32) + SiLU",
        (2, 320, 64, 64),
        [module("GroupNorm", 32, 320), SILU],
        target=2,
        is_memory_bound=True,
    ),
    Workload(
        "layer-norm",
        "Layer norm + exact GELU",
        (4096, 768),
        [module("LayerNorm", 768), GELU],
        target=1.5,
        is_memory_bound=True,
    ),
    Workload(
        "depthwise",
        "Depthwise 3x3 + batch norm + ReLU6",
        (8, 144, 56, 56),
        [module("Conv2d", 144, 144, 3, padding=1, groups=144, bias=False), module("BatchNorm2d", 144), RELU6],
        target=2.5,
        is_memory_bound=True,
    ),
    Workload(
        "conv3x3",
        "Conv 3x3, 64 to 64, + batch norm + ReLU",
        (8, 64, 56, 56),
        [module("Conv2d", 64, 64, 3, padding=1, bias=False), module("BatchNorm2d", 64), RELU],
        target=1.4,
    ),
    Workload(
        "stem",
        "Conv 7x7 s2, 3 to 64, + batch norm + ReLU + max pool",
        (8, 3, 224, 224),
        [module("Conv2d", 3, 64, 7, 2, 3, bias=False), module("BatchNorm2d", 64), RELU, POOL],
        target=1.15,
    ),
    Workload(
        "transposed",
        "Transposed conv 4x4 s2 p1, 256 to 128, + ReLU",
        (8, 256, 16, 16),
        [module("ConvTranspose2d", 256, 128, 4, 2, 1), RELU],
        target=1,
    ),
    network("resnet18", "ResNet-18", 1.3),
    network("resnet50", "ResNet-50", 1.15),
    network("mobilenet_v2", "MobileNetV2", 1.15),
    network("vit_b16", "ViT-B/16", 1),
    network("minilm", "MiniLM", 1, (1, 128)),
]

NETWORKS = [
    published("convnext", "ConvNeXt-T", module("timm", "convnext_tiny")),
    published("efficientnet", "EfficientNet-B0", module("timm", "efficientnet_b0")),
    published("mobilenet_v3", "MobileNetV3-Large", module("timm", "mobilenetv3_large_100")),
    published("densenet", "DenseNet-121", module("timm", "densenet121")),
    published("swin", "Swin-T", module("timm", "swin_tiny_patch4_window7_224")),
    published("timm-resnet50", "ResNet-50", module("timm", "resnet50")),
    published("whisper", "Whisper-tiny's encoder", module("whisper_encoder"), (1, 80, 3000)),
    published("bert", "BERT-base", module("bert"), (1, 384)),
    published("minilm-16", "MiniLM", module("minilm"), (1, 16)),
]


def narrowed(name: str, narrowing: str) -> Workload:
    [original] = [each for each in NETWORKS if each.name == name]
    title = original.title if narrowing == "bf16" else f"{original.title}, {narrowing}"
    return replace(original, title=title, target=1, precisions=("narrow",), narrowing=narrowing)


INT8 = [
    narrowed("timm-resnet50", "static"),
    narrowed("mobilenet_v3", "static"),
    narrowed("bert", "dynamic"),
    narrowed("minilm-16", "dynamic"),
]
BF16 = [narrowed(name, "bf16") for name in ("timm-resnet50", "convnext", "whisper", "bert")]

LANGUAGE_MODEL = module("language_model", vocabulary=2048, width=256, heads=4, layers=4)

ATTENTION = [
    attention("attention", "Attention", 1.25),
    attention("attention-causal", "Causal attention", 2, is_causal=True),
    attention("attention-backward", "Attention, forward and backward", 1.5, "backward"),
    at_exact("transformer-step", "A Transformer's training step", 1.5, (8, 256), LANGUAGE_MODEL, "train"),
]
