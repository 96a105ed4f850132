"""Checks of long runs: python benchmarks/long_runs.py kills | cost | ctrl_c | leak | large"""

import os
import resource
import signal
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import psutil

import mixwell as pm
from mixwell.sampling import checkpoint


def hierarchy(rows=2000, groups=30):
    rng = np.random.default_rng(0)
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    y = rng.random(rows) < 1 / (1 + np.exp(-x - rng.normal(size=groups)[group]))
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Normal("mean"), pm.HalfNormal("spread"), shape=groups)
        pm.Bernoulli("y", logit_p=effect[group] + pm.Normal("slope") * x, observed=y)
    return model


def timed(*args, **options):
    began = time.perf_counter()
    trace = pm.sample(*args, random_seed=1, progressbar=False, **options)
    return trace, time.perf_counter() - began


def kills(scratch, count=50):
    """Each run is a forked process, killed at a random moment and then resumed here.

    It saves as often as it can, so that many kills land in the middle of a write.
    """
    options = {"model": hierarchy(300), "draws": 12_000, "tune": 2000}

    def forked(path):
        if not (child := os.fork()):
            checkpoint.SAVE_SECONDS = pm.sampling.runner.TICK_SECONDS = 0.001
            timed(**options, checkpoint=path)
            os._exit(0)
        return child

    whole, began = timed(**options)[0], time.perf_counter()
    os.waitpid(forked(scratch / "whole"), 0)
    seconds = time.perf_counter() - began
    rng, same, killed, in_warm_up, in_write = np.random.default_rng(0), 0, 0, 0, 0
    for attempt in range(10 * count):
        child = forked(path := scratch / str(attempt))
        time.sleep(rng.uniform(0, seconds))
        # Every fifth kill waits for a file that is half written.
        end = time.perf_counter() + 2 * seconds * (attempt % 5 == 0)
        while time.perf_counter() < end and not any(path.glob(".*")):
            pass
        os.kill(child, signal.SIGKILL)
        if os.WIFSIGNALED(os.waitpid(child, 0)[1]):
            killed += 1
            in_write += any(path.glob(".*"))
            in_warm_up += not any(file.stat().st_size for file in path.glob("draws*"))
            trace = timed(**options, checkpoint=path)[0]
            same += all(trace[title].equals(whole[title]) for title in whole.children)
        if killed == count:
            break
    print(f"{same} of {killed} identical; {in_warm_up} before any draw, {in_write} in mid-write")


def cost(scratch, rows=50_000, draws=60_000):
    model, seconds = hierarchy(rows), {False: [], True: []}
    timed(model=model, checkpoint=scratch / "first")
    for number, saved in enumerate([False, True, True, False]):
        path = scratch / str(number) if saved else None
        seconds[saved].append(round(timed(draws, model=model, checkpoint=path)[1], 2))
    print(f"without {seconds[False]} s, with {seconds[True]} s")
    print(f"checkpoints cost {sum(seconds[True]) / sum(seconds[False]) - 1:+.1%}")


def ctrl_c(scratch):
    def press():
        pressed.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pm.Model() as tiny:
        pm.Normal("x")
    pressed = []
    timed(model=tiny)
    for name, model in {"tiny": tiny, "50,000 rows": hierarchy(50_000)}.items():
        for path in (None, scratch / name):
            threading.Timer(1.5, press).start()
            sizes = timed(10**7, model=model, checkpoint=path)[0].posterior.sizes
            delay = time.perf_counter() - pressed[-1]
            print(f"{name}, checkpoint {bool(path)}: {sizes['draw']} draws after {delay:.3f} s")


def leak(_, count=2000):
    """Every model has code of its own."""
    functions, sizes = [np.sin, np.cos, np.tanh, np.arctan, np.negative, np.square], []
    for number in range(count):
        with pm.Model():
            x = pm.Normal("x")
            for digit in np.base_repr(number, 6):
                x = functions[int(digit)](0.3 * x + 0.1)
            pm.Normal("y", x, observed=0.1 * number / count)
            timed(100, chains=2, compute_convergence_checks=False)
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    print("MB resident at every 200th fit:", [round(size, 1) for size in sizes[199::200]])


def large(scratch):
    with pm.Model():
        pm.Deterministic("wide", pm.Normal("x") * np.linspace(1, 2, 50_000))
        trace, seconds = timed(checkpoint=scratch / "run")
    trace.save(scratch / "trace.nc")
    last = trace.posterior["wide"][:, :, -1].values
    assert np.array_equal(last, 2 * trace.posterior["x"].values)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{trace.nbytes / 1e9:.1f} GB sampled in {seconds:.1f} s and saved; peak {peak:.2f} GB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    checks = {check.__name__: check for check in (kills, cost, ctrl_c, leak, large)}
    with tempfile.TemporaryDirectory() as directory:
        checks[sys.argv[1]](Path(directory), *map(int, sys.argv[2:]))
