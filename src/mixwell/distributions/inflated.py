"""Distributions with extra zeros. `psi` is always the weight of the other component."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, smaller_tail
from mixwell.distributions.counts import Bernoulli, Binomial, NegativeBinomial, Poisson
from mixwell.distributions.domains import (
    Domain,
    count,
    nonnegative,
    one_distribution,
    unit_interval,
)
from mixwell.distributions.gamma import Gamma
from mixwell.distributions.normal import LogNormal
from mixwell.distributions.restricted import Truncated
from mixwell.graph import Node


class _ZeroInflated(Distribution):
    """A draw from `base` with probability `psi`, and otherwise 0."""

    params = {"psi": unit_interval, "base": one_distribution}

    @property
    def support(self) -> Domain:
        return self.base.support

    def log_density(self, x: Node) -> Node:
        drawn = self.base.log_density(x) + mw.log(self.psi)
        return mw.logaddexp(drawn, mw.where(mw.eq(x, 0), mw.log1p(-self.psi), -inf))

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        below, above = (mw.log(self.psi) + tail for tail in self.base.log_tails_anywhere(x))
        return smaller_tail(mw.logaddexp(mw.log1p(-self.psi), below), above)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return np.where(rng.random(size) < self.psi, self.base.draw(rng, size), 0)


class _Hurdle(_ZeroInflated):
    """Here `base` gives no zeros of its own."""

    @property
    def support(self) -> Domain:
        if self.base.is_discrete:
            return count
        return replace(nonnegative, obstacle="it has a point mass at 0")

    @property
    def has_atoms(self) -> bool:
        return not self.base.is_discrete

    def is_atom(self, x: Node) -> Node:
        return mw.eq(x, 0)

    def from_latents(self, latent: Callable[[str, Distribution], Node]) -> Node:
        return latent("nonzero", Bernoulli(self.psi)) * latent("positive", self.base)

    def log_density(self, x: Node) -> Node:
        drawn = self.base.log_density(x) + mw.log(self.psi)
        return mw.where(mw.eq(x, 0), mw.log1p(-self.psi), drawn)


class ZeroInflatedPoisson(_ZeroInflated):
    """Poisson with probability `psi`, and otherwise 0."""

    def __init__(self, psi: Any, mu: Any) -> None:
        super().__init__(psi=psi, base=Poisson(mu))


class ZeroInflatedBinomial(_ZeroInflated):
    """Binomial with probability `psi`, and otherwise 0."""

    def __init__(self, psi: Any, n: Any, p: Any) -> None:
        super().__init__(psi=psi, base=Binomial(n, p))


class ZeroInflatedNegativeBinomial(_ZeroInflated):
    """Negative binomial with probability `psi`, and otherwise 0."""

    def __init__(
        self, psi: Any, mu: Any = None, alpha: Any = None, p: Any = None, n: Any = None
    ) -> None:
        super().__init__(psi=psi, base=NegativeBinomial(mu, alpha, p, n))


class HurdlePoisson(_Hurdle):
    """A positive Poisson count with probability `psi`, and otherwise 0."""

    def __init__(self, psi: Any, mu: Any) -> None:
        super().__init__(psi=psi, base=Truncated(Poisson(mu), lower=1))


class HurdleNegativeBinomial(_Hurdle):
    """A positive negative binomial count with probability `psi`, and otherwise 0."""

    def __init__(
        self, psi: Any, mu: Any = None, alpha: Any = None, p: Any = None, n: Any = None
    ) -> None:
        super().__init__(psi=psi, base=Truncated(NegativeBinomial(mu, alpha, p, n), lower=1))


class HurdleGamma(_Hurdle):
    """Gamma with probability `psi`, and otherwise 0."""

    def __init__(
        self, psi: Any, alpha: Any = None, beta: Any = None, mu: Any = None, sigma: Any = None
    ) -> None:
        super().__init__(psi=psi, base=Gamma(alpha, beta, mu, sigma))


class HurdleLogNormal(_Hurdle):
    """Log-normal with probability `psi`, and otherwise 0."""

    def __init__(self, psi: Any, mu: Any = 0.0, sigma: Any = None, tau: Any = None) -> None:
        super().__init__(psi=psi, base=LogNormal(mu, sigma, tau))
