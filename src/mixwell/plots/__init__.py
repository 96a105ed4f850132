"""Pictures of a trace, drawn on pyplot figures."""

from mixwell.plots.marginals import plot_posterior, plot_trace

traceplot = plot_trace

__all__ = ["plot_posterior", "plot_trace", "traceplot"]
