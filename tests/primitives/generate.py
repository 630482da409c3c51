#!/usr/bin/env python3
"""Write values.json: expressions in x, with their value and two derivatives by mpmath.

usage: generate.py > values.json
"""

import json
from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.dps = 450
LINE = [-30, -3.7, -0.4, 1e-9, 0.6, 2.5, 30]
TAILS = [-700, *LINE, 700]
POSITIVE = [1e-40, 1e-5, 0.3, 1, 2.5, 9.99, 10, 170.5, 1e12]
UNIT = [1e-30, 0.01, 0.4, 0.75, 1 - 2**-30]


def expit(x: Any) -> Any:
    return 1 / (1 + mp.exp(-x))


def quantile(p: Any) -> Any:
    return mp.sqrt(2) * mp.erfinv(2 * p - 1)


CASES: list[tuple[str, Callable[[Any], Any], list[float]]] = [
    ("exp(x)", mp.exp, TAILS),
    ("log(x)", mp.log, POSITIVE),
    ("log1p(x)", mp.log1p, [-0.999, -1e-12, *POSITIVE]),
    ("expm1(x)", mp.expm1, TAILS),
    ("sqrt(x)", mp.sqrt, POSITIVE),
    ("abs(x)", abs, LINE),
    ("sign(x)", mp.sign, LINE),
    ("min(x, 1) + max(x^2, 2)", lambda x: min(x, 1) + max(x**2, 2), LINE),
    ("if(x < 0, x^3, log(x))", lambda x: x**3 if x < 0 else mp.log(x), LINE),
    ("x^1.5", lambda x: x**1.5, POSITIVE),
    ("x^-2", lambda x: x**-2, LINE),
    ("2^x", lambda x: 2**x, TAILS),
    ("sin(x)", mp.sin, LINE),
    ("cos(x)", mp.cos, LINE),
    ("tan(x)", mp.tan, LINE),
    ("atan(x)", mp.atan, TAILS),
    ("sinh(x)", mp.sinh, TAILS),
    ("cosh(x)", mp.cosh, TAILS),
    ("tanh(x)", mp.tanh, [-800, *LINE, 800]),
    ("expit(x)", expit, TAILS),
    ("logit(x)", lambda x: mp.log(x / (1 - x)), UNIT),
    ("softplus(x)", lambda x: mp.log1p(mp.exp(x)), TAILS),
    ("lgamma(x)", lambda x: mp.re(mp.loggamma(x)), [-2.3, *POSITIVE]),
    ("digamma(x)", mp.digamma, [-2.3, *POSITIVE]),
    ("trigamma(x)", lambda x: mp.psi(1, x), POSITIVE),
    ("erf(x)", mp.erf, [-8, -0.4, 1e-9, 2.5, 20]),
    ("normal_pdf(x)", mp.npdf, LINE),
    ("normal_cdf(x)", mp.ncdf, [-37, *LINE]),
    ("normal_quantile(x)", quantile, UNIT),
    ("log(normal_cdf(x))", lambda x: mp.log(mp.ncdf(x)), [-40, *LINE]),
    ("log(1 - normal_cdf(x))", lambda x: mp.log(mp.ncdf(-x)), [*LINE, 40]),
    ("log(1 - expit(x))", lambda x: mp.log(expit(-x)), [*TAILS, 50]),
    ("log(1 + exp(x))", lambda x: mp.log1p(mp.exp(x)), [*TAILS, 800]),
    (
        "log(0.25*normal_pdf(x) + 0.75*normal_pdf(x - 2))",
        lambda x: mp.log(0.25 * mp.npdf(x) + 0.75 * mp.npdf(x - 2)),
        [-60, 0.6, 60],
    ),
]


def row(function: Callable[[Any], Any], x: float) -> list[float]:
    step = mp.mpf(x) * mp.mpf(10) ** -30
    below, at, above = (function(mp.mpf(x) + k * step) for k in (-1, 0, 1))
    slopes = (above - below) / (2 * step), (above - 2 * at + below) / step**2
    return [x, float(at), *map(float, slopes)]


print("{")
lines = [f"{json.dumps(text)}: {json.dumps([row(f, x) for x in xs])}" for text, f, xs in CASES]
print(",\n".join(lines), "}", sep="\n")
