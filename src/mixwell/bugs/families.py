"""The families that BUGS has and PyMC lacks."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions import Distribution, domains
from mixwell.distributions.base import smaller_tail, split_tails
from mixwell.distributions.counts import draw_category, entry, log_choose
from mixwell.distributions.covariances import Wishart
from mixwell.distributions.domains import Domain, between, count, nonnegative, positive, real
from mixwell.distributions.gamma import Gamma
from mixwell.distributions.transforms import ZeroSumTransform
from mixwell.errors import ModelError
from mixwell.graph import Node
from mixwell.graph.incomplete import log_beta_tails, log_gamma_tails
from mixwell.graph.scan import scan
from mixwell.graph.special import LOG_ROOT_TWO_PI

Size = tuple[int, ...]
Generator = np.random.Generator
_weights = Domain("a vector of weights, zero or positive", 0.0, ndim=1)


def _tails(weights: Node, reached: Node) -> tuple[Node, Node]:
    return split_tails(*[mw.sum(mw.where(side, weights, 0.0), -1) for side in (reached, ~reached)])


class Category(Distribution):
    """One of 1, 2, …, in proportion to `weights`, whose sum is `total`."""

    params = {"weights": _weights, "total": positive}

    @property
    def support(self) -> Domain:
        return between(1, self.weights.shape[-1], integer=True)

    def log_density(self, x: Node) -> Node:
        position, weights = mw.where(self.supports(x), x - 1, 0), self.weights
        if x.value is not None and weights.lengths[:-1] == x.lengths and x.ndim == 1:
            # One logarithm a row, in place of one for every category.
            chosen = mw.log(weights[np.arange(x.size), position])
        else:
            chosen = entry(mw.log(weights), position)
        return chosen - mw.log(self.total)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return _tails(self.weights, mw.arange(self.weights.shape[-1]) < x[..., None])

    def draw(self, rng: Generator, size: Size) -> np.ndarray:
        return 1 + draw_category(rng, self.weights, size)


class Event(Distribution):
    """The observation, written 1, of something whose log probability is `log_p`."""

    params = {"log_p": domains.extended_real}
    support = between(1, 1, integer=True)

    def log_density(self, x: Node) -> Node:
        return self.log_p


class FromOne(Distribution):
    """`base`, whose categories count from 0, plus 1."""

    params = {"base": domains.one_distribution}

    @property
    def support(self) -> Domain:
        return between(1, self.base.support.upper + 1, integer=True)

    def log_density(self, x: Node) -> Node:
        return self.base.log_density(x - 1)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return self.base.log_tails(x - 1)

    def draw(self, rng: Generator, size: Size) -> np.ndarray:
        return 1 + self.base.draw(rng, size)


class GeneralisedGamma(Distribution):
    """(`rate` × x) to the `power` is Gamma(`r`, 1)."""

    params = {"r": positive, "rate": positive, "power": positive}
    support = positive

    def _log_standard(self, x: Node) -> Node:
        return self.power * (mw.log(self.rate) + mw.log(x))

    def log_density(self, x: Node) -> Node:
        u = self._log_standard(x)
        return self.r * u - mw.exp(u) - mw.log(x) + mw.log(self.power) - mw.gammaln(self.r)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return log_gamma_tails(self.r, mw.exp(self._log_standard(x)))

    def draw(self, rng: Generator, size: Size) -> np.ndarray:
        return rng.standard_gamma(self.r, size) ** (1 / self.power) / self.rate


class F(Distribution):
    """Fisher's, with `m` and `n` degrees of freedom, times `scale`."""

    params = {"m": positive, "n": positive, "scale": positive}
    support = positive

    def _log_odds(self, x: Node) -> Node:
        return mw.log(x) + mw.log(self.m / (self.n * self.scale))

    def log_density(self, x: Node) -> Node:
        a, b, odds = 0.5 * self.m, 0.5 * self.n, self._log_odds(x)
        return a * odds - (a + b) * mw.softplus(odds) - mw.log(x) - mw.betaln(a, b)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return log_beta_tails(0.5 * self.m, 0.5 * self.n, self._log_odds(x))

    def draw(self, rng: Generator, size: Size) -> np.ndarray:
        return self.scale * rng.f(self.m, self.n, size)


