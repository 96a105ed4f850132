"""A regression on 5,000 rows under each of several likelihoods, in mixwell or in nutpie.

python benchmarks/distributions.py [FAMILY ...]
$PEERS_PYTHON benchmarks/distributions.py --nutpie [FAMILY ...]
"""

import argparse
import importlib
import time

import numpy as np

ROWS = 5_000
rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, 3))
ETA = X @ [0.5, -0.3, 0.2]
NORMAL, MEAN = ETA + rng.normal(size=ROWS), np.exp(ETA)
GAMMA, WEIBULL = rng.gamma(2, MEAN / 2), MEAN * rng.weibull(1.5, ROWS)
COUNTS, KEPT = rng.poisson(GAMMA), rng.random(ROWS) < 0.7
ORDINAL = np.digitize(ETA + rng.logistic(size=ROWS), [-1, 0, 1])
SHARE = 1 / (1 + 1 / MEAN)
BETA = rng.beta(5 * SHARE, 5 - 5 * SHARE).clip(1e-9, 1 - 1e-9)
TRUNCATED = np.abs(NORMAL + 1) - 1


def likelihoods(pm, eta, s):
    """`eta` is the linear predictor, and `s` a positive parameter."""
    mu, p = pm.math.exp(eta), pm.math.sigmoid(eta)
    return {
        "StudentT": lambda: pm.StudentT("y", 4, eta, sigma=s, observed=NORMAL),
        "SkewNormal": lambda: pm.SkewNormal("y", mu=eta, sigma=s, alpha=1, observed=NORMAL),
        "Gamma": lambda: pm.Gamma("y", s, s / mu, observed=GAMMA),
        "Beta": lambda: pm.Beta("y", p * s, (1 - p) * s, observed=BETA),
        "probit": lambda: pm.Bernoulli("y", pm.math.invprobit(eta), observed=NORMAL > 0),
        "NegativeBinomial": lambda: pm.NegativeBinomial("y", mu, s, observed=COUNTS),
        "ZeroInflatedPoisson": lambda: pm.ZeroInflatedPoisson(
            "y", s / (1 + s), mu, observed=COUNTS * KEPT
        ),
        "BetaBinomial": lambda: pm.BetaBinomial(
            "y", p * s, (1 - p) * s, 20, observed=np.rint(20 * BETA)
        ),
        "OrderedLogistic": lambda: pm.OrderedLogistic(
            "y", eta, s * np.array([-1, 0, 1]), compute_p=False, observed=ORDINAL
        ),
        "TruncatedNormal": lambda: pm.TruncatedNormal("y", eta, s, lower=-1, observed=TRUNCATED),
        "censored-Weibull": lambda: pm.Censored(
            "y", pm.Weibull.dist(s, mu), None, 2.0, observed=np.minimum(WEIBULL, 2)
        ),
        "censored-Gamma": lambda: pm.Censored(
            "y", pm.Gamma.dist(s, s / mu), None, 2.0, observed=np.minimum(GAMMA, 2)
        ),
    }


def build(pm, name):
    with pm.Model() as model:
        likelihoods(pm, X @ pm.Normal("b", shape=3), pm.LogNormal("s"))[name]()
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nutpie", action="store_true")
    parser.add_argument("families", nargs="*")
    options = parser.parse_args()
    pm = importlib.import_module("pymc" if options.nutpie else "mixwell")
    settings = {"draws": 500, "chains": 2, "cores": 2}

    def fit(model):
        if not options.nutpie:
            return pm.sample(model=model, random_seed=1, progressbar=False, **settings), 0.0
        nutpie, start = importlib.import_module("nutpie"), time.perf_counter()
        compiled = nutpie.compile_pymc_model(model)
        compiling = time.perf_counter() - start
        return nutpie.sample(compiled, seed=1, progress_bar=False, **settings), compiling

    ess = importlib.import_module("arviz_stats").ess
    with pm.Model() as first:
        pm.Normal("x")
    fit(first)
    print("likelihood           total s   of which compiling   least ESS   mean of s")
    for name in options.families or likelihoods(pm, 0.0, 1.0):
        start = time.perf_counter()
        trace, compiling = fit(build(pm, name))
        seconds = time.perf_counter() - start
        least = min(float(x.min()) for x in ess(trace, var_names=["b", "s"]).data_vars.values())
        mean = float(trace.posterior["s"].mean())
        print(f"{name:20} {seconds:7.3f} {compiling:20.2f} {least:11.0f} {mean:11.3f}", flush=True)


if __name__ == "__main__":
    main()
