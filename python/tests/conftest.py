"""Data and a way to run the command, for all tests."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def command():
    def run(*words):
        words = [sys.executable, "-m", "orthoscore", *map(str, words)]
        return subprocess.run(words, capture_output=True, text=True, check=False)

    return run


@pytest.fixture
def frame():
    """An outcome, a binary treatment, an instrument, three controls and five folds."""
    rng, n = np.random.default_rng(7), 600
    x = rng.normal(size=(n, 3))
    z = x[:, 1] + rng.normal(size=n)
    d = (0.5 * x[:, 0] + 0.6 * z + rng.logistic(size=n) > 0).astype(float)
    y = d + np.sin(2 * x[:, 0]) + x[:, 2] + rng.normal(size=n) * np.exp(0.7 * x[:, 1])
    controls = {f"x{k + 1}": x[:, k] for k in range(3)}
    return pd.DataFrame({"y": y, "d": d, "z": z, **controls, "fold": np.arange(n) % 5})
