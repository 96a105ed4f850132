"""`pm.ParallelTempering`. It only holds the request, which `tempering/job.py` carries out."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell.graph.arrays import float_array
from mixwell.sampling.steps.base import Step, check_count


class ParallelTempering(Step):
    """Runs each chain at several temperatures that swap their points, and so visits every mode.

    It moves all the unknowns. `temperatures` is by default tuned. It may be their number, or a list
    that includes 1: at temperature T the likelihood is raised to the power 1 / T. One more rung,
    at infinite temperature, is drawn from exactly.
    """

    def __init__(self, temperatures: int | Sequence[float] | None = None, **unknown: Any) -> None:
        super().__init__(None, unknown)
        self.count, self.betas = None, np.empty(0)
        if isinstance(temperatures, numbers.Number):
            self.count = check_count("the number of temperatures", temperatures, 1)
        elif temperatures is not None:
            given = float_array(temperatures)[0]
            if given.ndim != 1 or not (given >= 1).all() or 1 not in given:
                raise ValueError(
                    "temperatures must be a list of numbers from 1 up that includes 1, the "
                    f"posterior's own; got {temperatures!r}"
                )
            self.betas = np.unique([0.0, *1 / given])
