"""Building a model, and all that follows sampling, beside PyMC and ArviZ on the same made-up draws."""

from functools import cache
from importlib import import_module

import numpy as np
from jobs import Job

GROUPS = 200


def job(name, sizes, unit, peer="pymc", interface="Python"):
    """Declares a job whose `prepare(library, size)` serves both mixwell and its peer."""

    def declare(prepare):
        declared = Job(name, interface, sizes, unit)
        for engine in ["mixwell", *filter(None, [peer])]:
            declared.by(engine)(lambda size, engine=engine: prepare(import_module(engine), size))

    return declare


def chains(*shape, draws=1000):
    """Four chains of positive numbers, with some autocorrelation."""
    noise = np.random.default_rng(len(shape)).normal(size=(4, draws + 2, *shape))
    return 0.5 * np.exp(0.1 * (noise[:, 2:] + 0.5 * noise[:, 1:-1] + 0.2 * noise[:, :-2]))


def tree(observed=None, **groups):
    import xarray as xr

    def group(arrays, leading=("chain", "draw")):
        dims = {name: (*leading, f"{name}_dim_0")[: x.ndim] for name, x in arrays.items()}
        dataset = xr.Dataset({name: (dims[name], x) for name, x in arrays.items()})
        return dataset.assign_coords({dim: np.arange(n) for dim, n in dataset.sizes.items()})

    data = {"observed_data": group({"y": observed}, ())} if observed is not None else {}
    return xr.DataTree.from_dict({title: group(x) for title, x in groups.items()} | data)


@cache
def table(rows, groups):
    rng = np.random.default_rng(0)
    return *rng.normal(size=(2, rows)), rng.integers(groups, size=rows), rng.poisson(1, rows)


def regression(pm, rows, family="Normal", groups=GROUPS):
    predictor, y, group, counts = table(rows, groups)
    with pm.Model() as model:
        x, sigma = pm.Data("x", predictor), pm.HalfNormal("sigma")
        mu = pm.Normal("a", 0, sigma, shape=groups)[group] + pm.Normal("b", 0, 0.5) * x
        if family == "Normal":
            pm.Normal("y", mu, sigma, observed=y)
        elif family == "Bernoulli":
            pm.Bernoulli("y", logit_p=mu, observed=counts > 0)
        else:
            pm.NegativeBinomial("y", pm.math.exp(mu), 1 + sigma, observed=counts)
    return model


def fit(draws=1000):
    shapes = {"a": [GROUPS], "b": [], "sigma": []}
    return tree(posterior={name: chains(*shape, draws=draws) for name, shape in shapes.items()})


def in_a_loop(pm, steps):
    with pm.Model() as model:
        level = pm.Normal("level0")
        for t in range(1, steps):
            level = pm.Normal(f"level{t}", 0.9 * level, 1)
            pm.Poisson(f"count{t}", pm.math.exp(level), observed=t % 5)
    return model


@job("Model, of arrays", (100, 500_000, 5_000_000), "rows")
def _(pm, size):
    table(size, GROUPS)
    return lambda: regression(pm, size)


@job("Model, in a loop", (3, 100, 500), "steps")
def _(pm, size):
    return lambda: in_a_loop(pm, size)


@job("set_data", (100, 500_000, 5_000_000), "rows")
def _(pm, size):
    model, new = regression(pm, 10), np.random.default_rng(1).normal(size=size)
    return lambda: pm.set_data({"x": new}, model=model)


@job("logp_and_grad, 1,000 calls", (100, 20_000, 200_000), "rows")
def _(pm, size):
    model, point = regression(pm, size), {"a": np.zeros(GROUPS), "b": np.array(0.5)}

    def evaluate():
        if pm.__name__ == "mixwell":
            return [model.logp_and_grad(point | {"sigma": 1.0}) for _ in range(1000)]
        function = model.compile_fn([model.logp(), model.dlogp()])
        return [function(point | {"sigma_log__": np.array(0.0)}) for _ in range(1000)]

    return evaluate


@job("find_hessian", (3, 100, 300), "parameters")
def _(pm, size):
    model = regression(pm, 3000, "Bernoulli", size)
    point = {"a": np.zeros(size), "b": np.array(0.5)}
    point |= {"sigma": 1.0} if pm.__name__ == "mixwell" else {"sigma_log__": np.array(0.0)}
    return lambda: pm.find_hessian(point, model=model)


@job("model_to_graphviz", (3, 10, 100), "steps")
def _(pm, size):
    model = in_a_loop(pm, size)
    return lambda: pm.model_to_graphviz(model).source


@job("draw", (10, 10_000, 100_000), "draws")
def _(pm, size):
    return lambda: pm.draw(pm.Gamma.dist(2, 3, shape=100), size)


for family in ("Normal", "Bernoulli", "NegativeBinomial"):
    sizes = (100, 500, 5000) if family == "NegativeBinomial" else (100, 1000, 10_000)

    @job(f"sample_posterior_predictive, {family}", sizes, "rows")
    def _(pm, size, family=family):
        model, trace = regression(pm, size, family), fit()
        return lambda: pm.sample_posterior_predictive(trace, model, progressbar=False)


