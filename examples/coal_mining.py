"""When did British coal mines become safer? A change point, written as a discrete unknown.

The counts are of explosions that killed ten or more, in each year from 1851 to 1961 (Jarrett 1979,
Biometrika 66, 191–193). Two years are left out, as in PyMC's tutorial, and get imputed.
"""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

nan = np.nan
# fmt: off
disasters = np.array([
    4, 5, 4, 0, 1, 4, 3, 4, 0, 6, 3, 3, 4, 0, 2, 6, 3, 3, 5, 4, 5, 3, 1, 4, 4, 1, 5, 5, 3, 4,
    2, 5, 2, 2, 3, 4, 2, 1, 3, nan, 2, 1, 1, 1, 1, 3, 0, 0, 1, 0, 1, 1, 0, 0, 3, 1, 0, 3, 2, 2,
    0, 1, 1, 1, 0, 1, 0, 1, 0, 0, 0, 2, 1, 0, 0, 0, 1, 1, 0, 2, 3, 3, 1, nan, 2, 1, 1, 1, 1, 2,
    4, 2, 0, 0, 1, 4, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 1,
])
# fmt: on
years = np.arange(1851, 1962)

with pm.Model():
    last_year = pm.DiscreteUniform("last_year", years[0], years[-1])
    early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
    rate = pm.Deterministic("rate", pm.math.where(years <= last_year, early, late))
    pm.Poisson("disasters", rate, observed=disasters)
    pm.explain()
    trace = pm.sample(random_seed=1)

print(pm.summary(trace, ["last_year", "early", "late", "disasters_unobserved"]).round(2))
figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(8, 5), layout="constrained")
top.plot(years, disasters, "o", color="gray", markersize=3, label="count")
top.plot(years, trace["rate"].mean(0), label="mean rate")
top.fill_between(
    years, *np.quantile(trace["rate"], [0.025, 0.975], 0), alpha=0.3, label="95% interval"
)
top.set(ylabel="disasters a year")
top.legend()
bottom.bar(years, (trace["last_year"][:, None] == years).mean(0))
bottom.set(xlabel="year", ylabel="P(last year at the early rate)")
plt.show()
