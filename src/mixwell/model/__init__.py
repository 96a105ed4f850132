"""Models: named arrays of values, and the factors of their joint density."""

from mixwell.model.joint import Factor, Joint, Unknown
from mixwell.model.model import Model, current_model
from mixwell.model.variables import Data, Deterministic, Family, Potential, set_data

__all__ = [
    "Data",
    "Deterministic",
    "Factor",
    "Family",
    "Joint",
    "Model",
    "Potential",
    "Unknown",
    "current_model",
    "set_data",
]