@job("sample_posterior_predictive, by draws", (100, 10_000, 100_000), "draws")
def _(pm, size):
    model, trace = regression(pm, 100), fit(size // 4)
    return lambda: pm.sample_posterior_predictive(trace, model, progressbar=False)


@job("sample_prior_predictive", (100, 10_000, 100_000), "rows")
def _(pm, size):
    model = regression(pm, size)
    return lambda: pm.sample_prior_predictive(model=model)


@job("compute_log_likelihood", (100, 1000, 10_000), "rows")
def _(pm, size):
    model, trace = regression(pm, size, "Bernoulli"), fit()
    return lambda: pm.compute_log_likelihood(trace, model=model, progressbar=False)


@job("compute_deterministics", (100, 1000, 10_000), "rows")
def _(pm, size):
    model, posterior = regression(pm, size), fit().posterior.to_dataset()
    pm.Deterministic("p", pm.math.sigmoid(model["b"] * model["x"]), model=model)
    return lambda: pm.compute_deterministics(posterior, model=model, progressbar=False)


IN_BUGS = """model {
    for (i in 1:length(y)) { y[i] ~ dnorm(a[group[i]] + b * x[i], 1 / sigma^2) }
    for (j in 1:groups) { a[j] ~ dnorm(0, 1 / sigma^2) }
    b ~ dnorm(0, 4)
    sigma ~ dnorm(0, 1) T(0,)
}"""

for name in ("sample_posterior_predictive", "compute_log_likelihood"):

    @job(name, (100, 1000, 10_000), "rows", interface="BUGS")
    def _(pm, size, name=name):
        x, y, group, _ = table(size, GROUPS)
        data, trace = {"x": x, "y": y, "group": group + 1, "groups": GROUPS}, fit()
        if pm.__name__ == "mixwell":
            model = pm.from_bugs(IN_BUGS, data)
            trace["posterior"] = trace.posterior.to_dataset().assign_coords(
                a_dim_0=range(1, GROUPS + 1)
            )
        else:
            model = regression(pm, size)
        return lambda: getattr(pm, name)(trace, model=model, progressbar=False)


def scored(size, spread=1):
    return tree(posterior={"b": chains()}, log_likelihood={"y": -spread * chains(size)})


@job("loo", (50, 300, 3000), "rows", "arviz")
def _(az, size):
    trace = scored(size)
    return lambda: az.loo(trace)


@job("compare, 3 models", (50, 100, 1000), "rows", "arviz")
def _(az, size):
    traces = {f"model {n}": scored(size, n) for n in (1, 2, 3)}
    return lambda: az.compare(traces)


POSTERIORS = {
    "scalars": ((3, 200, 2000), lambda size: {"x": chains(size)}),
    "draws": ((400, 100_000, 1_000_000), lambda size: {"x": chains(2, draws=size // 4)}),
    "variables": ((3, 50, 500), lambda size: {f"x{i}": chains() for i in range(size)}),
}

for unit, (sizes, make) in POSTERIORS.items():
    for name in ["summary"] + ["ess", "rhat", "mcse", "hdi", "autocorr"] * (unit != "variables"):

        @job(f"{name}, by {unit}", sizes, unit, "arviz")
        def _(az, size, name=name, make=make):
            trace = tree(posterior=make(size))
            if name == "autocorr" and az.__name__ == "arviz":
                return lambda: trace.posterior.dataset.azstats.autocorr(dim="draw")
            return lambda: getattr(az, name)(trace)

    if unit != "variables":

        @job(f"burn_in, by {unit}", sizes, unit, peer=None)
        def _(pm, size, make=make):
            trace = tree(posterior=make(size))
            return lambda: pm.burn_in(trace)


def rendered(library, name, trace):
    import matplotlib.pyplot as plt

    in_arviz = {"trace": "trace_dist", "posterior": "dist", "ppc": "ppc_dist"}
    name = in_arviz.get(name, name) if library.__name__ == "arviz" else name

    def plot():
        getattr(library, f"plot_{name}")(trace)
        plt.gcf().canvas.draw()
        plt.close()

    return plot


PLOTTED = {"trace": 10, "posterior": 24, "autocorr": 24, "forest": 200}

for name, most in PLOTTED.items():

    @job(f"plot_{name}, by scalars", (2, most // 2, most), "scalars", "arviz")
    def _(az, size, name=name):
        return rendered(az, name, tree(posterior={"x": chains(size)}))

    @job(f"plot_{name}, by draws", POSTERIORS["draws"][0], "draws", "arviz")
    def _(az, size, name=name):
        return rendered(az, name, tree(posterior=POSTERIORS["draws"][1](size)))


@job("plot_pair, by panels", (3, 10, 21), "panels", "arviz")
def _(az, size):
    return rendered(az, "pair", tree(posterior={"x": chains(int((2 * size) ** 0.5))}))


@job("plot_ppc", (100, 2000, 20_000), "rows", "arviz")
def _(az, size):
    simulated = chains(size, draws=100)
    return rendered(az, "ppc", tree(simulated[0, 0], posterior_predictive={"y": simulated}))
