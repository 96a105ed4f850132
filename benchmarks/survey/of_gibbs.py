"""Gibbs, slice sampling and discrete unknowns in Python models, beside JAGS on the same in BUGS."""

import numpy as np
from jobs import Job
from of_bugs import DRAWS, files, their_fit

QUIET = {"random_seed": 1, "progressbar": False}


def declare(name, sizes, unit, simulate, watched, bugs, step=lambda pm: None):
    """Decorates the model. Indices in the data count from 0, and so the BUGS text adds 1."""
    job = Job(name, "Python", sizes, unit)

    def register(build):
        @job.by("mixwell")
        def _(size):
            import mixwell as pm

            data = simulate(np.random.default_rng(1), size)

            def fit():
                with pm.Model():
                    build(pm, **data)
                    return pm.sample(DRAWS, step(pm), var_names=watched.split(), **QUIET)

            return fit, lambda trace: pm.summary(trace)["ess_bulk"].min()

        @job.by("JAGS")
        def _(size):
            return their_fit(*files(lambda rng, n: (bugs, simulate(rng, n), watched, {}), size))

        return build

    return register


def gibbs(**options):
    return lambda pm: pm.Gibbs(**options)


def failures(rng, n):
    t = rng.uniform(1, 100, n)
    return {"n": n, "t": t, "y": rng.poisson(rng.gamma(0.7, 1, n) * t)}


PUMPS = """for (i in 1:n) { rate[i] ~ dgamma(a, b); y[i] ~ dpois(rate[i] * t[i]) }
    a ~ dexp(1); b ~ dgamma(0.1, 1)"""


@declare("Gibbs: gamma–Poisson", (10, 600, 3000), "rates", failures, "a b", PUMPS, gibbs())
def pumps(pm, n, t, y):
    rate = pm.Gamma("rate", pm.Exponential("a", 1), pm.Gamma("b", 0.1, 1), shape=n)
    pm.Poisson("y", rate * t, observed=y)


@declare("Gibbs: a loop of scalars", (5, 30, 150), "variables", failures, "a b", PUMPS, gibbs())
def pumps_one_by_one(pm, n, t, y):
    a, b = pm.Exponential("a", 1), pm.Gamma("b", 0.1, 1)
    for i in range(n):
        pm.Poisson(f"y{i}", pm.Gamma(f"rate{i}", a, b) * t[i], observed=y[i])


