"""A Python function as the target, and a differential-equation solver inside a model."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import odeint

import mixwell as pm


def banana(x):
    return -0.5 * x[0] ** 2 - 0.5 * (x[1] - 0.5 * x[0] ** 2) ** 2


trace = pm.sample_density(banana, [0.0, 0.0], 4000, random_seed=1)
print(pm.summary(trace))
pm.plot_pair(trace)

times = np.linspace(0, 10, 21)


def population(rate, capacity):
    return odeint(lambda n, _: rate * n * (1 - n / capacity), 1.0, times)[:, 0]


counts = np.random.default_rng(1).normal(population(0.8, 50), 2)
with pm.Model():
    rate, capacity = pm.LogNormal("rate", 0, 0.5), pm.LogNormal("capacity", 4, 0.5)
    expected = pm.black_box(population, rate, capacity, shape=len(times))
    pm.Normal("counts", expected, 2, observed=counts)
    print(pm.summary(pm.sample(random_seed=1)))
plt.show()
