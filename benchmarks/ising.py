"""Site updates a second at 512 × 512, and effective draws a second at the critical point.

    python benchmarks/ising.py [updates]

Everything runs on one core, and times are of whole calls, building the lattice included.
"""

import math
import sys
import time

import numba
import numpy as np

import mixwell as pm

CRITICAL = math.log(1 + math.sqrt(2)) / 2
QUIET = {"chains": 1, "random_seed": 1, "progressbar": False, "compute_convergence_checks": False}


@numba.njit
def scalar_checkerboard(spins, table, sweeps):
    """The plain way: one site at a time, with a lookup table and xorshift."""
    n, x = len(spins), np.uint64(88172645463325252)
    for half in range(2 * sweeps):
        for i in range(n):
            row, above, below = spins[i], spins[i - 1], spins[(i + 1) & (n - 1)]
            for j in range((i + half) & 1, n, 2):
                x ^= x << np.uint64(13)
                x ^= x >> np.uint64(7)
                x ^= x << np.uint64(17)
                up = above[j] + below[j] + row[(j - 1) & (n - 1)] + row[(j + 1) & (n - 1)]
                row[j] = x < table[up]


def timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def main():
    pm.Ising((4, 4), CRITICAL).sample(10, **QUIET)
    spins = np.ones((512, 512), np.uint8)
    table = (2.0**64 / (1 + np.exp(-4 * CRITICAL * (np.arange(5) - 2)))).astype(np.uint64)
    scalar_checkerboard(spins, table, 1)
    seconds = timed(lambda: scalar_checkerboard(spins, table, 1000))[1]
    print(f"scalar loop: {1000 * spins.size / seconds / 1e6:.0f} million updates/s")
    seconds = timed(lambda: pm.Ising((512, 512), CRITICAL).sample(1000, "gibbs", tune=0, **QUIET))[
        1
    ]
    print(f"gibbs: {1000 * spins.size / seconds / 1e6:.0f} million updates/s")

    if sys.argv[1:] == ["updates"]:
        return
    for method, sweeps in {"gibbs": 800_000, "swendsen_wang": 10_000, "wolff": 10_000}.items():
        model = pm.Ising((128, 128), CRITICAL)
        trace, seconds = timed(lambda: model.sample(sweeps, method, **QUIET))  # noqa: B023
        energy, m = (trace.posterior[name].values for name in ("energy", "magnetization"))
        rates = [f"{pm.ess(x, method='mean') / seconds:.1f}" for x in (energy, abs(m), m)]
        print(f"{method}: {seconds:.1f} s; ESS/s of energy, |m| and m: {', '.join(rates)}")


if __name__ == "__main__":
    main()
