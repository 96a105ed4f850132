"""Finite mixtures, with their labels summed out."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from math import inf
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, nested, smaller_tail
from mixwell.distributions.counts import draw_category, probabilities
from mixwell.distributions.domains import (
    Domain,
    between,
    distribution_vector,
    one_distribution,
    simplex,
)
from mixwell.distributions.normal import Normal
from mixwell.errors import ModelError
from mixwell.graph import Node, as_node
from mixwell.graph.node import declared_shape

# Up to this many components are written out one by one, and so share one pass over the data.
FEW = 3


class Mixture(Distribution):
    """Weights `w` over `comp_dists`: a list of distributions, or one with a last axis of components."""

    def __init__(self, w: Any, comp_dists: Any) -> None:
        w = probabilities(w, "w")
        k = w.lengths[-1]
        if isinstance(comp_dists, list | tuple) and len(comp_dists) == 1 and k > 1:
            comp_dists = comp_dists[0]
        if isinstance(comp_dists, list | tuple):
            parts = {f"component_{i}": nested(d, "a component") for i, d in enumerate(comp_dists)}
            found = len(parts)
            if len({(len(d.event_shape), d.is_discrete) for d in parts.values()}) > 1:
                raise ModelError(
                    "the components must be all discrete or all continuous, "
                    "and their draws must have the same number of axes"
                )
        else:
            parts = {"stacked": nested(comp_dists, "comp_dists", axes=1)}
            found = declared_shape(parts["stacked"].batch_shape or (1,))[-1]
        if found != k and (found != 1 or "stacked" not in parts):
            raise ModelError(f"there are {k} weights, but {found} components")
        domain = distribution_vector if "stacked" in parts else one_distribution
        self.params = {"w": simplex, **dict.fromkeys(parts, domain)}
        super().__init__(w=w, **parts)

    def _parts(self) -> list[Distribution]:
        return [value for name, value in self.parameters() if name != "w"]

    def components(self) -> list[Distribution]:
        """The components one by one, however they were given."""
        if "stacked" not in self.params:
            return self._parts()

        def component(i: int) -> Distribution:
            return self.stacked.map_parameters(
                lambda x, ndim: x[(..., i % x.lengths[-1 - ndim], *[slice(None)] * ndim)]
            )

        return [component(i) for i in range(self.w.lengths[-1])]

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self._parts()[0].event_shape

    @property
    def has_atoms(self) -> bool:
        return any(part.has_atoms for part in self._parts())

    def _widest(self, ends: list[Any], side: float) -> Any:
        if any(end is None for end in ends):
            return side * inf
        end = reduce(mw.maximum, [side * as_node(end) for end in ends])
        return side * (mw.max(end, -1) if "stacked" in self.params and end.ndim else end)

    @property
    def support(self) -> Domain:
        """The least interval that holds those of all the components."""
        supports = [part.support for part in self._parts()]
        first = supports[0]
        has_nodes = isinstance(first.lower, Node) or isinstance(first.upper, Node)
        if all(support is first for support in supports) and not (has_nodes or first.ndim):
            return first
        if first.ndim:
            shared = all(s is first for s in supports) and not first.integer
            return first if shared else Domain("an array", integer=first.integer, ndim=first.ndim)
        lower = self._widest([support.lower for support in supports], -1.0)
        upper = self._widest([support.upper for support in supports], 1.0)
        obstacle = max(support.obstacle for support in supports)
        return replace(between(lower, upper, first.integer), obstacle=obstacle)

    def _mixed(self, x: Node, term: Callable[[Distribution, Node], Node]) -> Node:
        log_w = mw.log(self.w)
        if "stacked" in self.params and (log_w.lengths[-1] > FEW or log_w.resizable):
            spread = mw.expand_dims(x, -1 - len(self.event_shape))
            return mw.logsumexp(term(self.stacked, spread) + log_w, -1)
        terms = [term(part, x) + log_w[..., i] for i, part in enumerate(self.components())]
        return reduce(mw.logaddexp, terms)

    def _log_mass_of_atom(self, x: Node) -> Node:
        return self._mixed(
            x, lambda part, x: mw.where(part.is_atom(x), part.log_density_anywhere(x), -inf)
        )

    def is_atom(self, x: Node) -> Node:
        return self._log_mass_of_atom(x) > -inf

    def log_density(self, x: Node) -> Node:
        density = self._mixed(x, Distribution.log_density_anywhere)
        if self.is_discrete or not self.has_atoms:
            return density
        # At a point mass, no density counts for anything.
        return mw.where(self.is_atom(x), self._log_mass_of_atom(x), density)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        below = self._mixed(x, lambda part, x: part.log_tails_anywhere(x)[0])
        above = self._mixed(x, lambda part, x: part.log_tails_anywhere(x)[1])
        return smaller_tail(below, above)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        label = draw_category(rng, self.w, size)
        if "stacked" in self.params:

            def chosen(x: np.ndarray, ndim: int) -> np.ndarray:
                shape = (*size, self.w.shape[-1], *x.shape[x.ndim - ndim :])
                return np.broadcast_to(x, shape)[(*np.indices(size, sparse=True), label)]

            return self.stacked.map_parameters(chosen).draw(rng, size)
        draws = np.stack([np.asarray(part.draw(rng, size), float) for part in self._parts()])
        return draws[(label, *np.indices(size, sparse=True))]


class NormalMixture(Mixture):
    """Normal components along the last axis of `mu` and `sigma` (or `tau`), with weights `w`."""

    def __init__(self, w: Any, mu: Any, sigma: Any = None, tau: Any = None) -> None:
        super().__init__(w, Normal.dist(mu, sigma, tau))
