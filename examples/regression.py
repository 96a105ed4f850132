"""A straight line through noisy points. Needs scikit-learn, for the data."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_regression

import mixwell as pm

X, y = make_regression(100, 1, noise=20, random_state=1)

with pm.Model():
    w = pm.Normal("w", mu=0, sd=50)
    b = pm.Normal("b", mu=0, sd=50)
    esd = pm.HalfCauchy("esd", 5)
    pm.Normal("y", mu=w * X[:, 0] + b, sd=esd, observed=y)
    trace = pm.sample(10_000, random_seed=1)

print(pm.summary(trace))
pm.traceplot(trace)
plt.show()
