"""BUGS models in process, beside JAGS with its glm module, whose four chains share two processes."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from jobs import Job

DRAWS = 1000
QUIET = {"random_seed": 1, "progressbar": False}
SCRATCH = tempfile.TemporaryDirectory()


def counts_with_effects(rng, n):
    site, x = rng.integers(1, n // 10 + 1, n), rng.normal(size=(n, 2))
    rate = np.exp(1 + x @ [0.3, -0.2] + rng.normal(0, 0.5, n // 10)[site - 1])
    text = """for (i in 1:n) { y[i] ~ dpois(m[i])
            log(m[i]) <- b[1] + b[2] * x[i,1] + b[3] * x[i,2] + e[site[i]] }
        for (j in 1:J) { e[j] ~ dnorm(0, tau) }
        for (k in 1:3) { b[k] ~ dnorm(0, 0.01) }
        s ~ dunif(0, 5); tau <- 1 / (s * s)"""
    return text, {"n": n, "J": n // 10, "site": site, "x": x, "y": rng.poisson(rate)}, "b s", {}


def censored_lifetimes(rng, n):
    x, limit = rng.normal(size=n), rng.uniform(0.5, 3, n)
    t = rng.weibull(1.5, n) * np.exp(-0.5 * x / 1.5)
    text = """for (i in 1:n) { over[i] ~ dinterval(t[i], limit[i])
            t[i] ~ dweib(r, exp(a + b * x[i])) }
        a ~ dnorm(0, 0.01); b ~ dnorm(0, 0.01); r ~ dexp(0.1)"""
    over = t > limit
    data = {"n": n, "x": x, "limit": limit, "over": over, "t": np.where(over, np.nan, t)}
    return text, data, "a b r", {"t": np.where(over, limit + 0.1, np.nan), "r": 1}


def local_level(rng, n):
    y = rng.normal(0, 0.3, n).cumsum() + rng.normal(size=n)
    y[-10:] = np.nan
    text = """x[1] ~ dnorm(0, 0.01); for (t in 2:n) { x[t] ~ dnorm(x[t-1], pow(s, -2)) }
        for (t in 1:n) { y[t] ~ dnorm(x[t], pow(r, -2)) }
        s ~ dunif(0, 10); r ~ dunif(0, 10)"""
    return text, {"n": n, "y": y}, "s r", {}


def garch(rng, n):
    y, h = np.zeros(n), 1.0
    for t in range(n):
        y[t] = rng.normal(0, h**0.5)
        h = 0.3 + 0.3 * y[t] ** 2 + 0.4 * h
    text = """h[1] <- 1; for (t in 2:n) { h[t] <- w + a * y[t-1]^2 + b * h[t-1] }
        for (t in 1:n) { y[t] ~ dnorm(0, 1 / h[t]) }
        w ~ dunif(0, 5); a ~ dunif(0, 1); b ~ dunif(0, 1)"""
    return text, {"n": n, "y": y}, "w a b", {}


def capture_recapture(rng, n):
    first, times = rng.integers(1, 8, n), np.arange(1, 9)
    alive = (times >= first[:, None]) & (times < (first + rng.geometric(0.3, n))[:, None])
    y = alive & ((rng.random((n, 8)) < 0.5) | (times == first[:, None]))
    text = """for (i in 1:n) { z[i, f[i]] <- 1
            for (t in (f[i] + 1):8) { z[i,t] ~ dbern(phi[t-1] * z[i,t-1]); y[i,t] ~ dbern(p * z[i,t]) } }
        for (t in 1:7) { phi[t] ~ dunif(0, 1) }
        p ~ dunif(0, 1)"""
    start = {"z": np.where(times > first[:, None], 1, np.nan)}
    return text, {"n": n, "f": first, "y": y}, "phi p", start


def repeated_counts(rng, n):
    x = rng.normal(size=n)
    y = rng.binomial(rng.poisson(np.exp(1.5 + 0.4 * x))[:, None], 0.5, (n, 3))
    text = """for (i in 1:n) { N[i] ~ dpois(exp(a + b * x[i]))
            for (j in 1:3) { y[i,j] ~ dbin(p, N[i]) } }
        a ~ dnorm(0, 0.1); b ~ dnorm(0, 0.1); p ~ dunif(0, 1); total <- sum(N)"""
    return text, {"n": n, "x": x, "y": y}, "a b p total", {"N": y.max(1) + 1}


def _network(rng, n):
    """Each node has two of the ten before it as parents, and a noisy reading."""
    parents = np.array([rng.integers(max(i - 10, 0), max(i, 1), 2) for i in range(n)]) + 1
    table, z = rng.dirichlet([2, 2, 2], (3, 3)), np.zeros(n, int)
    for i in range(1, n):
        z[i] = rng.choice(3, p=table[tuple(z[parents[i] - 1])])
    return parents, table, z + 1 + rng.normal(0, 0.6, n)


def looped_network(rng, n):
    parents, table, y = _network(rng, n)
    text = """z[1] ~ dcat(P[1,1,]); for (i in 2:n) { z[i] ~ dcat(P[z[of[i,1]], z[of[i,2]],]) }
        for (i in 1:n) { y[i] ~ dnorm(z[i], tau) }
        tau ~ dgamma(1, 1); total <- sum(z)"""
    return text, {"n": n, "of": parents, "P": table, "y": y}, "tau total", {}


def scalar_network(rng, n):
    parents, table, y = _network(rng, n)
    lines = [f"z{i} ~ dcat(P[z{a}, z{b},])" for i, (a, b) in enumerate(parents[1:], 2)]
    lines += [f"y[{i}] ~ dnorm(z{i}, tau)" for i in range(1, n + 1)]
    text = "\n".join(["z1 ~ dcat(P[1,1,]); tau ~ dgamma(1, 1)", *lines])
    return text, {"P": table, "y": y}, f"tau z1 z{n}", {}


def scalar_paths(rng, n):
    parents = _network(rng, n)[0]
    lines = [f"x{i} ~ dnorm(w * x{a} - 0.3 * x{b}, 1)" for i, (a, b) in enumerate(parents[1:], 2)]
    lines += [f"y[{i}] ~ dnorm(x{i}, 4)" for i in range(1, n + 1)]
    text = "\n".join(["x1 ~ dnorm(0, 1); w ~ dunif(-1, 1)", *lines])
    return text, {"y": rng.normal(size=n)}, f"w x1 x{n}", {}


def m_array(rng, n):
    later = np.arange(n) - np.arange(n)[:, None]
    cells = np.where(later >= 0, 0.7 * 0.5 * 0.35 ** later.clip(0), 0)
    m = rng.multinomial(200, np.column_stack([cells, 1 - cells.sum(1)]))
    text = """for (t in 1:n) { m[t, 1:(n+1)] ~ dmulti(q[t,], 200)
            phi[t] ~ dunif(0, 1); miss[t] <- 1 - p
            q[t,t] <- phi[t] * p; q[t, n+1] <- 1 - sum(q[t, 1:n])
            for (j in (t+1):n) { q[t,j] <- prod(phi[t:j]) * prod(miss[t:(j-1)]) * p }
            for (j in 1:(t-1)) { q[t,j] <- 0 } }
        p ~ dunif(0, 1)"""
    return text, {"n": n, "m": m}, "phi p", {}


def open_population(rng, n):
    born, times = rng.integers(0, 6, n)[:, None], np.arange(6)
    alive = (times >= born) & (times < born + rng.geometric(0.3, (n, 1)))
    y = alive & (rng.random((n, 6)) < 0.6) & (rng.random((n, 1)) < 0.7)
    text = """for (i in 1:n) { z[i,1] ~ dbern(g[1])
            for (t in 2:6) { z[i,t] ~ dbern(phi * z[i,t-1] + g[t] * prod(1 - z[i, 1:(t-1)])) }
            for (t in 1:6) { y[i,t] ~ dbern(p * z[i,t]) } }
        for (t in 1:6) { g[t] ~ dunif(0, 1) }
        phi ~ dunif(0, 1); p ~ dunif(0, 1)"""
    return text, {"n": n, "y": y}, "phi p g", {"z": np.ones((n, 6))}


def replicates(rng, n):
    text, data, *_ = counts_with_effects(rng, n)
    text += "\nfor (i in 1:n) { again[i] ~ dpois(m[i]) }\nworse <- step(max(again) - max(y))"
    return text, data, "b s worse", {}


MODELS = {
    counts_with_effects: ((100, 1000, 5000), "rows"),
    replicates: ((100, 600, 3000), "rows"),
    censored_lifetimes: ((100, 1000, 5000), "rows"),
    local_level: ((100, 250, 1000), "steps"),
    garch: ((100, 400, 1500), "steps"),
    capture_recapture: ((50, 300, 1500), "animals"),
    open_population: ((30, 75, 300), "animals"),
    repeated_counts: ((30, 100, 500), "sites"),
    looped_network: ((20, 200, 1000), "nodes"),
    scalar_network: ((10, 40, 200), "nodes"),
    scalar_paths: ((10, 40, 200), "nodes"),
    m_array: ((6, 15, 30), "years"),
}


def r_dump(values):
    def text(x):
        numbers = ",".join(map(repr, x.ravel("F").tolist())).replace("nan", "NA")
        return f"structure(c({numbers}), .Dim=c{x.shape})" if x.ndim > 1 else f"c({numbers})"

    return "".join(f"{name} <- {text(np.asarray(x, float))}\n" for name, x in values.items())


def files(make, size, without=()):
    """A folder with the model, its data and each chain's start; and the names to monitor."""
    text, data, monitored, start = make(np.random.default_rng(1), size)
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    (folder / "model").write_text(f"model {{ {text} }}")
    (folder / "data").write_text(r_dump({k: x for k, x in data.items() if k not in without}))
    for chain in range(4):
        seed = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {chain + 1}\n'
        (folder / f"start{chain}").write_text(r_dump(start) + seed)
    return folder, monitored.split()


