"""Effective draws a second on models with discrete unknowns, against PyMC's default sampler.

    python benchmarks/discrete.py [mixwell | pymc] [MODEL ...]

Run `pymc` with an interpreter that has it. Times are of whole calls, compiling included, after a
small fit has loaded the library. The ESS is the least, bulk or tail, over the listed variables.
"""

import logging
import sys
import time
import warnings

import numpy as np


def change_point(pm, rng, n=111):
    t = np.arange(n)
    y = rng.poisson(np.where(t < 0.36 * n, 3.1, 0.9))
    tau = pm.DiscreteUniform("tau", 0, n - 1)
    early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
    pm.Poisson("y", pm.math.switch(tau >= t, early, late), observed=y)
    return ["tau", "early", "late"]


def mixture(pm, rng, n=500):
    centres = np.array([-3.0, 0.0, 4.0])
    y = rng.normal(rng.choice(centres, n, p=[0.3, 0.3, 0.4]))
    w, mu = pm.Dirichlet("w", np.ones(3)), pm.Normal("mu", centres, 1, shape=3, initval=centres)
    z = pm.Categorical("z", w, shape=n)
    pm.Normal("y", mu[z], pm.HalfNormal("sigma", 2), observed=y)
    return ["w", "mu", "sigma"]


def hidden_markov(pm, rng, n=300):
    """PyMC has no Markov chain of its own, so both libraries get the moves as a potential."""
    centres = np.array([-1.5, 1.5])
    y = rng.normal(centres[np.cumsum(rng.random(n) < 0.1) % 2])
    P = pm.Dirichlet("P", np.ones((2, 2)))
    mu = pm.Normal("mu", centres, 0.5, shape=2, initval=centres)
    z = pm.Categorical("z", np.full(2, 0.5), shape=n)
    pm.Potential("moves", pm.math.log(P[z[:-1], z[1:]]).sum())
    pm.Normal("y", mu[z], pm.HalfNormal("sigma", 2), observed=y)
    return ["P", "mu", "sigma"]


def measure(pm, build, seed, **size):
    import arviz_stats

    began = time.perf_counter()
    with pm.Model():
        names = build(pm, np.random.default_rng(0), **size)
        trace = pm.sample(chains=4, cores=2, random_seed=seed, progressbar=False)
    seconds = time.perf_counter() - began
    ess = min(
        float(arviz_stats.ess(trace, var_names=names, **options)[name].min())
        for options in ({"method": "bulk"}, {"method": "tail", "prob": (0.05, 0.95)})
        for name in names
    )
    return seconds, ess


def main(mode="mixwell", *names):
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    pm = __import__("pymc" if mode == "pymc" else "mixwell")
    models = [globals()[name] for name in names] or [change_point, mixture, hidden_markov]
    for build in models:
        if mode != "pymc" or build is models[0]:
            measure(pm, change_point if mode == "pymc" else build, 0, n=20)
        runs = [measure(pm, build, seed) for seed in range(3 if mode == "mixwell" else 1)]
        seconds, ess = sorted(runs, key=lambda run: run[1] / run[0])[len(runs) // 2]
        print(
            f"{build.__name__}: {seconds:.3f} s, ESS {ess:.0f}, {ess / seconds:.0f}/s", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
