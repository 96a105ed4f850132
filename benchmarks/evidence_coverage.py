"""Do the standard errors of pm.evidence cover the truth at their stated rate?

python benchmarks/evidence_coverage.py [SEEDS] [METHOD or MODEL ...]
"""

import sys
import time
from pathlib import Path

import numpy as np

import mixwell as pm

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from known_evidence import eight_schools, regression

MODELS = {"regression": regression, "schools": eight_schools}
METHODS = ["auto", "smc", "ais", "stepping_stone", "bridge", "chib"]


def estimate(model, method, seed):
    """The methods that take draws get those of a plain run."""
    trace = None
    if method in ("bridge", "chib"):
        trace = pm.sample(model=model, random_seed=seed, compute_convergence_checks=False)
    return pm.evidence(trace, method=method, model=model, random_seed=seed, progressbar=False)


def main(seeds="100", *chosen):
    for name in [name for name in MODELS if name in chosen] or MODELS:
        model, truth = MODELS[name]()
        for method in [method for method in METHODS if method in chosen] or METHODS:
            began = time.process_time()
            found = [estimate(model, method, seed) for seed in range(int(seeds))]
            z = np.array([(x.value - truth) / x.error for x in found])
            print(
                f"{name:10} {method:14} within 2 errors {(abs(z) < 2).sum():3}/{len(z)}  "
                f"RMS z {np.sqrt(np.mean(z**2)):.2f}  mean z {z.mean():+.2f}  "
                f"error {np.median([x.error for x in found]):.3f}  "
                f"CPU {(time.process_time() - began) / len(z):.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
