"""Hierarchical effects, in coordinates that take the funnel out of them.

Let an effect be x = m + s e, with location m, scale s and a standardised e. If the data acted on x
like a normal likelihood of precision q, whose slope at x₀ is h, then given m and s

    e = t² s (h + q (x₀ - m)) + t w,   where t = (1 + q s²)^-½,

for a standard normal w. The sampler moves w. That is the non-centred form where q s² is small and
the centred form where it is large, so one map suits the mouth of a funnel and its neck alike. Each
element has its own q, h and x₀: inputs of the compiled code, which warm-up fits. Any values give
the same posterior.
"""

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import mixwell.math as mw
from mixwell.distributions.normal import Normal
from mixwell.graph import Node, Substitution, constant, gradient, placeholder
from mixwell.graph.interpret import Program
from mixwell.model import Factor, Unknown

# The location and the scale of each family that has them.
LOCATION_AND_SCALE = {
    "Normal": ("mu", "sigma"),
    "LogNormal": ("mu", "sigma"),
    "StudentT": ("mu", "sigma"),
    "Cauchy": ("alpha", "beta"),
    "Laplace": ("mu", "b"),
    "Logistic": ("mu", "s"),
}


class Settings(NamedTuple):
    """Expressions or arrays. All are zero until warm-up has fitted them."""

    fitted: Any
    precision: Any
    slope: Any
    anchor: Any


class Effect:
    """An unknown array, as a function of its free coordinate w and its settings.

    It is x itself if it was `written_centred`; otherwise it is e, which the model multiplies by
    the scale.
    """

    # Whether w is the unknown's usual free coordinate until the settings are fitted.
    starts_as_written = True

    def __init__(
        self, unknown: Unknown, location: Node, scale: Node, written_centred: bool
    ) -> None:
        self.unknown, self.written_centred = unknown, written_centred
        self.location, self.scale = location, scale
        self._logarithmic = type(unknown.prior).__name__ == "LogNormal"
        shape = unknown.node.shape
        self.free, self.slopes = placeholder(unknown.name, shape), placeholder("slopes", shape)
        self.settings = Settings(
            placeholder("fitted"), *[placeholder("setting", shape) for _ in range(3)]
        )
        self._centre, self._root = self._conditional()
        self.standardised = self._spread(self._centre + self.free)

    def _pull(self, precision: Node) -> Node:
        return self.settings.slope + precision * (self.settings.anchor - self.location)

    def _conditional(self) -> tuple[Node, Node]:
        """The mean of e / t that the settings stand for, and t."""
        # No precision from the prior and a unit one from the data make w the same as x.
        as_written = 1.0 - self.settings.fitted if self.written_centred else 0.0
        precision = self.settings.precision + as_written
        root = 1.0 / mw.sqrt(precision * mw.square(self.scale) + (1.0 - as_written))
        return root * self.scale * self._pull(precision), root

    def _spread(self, free: Node) -> Node:
        return self._root * free

    def _unspread(self, x: Node, transposed: bool = False) -> Node:
        return x / self._root

    def _scaled(self, standardised: Node) -> Node:
        return self.scale * standardised

    def _unscaled(self, x: Node, transposed: bool = False) -> Node:
        return x / self.scale

    @property
    def log_jacobian(self) -> Node:
        """Of the map from w to e."""
        return mw.sum(mw.log(self._root))

    @property
    def value(self) -> Node:
        if not self.written_centred:
            return self.standardised
        value = self.location + self._scaled(self.standardised)
        return mw.exp(value) if self._logarithmic else value

    def position(self) -> Node:
        """w, from the values of the unknowns."""
        value = mw.log(self.unknown.node) if self._logarithmic else self.unknown.node
        standardised = self._unscaled(value - self.location) if self.written_centred else value
        return self._unspread(standardised) - self._centre

    def prior(self, standardised: Node) -> Factor:
        """The density of e, which holds where the family's parameters are valid."""
        standard: Any = Normal()
        if not self._logarithmic and (
            names := LOCATION_AND_SCALE.get(type(self.unknown.prior).__name__)
        ):
            standard = copy.copy(self.unknown.prior)
            vars(standard).update(zip(names, (constant(0.0), constant(1.0)), strict=True))
        return Factor(self.unknown.name, standard, standardised, is_prior=True, confined=True)

    def probes(self) -> list[Node]:
        """What `refit` needs at each draw, given the target's `slopes` with respect to w."""
        leaf = placeholder("standardised", self.free.shape)
        (score,) = gradient(self.prior(leaf).total(), [leaf])
        score = Substitution({leaf: self.standardised})(score)
        from_data = self._unscaled(self._unspread(self.slopes, True) - score, True)
        x = self.location + self._scaled(self.standardised)
        return [x, from_data, self.standardised, self.location, self.scale]

    @cached_property
    def _whitening(self) -> Program:
        inputs = [self.standardised, self.location, self.scale, *self.settings]
        return Program([self._unspread(self.standardised) - self._centre], inputs)

    def refit(
        self, x: np.ndarray, from_data: np.ndarray, *rest: np.ndarray
    ) -> tuple[Settings, np.ndarray]:
        """The settings that suit some draws, and w under them. The draws are on the last axis."""
        # The ratio of spreads is exact for a normal likelihood, whatever the draws.
        precision = from_data.std(-1, keepdims=True) / x.std(-1, keepdims=True)
        settings = Settings(
            np.ones(1), precision, *[a.mean(-1, keepdims=True) for a in (from_data, x)]
        )
        return settings, self._whitening(*rest, *settings)[0]


class CorrelatedEffect(Effect):
    """A normal vector whose scale is a Cholesky factor, as in a Gaussian process.

    It starts out non-centred. `_root` is the upper triangular U with U Uᵀ = I + sᵀ q s, which
    makes s U⁻ᵀ the Cholesky factor of x's conditional covariance.
    """

    @property
    def starts_as_written(self) -> bool:  # type: ignore[override]
        return not self.written_centred

    def _conditional(self) -> tuple[Node, Node]:
        precision, scale = self.settings.precision, self.scale
        total = scale.T @ (precision[:, None] * scale) + np.eye(self.free.size)
        root = mw.flip(mw.cholesky(mw.flip(total)))
        return mw.solve_triangular(root, self._pull(precision) @ scale), root

    def _spread(self, free: Node) -> Node:
        return mw.solve_triangular(self._root, free, trans=1)

    def _unspread(self, x: Node, transposed: bool = False) -> Node:
        return self._root @ x if transposed else x @ self._root

    def _scaled(self, standardised: Node) -> Node:
        return self.scale @ standardised

    def _unscaled(self, x: Node, transposed: bool = False) -> Node:
        return mw.solve_triangular(self.scale, x, lower=True, trans=int(transposed))

    @property
    def log_jacobian(self) -> Node:
        return -mw.sum(mw.log(mw.diagonal(self._root)))
