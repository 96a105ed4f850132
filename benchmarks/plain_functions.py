"""Effective draws per second from one Python function: python benchmarks/plain_functions.py [kernels]

mixwell runs with its defaults, and is charged for compiling, warm-up and checks. emcee has
max(32, 4 × dimensions) walkers that start from mixwell's draws, and is charged no burn-in.
Both are scored by the least bulk ESS of any coordinate. `kernels` compares mixwell's own instead.
"""

import sys
import time
import warnings

import emcee
import numba
import numpy as np

import mixwell as pm

rng = np.random.default_rng(0)


def precision(size):
    """Randomly rotated axes whose standard deviations span a factor of 30."""
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
    return axes * np.geomspace(1, 900, size) @ axes.T


def normal(size):
    matrix = precision(size)
    return lambda x: -0.5 * x @ matrix @ x


def vectorised_normal(size):
    matrix = precision(size)
    return lambda x: -0.5 * (x @ matrix * x).sum(axis=1)


def student(size):
    matrix = precision(size)
    return lambda x: -(5 + size) / 2 * np.log1p(x @ matrix @ x / 5)


def logistic(size):
    X = rng.normal(size=(200, size)) + 2 * rng.normal(size=(200, 1))
    X *= np.where(rng.logistic(size=200) < X[:, 0] - X[:, 1], -1, 1)[:, None]
    return lambda b: -np.logaddexp(0, X @ b).sum() - b @ b / 50


def orthant(_):
    return lambda x: -x.sum() if x.min() >= 0 else -np.inf


def rosenbrock(_):
    return lambda x: -(100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2) / 20


def ours(logp, size, **options):
    began = time.perf_counter()
    trace = pm.sample_density(logp, np.full(size, 0.5), random_seed=1, progressbar=False, **options)
    seconds = time.perf_counter() - began
    return pm.ess(trace.posterior["x"].values).min() / seconds, trace["x"]


def theirs(logp, size, draws, vectorize):
    walkers = max(32, 4 * size)
    sampler = emcee.EnsembleSampler(walkers, size, logp, vectorize=vectorize)
    began = time.perf_counter()
    sampler.run_mcmc(draws[:: len(draws) // walkers][:walkers], 2500 + 100 * size)
    seconds = time.perf_counter() - began
    return pm.ess(sampler.get_chain().swapaxes(0, 1)).min() / seconds


def against_emcee():
    cases = [(make, n) for make in (normal, vectorised_normal, student, logistic) for n in (5, 20)]
    for make, size in [*cases, (orthant, 5), (rosenbrock, 2)]:
        logp = make(size)
        rate, draws = ours(logp, size)
        peer = theirs(logp, size, draws, make is vectorised_normal)
        print(
            f"{make.__name__:18} {size:2}  mixwell {rate:7.0f}  emcee {peer:6.0f}  {rate / peer:5.1f}×"
        )


def among_kernels():
    for make, size in [(make, n) for make in (normal, logistic) for n in (5, 20)]:
        logp = make(size)
        steps = [pm.GradientFree(), pm.AdaptiveMetropolis(), pm.Slice(), pm.NUTS()]
        rates = {type(step).__name__: round(ours(logp, size, step=step)[0]) for step in steps}
        compiled = numba.njit(logp)
        compiled(np.zeros(size))
        print(make.__name__, size, rates, "under Numba:", round(ours(compiled, size)[0]))


if __name__ == "__main__":
    warnings.simplefilter("ignore", pm.ConvergenceWarning)
    for step in (None, pm.AdaptiveMetropolis(), pm.Slice(), pm.NUTS()):
        ours(normal(2), 2, step=step)
    among_kernels() if sys.argv[1:] == ["kernels"] else against_emcee()
