"""Student's t and Cauchy distributions."""

import math
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution
from mixwell.distributions.domains import nonnegative, positive, real
from mixwell.distributions.normal import scale_from, standardised
from mixwell.distributions.special import log_gamma_ratio
from mixwell.graph import Node


def _student_log_density(z: Node, nu: Node, sigma: Node) -> Node:
    normaliser = log_gamma_ratio(0.5 * nu, 0.5) - 0.5 * mw.log(nu * math.pi) - mw.log(sigma)
    return -0.5 * (nu + 1.0) * mw.log1p(mw.square(z) * (1.0 / nu)) + normaliser


def _cauchy_log_density(z: Node, scale: Node) -> Node:
    return -mw.log1p(mw.square(z)) - (mw.log(scale) + math.log(math.pi))


class StudentT(Distribution):
    """`nu` degrees of freedom, location `mu`, and scale `sigma` or its inverse square `lam`."""

    params = {"nu": positive, "mu": real, "sigma": positive}
    support = real

    def __init__(self, nu: Any, mu: Any = 0.0, *, sigma: Any = None, lam: Any = None) -> None:
        super().__init__(nu=nu, mu=mu, sigma=scale_from(sigma, lam, "lam"))

    def log_density(self, x: Node) -> Node:
        return _student_log_density(standardised(x, self.mu, self.sigma), self.nu, self.sigma)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.mu + self.sigma * rng.standard_t(self.nu, size)


class HalfStudentT(Distribution):
    """The magnitude of a Student's t variable centred on 0."""

    params = {"nu": positive, "sigma": positive}
    support = nonnegative

    def __init__(self, nu: Any, sigma: Any = None, lam: Any = None) -> None:
        super().__init__(nu=nu, sigma=scale_from(sigma, lam, "lam"))

    def log_density(self, x: Node) -> Node:
        z = standardised(x, 0.0, self.sigma)
        return _student_log_density(z, self.nu, self.sigma) + math.log(2)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.sigma * np.abs(rng.standard_t(self.nu, size))


class Cauchy(Distribution):
    """Location `alpha` and scale `beta`."""

    params = {"alpha": real, "beta": positive}
    support = real

    def __init__(self, alpha: Any, beta: Any) -> None:
        super().__init__(alpha=alpha, beta=beta)

    def log_density(self, x: Node) -> Node:
        return _cauchy_log_density(standardised(x, self.alpha, self.beta), self.beta)

    def log_cdf(self, x: Node) -> Node:
        tail = mw.arctan2(self.beta, abs(x - self.alpha)) / math.pi
        left = mw.arctan2(self.beta, self.alpha - x) / math.pi
        return mw.where(x > self.alpha, mw.log1p(-tail), mw.log(left))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.alpha + self.beta * rng.standard_cauchy(size)


class HalfCauchy(Distribution):
    """The magnitude of a Cauchy variable centred on 0, with scale `beta`."""

    params = {"beta": positive}
    support = nonnegative

    def __init__(self, beta: Any) -> None:
        super().__init__(beta=beta)

    def log_density(self, x: Node) -> Node:
        return _cauchy_log_density(standardised(x, 0.0, self.beta), self.beta) + math.log(2)

    def log_cdf(self, x: Node) -> Node:
        above = mw.log1p(-2 / math.pi * mw.arctan2(self.beta, x))
        return mw.where(x > self.beta, above, mw.log(2 / math.pi * mw.arctan2(x, self.beta)))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.beta * np.abs(rng.standard_cauchy(size))
