"""Distributions of proportions, and of counts that share out a total."""

from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked
from mixwell.distributions.counts import probabilities
from mixwell.distributions.domains import (
    Domain,
    count,
    counts_summing_to,
    positive,
    positive_vector,
    real_vector,
    simplex,
)
from mixwell.distributions.gamma import draw_log_gamma
from mixwell.graph import Node
from mixwell.graph.special import is_large, log_gamma_ratio, log_poisson, log_poisson_at_mean


def draw_dirichlet(rng: np.random.Generator, a: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    logs = draw_log_gamma(rng, a, (*size, a.shape[-1]))
    weights = np.exp(logs - logs.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _log_arrangements(n: Node, x: Node) -> Node:
    return mw.gammaln(n + 1.0) - mw.sum(mw.gammaln(x + 1.0), -1)


def _log_multinomial(x: Node, p: Node) -> Node:
    """The slower form of the log mass that holds for huge counts."""
    n = mw.sum(x, -1)
    return mw.sum(log_poisson(x, n[..., None] * p), -1) - log_poisson_at_mean(n)


def _log_dirichlet_kernel(a: Node, x: Node) -> Node:
    """The log density plus the sum of log x, for huge concentrations."""
    return _log_multinomial(a, x) + mw.sum(mw.log(a), -1) - mw.log(mw.sum(a, -1))


class Dirichlet(Distribution):
    """Proportions with concentrations `a`."""

    params = {"a": positive_vector}
    support = simplex

    def __init__(self, a: Any) -> None:
        super().__init__(a=a)

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.a.shape[-1:]

    def log_density(self, x: Node) -> Node:
        normaliser = mw.gammaln(mw.sum(self.a, -1)) - mw.sum(mw.gammaln(self.a), -1)
        plain = mw.sum(mw.xlogy(self.a - 1.0, x), -1) + normaliser
        if not is_large(self.a):
            return plain
        careful = _log_dirichlet_kernel(self.a, x) - mw.sum(mw.log(x), -1)
        return mw.where(mw.all(x > 0, -1), careful, plain)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return draw_dirichlet(rng, self.a, size)


class StickBreakingWeights(Distribution):
    """The first `K` weights of a Dirichlet process with concentration `alpha`, and their remainder."""

    params = {"alpha": positive, "slots": real_vector}
    support = simplex

    def __init__(self, alpha: Any, K: Any) -> None:
        super().__init__(alpha=alpha, slots=mw.zeros(checked(K, positive, "K") + 1))

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.slots.shape[-1:]

    def log_density(self, x: Node) -> Node:
        rests = mw.cumsum(x[..., ::-1], -1)[..., 1:]
        kernel = mw.xlogy(self.alpha - 1.0, x[..., -1]) - mw.sum(mw.log(rests), -1)
        return kernel + (self.slots.shape[-1] - 1) * mw.log(self.alpha)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        breaks = self.slots.shape[-1] - 1
        log_kept = -rng.standard_exponential((*size, breaks)) / self.alpha[..., None]
        ends = np.ones((*size, 1))
        rests = np.concatenate([ends, np.exp(log_kept.cumsum(-1))], -1)
        return rests * np.concatenate([-np.expm1(log_kept), ends], -1)


class Multinomial(Distribution):
    """How often each category comes up in `n` trials, with the probabilities `p`."""

    params = {"n": count, "p": simplex}

    def __init__(self, n: Any, p: Any) -> None:
        super().__init__(n=n, p=probabilities(p, "p"))

    @property
    def support(self) -> Domain:
        return counts_summing_to(self.n)

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.p.shape[-1:]

    def log_density(self, x: Node) -> Node:
        if is_large(self.n):
            return _log_multinomial(x, self.p)
        return mw.sum(mw.xlogy(x, self.p), -1) + _log_arrangements(self.n, x)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        p = self.p / self.p.sum(-1, keepdims=True)
        return rng.multinomial(self.n.astype(np.int64), p, size)


class DirichletMultinomial(Distribution):
    """Multinomial counts in `n` trials that share probabilities drawn from Dirichlet(`a`)."""

    params = {"n": count, "a": positive_vector}

    def __init__(self, n: Any, a: Any) -> None:
        super().__init__(n=n, a=a)

    @property
    def support(self) -> Domain:
        return counts_summing_to(self.n)

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.a.shape[-1:]

    def log_density(self, x: Node) -> Node:
        if is_large(self.n):
            # Likelihood × prior / posterior, at the posterior's mean, where none of them is tiny.
            after = self.a + x
            p = after / mw.sum(after, -1, keepdims=True)
            ratio = _log_dirichlet_kernel(self.a, p) - _log_dirichlet_kernel(after, p)
            return _log_multinomial(x, p) + ratio
        rising = mw.sum(log_gamma_ratio(self.a, x), -1)
        return rising - log_gamma_ratio(mw.sum(self.a, -1), self.n) + _log_arrangements(self.n, x)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.multinomial(self.n.astype(np.int64), draw_dirichlet(rng, self.a, size))
