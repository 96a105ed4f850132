"""Bayesian inference by Monte Carlo. Write `import mixwell as pm`.

Each name is imported when it is first used, so that a program waits only for what it needs.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mixwell.api.core import *  # noqa: F403

__version__ = "0.1.0"

# The names that aren't in `api.core`, by their module.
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
    "api.optimise": "find_MAP",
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


def __dir__() -> list[str]:
    from mixwell.api import core

    return [*core.__all__, *_LAZY, "distributions", "math"]


def _find(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"mixwell.{_LAZY[name]}"), name)
    if name == "__all__":
        return __dir__()
    if name.startswith("_"):
        # Tools probe every module for such names.
        raise AttributeError(f"mixwell has no {name!r}")
    # The package's own `from mixwell import math` comes here, too.
    if name.isidentifier() and find_spec(f"mixwell.{name}"):
        return import_module(f"mixwell.{name}")
    from mixwell.api import core

    if name in core.__all__:
        return getattr(core, name)
    from mixwell.api.pymc_names import lacking
    from mixwell.errors import suggestion

    raise AttributeError(lacking(name) or f"mixwell has no {name!r}. {suggestion(name, __dir__())}")


def __getattr__(name: str) -> Any:
    return globals().setdefault(name, _find(name))
