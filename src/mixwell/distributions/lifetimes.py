"""Distributions of lifetimes, sizes and extremes."""

from dataclasses import replace
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, hazard_tails
from mixwell.distributions.domains import Domain, nonnegative, positive
from mixwell.graph import Node


class Weibull(Distribution):
    """Shape `alpha` and scale `beta`."""

    params = {"alpha": positive, "beta": positive}
    support = nonnegative

    def __init__(self, alpha: Any, beta: Any) -> None:
        super().__init__(alpha=alpha, beta=beta)

    def log_density(self, x: Node) -> Node:
        log_z = mw.log(x) - mw.log(self.beta)
        kernel = mw.weighted(self.alpha - 1.0, log_z) - mw.exp(self.alpha * log_z)
        return kernel + (mw.log(self.alpha) - mw.log(self.beta))

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return hazard_tails(self.alpha * (mw.log(x) - mw.log(self.beta)))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.beta * rng.standard_exponential(size) ** (1 / self.alpha)


class Pareto(Distribution):
    """A power law with exponent `alpha`, from its minimum `m` upwards."""

    params = {"alpha": positive, "m": positive}

    def __init__(self, alpha: Any, m: Any) -> None:
        super().__init__(alpha=alpha, m=m)

    @property
    def support(self) -> Domain:
        return replace(nonnegative, description="at least m", lower=self.m)

    def log_density(self, x: Node) -> Node:
        normaliser = mw.log(self.alpha) + self.alpha * mw.log(self.m)
        return normaliser - (self.alpha + 1.0) * mw.log(x)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        above = -self.alpha * mw.log1p((x - self.m) / self.m)
        return mw.log1mexp(above), above

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.m * np.exp(rng.standard_exponential(size) / self.alpha)
