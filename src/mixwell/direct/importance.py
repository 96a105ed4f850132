"""Importance sampling, with the diagnostics that say when to distrust it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mixwell.direct.averages import at_each
from mixwell.direct.proposal import Proposal
from mixwell.errors import ConvergenceWarning, SamplingError, suggests_keywords
from mixwell.results.estimate import Estimate
from mixwell.results.log_weights import effective_count, log_mean, normalised
from mixwell.results.weights import PARETO_LIMIT, pareto_k
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count

_LEAST_ESS = 10


@dataclass(frozen=True)
class ImportanceResult:
    """Draws from the proposal, and log(target / proposal) at each.

    `weights` sum to 1, and `ess` is Kish's effective sample size. `pareto_k` is the shape of the
    weights' tail: their variance is finite below 0.5. `log_normalizer` is the log of the target's
    integral.
    """

    draws: np.ndarray = field(repr=False)
    log_weights: np.ndarray = field(repr=False)
    weights: np.ndarray = field(repr=False)
    ess: float
    pareto_k: float
    log_normalizer: Estimate

    def expectation(self, f: Callable[[Any], Any]) -> Estimate:
        """The mean of `f(x)` under the target. The weights are normalised, so it need not be."""
        counted = self.weights > 0
        weights, values = self.weights[counted], at_each(f, [self.draws[counted]])
        mean = np.tensordot(weights, values, 1)
        return Estimate(mean, np.sqrt(np.tensordot(weights**2, (values - mean) ** 2, 1)))

    def resample(self, size: int, random_seed: RandomSeed = None) -> np.ndarray:
        """Equally weighted draws, some of which repeat."""
        rng = np.random.default_rng(seed_sequence(random_seed))
        return rng.choice(self.draws, check_count("size", size, 0), p=self.weights)


@suggests_keywords
def importance_sample(
    target: Any, proposal: Any, size: int, *, random_seed: RandomSeed = None
) -> ImportanceResult:
    """`size` draws from `proposal`, weighted to stand for `target`, which may be unnormalised.

    Warns if the weights show that estimates and their errors can't be trusted.
    """
    size = check_count("size", size, 2)
    source = Proposal(target, proposal, np.random.default_rng(seed_sequence(random_seed)))
    draws = source.draw(size)
    log_weights = source.log_ratio(draws)
    if (top := log_weights.max()) == np.inf:
        raise SamplingError(f"the target is infinite at {draws[log_weights.argmax()]}")
    if top == -np.inf:
        raise SamplingError("the target is zero at every point proposed: move the proposal over it")
    weights, tail = normalised(log_weights), pareto_k(log_weights)
    ess = float(effective_count(weights))
    # Weights that are all alike do no harm, whatever the shape of their tail.
    if (tail > PARETO_LIMIT and ess < 0.99 * size) or ess < min(_LEAST_ESS, size / 2):
        warnings.warn(
            f"A few weights dominate (Pareto k {tail:.2f}, effective sample size {ess:.0f}), so "
            "estimates and their errors are unreliable. Use a proposal with heavier tails than the "
            "target's, and centre it on the target.",
            ConvergenceWarning,
            stacklevel=3,
        )
    draws = draws.astype(source.dtype, copy=False)
    return ImportanceResult(draws, log_weights, weights, ess, tail, log_mean(log_weights))
