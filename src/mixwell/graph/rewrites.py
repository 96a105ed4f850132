"""Rules that are tried as each node is made, and so always before differentiation.

A rule gives a better node or None. None may turn NaN or an infinity into a number that would be
accepted: rejection depends on them. So there is no `x * 0` and no `x / x`.
"""

import math
from typing import Any

import numpy as np

from mixwell.graph import elementwise as ew
from mixwell.graph.bounds import bounds
from mixwell.graph.indexing import GATHER
from mixwell.graph.linalg import MATVEC
from mixwell.graph.node import OPS, Node, Op, Rule, as_lengths, rewrite
from mixwell.graph.reductions import CUMSUM, LOGSUMEXP, MAX, SUM, sum
from mixwell.graph.shapes import (
    BROADCAST,
    CONCATENATE,
    RESHAPE,
    SLICE,
    TRANSPOSE,
    broadcast_to,
    ranges,
    reshape,
    squeeze,
)


def _is_number(node: Node) -> bool:
    return node.value is not None and not node.lengths


def _deferring(op: Op) -> Rule:
    """Compute on the small arrays, and broadcast the result."""

    def defer_broadcasting(*args: Node) -> Node | None:
        if not any([arg.op is BROADCAST for arg in args]):
            return None
        small = op(*[arg.args[0] if arg.op is BROADCAST else arg for arg in args])
        return broadcast_to(small, op.shape(args, ()))

    return defer_broadcasting


for _op in OPS.values():
    if _op.elementwise:
        _op.rules.append(_deferring(_op))


# Stability.


@rewrite(ew.log)
def log_of_exponential(x: Node) -> Node | None:
    """exp and sigmoid underflow long before their logarithms do."""
    if x.op is ew.exp:
        return ew.astype(x.args[0], float)
    if x.op is ew.sigmoid:
        return -ew.softplus(-x.args[0])
    if x.op in (ew.multiply, ew.divide) and any(arg.op is ew.exp for arg in x.args):
        return (ew.add if x.op is ew.multiply else ew.subtract)(*map(ew.log, x.args))
    if x.op is ew.sqrt:
        return 0.5 * ew.log(x.args[0])
    if x.op is SUM and x.args[0].op is ew.exp:
        return LOGSUMEXP(x.args[0].args[0], attrs=x.attrs)
    if x.op is ew.add and all(arg.op is ew.exp for arg in x.args):
        return ew.logaddexp(*[arg.args[0] for arg in x.args])
    return None


@rewrite(ew.log)
def log_through_rearrangement(x: Node) -> Node | None:
    """Reach an exponential behind an index, as in `log(sigma[group])`."""
    source = x
    while source.op in (GATHER, SLICE, RESHAPE, TRANSPOSE):
        source = source.args[0]
    if source is x or source.op not in (ew.exp, ew.sigmoid):
        return None
    return x.op(ew.log(x.args[0]), *x.args[1:], attrs=x.attrs)


@rewrite(ew.log)
def log_near_one(x: Node) -> Node | None:
    """1 + x forgets a small x."""
    if x.op is ew.add:
        for one, small in (x.args, x.args[::-1]):
            if one.equals(1):
                return ew.log1p(small)
    if x.op is ew.subtract and x.args[0].equals(1):
        return ew.log1p(-x.args[1])
    return None


@rewrite(ew.log1p)
def log1p_of_exponential(x: Node) -> Node | None:
    if x.op is ew.exp:
        return ew.softplus(x.args[0])
    if x.op is ew.negative and x.args[0].op is ew.sigmoid:
        return -ew.softplus(x.args[0].args[0])
    return None


@rewrite(ew.subtract)
def complement(a: Node, b: Node) -> Node | None:
    """1 - sigmoid(x) and exp(x) - 1 cancel."""
    if a.equals(1) and b.op is ew.sigmoid:
        return ew.sigmoid(-b.args[0])
    if a.equals(1) and b.op is ew.exp:
        return -ew.expm1(b.args[0])
    if b.equals(1) and a.op is ew.exp:
        return ew.expm1(a.args[0])
    return None


@rewrite(ew.divide)
def spelt_out_sigmoid(a: Node, b: Node) -> Node | None:
    """1 / (1 + exp(-x)) and exp(x) / (1 + exp(x)) overflow."""
    if b.op is ew.add:
        for one, power in (b.args, b.args[::-1]):
            if one.equals(1) and power.op is ew.exp:
                if a.equals(1):
                    return ew.sigmoid(-power.args[0])
                if a is power:
                    return ew.sigmoid(power.args[0])
    return None


# Less work.


@rewrite(ew.add)
def add_identity(a: Node, b: Node) -> Node | None:
    if a.equals(0):
        return b
    if b.equals(0):
        return a
    if b.op is ew.negative:
        return a - b.args[0]
    return b - a.args[0] if a.op is ew.negative else None


@rewrite(ew.subtract)
def subtract_identity(a: Node, b: Node) -> Node | None:
    if b.equals(0):
        return a
    if a.equals(0):
        return -b
    return a + b.args[0] if b.op is ew.negative else None


@rewrite(ew.negative)
def double_negative(x: Node) -> Node | None:
    return x.args[0] if x.op is ew.negative else None


@rewrite(ew.multiply)
def multiply_identity(a: Node, b: Node) -> Node | None:
    """Also moves signs outwards, where additions absorb them."""
    if a is b:
        return ew.square(a)
    for factor, other in ((a, b), (b, a)):
        if factor.equals(1):
            return other
        if factor.equals(-1):
            return -other
        if factor.op is ew.negative:
            return factor.args[0] * -other if other.value is not None else -(factor.args[0] * other)
    return None


