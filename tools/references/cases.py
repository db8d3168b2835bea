"""The cases of one family: inputs, and what a peer makes of them. tests/support/cases.hpp reads them."""

import json
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Function = Callable[..., Any]


class Cases:
    """A case's function takes its inputs by name, and returns a tensor or nested sequences of tensors."""

    def __init__(self, family: str) -> None:
        # Unlike the newer generators, this one gives the same numbers in every version of NumPy.
        self._random = np.random.RandomState(zlib.crc32(family.encode()))
        self._cases: dict[str, dict[str, Any]] = {}
        self._keys: dict[tuple[str, tuple[int, ...], bytes], str] = {}
        self._tensors: dict[str, Array] = {}

    def __len__(self) -> int:
        return len(self._cases)

    def reals(self, *shape: int, low: float = -2, high: float = 2) -> Array:
        """Uniform numbers that f64, f32, f16 and bf16 all hold exactly."""
        return exact(self._random.uniform(low, high, shape))

    def distinct(self, *shape: int) -> Array:
        """The same without ties, for operators that return a position. There may be 2,048 at most."""
        count = int(np.prod(shape))
        magnitudes = np.array([(128 + step) * 2.0**power for power in range(-13, -5) for step in range(128)])
        return self._random.permutation(np.concatenate([-magnitudes, magnitudes]))[:count].reshape(shape)

    def specials(self, *shape: int, low: float = -2, high: float = 2) -> Array:
        """Reals, with a NaN, both infinities and a zero at random places."""
        values = self.reals(*shape, low=low, high=high)
        values.flat[self._random.permutation(values.size)[:4]] = [np.nan, np.inf, -np.inf, 0]
        return values

    def integers(self, *shape: int, low: int = 0, high: int) -> Array:
        """From `low` up to, but not including, `high`."""
        return np.asarray(self._random.randint(low, high, shape), np.int64)

    def booleans(self, *shape: int) -> Array:
        return np.asarray(self.integers(*shape, high=2) == 1)

    def torch(self, name: str, function: Function, /, **inputs: ArrayLike) -> None:
        """The case "torch/NAME", computed in f64."""
        import torch

        torch.set_default_dtype(torch.float64)
        torch.set_num_threads(1)
        torch.manual_seed(0)
        with torch.no_grad():
            self._add(f"torch/{name}", function, inputs, lambda x: torch.from_numpy(floats_as(np.float64, x)))

    def paddle(self, name: str, function: Function, /, **inputs: ArrayLike) -> None:
        """The case "paddle/NAME", computed in f32, since Paddle rounds most options to f32 whatever the tensors are."""
        import paddle

        paddle.seed(0)
        with paddle.no_grad():
            self._add(f"paddle/{name}", function, inputs, lambda x: paddle.to_tensor(floats_as(np.float32, x)))

    def numpy(self, name: str, function: Function, /, **inputs: ArrayLike) -> None:
        """The case "numpy/NAME", from a formula computed in f64."""
        with np.errstate(all="ignore"):
            self._add(f"numpy/{name}", function, inputs, lambda x: floats_as(np.float64, x))

    def serialize(self) -> bytes:
        # One entry, since the order of several is not the same from run to run.
        return bytes(safetensors.numpy.save(self._tensors, {"cases": json.dumps(self._cases, separators=(",", ":"))}))

    def _add(self, name: str, function: Function, inputs: dict[str, ArrayLike], convert: Function) -> None:
        if name in self._cases:
            raise ValueError(f"there are two cases named {name}")
        arrays = {key: np.asarray(value) for key, value in inputs.items()}
        results = function(**{key: convert(array) for key, array in arrays.items()})
        self._cases[name] = {
            "inputs": {key: self._store(narrowed(array)) for key, array in arrays.items()},
            "results": [self._store(result) for result in flattened(results)],
        }

    def _store(self, array: Array) -> str:
        """Equal tensors are stored once."""
        key = self._keys.setdefault((array.dtype.str, array.shape, array.tobytes()), str(len(self._keys)))
        self._tensors[key] = array.copy(order="C")
        return key


def exact(values: ArrayLike) -> Array:
    """Rounded to the 8 significant bits of bf16, and to the smallest step of f16."""
    fraction, exponent = np.frexp(np.asarray(values, np.float64))
    return np.asarray(np.round(np.ldexp(np.round(fraction * 256), exponent + 16)) / 2**24)


def with_weights(layer: Any, /, **weights: Any) -> Any:
    """A layer of PyTorch or Paddle, after these of its parameters and buffers have been overwritten."""
    for name, value in weights.items():
        target = getattr(layer, name)
        if tuple(target.shape) != tuple(value.shape):
            raise ValueError(f"{name} has the shape {tuple(target.shape)}, not {tuple(value.shape)}")
        (target.set_value if hasattr(target, "set_value") else target.copy_)(value)
    return layer


def floats_as(dtype: type[np.floating[Any]], array: Array) -> Array:
    """A copy, since a peer may write into its input."""
    return array.astype(dtype if array.dtype.kind == "f" else array.dtype, order="C")


def narrowed(array: Array) -> Array:
    """In the smallest type that loses nothing."""
    for dtype in {"f": (np.float16, np.float32), "i": (np.int8, np.int32)}.get(array.dtype.kind, ()):
        with np.errstate(over="ignore"):
            if np.array_equal(array.astype(dtype), array, equal_nan=True):
                return array.astype(dtype)
    return array


def flattened(results: Any) -> Iterator[Array]:
    if isinstance(results, tuple | list):
        for result in results:
            yield from flattened(result)
    else:
        yield np.asarray(results.detach().numpy() if hasattr(results, "detach") else results)
