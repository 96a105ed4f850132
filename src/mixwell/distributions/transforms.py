"""Maps from unconstrained coordinates, where samplers move, onto a variable's support."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.errors import ModelError
from mixwell.graph import Node, Shape, as_node, constant
from mixwell.graph.triangles import cholesky_factor, packed_diagonal, triangle_side, unpack_triangle

__all__ = ["Chain", "Interval", "Transform", "log", "logodds", "ordered", "simplex"]


@dataclass(frozen=True, eq=False)
class Transform:
    """The identity, and the interface of the rest."""

    def constrain(self, free: Node) -> tuple[Node, Node]:
        """The value, and the logarithm of the map's Jacobian determinant."""
        return free, constant(0.0)

    def unconstrain(self, value: Node) -> Node:
        return value

    def reaches(self, value: Node) -> Node:
        """Whether the value lies in the map's range."""
        return constant(True)

    def free_shape(self, shape: Shape) -> Shape:
        return shape

    def map(self, rebuild: Callable[[Node], Node]) -> Transform:
        """This transform with the expressions that it holds rebuilt."""
        return self


@dataclass(frozen=True, eq=False)
class Interval(Transform):
    """Onto the numbers between two bounds, which may be variables, infinite or absent."""

    lower: Any = None
    upper: Any = None

    def _parts(self) -> tuple[Node, Node, Node, Node]:
        """Whether each bound exists, and the bounds with harmless numbers where they don't."""
        lower = as_node(-np.inf if self.lower is None else self.lower)
        upper = as_node(np.inf if self.upper is None else self.upper)
        below, above = (
            constant(True) if bound.value is None else mw.isfinite(bound)
            for bound in (lower, upper)
        )
        return below, above, mw.where(below, lower, 0.0), mw.where(above, upper, 0.0)

    def constrain(self, free: Node) -> tuple[Node, Node]:
        below, above, lower, upper = self._parts()
        value, log_slope = free, constant(0.0)
        if not (one_sided := mw.neq(below, above)).equals(0):
            value = mw.where(
                one_sided, mw.where(below, lower + mw.exp(free), upper - mw.exp(free)), value
            )
            log_slope = mw.where(one_sided, free, log_slope)
        if not (both := below & above).equals(0):
            width = upper - lower
            value = mw.where(both, lower + width * mw.sigmoid(free), value)
            log_slope = mw.where(
                both, mw.log(width) - mw.softplus(free) - mw.softplus(-free), log_slope
            )
        return value, mw.sum(mw.broadcast_to(log_slope, free.shape))

    def unconstrain(self, value: Node) -> Node:
        below, above, lower, upper = self._parts()
        rise, fall = mw.log(value - lower), mw.log(upper - value)
        return mw.where(below, mw.where(above, rise - fall, rise), mw.where(above, fall, value))

    def reaches(self, value: Node) -> Node:
        below, above, lower, upper = self._parts()
        return mw.where(below, value >= lower, True) & mw.where(above, value <= upper, True)

    def map(self, rebuild: Callable[[Node], Node]) -> Transform:
        lower, upper = (b if b is None else rebuild(as_node(b)) for b in (self.lower, self.upper))
        return replace(self, lower=lower, upper=upper)


class Ordered(Transform):
    """Onto vectors that increase along the last axis: the first element, then log gaps."""

    def constrain(self, free: Node) -> tuple[Node, Node]:
        first, log_gaps = free[..., :1], free[..., 1:]
        rest = first + mw.cumsum(mw.exp(log_gaps), -1)
        return mw.concatenate([first, rest], -1), mw.sum(log_gaps)

    def unconstrain(self, value: Node) -> Node:
        return mw.concatenate([value[..., :1], mw.log(mw.diff(value))], -1)

    def reaches(self, value: Node) -> Node:
        return mw.all(mw.diff(value) >= 0, -1, keepdims=True)

    def free_shape(self, shape: Shape) -> Shape:
        return _vectors(shape, "ordered")


class Simplex(Transform):
    """Onto positive vectors that sum to one, through isometric log ratios (Egozcue et al. 2003).

    A reflection takes the free coordinates to the plane where the log ratios sum to zero. So every
    component is treated alike, at a cost that is linear in their number.
    """

    def constrain(self, free: Node) -> tuple[Node, Node]:
        n = free.shape[-1] + 1
        total = mw.sum(free, -1, keepdims=True)
        ratios = mw.concatenate([free - total / (n + n**0.5), -total / n**0.5], -1)
        logs = mw.log_softmax(ratios, -1)
        return mw.exp(logs), mw.sum(logs) + 0.5 * np.log(n) * (logs.size // n)

    def unconstrain(self, value: Node) -> Node:
        logs = mw.log(value)
        ratios = logs - mw.mean(logs, -1, keepdims=True)
        return ratios[..., :-1] - ratios[..., -1:] / (1 + value.shape[-1] ** 0.5)

    def reaches(self, value: Node) -> Node:
        return (value >= 0) & (abs(mw.sum(value, -1, keepdims=True) - 1) <= 1e-6)

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], _vectors(shape, "simplex")[-1] - 1)


@dataclass(frozen=True, eq=False)
class Chain(Transform):
    """Several transforms, listed from the value's side towards the free coordinates."""

    transforms: list[Transform]

    def constrain(self, free: Node) -> tuple[Node, Node]:
        total = constant(0.0)
        for transform in reversed(self.transforms):
            free, log_jacobian = transform.constrain(free)
            total = total + log_jacobian
        return free, total

    def unconstrain(self, value: Node) -> Node:
        for transform in self.transforms:
            value = transform.unconstrain(value)
        return value

    def reaches(self, value: Node) -> Node:
        reached = constant(True)
        for transform in self.transforms:
            reached = reached & mw.all(transform.reaches(value))
            value = transform.unconstrain(value)
        return reached

    def free_shape(self, shape: Shape) -> Shape:
        for transform in self.transforms:
            shape = transform.free_shape(shape)
        return shape

    def map(self, rebuild: Callable[[Node], Node]) -> Transform:
        return Chain([transform.map(rebuild) for transform in self.transforms])


class PositiveDefinite(Transform):
    """Onto covariance matrices, from the rows of their Cholesky factor with its diagonal in logs."""

    def constrain(self, free: Node) -> tuple[Node, Node]:
        n = triangle_side(free.shape[-1])
        factor = cholesky_factor(unpack_triangle(free, n))
        log_diagonal = free[..., packed_diagonal(n)]
        return factor @ factor.mT, mw.sum(log_diagonal * np.arange(n + 1, 1, -1) + np.log(2))

    def unconstrain(self, value: Node) -> Node:
        factor, n = mw.cholesky(value), value.shape[-1]
        return mw.where(np.eye(n), mw.log(factor), factor)[(..., *np.tril_indices(n))]

    def reaches(self, value: Node) -> Node:
        return mw.isfinite(mw.cholesky(value))

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], shape[-1] * (shape[-1] + 1) // 2)


@dataclass(frozen=True, eq=False)
class Refusal(Transform):
    """For a variable that can be observed or drawn from its prior, but that no sampler can move."""

    reason: str

    def constrain(self, free: Node) -> tuple[Node, Node]:
        raise ModelError(f"{free.name!r} can't be an unknown of a sampler: {self.reason}")


def _vectors(shape: Shape, name: str) -> Shape:
    if not shape:
        raise ModelError(f"the {name} transform needs a vector, but the variable is a scalar")
    return shape


identity = Transform()
log = Interval(0.0)
logodds = Interval(0.0, 1.0)
ordered = Ordered()
simplex = Simplex()
positive_definite = PositiveDefinite()
