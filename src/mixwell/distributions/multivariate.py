"""Distributions of vectors and matrices that are built on the normal."""

import copy
import math
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked, one_of
from mixwell.distributions.domains import (
    Domain,
    covariance,
    nonnegative,
    positive,
    range_of,
    real_matrix,
    real_vector,
)
from mixwell.distributions.transforms import ZeroSumTransform
from mixwell.errors import ModelError
from mixwell.graph import Node, as_node
from mixwell.graph.shapes import as_shape
from mixwell.graph.special import LOG_ROOT_TWO_PI, log_gamma_ratio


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

    def marginal(self, kept: np.ndarray) -> Distribution:
        part = copy.copy(self)
        spread = vars(part).pop(self.form)
        if self.form == "tau":
            spread = mw.matrix_inverse(spread)
        elif self.form == "chol":
            spread = mw.tril(spread) @ mw.tril(spread).mT
        vars(part).update(mu=self.mu[..., kept], cov=spread[..., kept[:, None], kept])
        part.form, part.declared_shape = "cov", None
        return part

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
        noise = rng.standard_normal((*size, n := factor.shape[-1]))
        if factor.size == n * n:
            return noise @ factor.reshape(n, n).T
        return (factor @ noise[..., None])[..., 0]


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


class MvStudentT(_Elliptical):
    """`nu` degrees of freedom, location `mu`, and a `scale` matrix, its inverse `tau` or factor `chol`."""

    params = {**_Elliptical.params, "nu": positive}

    def __init__(
        self,
        nu: Any,
        *,
        mu: Any = 0.0,
        scale: Any = None,
        Sigma: Any = None,
        cov: Any = None,
        tau: Any = None,
        chol: Any = None,
        lower: bool = True,
    ) -> None:
        one_of(scale=scale, Sigma=Sigma, cov=cov, tau=tau, chol=chol)
        scale = next((x for x in (scale, Sigma, cov) if x is not None), None)
        super().__init__(mu, scale, tau, chol, lower, nu=nu)

    def log_density(self, x: Node) -> Node:
        (distance, log_scale), n, nu = self.distance_and_log_scale(x), self.mu.shape[-1], self.nu
        normaliser = log_gamma_ratio(0.5 * nu, 0.5 * n) - 0.5 * n * mw.log(nu * np.pi) - log_scale
        return -0.5 * (nu + n) * mw.log1p(distance * (1.0 / nu)) + normaliser

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        stretch = np.sqrt(self.nu / rng.chisquare(self.nu, size))
        return self.mu + stretch[..., None] * self.draw_centred_normal(rng, size)


class KroneckerNormal(MvNormal):
    """Its covariance is a Kronecker product, plus noise of scale `sigma` on the diagonal.

    The factors are given as `covs`, as their Cholesky factors `chols`, or as `evds`: pairs of
    eigenvalues and eigenvectors.
    """

    def __init__(
        self, mu: Any, covs: Any = None, chols: Any = None, evds: Any = None, sigma: Any = 0.0
    ) -> None:
        given, sigma = (
            one_of(covs=covs, chols=chols, evds=evds),
            checked(sigma, nonnegative, "sigma"),
        )
        if given == "chols":
            covs = [factor @ factor.mT for factor in map(mw.tril, chols)]
        elif given == "evds":
            covs = [(as_node(vectors) * values) @ as_node(vectors).mT for values, vectors in evds]
        if sigma.equals(0):
            super().__init__(mu, chol=mw.kronecker(*map(mw.cholesky, covs)))
        else:
            product = mw.kronecker(*covs)
            noise = mw.square(sigma)[..., None, None] * mw.eye(product.shape[-1])
            super().__init__(mu, product + noise)


