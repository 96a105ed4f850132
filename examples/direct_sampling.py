"""Beta(2, 6), whose mean is 0.25, by inversion, by rejection and by importance sampling."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import mixwell as pm


def unnormalised(x):
    return np.log(x) + 5 * np.log(1 - x)


draws = pm.inverse_transform(10_000, density=unnormalised, support=(0, 1), random_seed=1)
print("inversion: ", pm.expectation(lambda x: x, draws))

proposal = stats.norm(0.5, 0.5)
kept = pm.rejection_sample(stats.beta(2, 6), proposal, 10_000, random_seed=1)
print("rejection: ", pm.expectation(lambda x: x, kept.draws), kept)
pm.plot_rejection(kept)

weighted = pm.importance_sample(unnormalised, proposal, 10_000, random_seed=1)
print("importance:", weighted.expectation(lambda x: x))
print("log of the integral:", weighted.log_normalizer, "against", -np.log(42))
pm.plot_importance(weighted)
plt.show()
