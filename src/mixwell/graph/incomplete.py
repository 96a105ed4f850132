"""The incomplete gamma and beta functions, in logarithms, and accurate in both tails.

The tail that points away from the mode is the density times the integral of a falling, log-concave
function. One fixed Gauss-Legendre rule gives that integral, over the stretch in which the integrand
falls by exp(-DROP). Unlike a continued fraction, this is an ordinary expression without a loop of
unknown length: it vectorises, and has every derivative in every argument on every back end.
"""

from collections.abc import Callable
from functools import cache
from math import inf
from typing import Any

import numpy as np

from mixwell.graph import elementwise as ew
from mixwell.graph.node import Node, as_node
from mixwell.graph.reductions import sum
from mixwell.graph.special import log1mexp, log_beta_kernel, log_gamma_kernel

DROP = 36.0


@cache
def _rule() -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(40)
    return (nodes + 1) / 2, weights / 2


def integral(integrand: Callable[..., Node], end: Node, *parameters: Node) -> Node:
    """The integral of `integrand(u, *parameters)` over u from 0 to `end`, for each element."""
    nodes, weights = _rule()
    values = integrand(end[..., None] * nodes, *[x[..., None] for x in parameters])
    return end * sum(values * weights, -1)


def _reach(slope: Node, curvature: Node) -> Node:
    """A point by which slope × u + curvature × (u - 1 + exp(-u)) has passed DROP."""
    linear = 2.0 * slope - DROP
    return 4 * DROP / (linear + ew.sqrt(ew.square(linear) + 8 * DROP * (slope + curvature)))


def both_tails(is_lower: Node, log_tail: Node) -> tuple[Node, Node]:
    """The logarithms of the lower and upper tails, from one of them."""
    rest = log1mexp(log_tail)
    return ew.where(is_lower, log_tail, rest), ew.where(is_lower, rest, log_tail)


def log_gamma_tails(a: Any, x: Any) -> tuple[Node, Node]:
    """log P(a, x) and log Q(a, x), for positive and finite x."""
    a, x = as_node(a).astype(float), as_node(x).astype(float)
    below = x < a
    # The lower tail takes one step of the recurrence in a, without which it may fall very slowly.
    shape, sign = ew.where(below, a + 1.0, a), ew.where(below, -1.0, 1.0)
    slope = abs(shape - x)
    rough = 2 * DROP / (slope + ew.sqrt(ew.square(slope) + 2 * DROP * x))
    end = ew.where(below, _reach(slope, x), ew.log1p((DROP + a * rough) / x))
    area = sign * integral(
        lambda u, shape, x: ew.exp(shape * u - x * ew.expm1(u)),
        ew.stop_gradient(sign * end),
        shape,
        x,
    )
    ratio = ew.where(below, (1.0 + x * area) / a, area)
    return both_tails(below, log_gamma_kernel(a, x) + ew.log(ratio))


def log_beta_tails(a: Any, b: Any, log_odds: Any) -> tuple[Node, Node]:
    """log I(x; a, b) and log(1 - I(x; a, b)), given the finite log odds of x."""
    a, b, log_odds = as_node(a).astype(float), as_node(b).astype(float), as_node(log_odds)
    kernel = log_beta_kernel(a, b, log_odds)
    below = log_odds < ew.log(a / b)
    # Reflect, so that it is always a lower tail, and take one step of the recurrence in a.
    a, b = ew.where(below, a, b), ew.where(below, b, a)
    log_odds = ew.where(below, log_odds, -log_odds)
    x, y, total = ew.sigmoid(log_odds), ew.sigmoid(-log_odds), a + b + 1.0
    end = _reach((a + 1.0) * y - b * x, total * x * y)
    for _ in range(2):
        end = ew.log1p(ew.expm1((DROP + b * end) / total) / y)
    # Written from the nearer end of the unit interval, the exponent's two terms don't cancel.
    left = log_odds < 0
    sign = ew.where(left, -1.0, 1.0)
    area = sign * integral(
        lambda u, shape, total, near: ew.exp(shape * u - total * ew.log1p(near * ew.expm1(u))),
        ew.stop_gradient(sign * end),
        ew.where(left, a + 1.0, b),
        total,
        ew.where(left, x, y),
    )
    return both_tails(below, kernel + ew.log1p(x * (a + b) * area) - ew.log(a))


def gammainc(a: Any, x: Any) -> Node:
    """The regularised lower incomplete gamma function."""
    inside = ew.exp(log_gamma_tails(a, x)[0])
    return ew.where(ew.equal(x, 0), 0.0, ew.where(ew.equal(x, inf), 1.0, inside))


def gammaincc(a: Any, x: Any) -> Node:
    """The regularised upper incomplete gamma function."""
    inside = ew.exp(log_gamma_tails(a, x)[1])
    return ew.where(ew.equal(x, 0), 1.0, ew.where(ew.equal(x, inf), 0.0, inside))


def betainc(a: Any, b: Any, x: Any) -> Node:
    """The regularised incomplete beta function."""
    inside = ew.exp(log_beta_tails(a, b, ew.logit(x))[0])
    return ew.where(ew.equal(x, 0), 0.0, ew.where(ew.equal(x, 1), 1.0, inside))
