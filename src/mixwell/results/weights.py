"""Diagnostics of importance weights."""

import math
import warnings

import numpy as np

# Above this, no practical number of draws gives a reliable estimate (Vehtari et al. 2024).
PARETO_LIMIT = 0.7


def pareto_k(log_weights: np.ndarray) -> float:
    """The shape of the weights' tail. Their variance is finite if it is below 0.5.

    It is -inf if the largest weights are equal, and NaN if there are too few to judge.
    """
    from arviz_stats.base import array_stats

    if len(logs := log_weights[log_weights > -np.inf]) < 50:
        return math.nan
    levels, counts = np.unique((logs - logs.max()).round(10), return_counts=True)
    if counts[-1] >= 10:
        return -math.inf
    # The fit is for a continuous tail, so equal weights are spread down towards the next level.
    logs = np.interp(np.arange(1, len(logs) + 1), counts.cumsum(), levels)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        # ArviZ takes log likelihoods, whose negatives are the log weights of leaving one out.
        return float(np.nan_to_num(array_stats.psislw(-logs)[1], nan=np.inf, posinf=np.inf))
