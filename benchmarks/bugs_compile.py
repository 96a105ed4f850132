"""How long large BUGS models take from text to compiled code: python benchmarks/bugs_compile.py"""

import time

import numpy as np

import mixwell as pm
from mixwell.sampling.plan import Plan

rng = np.random.default_rng(0)
ROWS, STEPS = 100_000, 5000
SERIES = {"n": STEPS, "y": rng.normal(size=STEPS).cumsum()}
MODELS = {
    "a first, tiny model": ("x ~ dnorm(0, 1)", {}),
    "a loop over 100,000 rows": (
        """for (i in 1:n) { y[i] ~ dbern(p[i]); logit(p[i]) <- a[g[i]] + inprod(X[i,], b) }
        for (j in 1:100) { a[j] ~ dnorm(0, tau) }; tau ~ dgamma(1, 1)
        for (k in 1:3) { b[k] ~ dnorm(0, 0.01) }""",
        {
            "n": ROWS,
            "y": rng.integers(0, 2, ROWS),
            "g": rng.integers(1, 101, ROWS),
            "X": rng.normal(size=(ROWS, 3)),
        },
    ),
    "a state-space model of 5,000 steps": (
        """x[1] ~ dnorm(0, 1); for (t in 2:n) { m[t] <- rho * x[t-1]; x[t] ~ dnorm(m[t], tau) }
        for (t in 1:n) { y[t] ~ dnorm(x[t], 1) }; rho ~ dunif(-1, 1); tau ~ dgamma(1, 1)""",
        SERIES,
    ),
    "a logical recurrence of 5,000 steps": (
        """x[1] <- 0; for (t in 2:n) { x[t] <- rho * x[t-1] + e[t]; e[t] ~ dnorm(0, tau) }
        for (t in 1:n) { y[t] ~ dnorm(x[t], 1) }; rho ~ dunif(-1, 1); tau ~ dgamma(1, 1)""",
        SERIES,
    ),
}

for title, (body, data) in MODELS.items():
    began = time.perf_counter()
    model = pm.from_bugs(f"model {{ {body} }}", data)
    read = time.perf_counter()
    Plan(model.freeze(), var_names=model.default_var_names)
    print(f"{title}: from_bugs {read - began:.2f} s, in all {time.perf_counter() - began:.2f} s")
