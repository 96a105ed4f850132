"""Models with samplers of their own, and the tools for their labels."""

from mixwell.recipes.mixture import GaussianMixture
from mixwell.recipes.spins import Ising, Potts
from mixwell.results.labels import coclustering, relabel

__all__ = ["GaussianMixture", "Ising", "Potts", "coclustering", "relabel"]
