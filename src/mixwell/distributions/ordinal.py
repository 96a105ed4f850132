"""Ordered categories: how many of the `cutpoints` lie below `eta` plus noise."""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution
from mixwell.distributions.counts import entry
from mixwell.distributions.domains import Domain, between, positive, real, real_vector
from mixwell.distributions.normal import normal_log_mass, normal_tails
from mixwell.distributions.proportions import Multinomial
from mixwell.graph import Node


class _Ordinal(Distribution):
    def __init__(self, compute_p: bool, **parameters: Any) -> None:
        super().__init__(**parameters)
        self.compute_p = compute_p

    @property
    def support(self) -> Domain:
        return between(0, self.cutpoints.shape[-1], integer=True)

    def relations(self) -> dict[str, Node]:
        return {"cutpoints that don't decrease": mw.all(mw.diff(self.cutpoints) >= 0, -1)}

    def ends(self) -> tuple[Node, Node]:
        """The lower and the upper end of each category."""
        far = mw.full((*self.cutpoints.shape[:-1], 1), inf)
        return mw.concatenate([-far, self.cutpoints], -1), mw.concatenate([self.cutpoints, far], -1)

    def at_category(self, table: Node, x: Node) -> Node:
        return entry(table, mw.where(self.supports(x), x, 0))

    def log_mass(self, eta: Node, choose: Callable[[Node], Node]) -> Node:
        """The log probability of the categories that `choose` picks from a table of them all."""
        raise NotImplementedError

    def log_density(self, x: Node) -> Node:
        return self.log_mass(self.eta, lambda table: self.at_category(table, x))

    def probabilities(self) -> Node:
        return mw.exp(self.log_mass(self.eta[..., None], lambda table: table))

    def published(self, variable: Node, record: Callable[[str, Node], Node]) -> Node:
        if self.compute_p:
            record("probs", self.probabilities())
        return variable

    def category_of(self, latent: np.ndarray) -> np.ndarray:
        return (self.cutpoints < latent[..., None]).sum(-1)


class OrderedLogistic(_Ordinal):
    """With logistic noise. `compute_p` records the categories' probabilities as `<name>_probs`."""

    params = {"eta": real, "cutpoints": real_vector}

    def __init__(self, eta: Any, cutpoints: Any, compute_p: bool = True) -> None:
        super().__init__(compute_p, eta=eta, cutpoints=cutpoints)

    def log_mass(self, eta: Node, choose: Callable[[Node], Node]) -> Node:
        low, high = self.ends()
        width = choose(mw.log1mexp(low - high))
        return width - mw.softplus(eta - choose(high)) - mw.softplus(choose(low) - eta)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        z = self.at_category(self.ends()[1], x) - self.eta
        return -mw.softplus(-z), -mw.softplus(z)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.category_of(self.eta + rng.logistic(size=size))


class OrderedProbit(_Ordinal):
    """With normal noise of scale `sigma`. `compute_p` records the probabilities as `<name>_probs`."""

    params = {"eta": real, "cutpoints": real_vector, "sigma": positive}

    def __init__(self, eta: Any, cutpoints: Any, sigma: Any = 1.0, compute_p: bool = True) -> None:
        super().__init__(compute_p, eta=eta, cutpoints=cutpoints, sigma=sigma)

    def log_mass(self, eta: Node, choose: Callable[[Node], Node]) -> Node:
        sigma = self.sigma if eta is self.eta else self.sigma[..., None]
        return normal_log_mass(*[(choose(end) - eta) * (1.0 / sigma) for end in self.ends()])

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return normal_tails((self.at_category(self.ends()[1], x) - self.eta) / self.sigma)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.category_of(self.eta + self.sigma * rng.standard_normal(size))


class OrderedMultinomial(Multinomial):
    """How often each category of `OrderedLogistic` comes up in `n` trials."""

    def __init__(self, eta: Any, cutpoints: Any, n: Any, *, compute_p: bool = True) -> None:
        super().__init__(n, OrderedLogistic.dist(eta, cutpoints).probabilities())
        self.compute_p = compute_p

    def published(self, variable: Node, record: Callable[[str, Node], Node]) -> Node:
        if self.compute_p:
            record("probs", self.p)
        return variable
