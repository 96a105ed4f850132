"""A random walk on two distant modes, with a step that is too small, about right, and too large."""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

target = {"w": [0.3, 0.7], "mu": [-20, 20], "sigma": 10}
grid = np.linspace(-60, 60, 200)
density = np.exp(pm.logp(pm.NormalMixture.dist(**target), grid).eval())

_, rows = plt.subplots(3, 3, figsize=(12, 7), sharex="col", sharey="col", layout="constrained")
for (path, histogram, correlation), size in zip(rows, (1, 50, 2000), strict=True):
    with pm.Model():
        pm.NormalMixture("x", **target)
        step = pm.Metropolis(scaling=size, tune=False)
        trace = pm.sample(2000, step, chains=1, compute_convergence_checks=False, random_seed=1)
    accepted, draws = float(trace.sample_stats["acceptance_rate"].mean()), trace["x"][None]
    path.plot(draws[0], linewidth=0.7)
    path.set(title=f"step {size}: {accepted:.0%} accepted, ESS {pm.ess(draws):.0f}", ylabel="x")
    histogram.hist(draws[0], np.linspace(-60, 60, 41), density=True)
    histogram.plot(grid, density, color="black")
    histogram.set(ylabel="density")
    correlation.bar(range(200), pm.autocorr(draws)[0, :200], width=1)
    correlation.set(ylabel="autocorrelation")
for axes, label in zip(rows[-1], ("draw", "x", "lag"), strict=True):
    axes.set(xlabel=label)
plt.show()
