"""Three views of a trial of two doses against a placebo, in one figure."""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

arms = np.repeat([0, 1, 2], 40)
days = np.random.default_rng(0).gamma(6, np.array([10, 8.5, 7])[arms] / 6)

with pm.Model(coords={"arm": ["placebo", "low", "high"]}):
    mean = pm.LogNormal("mean", 2, 1, dims="arm")
    shape = pm.HalfNormal("shape", 10)
    pm.Gamma("days", shape, shape / mean[arms], observed=days)
    pm.Deterministic("days saved", mean[0] - mean[2])
    trace = pm.sample(random_seed=1)
    pm.sample_posterior_predictive(trace, extend_inferencedata=True, random_seed=1)

_, axes = plt.subplots(1, 3, figsize=(11, 3), layout="constrained")
pm.plot_forest(trace, "mean", ax=axes[0])
pm.plot_posterior(trace, "days saved", ref_val=0, ax=axes[1])
pm.plot_ppc(trace, ax=axes[2])
plt.show()
