"""Plain Gibbs against blocked and collapsed Gibbs, where the effects are tied closely to their mean."""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

y = np.random.default_rng(0).normal(1, 3, 40)
with pm.Model():
    mean = pm.Normal("mean", 0, 10)
    effects = pm.Normal("effects", mean, 0.4, shape=40)
    pm.Normal("y", effects, 3, observed=y)

    steps = {
        "plain": pm.Gibbs(blocks=False),
        "blocked": pm.Gibbs(blocks=[[mean, effects]]),
        "collapsed": pm.Gibbs(collapse=effects),
    }
    traces = {
        name: pm.sample(2000, step, compute_convergence_checks=False, random_seed=1)
        for name, step in steps.items()
    }

_, grid = plt.subplots(2, 3, figsize=(12, 5), sharey="row", layout="constrained")
for (path, correlation), (name, trace) in zip(grid.T, traces.items(), strict=True):
    draws = trace.posterior["mean"].values
    path.plot(draws[0, :500], linewidth=0.7)
    path.set(title=f"{name}: ESS {pm.ess(draws):.0f} of {draws.size}", xlabel="draw", ylabel="mean")
    correlation.bar(range(100), pm.autocorr(draws).mean(0)[:100], width=1)
    correlation.set(xlabel="lag", ylabel="autocorrelation")
plt.show()
