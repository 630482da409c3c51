"""Other fits through the Python package, each beside the fastest of statsmodels, glum and JAX."""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orthoscore
import peers
import statsmodels.api as sm
from timing import compared, heading, require_close, seconds

ANSWERS = """observe y[3], x[3]
latent u
target effect
nuisance mu, tau in (0, inf)
u ~ normal(mu, tau)
y ~ bernoulli(expit(u + effect*x))"""


class Job(NamedTuple):
    model: str
    data: dict[str, Any]
    peers: dict[str, peers.Work]
    options: dict[str, Any] | None = None
    # How near the estimates, and the standard errors, must be.
    tolerances: tuple[float, float] = (1e-5, 1e-5)


def design(rows: int, size: int) -> tuple[np.random.Generator, Any, Any]:
    """Covariates by columns with the intercept last, and their coefficients."""
    rng = np.random.default_rng(rows + size)
    x = np.vstack([rng.standard_normal((size - 1, rows)), np.ones(rows)]).T
    return rng, x, np.linspace(0.4, -0.3, size) * min(1, (11 / size) ** 0.5)


def regression(model: str, rows: int, size: int) -> Job:
    rng, x, b = design(rows, size)
    y = {
        "logit": lambda: x @ b + rng.logistic(size=rows) > 0,
        "probit": lambda: x @ b + rng.normal(size=rows) > 0,
        "poisson_regression": lambda: rng.poisson(np.exp(x @ b)),
        "least_squares": lambda: x @ b + rng.normal(size=rows),
    }[model]().astype(float)
    row, kind, family = peers.LIKELIHOODS[model]
    quiet = {} if kind is sm.OLS else {"disp": 0, "tol": peers.TOLERANCE}
    rivals = {
        "statsmodels": peers.by_statsmodels(kind, y, x, cov_type="HC0", **quiet),
        "JAX": peers.by_jax(row, 0 * b, y, x),
    }
    return Job(
        model, {"y": y, "x": x}, rivals | ({"glum": peers.by_glum(family, y, x)} if family else {})
    )


def squares(rows: int, variance: str) -> Job:
    rng, x, b = design(rows, 11)
    y, firm = x @ b + rng.normal(size=rows), rng.integers(rows // 100, size=rows)
    theirs: dict[str, Any] = {"cov_type": variance}
    options: dict[str, Any] = {"vcov": variance.lower()}
    if variance == "cluster":
        theirs["cov_kwds"], options = {"groups": firm}, {"vcov": "hc1", "cluster": "firm"}
    elif variance == "HAC":
        theirs["cov_kwds"], options = {"maxlags": 8}, {"vcov": "newey-west", "lags": 8}
    rivals = {"statsmodels": peers.by_statsmodels(sm.OLS, y, x, **theirs)}
    return Job("least_squares", {"y": y, "x": x, "firm": firm}, rivals, options)


def median(rows: int) -> Job:
    rng, x, b = design(rows, 6)
    y = x @ b + rng.normal(size=rows)
    # statsmodels only comes near the solution, and takes another bandwidth.
    rivals = {"statsmodels": peers.by_statsmodels(sm.QuantReg, y, x)}
    return Job("quantile_regression", {"y": y, "x": x}, rivals, {"set": "tau=0.5"}, (1e-3, 0.1))


def counts(rows: int) -> Job:
    rng, x, b = design(rows, 6)
    y = rng.poisson(np.exp(x @ b) * rng.gamma(2, 0.5, rows)).astype(float)
    rivals = {"JAX": peers.by_jax(peers.negative_binomial, [*b, 0.5], y, x)}
    return Job("overdispersed_counts", {"y": y, "x": x}, rivals)


def mixture(rows: int) -> Job:
    rng = np.random.default_rng(rows)
    y = rng.normal(size=rows) + 3 * (rng.uniform(size=rows) > 0.3)
    return Job("mixture", {"y": y}, {"JAX": peers.by_jax(peers.mixture, [0.3, 0, 3, 1], y)})


def latent(rows: int) -> Job:
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(3, rows)).T
    y = (0.8 * x + rng.normal(-0.3, 1.2, (rows, 1)) + rng.logistic(size=x.shape) > 0) * 1.0
    rivals = {"JAX": peers.by_jax(peers.random_intercept, [0.8, -0.3, 1.2], y, x)}
    return Job(ANSWERS, {"y": y, "x": x}, rivals)


def stacked(rows: int) -> Job:
    rng, w, b = design(rows, 6)
    a = (w @ b + rng.logistic(size=rows) > 0) * 1.0
    y = w @ b + 2 * a + rng.normal(size=rows)
    rivals = {"JAX": peers.by_jax(peers.stacked_aipw, [2, *b, *b, 2], y, a, w, is_objective=False)}
    return Job("stacked_aipw", {"y": y, "a": a, "w": w}, rivals)


JOBS: dict[str, Callable[[], Job]] = {
    "Least squares, 10 x 2": partial(regression, "least_squares", 10, 2),
    "Logistic, 1,000 x 11": partial(regression, "logit", 1000, 11),
    "Logistic, 30,000 x 11": partial(regression, "logit", 30_000, 11),
    "Logistic, 1e7 x 2": partial(regression, "logit", 10**7, 2),
    "Logistic, 2e5 x 100": partial(regression, "logit", 200_000, 100),
    "Logistic, 5e4 x 500": partial(regression, "logit", 50_000, 500),
    "Probit, 1e6 x 11": partial(regression, "probit", 10**6, 11),
    "Poisson, 1e6 x 11": partial(regression, "poisson_regression", 10**6, 11),
    "Least squares, 1e6 x 11": partial(regression, "least_squares", 10**6, 11),
    "Least squares, 5e4 x 500": partial(regression, "least_squares", 50_000, 500),
    "Clustered, 1e6 x 11": partial(squares, 10**6, "cluster"),
    "HC3, 1e6 x 11": partial(squares, 10**6, "HC3"),
    "Newey-West, 1e6 x 11": partial(squares, 10**6, "HAC"),
    "Median regression, 2e5 x 6": partial(median, 200_000),
    "Negative binomial, 3e5 x 6": partial(counts, 300_000),
    "Normal mixture, 1e6": partial(mixture, 10**6),
    "Logistic random intercept, 1e4 x 3": partial(latent, 10**4),
    "Stacked AIPW, 1e6 x 14": partial(stacked, 10**6),
}


def measure(title: str, job: Job, rounds: int) -> None:
    model = orthoscore.Model(job.model)
    own = partial(model.fit, job.data, **(job.options or {}))
    found, times = own(), {}
    for name, work in job.peers.items():
        start = time.perf_counter()
        pairs = zip((found.params.iloc[0], found.bse.iloc[0]), work(), job.tolerances, strict=True)
        times[name] = time.perf_counter() - start
        for ours, theirs, tolerance in pairs:
            require_close(f"{title}, {name}", ours, float(theirs), tolerance)
        if name == "JAX" or times[name] < 1:
            times[name] = seconds(work)
    name = min(times, key=times.__getitem__)
    turns = 50 * rounds if times[name] < 0.01 else rounds if times[name] < 1 else 0
    # A peer's threads spin for a while after its work, so each side has a run to itself.
    theirs = min([times[name], *(seconds(job.peers[name]) for _ in range(turns))])
    compared(title, name, theirs, min(seconds(own) for _ in range(2 + 2 * turns)))


def table(options: Namespace) -> None:
    heading("Work", "Fastest peer", "Peer, ms", "orthoscore, ms", "Ratio")
    for title, job in JOBS.items():
        if options.only in title:
            measure(title, job(), options.rounds)
