"""Times generated solvers against compiled JAX and delicatessen, with sandwich standard errors.

    OPENBLAS_NUM_THREADS=1 python benches/codegen.py target/release/orthoscore [logit] [student] [gamma]

It needs rustc, cc, NumPy, SciPy, JAX and delicatessen. Each figure is the best of three runs in
processor seconds, without reading or compiling; Rust reports elapsed time, so use an idle machine.
The peers start from moment estimates.
"""

import json
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from delicatessen import MEstimator
from jax.scipy.special import gammaln
from scipy.special import digamma

jax.config.update("jax_enable_x64", True)
MODELS = {"logit": "logit", "student": "student_regression", "gamma": "gamma"}
COMPILERS = {
    "rust": ["rustc", "-O", "solver.rs", "-o", "solver"],
    "c": ["cc", "-O3", "solver.c", "-o", "solver", "-lm"],
}
RUNS = 3


def simulate(case: str) -> tuple[Any, Any]:
    random = np.random.default_rng(1)
    if case == "gamma":
        return random.gamma(2.5, 1 / 1.5, 10**7), np.empty((10**7, 0))
    rows, slopes = 10**6, 10 if case == "logit" else 5
    x = np.vstack([random.standard_normal((slopes, rows)), np.ones(rows)]).T
    index = x @ np.append(np.linspace(0.5, -0.5, slopes), -0.3)
    if case == "logit":
        return 1.0 * (random.logistic(size=rows) < index), x
    return index + 1.5 * random.standard_t(5, rows), x


def start(case: str, xp: Any, y: Any, x: Any) -> Any:
    if case == "logit":
        return xp.zeros(x.shape[1])
    if case == "gamma":
        return y.mean() * xp.array([y.mean(), 1.0]) / y.var()
    b = xp.linalg.solve(x.T @ x, x.T @ y)
    squares = (y - x @ b) ** 2
    df = 4 + 6 / ((squares**2).mean() / squares.mean() ** 2 - 3)
    return xp.append(b, xp.array([xp.log(squares.mean() * (1 - 2 / df)) / 2, xp.log(df)]))


def log_density(case: str, theta: Any, y: Any, x: Any) -> Any:
    if case == "logit":
        return y * (x @ theta) - jax.nn.softplus(x @ theta)
    if case == "gamma":
        shape, rate = theta
        return shape * jnp.log(rate) - gammaln(shape) + (shape - 1) * jnp.log(y) - rate * y
    z, df = (y - x @ theta[:-2]) / jnp.exp(theta[-2]), jnp.exp(theta[-1])
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - theta[-1] / 2 - theta[-2]
    return constant - (df + 1) / 2 * jnp.log1p(z * z / df)


def scores(case: str, theta: Any, y: Any, x: Any) -> Any:
    if case == "logit":
        return x.T * (y - 1 / (1 + np.exp(-x @ theta)))
    if case == "gamma":
        return np.array([np.log(theta[1] * y) - digamma(theta[0]), theta[0] / theta[1] - y])
    scale, df = np.exp(theta[-2:])
    z = (y - x @ theta[:-2]) / scale
    pull = (df + 1) * z / (df + z * z)
    of_df = digamma((df + 1) / 2) - digamma(df / 2) - np.log1p(z * z / df) + (pull * z - 1) / df
    return np.vstack([x.T * (pull / scale), pull * z - 1, df * of_df / 2])


def with_jax(case: str, by_row: bool, y: Any, x: Any) -> Callable[[], Any]:
    """Either each row's derivatives are summed, or the sum is differentiated."""

    @jax.jit
    def solve(y: Any, x: Any) -> Any:
        def rows(change: Any, theta: Any) -> Any:
            own = change(lambda *point: log_density(case, *point))
            return jax.vmap(own, (None, 0, 0))(theta, y, x)

        def total(change: Any, theta: Any) -> Any:
            if by_row:
                return rows(change, theta).sum(0)
            return change(lambda at: rows(lambda same: same, at).sum())(theta)

        def newton(state: Any) -> Any:
            inverse = jnp.linalg.inv(total(jax.hessian, state[0]))
            step = inverse @ total(jax.grad, state[0])
            return state[0] - step, inverse, jnp.abs(step).max()

        first = start(case, jnp, y, x)
        state = first, jnp.eye(len(first)), jnp.inf
        theta, inverse, _ = jax.lax.while_loop(lambda state: state[2] > 1e-10, newton, state)
        each = rows(jax.grad, theta)
        return theta[0], jnp.sqrt((inverse @ (each.T @ each) @ inverse)[0, 0])

    arrays = jax.device_put((y, x))
    return lambda: [float(value) for value in solve(*arrays)]


def with_delicatessen(case: str, y: Any, x: Any) -> Any:
    estimator = MEstimator(lambda theta: scores(case, theta, y, x), init=start(case, np, y, x))
    estimator.estimate(solver="hybr", tolerance=1e-10, deriv_method="capprox", dx=1e-5)
    return estimator.theta[0], np.sqrt(estimator.variance[0, 0])


def report(case: str, name: str, seconds: float, estimate: float, error: float) -> None:
    print(f"{case:8} {name:17} {seconds:6.3f} s   {estimate:.9f} ({error:.9f})", flush=True)


def measure(case: str, name: str, job: Callable[[], Any]) -> None:
    times = []
    for _ in range(RUNS):
        clock = time.process_time()
        result = job()
        times.append(time.process_time() - clock)
    report(case, name, min(times), *result)


def first_of(fit: Any) -> tuple[float, float]:
    return fit["parameters"][0]["estimate"], fit["parameters"][0]["std_error"]


def compare(orthoscore: Path, case: str, folder: Path) -> None:
    def run(*command: str | Path) -> bytes:
        return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout

    y, x = simulate(case)
    with (folder / "data.csv").open("w") as file:
        print(",".join(["y"] + [f"x{j + 1}" for j in range(x.shape[1])]), file=file)
        for part in np.array_split(np.column_stack([y, x]), 100):
            line = ",".join(["%.12g"] * part.shape[1]) + "\n"
            file.write(line * len(part) % tuple(part.ravel().tolist()))
    for language, name in [("rust", "solver.rs"), ("c", "solver.c"), ("python", "solver.py")]:
        run(orthoscore, "codegen", MODELS[case], "--lang", language, "--main", "--output", name)
    for language, command in COMPILERS.items():
        run(*command)
        fits = [json.loads(run(folder / "solver", "data.csv")) for _ in range(RUNS)]
        report(case, language, min(fit["timing"]["compute_s"] for fit in fits), *first_of(fits[0]))
    fit = runpy.run_path(str(folder / "solver.py"))["fit"]
    measure(case, "python", lambda: first_of(fit({"y": y, "x": x})))
    measure(case, "jax", with_jax(case, False, y, x))
    measure(case, "jax, row by row", with_jax(case, True, y, x))
    measure(case, "delicatessen", lambda: with_delicatessen(case, y, x))


if __name__ == "__main__":
    for chosen in sys.argv[2:] or MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            compare(Path(sys.argv[1]).resolve(), chosen, Path(scratch))
