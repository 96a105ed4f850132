"""Choose the degree of a polynomial by its evidence, and compare the ways of estimating that."""

import warnings

import numpy as np

import mixwell as pm

rng = np.random.default_rng(0)
x = np.linspace(-1, 1, 40)
y = 1 + 2 * x - 1.5 * x**2 + rng.normal(0, 0.5, x.size)


def polynomial(degree):
    with pm.Model() as model:
        coefficients = pm.Normal("coefficients", 0, 2, shape=degree + 1)
        pm.Normal("y", np.vander(x, degree + 1) @ coefficients, pm.HalfNormal("sd", 1), observed=y)
    return model


models = {degree: polynomial(degree) for degree in (1, 2, 3, 4)}
for degree, probability in pm.model_probabilities(models, random_seed=1).items():
    print(f"degree {degree}: probability {probability.value:.4f} ± {probability.error:.4f}")
print("Bayes factor of degree 2 over 3:", pm.bayes_factor(models[2], models[3], random_seed=1))

with models[2]:
    trace = pm.sample(random_seed=1)
    for method in ("smc", "ais", "stepping_stone", "bridge", "chib"):
        print(f"{method:15}", pm.evidence(trace, method=method, random_seed=1))
    with warnings.catch_warnings(record=True, action="always") as doubts:
        print(f"{'harmonic':15}", pm.evidence(trace, method="harmonic", random_seed=1))
    print(doubts[0].message)
