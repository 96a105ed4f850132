"""A number found by Monte Carlo, with its error."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixwell.results.columns import to_place


@dataclass(frozen=True, repr=False)
class Estimate:
    """A `value` and its standard `error`: two floats, or two arrays of one shape."""

    value: Any
    error: Any

    def __post_init__(self) -> None:
        for name in ("value", "error"):
            number = np.asarray(getattr(self, name), float)
            object.__setattr__(self, name, number if number.ndim else float(number))

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        if np.ndim(self.value):
            return f"{self.value} ± {self.error}"
        if not 0 < self.error < math.inf:
            return f"{self.value:.7g} ± {self.error:g}"
        place = math.floor(math.log10(self.error)) - 1
        return f"{to_place(self.value, place)} ± {to_place(self.error, place)}"
