"""Compile time, start-up, and large inputs. Each measurement runs in a process of its own.

    python benchmarks/scaling.py [compiling] [start_up] [gaussian] [logistic] [hierarchy] [bound]

`compiling` needs POSTERIORDB_DATA, as the race does. `start_up` runs PyMC with nutpie under
$PEERS_PYTHON.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FIRST_FIT = """
import time, numpy
began = time.perf_counter()
import {package} as pm
with pm.Model():
    pm.Normal("y", pm.Normal("x"), pm.HalfNormal("s"), observed=[1.0, 2.0, 4.0])
    pm.sample(1000, chains=4, progressbar=False, {options})
print(time.perf_counter() - began)
"""


def warmed_up():
    import mixwell as pm

    with pm.Model():
        pm.Normal("x")
        pm.sample(progressbar=False)
    return pm


def fit(label, build, data_bytes, **options):
    pm, began = warmed_up(), time.perf_counter()
    with pm.Model():
        build(pm)
        trace = pm.sample(random_seed=1, progressbar=False, **options)
    seconds, peak = (
        time.perf_counter() - began,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
    )
    ess = min(float(x.min()) for x in pm.ess(trace, list(trace.posterior)[:3]).values())
    print(
        f"{label}: {seconds:.2f} s, ESS {ess:.0f}, peak {peak:.0f} MB with {data_bytes / 1e6:.0f} MB of data"
    )


def regression(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    return rng, X, X @ rng.normal(0, 0.3, columns)


def logistic_model(pm, X, y):
    eta = pm.Normal("alpha", 0, 5) + pm.math.dot(X, pm.Normal("beta", 0, 5, shape=X.shape[1]))
    pm.Bernoulli("y", logit_p=eta, observed=y)


def gaussian():
    rng, X, mean = regression(1_000_000, 20)
    y = rng.normal(mean)

    def build(pm):
        pm.Normal(
            "y",
            pm.math.dot(X, pm.Normal("beta", 0, 5, shape=20)),
            pm.HalfNormal("sigma"),
            observed=y,
        )

    fit("Gaussian regression, 1,000,000 x 20", build, X.nbytes + y.nbytes)


def logistic(rows=None):
    if rows is None:
        for rows in (100_000, 1_000_000):
            in_new_process("logistic", rows)
        return
    rng, X, eta = regression(int(rows), 20)
    y = rng.logistic(eta) > 0
    fit(
        f"logistic regression, {len(y):,} x 20",
        lambda pm: logistic_model(pm, X, y),
        X.nbytes + y.nbytes,
    )


def hierarchy(groups=20_000):
    rng = np.random.default_rng(0)
    group = rng.integers(groups, size=5 * groups)
    y = rng.normal(rng.normal(size=groups)[group])

    def build(pm):
        mean, spread, noise = pm.Normal("mean"), pm.HalfNormal("spread"), pm.HalfNormal("noise")
        pm.Normal("y", pm.Normal("effects", mean, spread, shape=groups)[group], noise, observed=y)

    fit(f"hierarchy, {groups:,} groups", build, y.nbytes + group.nbytes)


def bound():
    """A logistic gradient against the time that BLAS takes just to read the matrix, on one core."""
    pm = warmed_up()
    from mixwell.backends import padded_zeros
    from mixwell.native.blas import serial_blas
    from mixwell.sampling.plan import Plan

    def fastest(function, *args, **keywords):
        times = []
        for _ in range(30):
            began = time.perf_counter()
            function(*args, **keywords)
            times.append(time.perf_counter() - began)
        return min(times)

    for rows in (3000, 100_000, 1_000_000):
        rng, X, eta = regression(rows, 20)
        with pm.Model() as model:
            logistic_model(pm, X, rng.logistic(eta) > 0)
        target, flat = Plan(model.freeze()).updates[0].target, X.ravel()
        ours = fastest(
            target, *[padded_zeros(32) for _ in range(4)], scratch=padded_zeros(target.scratch_size)
        )
        with serial_blas():
            reading = fastest(np.dot, flat, flat) * 21 / 20
        print(
            f"{rows:9,} rows: {ours / rows * 1e9:.2f} ns a row; "
            f"reading its 168 bytes takes {reading / rows * 1e9:.2f}"
        )


def compiling(name=None):
    sys.path.insert(0, str(Path(__file__).parent / "race"))
    import main_set  # noqa: F401
    from cases import CASES

    if name is None:
        for name in CASES:
            in_new_process("compiling", name)
        return
    pm, data = warmed_up(), CASES[name].data()
    from mixwell.sampling.plan import Plan

    began = time.perf_counter()
    with pm.Model() as model:
        CASES[name].build(pm, data)
    Plan(model.freeze())
    print(f"{name:12} built and compiled in {time.perf_counter() - began:.3f} s")


def start_up():
    def seconds(python, package, options="", **environment):
        command = [python, "-c", FIRST_FIT.format(package=package, options=options)]
        return float(
            subprocess.check_output(
                command, env=os.environ | environment, stderr=subprocess.DEVNULL
            )
        )

    with tempfile.TemporaryDirectory() as cache:
        ours = [seconds(sys.executable, "mixwell", NUMBA_CACHE_DIR=cache) for _ in range(6)]
    print(f"mixwell: {ours[0]:.1f} s after installing, then {np.median(ours[1:]):.2f} s")
    peer = [
        seconds(os.environ.get("PEERS_PYTHON", sys.executable), "pymc", "nuts_sampler='nutpie'")
        for _ in range(4)
    ]
    print(f"PyMC with nutpie, its caches warm: {np.median(peer[1:]):.2f} s")


def in_new_process(*arguments):
    subprocess.run([sys.executable, __file__, "--here", *map(str, arguments)], check=True)


if __name__ == "__main__":
    tasks = {
        task.__name__: task for task in (compiling, start_up, gaussian, logistic, hierarchy, bound)
    }
    if sys.argv[1:2] == ["--here"]:
        tasks[sys.argv[2]](*sys.argv[3:])
    else:
        for name in sys.argv[1:] or tasks:
            in_new_process(name)
