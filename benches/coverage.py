#!/usr/bin/env python3
"""Simulate default fits of semiparametric models, and print the table of docs/semiparametric-fit.md.

usage: benches/coverage.py [DESIGN ...] [--binary PATH] [--replicates N] [--peer-replicates N]

Each replicate is drawn from its own seed, so DoubleML with LightGBM sees the first few of the
samples that orthoscore does. It needs numpy, and for the peer doubleml and lightgbm.
"""

import argparse
import json
import subprocess
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
COVARIATES = 6
# The rows over which a bound's expectation is averaged.
BOUND_ROWS = 2_000_000

Array = np.ndarray[Any, Any]
Rng = np.random.Generator
Shape = Callable[[Array], tuple[Array, Array]]


class Sample(NamedTuple):
    columns: dict[str, Array]
    # The efficient score of the last target in each row, at the truth.
    score: Array


class Design(NamedTuple):
    title: str
    model: str
    rows: int
    truth: float
    draw: Callable[[Rng, int], Sample]
    peer: str | None = None


def expit(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def smooth(x: Array) -> tuple[Array, Array]:
    return np.tanh(x[0]) + np.cos(x[1]) + x[2] / 4, np.sin(x[0]) + x[
        1
    ] ** 2 / 2 + expit(2 * x[2])


def stepped(x: Array) -> tuple[Array, Array]:
    a, b, c = 1.0 * (x[0] > 0.3), 1.0 * (x[1] > -0.5), 1.0 * (x[2] > 1)
    return a - b / 2 + c / 2, a + b - c + (x[3] > 0) / 2


def interacting(x: Array) -> tuple[Array, Array]:
    shared = x[0] * x[1]
    return shared / 2 + np.tanh(x[2]) * x[3] / 2, shared + np.sin(x[2]) * x[3] + x[
        4
    ] / 2


def mixed(x: Array) -> tuple[Array, Array]:
    step = 1.0 * (x[0] > 0.5)
    return step + np.sin(x[1]) + x[2] / 2, step + x[1] * x[2] / 2 + np.abs(x[1]) + x[2]


def covariates(rng: Rng, n: int) -> tuple[Array, dict[str, Array]]:
    """Standard normals with correlation 0.2."""
    x = 0.8**0.5 * rng.standard_normal(
        (COVARIATES, n)
    ) + 0.2**0.5 * rng.standard_normal(n)
    return x, {f"x{j + 1}": column for j, column in enumerate(x)}


def normal(rng: Rng, n: int) -> Array:
    return rng.standard_normal(n)


def skewed(rng: Rng, n: int) -> Array:
    return (rng.gamma(2, size=n) - 2) / 2**0.5


def bimodal(rng: Rng, n: int) -> Array:
    return np.asarray(rng.choice([-2.0, 2.0], n) + rng.standard_normal(n))


def partially_linear(
    shape: Shape, errors: Callable[[Rng, int], Array] = normal, unequal: bool = False
) -> Callable[[Rng, int], Sample]:
    def draw(rng: Rng, n: int) -> Sample:
        x, columns = covariates(rng, n)
        (m, g), v = shape(x), rng.standard_normal(n)
        sd = 0.5 + 1.5 * expit(2 * x[0]) if unequal else np.ones(n)
        error = sd * errors(rng, n)
        columns |= {"d": m + v, "y": (m + v) / 2 + g + error}
        return Sample(columns, v * error / (sd**2 * np.var(error / sd)))

    return draw


def instrumented(rng: Rng, n: int) -> Sample:
    x, columns = covariates(rng, n)
    (m, g), (w, hidden, u, v) = smooth(x), rng.standard_normal((4, n))
    z, error = m / 2 + w, (hidden + u) / 2**0.5
    d = z + m / 2 + (hidden + v) / 2**0.5
    return Sample(columns | {"z": z, "d": d, "y": d / 2 + g + error}, w * error)


def logistic(rng: Rng, n: int) -> Sample:
    x, columns = covariates(rng, n)
    m, g = smooth(x)
    d = 1.0 * (rng.random(n) < expit(m - 0.5))
    chances = [expit(arm / 2 + g - 1.25) for arm in (0, 1)]
    weights = [
        p * (1 - p) * share
        for p, share in zip(chances, (expit(0.5 - m), expit(m - 0.5)))
    ]
    chance = np.where(d == 1, chances[1], chances[0])
    y = 1.0 * (rng.random(n) < chance)
    return Sample(
        columns | {"d": d, "y": y}, (d - weights[1] / sum(weights)) * (y - chance)
    )


def treatment(shape: Shape) -> Callable[[Rng, int], Sample]:
    def draw(rng: Rng, n: int) -> Sample:
        x, columns = covariates(rng, n)
        (m, g), error = shape(x), rng.standard_normal(n)
        chance = expit(m - 0.4)
        d = 1.0 * (rng.random(n) < chance)
        influence = x[1] / 2 + (d / chance - (1 - d) / (1 - chance)) * error
        columns |= {"d": d, "y": g + d * (0.5 + x[1] / 2) + error}
        return Sample(columns, influence / np.var(influence))

    return draw


def missing(rng: Rng, n: int) -> Sample:
    x, columns = covariates(rng, n)
    chance, mean = expit(smooth(x)[0]), np.sin(x[0]) + x[1] ** 2 / 2
    seen, error = 1.0 * (rng.random(n) < chance), skewed(rng, n)
    influence = mean - 0.5 + seen * error / chance
    columns |= {"seen": seen, "y": np.where(seen == 1, mean + error, np.nan)}
    return Sample(columns, influence / np.var(influence))


def regression(rng: Rng, n: int) -> Sample:
    x = rng.uniform(0, 2, n)
    sd = 0.25 + x
    error = sd * rng.standard_normal(n)
    centre = np.mean(x / sd**2) / np.mean(1 / sd**2)
    return Sample(
        {"x1": np.ones(n), "x2": x, "y": 1 + x / 2 + error},
        (x - centre) * error / sd**2,
    )


def stein_bimodal(rng: Rng, n: int) -> Sample:
    u = bimodal(rng, n)
    return Sample({"y": 0.5 + u}, u - 2 * np.tanh(2 * u))


def stein_heavy(rng: Rng, n: int) -> Sample:
    u = rng.standard_t(3, n)
    return Sample({"y": 0.5 + u}, 4 * u / (3 + u**2))


def adaptive(rng: Rng, n: int) -> Sample:
    x, u = rng.standard_normal(n), rng.gumbel(size=n)
    return Sample({"x": x, "y": 3 + x / 2 + u}, x * (1 - np.exp(-u)))


def mismeasured(rng: Rng, n: int) -> Sample:
    z = rng.normal(1, 1, n)
    x, y = z + rng.standard_normal(n) / 2, 1 + 2 * z + rng.standard_normal(n)
    # E[z | x, y] - 1, and the residual over its variance.
    return Sample(
        {"x": x, "y": y}, (4 * (x - 1) + 2 * (y - 3)) / 9 * (y - 1 - 2 * x) / 2
    )


PLR, ATE = "partially_linear", "average_treatment_effect"
DESIGNS = {
    "smooth": Design(
        "Partially linear, smooth", PLR, 2000, 0.5, partially_linear(smooth), "plr"
    ),
    "stepped": Design("Stepped", PLR, 2000, 0.5, partially_linear(stepped), "plr"),
    "interacting": Design(
        "Interacting", PLR, 2000, 0.5, partially_linear(interacting), "plr"
    ),
    "mixed": Design(
        "Steps, kinks and curves", PLR, 2000, 0.5, partially_linear(mixed), "plr"
    ),
    "skewed": Design(
        "Smooth, skewed errors", PLR, 1000, 0.5, partially_linear(smooth, skewed), "plr"
    ),
    "unequal": Design(
        "Smooth, unequal variance",
        PLR,
        2000,
        0.5,
        partially_linear(smooth, unequal=True),
        "plr",
    ),
    "iv": Design(
        "Partially linear IV", "partially_linear_iv", 1000, 0.5, instrumented, "pliv"
    ),
    "logistic": Design(
        "Partially linear logistic", "partially_linear_logistic", 2000, 0.5, logistic
    ),
    "ate": Design("Treatment effect, smooth", ATE, 2000, 0.5, treatment(smooth), "irm"),
    "ate-stepped": Design(
        "Treatment effect, stepped", ATE, 2000, 0.5, treatment(stepped), "irm"
    ),
    "missing": Design("Missing outcome, skewed", "missing_outcome", 1000, 0.5, missing),
    "regression": Design(
        "Linear, unequal variance", "linear_regression", 1000, 0.5, regression
    ),
    "bimodal": Design("Stein, bimodal", "stein", 1000, 0.5, stein_bimodal),
    "heavy": Design("Stein, Student's t(3)", "stein", 1000, 0.5, stein_heavy),
    "adaptive": Design(
        "Adaptive regression, Gumbel", "adaptive_regression", 1000, 0.5, adaptive
    ),
    "mismeasured": Design(
        "Errors in variables", "errors_in_variables", 1000, 2.0, mismeasured
    ),
}


def replicate(design: Design, seed: int) -> dict[str, Array]:
    return design.draw(np.random.default_rng(seed), design.rows).columns


def fit(binary: str, design: Design, seed: int) -> tuple[float, float]:
    """The last target's estimate and standard error, or NaN for a refusal."""
    columns = replicate(design, seed)
    line = ",".join(["%.6g"] * len(columns)) + "\n"
    cells = np.column_stack(list(columns.values())).ravel().tolist()
    text = (
        ",".join(columns)
        + "\n"
        + (line * design.rows % tuple(cells)).replace("nan", "")
    )
    command = [binary, "fit", design.model, "-", "--format", "json", "--threads", "1"]
    done = subprocess.run(
        command, input=text, capture_output=True, text=True, check=False
    )
    if done.returncode == 3:
        return np.nan, np.nan
    done.check_returncode()
    last = [p for p in json.loads(done.stdout)["parameters"] if p["role"] == "target"][
        -1
    ]
    return last["estimate"], last["std_error"]


def peer_fit(design: Design, seed: int) -> tuple[float, float]:
    import doubleml
    from lightgbm import LGBMClassifier, LGBMRegressor

    columns = replicate(design, seed)
    x = np.column_stack([columns[f"x{j + 1}"] for j in range(COVARIATES)])
    table = doubleml.DoubleMLData.from_arrays(
        x, columns["y"], columns["d"], columns.get("z")
    )
    trees = LGBMRegressor(n_jobs=1, verbose=-1)
    np.random.seed(seed)  # DoubleML draws its folds from the global generator
    if design.peer == "irm":
        model: Any = doubleml.DoubleMLIRM(
            table, trees, LGBMClassifier(n_jobs=1, verbose=-1)
        )
    elif design.peer == "pliv":
        model = doubleml.DoubleMLPLIV(table, trees, trees, trees)
    else:
        model = doubleml.DoubleMLPLR(table, trees, trees)
    with warnings.catch_warnings(action="ignore"):
        model.fit()
    return model.coef[0], model.se[0]


def summary(design: Design, fits: list[tuple[float, float]], bound: float) -> list[str]:
    """Coverage and mean squared error over the bound, each with its Monte Carlo error."""
    estimates, errors = np.array([own for own in fits if np.isfinite(own[0])]).T
    gaps, root = estimates - design.truth, len(estimates) ** 0.5
    covered, ratios = 100.0 * (np.abs(gaps) <= 1.959964 * errors), gaps**2 / bound
    return [
        f"{covered.mean():.1f} ± {covered.std() / root:.1f}",
        f"{ratios.mean():.2f} ± {ratios.std() / root:.2f}",
        f"{gaps.mean() / bound**0.5:+.2f}",
        str(len(fits) - len(estimates)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", metavar="DESIGN", help=", ".join(DESIGNS))
    parser.add_argument("--binary", default=str(ROOT / "target/release/orthoscore"))
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--peer-replicates", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    print("| Design | Rows | Coverage, % | MSE / bound | Bias / sd | Refused ", end="")
    print("| DoubleML coverage | DoubleML MSE / bound |\n" + "| --- " * 8 + "|")
    seeds = range(options.first_seed, options.first_seed + options.replicates)
    for design in [DESIGNS[name] for name in options.designs or DESIGNS]:
        scores = design.draw(np.random.default_rng(0), BOUND_ROWS).score
        bound = 1 / (design.rows * float(np.mean(scores**2)))
        with ThreadPoolExecutor(options.jobs) as pool:
            fits = list(
                pool.map(
                    fit, [options.binary] * len(seeds), [design] * len(seeds), seeds
                )
            )
        peers = [
            peer_fit(design, seed)
            for seed in seeds[: options.peer_replicates]
            if design.peer
        ]
        beside = summary(design, peers, bound)[:2] if peers else ["", ""]
        cells = [design.title, str(design.rows), *summary(design, fits, bound), *beside]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
