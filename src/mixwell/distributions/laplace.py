"""Distributions on the whole line whose tails fall exponentially."""

import math
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution
from mixwell.distributions.domains import positive, real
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
