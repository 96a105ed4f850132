"""`pm.sample_density` and `pm.black_box`: plain functions as targets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell.api.sample import sample
from mixwell.errors import blaming
from mixwell.graph.arrays import float_array
from mixwell.model.plain import Gradient, black_box, model_of
from mixwell.results import Trace
from mixwell.results.estimate import Estimate
from mixwell.sampling.steps import Step

__all__ = ["Estimate", "black_box", "sample_density"]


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
    """Draw from a density by MCMC. The trace has one variable, `x`, shaped as `initial` is."""
    with blaming("initial"):
        initial = float_array(initial)[0]
    model = model_of(logp, np.shape(initial), grad=grad, vectorized=vectorized)
    return sample(draws, step, initvals={"x": initial}, model=model, **options)
