"""Priors for arrays whose elements depend on each other, and whose density is therefore a factor."""

from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions import Distribution, domains
from mixwell.distributions.bounded import Flat
from mixwell.distributions.domains import Domain, between
from mixwell.graph import Node, as_node, placeholder
from mixwell.graph.interpret import Batch

# How many values may be drawn in search of a start.
_MOST_DRAWS = 5_000_000
Size = tuple[int, ...]


class Level(Distribution):
    """Level over a support. It is the prior of an array whose density is a factor that ties it to itself."""

    params = {"lower": domains.extended_real, "upper": domains.extended_real}
    proper = False

    def __init__(self, support: Domain, event: Size, lower: Any, upper: Any) -> None:
        super().__init__(lower=lower, upper=upper)
        self.domain, self.event = support, event
        self.leaf: Node | None = None
        self.tied: dict[Node, Distribution] = {}

    @property
    def support(self) -> Domain:
        if self.event:
            return self.domain
        return replace(between(self.lower, self.upper, self.domain.integer), open=self.domain.open)

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.event

    def log_density(self, x: Node) -> Node:
        return mw.zeros(x.shape[: x.ndim - len(self.event)])

    def sample(self, rng: np.random.Generator, batch: Batch, shape: Size) -> np.ndarray:
        """For a starting point only: few whole numbers chosen blindly would be possible together."""
        if self.leaf is None or not self.is_discrete:
            return super().sample(rng, batch, shape)
        if self.leaf not in batch.values:
            batch.values.update(_drawn_together(self.tied, rng, batch))
        return batch.values[self.leaf]


def _drawn_together(
    tied: dict[Node, Distribution], rng: np.random.Generator, batch: Batch
) -> dict[Node, np.ndarray]:
    """Draw each element again whenever its parents have changed, until none has."""
    values = {leaf: np.ones((*leaf.shape, batch.count)) for leaf in tied}
    densities = {leaf: np.full((), np.nan) for leaf in tied}

    def at_values() -> Batch:
        trial = Batch(batch.count)
        trial.values.update(batch.values | values)
        return trial

    for _ in range(2 + _MOST_DRAWS // sum(max(x.size, 5000) for x in values.values())):
        settled = True
        for leaf, distribution in tied.items():
            density, trial = distribution.logp(leaf), at_values()
            stale = trial(density) != densities[leaf]
            if stale.any():
                stale = np.expand_dims(stale, tuple(range(stale.ndim - 1, leaf.ndim)))
                values[leaf] = np.where(
                    stale, distribution.sample(rng, trial, leaf.shape), values[leaf]
                )
                # The new elements are judged by the parents that they were drawn from.
                drawn = distribution.logp(_apart(leaf, trial, values[leaf]))
                densities[leaf], settled = trial(drawn), False
        if settled:
            break
    return values


def _apart(leaf: Node, batch: Batch, value: np.ndarray) -> Node:
    twin = placeholder(str(leaf.name), leaf.shape, leaf.kind)
    batch.values[twin] = value
    return twin


def stand_in(
    distribution: Distribution, leaf: Node, tied: dict[Node, Distribution]
) -> Distribution:
    """A level prior over those bounds of the support that are fixed."""
    support = distribution.support
    lower, upper = (
        as_node(none if bound is None or as_node(bound).value is None else bound)
        for bound, none in ((support.lower, -inf), (support.upper, inf))
    )
    if (
        lower.equals(-inf)
        and upper.equals(inf)
        and not (distribution.event_shape or support.integer)
    ):
        return Flat()
    prior = Level(support, distribution.event_shape, lower, upper)
    prior.leaf, prior.tied = leaf, tied
    return prior