@rewrite(ew.divide)
def divide_identity(a: Node, b: Node) -> Node | None:
    return a if b.equals(1) else None


@rewrite(ew.power)
def simple_power(base: Node, exponent: Node) -> Node | None:
    """A general power costs a logarithm and an exponential."""
    if base.value is not None and exponent.value is not None:
        return None
    base = ew.astype(base, float)
    if _is_number(exponent):
        n = float(exponent.value)  # type: ignore[arg-type]
        if n == 0:
            return broadcast_to(1.0, base.shape)
        if n in (-0.5, -1, -2, -3, -4):
            return 1.0 / base**-n
        if n in (0.5, 1):
            return base if n == 1 else ew.sqrt(base)
        if n in (2, 3, 4, 5, 6):
            return ew.square(base ** (n // 2)) * (base if n % 2 else 1.0)
    # A whole power of a constant, such as 2**k, has to stay exact.
    is_positive = base.value is not None and bounds(base)[0] > 0 and exponent.kind == "float"
    if base.op is ew.exp or is_positive:
        return ew.exp(ew.weighted(exponent, ew.log(base)))
    return None


@rewrite(ew.weighted)
def known_weights(weight: Node, x: Node) -> Node | None:
    if weight.value is not None and not weight.value.any():
        return broadcast_to(0.0, ew.weighted.shape([weight, x], ()))
    if weight.value is not None and (weight.value == 1).all():
        return broadcast_to(ew.astype(x, float), ew.weighted.shape([weight, x], ()))
    if weight.value is not None and weight.value.all():
        return ew.astype(weight, float) * x
    return None


@rewrite(ew.where)
def known_condition(test: Node, a: Node, b: Node) -> Node | None:
    if test.value is None or (test.value.any() and not test.value.all()):
        return None
    chosen = ew.astype(a if test.value.any() else b, ew.common_kind([a, b]))
    return broadcast_to(chosen, ew.where.shape([test, a, b], ()))


@rewrite(ew.logical_and)
def always_true(a: Node, b: Node) -> Node | None:
    return b if a.equals(1) else a if b.equals(1) else None


@rewrite(BROADCAST)
def needless_broadcast(x: Node, *shape: Node) -> Node | None:
    if x.lengths == as_lengths(shape):
        return x
    return BROADCAST(x.args[0], *shape) if x.op is BROADCAST else None


@rewrite(RESHAPE)
def needless_reshape(x: Node, *shape: Node) -> Node | None:
    lengths = RESHAPE.shape([x, *shape], ())
    if x.lengths == lengths:
        return x
    if x.op is BROADCAST and x.args[0].size == 1:
        return broadcast_to(reshape(x.args[0], ()), lengths)
    return RESHAPE(x.args[0], *shape) if x.op is RESHAPE else None


@rewrite(TRANSPOSE)
def needless_transpose(x: Node, *axes: int) -> Node | None:
    if axes == tuple(range(x.ndim)):
        return x
    if x.op is TRANSPOSE:
        return TRANSPOSE(x.args[0], attrs=tuple(x.attrs[axis] for axis in axes))
    return None


@rewrite(SLICE)
def needless_slice(x: Node, *spans: Any) -> Node | None:
    selected = ranges(spans, x.lengths)
    if selected == [range(n) for n in x.lengths]:
        return x
    if x.op is BROADCAST and x.args[0].size == 1:
        return broadcast_to(reshape(x.args[0], ()), [len(r) for r in selected])
    if x.op is CONCATENATE and len(x.args) <= 32:
        (axis,), start = x.attrs, 0
        others_whole = all(r == range(x.lengths[a]) for a, r in enumerate(selected) if a != axis)
        for part in x.args:
            if others_whole and selected[axis] == range(start, start + part.lengths[axis]):
                return part
            start += part.lengths[axis]
    return None


@rewrite(CONCATENATE)
def single_part(*parts_and_axis: Any) -> Node | None:
    parts = [part for part in parts_and_axis[:-1] if part.size]
    return parts[0] if len(parts) == 1 else None


@rewrite(SUM, MAX, LOGSUMEXP)
def reduction_of_single_elements(x: Node, *axes: int) -> Node | None:
    return squeeze(x, axes) if all(x.lengths[axis] == 1 for axis in axes) else None


@rewrite(CUMSUM)
def cumsum_of_one(x: Node, axis: int) -> Node | None:
    return x if x.lengths[axis] == 1 else None


@rewrite(SUM)
def sum_of_copies(x: Node, *axes: int) -> Node | None:
    if x.op is not BROADCAST:
        return None
    source = x.args[0]
    source = reshape(source, (1,) * (x.ndim - source.ndim) + source.lengths)
    copies = math.prod(x.lengths[axis] for axis in axes if source.lengths[axis] == 1)
    return broadcast_to(sum(source, axes) * copies, SUM.shape([x], axes))


@rewrite(SUM)
def factor_out_of_sum(x: Node, *axes: int) -> Node | None:
    """A sign or a fixed number is applied once, not to every term."""
    if x.op is ew.negative:
        return -sum(x.args[0], axes)
    if x.op is ew.multiply:
        for factor, other in (x.args, x.args[::-1]):
            if _is_number(factor) and 0 < abs(factor.value) < np.inf:  # type: ignore[arg-type]
                return factor * sum(other, axes)
    return None


@rewrite(MATVEC)
def transposed_matrix(matrix: Node, vector: Node, axis: int) -> Node | None:
    if matrix.op is TRANSPOSE:
        return MATVEC(matrix.args[0], vector, attrs=(1 - axis,))
    return None
