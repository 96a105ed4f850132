"""Continuous distributions on an interval, and the flat priors."""

from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions import transforms
from mixwell.distributions.base import Distribution, checked, hazard_tails, one_of, split_tails
from mixwell.distributions.domains import (
    Domain,
    between,
    nonnegative,
    positive,
    real,
    unit_interval,
)
from mixwell.distributions.gamma import TINY, deviation, moments_given
from mixwell.errors import ModelError
from mixwell.graph import Node, as_node
from mixwell.graph.incomplete import both_tails, log_beta_tails
from mixwell.graph.special import is_large, log_beta_kernel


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
                nu = mu * (1.0 - mu) / mw.square(deviation(sigma)) - 1.0
            alpha, beta = mu * nu, (1.0 - mu) * nu
        super().__init__(alpha=alpha, beta=beta)

    def log_density(self, x: Node) -> Node:
        a, b = self.alpha, self.beta
        plain = mw.xlogy(a - 1.0, x) + mw.xlog1py(b - 1.0, -x) - mw.betaln(a, b)
        if not (is_large(a) or is_large(b)):
            return plain
        careful = log_beta_kernel(a, b, mw.logit(x)) - (mw.log(x) + mw.log1p(-x))
        return mw.where((x > 0) & (x < 1), careful, plain)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return log_beta_tails(self.alpha, self.beta, mw.logit(x))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.beta(self.alpha, self.beta, size).clip(TINY, np.nextafter(1, 0))


class Kumaraswamy(Distribution):
    """A proportion with shapes `a` and `b`, whose survival function is (1 - x^a)^b."""

    params = {"a": positive, "b": positive}
    support = unit_interval

    def __init__(self, a: Any, b: Any) -> None:
        super().__init__(a=a, b=b)

    def log_density(self, x: Node) -> Node:
        log_rest = mw.log1mexp(self.a * mw.log(x))
        kernel = mw.xlogy(self.a - 1.0, x) + mw.weighted(self.b - 1.0, log_rest)
        return kernel + (mw.log(self.a) + mw.log(self.b))

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        log_power = self.a * mw.log(x)
        log_hazard = mw.where(log_power < -40.0, log_power, mw.log(-mw.log1mexp(log_power)))
        return hazard_tails(mw.log(self.b) + log_hazard)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return (-np.expm1(-rng.standard_exponential(size) / self.b)) ** (1 / self.a)


class Triangular(Distribution):
    """From `lower` to `upper`, with its mode at `c`."""

    params = {"lower": real, "upper": real, "c": real}

    def __init__(self, lower: Any = 0.0, upper: Any = 1.0, c: Any = 0.5) -> None:
        super().__init__(lower=lower, upper=upper, c=c)

    @property
    def support(self) -> Domain:
        return between(self.lower, self.upper)

    def relations(self) -> dict[str, Node]:
        return {
            "lower to be less than upper": self.lower < self.upper,
            "c to lie between lower and upper": (self.lower <= self.c) & (self.c <= self.upper),
        }

    def _side(self, x: Node) -> tuple[Node, Node, Node]:
        """Whether x is left of the mode, and the log distances of both from that side's end."""
        left = (x < self.c) | mw.eq(self.c, self.upper)
        near, far = (mw.where(left, y - self.lower, self.upper - y) for y in (x, self.c))
        return left, mw.log(near), mw.log(far)

    def log_density(self, x: Node) -> Node:
        _, near, far = self._side(x)
        return near - far - mw.log(0.5 * (self.upper - self.lower))

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        left, near, far = self._side(x)
        return both_tails(left, 2.0 * near - far - mw.log(self.upper - self.lower))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.triangular(self.lower, self.c, self.upper, size)


class VonMises(Distribution):
    """An angle from -π to π, with mean direction `mu` and concentration `kappa`."""

    params = {"mu": real, "kappa": nonnegative}
    support = Domain("between -π and π", -np.pi, np.pi, own_transform=transforms.circular)

    def __init__(self, mu: Any = 0.0, kappa: Any = 1.0) -> None:
        super().__init__(mu=mu, kappa=kappa)

    def log_density(self, x: Node) -> Node:
        kernel = -2.0 * self.kappa * mw.square(mw.sin(0.5 * (x - self.mu)))
        return kernel - mw.log(2 * np.pi * mw.i0e(self.kappa))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.vonmises(self.mu, self.kappa, size)


class Interpolated(Distribution):
    """A density in proportion to `pdf_points` at `x_points`, and linear between them."""

    def __init__(self, x_points: Any, pdf_points: Any) -> None:
        super().__init__()
        x, y = checked(x_points, real, "x_points"), checked(pdf_points, nonnegative, "pdf_points")
        if x.value is None or y.value is None:
            raise TypeError("Interpolated needs fixed x_points and pdf_points")
        if x.ndim != 1 or x.shape != y.shape:
            raise ModelError(
                f"x_points shaped {x.shape} and pdf_points {y.shape} must be like vectors"
            )
        if x.size < 2 or (np.diff(x.value) <= 0).any() or not y.value.any():
            raise ModelError("x_points must increase, and some of pdf_points must be positive")
        areas = np.diff(x.value) * (y.value[1:] + y.value[:-1]) / 2
        self.points, self.heights = x.value, y.value / areas.sum()
        self.areas = areas / areas.sum()

    @property
    def support(self) -> Domain:
        return between(self.points[0], self.points[-1])

    def log_density(self, x: Node) -> Node:
        return mw.log(mw.interp(x, self.points, self.heights))

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        points, heights = as_node(self.points), as_node(self.heights)
        i, height = mw.searchsorted(points[1:-1], x), mw.interp(x, points, heights)
        before = as_node(np.append(0.0, self.areas[:-1].cumsum()))
        after = as_node(np.append(self.areas[:0:-1].cumsum()[::-1], 0.0))
        return split_tails(
            before[i] + 0.5 * (x - points[i]) * (heights[i] + height),
            after[i] + 0.5 * (points[i + 1] - x) * (heights[i + 1] + height),
        )

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        i, level = rng.choice(len(self.areas), size, p=self.areas), 1 - rng.random(size)
        left, right = self.heights[i], self.heights[i + 1]
        share = level * (left + right) / (left + np.sqrt((1 - level) * left**2 + level * right**2))
        return self.points[i] + share * np.diff(self.points)[i]
