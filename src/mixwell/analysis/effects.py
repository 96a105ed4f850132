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
from mixwell.distributions.laplace import Laplace, Logistic
from mixwell.distributions.normal import LogNormal, Normal
from mixwell.distributions.student import Cauchy, StudentT
from mixwell.graph import Node, Substitution, constant, placeholder
from mixwell.graph.gradient import pull_back
from mixwell.graph.interpret import Program
from mixwell.graph.scan import scan
from mixwell.model import Factor, Unknown

# The location and the scale of each family that has them.
LOCATION_AND_SCALE: dict[type, tuple[str, str]] = {
    Normal: ("mu", "sigma"),
    LogNormal: ("mu", "sigma"),
    StudentT: ("mu", "sigma"),
    Cauchy: ("alpha", "beta"),
    Laplace: ("mu", "b"),
    Logistic: ("mu", "s"),
}


class Settings(NamedTuple):
    """Expressions or arrays. All are zero until warm-up has fitted them."""

    fitted: Any
    precision: Any
    slope: Any
    anchor: Any


def _conditional(scale: Node, precision: Node, pull: Node, prior: Any = 1.0) -> tuple[Node, Node]:
    """c and t for which e = t (c + w). `pull` is the data's slope where e is 0."""
    root = 1.0 / mw.sqrt(precision * mw.square(scale) + prior)
    return root * scale * pull, root


class Effect:
    """An unknown array, as a function of its free coordinate w and its settings.

    If it was `written_centred`, x is its usual free coordinate. Otherwise it is e, which the model
    multiplies by the scale. Here the elements are independent; subclasses tie them together.
    """

    def __init__(
        self, unknown: Unknown, location: Node, scale: Node, written_centred: bool = True
    ) -> None:
        self.unknown, self.written_centred = unknown, written_centred
        self.location, self.scale = location, scale
        self._transform = unknown.full_transform()[0]
        shape = self._transform.free_shape(unknown.node.shape)
        self.free, self.slopes, self._given = (placeholder(unknown.name, shape) for _ in range(3))
        self.settings = Settings(
            placeholder("fitted"), *[placeholder("setting", shape) for _ in range(3)]
        )
        # The Jacobian is that of the map from w to e.
        self.standardised, self._x, self.log_jacobian = self._colour()

    @property
    def starts_as_written(self) -> bool:
        """Whether w is the usual free coordinate until it is fitted. Otherwise it is e."""
        return type(self) in (Effect, Bounded) or not self.written_centred

    def _pull(self, location: Node) -> Node:
        return self.settings.slope + self.settings.precision * (self.settings.anchor - location)

    def _colour(self) -> tuple[Node, Node, Node]:
        # No precision from the prior and a unit one from the data make w the same as x.
        as_written = 1.0 - self.settings.fitted if self.written_centred else 0.0
        precision, anchor = self.settings.precision + as_written, self.settings.anchor
        pull = self.settings.slope + precision * (anchor - self.location)
        self._centre, self._root = _conditional(self.scale, precision, pull, 1.0 - as_written)
        e = self._root * (self._centre + self.free)
        return e, self.location + self.scale * e, mw.sum(mw.log(self._root))

    def _standardise(self, x: Node) -> Node:
        return (x - self.location) / self.scale

    def _whiten(self, x: Node, standardised: Node) -> Node:
        return standardised / self._root - self._centre

    @property
    def value(self) -> Node:
        return self._transform.constrain(self._x)[0] if self.written_centred else self.standardised

    def position(self) -> Node:
        """w, from the values of the unknowns."""
        if not self.written_centred:
            return self._whiten(self._x, self.unknown.node)
        x = self._transform.unconstrain(self.unknown.node)
        return self._whiten(x, self._standardise(x))

    def prior(self, standardised: Node) -> Factor:
        """The density of e, which holds where the family's parameters are valid."""
        standard: Any = Normal()
        names = LOCATION_AND_SCALE.get(type(self.unknown.prior))
        if names and type(self.unknown.prior) is not LogNormal:
            standard = copy.copy(self.unknown.prior)
            vars(standard).update(zip(names, (constant(0.0), constant(1.0)), strict=True))
        return Factor(self.unknown.name, standard, standardised, is_prior=True, confined=True)

    def probes(self) -> list[Node]:
        """What `refit` needs at each draw, given the target's `slopes` with respect to w."""
        x, standardised = self._given, self._standardise(self._given)
        seeds = [
            (self._whiten(x, standardised), self.slopes),
            (self.prior(standardised).total(), constant(-1.0)),
        ]
        (from_data,) = pull_back(seeds, [x])
        return [self._x, Substitution({x: self._x})(from_data), self.location, self.scale]

    @cached_property
    def _whitening(self) -> Program:
        free = self._whiten(self._given, self._standardise(self._given))
        return Program([free], [self._given, self.location, self.scale, *self.settings])

    def refit(
        self, x: np.ndarray, from_data: np.ndarray, *rest: np.ndarray
    ) -> tuple[Settings, np.ndarray]:
        """The settings that suit some draws, and w under them. The draws are on the last axis."""
        # The ratio of spreads is exact for a normal likelihood, whatever the draws.
        precision = from_data.std(-1, keepdims=True) / x.std(-1, keepdims=True)
        settings = Settings(
            np.ones(1), precision, *[a.mean(-1, keepdims=True) for a in (from_data, x)]
        )
        return settings, self._whitening(x, *rest, *settings)[0]