class NoncentralChiSquared(Distribution):
    params = {"nu": positive, "shift": nonnegative}
    support = positive

    def _mixed(self, of: Any, peak: Node) -> Node:
        """The Poisson mixture of central distributions, over the terms around the largest."""
        stride = mw.maximum(mw.floor(0.5 * mw.sqrt(peak)), 1.0)[..., None]
        j = mw.maximum(mw.floor(peak)[..., None] - 48 * stride, 0.0) + stride * np.arange(96)
        mean = 0.5 * self.shift[..., None]
        weights = mw.xlogy(j, mean) - mean - mw.gammaln(j + 1.0) + mw.log(stride)
        return mw.logsumexp(weights + of(Gamma(0.5 * self.nu[..., None] + j, 0.5)), -1)

    def log_density(self, x: Node) -> Node:
        peak = 0.25 * (mw.sqrt(mw.square(self.nu) + 4.0 * self.shift * x) - self.nu)
        return self._mixed(lambda central: central.log_density(x[..., None]), peak)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        at, peak = x[..., None], 0.5 * self.shift
        return (
            self._mixed(lambda central: central.log_tails(at)[0], peak),
            self._mixed(lambda central: central.log_tails(at)[1], peak),
        )

    def draw(self, rng: Generator, size: Size) -> np.ndarray:
        return rng.noncentral_chisquare(self.nu, self.shift, size)


class NoncentralT(Distribution):
    """Normal(`mu`, `sigma`), divided by the root of a chi-squared over its `nu`."""

    params = {"mu": real, "sigma": positive, "nu": positive}
    support = real

    def _averaged(self, of: Any, x: Node) -> Node:
        """The integral over the divisor's logarithm, by the trapezoidal rule around its mode."""
        t, shift, nu = (a[..., None] for a in (x / self.sigma, self.mu / self.sigma, self.nu))
        a, b = mw.square(t) + nu, t * shift
        mode = (b + mw.sqrt(mw.square(b) + 4.0 * a * (nu + 1.0))) / (2.0 * a)
        width, grid = 1.0 / mw.sqrt(a * mw.square(mode) + nu + 1.0), np.linspace(-6, 4.5, 257)
        u = mw.stop_gradient(mw.log(mode) + width * np.sinh(grid)).clip(-300.0, 30.0)
        weights = mw.stop_gradient(mw.log(width * np.cosh(grid) * (grid[1] - grid[0])))
        divisor = Gamma(0.5 * nu, 0.5 * nu).log_density(mw.exp(2.0 * u)) + 2.0 * u + math.log(2)
        return mw.logsumexp(weights + divisor + of(t * mw.exp(u) - shift, u), -1)

    def log_density(self, x: Node) -> Node:
        standard = self._averaged(lambda z, u: u - 0.5 * mw.square(z), x)
        return standard - mw.log(self.sigma) - LOG_ROOT_TWO_PI

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        below = self._averaged(lambda z, _: mw.log_ndtr(z), x)
        return smaller_tail(below, self._averaged(lambda z, _: mw.log_ndtr(-z), x))

    def draw(self, rng: Generator, size: Size) -> np.ndarray:
        return rng.normal(self.mu, self.sigma, size) / np.sqrt(
            rng.chisquare(self.nu, size) / self.nu
        )


class NoncentralHypergeometric(Distribution):
    """Fisher's: the first kind's count among `draws` from `first` and `second`, at these `odds`."""

    params = {"first": count, "second": count, "draws": count, "odds": positive, "counts": _weights}

    def __init__(self, first: Node, second: Node, draws: Node, odds: Node) -> None:
        most = first if first.value is not None else draws
        if most.value is None:
            raise ModelError("dhyper needs its first or its third argument to be fixed")
        counts = np.arange(most.value.max() + 1)
        super().__init__(first=first, second=second, draws=draws, odds=odds, counts=counts)

    @property
    def support(self) -> Domain:
        fewest = mw.maximum(self.draws - self.second, 0)
        return between(fewest, mw.minimum(self.first, self.draws), integer=True)

    def _log_weight(self, x: Node) -> Node:
        ways = log_choose(self.first, x) + log_choose(self.second, self.draws - x)
        return ways + x * mw.log(self.odds)

    def _log_weights(self, as_node: Any = lambda x: x) -> Node:
        """Of every count."""
        each = self.map_parameters(lambda x, ndim: as_node(x if ndim else x[..., None]))
        return mw.where(each.supports(each.counts), each._log_weight(each.counts), -np.inf)

    def log_density(self, x: Node) -> Node:
        return self._log_weight(x) - mw.logsumexp(self._log_weights(), -1)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return _tails(mw.softmax(self._log_weights(), -1), self.counts <= x[..., None])

    def draw(self, rng: Generator, size: Size) -> np.ndarray:
        return draw_category(rng, mw.softmax(self._log_weights(mw.constant), -1).eval(), size)


