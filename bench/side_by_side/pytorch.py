"""PyTorch's four ways to run a module."""

import copy
import warnings
from functools import lru_cache, partial
from typing import Any

import torch
from harness import Runner
from torch import nn

from . import models
from .layers import NotOffered
from .problem import Problem

CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}

torch.set_grad_enabled(False)


class Contiguous(nn.Module):  # type: ignore[misc]
    """Takes and gives contiguous tensors, whatever the layout within."""

    def __init__(self, model: Any, layout: Any = torch.contiguous_format) -> None:
        super().__init__()
        self.model, self.layout = model, layout

    def forward(self, x: Any, *rest: Any) -> Any:
        return self.model(x.contiguous(memory_format=self.layout), *rest).contiguous()


@lru_cache(maxsize=1)
def model_of(problem: Problem) -> Any:
    return models.build(problem.workload)


def prepare_gradients(form: str, problem: Problem, inputs: list[Any]) -> Runner:
    """It has not run yet, since a step changes the weights."""
    if form not in ("eager", "compile"):
        raise NotOffered("gradients")
    model = copy.deepcopy(model_of(problem))
    if form == "compile":
        torch.compiler.reset()
        model = torch.compile(model, dynamic=False)
    return models.runner(problem.workload.task, model, inputs)


def prepare(form: str, problem: Problem) -> Runner:
    inputs = [torch.from_numpy(array) for array in problem.inputs]
    if problem.workload.task != "forward":
        return prepare_gradients(form, problem, inputs)
    model = Contiguous(model_of(problem)).eval()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if form == "channels-last":
            if len(inputs) > 1 or not (layout := CHANNELS_LAST.get(inputs[0].dim())):
                raise NotOffered("channels last for what is no image")
            model = Contiguous(copy.deepcopy(model.model).to(memory_format=layout), layout)
        elif form == "frozen":
            model = torch.jit.optimize_for_inference(
                torch.jit.freeze(torch.jit.trace(model, inputs, check_trace=False))
            )
        elif form == "compile":
            torch.compiler.reset()
            model = torch.compile(copy.deepcopy(model), dynamic=False, fullgraph=True)
        # TorchScript profiles its first runs, and optimises after them.
        for _ in range(2 if form == "frozen" else 1):
            model(*inputs)
    return partial(model, *inputs)
