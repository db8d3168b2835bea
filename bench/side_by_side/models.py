"""A workload as a PyTorch module with random weights, and its inputs."""

from typing import Any

import torch
from torch import nn

from .workloads import Module, Workload

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def construct(module: Module) -> Any:
    if hasattr(nn, module.name):
        return getattr(nn, module.name)(*module.arguments, **module.options)
    # These take seconds to import.
    if module.name not in ("vit_b16", "minilm"):
        import torchvision

        return torchvision.models.get_model(module.name)
    import transformers
    from real_models import FirstOutput

    if module.name == "vit_b16":
        return FirstOutput(transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000)))
    sizes = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    return FirstOutput(transformers.BertModel(sizes, add_pooling_layer=False))


def make_inputs(workload: Workload) -> list[Any]:
    generator = torch.Generator().manual_seed(1)
    if workload.modules[0].name == "minilm":
        tokens = torch.randint(1000, 30000, workload.shape, generator=generator)
        return [tokens, torch.ones_like(tokens)]
    return [torch.randn(workload.shape, generator=generator)]


def build(workload: Workload) -> Any:
    """No weight keeps a value such as 0 or 1, with which a side could leave it out and still be right."""
    torch.manual_seed(0)
    modules = [construct(module) for module in workload.modules]
    model = (modules[0] if workload.is_network else nn.Sequential(*modules)).eval().requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, (*BATCH_NORMS, nn.GroupNorm, nn.LayerNorm)):
            layer.weight.uniform_(0.5, 1.5)
        if getattr(layer, "bias", None) is not None:
            layer.bias.uniform_(-0.2, 0.2)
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
