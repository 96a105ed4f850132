"""Models: named arrays of values, and the factors of their joint density."""

from mixwell.model.data import Data, set_data, shared
from mixwell.model.joint import Factor, Joint, Unknown
from mixwell.model.model import Model, current_model
from mixwell.model.names import Names, name_of, names_of
from mixwell.model.variables import Deterministic, Family, Potential

__all__ = [
    "Data",
    "Deterministic",
    "Factor",
    "Family",
    "Joint",
    "Model",
    "Names",
    "Potential",
    "Unknown",
    "current_model",
    "name_of",
    "names_of",
    "set_data",
    "shared",
]
