"""Rough clusterings, from which a Gaussian mixture takes its starts and the scale of its prior."""

import numpy as np

# The prior's scale is found from at most this many rows.
_MOST_ROWS = 500
# A cluster's own variance is trusted from this many rows on.
_ENOUGH_ROWS = 10
# A direction is thin where the correlation matrix has an eigenvalue below this.
_THIN = 0.05


def _distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (
        np.einsum("ij,ij->i", rows, rows) - 2 * centres @ rows.T + (centres**2).sum(1)[:, None]
    ).clip(0)


def _kmeans(data: np.ndarray, k: int, rng: np.random.Generator, farthest: bool) -> np.ndarray:
    """Seeded with rows that lie far apart: the very `farthest`, or else by chance."""
    centres, nearest = data[rng.integers(len(data), size=k)], np.inf
    for j in range(1, k):
        nearest = np.minimum(nearest, _distances(data, centres[j - 1 : j])[0])
        centres[j] = data[(nearest / (1 if farthest else rng.exponential(size=len(data)))).argmax()]
    for _ in range(6):
        labels = _distances(data, centres).argmin(0)
        members = labels == np.arange(k)[:, None]
        counts = members.sum(1, keepdims=True)
        centres = np.where(counts, members @ data / counts.clip(1), centres)
    return labels


def _pooled(data: np.ndarray, labels: np.ndarray, floor: np.ndarray) -> tuple[float, np.ndarray]:
    """The log likelihood, but for a constant, of clusters that share a covariance; and that."""
    (n, d), counts = data.shape, np.bincount(labels).clip(1)
    away = data - ((labels == np.arange(len(counts))[:, None]) @ data / counts[:, None])[labels]
    # As if d more rows were uncorrelated, which keeps it regular.
    covariance = (away.T @ away + d * np.diag(away.var(0))) / (n + d) + np.diag(floor)
    return counts @ np.log(counts) - n / 2 * np.linalg.slogdet(covariance)[1], covariance


def rough_labels(data: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """The best of a few k-means clusterings. A sampler would hardly find what they all miss.

    So one is seeded to catch a small cluster far out, and half are of data without correlation,
    in which long clusters that lie side by side stand apart.
    """
    data, floor = data - data.mean(0), np.full(data.shape[1], 1e-12)
    root = np.linalg.cholesky(_pooled(data, np.zeros(len(data), int), floor)[1])
    views = data, data @ np.linalg.inv(root).T
    tries = [_kmeans(views[number % 2], k, rng, farthest=not number) for number in range(8)]
    return max(tries, key=lambda labels: _pooled(data, labels, floor)[0])


def covariance_within(data: np.ndarray, most_clusters: int) -> np.ndarray:
    """In the rough clustering that has the best BIC. It depends on the data alone.

    Variances are the tightest cluster's, and at least those of rounding. There is no correlation,
    since clusters that were taken for one would show it, except to narrow very thin directions.
    """
    rng = np.random.default_rng(0)
    some = data[rng.permutation(len(data))[:_MOST_ROWS]]
    (n, d), gaps = some.shape, np.diff(np.sort(some, 0), axis=0)
    rounding = np.where(gaps > 0, gaps, np.inf).min(0, initial=np.inf)
    rounding = np.where(rounding < np.inf, rounding**2 / 12, 1.0)
    standard, found = some / np.sqrt(some.var(0) + rounding), []
    for k in np.unique(np.geomspace(1, min(most_clusters, 1 + n // 5), 10).round().astype(int)):
        labels = rough_labels(standard, k, rng)
        clusters = [some[labels == label] for label in np.unique(labels)]
        fit, pooled = _pooled(some, labels, rounding)
        own = [rows.var(0) + rounding for rows in clusters if len(rows) >= _ENOUGH_ROWS]
        found.append((fit - len(clusters) * (d + 1) / 2 * np.log(n), pooled, own))
    _, pooled, own = max(found, key=lambda candidate: candidate[0])
    sds, tightest = np.sqrt(pooled.diagonal()), np.sqrt(np.min([pooled.diagonal(), *own], 0))
    spreads, axes = np.linalg.eigh(pooled / np.outer(sds, sds))
    return (axes * np.minimum(spreads / _THIN, 1)) @ axes.T * np.outer(tightest, tightest)
