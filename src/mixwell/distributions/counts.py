"""Discrete distributions."""

from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, one_of
from mixwell.distributions.domains import (
    Domain,
    between,
    binary,
    count,
    integer,
    nonnegative,
    simplex,
    unit_interval,
)
from mixwell.distributions.special import deviance, log_poisson_at_mean, may_be_large
from mixwell.graph import Node


def probability_from(p: Any, logit_p: Any) -> Any:
    """Rewrites take the logarithm of a sigmoid straight back to its argument."""
    return p if one_of(p=p, logit_p=logit_p) == "p" else mw.sigmoid(logit_p)


def trials_log_mass(successes: Node, failures: Node, p: Node) -> Node:
    """The log probability of one sequence of outcomes."""
    if p.op is not mw.sigmoid or successes.value is None or failures.value is None:
        return mw.xlogy(successes, p) + mw.xlog1py(failures, -p)
    # One softplus serves both outcomes. Turning the log odds towards the rarer one avoids
    # cancellation, and makes the second term vanish for a single trial.
    against = mw.where(successes > failures, -1.0, 1.0) * p.args[0]
    rarer, trials = mw.minimum(successes, failures), successes + failures
    return mw.weighted(rarer, against) - mw.weighted(trials, mw.softplus(against))


class Bernoulli(Distribution):
    """1 with probability `p`, whose log odds are `logit_p`, and otherwise 0."""

    params = {"p": unit_interval}
    support = binary

    def __init__(self, p: Any = None, logit_p: Any = None) -> None:
        super().__init__(p=probability_from(p, logit_p))

    def log_density(self, x: Node) -> Node:
        return trials_log_mass(x, 1 - x, self.p)

    def log_cdf(self, x: Node) -> Node:
        return mw.log1p(-self.p)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.random(size) < self.p


class Binomial(Distribution):
    """Successes in `n` trials, each with probability `p` or log odds `logit_p`."""

    params = {"n": count, "p": unit_interval}

    def __init__(self, n: Any, p: Any = None, logit_p: Any = None) -> None:
        super().__init__(n=n, p=probability_from(p, logit_p))

    @property
    def support(self) -> Domain:
        return between(0, self.n, integer=True)

    def log_density(self, x: Node) -> Node:
        n, p, rest = self.n, self.p, self.n - x
        if n.value is not None and may_be_large(n):
            peak = log_poisson_at_mean(x) + log_poisson_at_mean(rest) - log_poisson_at_mean(n)
            return peak - deviance(x, n * p) - deviance(rest, n * (1.0 - p))
        ways = mw.gammaln(n + 1.0) - mw.gammaln(x + 1.0) - mw.gammaln(rest + 1.0)
        return trials_log_mass(x, rest, p) + ways

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.binomial(self.n.astype(np.int64), self.p, size)


class Poisson(Distribution):
    """A count with mean `mu`."""

    params = {"mu": nonnegative}
    support = count

    def __init__(self, mu: Any) -> None:
        super().__init__(mu=mu)

    def log_density(self, x: Node) -> Node:
        if may_be_large(x):
            return log_poisson_at_mean(x) - deviance(x, self.mu)
        return mw.xlogy(x, self.mu) - self.mu - mw.gammaln(x + 1.0)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.poisson(self.mu, size)


class DiscreteUniform(Distribution):
    """Each whole number from `lower` to `upper`, both included."""

    params = {"lower": integer, "upper": integer}

    def __init__(self, lower: Any, upper: Any) -> None:
        super().__init__(lower=lower, upper=upper)

    @property
    def support(self) -> Domain:
        return between(self.lower, self.upper, integer=True)

    def relations(self) -> dict[str, Node]:
        return {"lower to be at most upper": self.lower <= self.upper}

    def log_density(self, x: Node) -> Node:
        return mw.zeros(x.shape) - mw.log(self.upper - self.lower + 1)

    def log_cdf(self, x: Node) -> Node:
        return mw.log((x - self.lower + 1) / (self.upper - self.lower + 1))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.lower + np.floor((self.upper - self.lower + 1) * rng.random(size))


def draw_category(rng: np.random.Generator, p: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """An index into the last axis of `p`."""
    cumulative = p.cumsum(-1)
    return (rng.random((*size, 1)) * cumulative[..., -1:] >= cumulative[..., :-1]).sum(-1)


class Categorical(Distribution):
    """One of 0, 1, …, with the probabilities along the last axis of `p`, or the softmax of `logit_p`."""

    params = {"p": simplex}

    def __init__(self, p: Any = None, logit_p: Any = None) -> None:
        super().__init__(p=p if one_of(p=p, logit_p=logit_p) == "p" else mw.softmax(logit_p, -1))

    @property
    def support(self) -> Domain:
        return between(0, self.p.shape[-1] - 1, integer=True)

    def log_density(self, x: Node) -> Node:
        logs, k = mw.log(self.p), self.p.shape[-1]
        if logs.ndim == 1:
            return logs[mw.where(self.supports(x), x, 0)]
        return mw.sum(mw.where(mw.eq(x[..., None], mw.arange(k)), logs, 0.0), -1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return draw_category(rng, self.p, size)
