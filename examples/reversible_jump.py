"""Which polynomial, which predictors, and how many change points."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import gammaln

import mixwell as pm

rng = np.random.default_rng(1)
x = rng.normal(size=40)
y = 1 + x + 0.4 * x**2 + rng.normal(size=40)
models = {}
for degree, name in enumerate(["constant", "line", "quadratic", "cubic"]):
    with pm.Model() as models[name]:
        mean = np.vander(x, degree + 1) @ pm.Normal("b", 0, 1, shape=degree + 1)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)
for name, probability in pm.sample_rj(models, random_seed=1).probabilities.items():
    print(f"{name:10} {probability}")

X = rng.normal(size=(100, 30))
found = pm.select_variables(X, X[:, 3] - 0.5 * X[:, 7] + rng.normal(size=100), random_seed=1)
print("likely predictors:", np.flatnonzero(found.inclusion > 0.9))

days = np.arange(90)
counts = rng.poisson(np.repeat([2, 6, 3], 30))
running = np.append(0, counts.cumsum())


def loglike(position):
    """Each stretch has a rate with an Exponential(1/4) prior, which is integrated out."""
    edges = np.concatenate([[0], np.ceil(position), [len(days)]]).astype(int)
    events, lengths = np.diff(running[edges]), np.diff(edges)
    return (gammaln(1 + events) - (1 + events) * np.log(0.25 + lengths) + np.log(0.25)).sum()


trace = pm.sample_birth_death(
    loglike, {"position": pm.Uniform.dist(0, 89)}, pm.Poisson.dist(1), tune=100, random_seed=1
)
_, (top, bottom) = plt.subplots(2, layout="constrained")
top.plot(days, counts, ".")
top.set(xlabel="day", ylabel="events")
top.twinx().hist(trace["position"].ravel(), days, color="C1", alpha=0.5)
bottom.hist(trace["count"], np.arange(9) - 0.5, density=True, rwidth=0.8)
bottom.set(xlabel="change points", ylabel="probability")
plt.show()
