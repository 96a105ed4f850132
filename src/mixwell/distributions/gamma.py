"""Gamma distributions and their kin."""

from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked, one_of
from mixwell.distributions.domains import nonnegative, positive
from mixwell.graph import Node
from mixwell.graph.incomplete import log_gamma_tails
from mixwell.graph.special import is_large, log_gamma_kernel

# Half the draws of a vague prior would round to 0 or infinity, which no scale can be.
TINY = 1e-300


def moments_given(alpha: Any, beta: Any, mu: Any, sigma: Any) -> bool:
    """Whether a family was given by its mean and spread instead of `alpha` and `beta`."""
    if mu is None and sigma is None:
        return False
    if alpha is not None or beta is not None or mu is None or sigma is None:
        raise TypeError("give either alpha and beta, or mu and sigma")
    return True


def deviation(sigma: Any) -> Node:
    """A standard deviation that is about to be squared, which would hide that it is negative."""
    sigma = checked(sigma, positive, "sigma")
    return mw.where(positive.contains(sigma), sigma, np.nan)


def draw_log_gamma(rng: np.random.Generator, a: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The logarithms of gamma variates, which themselves underflow for a small shape."""
    return np.log(rng.standard_gamma(a + 1, size)) - rng.standard_exponential(size) / a


class Exponential(Distribution):
    """Rate `lam`, or its inverse `scale`."""

    params = {"lam": positive}
    support = nonnegative

    def __init__(self, lam: Any = None, *, scale: Any = None) -> None:
        if scale is not None and one_of(lam=lam, scale=scale):
            lam = 1.0 / checked(scale, positive, "scale")
        super().__init__(lam=1.0 if lam is None else lam)

    def log_density(self, x: Node) -> Node:
        return mw.log(self.lam) - self.lam * x

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return mw.log1mexp(-self.lam * x), -self.lam * x

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.standard_exponential(size) / self.lam


class Gamma(Distribution):
    """Shape `alpha` and rate `beta`, or mean `mu` and standard deviation `sigma`."""

    params = {"alpha": positive, "beta": positive}
    support = nonnegative

    def __init__(
        self, alpha: Any = None, beta: Any = None, mu: Any = None, sigma: Any = None
    ) -> None:
        if moments_given(alpha, beta, mu, sigma):
            mu, sigma = checked(mu, positive, "mu"), deviation(sigma)
            alpha, beta = mw.square(mu / sigma), mu / mw.square(sigma)
        super().__init__(alpha=alpha, beta=beta)

    def log_density(self, x: Node) -> Node:
        if is_large(self.alpha):
            return mw.where(x > 0, log_gamma_kernel(self.alpha, self.beta * x) - mw.log(x), -np.inf)
        normaliser = self.alpha * mw.log(self.beta) - mw.gammaln(self.alpha)
        return mw.xlogy(self.alpha - 1.0, x) - self.beta * x + normaliser

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return log_gamma_tails(self.alpha, self.beta * x)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return np.maximum(rng.standard_gamma(self.alpha, size) / self.beta, TINY)


class ChiSquared(Gamma):
    """The sum of `nu` squared standard normal variables."""

    def __init__(self, nu: Any) -> None:
        super().__init__(0.5 * checked(nu, positive, "nu"), 0.5)


class InverseGamma(Distribution):
    """Shape `alpha` and scale `beta`, or mean `mu` and standard deviation `sigma`."""

    params = {"alpha": positive, "beta": positive}
    support = positive

    def __init__(
        self, alpha: Any = None, beta: Any = None, mu: Any = None, sigma: Any = None
    ) -> None:
        if moments_given(alpha, beta, mu, sigma):
            mu, sigma = checked(mu, positive, "mu"), deviation(sigma)
            alpha = 2.0 + mw.square(mu / sigma)
            beta = mu * (alpha - 1.0)
        super().__init__(alpha=alpha, beta=1.0 if beta is None else beta)

    def log_density(self, x: Node) -> Node:
        if is_large(self.alpha):
            return log_gamma_kernel(self.alpha, self.beta / x) - mw.log(x)
        normaliser = self.alpha * mw.log(self.beta) - mw.gammaln(self.alpha)
        return -(self.alpha + 1.0) * mw.log(x) - self.beta / x + normaliser

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        above, below = log_gamma_tails(self.alpha, self.beta / x)
        return below, above

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return np.minimum(self.beta / rng.standard_gamma(self.alpha, size), 1 / TINY)
