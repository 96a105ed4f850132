"""The names that nearly every Python program uses. They are imported together, on first use."""

# Most models need some of SciPy, whose import would otherwise interrupt their first fit.
import scipy.linalg  # noqa: F401

from mixwell.api.sample import sample
from mixwell.distributions import FAMILIES, icdf, logccdf, logcdf, logp
from mixwell.errors import ConvergenceWarning, ModelError, SamplingError
from mixwell.graph.scan import scan
from mixwell.model import Data, Deterministic, Family, Model, Potential, set_data
from mixwell.results.diagnostics import autocorr, ess, hdi, mcse, rhat
from mixwell.results.summary import summary
from mixwell.results.trace import Trace
from mixwell.sampling.steps import NUTS, HamiltonianMC, Metropolis

__all__ = [
    "NUTS",
    "ConvergenceWarning",
    "Data",
    "Deterministic",
    "HamiltonianMC",
    "Metropolis",
    "Model",
    "ModelError",
    "Potential",
    "SamplingError",
    "Trace",
    "autocorr",
    "ess",
    "hdi",
    "icdf",
    "logccdf",
    "logcdf",
    "logp",
    "mcse",
    "rhat",
    "sample",
    "scan",
    "set_data",
    "summary",
]
__all__ += FAMILIES
globals().update({name: Family(family) for name, family in FAMILIES.items()})
