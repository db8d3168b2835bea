"""Derives the constants of the transcendental functions. Needs mpmath.

Prints the header to standard output and each fit's error to standard error:

    python tools/fit_polynomials.py | clang-format-19 > include/smelt/ir/math/coefficients.hpp
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from mpmath import mp

Real = Any  # mpmath has no type stubs
Function = Callable[[Real], Real]

mp.prec = 300
PRECISIONS = (24, 53)
GRID_POINTS = 1000
TWO_OVER_PI_WORDS = 37


@dataclass(frozen=True)
class Fit:
    """A polynomial that stands for `target`. Its error times `weight` is the relative error of the final result."""

    name: str
    comment: str
    target: Function
    weight: Function
    low: float
    high: tuple[float, ...]  # for f32, and for f64 if it has a polynomial too
    degree: tuple[int, ...]


def scaled_normal_tail(u: Real) -> Real:
    s = 3 * u / (1 - u)
    return mp.ncdf(-s) * mp.exp(s * s / 2) * (s + 3)


def mills_factor(t: Real) -> Real:
    s = 1 / t - 4
    return mp.ncdf(-s) * mp.exp(s * s / 2)


# The intervals allow for a reduction that rounds its quotient the wrong way.
FITS = (
    Fit(
        name="exp",
        comment="exp(r) = 1 + r + r^2 P(r) for |r| <= log(2) / 2.",
        target=lambda r: (mp.expm1(r) - r) / r**2,
        weight=lambda r: abs(r**2 / mp.expm1(r)),
        low=-0.347,
        high=(0.347, 0.347),
        degree=(4, 10),
    ),
    Fit(
        name="erf",
        comment="erfc(x) = exp(x P(x) - x) from zero to where erf(x) rounds to one.",
        target=lambda x: mp.log(mp.erfc(x)) / x + 1,
        # The floor keeps the fit close where erfc hardly counts, so that erf does reach one.
        weight=lambda x: x * max(mp.erfc(x), mp.erfc(x) ** 0.9 / 4) / mp.erf(x),
        low=0,
        high=(4, 6),
        degree=(8, 23),
    ),
    Fit(
        name="gaussian",
        comment="exp(-r / 2) = 1 + r P(r) for |r| <= log(2).",
        target=lambda r: mp.expm1(-r / 2) / r,
        weight=lambda r: abs(r) * mp.exp(r / 2),
        low=-0.694,
        high=(0.694, 0.694),
        degree=(4, 10),
    ),
    Fit(
        name="normal_tail",
        comment="The normal tail past s is exp(-s^2 / 2) (3/2 + u P(u)) / (s + 3) for u = s / (s + 3).",
        target=lambda u: (scaled_normal_tail(u) - 1.5) / u,
        weight=lambda u: u / scaled_normal_tail(u),
        low=0,
        high=(0.816, 0.9263),
        degree=(7, 23),
    ),
    Fit(
        name="quick_tail",
        comment="Roughly, the normal tail past s is exp(-s^2 / 2) t P(t) for t = 1 / (s + 4).",
        target=lambda t: mills_factor(t) / t,
        # Far out, rounding the exponent uses up most of the error that is allowed.
        weight=lambda t: t / mills_factor(t) * max(1, (1 / t - 4) ** 2 / 50),
        low=0.0578,
        high=(0.25,),
        degree=(6,),
    ),
    Fit(
        name="f16_tail",
        comment="It is also 2^(s P(s) - 1), as far as s times it shows in an f16. Beyond, that exponent keeps falling.",
        target=lambda s: (mp.log(mp.ncdf(-s), 2) + 1) / s,
        # Below 2^-14 an f16 is subnormal, so its error is absolute.
        weight=lambda s: s * mp.ln2 * min(1, max(s, 1) * mp.ncdf(-s) * 2**14),
        low=0,
        high=(6,),
        degree=(6,),
    ),
    Fit(
        name="log",
        comment="log(1 + f) = f + f^2 P(f) for 1 + f in [sqrt(1/2), sqrt(2)].",
        target=lambda f: (mp.log1p(f) - f) / f**2,
        weight=lambda f: abs(f**2 / mp.log1p(f)),
        low=-0.2929,
        high=(0.4143, 0.4143),
        degree=(7, 19),
    ),
    Fit(
        name="atanh",
        comment="2 atanh(s) = s (2 + 2/3 z + z^2 P(z)) for z = s^2 and |s| <= 3 - sqrt(8).",
        target=lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2 - 2 * z / 3) / z**2,
        weight=lambda z: z**2 / 2,
        low=0,
        high=(0.02944, 0.02944),
        degree=(2, 6),
    ),
    Fit(
        name="sin",
        comment="sin(r) = r + r z P(z) for z = r^2 and |r| <= pi / 4.",
        target=lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
        weight=lambda z: z / mp.sinc(mp.sqrt(z)),
        low=0,
        high=(0.64, 0.618),
        degree=(2, 5),
    ),
    Fit(
        name="cos",
        comment="cos(r) = 1 + z P(z), likewise.",
        target=lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        weight=lambda z: z / mp.cos(mp.sqrt(z)),
        low=0,
        high=(0.64, 0.618),
        degree=(3, 6),
    ),
)


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    """The positions of `count` successive peaks of alternating sign, the highest among them."""
    runs = groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(fit: Fit, high: float, degree: int) -> tuple[list[Real], Real]:
    """The minimax coefficients on a Chebyshev grid, highest power first, and their weighted error."""
    middle, radius = mp.mpf(high + fit.low) / 2, mp.mpf(high - fit.low) / 2
    grid = [middle - radius * mp.cospi(mp.mpf(i + 0.5) / GRID_POINTS) for i in range(GRID_POINTS)]
    targets = [fit.target(x) for x in grid]
    weights = [fit.weight(x) for x in grid]
    count = degree + 2
    peaks = [(3 * i + 1) * GRID_POINTS // (3 * count) for i in range(count)]
    while True:
        rows = [
            [grid[i] ** (degree - k) for k in range(degree + 1)] + [(-1) ** n / weights[i]] for n, i in enumerate(peaks)
        ]
        *coefficients, level = mp.lu_solve(rows, [targets[i] for i in peaks])
        errors = [(mp.polyval(coefficients, x) - y) * w for x, y, w in zip(grid, targets, weights, strict=True)]
        worst = max(map(abs, errors))
        if worst < 1.001 * abs(level):
            return coefficients, worst
        peaks = alternating_peaks(errors, count)


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def pieces(value: Real, widths: list[int]) -> list[Real]:
    """Numbers of the given widths in bits whose sum is close to `value`."""
    result: list[Real] = []
    for bits in widths:
        result.append(rounded(value - sum(result), bits))
    return result


def declare(name: str, comment: str, single: list[Real], double: list[Real]) -> None:
    f32 = ", ".join(f"{float(rounded(value, 24)):.9g}F" for value in single)
    f64 = ", ".join(repr(float(value)) for value in double)
    print(f"/// {comment}\ninline constexpr Constants {name}{{\n{{{f32}}},\n{{{f64}}},\n}};\n")


def main() -> None:
    print("// Written by tools/fit_polynomials.py. Polynomials have their highest power first.")
    print("#pragma once\n\n#include <cstdint>\n#include <initializer_list>\n\nnamespace smelt::ir::math {\n")
    print("struct Constants {\nstd::initializer_list<double> f32;\nstd::initializer_list<double> f64;\n};\n")

    for fit in FITS:
        polynomials: dict[int, list[Real]] = {bits: [] for bits in PRECISIONS}
        for bits, high, degree in zip(PRECISIONS, fit.high, fit.degree, strict=False):
            coefficients, error = remez(fit, high, degree)
            print(f"{fit.name}, {bits} bits: within {float(error * 2**bits):.2g} ULP", file=sys.stderr)
            polynomials[bits] = coefficients
        declare(f"{fit.name}_polynomial", fit.comment, *polynomials.values())

    for name, comment, value, single, double in (
        ("ln2", "The first piece is short, so that its product with an exponent is exact.", mp.ln2, [16, 24], [42, 53]),
        ("two_thirds", "2/3 to twice the precision.", mp.mpf(2) / 3, [24] * 2, [53] * 2),
        ("half_pi", "pi / 2 to three times the precision.", mp.pi / 2, [24] * 3, [53] * 3),
    ):
        declare(f"{name}_pieces", comment, pieces(value, single), pieces(value, double))

    with mp.workprec(32 * TWO_OVER_PI_WORDS + 64):
        words = [0, 0] + [int(mp.ldexp(2 / mp.pi, 32 * (i + 1))) % 2**32 for i in range(TWO_OVER_PI_WORDS)]
    print("/// The bits of 2 / pi, from 64 places before the point.")
    print(f"inline constexpr std::uint32_t two_over_pi_words[] = {{{', '.join(f'0x{word:08X}' for word in words)}}};\n")
    print("}  // namespace smelt::ir::math")


if __name__ == "__main__":
    main()
