"""`pm.sample_density` and `pm.black_box`: plain functions as targets."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell.api.sample import sample
from mixwell.errors import blaming, refuse_keywords
from mixwell.graph.arrays import float_array
from mixwell.model.plain import Gradient, black_box, model_of
from mixwell.results import Trace
from mixwell.results.estimate import Estimate
from mixwell.sampling.steps import Step
from mixwell.sampling.steps.gradient_free import GradientFree

__all__ = ["Estimate", "GradientFree", "black_box", "sample_density"]

_OPTIONS = inspect.signature(sample).parameters.keys() - {"model", "initvals", "start", "unknown"}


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
    return sample(draws, step, initvals={"x": initial}, model=model, **options)
