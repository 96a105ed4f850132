"""Latent Dirichlet allocation by collapsed Gibbs, on simulated documents whose topics can be seen.

The 25 words form a 5 × 5 grid, and each true topic is one row or one column of it
(the "bars" of Griffiths and Steyvers 2004).
"""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

rng = np.random.default_rng(0)
documents, length, topics = 300, 60, 10
bars = np.vstack([np.kron(np.eye(5), np.ones(5)), np.kron(np.ones(5), np.eye(5))]) / 5
mixes = rng.dirichlet(np.full(topics, 0.3), documents)
word = np.concatenate([rng.choice(25, length, p=mix @ bars) for mix in mixes])
document = np.repeat(np.arange(documents), length)

with pm.Model():
    theta = pm.Dirichlet("theta", np.full(topics, 0.3), shape=(documents, topics))
    phi = pm.Dirichlet("phi", np.full(25, 0.5), shape=(topics, 25))
    z = pm.Categorical("z", theta[document])
    pm.Categorical("word", phi[z], observed=word)

    step = pm.Gibbs(collapse=[theta, phi])
    pm.explain(step=step)
    # One chain, since each would number the topics in an order of its own.
    trace = pm.sample(
        100,
        step,
        tune=400,
        chains=1,
        var_names="phi",
        compute_convergence_checks=False,
        random_seed=1,
    )

figure, grid = plt.subplots(2, 5, figsize=(9, 4), layout="constrained")
for axes, topic in zip(grid.flat, trace["phi"].mean(0), strict=True):
    image = axes.imshow(topic.reshape(5, 5), vmin=0, vmax=0.25, cmap="Blues")
    axes.set(xticks=[], yticks=[])
figure.colorbar(image, ax=grid, label="probability of the word")
figure.suptitle("The ten topics that were found")
plt.show()
