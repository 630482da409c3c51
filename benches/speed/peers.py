"""Fits by other tools. Each takes its data, and returns the work that is timed.

That work gives the first parameter's estimate and its sandwich standard error. JAX has compiled
before it is timed. It starts a regression at zero, and anything harder at the truth.
"""

from collections.abc import Callable
from typing import Any

import glum
import jax
import jax.numpy as jnp
import numpy as np
import statsmodels.api as sm
from jax.scipy import special

jax.config.update("jax_enable_x64", True)
Work = Callable[[], tuple[Any, Any]]
TOLERANCE = 1e-10


def by_statsmodels(kind: Any, y: Any, x: Any, **options: Any) -> Work:
    def work() -> tuple[Any, Any]:
        fit = kind(y, x).fit(**options)
        return fit.params[0], fit.bse[0]

    return work


def by_glum(family: str, y: Any, x: Any) -> Work:
    def work() -> tuple[Any, Any]:
        model = glum.GeneralizedLinearRegressor(
            family=family, alpha=0, fit_intercept=False, gradient_tol=1e-7, max_iter=20
        )
        covariance = model.fit(x, y).covariance_matrix(x, y, robust=True)
        return model.coef_[0], np.sqrt(covariance[0, 0] * (1 - x.shape[1] / len(y)))

    return work


def by_jax(row: Callable[..., Any], start: Any, *arrays: Any, is_objective: bool = True) -> Work:
    """Newton's method on one row's log-likelihood or, if it is no objective, its equations."""

    @jax.jit
    def solve(*data: Any) -> Any:
        def each(function: Any, theta: Any) -> Any:
            return jax.vmap(lambda *own: function(theta, *own))(*data)

        def total(theta: Any) -> Any:
            return each(row, theta).sum(0)

        equations = jax.grad(total) if is_objective else total

        def advance(state: Any) -> Any:
            slope = jax.jacfwd(equations)(state[0])
            step = jnp.linalg.solve(slope, equations(state[0]))
            return state[0] - step, slope, jnp.abs(step).max(), state[3] + 1

        first = (jnp.asarray(start, dtype=float), jnp.eye(len(start)), jnp.inf, 0)
        theta, slope, *_ = jax.lax.while_loop(
            lambda state: (state[2] > TOLERANCE) & (state[3] < 50), advance, first
        )
        scores = each(jax.grad(row) if is_objective else row, theta)
        return theta[0], jnp.linalg.norm(scores @ jnp.linalg.inv(slope)[0])

    placed = [jax.device_put(array) for array in arrays]
    return lambda: jax.block_until_ready(solve(*placed))


def logit(theta: Any, y: Any, x: Any) -> Any:
    return y * (x @ theta) - jax.nn.softplus(x @ theta)


def probit(theta: Any, y: Any, x: Any) -> Any:
    return special.log_ndtr((2 * y - 1) * (x @ theta))


def poisson(theta: Any, y: Any, x: Any) -> Any:
    return y * (x @ theta) - jnp.exp(x @ theta)


def negative_binomial(theta: Any, y: Any, x: Any) -> Any:
    index, size = x @ theta[:-1], 1 / theta[-1]
    gammas = special.gammaln(y + size) - special.gammaln(size)
    return gammas + size * jnp.log(size) + y * index - (y + size) * jnp.log(size + jnp.exp(index))


def mixture(theta: Any, y: Any) -> Any:
    weight, first, second, spread = theta
    bells = [jnp.exp(-(((y - mean) / spread) ** 2) / 2) for mean in (first, second)]
    return jnp.log(weight * bells[0] + (1 - weight) * bells[1]) - jnp.log(spread)


def random_intercept(theta: Any, y: Any, x: Any) -> Any:
    """Three answers, by a Gauss-Hermite rule that is just fine enough."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    index = (theta[0] * x)[:, None] + theta[1] + theta[2] * nodes
    return jnp.log(jnp.exp((y[:, None] * index - jax.nn.softplus(index)).sum(0)) @ weights)


def stacked_aipw(theta: Any, y: Any, a: Any, w: Any) -> Any:
    size = len(w)
    ate, gamma, beta, delta = theta[0], theta[1 : size + 1], theta[size + 1 : -1], theta[-1]
    chance, residual = jax.nn.sigmoid(w @ gamma), y - w @ beta - delta * a
    augmented = delta + (a / chance - (1 - a) / (1 - chance)) * residual - ate
    return jnp.concatenate([augmented[None], (a - chance) * w, residual * jnp.append(w, a)])


def squares(theta: Any, y: Any, x: Any) -> Any:
    return -((y - x @ theta) ** 2)


LIKELIHOODS = {
    "logit": (logit, sm.Logit, "binomial"),
    "probit": (probit, sm.Probit, None),
    "poisson_regression": (poisson, sm.Poisson, "poisson"),
    "least_squares": (squares, sm.OLS, "normal"),
}
