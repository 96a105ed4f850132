"""A random walk on 0, 1, …, 20 that stays put at the ends."""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

T = (np.eye(21, k=1) + np.eye(21, k=-1)) / 2
T[0, 0] = T[-1, -1] = 0.5
chain = pm.MarkovChain(T)
print(chain, "reversible:", chain.is_reversible)
print("spectral gap:", chain.spectral_gap, "conductance:", chain.conductance)
print("mixing time:", chain.mixing_time(0.25))
print("mean state:", pm.expectation(lambda x: x, chain.simulate(100_000, 17, random_seed=1)))
pm.plot_markov_chain(chain, start=17, steps=300)
plt.show()
