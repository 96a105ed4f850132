"""Any distribution of single numbers, truncated or censored."""

import math
from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, nested, smaller_tail
from mixwell.distributions.domains import Domain, between, count, extended_real, one_distribution
from mixwell.distributions.normal import Normal, normal_log_mass, standardised
from mixwell.errors import ModelError
from mixwell.graph import Node, ancestors, as_node

Tails = tuple[Node, Node]
# Rounds of rejection that come before the slower inversion of the distribution function.
_ROUNDS = 30


class _Restricted(Distribution):
    """The distribution `base` and two bounds, which are infinite where there is none."""

    params = {"base": one_distribution, "lower": extended_real, "upper": extended_real}

    def __init__(self, dist: Any, lower: Any, upper: Any) -> None:
        base = nested(dist, "dist")
        if base.event_shape:
            raise ModelError(f"{type(self).__name__} needs a distribution of single numbers")
        if type(base).log_tails is Distribution.log_tails:
            raise TypeError(
                f"{type(self).__name__} needs a log CDF, and {type(base).__name__} has none"
            )
        lower, upper = -inf if lower is None else lower, inf if upper is None else upper
        if base.is_discrete:
            lower, upper = mw.ceil(lower), mw.floor(upper)
        super().__init__(base=base, lower=lower, upper=upper)

    def _limits(self) -> tuple[Node, Node]:
        own = self.base.support
        lower = _tighter(self.lower, own.lower, mw.maximum)
        return lower, _tighter(self.upper, own.upper, mw.minimum)

    @property
    def support(self) -> Domain:
        own = self.base.support
        return replace(between(*self._limits(), own.integer), obstacle=own.obstacle)


def _tighter(bound: Node, own: Any, choose: Any) -> Node:
    if own is None:
        return bound
    return as_node(own) if abs(bound).equals(inf) else choose(bound, own)


def log_mass_between(start: Tails, end: Tails) -> Node:
    """The log probability of an interval, from whichever tails at its ends are the smaller."""
    if start[0].equals(-inf):
        return end[0]
    if end[1].equals(-inf):
        return start[1]
    left = start[0] < -math.log(2)
    return mw.logdiffexp(mw.where(left, end[0], start[1]), mw.where(left, start[0], end[1]))


def _draw_normal_between(
    rng: np.random.Generator, low: np.ndarray, high: np.ndarray, size: tuple[int, ...]
) -> np.ndarray:
    from scipy.special import log_ndtr, ndtri_exp

    side, log_share = np.where(low + high > 0, -1.0, 1.0), -rng.standard_exponential(size)
    level = np.logaddexp(
        log_ndtr(side * low) + log_share, log_ndtr(side * high) + np.log(-np.expm1(log_share))
    )
    return side * ndtri_exp(level)


