"""The effect of coaching in eight schools (Rubin 1981): a funnel, written in its natural form."""

import matplotlib.pyplot as plt

import mixwell as pm

effects = [28, 8, -3, 7, -1, 1, 18, 12]
errors = [15, 10, 16, 11, 9, 11, 10, 18]

with pm.Model(coords={"school": list("ABCDEFGH")}):
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    theta = pm.Normal("theta", mu, tau, dims="school")
    pm.Normal("y", theta, errors, observed=effects)
    trace = pm.sample(5000, random_seed=1)

print(pm.summary(trace, ["mu", "tau"]))  # the exact means are 4.3968 and 3.5977
print("P(tau < 1) =", pm.expectation(lambda draw: draw["tau"] < 1, trace))  # 0.1999

_, (schools, funnel) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
pm.plot_forest(trace, "theta", ax=schools)
funnel.scatter(trace["theta"][:, 0] - trace["mu"], trace["tau"], 4, alpha=0.3)
funnel.set(xlabel="theta[A] − mu", ylabel="tau", yscale="log")
plt.show()
