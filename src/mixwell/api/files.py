"""`pm.load`."""

from mixwell.results.storage import load

__all__ = ["load"]