class Truncated(_Restricted):
    """`dist`, given that it lies between `lower` and `upper`, both included."""

    def __init__(
        self, dist: Any, lower: Any = None, upper: Any = None, max_n_steps: int = 10_000
    ) -> None:
        """PyMC's `max_n_steps` is accepted and not needed: drawing always ends."""
        super().__init__(dist, lower, upper)

    @property
    def has_atoms(self) -> bool:
        return self.base.has_atoms

    def is_atom(self, x: Node) -> Node:
        return self.base.is_atom(x)

    def relations(self) -> dict[str, Node]:
        lower, upper = self._limits()
        holds = lower <= upper if self.is_discrete else lower < upper
        return {"bounds that leave some of the distribution between them": holds}

    def _ends(self) -> tuple[Tails, Tails]:
        """The log tails of `base` just below the lower bound, and at the upper one."""
        base, nothing, everything = self.base, as_node(-inf), as_node(0.0)
        end = (
            (everything, nothing) if self.upper.equals(inf) else base.log_tails_anywhere(self.upper)
        )
        if self.lower.equals(-inf):
            return (nothing, everything), end
        if base.support is count and self.lower.equals(1):
            # Only the zeros are missing, and their mass is far cheaper than a CDF.
            at_zero = base.log_density(as_node(0))
            return (at_zero, mw.log1mexp(at_zero)), end
        return base.log_tails_before(self.lower), end

    def log_mass(self) -> Node:
        """The log probability that `base` gives to the values between the bounds."""
        base, bounds = self.base, (self.lower, self.upper)
        if type(base) is Normal and not any(abs(bound).equals(inf) for bound in bounds):
            # By symmetry, this needs two tails instead of four.
            return normal_log_mass(*[standardised(b, base.mu, base.sigma) for b in bounds])
        return log_mass_between(*self._ends())

    def log_density(self, x: Node) -> Node:
        return self.base.log_density(x) - self.log_mass()

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        (start, end), here = self._ends(), self.base.log_tails_anywhere(x)
        below, above = log_mass_between(start, here), log_mass_between(here, end)
        total = log_mass_between(start, end)
        return smaller_tail(below - total, above - total)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        if type(self.base) is Normal:
            mu, sigma = self.base.mu, self.base.sigma
            z = _draw_normal_between(
                rng, (self.lower - mu) / sigma, (self.upper - mu) / sigma, size
            )
            return np.clip(mu + sigma * z, self.lower, self.upper)
        draws, pending = np.zeros(size), np.ones(size, bool)
        rest: Distribution = self.map_parameters(
            lambda x, ndim: np.broadcast_to(x, (*size, *x.shape[x.ndim - ndim :]))[pending]
        )
        for _ in range(_ROUNDS):
            proposed = np.asarray(rest.base.draw(rng, rest.lower.shape), float)
            refused = (proposed < rest.lower) | (proposed > rest.upper)
            draws[pending] = proposed
            pending[pending] = refused
            if not refused.any():
                return draws
            rest = rest.map_parameters(lambda x, _, refused=refused: x[refused])  # type: ignore[misc]
        rest = rest.map_parameters(lambda array, _: as_node(array))
        draws[pending] = rest.icdf(rng.random(rest.lower.shape)).eval()
        return draws


class TruncatedNormal(Truncated):
    """A normal variable with `mu` and `sigma` (or `tau`), given that it lies between the bounds."""

    def __init__(
        self,
        mu: Any = 0.0,
        sigma: Any = None,
        *,
        tau: Any = None,
        lower: Any = None,
        upper: Any = None,
    ) -> None:
        super().__init__(Normal(mu, sigma, tau), lower, upper)


class Censored(_Restricted):
    """`dist`, with the values beyond `lower` or `upper` recorded as that bound."""

    has_atoms = True

    def __init__(self, dist: Any, lower: Any = None, upper: Any = None) -> None:
        super().__init__(dist, lower, upper)

    @property
    def support(self) -> Domain:
        support = super().support
        if support.integer:
            return support
        obstacle = "a censored value has point masses; clip an uncensored one with pm.math.clip"
        return replace(support, obstacle=obstacle)

    def relations(self) -> dict[str, Node]:
        return {"lower to be less than upper": self.lower < self.upper}

    def from_latents(self, latent: Callable[[str, Distribution], Node]) -> Node:
        return mw.clip(latent("uncensored", self.base), self.lower, self.upper)

    def is_atom(self, x: Node) -> Node:
        return mw.eq(x, self.lower) | mw.eq(x, self.upper) | self.base.is_atom(x)

    def _log_mass_at_lower(self) -> Node:
        return self.base.log_tails_anywhere(self.lower)[0]

    def _log_mass_at_upper(self) -> Node:
        return self.base.log_tails_before(self.upper)[1]

    def _where_needed(self, log_mass: Callable[["Censored"], Node], needed: Node) -> Node:
        """A tail that takes a quadrature for each row is computed for the censored rows alone."""
        whole, own = log_mass(self), set(self.nodes())
        if (
            needed.value is None
            or whole.resizable
            or whole.lengths != needed.lengths
            or not whole.ndim
        ):
            return whole
        if all(x.ndim <= whole.ndim for x in ancestors([whole], own.__contains__) if x not in own):
            return whole
        return mw.add_at(mw.zeros(whole.shape), needed, log_mass(self.at(whole.shape, needed)))

    def log_density(self, x: Node) -> Node:
        result = self.base.log_density(x)
        for bound, log_mass in (
            (self.lower, Censored._log_mass_at_lower),
            (self.upper, Censored._log_mass_at_upper),
        ):
            censored = mw.eq(x, bound) & mw.isfinite(bound)
            if not (abs(bound).equals(inf) or mw.any(censored).equals(0)):
                result = mw.where(censored, self._where_needed(log_mass, censored), result)
        return result

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return self.base.log_tails_anywhere(x)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return np.clip(self.base.draw(rng, size), self.lower, self.upper)
