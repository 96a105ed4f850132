"""Distributions on the whole line whose tails fall exponentially."""

import math
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked, one_of
from mixwell.distributions.domains import open_unit_interval, positive, real
from mixwell.distributions.normal import standardised
from mixwell.graph import Node
from mixwell.graph.incomplete import both_tails


class Laplace(Distribution):
    """Location `mu` and scale `b`."""

    params = {"mu": real, "b": positive}
    support = real

    def __init__(self, mu: Any, b: Any) -> None:
        super().__init__(mu=mu, b=b)

    def log_density(self, x: Node) -> Node:
        return -abs(standardised(x, self.mu, self.b)) - (mw.log(self.b) + math.log(2))

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        z = (x - self.mu) / self.b
        return both_tails(z < 0, mw.where(z < 0, z, -z) - math.log(2))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.mu + self.b * rng.laplace(size=size)


class Logistic(Distribution):
    """Location `mu` and scale `s`."""

    params = {"mu": real, "s": positive}
    support = real

    def __init__(self, mu: Any = 0.0, s: Any = 1.0) -> None:
        super().__init__(mu=mu, s=s)

    def log_density(self, x: Node) -> Node:
        z = standardised(x, self.mu, self.s)
        return z - 2.0 * mw.softplus(z) - mw.log(self.s)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        z = (x - self.mu) / self.s
        return -mw.softplus(-z), -mw.softplus(z)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.mu + self.s * rng.logistic(size=size)


class AsymmetricLaplace(Distribution):
    """Location `mu` and rate `b`; asymmetry `kappa`, or `q`, the probability of lying below `mu`."""

    params = {"kappa": positive, "mu": real, "b": positive}
    support = real

    def __init__(self, kappa: Any = None, mu: Any = None, b: Any = None, q: Any = None) -> None:
        if one_of(kappa=kappa, q=q) == "q":
            kappa = mw.exp(0.5 * mw.logit(checked(q, open_unit_interval, "q")))
        super().__init__(kappa=kappa, mu=mu, b=b)

    def _exponent(self, x: Node) -> Node:
        return (x - self.mu) * mw.where(x < self.mu, self.b / self.kappa, -self.b * self.kappa)

    def log_density(self, x: Node) -> Node:
        return self._exponent(x) + mw.log(self.b / (self.kappa + 1.0 / self.kappa))

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        left, odds = x < self.mu, mw.square(self.kappa)
        return both_tails(left, self._exponent(x) - mw.log1p(mw.where(left, 1.0 / odds, odds)))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        right, left = rng.standard_exponential((2, *size))
        return self.mu + (right / self.kappa - left * self.kappa) / self.b
