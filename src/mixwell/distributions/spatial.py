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
        from scipy import sparse

        super().__init__(**parameters)
        if not sparse.issparse(W):
            if placeholders([W := checked(W, nonnegative, "W")]):
                raise TypeError("W can't depend on a random variable")
            W = W.eval()
        if W.ndim != 2 or W.shape[0] != W.shape[1]:
            raise ModelError(f"W must be a square matrix, but is shaped {W.shape}")
        W = sparse.csr_array(W, dtype=float, copy=True)
        W.eliminate_zeros()
        checked(W.data, nonnegative, "each entry of W")
        if (abs(W - W.T) > 1e-5 * W).nnz or W.diagonal().any():
            raise ModelError(f"W, shaped {W.shape}, must be symmetric with zeros on its diagonal")
        lower = sparse.tril(W, format="coo")
        self.sites, self.edges, self.weights = W.shape[0], lower.coords, lower.data
        self.degrees = W.sum(0)

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return (self.sites,)

    def over_edges(self, combine: Any, x: Node) -> Node:
        """The weighted sum of `combine(a, b)` for the values at the ends of each edge."""
        return mw.sum(mw.weighted(self.weights, combine(*[x[..., i] for i in self.edges])), -1)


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
        self.mu = as_node(mu) + mw.zeros(self.sites)
        if not self.degrees.all():
            raise ModelError(f"the site at position {self.degrees.argmin()} has no neighbours in W")
        root, lower = np.sqrt(self.degrees), np.zeros((self.sites, self.sites))
        lower[self.edges] = self.weights
        self.eigenvalues, vectors = np.linalg.eigh(lower / np.outer(root, root))
        self.basis = vectors.T / root

    def log_density(self, x: Node) -> Node:
        residual, alpha = x - self.mu, self.alpha
        own = mw.sum(self.degrees * mw.square(residual), -1)
        distance = self.tau * (own - 2.0 * alpha * self.over_edges(mw.multiply, residual))
        log_determinant = mw.sum(mw.log1p(-alpha[..., None] * self.eigenvalues), -1)
        log_determinant += self.sites * mw.log(self.tau) + np.log(self.degrees).sum()
        return 0.5 * (log_determinant - distance) - self.sites * LOG_ROOT_TWO_PI

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        precisions = self.tau[..., None] * (1 - self.alpha[..., None] * self.eigenvalues)
        noise = rng.standard_normal((*size, self.sites))
        return self.mu + noise / np.sqrt(precisions) @ self.basis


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
        from scipy.sparse import coo_array, csgraph

        super().__init__(W, sigma=sigma, zero_sum_stdev=zero_sum_stdev)
        graph = coo_array((self.weights, self.edges), (self.sites, self.sites))
        self.rank = self.sites - csgraph.connected_components(graph, directed=False)[0]
        self.sigma_is_unknown = bool(placeholders([self.sigma]))

    @property
    def support(self) -> Domain:
        factor = self.zero_sum_stdev[..., None] * self.sites**0.5
        return replace(real_vector, own_transform=_ScaledMean(factor))

    def log_density(self, x: Node) -> Node:
        squares = self.over_edges(lambda a, b: mw.square(a - b), x)
        total = normal_log_density(mw.sum(x, -1), 0.0, self.zero_sum_stdev * self.sites)
        total -= 0.5 * squares * mw.square(1.0 / self.sigma)
        return total - self.rank * mw.log(self.sigma) if self.sigma_is_unknown else total
