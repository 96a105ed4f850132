"""Brute-force sums over discrete unknowns, which summing out has to agree with."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from support import compiled, finite_differences

from mixwell.analysis.marginalisation import noise_of
from mixwell.graph import as_node, constant, evaluate_batch, gradient
from mixwell.model.joint import guarded


def log_density(joint):
    """With its conditions, and without."""
    factors = joint.all_factors()
    total = sum((factor.total() for factor in factors), constant(0.0))
    return guarded(total, [test for factor in factors for test in factor.conditions()]), total


def some_value(unknown, r):
    if unknown.is_discrete:
        return np.zeros(unknown.node.shape)
    transform = unknown.full_transform()[0]
    free = r.normal(0, 0.7, transform.free_shape(unknown.node.shape))
    return np.array(transform.constrain(constant(free))[0].eval())


def _own_values(unknown):
    low, high = (
        as_node(x).value for x in (unknown.prior.support.lower, unknown.prior.support.upper)
    )
    return range(0 if low is None else int(low.min()), int(high.max()) + 1)


def assert_agrees_with_enumeration(joint, summed, r, values=None):
    """At a random point: the density, its gradient, and the law of what is drawn back.

    `values` are those that any element can take, if its support doesn't say.
    """
    nodes = [unknown.node for unknown in summed.unknowns]
    gone = [u for u in joint.unknowns if u.node not in set(nodes)]
    point = [some_value(u, r) for u in joint.unknowns if u not in gone]
    ranges = [values or _own_values(u) for u in gone for _ in range(u.node.size)]
    states = np.array(list(itertools.product(*ranges)), float)
    parts = np.split(states, np.cumsum([u.node.size for u in gone])[:-1], axis=1)
    given = {u.node: x.reshape(-1, *u.node.shape) for u, x in zip(gone, parts, strict=False)}
    given |= {node: x[None] for node, x in zip(nodes, point, strict=True)}
    logs = evaluate_batch(log_density(joint)[:1], given, len(states))[0]
    logs = np.where(np.isnan(logs), -np.inf, logs)

    logp, total = log_density(summed)
    run = compiled(nodes, [logp, total, *gradient(total, nodes)])
    value, _, *slopes = run(*point)
    if logs.max() == -np.inf:
        assert not value > -np.inf
        return
    assert value == pytest.approx(logsumexp(logs), rel=1e-10)
    assert logp.eval(dict(zip(nodes, point, strict=True))) == pytest.approx(value, rel=1e-10)
    for node, at, slope in zip(nodes, point, slopes, strict=True):
        if node.kind == "float":
            (expected,) = finite_differences(lambda _: run(*point)[1], [at], step=1e-7)
            np.testing.assert_allclose(slope, expected, rtol=1e-4, atol=1e-4)
    if not gone:
        return

    noise, count = noise_of(summed), 1500
    draw = compiled([*nodes, *noise], [summed.outputs[u.name] for u in gone])
    numbers = {tuple(state): number for number, state in enumerate(states.tolist())}
    draws = [draw(*point, *[r.random(x.size) for x in noise]) for _ in range(count)]
    drawn = [numbers[tuple(np.concatenate(state, None).tolist())] for state in draws]
    # Each draw's place in the distribution function, with states in order of their chances.
    p = softmax(logs)
    order = np.argsort(p)
    below = (p[order].cumsum() - p[order])[np.argsort(order)]
    assert p[drawn].min() > 0
    assert stats.kstest(below[drawn] + p[drawn] * r.random(count), "uniform").pvalue > 1e-5
