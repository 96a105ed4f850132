"""Spin systems at the critical point, Gaussian mixtures, and the tools for their labels."""

import math

import numpy as np
from jobs import Job
from of_bugs import DRAWS, files, their_fit
from of_gibbs import QUIET

CRITICAL, SWEEPS = math.log(1 + math.sqrt(2)) / 2, 200


def spins(name, sides, call):
    job = Job(name, "Python", tuple(side**2 for side in sides), "sites")

    @job.by("mixwell")
    def _(size):
        import mixwell as pm

        return lambda: call(pm, (math.isqrt(size),) * 2)

    return job


def ising(method, sides):
    def call(pm, shape):
        return pm.Ising(shape, CRITICAL).sample(SWEEPS, method, tune=0, **QUIET)

    return spins(f"Ising: {method}", sides, call)


def potts(method, sides):
    def call(pm, shape):
        return pm.Potts(shape, 1.0, states=3).sample(SWEEPS, method, tune=0, **QUIET)

    return spins(f"Potts: {method}", sides, call)


def checkerboard(spins, table, sweeps):
    """The plain way: one site at a time, with a lookup table and xorshift."""
    n, x = len(spins), np.uint64(88172645463325252)
    for half in range(2 * sweeps):
        for i in range(n):
            row, above, below = spins[i], spins[i - 1], spins[(i + 1) & (n - 1)]
            for j in range((i + half) & 1, n, 2):
                x ^= x << np.uint64(13)
                x ^= x >> np.uint64(7)
                x ^= x << np.uint64(17)
                up = above[j] + below[j] + row[(j - 1) & (n - 1)] + row[(j + 1) & (n - 1)]
                row[j] = x < table[up]


def scalar_loop():
    """A function of a side and the sweeps, compiled beforehand."""
    import numba

    loop = numba.njit(nogil=True)(checkerboard)
    table = (2.0**64 / (1 + np.exp(-4 * CRITICAL * (np.arange(5) - 2)))).astype(np.uint64)
    loop(np.ones((2, 2), np.uint8), table, 1)
    return lambda side, sweeps: loop(np.ones((side, side), np.uint8), table, sweeps)


@ising("gibbs", (16, 512, 1024)).by("a scalar Numba loop")
def _(size):
    from concurrent.futures import ThreadPoolExecutor

    loop = scalar_loop()
    return lambda: list(ThreadPoolExecutor(2).map(loop, [math.isqrt(size)] * 4, [SWEEPS] * 4))


@ising("swendsen_wang", (16, 128, 256)).by("SciPy's connected_components")
def _(size):
    from scipy.sparse import coo_array, csgraph

    sites, rng = np.arange(size).reshape(math.isqrt(size), -1), np.random.default_rng(1)
    ends = np.array([np.ravel([sites, sites]), np.ravel([np.roll(sites, 1, a) for a in (0, 1)])])

    def run():
        x = np.ones(size, np.int8)
        for _ in range(4 * SWEEPS):
            held = (x[ends[0]] == x[ends[1]]) & (rng.random(2 * size) > math.exp(-2 * CRITICAL))
            bonds = coo_array((np.ones(held.sum()), ends[:, held]), (size, size))
            count, cluster = csgraph.connected_components(bonds, directed=False)
            x = rng.integers(2, size=count, dtype=np.int8)[cluster]

    return run


ising("metropolis", (16, 128, 256))
ising("wolff", (16, 128, 256))
potts("gibbs", (16, 128, 256))
potts("auto", (16, 128, 256))
# Each rung takes a fixed number of sweeps, and the rungs grow with the side.
spins(
    "Ising: log_partition", (4, 32, 64), lambda pm, x: pm.Ising(x, CRITICAL).log_partition(**QUIET)
)


def clusters(rng, n):
    return rng.normal(size=(n, 2)) + np.array([[0, 0], [5, 1], [1, 6]])[rng.integers(3, size=n)]


def in_bugs(rng, n):
    """JAGS has no sampler for the default prior unless the means are independent of the precisions."""
    X = clusters(rng, n)
    text = """for (i in 1:n) { z[i] ~ dcat(w); X[i,1:2] ~ dmnorm(means[z[i],], T[,,z[i]]) }
        for (j in 1:3) { T[1:2,1:2,j] ~ dwish(S, 4); means[j,1:2] ~ dmnorm(m, 0.05 * inverse(S)) }
        w ~ ddirch(ones); largest <- max(w)"""
    data = {"n": n, "X": X, "m": X.mean(0), "S": np.diag(X.var(0) / 16), "ones": np.ones(3)}
    return text, data, "largest", {"z": np.where(X[:, 0] > 3, 2, np.where(X[:, 1] > 3, 3, 1))}


def mixture(name, k, collapsed, sizes):
    job = Job(f"GaussianMixture: {name}", "Python", sizes, "rows")

    @job.by("mixwell")
    def _(size):
        import mixwell as pm

        X = clusters(np.random.default_rng(1), size)
        return (
            lambda: pm.GaussianMixture(k).sample(X, DRAWS, collapsed, **QUIET),
            lambda trace: pm.ess(trace.posterior["weights"].values.max(-1)),
        )

    return job


@mixture("collapsed", 3, True, (100, 200, 1000)).by("JAGS")
@mixture("plain", 3, False, (100, 200, 1000)).by("JAGS")
def _(size):
    return their_fit(*files(in_bugs, size))


mixture("Dirichlet process", None, True, (100, 200, 1000))


def switched(size):
    """Draws of labels and means, whose three components each chain numbers in its own way."""
    rng, orders = np.random.default_rng(1), np.array([np.roll([0, 1, 2], c) for c in range(4)])
    z = (np.arange(size) + (rng.random((4, DRAWS, size)) < 0.1)) % 3
    return {
        "z": (z + np.arange(4)[:, None, None]) % 3,
        "mu": rng.normal(orders[:, None], 0.1, (4, DRAWS, 3)),
    }


def labels(name, sizes, unit, rows):
    job = Job(name, "Python", sizes, unit)

    @job.by("mixwell")
    def _(size):
        import mixwell as pm
        from mixwell.results.trace import group

        trace = pm.Trace.of_groups({"posterior": group(switched(rows(size)), {}, {})})
        return lambda: getattr(pm, name)(trace, "z")

    return job


@labels("coclustering", (100**2, 500**2, 1500**2), "pairs", math.isqrt).by("SciPy's pdist")
def _(size):
    from scipy.spatial.distance import pdist, squareform

    z = switched(math.isqrt(size))["z"].reshape(4 * DRAWS, -1)
    return lambda: 1 - squareform(pdist(np.ascontiguousarray(z.T, float), "hamming"))


labels("relabel", (100, 1000, 5000), "labels", int)
