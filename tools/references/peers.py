"""Runs a case's function under PyTorch, Paddle or NumPy."""

import importlib
from collections import ChainMap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = Callable[..., Any]
Inputs = dict[str, Array]
Cotangents = dict[int, Array]  # by the result's place
Answer = tuple[Inputs, Cotangents]

# The parameters that the running function has overwritten, each with the tensor that gave its values.
_overwritten: list[tuple[Any, Any]] = []


class Numpy:
    name = "numpy"
    precision = "float64"

    def values(self, function: Function, inputs: Inputs, precision: str) -> list[Array]:
        with np.errstate(all="ignore"):
            results = function(**{key: floats_as(precision, array) for key, array in inputs.items()})
        return [np.asarray(result) for result in flattened(results)]

    def gradients(self, function: Function, inputs: Inputs, keys: list[str], cotangents: Cotangents) -> Answer:
        return {}, {}


class Framework:
    """PyTorch or Paddle."""

    def __init__(self, name: str, precision: str) -> None:
        self.name = name
        self.precision = precision
        self._module = importlib.import_module(name)
        if name == "torch":
            self._module.set_num_threads(1)

    def values(self, function: Function, inputs: Inputs, precision: str) -> list[Array]:
        tensors = self._start(inputs, precision)
        with self._module.no_grad():
            return [as_array(result) for result in flattened(function(**tensors))]

    def gradients(self, function: Function, inputs: Inputs, keys: list[str], cotangents: Cotangents) -> Answer:
        """The vector-Jacobian products that the peer has, and the cotangents of the results that it differentiates."""
        try:
            return self._backward(function, inputs, keys, cotangents)
        except RuntimeError as error:
            if "not differentiable" not in str(error) and "not implemented" not in str(error):
                raise
        parts = [self.gradients(function, inputs, [key], cotangents) for key in keys if len(keys) > 1]
        return dict(ChainMap(*(part[0] for part in parts))), dict(ChainMap(*(part[1] for part in parts)))

    def _backward(self, function: Function, inputs: Inputs, keys: list[str], cotangents: Cotangents) -> Answer:
        tensors = self._start(inputs, self.precision)
        for key in keys:
            tensors[key].requires_grad = True
        results = list(flattened(function(**tensors)))
        used = {place: dy for place, dy in cotangents.items() if getattr(results[place], "requires_grad", False)}
        # One at a time, since Paddle would add them in an order that changes from run to run.
        for place, dy in used.items():
            (results[place] * self._tensor(dy, self.precision)).sum().backward(retain_graph=True)
        for parameter, source in _overwritten:
            if source.requires_grad and parameter.grad is not None:
                source.backward(parameter.grad)
        return {key: as_array(tensors[key].grad) for key in keys if tensors[key].grad is not None}, used

    def _start(self, inputs: Inputs, precision: str) -> dict[str, Any]:
        _overwritten.clear()
        self._module.set_default_dtype(getattr(self._module, precision))
        self._module.manual_seed(0)
        return {key: self._tensor(array, precision) for key, array in inputs.items()}

    def _tensor(self, array: Array, precision: str) -> Any:
        return self._module.tensor(floats_as(precision, array))


Peer = Numpy | Framework


def overwrite(parameter: Any, source: Any) -> None:
    """Gives a layer's parameter or buffer these values, and later passes its gradient on to them."""
    if tuple(parameter.shape) != tuple(source.shape):
        raise ValueError(f"the parameter has the shape {tuple(parameter.shape)}, not {tuple(source.shape)}")
    (parameter.set_value if hasattr(parameter, "set_value") else parameter.data.copy_)(source.detach())
    _overwritten.append((parameter, source))


def floats_as(precision: str, array: Array) -> Array:
    """A copy, since a peer may write into its input."""
    return array.astype(precision if array.dtype.kind == "f" else array.dtype, order="C")


def as_array(result: Any) -> Array:
    return np.array(result.detach().numpy() if hasattr(result, "detach") else result)


def flattened(results: Any) -> Iterator[Any]:
    if isinstance(results, tuple | list):
        for result in results:
            yield from flattened(result)
    else:
        yield results