class Bounded(Effect):
    """An effect with a bounded support, whose free coordinate has a location and a scale only roughly.

    They serve all the same, since e then gets the exact density that follows from the prior.
    """

    def prior(self, standardised: Node) -> Factor:
        value, log_jacobian = self._transform.constrain(self.location + self.scale * standardised)
        own = Factor(self.unknown.name, self.unknown.prior, value).total()
        stretch = mw.sum(mw.broadcast_to(mw.log(self.scale), value.shape))
        return Factor(self.unknown.name, None, own + log_jacobian + stretch, is_prior=True)


class CorrelatedVector(Effect):
    """A normal vector whose scale is a Cholesky factor, as in a Gaussian process.

    `_root` is the upper triangular U with U Uᵀ = I + sᵀ q s, which makes s U⁻ᵀ the Cholesky factor
    of x's conditional covariance.
    """

    def _colour(self) -> tuple[Node, Node, Node]:
        scale = self.scale
        total = scale.T @ (self.settings.precision[:, None] * scale) + np.eye(self.free.size)
        root = self._root = mw.flip(mw.cholesky(mw.flip(total)))
        self._centre = mw.solve_triangular(root, self._pull(self.location) @ scale)
        e = mw.solve_triangular(root, self._centre + self.free, trans=1)
        return e, self.location + scale @ e, -mw.sum(mw.log(mw.diagonal(root)))

    def _standardise(self, x: Node) -> Node:
        return mw.solve_triangular(self.scale, x - self.location, lower=True)

    def _whiten(self, x: Node, standardised: Node) -> Node:
        return standardised @ self._root - self._centre


class CorrelatedRows(Effect):
    """Short normal rows that share a Cholesky factor, such as each group's intercept and slopes.

    Each column is a plain effect, whose location depends on the columns before it.
    """

    def _colour(self) -> tuple[Node, Node, Node]:
        location, factor = mw.broadcast_to(self.location, self.free.shape), self.scale
        es: list[Node] = []
        xs, log_jacobian = [], constant(0.0)
        for j in range(factor.shape[0]):
            start = sum((factor[j, k] * e for k, e in enumerate(es)), location[:, j])
            precision, slope, anchor = (setting[:, j] for setting in self.settings[1:])
            centre, root = _conditional(
                factor[j, j], precision, slope + precision * (anchor - start)
            )
            es.append(root * (centre + self.free[:, j]))
            xs.append(start + factor[j, j] * es[-1])
            log_jacobian = log_jacobian + mw.log(root)
        return mw.stack(es, 1), mw.stack(xs, 1), mw.sum(log_jacobian)

    def _standardise(self, x: Node) -> Node:
        return mw.solve_triangular(self.scale, (x - self.location).T, lower=True).T

    def _whiten(self, x: Node, standardised: Node) -> Node:
        scale = mw.diagonal(self.scale)
        centre, root = _conditional(
            scale, self.settings.precision, self._pull(x - scale * standardised)
        )
        return standardised / root - centre


def _delayed(x: Node) -> Node:
    return mw.concatenate([np.zeros(1), x[:-1]])


class Walk(Effect):
    """A normal random walk, with a location and a scale for each step.

    A backward pass gathers the precision and the slope that all later data put on each value, and
    each step is then a plain effect. The passes work in distances from the anchors.
    """

    def _colour(self) -> tuple[Node, Node, Node]:
        _, precision, slope, anchor = self.settings
        scale, drift = self.scale, self.location + _delayed(anchor) - anchor

        def gather(later: Any, step: Any) -> tuple[Node, Node]:
            own_precision, own_slope, variance, next_drift = step
            passed = 1.0 / (1.0 + later[0] * variance)
            return own_precision + passed * later[0], own_slope + passed * (
                later[1] - later[0] * next_drift
            )

        steps = (
            precision[::-1],
            slope[::-1],
            *[_delayed(x[::-1]) for x in (mw.square(scale), drift)],
        )
        self._precision, self._slope = (x[::-1] for x in scan(gather, (0.0, 0.0), steps))
        centre, root = _conditional(scale, self._precision, self._slope - self._precision * drift)
        moves = (mw.square(root), drift + scale * root * (centre + self.free))
        distance = scan(lambda before, move: move[0] * before + move[1], 0.0, moves)
        e = root * (centre - root * scale * self._precision * _delayed(distance) + self.free)
        return e, anchor + distance, mw.sum(mw.log(root))

    def _standardise(self, x: Node) -> Node:
        return (x - _delayed(x) - self.location) / self.scale

    def _whiten(self, x: Node, standardised: Node) -> Node:
        start = _delayed(x) + self.location - self.settings.anchor
        centre, root = _conditional(
            self.scale, self._precision, self._slope - self._precision * start
        )
        return standardised / root - centre
