"""`pm.sample` by NUTS as each thing in a problem grows, and its kin."""

import contextlib
import io

import numpy as np
from jobs import Job


def least_ess(arrays):
    from arviz_stats.base import array_stats as stats

    columns = np.moveaxis(
        np.concatenate([np.reshape(x, (*x.shape[:2], -1)) for x in arrays], 2), 2, 0
    )
    return min(stats.ess(columns).min(), stats.ess(columns, method="tail", prob=(0.05, 0.95)).min())


def stan_model(code, data):
    import stanli

    lists = {name: np.asarray(value).tolist() for name, value in data.items()}
    return stanli.Model(stan_code=code, data=lists, fast_math=True)


def built(pm, build, data):
    with pm.Model() as model:
        build(pm, data)
    return model


def fit(name, sizes, unit, data_of, watch, stan, run=lambda size: (4, 1000)):
    """Declares the fit of a model. `run` gives the numbers of chains and of draws."""

    def declare(build):
        job = Job(f"sample, {name}", "Python", sizes, unit)

        @job.by("mixwell")
        def _(size):
            import mixwell as pm

            data, (chains, draws) = data_of(size), run(size)
            return (
                lambda: pm.sample(
                    draws,
                    chains=chains,
                    random_seed=1,
                    progressbar=False,
                    model=built(pm, build, data),
                ),
                lambda trace: least_ess(trace.posterior[v].values for v in watch.split()),
            )

        @job.by("stanli")
        def _(size):
            data, (chains, draws) = data_of(size), run(size)
            return (
                lambda: stan_model(stan, data).sample(
                    seed=1, chains=chains, samples=draws, refresh=0
                ),
                lambda found: least_ess(
                    np.reshape(found[v], (chains, draws, -1)) for v in watch.split()
                ),
            )

        job.module = build.__module__
        return build

    return declare


def regression(rows, columns, active=None):
    rng = np.random.default_rng(rows + columns)
    X, beta = rng.standard_normal((rows, columns)), rng.normal(0, 0.3, columns)
    if active:
        beta = np.where(np.arange(columns) < active, 2.0, 0.0)
    return rng, X, X @ beta, {"N": rows, "K": columns, "X": X}


def outcomes(rows, columns=20, active=None):
    rng, _, eta, data = regression(rows, columns, active)
    return data | {"y": (rng.logistic(eta) > 0).astype(int)}


LOGISTIC = """
data { int N, K; matrix[N, K] X; array[N] int y; }
parameters { real alpha; vector[K] beta; }
model { alpha ~ normal(0, 5); beta ~ normal(0, 5); y ~ bernoulli_logit_glm(X, alpha, beta); }"""


def few_outcomes(_):
    return outcomes(60, 3)


@fit("logistic", (200, 50_000, 500_000), "rows", outcomes, "beta", LOGISTIC)
@fit(
    "a long run", (1000, 30_000, 300_000), "draws", few_outcomes, "beta", LOGISTIC, lambda n: (4, n)
)
@fit("many chains", (4, 40, 400), "chains", few_outcomes, "beta", LOGISTIC, lambda n: (n, 1000))
def logistic(pm, d):
    eta = pm.Normal("alpha", 0, 5) + pm.math.dot(d["X"], pm.Normal("beta", 0, 5, shape=d["K"]))
    pm.Bernoulli("y", logit_p=eta, observed=d["y"])


@fit(
    "horseshoe",
    (10, 50, 500),
    "columns",
    lambda columns: outcomes(100, columns, active=3),
    "tau beta",
    """
data { int N, K; matrix[N, K] X; array[N] int y; }
parameters { real<lower=0> tau; vector<lower=0>[K] scales; vector[K] z; }
transformed parameters { vector[K] beta = z .* (tau * scales) ./ sqrt(1 + square(tau * scales / 3)); }
model { tau ~ cauchy(0, 1.0 / K); scales ~ cauchy(0, 1); z ~ std_normal();
        y ~ bernoulli_logit_glm(X, 0, beta); }""",
)
def horseshoe(pm, d):
    scales = pm.HalfCauchy("tau", 1 / d["K"]) * pm.HalfCauchy("scales", 1, shape=d["K"])
    shrunk = scales / pm.math.sqrt(1 + (scales / 3) ** 2)
    beta = pm.Deterministic("beta", pm.Normal("z", shape=d["K"]) * shrunk)
    pm.Bernoulli("y", logit_p=pm.math.dot(d["X"], beta), observed=d["y"])


def ratings(rows):
    rng, levels = np.random.default_rng(rows), 3 + rows // 40
    rater, item = rng.integers(levels, size=(2, rows))
    y = rng.normal(rng.normal(size=levels)[rater] + rng.normal(0, 2, levels)[item])
    return {"N": rows, "L": levels, "rater": rater + 1, "item": item + 1, "y": y}


