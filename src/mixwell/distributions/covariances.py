"""Distributions of covariance and correlation matrices."""

import math
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked, one_of
from mixwell.distributions.domains import covariance, positive, real_matrix
from mixwell.graph import Node


def _log_diagonal(factor: Node) -> Node:
    return mw.log(mw.diagonal(factor))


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
        """By Bartlett's decomposition."""
        n = self.V.shape[-1]
        diagonal = np.sqrt(rng.chisquare(self.nu[..., None] - np.arange(n), (*size, n)))
        bartlett = np.tril(rng.standard_normal((*size, n, n)), -1) + np.eye(n) * diagonal[..., None]
        factor = np.linalg.cholesky(self.V) @ bartlett
        return factor @ factor.mT
