"""Distributions of vectors."""

from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked, one_of
from mixwell.distributions.domains import (
    covariance,
    real_matrix,
    real_vector,
)
from mixwell.errors import ModelError
from mixwell.graph import Node, as_node
from mixwell.graph.special import LOG_ROOT_TWO_PI


class _Elliptical(Distribution):
    """A location `mu`, and a spread kept as it was given: as `cov`, `tau` or `chol`."""

    params = {"mu": real_vector, "cov": covariance, "tau": covariance, "chol": real_matrix}
    support = real_vector

    def __init__(self, mu: Any, cov: Any, tau: Any, chol: Any, lower: bool, **others: Any) -> None:
        options = {"cov": cov, "tau": tau, "chol": chol}
        self.form = one_of(**options)
        matrix, mu = checked(options[self.form], real_matrix, self.form), as_node(mu)
        n = matrix.lengths[-1]
        if matrix.lengths[-2] != n or mu.lengths[-1:] not in ((), (1,), (n,)):
            raise ModelError(
                f"mu shaped {mu.lengths} doesn't fit {self.form} shaped {matrix.lengths}"
            )
        mu = mu + mw.zeros(matrix.shape[-1])
        super().__init__(mu=mu, **{self.form: matrix if lower else matrix.mT}, **others)

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.mu.shape[-1:]

    def relations(self) -> dict[str, Node]:
        if self.form != "chol":
            return {}
        return {"a positive diagonal in chol": mw.all(mw.diagonal(self.chol) > 0, -1)}

    def distance_and_log_scale(self, x: Node) -> tuple[Node, Node]:
        """The squared Mahalanobis distance, and half the log determinant of the covariance."""
        factor = self.chol if self.form == "chol" else mw.cholesky(getattr(self, self.form))
        log_scale = mw.sum(mw.log(mw.diagonal(factor)), -1)
        residual = x - self.mu
        # With one matrix for all the rows, they are solved together.
        shared = factor.ndim == 2
        columns = residual.reshape(-1, residual.shape[-1]).T if shared else residual[..., None]
        if self.form == "tau":
            white, log_scale = factor.mT @ columns, -log_scale
        else:
            white = mw.solve_triangular(factor, columns, lower=True)
        distance = mw.sum(mw.square(white), -2)
        return distance.reshape(residual.shape[:-1]) if shared else distance[..., 0], log_scale

    def draw_centred_normal(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        if self.form == "tau":
            factor = np.linalg.inv(np.linalg.cholesky(self.tau)).mT
        else:
            factor = np.tril(self.chol) if self.form == "chol" else np.linalg.cholesky(self.cov)
        return (factor @ rng.standard_normal((*size, factor.shape[-1], 1)))[..., 0]


class MvNormal(_Elliptical):
    """Mean `mu`, and covariance `cov`, precision `tau` or Cholesky factor `chol`."""

    def __init__(
        self,
        mu: Any = 0.0,
        cov: Any = None,
        *,
        tau: Any = None,
        chol: Any = None,
        lower: bool = True,
    ) -> None:
        super().__init__(mu, cov, tau, chol, lower)

    def log_density(self, x: Node) -> Node:
        distance, log_scale = self.distance_and_log_scale(x)
        return -0.5 * distance - (log_scale + self.mu.shape[-1] * LOG_ROOT_TWO_PI)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.mu + self.draw_centred_normal(rng, size)