def jags(folder, names, warm_up=500, draws=DRAWS, processes=2):
    for k in range(processes):
        lines = [
            "load glm",
            "load dic",
            'model in "model"',
            'data in "data"',
            "compile, nchains(2)",
        ]
        lines += [f"inits in start{2 * k + i}, chain({i + 1})" for i in range(2)]
        lines += ["initialize", f"update {warm_up}", *[f"monitor {name}" for name in names]]
        lines += [f"update {draws}", f"coda *, stem(c{k})"] * bool(names)
        (folder / f"script{k}").write_text("\n".join(lines) + "\n")

    def run():
        jobs = [["jags", f"script{k}"] for k in range(processes)]
        started = [subprocess.Popen(job, cwd=folder, stdout=subprocess.DEVNULL) for job in jobs]
        assert not any([process.wait() for process in started])

    return run


def coda_ess(folder):
    from arviz_stats.base import array_stats

    chains = [np.loadtxt(f)[:, 1].reshape(-1, DRAWS) for f in sorted(folder.glob("c?chain*"))]
    return np.nanmin(array_stats.ess(np.stack(chains, 1)))


def declare(name, sizes, unit, make, ours, theirs=None, **changes):
    """`ours` takes mixwell, a function that reads the model, and the names. `theirs` is like `jags`."""
    job = Job(name, "BUGS", sizes, unit)

    @job.by("mixwell")
    def _(size):
        import mixwell as pm

        folder, names = files(make, size)
        return ours(pm, lambda: pm.from_bugs(folder / "model", folder / "data"), names)

    if theirs:
        job.by("JAGS")(lambda size: theirs(*files(make, size, **changes)))


