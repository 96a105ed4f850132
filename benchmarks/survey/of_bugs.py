"""BUGS models in process, beside JAGS with its glm module, whose four chains share two processes."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from jobs import Job

DRAWS = 1000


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


MODELS = {
    counts_with_effects: ((100, 2000, 10_000), "rows"),
    censored_lifetimes: ((100, 2000, 10_000), "rows"),
    local_level: ((100, 400, 2000), "steps"),
    garch: ((200, 1000, 5000), "steps"),
    capture_recapture: ((50, 400, 2000), "animals"),
    repeated_counts: ((30, 100, 500), "sites"),
    looped_network: ((20, 200, 1000), "nodes"),
    scalar_network: ((10, 40, 200), "nodes"),
    scalar_paths: ((10, 40, 200), "nodes"),
    m_array: ((6, 14, 30), "years"),
}


def r_dump(values):
    def text(x):
        numbers = ",".join(map(repr, x.ravel("F").tolist())).replace("nan", "NA")
        return f"structure(c({numbers}), .Dim=c{x.shape})" if x.ndim > 1 else f"c({numbers})"

    return "".join(f"{name} <- {text(np.asarray(x, float))}\n" for name, x in values.items())


def files(make, size):
    text, data, monitored, start = make(np.random.default_rng(1), size)
    folder = Path(tempfile.mkdtemp())
    for name, contents in (
        ("m", f"model {{ {text} }}"),
        ("d", r_dump(data)),
        ("i", r_dump(start) + '".RNG.name" <- "base::Mersenne-Twister"\n'),
    ):
        (folder / name).write_text(contents)
    return folder, monitored.split()


def jags(folder, commands, processes=2):
    for k in range(processes):
        head = (
            'load glm\nmodel in "m"\ndata in "d"\ncompile, nchains(2)\ninits in "i"\ninitialize\n'
        )
        (folder / f"s{k}").write_text(head + commands.replace("STEM", f"c{k}"))

    def run():
        jobs = [["jags", f"s{k}"] for k in range(processes)]
        started = [subprocess.Popen(job, cwd=folder, stdout=subprocess.DEVNULL) for job in jobs]
        assert not any(process.wait() for process in started)

    return run


def coda_ess(folder):
    import arviz

    chains = [np.loadtxt(f)[:, 1].reshape(-1, DRAWS) for f in sorted(folder.glob("c?chain*"))]
    return np.nanmin([arviz.ess(x) for x in np.stack(chains, 1)])


def declare(make, sizes, unit):
    job = Job(f"sample: {make.__name__.replace('_', ' ')}", "BUGS", sizes, unit)

    @job.by("mixwell")
    def _(size):
        import mixwell as pm

        folder, names = files(make, size)
        return (
            lambda: pm.sample(
                model=pm.from_bugs(folder / "m", folder / "d"),
                var_names=names,
                random_seed=1,
                progressbar=False,
            ),
            lambda trace: pm.summary(trace)["ess_bulk"].min(),
        )

    @job.by("JAGS")
    def _(size):
        folder, names = files(make, size)
        monitors = "".join(f"monitor {name}\n" for name in names)
        run = jags(folder, f"update 500\n{monitors}update {DRAWS}\ncoda *, stem(STEM)\n")
        return run, lambda _: coda_ess(folder)


for make, (sizes, unit) in MODELS.items():
    declare(make, sizes, unit)
