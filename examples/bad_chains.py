"""What healthy, slow, unsettled and stranded chains look like, and what the diagnostics say.

Random walks with tuning off make each fault on purpose.
"""

import matplotlib.pyplot as plt

import mixwell as pm

normal = pm.Normal.dist(0, 1)
two_modes = pm.NormalMixture.dist([0.5, 0.5], [-10, 10], 1)
cases = {  # the target, the size of a step, and each chain's start
    "Healthy": (normal, 2.4, [-1, 0, 0, 1]),
    "Slow": (normal, 0.15, [-1, 0, 0, 1]),
    "Unsettled": (normal, 0.6, [-50, -30, 30, 50]),
    "Stranded": (two_modes, 2.4, [-10, -10, 10, 10]),
}

_, panels = plt.subplots(1, 4, figsize=(12, 3), layout="constrained")
for axes, (name, (target, scaling, starts)) in zip(panels, cases.items(), strict=True):
    with pm.Model():
        pm.Potential("target", pm.logp(target, pm.Flat("x")))
        trace = pm.sample(
            2000,
            pm.Metropolis(scaling=scaling, tune=False),
            tune=0,
            initvals=[{"x": start} for start in starts],
            compute_convergence_checks=False,
            random_seed=1,
        )
    draws = trace.posterior["x"].values
    axes.plot(draws.T, linewidth=0.6)
    axes.set(title=f"{name}: R-hat {pm.rhat(draws):.2f}, ESS {pm.ess(draws):.0f}", xlabel="draw")
plt.show()
