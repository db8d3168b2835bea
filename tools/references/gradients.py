"""The vector-Jacobian products of a case: the peer's, or finite differences in f64 where it has none."""

from dataclasses import dataclass

import numpy as np

from references.peers import Array, Cotangents, Function, Inputs, Peer


@dataclass(frozen=True)
class Policy:
    constants: tuple[str, ...] | None = ()  # None stands for all inputs
    trusts_peer: bool = True
    keeps_specials: bool = False


@dataclass
class Products:
    inputs: Inputs  # those that differ from the case's own
    cotangents: Cotangents
    gradients: Inputs


def products_of(peer: Peer, function: Function, inputs: Inputs, results: list[Array], policy: Policy) -> Products:
    floats = [key for key, array in inputs.items() if array.dtype.kind == "f"]
    variables = [key for key in floats if policy.constants is not None and key not in policy.constants]
    cotangents = {place: draws(y.shape, place) for place, y in enumerate(results) if y.dtype.kind == "f"}
    if not variables or not cotangents:
        return Products({}, {}, {})

    specials = [key for key in floats if not policy.keeps_specials and not np.isfinite(inputs[key]).all()]
    changed = {key: np.where(np.isfinite(inputs[key]), inputs[key], draws(inputs[key].shape, 99)) for key in specials}
    inputs = inputs | changed
    gradients, used = peer.gradients(function, inputs, variables, cotangents) if policy.trusts_peer else ({}, {})
    cotangents = used or cotangents
    for key in variables:
        if key not in gradients:
            gradients[key] = differences(peer, function, inputs, key, cotangents)
        if gradients[key].size > 0 and not np.isfinite(gradients[key]).any():
            raise ValueError(f"no element of the gradient of {key} is finite, so it would check nothing")
    return Products(changed, cotangents, gradients)


def draws(shape: tuple[int, ...], seed: int) -> Array:
    """Numbers in (-1, 1), none of them zero, that every float type holds exactly."""
    return np.asarray((np.random.RandomState(seed).randint(-128, 128, shape) + 0.5) / 128)


def differences(peer: Peer, function: Function, inputs: Inputs, key: str, cotangents: Cotangents) -> Array:
    """Central differences, rounded to f32, which is as far as they can be trusted."""
    x = inputs[key].astype(np.float64)
    step = 2.0**-22 * (min(np.abs(x[np.isfinite(x)]).max(initial=0), 1) or 1)

    def results_at(index: tuple[int, ...], distance: float) -> list[Array]:
        moved = x.copy()
        moved[index] += distance
        return peer.values(function, inputs | {key: moved}, "float64")

    gradient = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        above, below = results_at(index, step), results_at(index, -step)
        for place, cotangent in cotangents.items():
            counts = np.isfinite(above[place])
            gradient[index] += (above[place][counts] - below[place][counts]) @ cotangent[counts] / (2 * step)
    return gradient.astype(np.float32)
