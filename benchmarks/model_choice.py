"""Reversible jump and variable selection against exact answers: python benchmarks/model_choice.py [SEEDS]

For each problem it prints the seconds per run, how often the truth lay within two standard errors,
and the root mean square of the z-scores, which should be near 1.
"""

import sys
import time

import numpy as np
from scipy import special, stats

import mixwell as pm


def regressions(rows, sizes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, max(sizes)))
    y, models, logs = (
        X[:, : sizes[1]] @ rng.normal(0, 0.3, sizes[1]) + rng.normal(size=rows),
        {},
        [],
    )
    for size in sizes:
        with pm.Model() as models[size]:
            pm.Normal("y", X[:, :size] @ pm.Normal("b", 0, 0.3, shape=size), 1, observed=y)
        cov = np.eye(rows) + 0.09 * X[:, :size] @ X[:, :size].T
        logs.append(stats.multivariate_normal(cov=cov).logpdf(y))
    return jumping(models, logs)


def schools():
    y, sigma = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    with pm.Model() as pooled:
        pm.Normal("y", pm.Normal("mu", 0, 5), sigma, observed=y)
    with pm.Model() as hierarchy:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, sigma, observed=y)
    logs = [stats.multivariate_normal(cov=25 + np.diag(sigma**2)).logpdf(y), -31.3113]
    return jumping({"pooled": pooled, "hierarchy": hierarchy}, logs)


def jumping(models, logs):
    exact = logs - special.logsumexp(logs)

    def run(seed):
        found = pm.sample_rj(models, random_seed=seed, progressbar=False).log_probabilities.values()
        return np.array([(f.value - log, f.error) for f, log in zip(found, exact, strict=True)]).T

    return run


def selection():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 20)) + 2 * rng.normal(size=(100, 1))
    y = X[:, 0] - 0.3 * X[:, 1] + rng.normal(size=100)
    exact = pm.select_variables(X, y).inclusion

    def run(seed):
        found = pm.select_variables(X, y, method="sample", random_seed=seed, progressbar=False)
        return (found.inclusion - exact)[1:], found.error[1:]

    return run


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 20
    problems = {
        "regressions on 1 to 5 columns": regressions(50, [1, 2, 3, 4, 5]),
        "regressions on 45, 50 and 55": regressions(300, [45, 50, 55]),
        "eight schools, pooled or not": schools(),
        "selection among 20 columns": selection(),
    }
    for name, run in problems.items():
        run(seeds)
        began = time.perf_counter()
        misses, errors = np.concatenate([run(seed) for seed in range(seeds)], 1)
        seconds, z = (time.perf_counter() - began) / seeds, misses / errors
        print(
            f"{name:31} {seconds:.2f} s, largest error {errors.max():.3f}, "
            f"covered {np.mean(abs(z) < 2):.0%}, RMS z {np.sqrt(np.mean(z**2)):.2f}"
        )
