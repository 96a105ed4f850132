"""The normal distribution and those made from it."""

import math
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked, one_of, smaller_tail
from mixwell.distributions.domains import nonnegative, open_unit_interval, positive, real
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


def normal_log_mass(low: Node, high: Node) -> Node:
    """That of an interval, reflected into the left tail, where the CDF keeps its digits."""
    right = low + high > 0
    low, high = mw.where(right, -high, low), mw.where(right, -low, high)
    return mw.logdiffexp(mw.log_ndtr(high), mw.log_ndtr(low))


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

    def quantile(self, q: Node) -> Node:
        return self.mu + self.sigma * mw.ndtri(q)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.normal(self.mu, self.sigma, size)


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

    def quantile(self, q: Node) -> Node:
        return mw.exp(self.mu + self.sigma * mw.ndtri(q))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return np.exp(self.mu + self.sigma * rng.standard_normal(size))


class LogitNormal(Distribution):
    """A proportion whose log odds have mean `mu` and standard deviation `sigma`."""

    params = {"mu": real, "sigma": positive}
    support = open_unit_interval

    def __init__(self, mu: Any = 0.0, sigma: Any = None, tau: Any = None) -> None:
        super().__init__(mu=mu, sigma=scale_from(sigma, tau))

    def log_density(self, x: Node) -> Node:
        return normal_log_density(mw.logit(x), self.mu, self.sigma) - (mw.log(x) + mw.log1p(-x))

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return normal_tails((mw.logit(x) - self.mu) / self.sigma)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return 1 / (1 + np.exp(-self.mu - self.sigma * rng.standard_normal(size)))


class SkewNormal(Distribution):
    """Skewness `alpha`, location `mu`, and scale `sigma` or its inverse square `tau`."""

    params = {"alpha": real, "mu": real, "sigma": positive}
    support = real

    def __init__(self, alpha: Any = 1.0, mu: Any = 0.0, sigma: Any = None, tau: Any = None) -> None:
        super().__init__(alpha=alpha, mu=mu, sigma=scale_from(sigma, tau))

    def log_density(self, x: Node) -> Node:
        skew = mw.log_ndtr(self.alpha * standardised(x, self.mu, self.sigma))
        return normal_log_density(x, self.mu, self.sigma) + skew + math.log(2)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        z = self.alpha * np.abs(rng.standard_normal(size)) + rng.standard_normal(size)
        return self.mu + self.sigma * z / np.hypot(1.0, self.alpha)


class ExGaussian(Distribution):
    """A normal variable with `mu` and `sigma`, plus an exponential one with mean `nu`."""

    params = {"mu": real, "sigma": positive, "nu": positive}
    support = real

    def __init__(self, mu: Any = 0.0, sigma: Any = 1.0, *, nu: Any) -> None:
        super().__init__(mu=mu, sigma=sigma, nu=nu)

    def _log_kernel(self, z: Node) -> Node:
        """The density times nu. Its usual form cancels on the left, and for a small nu."""
        ratio = self.sigma / self.nu
        left = mw.log(0.5 * mw.erfcx(abs(ratio - z) * math.sqrt(0.5))) - 0.5 * mw.square(z)
        right = ratio * (0.5 * ratio - z) + mw.log1p(-mw.invprobit(ratio - z))
        return mw.where(z < ratio, left, right)

    def log_density(self, x: Node) -> Node:
        return self._log_kernel(standardised(x, self.mu, self.sigma)) - mw.log(self.nu)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        z = (x - self.mu) / self.sigma
        (below, above), moved = normal_tails(z), self._log_kernel(z)
        return smaller_tail(mw.logdiffexp(below, moved), mw.logaddexp(above, moved))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        normal = self.mu + self.sigma * rng.standard_normal(size)
        return normal + self.nu * rng.standard_exponential(size)


class Rice(Distribution):
    """The length of a normal vector in the plane, whose mean has length `nu`, or `b` × `sigma`."""

    params = {"nu": nonnegative, "sigma": positive}
    support = nonnegative

    def __init__(self, nu: Any = None, sigma: Any = None, b: Any = None) -> None:
        sigma = scale_from(sigma, None)
        if one_of(nu=nu, b=b) == "b":
            nu = checked(b, nonnegative, "b") * checked(sigma, positive, "sigma")
        super().__init__(nu=nu, sigma=sigma)

    def log_density(self, x: Node) -> Node:
        bessel = mw.log(mw.i0e(x * (self.nu / mw.square(self.sigma))))
        kernel = bessel - 0.5 * mw.square(standardised(x, self.nu, self.sigma))
        return kernel + mw.log(x) - 2.0 * mw.log(self.sigma)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        along, across = self.sigma * rng.standard_normal((2, *size))
        return np.hypot(self.nu + along, across)
