"""Maps from unconstrained coordinates, where samplers move, onto a variable's support."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.errors import ModelError
from mixwell.graph import Node, Shape, as_node, constant
from mixwell.graph.shapes import as_axes
from mixwell.graph.triangles import (
    cholesky_factor,
    pack_triangle,
    packed_diagonal,
    triangle_side,
    unpack_triangle,
)

__all__ = [
    "Chain",
    "CholeskyCorrTransform",
    "CholeskyCovPacked",
    "Interval",
    "Ordered",
    "Transform",
    "ZeroSumTransform",
    "circular",
    "log",
    "log_exp_m1",
    "logodds",
    "ordered",
    "simplex",
    "sum_to_1",
]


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


class Softplus(Transform):
    """Onto the positive numbers, and close to the identity for large ones."""

    def constrain(self, free: Node) -> tuple[Node, Node]:
        return mw.softplus(free), -mw.sum(mw.softplus(-free))

    def unconstrain(self, value: Node) -> Node:
        return value + mw.log1mexp(-value)

    def reaches(self, value: Node) -> Node:
        return value >= 0


class Circular(Transform):
    """Winds the line onto the angles from -π to π, so that a chain passes freely between the two."""

    def constrain(self, free: Node) -> tuple[Node, Node]:
        return free - 2 * np.pi * mw.rint(free / (2 * np.pi)), constant(0.0)

    def reaches(self, value: Node) -> Node:
        return abs(value) <= np.pi


@dataclass(frozen=True, eq=False)
class Ordered(Transform):
    """Onto vectors that are sorted along the last axis: the least element, then log gaps."""

    positive: bool = False
    ascending: bool = True

    def _rising(self, value: Node) -> Node:
        return value if self.ascending else value[..., ::-1]

    def constrain(self, free: Node) -> tuple[Node, Node]:
        if self.positive:
            return self._rising(mw.cumsum(mw.exp(free), -1)), mw.sum(free)
        first, log_gaps = free[..., :1], free[..., 1:]
        rest = first + mw.cumsum(mw.exp(log_gaps), -1)
        return self._rising(mw.concatenate([first, rest], -1)), mw.sum(log_gaps)

    def unconstrain(self, value: Node) -> Node:
        value = self._rising(value)
        first = mw.log(value[..., :1]) if self.positive else value[..., :1]
        return mw.concatenate([first, mw.log(mw.diff(value))], -1)

    def reaches(self, value: Node) -> Node:
        is_sorted = mw.all(mw.diff(self._rising(value)) >= 0, -1, keepdims=True)
        return is_sorted & (value >= 0) if self.positive else is_sorted

    def free_shape(self, shape: Shape) -> Shape:
        return _vectors(shape, "ordered")


@dataclass(frozen=True, eq=False)
class ZeroSumTransform(Transform):
    """Onto arrays that sum to zero along each of some axes, by a reflection.

    That keeps lengths and treats every element alike, at a cost that is linear in their number.
    """

    zerosum_axes: Sequence[int]

    def constrain(self, free: Node) -> tuple[Node, Node]:
        for axis in self.zerosum_axes:
            n, total = free.shape[axis] + 1, mw.sum(free, axis, keepdims=True)
            free = mw.concatenate([free - total / (n + n**0.5), -total / n**0.5], axis)
        return free, constant(0.0)

    def unconstrain(self, value: Node) -> Node:
        for axis in self.zerosum_axes:
            value = mw.swapaxes(value, axis, -1)
            value = value[..., :-1] - value[..., -1:] / (1 + value.shape[-1] ** 0.5)
            value = mw.swapaxes(value, axis, -1)
        return value

    def reaches(self, value: Node) -> Node:
        reached = constant(True)
        for axis in self.zerosum_axes:
            total, size = (mw.sum(x, axis, keepdims=True) for x in (value, abs(value)))
            reached = reached & (abs(total) <= 1e-6 * size + 1e-12)
        return reached

    def free_shape(self, shape: Shape) -> Shape:
        axes = as_axes(self.zerosum_axes, len(shape))
        return tuple(n - (axis in axes) for axis, n in enumerate(shape))


class Simplex(Transform):
    """Onto positive vectors that sum to one, through isometric log ratios (Egozcue et al. 2003)."""

    _ratios = ZeroSumTransform([-1])

    def constrain(self, free: Node) -> tuple[Node, Node]:
        n = free.shape[-1] + 1
        logs = mw.log_softmax(self._ratios.constrain(free)[0], -1)
        return mw.exp(logs), mw.sum(logs) + 0.5 * np.log(n) * (logs.size // n)

    def unconstrain(self, value: Node) -> Node:
        logs = mw.log(value)
        return self._ratios.unconstrain(logs - mw.mean(logs, -1, keepdims=True))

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
        return pack_triangle(mw.where(np.eye(n), mw.log(factor), factor))

    def reaches(self, value: Node) -> Node:
        return mw.isfinite(mw.cholesky(value))

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], shape[-1] * (shape[-1] + 1) // 2)


@dataclass(frozen=True, eq=False)
class CholeskyCorrTransform(Transform):
    """Onto Cholesky factors of n × n correlation matrices, from the arctanh of partial correlations."""

    n: int

    def constrain(self, free: Node) -> tuple[Node, Node]:
        below = np.tri(self.n, k=-1)
        angles = mw.where(below, unpack_triangle(free, self.n, -1), 0.0)
        log_sech = angles + (np.log(2) - mw.softplus(2.0 * angles))
        # The logarithm of the length that is left of each row, ahead of each column.
        log_rest = log_sech @ below.T
        factor = mw.exp(log_rest) * mw.where(np.eye(self.n), 1.0, mw.tanh(angles))
        return factor, mw.sum(mw.where(below, 2.0 * log_sech + log_rest, 0.0))

    def unconstrain(self, value: Node) -> Node:
        after = mw.sqrt(mw.square(value) @ np.tri(self.n, k=-1))
        return pack_triangle(mw.arcsinh(value / after), -1)

    def reaches(self, value: Node) -> Node:
        has_unit_rows = abs(mw.sum(mw.square(value), -1, keepdims=True) - 1) <= 1e-6
        is_factor = mw.where(
            np.eye(self.n), value > 0, mw.eq(value, 0) | np.tri(self.n, dtype=bool)
        )
        return has_unit_rows & is_factor

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], self.n * (self.n - 1) // 2)


def split_scales(packed: Node, n: int) -> tuple[Node, Node]:
    """The standard deviations and the correlations' factor, from a covariance's packed factor."""
    factor = mw.expand_packed_triangular(n, packed)
    scales = mw.sqrt(mw.sum(mw.square(factor), -1))
    return scales, factor / scales[..., None]


@dataclass(frozen=True, eq=False)
class CholeskyCovPacked(Transform):
    """Onto packed Cholesky factors, from the standard deviations and the correlations apart.

    Those are far less dependent on each other than the factor's own elements are.
    """

    n: int
    scales: Transform = Interval(0.0)

    def constrain(self, free: Node) -> tuple[Node, Node]:
        scales, of_scales = self.scales.constrain(free[..., : self.n])
        correlations, of_correlations = CholeskyCorrTransform(self.n).constrain(free[..., self.n :])
        of_product = np.arange(self.n) * mw.log(scales) - mw.log(mw.diagonal(correlations))
        factor = pack_triangle(scales[..., None] * correlations)
        return factor, of_scales + of_correlations + mw.sum(of_product)

    def unconstrain(self, value: Node) -> Node:
        scales, correlations = split_scales(value, self.n)
        angles = CholeskyCorrTransform(self.n).unconstrain(correlations)
        return mw.concatenate([self.scales.unconstrain(scales), angles], -1)

    def reaches(self, value: Node) -> Node:
        is_positive = value[..., packed_diagonal(self.n)] > 0
        allowed = self.scales.reaches(split_scales(value, self.n)[0])
        return mw.all(is_positive & allowed, -1, keepdims=True)

    def map(self, rebuild: Callable[[Node], Node]) -> Transform:
        return replace(self, scales=self.scales.map(rebuild))


@dataclass(frozen=True, eq=False)
class Remainder(Transform):
    """Onto counts with a given total. The last takes what is left, so the others can move singly."""

    total: Node

    def constrain(self, free: Node) -> tuple[Node, Node]:
        last = self.total[..., None] - mw.sum(free, -1, keepdims=True)
        return mw.concatenate([free, last.astype(free.dtype)], -1), constant(0.0)

    def unconstrain(self, value: Node) -> Node:
        return value[..., :-1]

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] - 1)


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
sum_to_1 = simplex
log_exp_m1 = Softplus()
circular = Circular()
positive_definite = PositiveDefinite()
