"""How many normal components are there in 250 numbers? By LOO, evidence and reversible jump."""

import matplotlib.pyplot as plt
import numpy as np
import posteriordb

import mixwell as pm

y = np.array(posteriordb.load("low_dim_gauss_mix")["y"][:250])


def mixture(k):
    with pm.Model() as model:
        weights = pm.Dirichlet("weights", np.full(k, 4))
        means = pm.Normal("means", 0, 5, shape=k, transform=pm.distributions.transforms.ordered)
        sds = pm.LogNormal("sds", 0, 0.5, shape=k)
        pm.NormalMixture("y", weights, means, sds, observed=y)
    return model


models, traces = {k: mixture(k) for k in (1, 2, 3)}, {}
for k, model in models.items():
    with model:
        # A third component can split either peak, so that posterior has two modes.
        traces[k] = pm.sample(step=pm.ParallelTempering() if k == 3 else None, random_seed=1)
        pm.compute_log_likelihood(traces[k])
print(pm.summary(traces[2]))

print(pm.compare(traces)[["elpd", "elpd_diff", "dse"]])
evidences = {k: pm.evidence(traces[k], model=models[k], random_seed=1) for k in models}
print(pm.model_probabilities(evidences))
jumps = pm.sample_rj(models, random_seed=1)
print(jumps)

_, panels = plt.subplots(1, 3, figsize=(12, 3.2), layout="constrained")
for k, axes in zip((1, 2), panels, strict=False):
    pm.plot_ppc(pm.sample_posterior_predictive(traces[k], models[k], random_seed=1), ax=axes)
    axes.set_title(f"k = {k}")
panels[2].hist(traces[3]["means"], 80, histtype="step")
panels[2].set(title="k = 3", xlabel="each component's mean", ylabel="draws")
plt.show()
