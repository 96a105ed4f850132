"""Distributions of lifetimes, sizes and extremes."""

from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked, hazard_tails, one_of
from mixwell.distributions.domains import (
    Domain,
    count,
    nonnegative,
    open_unit_interval,
    positive,
    real,
    unit_interval,
)
from mixwell.distributions.normal import half_normal_tails, standardised
from mixwell.graph import Node
from mixwell.graph.incomplete import both_tails
from mixwell.graph.special import LOG_ROOT_TWO_PI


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
        return Domain("at least m", self.m)

    def log_density(self, x: Node) -> Node:
        log_m = mw.log(self.m)
        return (mw.log(self.alpha) - log_m) - (self.alpha + 1.0) * (mw.log(x) - log_m)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        above = -self.alpha * mw.log1p((x - self.m) / self.m)
        return mw.log1mexp(above), above

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.m * np.exp(rng.standard_exponential(size) / self.alpha)


class Wald(Distribution):
    """The inverse Gaussian, with mean `mu` and shape `lam` or `phi` × `mu`, shifted by `alpha`."""

    params = {"mu": positive, "lam": positive, "alpha": nonnegative}

    def __init__(self, mu: Any = None, lam: Any = None, phi: Any = None, alpha: Any = 0.0) -> None:
        if phi is not None:
            phi = checked(phi, positive, "phi")
            mu, lam = (mu, phi * mu) if one_of(mu=mu, lam=lam) == "mu" else (lam / phi, lam)
        super().__init__(mu=mu, lam=1.0 if lam is None else lam, alpha=alpha)

    @property
    def support(self) -> Domain:
        return Domain("greater than the shift alpha", self.alpha, open=True)

    def log_density(self, x: Node) -> Node:
        y = x - self.alpha
        kernel = -0.5 * self.lam * (1.0 / y) * mw.square(standardised(y, self.mu, self.mu))
        return kernel - 1.5 * mw.log(y) + (0.5 * mw.log(self.lam) - LOG_ROOT_TWO_PI)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        y = x - self.alpha
        unit, left = mw.sqrt(0.5 * self.lam / y) / self.mu, y < self.mu
        near = unit * mw.where(left, self.mu - y, y - self.mu)
        mirrored = mw.erfcx(unit * (y + self.mu))
        both = mw.erfcx(near) + mw.where(left, mirrored, -mirrored)
        return both_tails(left, mw.log(0.5 * both) - mw.square(near))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.alpha + rng.wald(self.mu, self.lam, size)


class Gumbel(Distribution):
    """The largest of many values, with location `mu` and scale `beta`."""

    params = {"mu": real, "beta": positive}
    support = real

    def __init__(self, mu: Any, beta: Any) -> None:
        super().__init__(mu=mu, beta=beta)

    def log_density(self, x: Node) -> Node:
        z = standardised(x, self.mu, self.beta)
        return -z - mw.exp(-z) - mw.log(self.beta)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        above, below = hazard_tails((self.mu - x) / self.beta)
        return below, above

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.mu + self.beta * rng.gumbel(size=size)


class Moyal(Distribution):
    """An approximation to Landau's distribution, with location `mu` and scale `sigma`."""

    params = {"mu": real, "sigma": positive}
    support = real

    def __init__(self, mu: Any = 0.0, sigma: Any = 1.0) -> None:
        super().__init__(mu=mu, sigma=sigma)

    def log_density(self, x: Node) -> Node:
        z = standardised(x, self.mu, self.sigma)
        return -0.5 * (z + mw.exp(-z)) - (mw.log(self.sigma) + LOG_ROOT_TWO_PI)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        log_normal = 0.5 * (self.mu - x) / self.sigma
        above, below = half_normal_tails(mw.exp(log_normal))
        return below, mw.where(log_normal < -40.0, log_normal + np.log(2) - LOG_ROOT_TWO_PI, above)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.mu - self.sigma * np.log(np.square(rng.standard_normal(size)))


class Geometric(Distribution):
    """The number of the trial, from 1, that first succeeds, each with probability `p`."""

    params = {"p": unit_interval}
    support = Domain("a whole number, 1 or more", 1, integer=True)

    def __init__(self, p: Any) -> None:
        super().__init__(p=p)

    def log_density(self, x: Node) -> Node:
        return mw.xlog1py(x - 1, -self.p) + mw.log(self.p)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        above = x * mw.log1p(-self.p)
        return mw.log1mexp(above), above

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return 1 + np.floor(-rng.standard_exponential(size) / np.log1p(-self.p))


class DiscreteWeibull(Distribution):
    """A count that reaches x with probability `q` to the power x^`beta`."""

    params = {"q": open_unit_interval, "beta": positive}
    support = count

    def __init__(self, q: Any, beta: Any) -> None:
        super().__init__(q=q, beta=beta)

    def log_density(self, x: Node) -> Node:
        end = mw.log(self.q) * mw.exp(self.beta * mw.log1p(x))
        # The share of the cumulative hazard at x + 1 that was there at x.
        log_share = self.beta * -mw.log1p(1.0 / x)
        share, rest = (
            mw.where(x > 0, f(log_share), at_0) for f, at_0 in ((mw.exp, 0), (mw.expm1, -1))
        )
        return end * share + mw.log1mexp(-end * rest)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return hazard_tails(mw.log(-mw.log(self.q)) + self.beta * mw.log1p(x))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return np.floor((-rng.standard_exponential(size) / np.log(self.q)) ** (1 / self.beta))
