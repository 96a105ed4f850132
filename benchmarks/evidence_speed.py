"""Seconds to a log evidence within ±0.1: mixwell, dynesty, and PyMC's SMC.

    python benchmarks/evidence_speed.py mixwell
    python benchmarks/evidence_speed.py dynesty
    $PEERS_PYTHON benchmarks/evidence_speed.py pymc

Each time runs from the model's definition to the estimate, after a small fit has warmed the caches.
A peer that ends with a larger error than 0.1 also gets a projected time, by the square-root law.
"""

import sys
import time

import numpy as np
from scipy import special, stats

SIZE = 10
_rng = np.random.default_rng(5)
X = _rng.normal(size=(100, SIZE))
Y = X @ _rng.normal(size=SIZE) + _rng.normal(size=100)
CENTRE = np.full(SIZE, 20 / np.sqrt(SIZE))
MODES = [(0.3, -CENTRE, 1.0), (0.7, CENTRE, 1.5)]
PRIOR_SD = {"regression": 5.0, "two modes": 20.0}
TRUTH = {
    "regression": stats.multivariate_normal(cov=25 * X @ X.T + np.eye(100)).logpdf(Y),
    "two modes": np.log(sum(w * stats.norm(0, np.hypot(20, s)).pdf(m).prod() for w, m, s in MODES)),
}


def build(pm, name):
    with pm.Model() as model:
        x = pm.Normal("x", 0, PRIOR_SD[name], shape=SIZE)
        if name == "regression":
            pm.Normal("y", X @ x, 1, observed=Y)
        else:
            terms = [np.log(w) + pm.logp(pm.Normal.dist(m, s), x).sum() for w, m, s in MODES]
            pm.Potential("modes", pm.math.logaddexp(*terms))
    return model


def by_mixwell(name, small=False):
    import mixwell as pm

    found = pm.evidence(model=build(pm, name), random_seed=1, progressbar=False)
    return found.value, found.error


def by_pymc(name, small=False):
    import pymc as pm

    model, draws = build(pm, name), 100 if small else 2000
    trace = pm.sample_smc(
        draws, chains=4, cores=2, model=model, random_seed=1, progressbar=False,
        compute_convergence_checks=False,
    )  # fmt: skip
    stages = trace.sample_stats["log_marginal_likelihood"].values.reshape(4, -1)
    ends = [np.hstack(chain).astype(float) for chain in stages]
    ends = np.array([end[np.isfinite(end)][-1] for end in ends])
    return special.logsumexp(ends) - np.log(4), ends.std(ddof=1) / 2


def by_dynesty(name, small=False):
    import dynesty

    heights = [np.log(w) - SIZE * np.log(s * np.sqrt(2 * np.pi)) for w, _, s in MODES]

    def regression(x):
        residuals = Y - X @ x
        return -0.5 * residuals @ residuals - 50 * np.log(2 * np.pi)

    def two_modes(x):
        near, far = x + CENTRE, x - CENTRE
        return np.logaddexp(heights[0] - near @ near / 2, heights[1] - far @ far / 4.5)

    sampler = dynesty.NestedSampler(
        regression if name == "regression" else two_modes,
        lambda u: PRIOR_SD[name] * special.ndtri(u),
        SIZE,
        rstate=np.random.default_rng(1),
    )
    sampler.run_nested(print_progress=False, maxiter=10 if small else None, add_live=not small)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


def main(tool):
    run = globals()[f"by_{tool}"]
    for name, truth in TRUTH.items():
        run(name, small=True)
        began = time.perf_counter()
        value, error = run(name)
        seconds = time.perf_counter() - began
        projected = f"  projected {seconds * (error / 0.1) ** 2:.0f} s" if error > 0.1 else ""
        print(
            f"{tool:8} {name:11} {seconds:7.3f} s  off by {value - truth:+.3f}  "
            f"error {error:.3f}{projected}",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1])
