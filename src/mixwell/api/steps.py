"""Kernels for `step=` that are imported only when they are used."""

from mixwell.sampling.steps.gibbs import (
    BinaryGibbsMetropolis,
    CategoricalGibbsMetropolis,
    Gibbs,
    Slice,
)
from mixwell.sampling.steps.metropolis import AdaptiveMetropolis

__all__ = [
    "AdaptiveMetropolis",
    "BinaryGibbsMetropolis",
    "CategoricalGibbsMetropolis",
    "Gibbs",
    "Slice",
]
