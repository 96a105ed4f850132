"""Fits the metric of a Hamiltonian kernel to a window of draws and their gradients.

The fit minimises the Fisher divergence from a standard normal (Seyboldt, Carlson and Carpenter,
arXiv 2603.18845). Unlike a covariance of the draws, it is exact for a normal posterior as soon as
there are more draws than dimensions, even if they haven't explored it.
"""

from dataclasses import dataclass

import numpy as np

from mixwell.kernels.dynamics import DENSE
from mixwell.kernels.state import State


@dataclass
class Metric:
    """diag(scale) · (I + Σ (stretchⱼ - 1) uⱼuⱼᵀ) maps whitened coordinates to the target's."""

    scale: np.ndarray
    directions: np.ndarray
    stretch: np.ndarray
    # The mean, if position + gradient, which is 0 for a standard normal, is small in every direction.
    centre_if_normal: np.ndarray | None = None
    # The total variance of that sum.
    misfit: float = np.inf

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


def draws_for_matrix(size: int) -> int:
    """How many draws it takes to fit every direction."""
    return int(1.3 * size) + 8


def _lean_to_draws(excess: np.ndarray) -> np.ndarray:
    """A factor for the scale of a direction in which sd(x) sd(g) is `excess`, where a normal has 1.

    There the curvature varies, and the chain has further to go than the gradients suggest.
    """
    return np.maximum(excess, 1) ** 0.25


def _principal_stretches(
    x: np.ndarray, g: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors, as rows, and root eigenvalues of the Σ for which Σ cov(g) Σ = cov(x)."""
    basis, count = None, len(x)
    if x.shape[1] > 2 * count:
        both = np.concatenate([x, g])
        sizes, combinations = np.linalg.eigh(both @ both.T)
        kept = sizes > 1e-10 * sizes[-1]
        basis = (combinations[:, kept] / np.sqrt(sizes[kept])).T @ both
        x, g = x @ basis.T, g @ basis.T
    prior = ridge * np.eye(x.shape[1])
    # With A = aaᵀ, B = bbᵀ and bᵀa = U S Vᵀ, Σ = (a V S^-½)(a V S^-½)ᵀ.
    a, b = np.linalg.cholesky(np.stack([x.T @ x, g.T @ g]) / count + prior)
    _, singular, right = np.linalg.svd(b.T @ a)
    # The largest that chance alone would give (Marchenko and Pastur).
    by_chance = (1 + np.sqrt(x.shape[1] / count)) ** 2
    root = a @ right.T / np.sqrt(singular) * _lean_to_draws(singular / by_chance)
    variances, vectors = np.linalg.eigh(root @ root.T)
    return vectors.T if basis is None else vectors.T @ basis, np.sqrt(np.abs(variances))


def _spreads(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(columns))


def _cheapest_rank(stretch: np.ndarray, noise: float, size: int, work: float) -> int:
    """How many of the directions, in order, to correct. Stretches within `noise` of 1 are unsure.

    Steps per draw go with the ratio of the longest to the shortest scale that is left.
    """
    left = np.append(stretch, 1.0)[::-1]
    longest = np.maximum(np.maximum.accumulate(left), noise)
    shortest = np.minimum(np.minimum.accumulate(left), 1 / noise)
    return int(
        np.argmin((longest / shortest)[::-1] * _cost_per_step(np.arange(len(left)), size, work))
    )


def _fits_every_way(white: np.ndarray, residuals: np.ndarray) -> bool:
    """Whether the draws have explored every direction, and the normal fits in each."""
    count, size = white.shape
    of_draws, of_residuals = np.linalg.eigvalsh(
        np.stack([white.T @ white, residuals.T @ residuals]) / count
    )
    return of_draws[0] > 0.1 * (1 - np.sqrt(size / count)) ** 2 and of_residuals[-1] < 0.25


def _fits_every_axis(misfits: np.ndarray) -> bool:
    """With fewer draws than directions, a poor one may hide among the axes, so more is asked."""
    return misfits.mean() < 0.012 and misfits.max() < 0.5


def fit(draws: np.ndarray, gradients: np.ndarray, work: float, fallback: Metric) -> Metric:
    """The metric with the least expected cost per independent draw.

    `work` is the cost of a gradient. `fallback` serves where the draws say nothing.
    """
    x, g = draws - draws.mean(0), gradients - gradients.mean(0)
    (count, size), of_x, of_g = x.shape, _spreads(x), _spreads(g)
    plenty = count >= draws_for_matrix(size)
    scale = np.sqrt(of_x / of_g) * (1.0 if plenty else _lean_to_draws(of_x * of_g / 1.3))
    if not (usable := np.isfinite(scale) & (scale > 0)).all():
        return Metric.diagonal(np.where(usable, scale, fallback.scale))
    x, g = x / scale, g * scale
    try:
        if plenty:
            directions, stretch = _principal_stretches(x, g, 1e-10)
        else:
            # With few draws most directions are noise, so their stretch is measured on other draws.
            first = 2 * count // 3
            directions, stretch = _principal_stretches(x[:first], g[:first], 1e-2)
            directions = directions[np.argsort(-np.abs(np.log(stretch)))[: count // 2]]
            stretch = np.sqrt(
                _spreads(x[first:] @ directions.T) / _spreads(g[first:] @ directions.T)
            )
    except np.linalg.LinAlgError:
        return Metric.diagonal(scale)
    if not (np.isfinite(stretch) & (stretch > 0)).all():
        return Metric.diagonal(scale)
    order = np.argsort(-np.abs(np.log(stretch)))
    kept = order[: _cheapest_rank(stretch[order], 1.0 if plenty else 1.3, size, work)]
    fitted = Metric(scale, directions[kept], stretch[kept])
    white, centre = fitted.mixed(x, -1), fitted.mixed(gradients.mean(0)[None] * scale, 1)
    residuals = white + fitted.mixed(g, 1)
    misfits = np.square(_spreads(residuals))
    # Any smooth density looks normal from close up, or from far out on its flank.
    is_near = np.sum(centre**2) < size
    if is_near and (_fits_every_way(white, residuals) if plenty else _fits_every_axis(misfits)):
        fitted.misfit = misfits.sum()
        fitted.centre_if_normal = draws.mean(0) + scale * fitted.mixed(centre, 1)[0]
    return fitted
