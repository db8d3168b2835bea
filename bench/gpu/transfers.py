"""The speed of copies between the host and the GPU, through Smelt's `to` and through PyTorch's."""

import ctypes
import statistics
import time

from library import Smelt

MEBIBYTES = (1, 64)
# For each of the 16 figures.
BUDGET_SECONDS = 0.04


def torch_rates(size: int) -> dict[str, float]:
    """The same four copies as in transfers.cpp, each into a new tensor."""
    import torch

    device = torch.ones(size, dtype=torch.uint8, device="cuda")
    pageable = device.cpu()
    stream = torch.cuda.current_stream()

    def rate(source: torch.Tensor, target: str, non_blocking: bool) -> float:
        def seconds_of_copy() -> float:
            start = time.perf_counter()
            source.to(target, non_blocking=non_blocking)
            if non_blocking:
                stream.synchronize()
            return time.perf_counter() - start

        seconds_of_copy()
        seconds = [seconds_of_copy()]
        deadline = time.perf_counter() + BUDGET_SECONDS
        while time.perf_counter() < deadline:
            seconds.append(seconds_of_copy())
        return 1e-9 * size / statistics.median(seconds)

    return {
        "upload_pageable": rate(pageable, "cuda", False),
        "upload_pinned": rate(pageable.pin_memory(), "cuda", True),
        "download_pageable": rate(device, "cpu", False),
        "download_pinned": rate(device, "cpu", True),
    }


def measure(smelt: Smelt, with_torch: bool) -> dict[str, float]:
    """GB/s, under names such as "smelt_upload_pinned_64MiB". `with_torch` needs a PyTorch that sees the GPU."""
    figures: dict[str, float] = {}
    for mebibytes in MEBIBYTES:
        size = mebibytes << 20
        arguments = ctypes.c_int64(size), ctypes.c_double(BUDGET_SECONDS), smelt.driver.stream
        sides = {"smelt": smelt.call("time_transfers", *arguments)}
        if with_torch:
            sides["torch"] = torch_rates(size)
        for side, rates in sides.items():
            figures |= {f"{side}_{name}_{mebibytes}MiB": float(rate) for name, rate in rates.items()}
    return figures
