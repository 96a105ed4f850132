"""`pm.Gibbs` against JAGS on one core, and the cost of a sweep as the labels grow in number.

    python benchmarks/gibbs.py [MODEL ... | sweeps]

Both make 4 chains of 500 + `draws` iterations. The score is the smallest bulk ESS of the watched
variables, over the time to build, compile and sample. JAGS runs with and without its glm module, and
the better one counts. Importing mixwell isn't timed.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import mixwell as pm

QUIET = {"cores": 1, "random_seed": 1, "progressbar": False, "compute_convergence_checks": False}
MODELS = {}


def model(data, watch, draws, bugs):
    def register(build):
        MODELS[build.__name__] = data, build, watch.split(), draws, bugs
        return build

    return register


def school_data(rng, schools=100, n=3000):
    g, x = rng.integers(0, schools, n), rng.normal(size=n)
    y = rng.normal(50, 4, schools)[g] + rng.normal(3, 1.5, schools)[g] * x + rng.normal(0, 6, n)
    return {"J": schools, "N": n, "g": g + 1, "x": x, "y": y}


@model(school_data, "mu_a mu_b tau_a tau_b tau", 1000, """
  for (i in 1:N) { y[i] ~ dnorm(a[g[i]] + b[g[i]] * x[i], tau) }
  for (j in 1:J) { a[j] ~ dnorm(mu_a, tau_a); b[j] ~ dnorm(mu_b, tau_b) }
  mu_a ~ dnorm(0, 1e-4); mu_b ~ dnorm(0, 1e-4)
  tau_a ~ dgamma(1, 1); tau_b ~ dgamma(1, 1); tau ~ dgamma(1, 1)""")  # fmt: skip
def regression(d):
    a, b = (
        pm.Normal(v, pm.Normal(f"mu_{v}", 0, 100), tau=pm.Gamma(f"tau_{v}", 1, 1), shape=d["J"])
        for v in "ab"
    )
    g = d["g"] - 1
    pm.Normal("y", a[g] + b[g] * d["x"], tau=pm.Gamma("tau", 1, 1), observed=d["y"])


def mixture_data(rng, n=1000):
    z = rng.choice(3, n, p=[0.3, 0.5, 0.2])
    y = rng.normal(np.array([-4.0, 0, 4])[z], np.array([1, 0.7, 1.3])[z])
    return {"N": n, "y": y, "centre": np.array([-4.0, 0, 4]), "ones": np.ones(3)}


@model(mixture_data, "mu tau w", 1000, """
  for (i in 1:N) { z[i] ~ dcat(w); y[i] ~ dnorm(mu[z[i]], tau[z[i]]) }
  for (k in 1:3) { mu[k] ~ dnorm(centre[k], 4); tau[k] ~ dgamma(2, 2) }
  w ~ ddirch(ones)""")  # fmt: skip
def mixture(d):
    z = pm.Categorical("z", pm.Dirichlet("w", d["ones"]), shape=d["N"])
    mu, tau = pm.Normal("mu", d["centre"], 0.5), pm.Gamma("tau", 2, 2, shape=3)
    pm.Normal("y", mu[z], tau=tau[z], observed=d["y"])


def logit_data(rng, n=1000):
    X = np.column_stack([np.ones(n), rng.normal(size=(n, 5)) + rng.normal(size=(n, 1))])
    return {"N": n, "X": X, "y": 1 * (rng.logistic(size=n) < X @ rng.normal(0, 0.5, 6))}


@model(logit_data, "b", 500, """
  for (i in 1:N) { y[i] ~ dbern(ilogit(inprod(X[i, ], b))) }
  for (k in 1:6) { b[k] ~ dnorm(0, 0.04) }""")  # fmt: skip
def logit(d):
    pm.Bernoulli("y", logit_p=d["X"] @ pm.Normal("b", 0, 5, shape=6), observed=d["y"])


def count_data(rng, groups=50, n=500):
    g, x = rng.integers(0, groups, n), rng.normal(size=n)
    y = rng.poisson(np.exp(rng.normal(1, 0.6, groups)[g] + 0.3 * x))
    return {"J": groups, "N": n, "g": g + 1, "x": x, "y": y}


@model(count_data, "mu b sigma", 1000, """
  for (i in 1:N) { y[i] ~ dpois(exp(a[g[i]] + b * x[i])) }
  for (j in 1:J) { a[j] ~ dnorm(mu, pow(sigma, -2)) }
  mu ~ dnorm(0, 0.01); b ~ dnorm(0, 0.01); sigma ~ dunif(0, 10)""")  # fmt: skip
def counts(d):
    a = pm.Normal("a", pm.Normal("mu", 0, 10), pm.Uniform("sigma", 0, 10), shape=d["J"])
    pm.Poisson("y", pm.math.exp(a[d["g"] - 1] + pm.Normal("b", 0, 10) * d["x"]), observed=d["y"])


def pump_data(rng):
    t = rng.uniform(1, 100, 10)
    return {"t": t, "y": rng.poisson(rng.gamma(0.7, 1, 10) * t)}


@model(pump_data, "alpha beta", 1000, """
  for (i in 1:10) { rate[i] ~ dgamma(alpha, beta); y[i] ~ dpois(rate[i] * t[i]) }
  alpha ~ dexp(1); beta ~ dgamma(0.1, 1)""")  # fmt: skip
def pumps(d):
    rate = pm.Gamma("rate", pm.Exponential("alpha", 1), pm.Gamma("beta", 0.1, 1), shape=10)
    pm.Poisson("y", rate * d["t"], observed=d["y"])


def r_dump(name, value):
    numbers = f"c({', '.join(map(repr, np.ravel(value, 'F').tolist()))})"
    shaped = f"structure({numbers}, .Dim = c{np.shape(value)})" if np.ndim(value) > 1 else numbers
    return f"{name} <- {shaped}\n"


def run_jags(data, watch, draws, bugs, modules):
    """The seconds that it took, and its draws shaped (chain, draw, column)."""
    script = [
        *modules,
        "model in m",
        "data in d",
        "compile, nchains(4)",
        "initialize",
        "update 500",
    ]
    script += [*[f"monitor {name}" for name in watch], f"update {draws}", "coda *", "exit\n"]
    files = {"m": f"model {{{bugs}}}", "d": "".join(r_dump(*item) for item in data.items())}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (files | {"script": "\n".join(script)}).items():
            Path(folder, name).write_text(text)
        began = time.perf_counter()
        subprocess.run(["jags", "script"], cwd=folder, check=True, capture_output=True)
        seconds = time.perf_counter() - began
        chains = [np.loadtxt(Path(folder, f"CODAchain{c}.txt"))[:, 1] for c in (1, 2, 3, 4)]
    return seconds, np.reshape(chains, (4, -1, draws)).swapaxes(1, 2)


def run_mixwell(data, build, watch, draws):
    began = time.perf_counter()
    with pm.Model():
        build(data)
        posterior = pm.sample(draws, pm.Gibbs(), tune=500, var_names=watch, **QUIET).posterior
    seconds = time.perf_counter() - began
    return seconds, np.concatenate([posterior[v].values.reshape(4, draws, -1) for v in watch], -1)


def race(name):
    make_data, build, watch, draws, bugs = MODELS[name]
    data = make_data(np.random.default_rng(0))
    # This loads the kernels from their cache, which happens once in a process.
    run_mixwell(data, build, watch, 4)
    runs = {
        "mixwell": run_mixwell(data, build, watch, draws),
        "JAGS": run_jags(data, watch, draws, bugs, []),
        "JAGS glm": run_jags(data, watch, draws, bugs, ["load glm"]),
    }
    ours, rates = runs["mixwell"][1], []
    for label, (seconds, x) in runs.items():
        rates.append(pm.ess(x).min() / seconds)
        gap = abs(x.mean((0, 1)) - ours.mean((0, 1))) / np.hypot(pm.mcse(x), pm.mcse(ours))
        print(f"{name:11}{label:9}{seconds:7.3f} s {rates[-1]:9.0f} ESS/s   |z| ≤ {gap.max():.1f}")
    print(f"{name:11}{rates[0] / max(rates[1:]):.1f} × JAGS")


def topics(d):
    theta = pm.Dirichlet("theta", np.full(10, 0.1), shape=(d["N"] // 100, 10))
    words = pm.Dirichlet("w", np.full(1000, 0.01), shape=(10, 1000))
    z = pm.Categorical("z", theta[np.arange(d["N"]) // 100])
    pm.Categorical("y", words[z], observed=np.random.default_rng(0).zipf(1.2, d["N"]) % 1000)


def seconds_for(sweeps, collapse):
    began, step = time.perf_counter(), pm.Gibbs(collapse=collapse)
    pm.sample(1, step, tune=sweeps, chains=1, var_names="w", **QUIET)
    return time.perf_counter() - began


def sweeps():
    """The difference between a long and a short run, each the best of three, leaves out compiling."""
    cases = [(mixture, None), (mixture, ["w", "mu"]), (topics, None), (topics, ["theta", "w"])]
    for build, collapse in cases:
        for n in (10_000, 100_000):
            with pm.Model():
                build(mixture_data(np.random.default_rng(0), n))
                count = (20_000_000 if (build, collapse) == (mixture, None) else 2_000_000) // n
                set_up = min(seconds_for(0, collapse) for _ in range(2))
                short, long = (
                    min(seconds_for(tune, collapse) for _ in range(3))
                    for tune in (count, 2 * count)
                )
            each = (long - short) / count
            print(
                f"{build.__name__:8} collapse={collapse!s:15} {n:7} labels: {each * 1e3:6.2f} ms a "
                f"sweep, {each / n * 1e9:4.0f} ns a label, set up in {set_up:.2f} s"
            )


if __name__ == "__main__":
    for chosen in sys.argv[1:] or [*MODELS, "sweeps"]:
        sweeps() if chosen == "sweeps" else race(chosen)
