"""Bayesian inference by Monte Carlo. Write `import mixwell as pm`."""

import importlib
from typing import Any

from mixwell import distributions, math
from mixwell.api.optimise import find_MAP
from mixwell.api.sample import sample
from mixwell.distributions import logccdf, logcdf, logp
from mixwell.errors import ConvergenceWarning, ModelError, SamplingError, suggestion
from mixwell.graph.scan import scan
from mixwell.model import Data, Deterministic, Family, Model, Potential, set_data
from mixwell.results import Trace, autocorr, ess, hdi, mcse, rhat, summary
from mixwell.sampling.steps import NUTS, HamiltonianMC, Metropolis

__version__ = "0.1.0"

_FAMILIES = {name: Family(family) for name, family in distributions.FAMILIES.items()}
globals().update(_FAMILIES)

# Each of these modules is imported when one of its names is first used, to keep start-up short.
_LAZY_MODULES = {
    "api.bugs": "dic from_bugs",
    "api.comparison": "compare compute_log_likelihood loo",
    "api.direct": """
        MarkovChain anneal burn_in expectation find_modes importance_sample inverse_transform
        rejection_sample
    """,
    "api.evidence": "bayes_factor evidence model_probabilities",
    "api.explain": "explain",
    "api.families": "DensityDist Lognormal WishartBartlett expand_packed_triangular",
    "api.files": "load",
    "api.inspection": "find_hessian model_to_graphviz",
    "api.jump": "Jump sample_birth_death sample_rj select_variables",
    "api.many": "sample_many",
    "api.plain": "Estimate GradientFree black_box sample_density",
    "api.predictive": """
        compute_deterministics draw sample_posterior_predictive sample_prior_predictive
    """,
    "api.pymc_names": """
        ConstantData MutableData floatX intX invlogit invprobit logaddexp logit logsumexp
        modelcontext probit shared
    """,
    "api.rao_blackwell": "rao_blackwell",
    "api.recipes": "GaussianMixture Ising Potts coclustering relabel",
    "api.steps": """
        AdaptiveMetropolis BinaryGibbsMetropolis CategoricalGibbsMetropolis Gibbs Slice
    """,
    "api.tempering": "ParallelTempering sample_ais sample_smc",
    "plots": """
        plot_anneal plot_autocorr plot_forest plot_importance plot_ladder plot_markov_chain
        plot_pair plot_posterior plot_ppc plot_rejection plot_trace traceplot
    """,
}
_LAZY = {name: module for module, names in _LAZY_MODULES.items() for name in names.split()}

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
    "distributions",
    "ess",
    "find_MAP",
    "hdi",
    "logccdf",
    "logcdf",
    "logp",
    "math",
    "mcse",
    "rhat",
    "sample",
    "scan",
    "set_data",
    "summary",
]
__all__ += sorted({*_FAMILIES, *_LAZY})


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(f"mixwell.{_LAZY[name]}"), name)
    from mixwell.api.pymc_names import lacking

    raise AttributeError(lacking(name) or f"mixwell has no {name!r}. {suggestion(name, __all__)}")


def __dir__() -> list[str]:
    return __all__
