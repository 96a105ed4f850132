"""A number found by Monte Carlo, with its error."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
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

    def __str__(self) -> str:
        if np.ndim(self.value):
            return f"{self.value} ± {self.error}"
        return f"{self.value:.7g} ± {self.error:.2g}"
