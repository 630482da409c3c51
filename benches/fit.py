#!/usr/bin/env python3
"""Time `orthoscore fit` beside its peers, and print the table of docs/speed.md.

usage: benches/fit.py PEERS_SCRIPT [--binary PATH] [--data DIR] [--rounds N]

The peers script writes the data and times the peers. Each round times a peer and then
orthoscore, and the table holds the least time of each.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
RUNS_PER_ROUND = 5


class Case(NamedTuple):
    title: str
    name: str
    rows: int
    peer: str
    model: str
    covariates: int


CASES = [
    Case("Logistic, 1e6 x 11", "logit", 10**6, "numpy-hand", "logit", 10),
    Case("Student-t, 1e6 x 6", "student", 10**6, "jax-autodiff", "student_regression", 5),
    Case("Gamma, 1e7", "gamma", 10**7, "numpy-hand", "gamma", 0),
    Case("Logistic, 1,000 x 11", "logit", 1000, "numpy-hand", "logit", 10),
    Case("Student-t, 1,000 x 6", "student", 1000, "jax-autodiff", "student_regression", 5),
]


def output(*command: object) -> Any:
    return json.loads(subprocess.check_output([str(part) for part in command]))


def measure(case: Case, options: argparse.Namespace) -> tuple[float, float]:
    """The peer's least time and orthoscore's, once their answers are seen to agree."""
    peers = [sys.executable, options.peers]
    path = options.data / f"{case.name}_{case.rows}.{'csv' if case.covariates else 'parquet'}"
    if not path.exists():
        subprocess.run([*peers, "data", case.name, str(case.rows), path], check=True)
    columns = [f"x{j + 1}" for j in range(case.covariates)]
    bind = ["--bind", f"x={','.join(columns)},1"] if columns else []
    theirs, ours = [], []
    for _ in range(options.rounds):
        peer = output(*peers, "time", case.name, case.peer, path)
        theirs.append(peer["warm_s"])
        for _ in range(RUNS_PER_ROUND):
            fit = output(options.binary, "fit", case.model, path, *bind, "--format", "json")
            ours.append(fit["timing"]["compute_s"])
        for key in ("estimate", "std_error"):
            if abs(fit["parameters"][0][key] / peer[key] - 1) > 1e-7:
                raise SystemExit(f"{case.title}: {key} differs: {fit['parameters'][0]}, {peer}")
    return min(theirs), min(ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/orthoscore")
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir()) / "peer-data")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    options.data.mkdir(parents=True, exist_ok=True)
    print("| Work | Peer | Peer, ms | orthoscore, ms | Ratio |\n| --- | --- | --- | --- | --- |")
    for case in CASES:
        theirs, ours = measure(case, options)
        cells = f"{theirs * 1e3:.4g} | {ours * 1e3:.3g} | {theirs / ours:.1f}"
        print(f"| {case.title} | `{case.peer}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
