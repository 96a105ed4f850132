"""A travelling salesman by simulated annealing, and the modes of a posterior by restarts."""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

cities = np.random.default_rng(1).random((40, 2)) @ [1, 1j]


def length(tour):
    return np.abs(cities[tour] - cities[np.roll(tour, 1)]).sum()


def reverse_a_stretch(rng, tour):
    i, j = sorted(rng.integers(len(tour) + 1, size=2))
    tour[i:j] = tour[i:j][::-1]
    return tour


result = pm.anneal(length, np.arange(40), neighbor=reverse_a_stretch, random_seed=1)
print(f"tour length: {length(np.arange(40)):.2f} at first, {result.fun:.2f} at last")
pm.plot_anneal(result)

with pm.Model():
    x = pm.Normal("x", 1, 5)
    pm.Normal("square", x**2, 1, observed=9)
    print(pm.find_modes(restarts=20, random_seed=1))
plt.show()
