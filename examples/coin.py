"""How biased is a coin that fell heads 7 times in 10?"""

import matplotlib.pyplot as plt
import numpy as np

import mixwell as pm

with pm.Model():
    theta = pm.Beta("theta", alpha=1, beta=1)
    pm.Bernoulli("heads", p=theta, observed=np.arange(10) < 7)
    mode = pm.find_MAP()
    trace = pm.sample(10_000, pm.NUTS(), start=mode, random_seed=1)

print("mode", mode["theta"])
print(pm.summary(trace))
pm.traceplot(trace)
pm.plot_posterior(trace)
plt.xlim(0, 1)
plt.show()
