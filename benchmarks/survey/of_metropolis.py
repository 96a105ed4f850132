"""Metropolis on a logistic regression: beside PyMC, or for proposals of one's own, a NumPy loop."""

import importlib

import numpy as np
from jobs import Job
from of_gibbs import QUIET, logit, outcomes
from scipy import stats

TUNE = 500


def least_ess(draws):
    try:
        from mixwell import ess
    except ImportError:
        from arviz import ess
    return min(float(ess(column)) for column in np.moveaxis(draws, -1, 0))


def fitting(library, rows, step, draws=1000, **options):
    pm, data = importlib.import_module(library), outcomes(np.random.default_rng(1), rows)

    def fit():
        with pm.Model():
            logit(pm, **data)
            trace = pm.sample(draws, step=step(pm), chains=4, cores=2, **QUIET, **options)
        return trace.posterior["b"].values

    return fit, least_ess


walk = Job("Metropolis: random walk", "Python", (100, 2000, 10_000), "rows")
walk.by("mixwell")(lambda size: fitting("mixwell", size, lambda pm: pm.Metropolis()))
walk.by("PyMC")(lambda size: fitting("pymc", size, lambda pm: pm.Metropolis()))
adaptive = Job("AdaptiveMetropolis", "Python", (100, 2000, 10_000), "rows")
adaptive.by("mixwell")(lambda size: fitting("mixwell", size, lambda pm: pm.AdaptiveMetropolis()))
adaptive.by("PyMC")(lambda size: fitting("pymc", size, lambda pm: pm.DEMetropolisZ()))


def jump(rng, x):
    return x + 0.15 * rng.normal(size=5), 0.0


NEARBY = stats.norm([0.3, -0.5, 0.2, 0.6, 0], 0.25)


def loop(draws, share_of_jumps):
    """Four chains, with the independent proposals and their densities made in bulk."""
    data, rng = outcomes(np.random.default_rng(1), 200), np.random.default_rng(1)
    signed = data["X"] * (1 - 2 * data["y"])[:, None]

    def logp(b):
        return -np.logaddexp(0, signed @ b).sum() - b @ b / 50

    def chain():
        offers, kept = NEARBY.rvs((TUNE + draws, 5), rng), []
        x, here = offers[0], logp(offers[0])
        for offer, log_offer in zip(offers, NEARBY.logpdf(offers).sum(1), strict=True):
            if rng.random() < share_of_jumps:
                offer, log_ratio = jump(rng, x)
            else:
                z = (x - NEARBY.args[0]) / NEARBY.args[1]
                log_ratio = 5 * np.log(4 / (2 * np.pi) ** 0.5) - z @ z / 2 - log_offer
            if (there := logp(offer)) - here + log_ratio > -rng.exponential():
                x, here = offer, there
            kept.append(x)
        return kept[TUNE:]

    return lambda: np.array([chain() for _ in range(4)])


def declare(kind, proposal, share_of_jumps):
    job = Job(f"Metropolis: {kind}", "Python", (500, 2000, 10_000), "draws")
    job.by("NumPy loop")(lambda size: loop(size, share_of_jumps))

    @job.by("mixwell")
    def _(size):
        return fitting("mixwell", 200, lambda pm: pm.Metropolis(None, proposal), size, tune=TUNE)[0]


declare("a function proposes", jump, 1.0)
declare("independent proposals", NEARBY, 0.0)
declare("mixed proposals", [jump, NEARBY], 0.5)
