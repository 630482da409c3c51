"""Signals, threads and forks."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from orthoscore import Model

posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork and signals")

# Each would run for minutes. The timeouts only keep a failure from hanging.
ENDLESS = {
    "fit": lambda: Model("partially_linear").fit(
        Model("partially_linear").simulate(50_000, set={"p": 1}), folds=50, repeats=1000
    ),
    "study": lambda: Model("cox").study(20_000, replicates=1_000_000),
    "derive": lambda: [Model("logistic_random_intercept").derive() for _ in range(100_000)],
}


@posix
@pytest.mark.parametrize("job", ENDLESS)
def test_ctrl_c_stops_the_work(job):
    # The timer's thread can only run if the GIL is free.
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        ENDLESS[job]()
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.1)
        if time.process_time() - before < 0.002:
            break
    else:
        pytest.fail("the work goes on")
    assert Model("logit").check()


@posix
def test_ctrl_c_ends_the_command():
    code = (
        "import os, sys, threading, orthoscore.__main__ as command;"
        "threading.Timer(0.5, os.kill, (os.getpid(), 2)).start(); command.main()"
    )
    words = [sys.executable, "-c", code, "study", "cox", "--replicates", "1000000"]
    assert subprocess.run(words, timeout=60, check=False).returncode == -signal.SIGINT


def estimate(seed):
    model = Model("logit")
    return model.fit(model.simulate(200_000, seed=seed))


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_threads_of_its_own():
    wanted = [estimate(seed).parameters for seed in (1, 2)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert [fit.parameters for fit in pool.map_async(estimate, (1, 2)).get(120)] == wanted


def test_threads_share_a_model(frame):
    model = Model("least_squares")

    def fit(threads):
        return model.fit(frame, threads=threads).parameters

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit, [None, 1, 2, 3] * 5)) == [fit(None)] * 20
