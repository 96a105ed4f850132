"""Maths score against socio-economic status in 100 simulated schools, by Gibbs and by NUTS.

Each school has its own line, and the lines share a prior. Small schools shrink most towards it.
"""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

rng = np.random.default_rng(0)
pupils = rng.integers(4, 60, 100)
school = np.repeat(np.arange(100), pupils)
status = rng.normal(size=school.size)
intercepts, slopes = rng.normal(50, 4, 100), rng.normal(3, 1.5, 100)
score = rng.normal(intercepts[school] + slopes[school] * status, 6)

with pm.Model():
    mean_a, mean_b = pm.Normal("mean_a", 50, 20), pm.Normal("mean_b", 0, 10)
    a = pm.Normal("a", mean_a, pm.InverseGamma("var_a", 1, 1) ** 0.5, shape=100)
    b = pm.Normal("b", mean_b, pm.InverseGamma("var_b", 1, 1) ** 0.5, shape=100)
    noise = pm.InverseGamma("var_noise", 1, 1) ** 0.5
    pm.Normal("score", a[school] + b[school] * status, noise, observed=score)

    pm.explain(step=pm.Gibbs())
    gibbs, nuts = (pm.sample(2000, step, random_seed=1) for step in (pm.Gibbs(), pm.NUTS()))

for trace in (gibbs, nuts):
    summary = pm.summary(trace, ["mean_a", "mean_b", "var_a", "var_b", "var_noise"])
    print(summary[["mean", "sd", "ess_bulk"]])

own = np.array([np.polyfit(status[school == j], score[school == j], 1) for j in range(100)])
pooled = np.column_stack([gibbs["b"].mean(0), gibbs["a"].mean(0)])
_, (alone, together, sizes) = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
ends = np.array([-2, 2])
for axes, lines, title in ((alone, own, "Each school alone"), (together, pooled, "Hierarchical")):
    axes.plot(ends, lines[:, 1] + np.outer(ends, lines[:, 0]), color="C0", alpha=0.3)
    axes.set(title=title, xlabel="socio-economic status", ylabel="maths score", ylim=(25, 75))
sizes.vlines(pupils, own[:, 0], pooled[:, 0], color="0.8", zorder=0)
sizes.scatter(pupils, own[:, 0], 12, "0.5", label="alone")
sizes.scatter(pupils, pooled[:, 0], 12, "C0", label="hierarchical")
sizes.set(title="Small schools shrink most", xlabel="pupils", ylabel="slope")
sizes.legend()
plt.show()
