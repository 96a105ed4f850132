"""PyMC's names that are mere aliases here, and what to say about those that mixwell lacks."""

from typing import Any

import numpy as np

from mixwell.graph import Node
from mixwell.math import invlogit, invprobit, logaddexp, logit, logsumexp, probit
from mixwell.model import Data, current_model, shared

__all__ = [
    "ConstantData",
    "MutableData",
    "floatX",
    "intX",
    "invlogit",
    "invprobit",
    "logaddexp",
    "logit",
    "logsumexp",
    "modelcontext",
    "probit",
    "shared",
]

ConstantData = MutableData = Data
modelcontext = current_model


def floatX(x: Any) -> Any:  # noqa: N802
    return x.astype("float64") if isinstance(x, Node) else np.asarray(x, np.float64)


def intX(x: Any) -> Any:  # noqa: N802
    return x.astype("int64") if isinstance(x, Node) else np.asarray(x, np.int64)


# Advice, and the names that it is for.
_LACKING = {
    "Variational inference is not included: use pm.sample, or pm.find_MAP with pm.find_hessian.": """
        fit ADVI FullRankADVI SVGD ASVGD Approximation Empirical MeanField FullRank Group KLqp
        ImplicitGradient Inference Stein sample_approx variational callbacks Minibatch adam adamax
        adagrad adagrad_window adadelta rmsprop sgd momentum nesterov_momentum apply_momentum
        apply_nesterov_momentum norm_constraint total_norm_constraint
    """,
    "Write the covariance matrix with pm.math, and use pm.MvNormal.": "gp",
    "Write the solver's steps with pm.scan.": "ode",
    "Build the changed model with a function of your own.": """
        do observe model_graph model_to_networkx model_to_mermaid model_table
    """,
    "Use plain arrays, with `dims=` on each variable.": "dims",
    "Leave `step` out, or use pm.Metropolis, pm.Gibbs, pm.Slice or pm.AdaptiveMetropolis.": """
        BinaryMetropolis DEMetropolis DEMetropolisZ CompoundStep BlockedStep STEP_METHODS
        step_methods init_nuts
    """,
    "Pass pm.Metropolis a function as its `proposal`.": """
        NormalProposal CauchyProposal LaplaceProposal PoissonProposal UniformProposal
        MultivariateNormalProposal
    """,
    "Use pm.sample(device=...) or model.to_jax().": "sampling_jax",
    "Use pm.Truncated.": "Bound",
    "Use pm.hdi.": "hpd",
    "Use pm.loo, which estimates the same thing more reliably.": "waic",
    "Use pm.sample_posterior_predictive.": """
        sample_ppc fast_sample_posterior_predictive vectorize_over_posterior
    """,
    "A Trace is in ArviZ's layout already.": """
        to_inference_data predictions_to_inference_data trace_to_dataframe
    """,
    "Models are compiled by mixwell itself: see model.logp_and_grad and .eval().": """
        pytensorf compile compile_fn compile_pymc gradient hessian hessian_diag jacobian inputvars
        cont_inputs make_shared_replacements join_nonshared_inputs CallableTensor Point
        convert_observed_data logprob SymbolicRandomVariable guess_scaling trace_cov
    """,
    "Use pm.logp on each variable.": "compute_log_prior",
    "Use SciPy's quantile functions.": "find_constrained_prior",
    "ArviZ's function of that name accepts a Trace.": """
        plot_energy plot_rank plot_dist plot_kde plot_hdi plot_loo_pit
        plot_ess plot_mcse plot_parallel plot_violin plot_density plot_bpv bfmi loo_pit r2_score
        extract stats
    """,
    "ArviZ's function of that name accepts what pm.compare or pm.loo gives.": "plot_compare plot_khat",
    "Give its log density to pm.CustomDist or pm.Potential.": """
        PolyaGamma Simulator Continuous Discrete Distribution
    """,
    "It is one of PyMC's internals.": """
        BaseModel FrozenModel blocking compile_forward_sampling_function data exceptions func_utils
        initial_point progress_bar smc tuning util vartypes
    """,
    "Read the file with pandas.": "get_data",
}


def lacking(name: str) -> str | None:
    """For a name of PyMC's that mixwell doesn't have, a message that says so."""
    for advice, names in _LACKING.items():
        if name in names.split():
            return f"PyMC's {name!r} is not in mixwell. {advice}"
    return None
