"""The times of one workload, and what follows from them."""

from dataclasses import dataclass, field

from .workloads import PRECISIONS, Workload

TITLES = {
    "exact": "Smelt exact",
    "fast": "Smelt fast",
    "ort": "ONNX Runtime",
    "openvino": "OpenVINO",
    "eager": "PyTorch eager",
    "channels-last": "PyTorch channels-last",
    "frozen": "PyTorch frozen",
    "compile": "torch.compile",
    "onednn": "oneDNN",
    "eigen": "Eigen",
    "copy": "Copy",
}
PEER_NAMES = [name for name in TITLES if name not in (*PRECISIONS, "copy")]


def side_of(form: str) -> str:
    return form.partition(":")[0]


def fastest_forms(seconds: dict[str, float]) -> dict[str, float]:
    """From times such as those of "copy:memcpy" and "copy:loop", that of "copy"."""
    return {
        side: min(time for form, time in seconds.items() if side_of(form) == side) for side in map(side_of, seconds)
    }


@dataclass
class Result:
    workload: Workload
    seconds: dict[str, float]  # by side
    seconds_at_peak: float = 0  # for its products alone, at the machine's peak rate of multiply-adds

    @property
    def rival(self) -> str | None:
        rivals = ["copy"] if self.workload.rival == "copy" else PEER_NAMES
        return min(filter(self.seconds.__contains__, rivals), key=self.seconds.__getitem__, default=None)

    @property
    def speedups(self) -> dict[str, float]:
        """By precision; none without a rival."""
        rival = self.rival
        return {name: self.seconds[rival] / self.seconds[name] for name in self.workload.precisions} if rival else {}


@dataclass
class LowPrecisionResult(Result):
    """Smelt's sides are "narrow", and "exact" for the same network in f32."""

    errors: dict[str, float] = field(default_factory=dict)  # by side

    @property
    def is_met(self) -> bool:
        """At bf16, speed counts only with an error no larger than the rival's."""
        is_accurate = self.workload.narrowing != "bf16" or self.errors["narrow"] <= self.errors[self.rival or "narrow"]
        return is_accurate and self.speedups["narrow"] >= self.workload.target
