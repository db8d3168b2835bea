"""The cases of one family: inputs, and what a peer makes of them. tests/support/cases.hpp reads them."""

import json
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike

from references.gradients import Policy, products_of
from references.peers import Array as Array
from references.peers import Framework, Numpy, Peer, overwrite
from references.peers import Function as Function


class Cases:
    """A case's function takes its inputs by name, and returns a tensor or nested sequences of tensors.

    A case also has the gradient of each float input. For it, NaNs and infinities are replaced by ordinary numbers.
    """

    def __init__(self, family: str) -> None:
        # Unlike the newer generators, this one gives the same numbers in every version of NumPy.
        self._random = np.random.RandomState(zlib.crc32(family.encode()))
        self._cases: dict[str, dict[str, Any]] = {}
        self._keys: dict[tuple[str, tuple[int, ...], bytes], str] = {}
        self._tensors: dict[str, Array] = {}
        self._policy = Policy()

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
        self._add(Framework("torch", "float64"), name, function, inputs)

    def paddle(self, name: str, function: Function, /, **inputs: ArrayLike) -> None:
        """The case "paddle/NAME", computed in f32, since Paddle rounds most options to f32 whatever the tensors are."""
        self._add(Framework("paddle", "float32"), name, function, inputs)

    def numpy(self, name: str, function: Function, /, **inputs: ArrayLike) -> None:
        """The case "numpy/NAME", from a formula computed in f64."""
        self._add(Numpy(), name, function, inputs)

    def no_gradients(self, reason: str, /, *inputs: str) -> AbstractContextManager[None]:
        """The cases in this block have no gradient for these inputs, or for any if none is named."""
        return self._under(replace(self._policy, constants=inputs or None))

    def by_differences(self, reason: str, /) -> AbstractContextManager[None]:
        """The cases in this block take finite differences, although the peer has a gradient."""
        return self._under(replace(self._policy, trusts_peer=False))

    def keeping_specials(self) -> AbstractContextManager[None]:
        """The cases in this block take their gradients at the NaNs and infinities, as masks and padding need."""
        return self._under(replace(self._policy, keeps_specials=True))

    def serialize(self) -> bytes:
        # One entry, since the order of several is not the same from run to run.
        return bytes(safetensors.numpy.save(self._tensors, {"cases": json.dumps(self._cases, separators=(",", ":"))}))

    @contextmanager
    def _under(self, policy: Policy) -> Iterator[None]:
        before, self._policy = self._policy, policy
        yield
        self._policy = before

    def _add(self, peer: Peer, name: str, function: Function, inputs: dict[str, ArrayLike]) -> None:
        name = f"{peer.name}/{name}"
        if name in self._cases:
            raise ValueError(f"there are two cases named {name}")
        arrays = {key: np.asarray(value) for key, value in inputs.items()}
        results = peer.values(function, arrays, peer.precision)
        products = products_of(peer, function, arrays, results, self._policy)
        self._cases[name] = {"inputs": self._store_exactly(arrays), "results": [self._store(y) for y in results]}
        if products.gradients:
            self._cases[name]["backward"] = {
                "inputs": self._store_exactly(products.inputs),
                "cotangents": self._store_exactly(products.cotangents),
                "gradients": {key: self._store(gradient) for key, gradient in products.gradients.items()},
            }

    def _store_exactly(self, arrays: dict[Any, Array]) -> dict[Any, str]:
        return {key: self._store(narrowed(array)) for key, array in arrays.items()}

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
        overwrite(getattr(layer, name), value)
    return layer


def narrowed(array: Array) -> Array:
    """In the smallest type that loses nothing."""
    for dtype in {"f": (np.float16, np.float32), "i": (np.int8, np.int32)}.get(array.dtype.kind, ()):
        with np.errstate(over="ignore"):
            if np.array_equal(array.astype(dtype), array, equal_nan=True):
                return array.astype(dtype)
    return array
