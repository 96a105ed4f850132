"""Finite mixtures, with their labels summed out."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked
from mixwell.distributions.counts import draw_category
from mixwell.distributions.domains import positive_vector, real, real_vector, simplex
from mixwell.distributions.normal import normal_log_density, scale_from
from mixwell.errors import ModelError
from mixwell.graph import Node, as_node

# Up to this many components are written out one by one, and so share one pass over the data.
FEW = 3


class NormalMixture(Distribution):
    """Normal components along the last axis of `mu` and `sigma` (or `tau`), with weights `w`."""

    params = {"w": simplex, "mu": real_vector, "sigma": positive_vector}
    support = real

    def __init__(self, w: Any, mu: Any, sigma: Any = None, tau: Any = None) -> None:
        w, mu, sigma = checked(w, simplex, "w"), as_node(mu), as_node(scale_from(sigma, tau))
        for name, part in (("mu", mu), ("sigma", sigma)):
            if part.lengths[-1:] not in ((), (1,), w.lengths[-1:]):
                raise ModelError(
                    f"there are {w.lengths[-1]} weights, but {name} is shaped {part.lengths}"
                )
        each = mw.zeros(w.shape[-1])
        super().__init__(w=w, mu=mu + each, sigma=sigma + each)

    def _mixed(self, x: Node, component: Callable[[Node, Node, Node], Node]) -> Node:
        log_w, k = mw.log(self.w), self.w.lengths[-1]
        if k > FEW or self.w.resizable:
            return mw.logsumexp(component(x[..., None], self.mu, self.sigma) + log_w, -1)
        terms = [
            component(x, self.mu[..., i], self.sigma[..., i]) + log_w[..., i] for i in range(k)
        ]
        return reduce(mw.logaddexp, terms)

    def log_density(self, x: Node) -> Node:
        return self._mixed(x, normal_log_density)

    def log_cdf(self, x: Node) -> Node:
        return self._mixed(x, lambda x, mu, sigma: mw.log_ndtr((x - mu) / sigma))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        label = draw_category(rng, self.w, size)[..., None]
        mu, sigma = (
            np.take_along_axis(np.broadcast_to(x, (*size, x.shape[-1])), label, -1)[..., 0]
            for x in (self.mu, self.sigma)
        )
        return mu + sigma * rng.standard_normal(size)
