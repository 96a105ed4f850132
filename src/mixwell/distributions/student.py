"""Student's t and Cauchy distributions."""

import math
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, split_tails
from mixwell.distributions.domains import nonnegative, positive, real
from mixwell.distributions.gamma import draw_log_gamma
from mixwell.distributions.normal import scale_from, standardised
from mixwell.graph import Node, as_node
from mixwell.graph.incomplete import both_tails, log_beta_tails
from mixwell.graph.special import log_gamma_ratio


def _student_log_density(z: Node, nu: Node, sigma: Node) -> Node:
    normaliser = log_gamma_ratio(0.5 * nu, 0.5) - 0.5 * mw.log(nu * math.pi) - mw.log(sigma)
    return -0.5 * (nu + 1.0) * mw.log1p(mw.square(z) * (1.0 / nu)) + normaliser


def _half_student_tails(z: Node, nu: Node) -> tuple[Node, Node]:
    return log_beta_tails(0.5, 0.5 * nu, 2.0 * mw.log(z) - mw.log(nu))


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

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        z = (x - self.mu) / self.sigma
        # The log odds of the incomplete beta function have no derivative at the centre.
        peak = mw.exp(_student_log_density(as_node(0.0), self.nu, as_node(1.0)))
        near = mw.log(0.5 + mw.where(z < 0, z, -z) * peak)
        far = _half_student_tails(abs(z), self.nu)[1] - math.log(2)
        return both_tails(z < 0, mw.where(abs(z) < 1e-9, near, far))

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

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return _half_student_tails(x / self.sigma, self.nu)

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

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return split_tails(
            mw.arctan2(self.beta, self.alpha - x), mw.arctan2(self.beta, x - self.alpha)
        )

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

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return split_tails(mw.arctan2(x, self.beta), mw.arctan2(self.beta, x))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.beta * np.abs(rng.standard_cauchy(size))


class SkewStudentT(Distribution):
    """Jones and Faddy's: left and right tails with 2`a` and 2`b` degrees of freedom."""

    params = {"a": positive, "b": positive, "mu": real, "sigma": positive}
    support = real

    def __init__(
        self, a: Any, b: Any, *, mu: Any = 0.0, sigma: Any = None, lam: Any = None
    ) -> None:
        super().__init__(a=a, b=b, mu=mu, sigma=scale_from(sigma, lam, "lam"))

    def _log_odds(self, x: Node) -> Node:
        """Those of a variable that follows Beta(a, b)."""
        return 2.0 * mw.arcsinh(standardised(x, self.mu, self.sigma * mw.sqrt(self.a + self.b)))

    def log_density(self, x: Node) -> Node:
        a, b, log_odds = self.a, self.b, self._log_odds(x)
        kernel = (a + 0.5) * log_odds - (a + b + 1.0) * mw.softplus(log_odds)
        return kernel - (mw.betaln(a, b) + 0.5 * mw.log(a + b) + mw.log(0.25 * self.sigma))

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return log_beta_tails(self.a, self.b, self._log_odds(x))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        log_odds = draw_log_gamma(rng, self.a, size) - draw_log_gamma(rng, self.b, size)
        return self.mu + self.sigma * np.sqrt(self.a + self.b) * np.sinh(0.5 * log_odds)
