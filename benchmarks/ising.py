"""Effective draws a second of each method, on a 128 × 128 Ising lattice at the critical point.

    python benchmarks/ising.py

Each is one chain on one core, and times are of whole calls, warm-up included.
"""

import math
import time

import mixwell as pm

QUIET = {"chains": 1, "random_seed": 1, "progressbar": False, "compute_convergence_checks": False}

model = pm.Ising((128, 128), math.log(1 + math.sqrt(2)) / 2)
model.sample(10, **QUIET)
for method, sweeps in {"gibbs": 800_000, "swendsen_wang": 30_000, "wolff": 20_000}.items():
    began = time.perf_counter()
    draws = model.sample(sweeps, method, **QUIET).posterior
    seconds = time.perf_counter() - began
    series = draws["energy"].values, abs(draws["magnetization"].values)
    rates = ", ".join(f"{pm.ess(x, method='mean') / seconds:.1f}" for x in series)
    print(f"{method}: {seconds:.1f} s; ESS/s of energy and of |m|: {rates}")
