"""Radon in 919 Minnesota homes: a multilevel regression, with predictions for a new county."""

import matplotlib.pyplot as plt
import pandas as pd
import posteriordb

import mixwell as pm

homes = pd.DataFrame(posteriordb.load("radon_mn"))
uranium = homes.groupby("county_idx")["log_uppm"].first()

with pm.Model(coords={"county": uranium.index, "home": homes.index}) as model:
    where = pm.Data("where", uranium.index.get_indexer(homes["county_idx"]), dims="home")
    floor = pm.Data("floor", homes["floor_measure"], dims="home")
    soil = pm.Data("soil", uranium, dims="county")

    expected = pm.Normal("intercept", 0, 2) + pm.Normal("soil_effect", 0, 1) * soil
    level = pm.Normal("level", expected, pm.HalfNormal("county_sd", 1), dims="county")
    mean = level[where] + pm.Normal("floor_effect", 0, 1) * floor
    pm.Normal("y", mean, pm.HalfNormal("home_sd", 1), observed=homes["log_radon"], dims="home")

with model:
    prior = pm.sample_prior_predictive(random_seed=1)
    trace = pm.sample(random_seed=1)
    pm.sample_posterior_predictive(trace, extend_inferencedata=True, random_seed=1)
    pm.compute_log_likelihood(trace)
print(pm.summary(trace, "~level"))
trace.save("radon.nc")

with pm.Model():
    mean = pm.Normal("intercept", 0, 2) + pm.Normal("floor_effect", 0, 1) * homes["floor_measure"]
    pm.Normal("y", mean, pm.HalfNormal("home_sd", 1), observed=homes["log_radon"])
    pooled = pm.compute_log_likelihood(pm.sample(random_seed=1))
print(pm.compare({"multilevel": trace, "pooled": pooled})[["elpd", "elpd_diff", "dse"]])

# A basement in county 70, which has the most data, and one in a county that has none.
uranium.loc[86] = 0.3
with model:
    pm.set_data(
        {"where": uranium.index.get_indexer([70, 86]), "floor": [0, 0], "soil": uranium},
        coords={"home": ["in 70", "in 86"], "county": uranium.index},
    )
    new = pm.sample_posterior_predictive(pm.load("radon.nc"), predictions=True, random_seed=1)
print(pm.summary(new, kind="stats"))

_, (before, after, counties) = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
pm.plot_ppc(prior, group="prior", ax=before)
pm.plot_ppc(trace, ax=after)
after.set_ylim(top=0.75)
pm.plot_forest(trace, "level", coords={"county": range(66, 76)}, ax=counties)
plt.show()
