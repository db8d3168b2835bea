"""What each group of cases should reach on an H100, and how a report's cases measure against that."""

import statistics
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Target:
    """Speeds are a peer's time over Smelt's."""

    work: str
    prefix: str  # of the cases' names
    group: str
    peers: tuple[str, ...] = ("eager", "compiled")
    mean: float = 0  # geometric
    least: float = 0


TARGETS = [
    Target("Memory-bound, larger than L2", "", "memory", ("copy",), least=0.9),
    Target("Fused blocks and backward passes", "", "fusion", mean=2, least=1),
    Target("Convolutions", "", "convolution", mean=1.2, least=0.85),
    Target("GEMM", "", "gemm", least=0.95),
    Target("Attention", "", "attention", least=1),
    Target("ResNet-50, batch 1", "resnet50_f16_batch1", "resnet50", least=2),
    Target("ResNet-50, batch 32", "resnet50_f16_batch32", "resnet50", least=1.3),
    Target("VAE decoder", "", "vae", least=1.5),
    Target("ResNet-50 training step", "", "training", least=1.2),
]
L2_BYTES = 50 * 2**20


def speed(row: Row, peers: tuple[str, ...]) -> float | None:
    """Over the fastest of the peers that were timed."""
    return min((value for peer, value in row.get("speed_over", {}).items() if peer in peers), default=None)


def judge(rows: dict[str, Row]) -> dict[str, Row]:
    verdicts = {}
    for target in TARGETS:
        speeds = {
            name: value
            for name, row in rows.items()
            if row["group"] == target.group and name.startswith(target.prefix)
            if target.group != "memory" or row["least_bytes"] > L2_BYTES
            if (value := speed(row, target.peers))
        }
        if speeds:
            mean, slowest = statistics.geometric_mean(speeds.values()), min(speeds, key=lambda name: speeds[name])
            verdicts[target.work] = {
                "cases": len(speeds),
                "mean": round(mean, 3),
                "least": round(speeds[slowest], 3),
                "slowest": slowest,
                "is_met": mean >= target.mean and speeds[slowest] >= target.least,
            }
    return verdicts
