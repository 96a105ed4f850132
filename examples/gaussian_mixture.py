"""A Dirichlet process finds how many clusters there are, and which rows belong together."""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

rng = np.random.default_rng(0)
X = np.vstack([
    rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 70),
    rng.multivariate_normal([4, 0], [[0.4, 0], [0, 1.5]], 50),
    rng.multivariate_normal([0, 6], [[1, -0.3], [-0.3, 0.4]], 30),
])  # fmt: skip

trace = pm.GaussianMixture(None).sample(X, 2000, random_seed=1)
print("weights:", trace["weights"].mean(0)[:4].round(2))

_, (points, pairs, counts) = plt.subplots(1, 3, figsize=(11, 3.5), layout="constrained")
points.scatter(*X.T, 12, np.median(trace["z"], 0), cmap="tab10", vmax=9)
points.set(title="Each row's usual label", xlabel="first feature", ylabel="second feature")
plt.colorbar(pairs.imshow(pm.coclustering(trace, "z"), cmap="Blues"), ax=pairs)
pairs.set(title="P(same cluster)", xlabel="row", ylabel="row")
for offset, least in ((-0.2, 0), (0.2, 0.1)):
    found = (trace["weights"] > least).sum(1) if least else trace["clusters"]
    shares = np.bincount(found) / found.size
    counts.bar(np.arange(shares.size) + offset, shares, 0.4, label=f"weight above {least}")
counts.set(title="Number of clusters", xlabel="clusters", ylabel="probability", xlim=(1.5, 8.5))
counts.legend()
plt.show()
