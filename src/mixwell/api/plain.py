"""`pm.sample_density` and `pm.black_box`: plain functions as targets."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell.api.sample import sample
from mixwell.direct.modes import rival_modes
from mixwell.errors import blaming, refuse_keywords
from mixwell.graph.arrays import float_array
from mixwell.model import Model
from mixwell.model.plain import Gradient, black_box, model_of
from mixwell.results.estimate import Estimate
from mixwell.results.trace import Trace
from mixwell.sampling.steps import Step
from mixwell.sampling.steps.gradient_free import GradientFree

__all__ = ["Estimate", "GradientFree", "black_box", "sample_density"]

_OPTIONS = inspect.signature(sample).parameters.keys() - {"model", "initvals", "start", "others"}
_MOST_SEARCHED = 50


def _check_gradient(model: Model, initial: np.ndarray) -> None:
    """A grossly wrong gradient would leave NUTS taking its longest paths, for no gain."""
    scales = np.maximum(np.abs(initial.ravel()), 0.1)
    # The start itself may be the mode, where any gradient is zero.
    point = initial.ravel() + 0.01 * scales * np.cos(np.arange(initial.size))

    def at(x: np.ndarray) -> tuple[float, dict[str, np.ndarray]]:
        return model.logp_and_grad({"x": x.reshape(initial.shape)})

    given = at(point)[1]["x"].ravel()[:8]
    shifts = np.eye(len(given), initial.size) * scales
    coarse, fine = (
        np.array([at(point + size * shift)[0] - at(point - size * shift)[0] for shift in shifts])
        / (2 * size * scales[:8])
        for size in (1e-4, 1e-5)
    )
    with np.errstate(invalid="ignore"):
        largest = np.abs(fine).max()
        if np.abs(coarse - fine).max() < 0.01 * largest < np.abs(given - fine).max() / 30:
            raise ValueError(
                f"grad is not the gradient of logp: near `initial` it starts {given}, "
                f"but finite differences give {fine}"
            )


def sample_density(
    logp: Any,
    initial: Any,
    draws: int = 1000,
    step: Step | Sequence[Step] | None = None,
    *,
    grad: Gradient = None,
    vectorized: bool | None = None,
    **options: Any,
) -> Trace:
    """Draw from a density by MCMC. The trace has one variable, `x`, shaped as `initial` is.

    logp: a function that gives the log density up to a constant, and -inf outside the support; or
        a frozen SciPy distribution, or one such as `pm.Normal.dist(0, 1)`.
    initial: the point that the chains start around.
    step: by default NUTS if there is a gradient, and otherwise `GradientFree`.
    grad: a function that gives the gradient; or True, if `logp` returns `(value, gradient)`.
    vectorized: True if `logp` takes points on a first axis. By default that is found out by trying.
    options: those of `pm.sample`, such as `chains`, `random_seed` and `until_ess`.
    """
    refuse_keywords("sample_density", options, ["grad", "vectorized", *_OPTIONS])
    with blaming("initial"):
        initial = float_array(initial)[0]
    if not initial.size or not np.isfinite(initial).all():
        raise ValueError(f"initial must be a point with finite coordinates, got {initial}")
    model = model_of(logp, initial.shape, grad=grad, vectorized=vectorized)
    if grad:
        _check_gradient(model, initial)
    looks_around = step is None and callable(logp) and initial.size <= _MOST_SEARCHED
    modes = rival_modes(model, initial) if looks_around else []
    starts = [{"x": mode} for mode in modes] or {"x": initial}
    return sample(draws, step, initvals=starts, model=model, **options)
