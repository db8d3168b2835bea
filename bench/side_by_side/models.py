"""A workload as a PyTorch module with random weights, and its inputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from .workloads import Module, Workload

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
TEXT_ENCODERS = {"bert": {}, "minilm": {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}}


class Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, is_causal: bool) -> None:
        super().__init__()
        self.is_causal = is_causal

    def forward(self, query: Any, key: Any, value: Any) -> Any:
        return nn.functional.scaled_dot_product_attention(query, key, value, is_causal=self.is_causal)


class LanguageModel(nn.Module):  # type: ignore[misc]
    """Gives its loss. transformer.cpp has the same model, with the same names for its weights."""

    def __init__(self, vocabulary: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(width, heads, 4 * width, 0, "gelu", batch_first=True, norm_first=True)
        self.embedding = nn.Embedding(vocabulary, width)
        self.encoder = nn.TransformerEncoder(layer, layers, nn.LayerNorm(width), enable_nested_tensor=False)
        self.head = nn.Linear(width, vocabulary)

    def forward(self, tokens: Any, labels: Any) -> Any:
        x = self.embedding(tokens)
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1], dtype=x.dtype)
        logits = self.head(self.encoder(x, mask, is_causal=True))
        return nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def construct(module: Module) -> Any:
    own = {"attention": Attention, "language_model": LanguageModel}
    if kind := own.get(module.name, getattr(nn, module.name, None)):
        return kind(*module.arguments, **module.options)
    # These take seconds to import.
    if module.name == "timm":
        import timm

        return timm.create_model(*module.arguments)
    if module.name not in ("vit_b16", "whisper_encoder", *TEXT_ENCODERS):
        import torchvision

        return torchvision.models.get_model(module.name)
    import transformers
    from real_models import FirstOutput

    if module.name == "vit_b16":
        return FirstOutput(transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000)))
    if module.name == "whisper_encoder":
        return FirstOutput(transformers.WhisperModel(transformers.WhisperConfig(decoder_layers=0)).encoder)
    sizes = transformers.BertConfig(**TEXT_ENCODERS[module.name])
    return FirstOutput(transformers.BertModel(sizes, add_pooling_layer=False))


def make_inputs(workload: Workload) -> list[Any]:
    """For a backward pass, the last is the cotangent."""
    generator = torch.Generator().manual_seed(1)
    first = workload.modules[0]
    if first.name in TEXT_ENCODERS:
        tokens = torch.randint(1000, 30000, workload.shape, generator=generator)
        return [tokens, torch.ones_like(tokens)]
    if first.name == "language_model":
        return [torch.randint(first.options["vocabulary"], workload.shape, generator=generator) for _ in range(2)]
    count = (3 if first.name == "attention" else 1) + (workload.task == "backward")
    return [torch.randn(workload.shape, generator=generator) for _ in range(count)]


def runner(task: str, model: Any, inputs: list[Any]) -> Callable[[], Any]:
    """It gives the model's result, the inputs' gradients, or the loss before its step of AdamW."""

    def gradients() -> Any:
        variables = [x.detach().requires_grad_() for x in inputs[:-1]]
        with torch.enable_grad():
            model(*variables).backward(inputs[-1])
        return [x.grad for x in variables]

    if task != "train":
        return gradients if task == "backward" else lambda: model(*inputs)
    optimizer = torch.optim.AdamW(model.train().requires_grad_().parameters(), fused=True)

    def step() -> Any:
        optimizer.zero_grad()
        with torch.enable_grad():
            loss = model(*inputs)
        loss.backward()
        optimizer.step()
        return loss.detach().reshape(1)

    return step


def build(workload: Workload) -> Any:
    """No weight keeps a value such as 0 or 1, with which a side could leave it out and still be right."""
    torch.manual_seed(0)
    modules = [construct(module) for module in workload.modules]
    is_whole = workload.is_network or workload.modules[0].name == "attention"
    model = (modules[0] if is_whole else nn.Sequential(*modules)).eval().requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, (*BATCH_NORMS, nn.GroupNorm, nn.LayerNorm)):
            layer.weight.uniform_(0.5, 1.5)
        if getattr(layer, "bias", None) is not None:
            layer.bias.uniform_(-0.2, 0.2)
        # ConvNeXt's scales start at a millionth, which would hide its blocks.
        if getattr(layer, "gamma", None) is not None:
            layer.gamma.uniform_(0.1, 0.3)
        if isinstance(layer, BATCH_NORMS):
            layer.running_mean.uniform_(-0.2, 0.2)
            layer.running_var.uniform_(0.5, 1.5)
    if workload.is_network:
        learn_statistics(model, make_inputs(workload))
    return model


def learn_statistics(model: Any, inputs: list[Any]) -> None:
    """With arbitrary ones, the input fades from layer to layer, and a fault in an early layer would go unseen."""
    norms = [layer for layer in model.modules() if isinstance(layer, BATCH_NORMS)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        model(*inputs)
    model.eval()
