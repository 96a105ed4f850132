"""Special functions, written out of the element-wise operations so as to keep their digits."""

import math
from typing import Any

import numpy as np

from mixwell.graph import elementwise as ew
from mixwell.graph.bounds import bounds
from mixwell.graph.node import Node, as_node, rewrite

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# Below this, differences of log gamma functions lose less than 1e-9.
LARGE = 1e5


def log1mexp(x: Any) -> Node:
    """log(1 - exp(x)) for x ≤ 0, by whichever form keeps its digits (Mächler 2012)."""
    x = as_node(x)
    return ew.where(x > -math.log(2), ew.log(-ew.expm1(x)), ew.log1p(-ew.exp(x)))


def logdiffexp(a: Any, b: Any) -> Node:
    """log(exp(a) - exp(b)) for a ≥ b."""
    return ew.where(ew.equal(b, -math.inf), a, ew.add(a, log1mexp(ew.subtract(b, a))))


def invprobit(x: Any) -> Node:
    """The standard normal distribution function."""
    return 0.5 * ew.erfc(ew.multiply(x, -math.sqrt(0.5)))


def log_ndtr(x: Any) -> Node:
    """The logarithm of the standard normal distribution function, accurate in both tails."""
    scaled = ew.multiply(x, math.sqrt(0.5))
    left, square = scaled < 0, ew.square(scaled)
    ratio = 0.5 * ew.erfcx(ew.where(left, -scaled, scaled))
    # Both sides share one logarithm. What that loses on the left is nothing beside the square.
    excess = ew.where(left, ratio - 1.0, -(ratio * ew.exp(-square)))
    return ew.log1p(excess) - ew.where(left, square, 0.0)


def probit_of(p: Node) -> Node | None:
    """The x for which `p` was made as `invprobit(x)`, if it was."""
    if p.op is not ew.multiply or not p.args[0].equals(0.5) or p.args[1].op is not ew.erfc:
        return None
    return p.args[1].args[0] * -math.sqrt(2)


@rewrite(ew.log)
def log_of_probit(p: Node) -> Node | None:
    return None if (x := probit_of(p)) is None else log_ndtr(x)


@rewrite(ew.log1p)
def log_of_probit_complement(minus_p: Node) -> Node | None:
    x = probit_of(minus_p.args[0]) if minus_p.op is ew.negative else None
    return None if x is None else log_ndtr(-x)


def betaln(a: Any, b: Any) -> Node:
    return ew.gammaln(a) + ew.gammaln(b) - ew.gammaln(ew.add(a, b))


# Combinations of gamma functions that cancel when written out (after Loader 2000).


def may_be_large(x: Node) -> bool:
    return bounds(x)[1] > LARGE


def is_large(x: Node) -> bool:
    """For the slower forms that only huge constants need, since no sampler strays that far."""
    return x.value is not None and may_be_large(x)


def stirling_error(x: Node) -> Node:
    """gammaln(x) less (x - ½) log x - x + ½ log 2π."""
    series = (1 / 12 - (1 / 360 - 1 / 1260 / ew.square(x)) / ew.square(x)) / x
    return ew.where(x > 100, series, ew.gammaln(x) - (x - 0.5) * ew.log(x) + x - LOG_ROOT_TWO_PI)


def log_gamma_ratio(x: Node, step: Any) -> Node:
    """gammaln(x + step) - gammaln(x), for a step of zero or more."""
    step = as_node(step)
    if x.value is None and not x.ndim and step.value is not None and step.size >= 64:
        # Counts repeat, and looking one up is far cheaper than a gamma function.
        distinct, which = np.unique(step.value, return_inverse=True)
        if 4 * distinct.size < step.size:
            return log_gamma_ratio(x, distinct)[which.reshape(step.shape)]
    plain = ew.gammaln(x + step) - ew.gammaln(x)
    if not may_be_large(x):
        return plain
    far = (x - 0.5) * ew.log1p(step / x) + step * (ew.log(x + step) - 1.0)
    return ew.where(x > LARGE, far - step / (12.0 * x * (x + step)), plain)


def deviance(count: Node, mean: Any) -> Node:
    """count log(count / mean) + mean - count, which is small where its terms are huge."""
    excess = (as_node(mean) - count) / count
    log_ratio = ew.where(abs(excess) < 0.5, ew.log1p(excess), ew.log(mean) - ew.log(count))
    return ew.where(count > 0, count * (excess - log_ratio), mean)


def log_poisson_at_mean(count: Node) -> Node:
    """The log mass of a count under the Poisson distribution whose mean it is."""
    return ew.where(count > 0, -stirling_error(count) - 0.5 * ew.log(count) - LOG_ROOT_TWO_PI, 0.0)


def log_poisson(count: Node, mean: Any) -> Node:
    """The Poisson log mass. Ratios of these give every binomial and multinomial one."""
    return log_poisson_at_mean(count) - deviance(count, mean)


def log_gamma_kernel(a: Node, x: Any) -> Node:
    """a log x - x - gammaln(a)."""
    return log_poisson(a, x) + ew.log(a)


def log_beta_kernel(a: Node, b: Node, log_odds: Node) -> Node:
    """a log x + b log(1 - x) - betaln(a, b), given the log odds of x."""
    total = a + b
    first, second = (ew.exp(ew.log(total) - ew.softplus(s)) for s in (-log_odds, log_odds))
    return log_gamma_kernel(a, first) + log_gamma_kernel(b, second) - log_gamma_kernel(total, total)


# Inverses and relatives of the element-wise operations.


def erfcinv(x: Any) -> Node:
    return -math.sqrt(0.5) * ew.ndtri(0.5 * as_node(x))


def erfinv(x: Any) -> Node:
    """1 - |x| forgets the digits of a small x, and one step of Newton's method brings them back."""
    x = as_node(x)
    y = ew.where(x < 0, -erfcinv(1.0 + x), erfcinv(1.0 - x))
    step = (ew.erf(y) - x) * ew.exp(ew.square(y)) * (math.sqrt(math.pi) / 2)
    return ew.where(abs(x) < 0.5, y - step, y)


def gamma(x: Any) -> Node:
    x = as_node(x)
    return ew.where((x < 0) & (x % 2 > 1), -1.0, 1.0) * ew.exp(ew.gammaln(x))


def polygamma(n: int, x: Any) -> Node:
    """The derivative of order n of digamma, for a positive x."""
    return (-1) ** (n + 1) * float(math.factorial(n)) * ew.zeta(n + 1.0, x) if n else ew.digamma(x)


def i0(x: Any) -> Node:
    return ew.i0e(x) * ew.exp(ew.absolute(x))


def i1(x: Any) -> Node:
    return ew.i1e(x) * ew.exp(ew.absolute(x))
