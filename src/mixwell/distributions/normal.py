"""The normal distribution and those made from it."""

import math
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked, one_of
from mixwell.distributions.domains import nonnegative, positive, real
from mixwell.graph import Node
from mixwell.graph.special import LOG_ROOT_TWO_PI


def scale_from(sigma: Any, precision: Any, name: str = "tau") -> Any:
    """The scale, from itself or from a precision; 1 if neither is given."""
    if precision is None:
        return 1.0 if sigma is None else sigma
    one_of(sigma=sigma, **{name: precision})
    return checked(precision, positive, name) ** -0.5


def standardised(x: Node, location: Any, scale: Node) -> Node:
    """Multiplies by the reciprocal, which is then computed once where the scale is shared."""
    return (x - location) * (1.0 / scale)


def normal_log_density(x: Node, mu: Any, sigma: Node) -> Node:
    return -0.5 * mw.square(standardised(x, mu, sigma)) - (mw.log(sigma) + LOG_ROOT_TWO_PI)


def normal_tails(z: Node) -> tuple[Node, Node]:
    return mw.log_ndtr(z), mw.log_ndtr(-z)


def half_normal_tails(z: Node) -> tuple[Node, Node]:
    near, above = z < 1, mw.log_ndtr(-z) + math.log(2)
    below = mw.erf(z * math.sqrt(0.5))
    return (
        mw.where(near, mw.log(below), mw.log1p(-mw.exp(above))),
        mw.where(near, mw.log1p(-below), above),
    )


class Normal(Distribution):
    """Mean `mu`, and standard deviation `sigma` or precision `tau`."""

    params = {"mu": real, "sigma": positive}
    support = real

    def __init__(self, mu: Any = 0.0, sigma: Any = None, tau: Any = None) -> None:
        super().__init__(mu=mu, sigma=scale_from(sigma, tau))

    def log_density(self, x: Node) -> Node:
        return normal_log_density(x, self.mu, self.sigma)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return normal_tails((x - self.mu) / self.sigma)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.mu + self.sigma * rng.standard_normal(size)


class HalfNormal(Distribution):
    """The magnitude of a normal variable with mean 0 and standard deviation `sigma`."""

    params = {"sigma": positive}
    support = nonnegative

    def __init__(self, sigma: Any = None, tau: Any = None) -> None:
        super().__init__(sigma=scale_from(sigma, tau))

    def log_density(self, x: Node) -> Node:
        return normal_log_density(x, 0.0, self.sigma) + math.log(2)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return half_normal_tails(x / self.sigma)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.sigma * np.abs(rng.standard_normal(size))


class LogNormal(Distribution):
    """A variable whose logarithm has mean `mu` and standard deviation `sigma`."""

    params = {"mu": real, "sigma": positive}
    support = positive

    def __init__(self, mu: Any = 0.0, sigma: Any = None, tau: Any = None) -> None:
        super().__init__(mu=mu, sigma=scale_from(sigma, tau))

    def log_density(self, x: Node) -> Node:
        return normal_log_density(mw.log(x), self.mu, self.sigma) - mw.log(x)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return normal_tails((mw.log(x) - self.mu) / self.sigma)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return np.exp(self.mu + self.sigma * rng.standard_normal(size))