@fit(
    "crossed effects",
    (120, 2000, 20_000),
    "rows",
    ratings,
    "mu s_a s_b sigma a b",
    """
data { int N, L; array[N] int rater, item; vector[N] y; }
parameters { real mu; real<lower=0> s_a, s_b, sigma; vector[L] a, b; }
model { mu ~ normal(0, 10); s_a ~ normal(0, 3); s_b ~ normal(0, 3); sigma ~ normal(0, 3);
        a ~ normal(0, s_a); b ~ normal(0, s_b); y ~ normal(mu + a[rater] + b[item], sigma); }""",
)
def crossed(pm, d):
    a, b = (pm.Normal(x, 0, pm.HalfNormal(f"s_{x}", 3), shape=d["L"]) for x in "ab")
    mean = pm.Normal("mu", 0, 10) + a[d["rater"] - 1] + b[d["item"] - 1]
    pm.Normal("y", mean, pm.HalfNormal("sigma", 3), observed=d["y"])


def doses(rows):
    rng = np.random.default_rng(rows)
    dose = rng.uniform(0, 2, rows)
    return {"N": rows, "dose": dose, "y": rng.normal(10 * dose / (6 + dose), 0.5)}


@fit(
    "a curved ridge",
    (30, 2000, 20_000),
    "rows",
    doses,
    "top half sigma",
    """
data { int N; vector[N] dose, y; }
parameters { real top; real<lower=0> half, sigma; }
model { top ~ normal(0, 20); half ~ normal(0, 20); sigma ~ normal(0, 1);
        y ~ normal(top * dose ./ (half + dose), sigma); }""",
)
def saturation(pm, d):
    mean = pm.Normal("top", 0, 20) * d["dose"] / (pm.HalfNormal("half", 20) + d["dose"])
    pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=d["y"])


def clinics(count):
    rng = np.random.default_rng(count)
    n = rng.integers(5, 60, count)
    return {"N": count, "n": n, "y": rng.binomial(n, rng.beta(4, 12, count))}


CLINICS = """
data { int N; array[N] int n, y; }
parameters { real<lower=0> a, b; vector<lower=0, upper=1>[N] p; }
model { a ~ gamma(2, 0.2); b ~ gamma(2, 0.2); p ~ beta(a, b); y ~ binomial(n, p); }"""


@fit("beta–binomial hierarchy", (10, 300, 3000), "groups", clinics, "a b", CLINICS)
def rates(pm, d):
    p = pm.Beta("p", pm.Gamma("a", 2, 0.2), pm.Gamma("b", 2, 0.2), shape=d["N"])
    pm.Binomial("y", d["n"], p, observed=d["y"])


@fit("a variable for each group", (10, 30, 300), "groups", clinics, "a b", CLINICS)
def named_rates(pm, d):
    a, b = pm.Gamma("a", 2, 0.2), pm.Gamma("b", 2, 0.2)
    for i, (n, y) in enumerate(zip(d["n"], d["y"], strict=True)):
        pm.Binomial(f"y{i}", n, pm.Beta(f"p{i}", a, b), observed=y)


hmc = Job("sample, HamiltonianMC", "Python", (200, 3000, 30_000), "rows")
mode = Job("find_MAP", "Python", (200, 100_000, 1_000_000), "rows")
explain = Job("explain", "Python", (10, 30, 300), "groups")


def by_hmc(pm, size):
    data = outcomes(size)

    def call():
        with built(pm, logistic, data):
            return pm.sample(
                1000, step=pm.HamiltonianMC(), chains=4, random_seed=1, progressbar=False
            )

    return call, lambda trace: least_ess([trace.posterior["beta"].values])


@hmc.by("mixwell")
def _(size):
    import mixwell as pm

    return by_hmc(pm, size)


@hmc.by("PyMC")
def _(size):
    import pymc as pm

    return by_hmc(pm, size)


@mode.by("mixwell")
def _(size):
    import mixwell as pm

    data = outcomes(size)
    return lambda: pm.find_MAP(model=built(pm, logistic, data))


@mode.by("stanli")
def _(size):
    data = outcomes(size)
    return lambda: stan_model(LOGISTIC, data).optimize(seed=1)


@mode.by("scikit-learn")
def _(size):
    from sklearn.linear_model import LogisticRegression

    data = outcomes(size)
    return lambda: LogisticRegression(C=25).fit(data["X"], data["y"])


@explain.by("mixwell")
def _(size):
    import mixwell as pm

    model = built(pm, named_rates, clinics(size))

    def call():
        with contextlib.redirect_stdout(io.StringIO()):
            pm.explain(model)

    return call
