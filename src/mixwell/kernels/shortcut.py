"""For tall data: fit a normal distribution at the mode, in place of most of warm-up.

Such a posterior is usually close to normal, and each gradient is dear. Gradients at points drawn
from the fit itself teach as much as those of a chain, whose draws cost a trajectory each.
"""

import numpy as np

from mixwell.kernels import metric
from mixwell.kernels.adaptation import refresh_history
from mixwell.kernels.climb import climb
from mixwell.kernels.metric import Metric
from mixwell.kernels.state import State

_ROUNDS = 3


def fit_normal(state: State, work: float) -> Metric | None:
    """Install the fit and move the chain to a draw from it. If it fits badly, change nothing."""
    size, before, count = state.size, state.position.copy(), 2 * state.size + 10
    # The chain's own generator seeds these draws, so that its seed fixes them too.
    rng = np.random.default_rng(state.linked("generator", 4).view(np.uint64))
    found = climb(state, worthwhile=0.1, patience=4, iterations=50 + 2 * size)
    mode, fitted = state.position.copy(), Metric.diagonal(np.sqrt(found.variance))
    state.position = before
    history = state.allocate("history", count * (2 * size + 1)).reshape(count, -1)
    state.history_count = count
    draws, gradients = history[:, :size], history[:, size:-1]
    for _ in range(_ROUNDS if found.converged else 0):
        draws[:] = mode + fitted.scale * fitted.mixed(rng.standard_normal(draws.shape), 1)
        refresh_history(state.record)
        if not np.isfinite(history).all():
            return None
        fitted = metric.fit(draws, gradients, work, fitted)
        if fitted.centre_if_normal is not None:
            fitted.install(state)
            state.centre, state.position = fitted.centre_if_normal, draws[0]
            return fitted
    return None
