"""Simulation-based calibration (Talts et al. 2018), with every rewrite on.

Parameters are drawn from the prior and data from them, both by NumPy. If the sampler is right, the
true values, and their log likelihood, rank uniformly among its draws.
"""

import numpy as np
import pytest
import scipy.special
import scipy.stats

import mixwell as pm

GROUPS, ROWS, DRAWS, REPLICATIONS = 10, 320, 19, 200
GROUP = np.minimum(np.random.default_rng(0).geometric(0.3, ROWS), GROUPS) - 1
DOSES = np.random.default_rng(1).normal(size=ROWS).round()


def gaussian(rng):
    """Centring, and the QR factor by group."""
    spread, noise, slope = abs(rng.normal()), rng.gamma(4, 0.5), rng.normal()
    effects = rng.normal(0, spread, GROUPS)
    y = rng.normal(effects[GROUP] + slope * DOSES, noise)
    a = pm.Normal("effects", 0, pm.HalfNormal("spread"), shape=GROUPS)
    pm.Normal("y", a[GROUP] + pm.Normal("slope") * DOSES, pm.Gamma("noise", 4, 2), observed=y)

    def log_likelihood(effects, slope, noise, **_):
        return scipy.stats.norm.logpdf(y, effects[GROUP] + slope * DOSES, noise).sum()

    return {"spread": spread, "noise": noise, "slope": slope, "effects": effects}, log_likelihood


def logistic(rng):
    """Centring of an effect that was written standardised, and merged rows."""
    spread, slope, z = abs(rng.normal(0, 2)), rng.normal(), rng.normal(size=GROUPS)
    y = rng.random(ROWS) < scipy.special.expit(spread * z[GROUP] + slope * DOSES)
    a = pm.HalfNormal("spread", 2) * pm.Normal("z", shape=GROUPS)
    pm.Bernoulli("y", logit_p=a[GROUP] + pm.Normal("slope") * DOSES, observed=y)

    def log_likelihood(spread, z, slope):
        return scipy.special.log_expit((2 * y - 1) * (spread * z[GROUP] + slope * DOSES)).sum()

    return {"spread": spread, "slope": slope, "z": z}, log_likelihood


@pytest.mark.parametrize("simulate", [gaussian, logistic])
def test_true_values_rank_uniformly(simulate, capsys):
    rng, ranks = np.random.default_rng(2), []
    for replication in range(REPLICATIONS):
        with pm.Model():
            truth, log_likelihood = simulate(rng)
            if not replication:
                pm.explain()
            trace = pm.sample(
                DRAWS, chains=1, thin=10, random_seed=rng, compute_convergence_checks=False
            )
        draws = {name: trace[name] for name in truth}
        points = [truth, *[{name: x[i] for name, x in draws.items()} for i in range(DRAWS)]]
        table = np.array(
            [np.hstack([*point.values(), log_likelihood(**point)]) for point in points]
        )
        ranks.append((table[1:] < table[0]).sum(0))
    explained = capsys.readouterr().out
    assert "reduction of y" in explained and "centring" in explained

    # Both a shift of the ranks and a wrong spread, for each quantity, with Bonferroni's correction.
    uniform = (np.array(ranks) + rng.random(np.shape(ranks))) / (DRAWS + 1)
    both = np.hstack([uniform, abs(2 * uniform - 1)])
    assert scipy.stats.ks_1samp(both, scipy.stats.uniform.cdf).pvalue.min() * both.shape[1] > 1e-3
