"""Time what follows sampling, in mixwell or in PyMC with ArviZ, on the same models and draws.

    python benchmarks/workflow.py mixwell [MODEL ...]
    $PEERS_PYTHON benchmarks/workflow.py pymc [MODEL ...]

Printed are the first call, which includes compiling, and the median of three more.
The draws are synthetic, 4 chains of 1,000 with some autocorrelation, so that no sampler is timed.
"""

import gc
import importlib
import logging
import sys
import time

import numpy as np
import xarray as xr
from scipy.signal import lfilter

pm = importlib.import_module(sys.argv[1])
summary = importlib.import_module("arviz" if sys.argv[1] == "pymc" else "mixwell").summary
logging.getLogger("pymc").setLevel(logging.ERROR)
rng = np.random.default_rng(0)


def line():
    x = rng.normal(size=100)
    mu = pm.Normal("a") + pm.Normal("b") * x
    pm.Normal("y", mu, pm.HalfNormal("s"), observed=rng.normal(size=100))
    return {"a": (), "b": (), "s": ()}


def grouped_predictor():
    x, group = rng.normal(size=10_000), rng.integers(998, size=10_000)
    return pm.Normal("a", shape=998)[group] + pm.Normal("b") * x


def grouped():
    pm.Normal("y", grouped_predictor(), pm.HalfNormal("s"), observed=rng.normal(size=10_000))
    return {"a": (998,), "b": (), "s": ()}


def logistic():
    pm.Bernoulli("y", logit_p=grouped_predictor(), observed=rng.integers(2, size=10_000))
    return {"a": (998,), "b": ()}


def counts():
    pm.Poisson("y", pm.math.exp(grouped_predictor()), observed=rng.poisson(2, 10_000))
    return {"a": (998,), "b": ()}


def dense():
    mu = pm.math.dot(rng.normal(size=(10_000, 999)) / 30, pm.Normal("b", shape=999))
    pm.Normal("y", mu, pm.HalfNormal("s"), observed=rng.normal(size=10_000))
    return {"b": (999,), "s": ()}


def trace_of(shapes):
    variables = {}
    for name, shape in shapes.items():
        noise = lfilter([0.1], [1, -0.3], rng.normal(size=(4, 1000, *shape)), axis=1)
        dims = ("chain", "draw", *[f"{name}_dim_0"] * len(shape))
        variables[name] = (dims, np.ascontiguousarray(0.5 * np.exp(noise)))
    posterior = xr.Dataset(variables)
    labels = {dim: np.arange(n) for dim, n in posterior.sizes.items()}
    return xr.DataTree.from_dict({"posterior": posterior.assign_coords(labels)})


CALLS = {
    "prior": lambda trace: pm.sample_prior_predictive(500),
    "predictive": lambda trace: pm.sample_posterior_predictive(trace, progressbar=False),
    "likelihood": lambda trace: pm.compute_log_likelihood(
        trace, extend_inferencedata=False, progressbar=False
    ),
    "summary": summary,
}

# Loading the libraries is paid once in a process, and a fit has paid it already.
with pm.Model():
    pm.StudentT("y", nu=4, mu=pm.Cauchy("a", 0, 1), observed=[1.0, 2.0])
    for call in CALLS.values():
        call(trace_of({"a": ()}))

for name in sys.argv[2:] or ["line", "grouped", "logistic", "counts", "dense"]:
    with pm.Model():
        trace = trace_of(globals()[name]())
        for title, call in CALLS.items():
            if title == "summary" and name not in ("line", "grouped"):
                continue
            seconds = []
            for _ in range(4):
                # Earlier results are trees with cycles, which hold their memory until this.
                gc.collect()
                began = time.perf_counter()
                call(trace)
                seconds.append(time.perf_counter() - began)
            first, later = seconds[0], np.median(seconds[1:])
            print(f"{name:9} {title:11} {first:7.3f} s {later:7.3f} s", flush=True)
