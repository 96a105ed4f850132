"""Probability distributions. Importing a family's module registers it in `FAMILIES`."""

import importlib
import pkgutil

from mixwell.distributions import transforms
from mixwell.distributions.base import FAMILIES, Distribution, icdf, logccdf, logcdf, logp

__all__ = ["FAMILIES", "Distribution", "icdf", "logccdf", "logcdf", "logp", "transforms"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
