"""Combinations of gamma functions that cancel when written out (after Loader 2000)."""

from typing import Any

import mixwell.math as mw
from mixwell.distributions.normal import LOG_ROOT_TWO_PI
from mixwell.graph import Node, as_node
from mixwell.graph.bounds import bounds

# Below this, differences of log gamma functions lose less than 1e-9.
LARGE = 1e5


def may_be_large(x: Node) -> bool:
    return bounds(x)[1] > LARGE


def stirling_error(x: Node) -> Node:
    """gammaln(x) less (x - ½) log x - x + ½ log 2π."""
    series = (1 / 12 - (1 / 360 - 1 / 1260 / mw.square(x)) / mw.square(x)) / x
    return mw.where(x > 100, series, mw.gammaln(x) - (x - 0.5) * mw.log(x) + x - LOG_ROOT_TWO_PI)


def log_gamma_ratio(x: Node, step: Any) -> Node:
    """gammaln(x + step) - gammaln(x), for a step of zero or more."""
    plain = mw.gammaln(x + step) - mw.gammaln(x)
    if not may_be_large(x):
        return plain
    far = (x - 0.5) * mw.log1p(step / x) + step * (mw.log(x + step) - 1.0)
    return mw.where(x > LARGE, far - step / (12.0 * x * (x + step)), plain)


def deviance(count: Node, mean: Any) -> Node:
    """count log(count / mean) + mean - count, which is small where its terms are huge."""
    excess = (as_node(mean) - count) / count
    log_ratio = mw.where(abs(excess) < 0.5, mw.log1p(excess), mw.log(mean) - mw.log(count))
    return mw.where(count > 0, count * (excess - log_ratio), mean)


def log_poisson_at_mean(count: Node) -> Node:
    """The log mass of a count under the Poisson distribution whose mean it is."""
    return mw.where(count > 0, -stirling_error(count) - 0.5 * mw.log(count) - LOG_ROOT_TWO_PI, 0.0)
