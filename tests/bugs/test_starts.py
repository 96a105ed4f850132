"""Where chains start in models that JAGS needs initial values for."""

import numpy as np
from scipy import stats
from support import assert_mean

import mixwell as pm


def test_repeated_counts_do_not_start_among_the_largest_populations():
    """Only the far tail of the prior gives sixty counts that all exceed those observed."""
    rng = np.random.default_rng(1)
    y = rng.binomial(rng.poisson(4, (60, 1)), 0.6, (60, 4))
    model = pm.from_bugs(
        """model { for (i in 1:60) { N[i] ~ dpois(exp(a)); for (j in 1:4) { y[i,j] ~ dbin(p, N[i]) } }
        a ~ dnorm(0, 0.1); p ~ dunif(0, 1) }""",
        {"y": y},
    )
    trace = pm.sample(3000, model=model, var_names="p", random_seed=1, progressbar=False)
    a, p, N = np.linspace(0.8, 2.4, 80), np.linspace(0.25, 0.85, 80), np.arange(40)
    given_count = stats.binom.pmf(y[..., None, None], N, p[:, None]).prod(1)
    logs = np.log(given_count @ stats.poisson.pmf(N[:, None], np.exp(a))).sum(0) - 0.05 * a**2
    assert_mean(trace.posterior["p"], np.average(p, weights=np.exp(logs - logs.max()).sum(1)))
