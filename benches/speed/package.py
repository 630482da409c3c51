"""What the Python package adds to a fit, beside statsmodels and beside the command."""

import json
import subprocess
import sys
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orthoscore
import pandas as pd
import statsmodels.api as sm
from timing import heading, seconds

COVARIATES = [f"x{j + 1}" for j in range(10)]
BIND = {"x": ["1", *COVARIATES]}
PEERS = {"least_squares": sm.OLS, "logit": sm.Logit, "poisson_regression": sm.Poisson}


def sample(name: str, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    x = rng.normal(size=(len(COVARIATES), rows))
    index = 0.2 + np.linspace(-0.3, 0.3, len(x)) @ x
    y = {
        "least_squares": index + rng.normal(size=rows),
        "logit": index + rng.logistic(size=rows) > 0,
        "poisson_regression": rng.poisson(np.exp(index)),
    }[name]
    return pd.DataFrame({"y": y.astype(float), **dict(zip(COVARIATES, x, strict=True))})


def ours(model: orthoscore.Model, data: Any, bind: Any = None) -> Any:
    fit = model.fit(data, bind=bind)
    return fit.params, fit.bse


def theirs(name: str, y: Any, x: Any) -> Any:
    quiet = {} if name == "least_squares" else {"disp": 0}
    fit = PEERS[name](y, x).fit(cov_type="HC0", **quiet)
    return fit.params, fit.bse


def small(name: str, rounds: int) -> None:
    model, frame = orthoscore.Model(name), sample(name, 1000)
    y, x = frame["y"], sm.add_constant(frame[COVARIATES])
    arrays = {"y": y.to_numpy(), "x": x.to_numpy()}
    for kind, own, peer in [
        ("pandas", partial(ours, model, frame, BIND), partial(theirs, name, y, x)),
        ("NumPy", partial(ours, model, arrays), partial(theirs, name, *arrays.values())),
    ]:
        np.testing.assert_allclose(own(), peer(), rtol=1e-7)
        times = [[seconds(side) for side in (peer, own)] for _ in range(50 * rounds)]
        slow, fast = np.min(times, axis=0) * 1e3
        print(f"| `{name}` | {kind} | {slow:.2f} | {fast:.2f} | {slow / fast:.2f} |", flush=True)


def large(name: str, rounds: int, path: Path) -> None:
    model, frame = orthoscore.Model(name), sample(name, 10**6)
    frame.to_parquet(path)
    by_rows = pd.DataFrame(np.ascontiguousarray(frame), columns=frame.columns, copy=False)
    words = ["fit", name, str(path), "--bind", "x=" + ",".join(BIND["x"]), "--format", "json"]

    def command() -> float:
        printed = subprocess.check_output([sys.executable, "-m", "orthoscore", *words])
        return float(json.loads(printed)["timing"]["compute_s"])

    fits = [partial(ours, model, data, BIND) for data in (frame, by_rows)]
    times = [[command(), *map(seconds, fits)] for _ in range(rounds)]
    base, lent, copied = np.min(times, axis=0) * 1e3
    print(f"| `{name}` | {base:.1f} | {lent:.1f} | {lent / base:.2f} | {copied:.1f} |", flush=True)


def table(options: Namespace) -> None:
    rounds = 3 * options.rounds
    heading("1,000 x 11", "Input", "statsmodels, ms", "orthoscore, ms", "Ratio")
    for name in PEERS:
        small(name, rounds)
    heading("1e6 x 11", "Command's `compute_s`, ms", "From pandas, ms", "Ratio", "Row-major, ms")
    with tempfile.TemporaryDirectory() as folder:
        for name in PEERS:
            large(name, rounds, Path(folder) / "sample.parquet")
