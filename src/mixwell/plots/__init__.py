"""Pictures of a trace, drawn on pyplot figures."""

from mixwell.plots.joint import plot_forest, plot_pair
from mixwell.plots.marginals import plot_autocorr, plot_posterior, plot_trace
from mixwell.plots.predictive import plot_ppc

traceplot = plot_trace

__all__ = [
    "plot_autocorr",
    "plot_forest",
    "plot_pair",
    "plot_posterior",
    "plot_ppc",
    "plot_trace",
    "traceplot",
]
