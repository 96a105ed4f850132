"""Direct Monte Carlo, finite Markov chains, annealing and the search for modes."""

from mixwell.direct.annealing import anneal
from mixwell.direct.averages import burn_in, expectation
from mixwell.direct.importance import importance_sample
from mixwell.direct.inverse import inverse_transform
from mixwell.direct.markov import MarkovChain
from mixwell.direct.modes import find_modes
from mixwell.direct.rejection import rejection_sample

__all__ = [
    "MarkovChain",
    "anneal",
    "burn_in",
    "expectation",
    "find_modes",
    "importance_sample",
    "inverse_transform",
    "rejection_sample",
]
