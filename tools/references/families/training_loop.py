"""Learning-rate schedules and loss scaling."""

from typing import Any

import torch
from torch.optim import lr_scheduler

from references.cases import Cases

STEPS = 20
LR = 0.5
# Each multiplies one step's loss.
GAINS = [1, 1, 1, float("inf"), 1, float("nan"), float("inf"), 1, 1, 1, 1]


def rates_of(kind: Any, *arguments: Any, **options: Any) -> Any:
    def run() -> Any:
        optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=LR)
        scheduler = kind(optimizer, *arguments, **options)
        rates = []
        for _ in range(STEPS):
            rates.append(scheduler.get_last_lr()[0])
            optimizer.step()
            scheduler.step()
        return torch.tensor(rates, dtype=torch.float64)

    return run


def warmup_and_cosine(optimizer: Any) -> Any:
    warmup = lr_scheduler.LinearLR(optimizer, start_factor=0.125, total_iters=4)
    return lr_scheduler.SequentialLR(optimizer, [warmup, lr_scheduler.CosineAnnealingLR(optimizer, 16)], [4])


def scaled_steps() -> Any:
    """A row for each step, with the scale and the two weights after it."""
    weight = torch.nn.Parameter(torch.tensor([0.5, -2], dtype=torch.float64))
    optimizer = torch.optim.AdamW([weight], lr=0.125)
    scaler = torch.amp.GradScaler("cpu", init_scale=1024, growth_factor=4, backoff_factor=0.5, growth_interval=2)
    rows = []
    for gain in GAINS:
        optimizer.zero_grad()
        with torch.enable_grad():
            scaler.scale(((weight - 1) ** 2).sum() * gain).backward()
        scaler.step(optimizer)
        scaler.update()
        rows.append([scaler.get_scale(), *weight.tolist()])
    return torch.tensor(rows, dtype=torch.float64)


def declare(cases: Cases) -> None:
    one_cycle = {"max_lr": LR, "total_steps": STEPS, "cycle_momentum": False}
    by_torch = {
        "LambdaLR": rates_of(lr_scheduler.LambdaLR, lambda step: (step + 1) ** -0.5),
        "StepLR": rates_of(lr_scheduler.StepLR, 6),
        "MultiStepLR": rates_of(lr_scheduler.MultiStepLR, [3, 11, 11], gamma=0.5),
        "ExponentialLR": rates_of(lr_scheduler.ExponentialLR, 0.9),
        "LinearLR": rates_of(lr_scheduler.LinearLR),
        "PolynomialLR": rates_of(lr_scheduler.PolynomialLR, total_iters=15, power=2),
        "CosineAnnealingLR": rates_of(lr_scheduler.CosineAnnealingLR, 14, eta_min=0.01),
        "CosineAnnealingWarmRestarts": rates_of(lr_scheduler.CosineAnnealingWarmRestarts, 6),
        "CosineAnnealingWarmRestarts growing": rates_of(lr_scheduler.CosineAnnealingWarmRestarts, 3, 2, eta_min=0.01),
        "OneCycleLR": rates_of(lr_scheduler.OneCycleLR, **one_cycle),
        "OneCycleLR three phases": rates_of(
            lr_scheduler.OneCycleLR,
            pct_start=0.33,
            anneal_strategy="linear",
            div_factor=10,
            final_div_factor=50,
            three_phase=True,
            **one_cycle,
        ),
        "SequentialLR": rates_of(warmup_and_cosine),
        "GradScaler": scaled_steps,
    }
    with cases.no_gradients("they have no inputs"):
        for name, function in by_torch.items():
            cases.torch(name, function)
