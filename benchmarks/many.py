"""Fits one small regression to many data sets: python benchmarks/many.py ENGINE [COUNT]

Every engine makes 4 chains of 1,000 draws with its own default warm-up, and may use all cores.
The clock starts after the imports, a few throwaway fits and the start of a given executor. The
workers that `default` starts for itself are timed. Run the engines
`stanli` and `nutpie` with $PEERS_PYTHON.
"""

import os
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import numpy as np

CORES = len(os.sched_getaffinity(0))
STAN = """
data { int N; vector[N] x; vector[N] y; }
parameters { real a; real b; real<lower=0> s; }
model { a ~ normal(0, 10); b ~ normal(0, 10); s ~ normal(0, 5); y ~ normal(a + b * x, s); }
"""


def simulated(count, rows=50):
    rng = np.random.default_rng(0)
    xs = rng.normal(size=(count, rows))
    return [{"x": x, "y": rng.normal() + 2 * x + rng.normal(size=rows)} for x in xs]


def declare(pm, x, y):
    a, b, s = pm.Normal("a", 0, 10), pm.Normal("b", 0, 10), pm.HalfNormal("s", 5)
    pm.Normal("likelihood", a + b * x, s, observed=y)


def mixwell_on(executor):
    import mixwell as pm

    def fit(datasets):
        traces = pm.sample_many(
            lambda data: declare(pm, **data), datasets, executor=executor, progressbar=False
        )
        return [trace["b"].mean() for trace in traces]

    return fit


@contextmanager
def default():
    yield mixwell_on(None)


@contextmanager
def processes():
    with ProcessPoolExecutor(CORES) as pool:
        yield mixwell_on(pool)


@contextmanager
def dask():
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=CORES, threads_per_worker=1, **options) as client:
        yield mixwell_on(client)


@contextmanager
def stanli():
    import stanli

    def fit(data):
        given = {"N": len(data["x"])} | {name: array.tolist() for name, array in data.items()}
        model = stanli.Model(stan_code=STAN, data=given, fast_math=True)
        return model.sample(chains=4, samples=1000, refresh=0)["b"].mean()

    yield lambda datasets: [*map(fit, datasets)]


@contextmanager
def nutpie():
    import nutpie
    import pymc

    with pymc.Model() as model:
        declare(pymc, *[pymc.Data(name, array) for name, array in simulated(1)[0].items()])
    compiled = nutpie.compile_pymc_model(model)

    def fit(data):
        trace = nutpie.sample(compiled.with_data(**data), chains=4, draws=1000, progress_bar=False)
        return float(trace.posterior["b"].mean())

    yield lambda datasets: [*map(fit, datasets)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    engines = {f.__name__: f for f in (default, processes, dask, stanli, nutpie)}
    name, datasets = sys.argv[1], simulated(int(sys.argv[2]) if sys.argv[2:] else 1000)
    with engines[name]() as fit_all:
        fit_all(datasets[: 2 * CORES])
        began = time.perf_counter()
        slopes = fit_all(datasets)
        seconds = time.perf_counter() - began
    exact = [np.polyfit(data["x"], data["y"], 1)[0] for data in datasets]
    print(
        f"{name}: {len(datasets)} fits in {seconds:.2f} s, {1e3 * seconds / len(datasets):.1f} ms "
        f"each; the slopes are within {np.abs(np.subtract(slopes, exact)).max():.3f} of least squares"
    )