def schools(rng, n):
    g, x = rng.integers(0, k := n // 30, n), rng.normal(size=n)
    y = rng.normal(50, 4, k)[g] + rng.normal(3, 1.5, k)[g] * x + rng.normal(0, 6, n)
    return {"n": n, "k": k, "g": g, "x": x, "y": y}


LINES = """for (i in 1:n) { y[i] ~ dnorm(a[g[i] + 1] + b[g[i] + 1] * x[i], tau[3]) }
    for (j in 1:k) { a[j] ~ dnorm(mu[1], tau[1]); b[j] ~ dnorm(mu[2], tau[2]) }
    for (j in 1:2) { mu[j] ~ dnorm(0, 1e-4) }
    for (j in 1:3) { tau[j] ~ dgamma(1, 1) }"""


@declare("Gibbs: blocked", (300, 3000, 15_000), "rows", schools, "mu tau", LINES, gibbs())
def lines(pm, n, k, g, x, y):
    mu, tau = pm.Normal("mu", 0, 100, shape=2), pm.Gamma("tau", 1, 1, shape=3)
    a, b = (pm.Normal("ab"[j], mu[j], tau=tau[j], shape=k) for j in (0, 1))
    pm.Normal("y", a[g] + b[g] * x, tau=tau[2], observed=y)


def outcomes(rng, n):
    X = np.column_stack([np.ones(n), rng.normal(size=(n, 4)) + rng.normal(size=(n, 1))])
    return {"n": n, "X": X, "y": 1 * (rng.logistic(size=n) < X @ [0.3, -0.5, 0.2, 0.6, 0])}


BINARY = """for (i in 1:n) { y[i] ~ dbern(p[i]); LINK(p[i]) <- inprod(X[i,], b) }
    for (j in 1:5) { b[j] ~ dnorm(0, 0.04) }"""
LOGIT, PROBIT = (BINARY.replace("LINK", link) for link in ("logit", "probit"))


@declare("Gibbs: Pólya–Gamma", (100, 400, 2000), "rows", outcomes, "b", LOGIT, gibbs())
def logit(pm, n, X, y):
    pm.Bernoulli("y", logit_p=X @ pm.Normal("b", 0, 5, shape=5), observed=y)


@declare("Gibbs: Albert–Chib", (100, 600, 3000), "rows", outcomes, "b", PROBIT, gibbs())
def probit(pm, n, X, y):
    pm.Bernoulli("y", pm.math.invprobit(X @ pm.Normal("b", 0, 5, shape=5)), observed=y)


def counts(rng, n):
    g = rng.integers(0, k := n // 10, n)
    return {"n": n, "k": k, "g": g, "y": rng.poisson(np.exp(rng.normal(1, 0.6, k))[g])}


COUNTS = """for (i in 1:n) { y[i] ~ dpois(exp(a[g[i] + 1])) }
    for (j in 1:k) { a[j] ~ dnorm(mu, pow(s, -2)) }
    mu ~ dnorm(0, 0.01); s ~ dunif(0, 10)"""


@declare("Slice", (100, 600, 3000), "rows", counts, "mu s", COUNTS, lambda pm: pm.Slice())
def group_effects(pm, n, k, g, y):
    a = pm.Normal("a", pm.Normal("mu", 0, 10), pm.Uniform("s", 0, 10), shape=k)
    pm.Poisson("y", pm.math.exp(a[g]), observed=y)


def levels(rng, n):
    """Three levels, each of which lasts for about ten steps."""
    centre = np.array([-4.0, 0, 4])
    y = rng.normal(centre[np.cumsum(rng.random(n) < 0.1) % 3])
    return {"n": n, "y": y, "centre": centre, "ones": np.ones(3)}


LEVELS = """for (i in 1:n) { y[i] ~ dnorm(mu[z[i]], tau) }
    for (j in 1:3) { mu[j] ~ dnorm(centre[j], 4) }
    tau ~ dgamma(2, 2)
"""
MIXTURE = LEVELS + "for (i in 1:n) { z[i] ~ dcat(w) }\n w ~ ddirch(ones)"
MARKOV = LEVELS + """z[1] ~ dcat(ones); for (i in 2:n) { z[i] ~ dcat(w[z[i-1],]) }
    for (j in 1:3) { w[j,1:3] ~ ddirch(ones) }"""  # fmt: skip
LABELS = (100, 400, 2000), "labels", levels, "mu tau w"


@declare("sample: mixture labels", *LABELS, MIXTURE)
@declare("Gibbs: mixture labels", *LABELS, MIXTURE, gibbs())
@declare("Gibbs: collapsed", *LABELS, MIXTURE, gibbs(collapse=["w", "mu"]))
def mixture(pm, n, y, centre, ones):
    z = pm.Categorical("z", pm.Dirichlet("w", ones), shape=n)
    pm.Normal("y", pm.Normal("mu", centre, 0.5)[z], tau=pm.Gamma("tau", 2, 2), observed=y)


@declare("sample: hidden Markov states", *LABELS, MARKOV)
@declare("Gibbs: hidden Markov states", *LABELS, MARKOV, gibbs())
def markov(pm, n, y, centre, ones):
    z = pm.DiscreteMarkovChain("z", pm.Dirichlet("w", ones, shape=(3, 3)), shape=n)
    pm.Normal("y", pm.Normal("mu", centre, 0.5)[z], tau=pm.Gamma("tau", 2, 2), observed=y)


def accidents(rng, n):
    return {"n": n, "y": rng.poisson(np.where(np.arange(n) < 0.4 * n, 3, 1.5))}


CHANGE = """for (i in 1:n) { y[i] ~ dpois(ifelse(i <= k, early, late)); even[i] <- 1 }
    k ~ dcat(even); early ~ dgamma(1, 0.1); late ~ dgamma(1, 0.1)"""


@declare("sample: change point", (100, 1000, 5000), "steps", accidents, "k early late", CHANGE)
def change_point(pm, n, y):
    early, late = pm.Gamma("early", 1, 0.1), pm.Gamma("late", 1, 0.1)
    before = np.arange(n) < pm.DiscreteUniform("k", 1, n)
    pm.Poisson("y", pm.math.where(before, early, late), observed=y)


rao_blackwell = Job("rao_blackwell", "Python", (100, 400, 2000), "labels")


@rao_blackwell.by("mixwell")
def _(size):
    import mixwell as pm

    with pm.Model() as model:
        mixture(pm, **levels(np.random.default_rng(1), size))
        trace = pm.sample(step=pm.Gibbs(), compute_convergence_checks=False, **QUIET)
    return lambda: pm.rao_blackwell(trace, ["w", "mu", "tau", "z"], model=model)
