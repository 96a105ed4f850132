"""Weigh two distant modes by parallel tempering, and look at the ladder that it tuned."""

import matplotlib.pyplot as plt

import mixwell as pm

with pm.Model():
    x = pm.Normal("x", 0, 50)
    pm.Potential("modes", pm.logp(pm.NormalMixture.dist([0.3, 0.7], [-20, 20], 1), x))
    trace = pm.sample(step=pm.ParallelTempering(), random_seed=1)

print(f"weight of the left mode: {(trace['x'] < 0).mean():.3f} (exactly 0.3)")
print(f"round trips of each chain: {trace.ladder['round_trips'].values}")
pm.plot_ladder(trace)
plt.show()
