"""Hamiltonian Monte Carlo with a set path length (Neal 2011)."""

import math

from mixwell.kernels import adaptation
from mixwell.kernels.dynamics import DIVERGENCE, begin, energy, finish, leapfrog, point, record_of
from mixwell.kernels.random import uniform
from mixwell.native import EntryPoint


@EntryPoint
def transition(address: int) -> int:
    """The path's length and step vary at random, so that no period of the target can match them."""
    k = record_of(address)
    adaptation.prepare(k)
    start = source = begin(k)
    end = point(k, 1 if k.current == 0 else 0)
    step = k.step * (0.85 + 0.3 * uniform(k.generator))
    steps = min(
        1 + int(k.path_length * (0.25 + 1.25 * uniform(k.generator)) / step), 1 << k.max_depth
    )
    k.n_steps = 0.0
    while k.n_steps < steps and energy(source) < math.inf:
        leapfrog(k, source, end, step)
        source = end
        k.n_steps += 1
    error = energy(source) - energy(start)
    if error <= DIVERGENCE:
        k.acceptance_rate = math.exp(min(-error, 0.0))
    else:
        k.acceptance_rate, k.diverging = 0.0, 1.0
    finish(k, source if uniform(k.generator) < k.acceptance_rate else start)
    adaptation.learn(k)
    return 0
