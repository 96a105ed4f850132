"""The size of a closed population, from 85 animals caught in 5 surveys: two models in BUGS.

The data has 300 more rows of zeros, and z[i] says whether row i is a real animal.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import posteriordb

import mixwell as pm

data = posteriordb.load("Mh_data")
folder = Path(__file__).parent
models = {name: pm.from_bugs(folder / f"{name}.bug", data) for name in ("M0", "Mh")}

traces = {}
for name, model in models.items():
    with model:
        traces[name] = trace = pm.sample(2000, random_seed=1)
        pm.sample_posterior_predictive(trace, extend_inferencedata=True, random_seed=1)
    print(name, pm.summary(trace, ["N", "p"]), sep="\n")

    always = (trace.posterior_predictive["y"] == 5).values.sum(-1)
    print(f"6 animals were caught every time; the chance of as many is {(always >= 6).mean():.3f}")

factor = pm.bayes_factor(models["Mh"], models["M0"], log=True, random_seed=1)
print("The log Bayes factor of Mh over M0 is", factor)

_, panels = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
for axes, (name, trace) in zip(panels, traces.items(), strict=True):
    pm.plot_posterior(trace, "N", ax=axes)
    axes.set_title(f"N under {name}")
plt.show()
