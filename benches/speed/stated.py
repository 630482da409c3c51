"""The command beside the peers script, which writes the data and times each peer."""

import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

from timing import Process, compared, heading, process, require_close

RUNS_PER_ROUND = 5


class Case(NamedTuple):
    title: str
    name: str
    rows: int
    peer: str
    model: str
    covariates: int = 0


LOGISTIC = Case("Logistic, 1e6 x 11", "logit", 10**6, "numpy-hand", "logit", 10)
FITS = [
    LOGISTIC,
    Case("Student-t, 1e6 x 6", "student", 10**6, "jax-autodiff", "student_regression", 5),
    Case("Gamma, 1e7", "gamma", 10**7, "numpy-hand", "gamma"),
    Case("Cox, 1e6 x 5", "cox", 10**6, "r-coxph.fit-naive", "cox"),
    Case("Partially linear, 1e5 x 10", "plr", 10**5, "doubleml-lightgbm", "partially_linear"),
]
LOGIT = """observe y, {names}; target a = 1; nuisance {nuisances}
y ~ bernoulli(expit({index}))
truth {{ {laws} }}"""
DERIVED = {
    "bivariate": """observe x, y; target theta = 0.3; nuisance eta = -0.2
x ~ normal(theta, 1); y ~ normal(eta + 0.6*(x - theta), 0.8)""",
    "gamma": """observe y; target shape = 2.5 in (0, inf); nuisance rate = 1.5 in (0, inf)
y ~ gamma(shape, rate)""",
    "student": """observe y; target scale = 1.5 in (0, inf); nuisance centre = 0.3
nuisance df = 5 in (0, inf); y ~ student_t(df, centre, scale)""",
    "logit": LOGIT.format(
        names="x", nuisances="k = -0.5", index="k + a*x", laws="x ~ normal(0, 1)"
    ),
    "logit3": LOGIT.format(
        names="x, v, w",
        nuisances="b = -0.7, c = 0.4, k = -0.5",
        index="k + a*x + b*v + c*w",
        laws="\nx ~ normal(0, 1); v ~ normal(0, 1); w ~ normal(0, 1)\n",
    ),
}


def data(case: Case, options: Namespace) -> Path:
    ending = "parquet" if case.name == "gamma" else "csv"
    path: Path = options.data / f"{case.name}_{case.rows}.{ending}"
    if not path.exists():
        words = [sys.executable, options.peers, "data", case.name, str(case.rows), path]
        subprocess.run(words, check=True)
    return path


def our_fit(case: Case, path: Path, options: Namespace) -> Process:
    columns = [f"x{j + 1}" for j in range(case.covariates)]
    bind = ["--bind", f"x={','.join(columns)},1"] if columns else []
    return process(options.binary, "fit", case.model, path, *bind, "--format", "json")


def fit(case: Case, options: Namespace) -> None:
    path, theirs, ours = data(case, options), [], []
    for _ in range(1 if case.name == "plr" else options.rounds):
        peer = process(sys.executable, options.peers, "time", case.name, case.peer, path).printed
        runs = [our_fit(case, path, options).printed for _ in range(RUNS_PER_ROUND)]
        theirs.append(peer["warm_s"])
        ours += [run["timing"]["compute_s"] for run in runs]
        # Learners differ, and R is spared the robust variance.
        tolerances = {"plr": (0.05, 0.05), "cox": (1e-7, 0.05)}.get(case.name, (1e-7, 1e-7))
        for key, tolerance in zip(("estimate", "std_error"), tolerances, strict=True):
            require_close(case.title, runs[0]["parameters"][0][key], peer[key], tolerance)
    compared(case.title, f"`{case.peer}`", min(theirs), min(ours))


def whole_fit(options: Namespace) -> None:
    path = data(LOGISTIC, options)
    peer = process(sys.executable, options.peers, "process", "logit", "numpy-hand", path).printed
    best = min(
        (our_fit(LOGISTIC, path, options) for _ in range(RUNS_PER_ROUND)), key=lambda p: p[1]
    )
    title = f"Logistic from CSV, whole process, {best.peak_mib:.0f} MiB"
    compared(
        title, f"polars and NumPy, {peer['peak_rss_mib']:.0f} MiB", peer["wall_s"], best.wall_s
    )


def derive(name: str, options: Namespace) -> None:
    path, peer_name = options.data / f"{name}.score", "scipy-cubature"
    path.write_text(DERIVED[name].replace("; ", "\n") + "\n")
    peer_name = "scipy-quad" if name in ("gamma", "student", "logit") else peer_name
    words = [sys.executable, options.peers, "time", "derive", peer_name, name]
    peers = [process(*words).printed for _ in range(options.rounds)]
    runs = [process(options.binary, "derive", path, "--format", "json") for _ in range(20)]
    require_close(name, runs[0].printed["information"][0][0], peers[0]["estimate"], 1e-8)
    theirs, ours = min(peer["cold_s"] for peer in peers), min(run.wall_s for run in runs)
    compared(f"`derive`, whole process: {name}", f"`{peer_name}`, first call", theirs, ours)


def table(options: Namespace) -> None:
    heading("Work", "Peer", "Peer, ms", "orthoscore, ms", "Ratio")
    for case in FITS:
        if options.only in case.title:
            fit(case, options)
    if options.only in "Logistic from CSV":
        whole_fit(options)
    for name in DERIVED:
        if options.only in f"derive {name}":
            derive(name, options)
