"""A correlated normal distribution, sampled by a tuned random walk."""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

with pm.Model():
    pm.MvNormal("x", mu=[1.0, -1.0], cov=[[1.0, 1.5], [1.5, 4.0]], shape=(1, 2))
    trace = pm.sample(10_000, pm.Metropolis(), random_seed=1)

points = trace["x"][:, 0]
print("mean", points.mean(0), "covariance", np.cov(points.T), sep="\n")
plt.plot(*points.T, ".", markersize=2, alpha=0.2)
plt.xlabel("x[0, 0]")
plt.ylabel("x[0, 1]")
plt.show()
