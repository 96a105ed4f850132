"""Helpers that several test files share."""

import runpy
from pathlib import Path

import numpy as np
import scipy.stats

import mixwell as pm
from mixwell.backends import Function, Port, padded_zeros
from mixwell.graph import evaluate_batch
from mixwell.sampling.chain import Chain, Schedule
from mixwell.sampling.start import place_chains


def run_example(name):
    return runpy.run_path(str(Path(__file__).parent.parent / "examples" / f"{name}.py"))


def compiled(inputs, outputs, optimised=False):
    """The graph as a Python function of arrays, run as machine code."""
    reads, writes = Port.packed(inputs), Port.packed(outputs)
    function = Function(Port(reads=reads), Port(writes=writes))
    if optimised:
        function.optimise()

    def run(*arrays):
        given = padded_zeros(sum(node.size for node in inputs))
        given[:] = np.concatenate([np.ravel(array) for array in arrays])
        # A canary on each side shows a stray write; NaN in the scratch shows a stray read.
        size = sum(node.size for node in outputs)
        result, scratch = padded_zeros(size + 64), padded_zeros(function.scratch_size + 64)
        result[:], scratch[:] = 7.0, np.nan
        scratch[:32] = scratch[-32:] = 7.0
        run.status = function(given, result[32:], scratch=scratch[32:])
        for buffer in (result, scratch):
            assert (buffer[:32] == 7).all() and (buffer[-32:] == 7).all()
        return [result[32 + at :][: node.size].reshape(node.shape) for node, at in writes]

    run.function = function
    return run


def finite_differences(function, arrays, step=1e-5):
    """The gradient of a scalar function of arrays, by fourth-order central differences."""
    gradients = []
    for array in arrays:
        gradient = np.zeros(array.shape)
        for position in np.ndindex(array.shape):
            original = array[position]
            for multiple, weight in ((-2, 1), (-1, -8), (1, 8), (2, -1)):
                array[position] = original + multiple * step
                gradient[position] += weight * function(*arrays) / (12 * step)
            array[position] = original
        gradients.append(gradient)
    return gradients


# A correct sampler misses by this many standard errors less than once in 100,000 checks.
SIGMAS = 4.5


def assert_mean(draws, expected):
    """Draws shaped (chain, draw, …) have that mean, within Monte Carlo error."""
    draws = np.asarray(draws, float)
    assert np.all(pm.ess(draws, method="mean") > 100), "too few effective draws to judge"
    z = (draws.mean((0, 1)) - expected) / pm.mcse(draws)
    assert np.all(np.abs(z) < SIGMAS), f"mean {draws.mean((0, 1))}, expected {expected}, z {z}"


def assert_sd(draws, expected):
    draws = np.asarray(draws, float)
    assert np.all(pm.ess(draws, method="sd") > 100), "too few effective draws to judge"
    z = (draws.std((0, 1)) - expected) / pm.mcse(draws, method="sd")
    assert np.all(np.abs(z) < SIGMAS), f"sd {draws.std((0, 1))}, expected {expected}, z {z}"


def invariance_p_value(plan, exact, transitions=3, tune=300, seed=0, beta=1.0, prepare=None):
    """Whether a plan's kernels leave the target as it is, with no burn-in to hide behind.

    `exact(rng)` gives many independent draws of the target, by name, with the draws on axis 0.
    Each is moved by the tuned kernels, and the results are compared with fresh exact draws: every
    element and every factor, by Kolmogorov–Smirnov with Bonferroni's correction. `prepare(chain)`
    may alter the chain after warm-up.
    """
    rng, layout = np.random.default_rng(seed), plan.layout
    starts, fresh = (
        np.column_stack([draws[u.name].reshape(-1, u.node.size) for u in plan.joint.unknowns])
        for draws in (exact(rng), exact(rng))
    )
    chain = Chain(plan, Schedule(transitions, tune), np.random.SeedSequence(seed))
    chain.values[layout.span(layout.beta)] = beta
    place_chains([chain], None, rng)
    rows = np.empty((transitions, sum(node.size for node in plan.outputs.values())))
    statistics = np.empty((transitions, sum(len(u.step.statistics) for u in plan.updates)))
    while not chain.finished:
        chain.advance(1000, rows, statistics)
    if prepare:
        prepare(chain)

    enters, moved = [update.block.enter() for update in plan.updates], starts.astype(float)
    for point in moved:
        chain.values[: len(point)], chain.drawn, chain.tuned = point, 0, chain.completed
        for enter, state in zip(enters, chain.kernels, strict=True):
            enter(state.position, chain.values, state.density)
            state.stale = 1
        chain.advance(transitions, rows, statistics)
        point[:] = chain.values[: len(point)]
    assert np.isfinite(moved).all()
    assert (moved != starts).any(0).all(), "a motionless kernel leaves everything invariant"

    def with_factors(points):
        values = {
            u.node: points[:, layout.span(u.node)].reshape(-1, *u.node.shape)
            for u in plan.joint.unknowns
        }
        totals = [factor.total() for factor in plan.joint.all_factors()]
        # Rounding keeps equal values equal, however they were reached.
        return np.column_stack([points, *evaluate_batch(totals, values, len(points))]).round(10)

    moved, fresh = with_factors(moved), with_factors(fresh)
    tests = scipy.stats.ks_2samp(moved, fresh, method="asymp")
    assert np.isfinite(tests.pvalue).all()
    return min(1.0, tests.pvalue.min() * moved.shape[1])
