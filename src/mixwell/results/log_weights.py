"""Arithmetic on importance weights that are given by their logarithms.

SciPy's `logsumexp` and `softmax` cost more to import, and to call, than a small estimate takes.
"""

import math

import numpy as np

from mixwell.results.estimate import Estimate


def log_mean_exp(x: np.ndarray, axis: int = -1) -> np.ndarray:
    largest = np.nan_to_num(x.max(axis, keepdims=True), neginf=0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(x - largest).mean(axis)) + largest.squeeze(axis)


def normalised(log_weights: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 along the last axis. They are equal where all are zero."""
    weights = np.exp(log_weights - np.nan_to_num(log_weights.max(-1, keepdims=True), neginf=0.0))
    weights[weights.sum(-1) == 0] = 1.0
    return weights / weights.sum(-1, keepdims=True)


def effective_count(weights: np.ndarray) -> float:
    return weights.sum() ** 2 / (weights @ weights)


def log_mean(log_terms: np.ndarray) -> Estimate:
    """The logarithm of the mean of independent terms."""
    if (top := log_terms.max()) == -np.inf:
        return Estimate(top, 0.0)
    terms = np.exp(log_terms - top)
    mean = terms.mean()
    return Estimate(top + np.log(mean), terms.std(ddof=1) / mean / math.sqrt(len(terms)))
