"""Conditional autoregressions: normal values on a graph, each close to its neighbours."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked
from mixwell.distributions.domains import Domain, nonnegative, positive, real_vector
from mixwell.distributions.normal import normal_log_density
from mixwell.distributions.transforms import Transform
from mixwell.errors import ModelError
from mixwell.graph import Node, as_node, placeholders
from mixwell.graph.special import LOG_ROOT_TWO_PI


class _OnGraph(Distribution):
    """Holds the fixed, symmetric matrix `W` of weights as a list of edges, each counted once."""

    def __init__(self, W: Any, **parameters: Any) -> None:
        super().__init__(**parameters)
        matrix = checked(W.toarray() if hasattr(W, "toarray") else W, nonnegative, "W")
        if placeholders([matrix]):
            raise TypeError("W can't depend on a random variable")
        self.W = W = matrix.eval().astype(float)
        if W.ndim != 2 or W.shape != W.T.shape or not np.allclose(W, W.T) or W.diagonal().any():
            raise ModelError(f"W, shaped {W.shape}, must be symmetric with zeros on its diagonal")
        self.edges = np.nonzero(np.tril(W))

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return (len(self.W),)

    def over_edges(self, combine: Any, x: Node) -> Node:
        """The weighted sum of `combine(a, b)` for the values at the ends of each edge."""
        return mw.sum(
            mw.weighted(self.W[self.edges], combine(*[x[..., i] for i in self.edges])), -1
        )


class CAR(_OnGraph):
    """Mean `mu`, and precision `tau` × (D - `alpha` × `W`), where D holds the row sums of `W`."""

    params = {
        "mu": real_vector,
        "alpha": Domain("strictly between -1 and 1", -1.0, 1.0, open=True),
        "tau": positive,
    }
    support = real_vector

    def __init__(self, mu: Any, W: Any, alpha: Any, tau: Any) -> None:
        super().__init__(W, alpha=alpha, tau=tau)
        self.mu, self.degrees = as_node(mu) + mw.zeros(len(self.W)), self.W.sum(0)
        if not self.degrees.all():
            raise ModelError(f"the site at position {self.degrees.argmin()} has no neighbours in W")
        root = np.sqrt(self.degrees)
        self.eigenvalues, vectors = np.linalg.eigh(self.W / np.outer(root, root))
        self.basis = vectors.T / root

    def log_density(self, x: Node) -> Node:
        residual, alpha = x - self.mu, self.alpha
        own = mw.sum(self.degrees * mw.square(residual), -1)
        distance = self.tau * (own - 2.0 * alpha * self.over_edges(mw.multiply, residual))
        log_determinant = mw.sum(mw.log1p(-alpha[..., None] * self.eigenvalues), -1)
        log_determinant += len(self.W) * mw.log(self.tau) + np.log(self.degrees).sum()
        return 0.5 * (log_determinant - distance) - len(self.W) * LOG_ROOT_TWO_PI

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        precisions = self.tau[..., None] * (1 - self.alpha[..., None] * self.eigenvalues)
        return (
            self.mu + rng.standard_normal((*size, len(self.W))) / np.sqrt(precisions) @ self.basis
        )


@dataclass(frozen=True, eq=False)
class _ScaledMean(Transform):
    """Multiplies a vector's mean by `factor`, so that a tight prior on it needs no tiny steps."""

    factor: Node

    def constrain(self, free: Node) -> tuple[Node, Node]:
        mean = mw.mean(free, -1, keepdims=True)
        log_slopes = mw.broadcast_to(mw.log(self.factor), mean.shape)
        return free + (self.factor - 1.0) * mean, mw.sum(log_slopes)

    def unconstrain(self, value: Node) -> Node:
        return value + (1.0 / self.factor - 1.0) * mw.mean(value, -1, keepdims=True)


class ICAR(_OnGraph):
    """Neighbours in `W` differ on the scale `sigma`, and the mean is within `zero_sum_stdev` of 0.

    The density is not normalised, but for the power of `sigma` that an unknown `sigma` needs.
    """

    params = {"sigma": positive, "zero_sum_stdev": positive}
    proper = False

    def __init__(self, W: Any, sigma: Any = 1.0, zero_sum_stdev: Any = 0.001) -> None:
        from scipy.sparse.csgraph import connected_components

        super().__init__(W, sigma=sigma, zero_sum_stdev=zero_sum_stdev)
        self.rank = len(self.W) - connected_components(self.W)[0]
        self.sigma_is_unknown = bool(placeholders([self.sigma]))

    @property
    def support(self) -> Domain:
        factor = self.zero_sum_stdev[..., None] * len(self.W) ** 0.5
        return replace(real_vector, own_transform=_ScaledMean(factor))

    def log_density(self, x: Node) -> Node:
        squares = self.over_edges(lambda a, b: mw.square(a - b), x)
        total = normal_log_density(mw.sum(x, -1), 0.0, self.zero_sum_stdev * len(self.W))
        total -= 0.5 * squares * mw.square(1.0 / self.sigma)
        return total - self.rank * mw.log(self.sigma) if self.sigma_is_unknown else total
