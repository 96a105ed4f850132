"""Pictures of a trace, drawn on pyplot figures."""

from mixwell.plots.direct import plot_anneal, plot_importance, plot_markov_chain, plot_rejection
from mixwell.plots.joint import plot_forest, plot_pair
from mixwell.plots.ladder import plot_ladder
from mixwell.plots.marginals import plot_autocorr, plot_posterior, plot_trace
from mixwell.plots.predictive import plot_ppc

traceplot = plot_trace

__all__ = [
    "plot_anneal",
    "plot_autocorr",
    "plot_forest",
    "plot_importance",
    "plot_ladder",
    "plot_markov_chain",
    "plot_pair",
    "plot_posterior",
    "plot_ppc",
    "plot_rejection",
    "plot_trace",
    "traceplot",
]
