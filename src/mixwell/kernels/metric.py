"""Fits the metric of a Hamiltonian kernel to a window of draws and their gradients.

The fit minimises the Fisher divergence from a standard normal (Seyboldt, Carlson and Carpenter,
arXiv 2603.18845). Unlike a covariance of the draws, it is exact for a normal posterior as soon as
there are more draws than dimensions, even if they haven't explored it.
"""

from dataclasses import dataclass

import numpy as np

from mixwell.kernels.dynamics import DENSE
from mixwell.kernels.state import State


import os
BETA=float(os.environ.get("BETA",0));BETAD=float(os.environ.get("BETAD",0));NZ=float(os.environ.get("NZ",1))

@dataclass
class Metric:
    """diag(scale) · (I + Σ (stretchⱼ - 1) uⱼuⱼᵀ) maps whitened coordinates to the target's."""

    scale: np.ndarray
    directions: np.ndarray
    stretch: np.ndarray

    @classmethod
    def diagonal(cls, scale: np.ndarray) -> "Metric":
        return cls(scale, np.empty((0, scale.size)), np.empty(0))

    @classmethod
    def of(cls, state: State) -> "Metric":
        rank = state.size if state.rank == DENSE else state.rank
        directions = state.directions.reshape(-1, state.stride)[:rank, : state.size]
        return cls(state.scale.copy(), directions, state.weights[:rank] + 1)

    def mixed(self, rows: np.ndarray, power: float) -> np.ndarray:
        if not self.stretch.size:
            return rows
        return rows + (rows @ self.directions.T * (self.stretch**power - 1)) @ self.directions

    def install(self, state: State) -> None:
        size, stride, rank = state.size, state.stride, self.stretch.size
        state.scale, state.rank, state.stale = self.scale, rank, 1
        if rank:
            dense = _is_dense(rank, size)
            rows = state.allocate("directions", (size if dense else rank) * stride)
            rows.reshape(-1, stride)[:rank, :size] = self.directions
            state.allocate("weights", size if dense else rank)[:rank] = self.stretch - 1
            if dense:
                matrix = state.allocate("mixing", stride * stride).reshape(stride, stride)
                matrix[:size, :size] = self.mixed(np.eye(size), 1)
                state.rank = DENSE


def _is_dense(rank: int | np.ndarray, size: int) -> bool | np.ndarray:
    """Whether a full matrix is the cheaper way to apply that many directions."""
    return rank * (3 * size + 100) > size * size


def _cost_per_step(ranks: np.ndarray, size: int, work: float) -> np.ndarray:
    """Instructions in a leapfrog step."""
    mixing = np.where(_is_dense(ranks, size), size * size, ranks * (3 * size + 100)) / 2
    return work + 300 + 3 * size + mixing


def _principal_stretches(
    x: np.ndarray, g: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors, as rows, and root eigenvalues of the Σ for which Σ cov(g) Σ = cov(x)."""
    basis = None
    if x.shape[1] > 2 * len(x):
        both = np.concatenate([x, g])
        sizes, combinations = np.linalg.eigh(both @ both.T)
        kept = sizes > 1e-10 * sizes[-1]
        basis = (combinations[:, kept] / np.sqrt(sizes[kept])).T @ both
        x, g = x @ basis.T, g @ basis.T
    prior = ridge * len(x) * np.eye(x.shape[1])
    # With A = aaᵀ, B = bbᵀ and bᵀa = U S Vᵀ, Σ = (a V S^-½)(a V S^-½)ᵀ.
    a, b = np.linalg.cholesky(np.stack([x.T @ x + prior, g.T @ g + prior]))
    _, singular, right = np.linalg.svd(b.T @ a)
    root = a @ right.T / np.sqrt(singular) * np.maximum(singular / len(x) / (1 + np.sqrt(x.shape[1] / len(x))) ** (2*NZ), 1) ** BETA
    variances, vectors = np.linalg.eigh(root @ root.T)
    return vectors.T if basis is None else vectors.T @ basis, np.sqrt(np.abs(variances))


def _spread_ratio(x: np.ndarray, g: np.ndarray) -> np.ndarray:
    """(var x / var g)^¼ of each centred column."""
    return np.sqrt(np.sqrt(np.einsum("ij,ij->j", x, x)) / np.sqrt(np.einsum("ij,ij->j", g, g)))


def fit(draws: np.ndarray, gradients: np.ndarray, work: float, fallback: Metric) -> Metric:
    """The metric with the least expected cost per independent draw.

    `work` is the cost of a gradient. `fallback` serves where the draws say nothing.
    """
    x, g = draws - draws.mean(0), gradients - gradients.mean(0)
    count, size = x.shape
    with np.errstate(all="ignore"):
        scale = _spread_ratio(x, g)
        if count < 1.3 * size + 8: scale = scale * np.maximum(x.std(0) * g.std(0) / 1.3, 1) ** BETAD
    if not (usable := np.isfinite(scale) & (scale > 0)).all():
        return Metric.diagonal(np.where(usable, scale, fallback.scale))
    if size == 1:
        return Metric.diagonal(scale)
    x, g = x / scale, g * scale
    try:
        if count >= 1.3 * size + 8:
            directions, stretch = _principal_stretches(x, g, 1e-10)
        else:
            # With few draws most directions are noise, so their stretch is measured on other draws.
            first = 2 * count // 3
            directions, stretch = _principal_stretches(x[:first], g[:first], 1e-2)
            directions = directions[np.argsort(-np.abs(np.log(stretch)))[: count // 2]]
            stretch = _spread_ratio(x[first:] @ directions.T, g[first:] @ directions.T)
    except np.linalg.LinAlgError:
        return Metric.diagonal(scale)
    if not (np.isfinite(stretch) & (stretch > 0)).all():
        return Metric.diagonal(scale)

    # Steps per draw go with the ratio of the longest to the shortest scale that is left.
    order = np.argsort(-np.abs(np.log(stretch)))
    left = np.append(stretch[order], 1.0)[::-1]
    noise = 1.0 if count >= 1.3 * size + 8 else 1.3
    ratio = (
        np.maximum(np.maximum.accumulate(left), noise)
        / np.minimum(np.minimum.accumulate(left), 1 / noise)
    )[::-1]
    rank = int(np.argmin(ratio * _cost_per_step(np.arange(len(left)), size, work)))
    return Metric(scale, directions[order[:rank]], stretch[order[:rank]])
