"""The `Trace`, and what is computed from it."""

from mixwell.results.diagnostics import autocorr, ess, hdi, mcse, rhat
from mixwell.results.summary import summary
from mixwell.results.trace import Trace

__all__ = ["Trace", "autocorr", "ess", "hdi", "mcse", "rhat", "summary"]
