"""Continuous distributions on an interval, and the flat priors."""

from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked, one_of, split_tails
from mixwell.distributions.domains import (
    Domain,
    between,
    nonnegative,
    positive,
    real,
    unit_interval,
)
from mixwell.distributions.gamma import moments_given
from mixwell.graph import Node
from mixwell.graph.incomplete import log_beta_tails


class Flat(Distribution):
    """The improper prior whose log density is 0 everywhere."""

    support = real
    proper = False

    def __init__(self) -> None:
        super().__init__()

    def log_density(self, x: Node) -> Node:
        return mw.zeros(x.shape)


class HalfFlat(Flat):
    """The improper prior whose log density is 0 for every positive number."""

    support = nonnegative


class Uniform(Distribution):
    """From `lower` to `upper`, which may be variables."""

    params = {"lower": real, "upper": real}

    def __init__(self, lower: Any = 0.0, upper: Any = 1.0) -> None:
        super().__init__(lower=lower, upper=upper)

    @property
    def support(self) -> Domain:
        return between(self.lower, self.upper)

    def relations(self) -> dict[str, Node]:
        return {"lower to be less than upper": self.lower < self.upper}

    def log_density(self, x: Node) -> Node:
        return mw.zeros(x.shape) - mw.log(self.upper - self.lower)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return split_tails(x - self.lower, self.upper - x)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.lower + (self.upper - self.lower) * rng.random(size)


class Beta(Distribution):
    """Shapes `alpha` and `beta`; or mean `mu`, with standard deviation `sigma` or with `nu`, their sum."""

    params = {"alpha": positive, "beta": positive}
    support = unit_interval

    def __init__(
        self, alpha: Any = None, beta: Any = None, mu: Any = None, sigma: Any = None, nu: Any = None
    ) -> None:
        if moments_given(alpha, beta, mu, sigma if nu is None else nu):
            mu = checked(mu, unit_interval, "mu")
            if one_of(sigma=sigma, nu=nu) == "sigma":
                nu = mu * (1.0 - mu) / mw.square(checked(sigma, positive, "sigma")) - 1.0
            alpha, beta = mu * nu, (1.0 - mu) * nu
        super().__init__(alpha=alpha, beta=beta)

    def log_density(self, x: Node) -> Node:
        kernel = mw.xlogy(self.alpha - 1.0, x) + mw.xlog1py(self.beta - 1.0, -x)
        return kernel - mw.betaln(self.alpha, self.beta)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return log_beta_tails(self.alpha, self.beta, mw.logit(x))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.beta(self.alpha, self.beta, size)