class MatrixNormal(Distribution):
    """A matrix with mean `mu`, and covariances among its rows and among its columns, or their factors."""

    params = {"mu": real_matrix, "rowchol": real_matrix, "colchol": real_matrix}
    support = real_matrix

    def __init__(
        self,
        mu: Any,
        rowcov: Any = None,
        rowchol: Any = None,
        colcov: Any = None,
        colchol: Any = None,
    ) -> None:
        if one_of(rowcov=rowcov, rowchol=rowchol) == "rowcov":
            rowchol = mw.cholesky(checked(rowcov, covariance, "rowcov"))
        if one_of(colcov=colcov, colchol=colchol) == "colcov":
            colchol = mw.cholesky(checked(colcov, covariance, "colcov"))
        rows, columns = (
            checked(rowchol, real_matrix, "rowchol"),
            checked(colchol, real_matrix, "colchol"),
        )
        mu = as_node(mu) + mw.zeros((rows.shape[-1], columns.shape[-1]))
        super().__init__(mu=mu, rowchol=rows, colchol=columns)

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.mu.shape[-2:]

    def relations(self) -> dict[str, Node]:
        rows, columns = (mw.all(mw.diagonal(x) > 0, -1) for x in (self.rowchol, self.colchol))
        return {"a positive diagonal in rowchol and colchol": rows & columns}

    def log_density(self, x: Node) -> Node:
        (m, n), white = self.event_shape, mw.solve_triangular(self.rowchol, x - self.mu, lower=True)
        white = mw.solve_triangular(self.colchol, white.mT, lower=True)
        rows, columns = (mw.sum(mw.log(mw.diagonal(x)), -1) for x in (self.rowchol, self.colchol))
        normaliser = n * rows + m * columns + m * n * LOG_ROOT_TWO_PI
        return -0.5 * mw.sum(mw.square(white), (-2, -1)) - normaliser

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        noise = rng.standard_normal((*size, *self.event_shape))
        return self.mu + np.tril(self.rowchol) @ noise @ np.tril(self.colchol).mT


class ZeroSumNormal(Distribution):
    """Normal values of scale `sigma`, given that they sum to 0 along the last `n_zerosum_axes` axes."""

    needs_shape = True

    def __init__(
        self,
        sigma: Any = 1.0,
        n_zerosum_axes: int | None = None,
        support_shape: Any = None,
        *,
        shape: Any = None,
    ) -> None:
        self.axes = range(-(1 if n_zerosum_axes is None else n_zerosum_axes), 0)
        shape, sigma = shape if support_shape is None else as_shape(support_shape), as_node(sigma)
        if not self.axes:
            raise ModelError(f"n_zerosum_axes must be 1 or more, got {n_zerosum_axes}")
        if shape is None or len(shape) < len(self.axes):
            raise ModelError(
                f"ZeroSumNormal needs a `shape` or `dims` with {len(self.axes)} axes or more"
            )
        if any(n != 1 for n in sigma.lengths[self.axes[0] :]):
            raise ModelError(f"sigma, shaped {sigma.lengths}, can't vary along a zero-sum axis")
        self.params = {"sigma": positive, "slots": Domain("an array", ndim=len(self.axes))}
        sigma = sigma.reshape(sigma.shape[: self.axes[0]])
        super().__init__(sigma=sigma, slots=mw.zeros(shape[self.axes[0] :]))

    @property
    def support(self) -> Domain:
        return range_of(ZeroSumTransform(self.axes), "an array that sums to 0", len(self.axes))

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.slots.shape[self.axes[0] :]

    def log_density(self, x: Node) -> Node:
        freedom = math.prod(n - 1 for n in self.event_shape)
        kernel = -0.5 * mw.sum(mw.square(x), self.axes) * mw.square(1.0 / self.sigma)
        return kernel - freedom * (mw.log(self.sigma) + LOG_ROOT_TWO_PI)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        noise = rng.standard_normal((*size, *self.event_shape))
        for axis in self.axes:
            noise -= noise.mean(axis, keepdims=True)
        return np.expand_dims(self.sigma, tuple(self.axes)) * noise
