"""Traces in files, checkpoints, stopping rules, executors, many fits, and JAX."""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context

import numpy as np
from jobs import Job

SCRATCH = tempfile.TemporaryDirectory()
CORES = len(os.sched_getaffinity(0))
QUIET = {"random_seed": 1, "progressbar": False}


def new_path():
    return os.path.join(tempfile.mkdtemp(dir=SCRATCH.name), "fit")


def least_ess(draws):
    from arviz_stats.base import array_stats

    return array_stats.ess(np.asarray(draws), chain_axis=0, draw_axis=1).min()


def posterior_ess(trace):
    return min(least_ess(trace.posterior[name]) for name in ("mean", "spread", "slope", "effect"))


def tree(kind, scalars, variables):
    import xarray as xr

    rng, shape = np.random.default_rng(0), (4, 1000, scalars // variables)
    arrays = {f"v{i}": (("chain", "draw", "k"), rng.normal(size=shape)) for i in range(variables)}
    coords = {dim: np.arange(n) for dim, n in zip(("chain", "draw", "k"), shape, strict=True)}
    return kind.from_dict({"posterior": xr.Dataset(arrays, coords)})


def storage_jobs(what, sizes, unit, layout):
    save, load = (Job(f"{verb}, {what}", "Python", sizes, unit) for verb in ("save", "load"))

    @save.by("mixwell")
    def _(size):
        import mixwell as pm

        return partial(tree(pm.Trace, *layout(size)).save, new_path())

    @save.by("ArviZ")
    def _(size):
        import xarray as xr

        return partial(tree(xr.DataTree, *layout(size)).to_netcdf, new_path())

    @load.by("mixwell")
    def _(size):
        import mixwell as pm

        tree(pm.Trace, *layout(size)).save(path := new_path())
        return lambda: pm.load(path)

    @load.by("ArviZ")
    def _(size):
        import arviz as az
        import xarray as xr

        tree(xr.DataTree, *layout(size)).to_netcdf(path := new_path())
        return lambda: az.from_netcdf(path).load()


storage_jobs("large arrays", (10, 1000, 10_000), "scalars", lambda size: (size, 2))
storage_jobs("many variables", (5, 50, 250), "variables", lambda size: (size, size))


def trials(rows, groups=30):
    rng = np.random.default_rng(0)
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    return group, x, (rng.logistic(size=rows) < x + rng.normal(size=groups)[group]).astype(int)


def hierarchy(pm, rows):
    group, x, y = trials(rows)
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Normal("mean"), pm.HalfNormal("spread"), shape=30)
        pm.Bernoulli("y", logit_p=effect[group] + pm.Normal("slope") * x, observed=y)
    return model


def in_numpyro(rows):
    import numpyro
    from numpyro import distributions as d

    numpyro.enable_x64()
    group, x, y = trials(rows)

    def model():
        mean, slope = (numpyro.sample(name, d.Normal()) for name in ("mean", "slope"))
        spread = numpyro.sample("spread", d.HalfNormal())
        effect = numpyro.sample("effect", d.Normal(mean, spread).expand([30]))
        numpyro.sample("y", d.Bernoulli(logits=effect[group] + slope * x), obs=y)

    return model


@cache
def compiled_by_nutpie(rows):
    """Compiling is not counted against it."""
    import nutpie
    import pymc

    return nutpie.compile_pymc_model(hierarchy(pymc, rows))


def by_mixwell(job, options):
    @job.by("mixwell")
    def _(rows):
        import mixwell as pm

        return partial(pm.sample, model=hierarchy(pm, rows), **QUIET, **options()), posterior_ess


def by_nutpie(job, options=dict):
    @job.by("nutpie")
    def _(rows):
        import nutpie

        settings = {"chains": 4, "seed": 1, "progress_bar": False, **options()}
        return partial(nutpie.sample, compiled_by_nutpie(rows), **settings), posterior_ess


def zarr_store():
    import nutpie

    return {"zarr_store": nutpie.zarr_store.LocalStore(new_path(), mkdir=True)}


@cache
def processes():
    return ProcessPoolExecutor(CORES, get_context("spawn"))


