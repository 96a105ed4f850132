"""Bayesian inference by Monte Carlo. Write `import mixwell as pm`."""

import importlib
import pkgutil
from typing import Any

from mixwell import api, distributions, math
from mixwell.api.optimise import find_MAP
from mixwell.api.sample import sample
from mixwell.distributions import logcdf, logp
from mixwell.errors import ConvergenceWarning, ModelError, SamplingError, suggestion
from mixwell.graph.scan import scan
from mixwell.model import Data, Deterministic, Family, Model, Potential, set_data
from mixwell.results import Trace, autocorr, ess, hdi, mcse, rhat, summary
from mixwell.sampling.steps import NUTS, HamiltonianMC, Metropolis

__version__ = "0.1.0"

_FAMILIES = {name: Family(family) for name, family in distributions.FAMILIES.items()}
globals().update(_FAMILIES)

# These are imported when one of their names is first used, since some are slow to load.
_LAZY = [f"mixwell.api.{module.name}" for module in pkgutil.iter_modules(api.__path__)] + [
    "mixwell.plots"
]


def __getattr__(name: str) -> Any:
    known = [key for key, value in globals().items() if key[0] != "_" and callable(value)]
    for module in map(importlib.import_module, _LAZY if name[:2] != "__" else []):
        if name in getattr(module, "__all__", ()):
            return getattr(module, name)
        known += getattr(module, "__all__", ())
    from mixwell.api.pymc_names import lacking

    raise AttributeError(lacking(name) or f"mixwell has no {name!r}. {suggestion(name, known)}")
