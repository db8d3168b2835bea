"""A workload's files, which are made once and kept, and the memory that all its sides share."""

import ctypes
import hashlib
import math
import pickle
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .layers import Layer
from .workloads import Workload

Array = NDArray[Any]

# Of the largest element of the result, which PyTorch computes in f64. A network with random weights amplifies rounding:
# PyTorch's own f32 is 2e-5 from that in ResNet-50.
TOLERANCE = 1e-4
NETWORK_TOLERANCE = 1e-3


def aligned_like(array: Array) -> Array:
    """On a cache line, as every side's own allocator would give."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def address(array: Array) -> ctypes.c_void_p:
    """It keeps the array alive."""
    return array.ctypes.data_as(ctypes.c_void_p)


def files_of(workload: Workload, cache: Path) -> Path:
    recipe = [Path(__file__).with_name(name).read_text() for name in ("models.py", "export.py")]
    key = hashlib.sha256(repr((workload.shape, workload.modules, workload.task, recipe)).encode()).hexdigest()[:16]
    folder = cache / "models" / f"{workload.name}-{key}"
    if not folder.exists():
        from .export import export

        draft = folder.with_suffix(".draft")
        draft.mkdir(parents=True, exist_ok=True)
        export(workload, draft)
        draft.rename(folder)
    return folder


class Problem:
    def __init__(self, workload: Workload, cache: Path) -> None:
        self.workload = workload
        self.tolerance = NETWORK_TOLERANCE if workload.is_network else TOLERANCE
        self.folder = files_of(workload, cache)
        self.model = self.folder / "model.onnx"
        self.inputs = [aligned_like(array) for array in np.load(self.folder / "inputs.npz").values()]
        self.expected = np.load(self.folder / "expected.npy")
        self.output = aligned_like(self.expected)
        self.operations = int((self.folder / "operations.txt").read_text())  # of its products and convolutions

    @cached_property
    def layers(self) -> list[Layer]:
        return list(pickle.loads((self.folder / "layers.pickle").read_bytes()))

    def error_of(self, result: Array) -> float:
        if result.shape != self.expected.shape or not result.flags.c_contiguous:
            return math.inf
        return float(np.abs(result - self.expected).max() / np.abs(self.expected).max())
