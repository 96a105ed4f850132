"""A mixture of Student t densities, with a component for each cluster of some weighted points.

It serves as the proposal of leaps, as a reference where the prior can't, and as a bridge's far end.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

import mixwell.math as mw
from mixwell.graph import Node
from mixwell.results.log_weights import effective_count, log_mean_exp

_MOST_COMPONENTS, _MOST_DENSE = 32, 150
# A cut must raise the mean log density by this much, so that only plain structure is split.
_LEAST_GAIN = 0.04


@dataclass(frozen=True)
class Component:
    """x = mean + z · colouring, where z is standard. Diagonal matrices are held as vectors."""

    mean: np.ndarray
    colouring: np.ndarray
    whitening: np.ndarray
    log_determinant: float

    @classmethod
    def diagonal(cls, mean: np.ndarray, scale: np.ndarray) -> Component:
        return cls(mean, scale, 1 / scale, np.log(scale).sum())

    def whitened(self, x: np.ndarray) -> np.ndarray:
        return _times(x - self.mean, self.whitening)

    @classmethod
    def fit(
        cls, x: np.ndarray, weights: np.ndarray, dense: bool, like: Component | None = None
    ) -> Component:
        """Moments, shrunk by as much as their noise warrants to the shape of `like`, or a diagonal."""
        if not (kept := weights > 1e-6 * weights.max()).all():
            x, weights = x[kept], weights[kept]
        weights = weights / weights.sum()
        mean, count, size = weights @ x, effective_count(weights), x.shape[1]
        centred = x - mean
        if like is None:
            spread = np.sqrt(weights @ np.square(centred))
            like = cls.diagonal(mean, np.maximum(spread, 1e-14 * np.abs(mean) + 1e-100))
        z = _times(centred, like.whitening)
        if dense:
            variances, axes = np.linalg.eigh((z.T * weights) @ z)
        else:
            variances = weights @ np.square(z)
        # A lone point has no spread of its own.
        lone = count < 1.5 or variances.mean() < 1e-15
        logs = np.log(variances.clip(1e-15))
        even = 0.0 if lone else math.log(variances.mean() * count / (count - 1))
        noise = size * (size + 1 if dense else 2) / count
        # Shrinking logarithms keeps a thin ridge thin.
        shrink = min(1.0, noise / (size * logs.var() + 1e-300))
        if lone or (dense and count < 2 * size):
            shrink = 1.0
        stretch = np.exp(0.5 * (shrink * even + (1 - shrink) * logs))
        log_determinant = like.log_determinant + np.log(stretch).sum()
        if not dense:
            return cls(mean, like.colouring * stretch, like.whitening / stretch, log_determinant)
        colouring = _times((axes * stretch).T, like.colouring)
        return cls(mean, colouring, _times((axes / stretch).T, like.whitening.T).T, log_determinant)


def _times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return rows @ matrix if matrix.ndim == 2 else rows * matrix


def _best_cut(x: np.ndarray, weights: np.ndarray, whole: Component) -> np.ndarray | None:
    """Which points lie beyond the plane that best parts them in two, if that is worth doing.

    A far cluster shows in skewness or as the farthest point, and an even pair in low kurtosis or
    as the longest axis. Along each, cuts are scored as by Kittler and Illingworth (1986).
    """
    weights = weights / weights.sum()
    z, count = whole.whitened(x), effective_count(weights)
    radii = np.einsum("ij,ij->i", z, z)
    excess = weights * (radii - weights @ radii)
    directions = [excess @ z, z[excess.argmax()]]
    if whole.colouring.ndim == 2:
        directions += [*np.linalg.eigh((z.T * excess) @ z)[1].T[[0, -1]], np.eye(z.shape[1])[-1]]
    else:
        directions.append((z[0] @ z.T * weights) @ z)
    along = np.array(directions) @ z.T
    along /= np.sqrt(np.square(along) @ weights)[:, None] + 1e-300
    order = along.argsort(1)
    ranked, shares = np.take_along_axis(along, order, 1), weights[order]
    ends = np.arange(min(40, len(x) // 2))
    cuts = np.concatenate([ends, np.linspace(2, len(x) - 4, 200, dtype=int), len(x) - 2 - ends])
    sums = np.cumsum([shares, shares * ranked, shares * ranked**2], -1)
    gain = np.zeros((len(along), len(cuts)))
    for share, first, second in (sums[..., cuts], sums[..., -1:] - sums[..., cuts]):
        members = share * count
        # A few points that lie close together by chance aren't a narrow mode.
        variance = second / share - np.square(first / share) + 1e-6 + 1 / members**2
        gain += np.where(members > 2, share * (np.log(share) - 0.5 * np.log(variance)), -np.inf)
    direction, cut = np.unravel_index(np.nan_to_num(gain, nan=0.0).argmax(), gain.shape)
    if not gain[direction, cut] > max(_LEAST_GAIN, (12 + 2 * x.shape[1]) / count):
        return None
    beyond = along[direction] > ranked[direction, cuts[cut]]
    return beyond if beyond.any() else None


@dataclass(frozen=True)
class Mixture:
    """The heaviest component comes first."""

    weights: np.ndarray
    components: list[Component]

    @property
    def size(self) -> int:
        return self.components[0].mean.size

    @property
    def freedom(self) -> float:
        """Tails that cost about as little on a normal target in any dimension."""
        return 6.0 + 2 * self.size

    @cached_property
    def heights(self) -> np.ndarray:
        """The log of each component's weighted density at its mean."""
        size, freedom = self.size, self.freedom
        height = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
        height -= size / 2 * math.log(freedom * math.pi)
        return height + np.log(self.weights) - [c.log_determinant for c in self.components]

    def terms(self, x: np.ndarray) -> np.ndarray:
        """The log of each weighted component, shaped (component, point)."""
        radii = np.array([np.einsum("ij,ij->i", z := c.whitened(x), z) for c in self.components])
        tails = (self.freedom + self.size) / 2 * np.log1p(radii / self.freedom)
        return self.heights[:, None] - tails

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return log_mean_exp(self.terms(x), 0) + math.log(len(self.components))

    def expression(self, x: Node) -> Node:
        """The log density of a vector in a model's graph."""
        terms = []
        for height, c in zip(self.heights, self.components, strict=True):
            radius = mw.sum(mw.square(c.whitened(x)))  # type: ignore[arg-type]
            terms.append(height - (self.freedom + self.size) / 2 * mw.log1p(radius / self.freedom))
        return reduce(mw.logaddexp, terms)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        x = rng.standard_normal((count, self.size))
        x *= np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        labels = rng.choice(len(self.components), count, p=self.weights)
        for label, c in enumerate(self.components):
            x[labels == label] = c.mean + _times(x[labels == label], c.colouring)
        return x

    @classmethod
    def _of_members(cls, x: np.ndarray, memberships: np.ndarray, dense: bool) -> Mixture:
        """From each point's weight in each component, shaped (component, point)."""
        shares = memberships.sum(1)
        order = [i for i in np.argsort(-shares) if shares[i] > 1e-6]
        first = Component.fit(x, memberships[order[0]], dense)
        others = [Component.fit(x, memberships[i], dense, first) for i in order[1:]]
        # A rare mode is proposed more often than its share, which is known least well.
        shares = np.maximum(shares[order], 0.05 / len(order))
        return cls(shares / shares.sum(), [first, *others])

    @classmethod
    def fit(cls, x: np.ndarray, weights: np.ndarray | None = None, mending: int = 4) -> Mixture:
        """Cut the points apart for as long as that pays, and mend the cuts by `mending` steps of EM."""
        weights = np.ones(len(x)) if weights is None else weights
        kept = weights > 1e-8 * weights.max()
        x, weights = x[kept].clip(-1e100, 1e100), weights[kept] / weights[kept].sum()
        dense = x.shape[1] <= min(_MOST_DENSE, effective_count(weights) / 4)
        pending = [np.arange(len(x))]
        clusters: list[np.ndarray] = []
        with np.errstate(all="ignore"):
            while pending:
                members, beyond = pending.pop(0), None
                points, shares = x[members], weights[members]
                whole = Component.fit(points, shares, dense)
                room = len(pending) + len(clusters) + 1 < _MOST_COMPONENTS
                if room and effective_count(shares) > 20 + 4 * x.shape[1]:
                    beyond = _best_cut(points, shares, whole)
                if beyond is None:
                    clusters.append(members)
                else:
                    pending += [members[beyond], members[~beyond]]
            if len(clusters) == 1:
                return cls(np.ones(1), [whole])
            memberships = np.zeros((len(clusters), len(x)))
            for row, members in zip(memberships, clusters, strict=True):
                row[members] = weights[members]
            for _ in range(mending):
                terms = cls._of_members(x, memberships, dense).terms(x)
                memberships = np.exp(terms - terms.max(0))
                memberships *= weights / memberships.sum(0)
            return cls._of_members(x, memberships, dense)
