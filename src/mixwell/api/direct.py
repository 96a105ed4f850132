"""Direct Monte Carlo, and finite Markov chains."""

from mixwell.direct.averages import burn_in, expectation
from mixwell.direct.importance import importance_sample
from mixwell.direct.inverse import inverse_transform
from mixwell.direct.markov import MarkovChain
from mixwell.direct.rejection import rejection_sample

__all__ = [
    "MarkovChain",
    "burn_in",
    "expectation",
    "importance_sample",
    "inverse_transform",
    "rejection_sample",
]
