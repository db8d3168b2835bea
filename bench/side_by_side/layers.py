"""A workload as a list of layers, for the peers that read no model format. layer.hpp explains the fields."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

import numpy as np


class NotOffered(Exception):
    """A peer has no way to do the work."""


@dataclass
class Layer:
    kind: str
    source: int
    source_shape: list[int]
    shape: list[int]
    activation: str = "none"
    residual: int = 0
    groups: int = 1
    kernel: list[int] = field(default_factory=list)
    stride: list[int] = field(default_factory=list)
    padding: list[int] = field(default_factory=list)
    dilation: list[int] = field(default_factory=list)
    epsilon: float = 0
    weight: Any = None
    bias: Any = None


class NativeLayer(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_char_p) for name in ("kind", "activation")),
        *((name, ctypes.c_int64) for name in ("source", "is_last_reader", "residual", "rank")),
        *((name, ctypes.c_int64 * 5) for name in ("source_shape", "shape")),
        ("groups", ctypes.c_int64),
        *((name, ctypes.c_int64 * 3) for name in ("kernel", "stride", "padding", "dilation")),
        ("epsilon", ctypes.c_float),
        *((name, ctypes.POINTER(ctypes.c_float)) for name in ("weight", "bias")),
    ]


def to_native(layers: list[Layer]) -> ctypes.Array[NativeLayer]:
    """The array keeps alive what it points to."""
    natives = (NativeLayer * len(layers))()
    for position, (layer, native) in enumerate(zip(layers, natives, strict=True)):
        for name, value in vars(layer).items():
            if isinstance(value, np.ndarray):
                value = np.ctypeslib.as_ctypes(np.array(value, np.float32, order="C").ravel())
            setattr(
                native,
                name,
                value.encode() if isinstance(value, str) else tuple(value) if isinstance(value, list) else value,
            )
        native.rank = len(layer.shape)
        native.is_last_reader = all(
            layer.source not in (later.source, later.residual) for later in layers[position + 1 :]
        )
    return natives
