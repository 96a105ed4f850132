"""The tail of importance weights: how heavy it is, and the weights with it smoothed."""

import math

import numpy as np

# Above this, no practical number of draws gives a reliable estimate (Vehtari et al. 2024).
PARETO_LIMIT = 0.7


def _tail_length(draws: int, efficiency: float) -> int:
    return int(min(draws / 5, 3 * math.sqrt(draws / efficiency)))


def _fit(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape and scale of a generalised Pareto distribution for each sorted row.

    It is the posterior mean on a grid, of Zhang and Stephens 2009. Equal values can make it NaN.
    """
    n = excess.shape[1]
    points, quartile = 30 + math.isqrt(n), excess[:, int(n / 4 + 0.5) - 1, None]
    quartile = np.where(quartile > excess[:, :1], quartile, np.nan)
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[..., None] * excess[:, None]).mean(2)
    scores = n * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    best = (weights * grid).sum(1) / weights.sum(1)
    shape = np.log1p(-best[:, None] * excess).mean(1)
    # A prior at 0.5, worth 10 draws, steadies the shape of a short tail.
    return (n * shape + 5) / (n + 10), -shape / best


def pareto_k(log_weights: np.ndarray) -> float:
    """The shape of the weights' tail. Their variance is finite if it is below 0.5.

    It is -inf if the largest weights are equal, and NaN if there are too few to judge.
    """
    if len(logs := log_weights[log_weights > -np.inf]) < 50:
        return math.nan
    levels, counts = np.unique((logs - logs.max()).round(10), return_counts=True)
    if counts[-1] >= 10:
        return -math.inf
    # The fit is for a continuous tail, so equal weights are spread down towards the next level.
    ranks = np.arange(len(logs) - _tail_length(len(logs), 1.0), len(logs) + 1)
    tail = np.exp(np.interp(ranks, counts.cumsum(), levels))
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(_fit(tail[None, 1:] - tail[0])[0][0], nan=np.inf))


def smooth(logs: np.ndarray, efficiency: float) -> np.ndarray:
    """Normalise each row of log weights in place, with its tail smoothed. Returns each one's shape.

    This is Pareto-smoothed importance sampling (Vehtari et al. 2024). `efficiency` is the ESS of a draw.
    """
    length = _tail_length(logs.shape[1], efficiency)
    logs -= logs.max(1, keepdims=True)
    largest = np.argpartition(logs, -length - 1, 1)[:, -length - 1 :]
    largest = np.take_along_axis(largest, np.take_along_axis(logs, largest, 1).argsort(1), 1)
    tail = np.exp(np.take_along_axis(logs, largest, 1))
    with np.errstate(all="ignore"):
        shape, scale = _fit(tail[:, 1:] - tail[:, :1])
        hazards = -np.log1p(-(np.arange(length) + 0.5) / length)
        quantiles = tail[:, :1] + (scale / shape)[:, None] * np.expm1(shape[:, None] * hazards)
    fitted = np.flatnonzero(np.isfinite(shape))
    logs[fitted[:, None], largest[fitted, 1:]] = np.log(quantiles[fitted].clip(max=1))
    # Discrete unknowns leave ties, and so does an observation that no unknown bears on.
    for row in np.flatnonzero(~np.isfinite(shape)):
        shape[row] = pareto_k(logs[row])
    logs -= np.log(np.exp(logs).sum(1, keepdims=True))
    return shape
