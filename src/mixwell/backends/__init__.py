"""A graph as machine code."""

from mixwell.backends.function import Function, Port, padded_zeros

__all__ = ["Function", "Port", "padded_zeros"]
