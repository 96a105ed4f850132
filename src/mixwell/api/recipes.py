"""Models with samplers of their own, and the tools for their labels."""

from mixwell.api.labels import coclustering, relabel
from mixwell.recipes.mixture import GaussianMixture
from mixwell.recipes.spins import Ising, Potts

__all__ = ["GaussianMixture", "Ising", "Potts", "coclustering", "relabel"]
