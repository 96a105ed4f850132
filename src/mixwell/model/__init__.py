"""Models: named arrays of values, and the factors of their joint density."""

from mixwell.model.data import Data, set_data, shared
from mixwell.model.joint import Factor, Joint, Unknown
from mixwell.model.model import Model, current_model
from mixwell.model.variables import Deterministic, Family, Potential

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
    "shared",
]
