"""The README's regression: a straight line through noisy points."""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

rng = np.random.default_rng(1)
x = rng.normal(size=100)
y = 1 + 2.5 * x + 0.8 * rng.normal(size=100)

with pm.Model():
    intercept = pm.Normal("intercept", mu=0, sigma=10)
    slope = pm.Normal("slope", mu=0, sigma=10)
    noise = pm.HalfNormal("noise", sigma=5)
    pm.Normal("y", mu=intercept + slope * x, sigma=noise, observed=y)
    trace = pm.sample(random_seed=1)

print(pm.summary(trace))
pm.plot_posterior(trace)
plt.show()
