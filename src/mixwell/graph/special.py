"""Special functions, written out of the element-wise operations so as to keep their digits."""

import math
from typing import Any

from mixwell.graph import elementwise as ew
from mixwell.graph.bounds import bounds
from mixwell.graph.node import Node, as_node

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
    left = ew.log(0.5 * ew.erfcx(abs(scaled))) - ew.square(scaled)
    return ew.where(scaled < -0.5, left, ew.log1p(-0.5 * ew.erfc(scaled)))


def betaln(a: Any, b: Any) -> Node:
    return ew.gammaln(a) + ew.gammaln(b) - ew.gammaln(ew.add(a, b))


# Combinations of gamma functions that cancel when written out (after Loader 2000).


def may_be_large(x: Node) -> bool:
    return bounds(x)[1] > LARGE


def stirling_error(x: Node) -> Node:
    """gammaln(x) less (x - ½) log x - x + ½ log 2π."""
    series = (1 / 12 - (1 / 360 - 1 / 1260 / ew.square(x)) / ew.square(x)) / x
    return ew.where(x > 100, series, ew.gammaln(x) - (x - 0.5) * ew.log(x) + x - LOG_ROOT_TWO_PI)


def log_gamma_ratio(x: Node, step: Any) -> Node:
    """gammaln(x + step) - gammaln(x), for a step of zero or more."""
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
