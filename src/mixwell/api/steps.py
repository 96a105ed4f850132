"""Kernels for `step=` that are imported only when they are used."""

from mixwell.sampling.steps.gibbs import (
    BinaryGibbsMetropolis,
    CategoricalGibbsMetropolis,
    Gibbs,
    Slice,
)

__all__ = ["BinaryGibbsMetropolis", "CategoricalGibbsMetropolis", "Gibbs", "Slice"]
