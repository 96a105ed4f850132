"""Distributions of covariance and correlation matrices."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions import transforms
from mixwell.distributions.base import Distribution, checked, nested, one_of
from mixwell.distributions.domains import (
    Domain,
    count,
    covariance,
    distribution_vector,
    positive,
    range_of,
    real_matrix,
)
from mixwell.distributions.restricted import Truncated
from mixwell.errors import ModelError
from mixwell.graph import Node
from mixwell.graph.node import declared_shape
from mixwell.graph.special import log_gamma_ratio
from mixwell.graph.triangles import packed_diagonal


def _log_diagonal(factor: Node) -> Node:
    return mw.log(mw.diagonal(factor))


def _draw_bartlett(
    rng: np.random.Generator, n: int, nu: np.ndarray, size: tuple[int, ...]
) -> np.ndarray:
    """The Cholesky factor of a Wishart matrix whose scale is the identity."""
    diagonal = np.sqrt(rng.chisquare(nu[..., None] - np.arange(n), (*size, n)))
    return np.tril(rng.standard_normal((*size, n, n)), -1) + np.eye(n) * diagonal[..., None]


class Wishart(Distribution):
    """`nu` degrees of freedom and scale matrix `V`, or its Cholesky factor; the mean is nu × V."""

    params = {"nu": positive, "V": covariance}
    support = covariance

    def __init__(self, nu: Any, V: Any = None, *, scale_chol: Any = None) -> None:
        if one_of(V=V, scale_chol=scale_chol) == "scale_chol":
            factor = mw.tril(checked(scale_chol, real_matrix, "scale_chol"))
            V = factor @ factor.mT
        super().__init__(nu=nu, V=V)

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.V.shape[-2:]

    def relations(self) -> dict[str, Node]:
        return {"nu to exceed the number of rows less 1": self.nu > self.V.shape[-1] - 1}

    def log_density(self, x: Node) -> Node:
        n, nu = self.V.shape[-1], self.nu
        factor, scale = mw.cholesky(x), mw.cholesky(self.V)
        trace = mw.sum(mw.square(mw.solve_triangular(scale, factor, lower=True)), (-2, -1))
        gammas = mw.sum(mw.gammaln(0.5 * (nu[..., None] - mw.arange(n))), -1)
        log_volume = mw.sum(_log_diagonal(scale), -1) + n * 0.5 * math.log(2)
        normaliser = nu * log_volume + gammas + n * (n - 1) * 0.25 * math.log(math.pi)
        return (nu - n - 1) * mw.sum(_log_diagonal(factor), -1) - 0.5 * trace - normaliser

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        factor = np.linalg.cholesky(self.V) @ _draw_bartlett(rng, self.V.shape[-1], self.nu, size)
        return factor @ factor.mT


def _side(n: Any) -> int:
    side = checked(n, count, "n").eval()
    if side.ndim or side < 1:
        raise ModelError(f"n, the number of rows, must be 1 or more, got {side}")
    return int(side)


def _lkj_log_density(log_diagonal: Node, eta: Node) -> Node:
    """That of the elements below the diagonal of a correlation matrix's Cholesky factor."""
    n, eta = log_diagonal.lengths[-1], eta[..., None]
    row = np.arange(1, n)
    normaliser = (
        log_gamma_ratio(eta + 0.5 * (n - 1 - row), 0.5 * row) - 0.5 * math.log(math.pi) * row
    )
    return mw.sum((2.0 * eta + (n - 3 - row)) * log_diagonal[..., 1:], -1) + mw.sum(normaliser, -1)


def _draw_lkj(
    rng: np.random.Generator, n: int, eta: np.ndarray, size: tuple[int, ...]
) -> np.ndarray:
    """The factor's rows are independent: those of a Bartlett factor, scaled to length 1."""
    factor = _draw_bartlett(rng, n, 2 * eta + n - 1, size)
    return factor / np.linalg.norm(factor, axis=-1, keepdims=True)


class LKJCorr(Distribution):
    """The Cholesky factor of an `n` × `n` correlation matrix R, whose density is det(R)^(`eta` - 1)."""

    params = {"eta": positive}

    def __init__(self, n: Any, eta: Any) -> None:
        super().__init__(eta=eta)
        self.n = _side(n)

    @property
    def support(self) -> Domain:
        what = "the Cholesky factor of a correlation matrix"
        return range_of(transforms.CholeskyCorrTransform(self.n), what, ndim=2)

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.n, self.n

    def log_density(self, x: Node) -> Node:
        return _lkj_log_density(_log_diagonal(x), self.eta)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return _draw_lkj(rng, self.n, self.eta, size)


class LKJCholeskyCov(Distribution):
    """The packed Cholesky factor of a covariance with LKJ correlations and scales from `sd_dist`.

    With `compute_corr`, the call returns the factor as a matrix, the correlations and the standard
    deviations, and with `store_in_trace` it records the last two as `<name>_corr` and `<name>_stds`.
    """

    params = {"eta": positive, "sd_dist": distribution_vector}

    def __init__(
        self,
        eta: Any,
        n: Any,
        sd_dist: Any,
        *,
        compute_corr: bool = True,
        store_in_trace: bool = True,
    ) -> None:
        self.n, self.compute_corr, self.store_in_trace = _side(n), compute_corr, store_in_trace
        scales = nested(sd_dist, "sd_dist")
        if scales.event_shape or scales.is_discrete:
            raise ModelError("sd_dist must be a continuous distribution of single numbers")
        if (lengths := declared_shape(scales.shape))[-1:] not in ((), (1,), (self.n,)):
            raise ModelError(f"sd_dist is shaped {lengths}, but n is {self.n}")
        if scales.support.lower is None:
            scales = Truncated(scales, lower=0.0)
        super().__init__(eta=eta, sd_dist=nested(scales, "sd_dist", axes=1))

    @property
    def support(self) -> Domain:
        transform = transforms.CholeskyCovPacked(self.n, self.sd_dist.support.transform)
        return range_of(transform, "a packed Cholesky factor whose scales sd_dist allows", ndim=1)

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return (self.n * (self.n + 1) // 2,)

    def log_density(self, x: Node) -> Node:
        log_scales = mw.log(scales := transforms.split_scales(x, self.n)[0])
        log_diagonal = mw.log(x[..., packed_diagonal(self.n)]) - log_scales
        each = self.sd_dist.log_density(scales) + log_diagonal - np.arange(self.n) * log_scales
        return _lkj_log_density(log_diagonal, self.eta) + mw.sum(each, -1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        scales = self.sd_dist.draw(rng, (*size, self.n))
        factor = scales[..., None] * _draw_lkj(rng, self.n, self.eta, size)
        return factor[(..., *np.tril_indices(self.n))]

    def published(self, variable: Node, record: Callable[[str, Node], Node]) -> Any:
        if not self.compute_corr:
            return variable
        scales, factor = transforms.split_scales(variable, self.n)
        correlations = mw.where(np.eye(self.n), 1.0, factor @ factor.mT)
        if self.store_in_trace:
            correlations, scales = record("corr", correlations), record("stds", scales)
        return mw.expand_packed_triangular(self.n, variable), correlations, scales