@cache
def cluster():
    from distributed import Client

    return Client(n_workers=CORES, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


# No peer has these options. nutpie can stream its draws to disk, and otherwise makes a plain run.
for name, ours, theirs in [
    ("checkpoint", lambda: {"checkpoint": new_path()}, zarr_store),
    ("until_ess", lambda: {"until_ess": 4000}, dict),
    ("executor, processes", lambda: {"executor": processes()}, dict),
    ("executor, Dask", lambda: {"executor": cluster()}, dict),
]:
    job = Job(f"sample, {name}", "Python", (300, 4000, 20_000), "rows")
    by_mixwell(job, ours)
    by_nutpie(job, theirs)

on_device = Job("sample, device='jax' on the CPU", "Python", (100, 300, 1500), "rows")
by_mixwell(on_device, lambda: {"device": "jax"})


@on_device.by("NumPyro")
def _(rows):
    import jax
    from numpyro import infer

    options = {"num_chains": 4, "chain_method": "vectorized", "progress_bar": False}
    mcmc = infer.MCMC(infer.NUTS(in_numpyro(rows)), num_warmup=500, num_samples=1000, **options)

    def fit():
        mcmc.run(jax.random.key(1))
        return jax.device_get(mcmc.get_samples(group_by_chain=True))

    return fit, lambda draws: min(map(least_ess, draws.values()))


to_jax = Job("to_jax, and 100 gradients", "Python", (100, 50_000, 500_000), "rows")


def gradients(logp):
    import jax

    slopes = jax.jit(jax.grad(logp))
    point = {"mean": 0.1, "spread": 1.0, "slope": 0.5, "effect": np.linspace(-1, 1, 30)}
    return [jax.block_until_ready(slopes(point)) for _ in range(100)]


@to_jax.by("mixwell")
def _(rows):
    import mixwell as pm

    model = hierarchy(pm, rows)
    return lambda: gradients(model.to_jax())


@to_jax.by("NumPyro")
def _(rows):
    from numpyro.infer.util import log_density

    model = in_numpyro(rows)
    return lambda: gradients(lambda point: log_density(model, (), {}, point)[0])


many = Job("sample_many", "Python", (10, 200, 600), "data sets")
STAN = """
data { int N; vector[N] x; vector[N] y; }
parameters { real a; real b; real<lower=0> s; }
model { a ~ normal(0, 10); b ~ normal(0, 10); s ~ normal(0, 5); y ~ normal(a + b * x, s); }
"""


def lines(count, rows=50):
    rng = np.random.default_rng(0)
    xs = rng.normal(size=(count, rows))
    return [{"x": x, "y": rng.normal() + 2 * x + rng.normal(size=rows)} for x in xs]


def line(pm, x, y):
    a, b, s = pm.Normal("a", 0, 10), pm.Normal("b", 0, 10), pm.HalfNormal("s", 5)
    pm.Normal("likelihood", a + b * x, s, observed=y)


@many.by("mixwell")
def _(count):
    import loky

    import mixwell as pm

    # So that starting the workers is timed each time.
    loky.get_reusable_executor().shutdown()
    return partial(pm.sample_many, lambda data: line(pm, **data), lines(count), **QUIET)


@many.by("stanli")
def _(count):
    import stanli

    def fit(data):
        given = {"N": len(data["x"])} | {name: array.tolist() for name, array in data.items()}
        model = stanli.Model(stan_code=STAN, data=given, fast_math=True)
        return model.sample(chains=4, samples=1000, refresh=0)

    datasets = lines(count)
    return lambda: [*map(fit, datasets)]


@cache
def line_by_nutpie():
    import nutpie
    import pymc

    with pymc.Model() as model:
        line(pymc, *[pymc.Data(name, array) for name, array in lines(1)[0].items()])
    return nutpie.compile_pymc_model(model)


@many.by("nutpie")
def _(count):
    import nutpie

    compiled, datasets = line_by_nutpie(), lines(count)
    options = {"chains": 4, "draws": 1000, "progress_bar": False}
    return lambda: [nutpie.sample(compiled.with_data(**data), **options) for data in datasets]