class ScaledWishart(Distribution):
    """A precision matrix whose standard deviations are half-t (Huang and Wand 2013)."""

    params = {"scales": domains.positive_vector, "nu": positive}
    support = domains.covariance

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.scales.shape[-1:] * 2

    def log_density(self, x: Node) -> Node:
        n, nu = self.scales.shape[-1], self.nu[..., None]
        k = nu + (n - 1)
        each = (
            (k - n - 1) * mw.log(mw.diagonal(mw.cholesky(x)))
            - 0.5 * (k + 1) * mw.log(nu * mw.diagonal(x) + 1.0 / mw.square(self.scales))
            + (0.5 * k * mw.log(nu) - mw.log(self.scales))
            + (mw.gammaln(0.5 * (k + 1)) - mw.gammaln(0.5 * (k - np.arange(n))))
        )
        return mw.sum(each, -1) - 0.25 * n * (n + 1) * math.log(math.pi)

    def draw(self, rng: Generator, size: Size) -> np.ndarray:
        n = self.scales.shape[-1]
        rates = rng.standard_gamma(0.5, (*size, n)) * self.scales**2
        wishart = Wishart.__new__(Wishart)
        vars(wishart).update(
            nu=self.nu + n - 1, V=np.eye(n) / (2 * self.nu[..., None] * rates)[..., None]
        )
        return wishart.draw(rng, size)


class Intrinsic(Distribution):
    """Values that sum to 0, and differ along each edge with precision `tau` × its weight."""

    params = {"tau": positive, "weights": _weights}
    support = domains.range_of(ZeroSumTransform([-1]), "a vector that sums to 0", 1)
    proper = False

    def __init__(self, tau: Node, weights: Any, ends: Any, length: int, rank: int) -> None:
        super().__init__(tau=tau, weights=weights)
        self.ends, self.length, self.rank = ends, length, rank

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return (self.length,)

    def log_density(self, x: Node) -> Node:
        squares = self.weights * mw.square(x[..., self.ends[0]] - x[..., self.ends[1]])
        return 0.5 * (self.rank * mw.log(self.tau) - self.tau * mw.sum(squares, -1))


class Sample(Distribution):
    """Indicators of `k` items, with probability in proportion to the product of their `weights`."""

    params = {"weights": _weights, "k": count}

    @property
    def support(self) -> Domain:
        return replace(domains.counts_summing_to(self.k), upper=1)

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.weights.shape[-1:]

    def log_density(self, x: Node) -> Node:
        """The total over all choices of each size takes in one item at a time."""
        sizes = np.arange(self.weights.shape[-1] + 1)
        start = mw.broadcast_to(1.0 * (sizes == 0), (*self.weights.shape[:-1], len(sizes)))
        weights = self.weights / mw.mean(self.weights, -1, keepdims=True)

        def take_in(totals: Node, weight: Node) -> Node:
            return totals + weight[..., None] * mw.where(sizes > 0, mw.roll(totals, 1, -1), 0.0)

        totals = scan(take_in, start, mw.moveaxis(weights, -1, 0))[-1]
        return mw.sum(mw.xlogy(x, weights), -1) - mw.log(entry(totals, self.k.astype(int)))

    def draw(self, rng: Generator, size: Size) -> np.ndarray:
        n, left = self.weights.shape[-1], np.broadcast_to(self.k, size).astype(int)
        weights = np.broadcast_to(self.weights / self.weights.mean(-1, keepdims=True), (*size, n))
        totals, chosen = np.zeros((n + 1, *size, n + 1)), np.zeros((*size, n))
        totals[..., 0] = 1
        for i in range(n):
            totals[i + 1, ..., 1:] = totals[i, ..., 1:] + weights[..., [i]] * totals[i, ..., :-1]
        for i in reversed(range(n)):
            without, both = (np.take_along_axis(t, left[..., None], -1) for t in totals[i : i + 2])
            chosen[..., i] = rng.random(size) >= (without / both)[..., 0]
            left = left - chosen[..., i].astype(int)
        return chosen
