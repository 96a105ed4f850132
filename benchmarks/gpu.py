"""Races `device="gpu"` against NumPyro on a logistic regression of 1,000,000 × 100.

    python benchmarks/gpu.py [--device jax --rows 20000 --columns 20]

The target is twice NumPyro's ESS per second: the least bulk ESS of any coefficient, over the time
from the data in host memory to the draws in host memory, compiling included. Both use float64,
vectorise their chains, and tune a diagonal metric. It needs `pip install numpyro`.
"""

import argparse
import time

import jax
import numpy as np
import numpyro
from numpyro import distributions, infer
from scipy.special import expit

import mixwell as pm


def with_mixwell(X, y, options):
    with pm.Model():
        beta = pm.Normal("beta", 0, 1, shape=X.shape[1])
        pm.Bernoulli("y", logit_p=X @ beta, observed=y)
        trace = pm.sample(
            options.draws, chains=options.chains, device=options.device, random_seed=options.seed
        )
    return trace.posterior["beta"].values


def with_numpyro(X, y, options):
    def model(X, y):
        beta = numpyro.sample("beta", distributions.Normal(0, 1).expand([X.shape[1]]))
        numpyro.sample("y", distributions.Bernoulli(logits=X @ beta), obs=y)

    mcmc = infer.MCMC(
        infer.NUTS(model),
        # NumPyro has no default length, so it gets Stan's.
        num_warmup=options.numpyro_warmup,
        num_samples=options.draws,
        num_chains=options.chains,
        chain_method="vectorized",
        progress_bar=False,
        jit_model_args=True,
    )
    mcmc.run(jax.random.PRNGKey(options.seed), jax.device_put(X), jax.device_put(y))
    return np.asarray(mcmc.get_samples(group_by_chain=True)["beta"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="gpu", choices=["gpu", "jax"])
    sizes = {"rows": 10**6, "columns": 100, "chains": 16, "draws": 1000, "numpyro-warmup": 1000}
    for name, default in (sizes | {"seed": 1}).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    numpyro.enable_x64()

    rng = np.random.default_rng(0)
    X = rng.normal(size=(options.rows, options.columns))
    truth = rng.normal(size=options.columns) / np.sqrt(options.columns)
    y = (rng.random(options.rows) < expit(X @ truth)).astype(int)

    print("device:", jax.devices()[0].device_kind)
    rates, means, errors = [], [], []
    for engine in (with_mixwell, with_numpyro):
        began = time.perf_counter()
        draws = engine(X, y, options)
        seconds, ess = time.perf_counter() - began, pm.ess(draws).min()
        rates.append(ess / seconds)
        means.append(draws.mean((0, 1)))
        errors.append(pm.mcse(draws))
        print(
            f"{engine.__name__.removeprefix('with_')}: {seconds:.1f} s, ESS {ess:.0f}, "
            f"{rates[-1]:.0f} a second, R-hat {pm.rhat(draws).max():.3f}"
        )
    gap = np.abs(means[0] - means[1]) / np.hypot(*errors)
    print(
        f"ratio {rates[0] / rates[1]:.2f} (target 2); means differ by {gap.max():.1f} errors at most"
    )


if __name__ == "__main__":
    main()
