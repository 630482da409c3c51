"""Fits on a cluster over loopback equal those in memory."""

import os
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from orthoscore import InputError, Model

MEMORY_LIMIT = 400 * 2**20
CONTROLS = [f"x{k}" for k in range(1, 20)]
BIND = {"x": [1, *CONTROLS]}


@pytest.fixture(scope="module")
def client():
    # The libraries alone fill half of the limit, and there is nothing to spill.
    memory = {f"distributed.worker.memory.{key}": False for key in ("target", "spill", "pause")}
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": MEMORY_LIMIT}
    with (
        dask.config.set(memory),
        LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def partition(seed, rows):
    rng = np.random.default_rng(seed)
    x = rng.integers(-100, 100, size=(rows, len(CONTROLS))) / 64
    frame = pd.DataFrame(x, columns=CONTROLS)
    frame["y"] = (x[:, 0] - x[:, 1] + rng.logistic(size=rows) > 0).astype(float)
    frame["firm"] = rng.integers(seed, seed + 30, size=rows)
    frame["region"] = rng.choice(["north", "south", f"isle {seed % 2}"], size=rows)
    frame.loc[::1000, "x3"] = np.nan
    return frame


def write(folder, sizes):
    for seed, rows in enumerate(sizes):
        partition(seed, rows).to_parquet(folder / f"part.{seed:03}.parquet")
    return dd.read_parquet(folder)


def assert_same(found, wanted):
    assert (found.nobs, list(found.params.index)) == (wanted.nobs, list(wanted.params.index))
    np.testing.assert_allclose(found.params, wanted.params, rtol=1e-10)
    np.testing.assert_allclose(found.bse, wanted.bse, rtol=1e-10)


def test_parquet_beyond_the_memory_of_all_workers(client, tmp_path):
    parts = write(tmp_path, [70_000] * 80)
    whole = pd.read_parquet(tmp_path, columns=[*CONTROLS, "y", "firm"])
    assert whole.memory_usage().sum() > 2 * MEMORY_LIMIT
    before = client.run(os.getpid)
    found = Model("logit").fit(parts, bind=BIND, cluster="firm")
    assert client.run(os.getpid) == before
    assert_same(found, Model("logit").fit(whole, bind=BIND, cluster="firm"))


def test_an_empty_partition_and_levels_that_only_some_have(client, tmp_path):
    parts = write(tmp_path, [9000, 9000, 9000, 9000])
    parts = parts.map_partitions(lambda part: part.iloc[: 0 if 0 in part["firm"].values else None])
    assert len(parts.partitions[0]) == 0
    options = {"bind": {"x": "1,x1,x3,region"}, "cluster": ["firm"], "vcov": "hc1"}
    found = Model("probit").fit(parts, **options)
    assert_same(found, Model("probit").fit(parts.compute(), **options))


def test_a_worker_that_is_lost_midway(client, tmp_path_factory):
    parts, marks = write(tmp_path_factory.mktemp("parts"), [9000] * 4), tmp_path_factory.mktemp("m")

    def die_on_the_third_reading(part, partition_info=None):
        if partition_info["number"] == 2:
            readings = len(os.listdir(marks))
            (marks / str(readings)).touch()
            if readings == 2:
                os.kill(os.getpid(), signal.SIGKILL)
        return part

    before = set(client.run(os.getpid).values())
    fragile = parts.map_partitions(die_on_the_third_reading, meta=parts.head(0))
    found = Model("logit").fit(fragile, bind=BIND)
    assert len(os.listdir(marks)) > 3 and not before <= set(client.run(os.getpid).values())
    assert_same(found, Model("logit").fit(parts.compute(), bind=BIND))


def test_errors_name_the_partition_or_the_reason(client, frame):
    frame.loc[450, "d"] = 2
    parts = dd.from_pandas(frame, npartitions=3)
    with pytest.raises(InputError, match=r"in partition 2, .* is 2 in row 51"):
        Model("logit").fit(parts, bind={"y": "d"})
    with pytest.raises(InputError, match="unknown function.* in partitions"):
        Model("partially_linear").fit(parts)
