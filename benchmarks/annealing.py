"""pm.anneal against SciPy's dual_annealing in 10 dimensions: python benchmarks/annealing.py [RUNS]

Both run with their defaults from the same random starts. Each function's minimum is moved to a
random place, and a run succeeds if it ends within 1e-4 of the least value.
"""

import sys
import time

import numpy as np
from scipy.optimize import dual_annealing, rosen

import mixwell as pm

SIZE = 10


def rastrigin(x):
    return 10 * len(x) + np.sum(x * x - 10 * np.cos(2 * np.pi * x))


def ackley(x):
    ripple = np.exp(np.cos(2 * np.pi * x).sum() / len(x))
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(x @ x / len(x))) - ripple


def rosenbrock(x):
    return rosen(x + 1)


SOLVERS = {
    "mixwell": lambda f, x0, box, seed: pm.anneal(
        f, x0, bounds=box, random_seed=seed, progressbar=False
    ),
    "dual_annealing": lambda f, x0, box, seed: dual_annealing(f, box, x0=x0, seed=seed),
}

if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 20
    for function, reach, count in [
        (rastrigin, 5.12, runs),
        (ackley, 32.0, runs // 4),
        (rosenbrock, 5.0, runs // 4),
    ]:
        for name, solve in SOLVERS.items():
            found, began = 0, time.perf_counter()
            for seed in range(count):
                x0, shift = np.random.default_rng(seed).uniform(-reach, reach, (2, SIZE))
                result = solve(
                    lambda x, f=function, s=shift / 2: f(x - s), x0, [(-reach, reach)] * SIZE, seed
                )
                found += result.fun < 1e-4
            seconds = (time.perf_counter() - began) / count
            print(f"{function.__name__:11} {name:15} {found}/{count} in {seconds:.2f} s each")