def our_fit(pm, read, names):
    return (
        lambda: pm.sample(model=read(), var_names=names, **QUIET),
        lambda trace: pm.summary(trace)["ess_bulk"].min(),
    )


def their_fit(folder, names):
    return jags(folder, names), lambda _: coda_ess(folder)


for make, (sizes, unit) in MODELS.items():
    declare(f"sample: {make.__name__.replace('_', ' ')}", sizes, unit, make, our_fit, their_fit)

COUNTS = (100, 600, 3000), "rows", counts_with_effects
declare(
    "from_bugs",
    (100, 10_000, 50_000),
    *COUNTS[1:],
    lambda pm, read, _: read,
    lambda folder, _: jags(folder, [], 0, processes=1),
)
declare(
    "sample and dic",
    *COUNTS,
    lambda pm, read, _: lambda: pm.dic(pm.sample(model=read(), var_names="deviance", **QUIET)),
    lambda folder, _: jags(folder, ["deviance"]),
)
declare(
    "sample_prior_predictive: series",
    (100, 250, 1000),
    "steps",
    local_level,
    lambda pm, read, _: lambda: pm.sample_prior_predictive(1000, read(), **QUIET),
    lambda folder, _: jags(folder, ["x", "y"], 0, 250),
    without=["y"],
)
