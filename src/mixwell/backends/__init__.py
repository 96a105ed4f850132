"""A graph as machine code."""

from mixwell.backends.evaluation import run_compiled
from mixwell.backends.function import Function, Port, padded_zeros

__all__ = ["Function", "Port", "padded_zeros", "run_compiled"]
