"""Anneal from fair coin flips to a 4 × 4 Ising torus, which gives its partition function."""

import mixwell as pm

with pm.Model():
    spins = 2 * pm.Bernoulli("up", 0.5, shape=(4, 4)) - 1
    neighbours = spins[[1, 2, 3, 0]] + spins[:, [1, 2, 3, 0]]
    # The evidence averages over the flips, whose probability 2^-16 is therefore divided out.
    pm.Potential("coupling", 0.4 * (spins * neighbours).sum() + 16 * pm.math.log(2))
    for sampler in (pm.sample_smc, pm.sample_ais):
        log_z = pm.evidence(sampler(random_seed=1))
        print(f"{sampler.__name__}: log Z = {log_z} (exactly 14.561093)")
