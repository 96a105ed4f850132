"""Cleans a noisy black-and-white picture with an Ising prior.

A pixel x of ±1 that is seen as y ~ Normal(x, σ) has the likelihood exp(x y / σ²), but for a
constant. So the posterior is an Ising model again, with a field of y / σ² at each site.
"""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

NOISE = 1.5
rows, columns = np.indices((96, 144))
radius = np.hypot(rows - 48, columns - 44)
ring, bar = (radius > 16) & (radius < 34), (abs(columns - 112) < 14) & (abs(rows - 48) < 34)
picture = np.where(ring | bar, 1, -1)
noisy = np.random.default_rng(1).normal(picture, NOISE)

posterior = pm.Ising(picture.shape, coupling=0.8, field=noisy / NOISE**2, periodic=False)
trace = posterior.sample(500, "gibbs", thin=10, keep_spins=True, random_seed=1)
mean = trace["spins"].mean(0)

panels = {
    "original": picture,
    "noisy": noisy,
    "one draw": trace["spins"][-1],
    "posterior mean": mean,
}
figure, axes = plt.subplots(2, 2, figsize=(8, 6), layout="constrained")
for ax, (title, image) in zip(axes.flat, panels.items(), strict=True):
    ax.imshow(image, cmap="gray")
    ax.set(title=f"{title}: {np.mean(np.sign(image) != picture):.1%} wrong", xticks=[], yticks=[])
before, after = (np.mean(np.sign(image) != picture) for image in (noisy, mean))
print(f"wrong pixels: {before:.1%} before, {after:.1%} after")
plt.show()
