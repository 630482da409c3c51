#!/usr/bin/env python3
"""Measure how `orthoscore fit` grows with the rows, and print the table of docs/limits.md.

usage: benches/scaling.py [--binary PATH] [--rows N] [--learned-rows N]

Each case runs on a tenth of the rows and on all of them, with one thread. The figures are the
processor time and the peak resident memory of the whole command. Needs pyarrow.
"""

import argparse
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
# In a process of its own, since a child's peak memory starts from its parent's.
TO_PARQUET = (
    "import sys, pyarrow.csv as c, pyarrow.parquet as p;"
    "p.write_table(c.read_csv(sys.argv[1]), sys.argv[2])"
)


class Case(NamedTuple):
    title: str
    model: str
    source: str
    is_learned: bool = False


CASES = [
    Case("Logistic, CSV", "logit", "csv"),
    Case("Logistic, gzip", "logit", "gz"),
    Case("Logistic, standard input", "logit", "pipe"),
    Case("Logistic, Parquet", "logit", "parquet"),
    Case("Cox, CSV", "cox", "csv"),
    Case("Partially linear, cross-fitted, CSV", "partially_linear", "csv", is_learned=True),
]


def table(binary: Path, folder: Path, case: Case, rows: int) -> Path:
    """A sample from the model's truth, in the case's format."""
    plain = folder / f"{case.model}_{rows}.csv"
    if not plain.exists():
        subprocess.run([binary, "simulate", case.model, "-n", str(rows), "-o", plain], check=True)
    path = plain.with_suffix(f".{case.source}")
    if case.source == "gz":
        with plain.open("rb") as text, gzip.open(path, "wb", compresslevel=1) as packed:
            shutil.copyfileobj(text, packed)
    elif case.source == "parquet":
        subprocess.run([sys.executable, "-c", TO_PARQUET, plain, path], check=True)
    else:
        return plain
    return path


def measure(binary: Path, case: Case, path: Path) -> tuple[float, float]:
    """Seconds of processor time, and MiB."""
    is_piped = case.source == "pipe"
    command = [str(binary), "fit", case.model, "-" if is_piped else str(path), "--threads", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as fit:
        assert fit.stdin
        with fit.stdin, path.open("rb") as text:
            if is_piped:
                shutil.copyfileobj(text, fit.stdin)
        _, status, usage = os.wait4(fit.pid, 0)
    if status:
        raise SystemExit(f"{case.title}: the fit failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/orthoscore")
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--learned-rows", type=int, default=10**6)
    options = parser.parse_args()
    print("| Fit | Rows | Seconds | Ratio | MiB | Ratio |\n| --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            most = options.learned_rows if case.is_learned else options.rows
            sizes = most // 10, most
            paths = (table(options.binary, Path(folder), case, rows) for rows in sizes)
            (time, memory), (long, large) = (measure(options.binary, case, own) for own in paths)
            cells = [
                f"{sizes[0]:,} and {sizes[1]:,}",
                f"{time:.2f} and {long:.2f} | {long / time:.1f}",
                f"{memory:.0f} and {large:.0f} | {large / memory:.1f}",
            ]
            print(f"| {case.title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
