"""Reading each file format, beside the fastest of polars and pandas."""

import gzip
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from timing import compared, heading, process, seconds


def write_gzip(frame: pd.DataFrame, path: Path) -> None:
    path.write_bytes(gzip.compress(pl.from_pandas(frame).write_csv().encode(), 6))


Writer = Callable[[pd.DataFrame, Path], Any]
FORMATS: dict[str, tuple[int, Writer, str, Callable[[Path], Any]]] = {
    "csv": (
        10**6,
        lambda frame, path: pl.from_pandas(frame).write_csv(path),
        "polars",
        pl.read_csv,
    ),
    "csv.gz": (10**6, write_gzip, "polars", pl.read_csv),
    "parquet": (10**6, pd.DataFrame.to_parquet, "polars", pl.read_parquet),
    "dta": (10**6, partial(pd.DataFrame.to_stata, write_index=False), "pandas", pd.read_stata),
    "xlsx": (50_000, partial(pd.DataFrame.to_excel, index=False), "polars", pl.read_excel),
}


def table(options: Namespace) -> None:
    heading("Reading six columns", "Peer", "Peer, ms", "orthoscore, ms", "Ratio")
    for ending, (rows, write, peer, read) in FORMATS.items():
        path = options.data / f"format.{ending}"
        if not path.exists():
            values = np.random.default_rng(1).normal(size=(rows, 6)).round(6)
            write(pd.DataFrame(values, columns=["y", "x1", "x2", "x3", "x4", "x5"]), path)
        words = [options.binary, "fit", "least_squares", path, "--format", "json"]
        theirs = min(seconds(partial(read, path)) for _ in range(options.rounds))
        ours = min(process(*words).printed["timing"]["read_s"] for _ in range(options.rounds))
        compared(f"`.{ending}`, {rows:,} rows", peer, theirs, ours)
