"""The operation that calls a user's own function, of which the graph knows only the shapes."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph import elementwise as ew
from mixwell.graph import reductions
from mixwell.graph.interpret import placeholders
from mixwell.graph.node import Node, Op, Shape, ancestors, as_node, constant
from mixwell.graph.shapes import ravel, reshape

# Batches shorter than this aren't worth finding out whether a function is vectorised.
_WORTH_PROBING = 32


@dataclass(eq=False)
class Callee:
    """A function of arrays. It returns a value shaped `shape`, or its derivatives, or both.

    The derivatives are with respect to the arguments numbered in `varying`. A node holds all that
    the function returns, one part after another in a vector.
    """

    function: Callable[..., Any]
    shape: Shape
    varying: tuple[int, ...]
    # The arguments that differ from point to point: those, and the discrete ones.
    unknown: tuple[int, ...]
    # The user's function for the derivatives, if that is a separate one.
    grad: Callable[..., Any] | None = None
    gives_value: bool = True
    gives_slopes: bool = False
    # Whether it takes many points on a leading axis: None if not known, True if it always should.
    vectorized: bool | None = None
    has_run: bool = False
    # The instructions in a call, if it is compiled code of our own: that returns the node's vector
    # as it is, and spends its time without the GIL.
    work: float | None = None

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @cached_property
    def derivative(self) -> Callee:
        slopes = {"grad": None, "gives_value": False, "gives_slopes": True, "has_run": False}
        if self.grad is None:
            return _Differences(**vars(replace(self, **slopes)))  # type: ignore[arg-type]
        return replace(self, function=self.grad, **slopes)  # type: ignore[arg-type]

    def shapes(self, args: Sequence[Node]) -> list[Shape]:
        slopes = [self.shape + args[i].lengths for i in self.varying]
        return [self.shape] * self.gives_value + slopes * self.gives_slopes

    def _flat(self, result: Any, shapes: Sequence[Shape], lead: Shape) -> np.ndarray:
        parts = [result]
        if len(shapes) > 1 and isinstance(result, tuple | list | np.ndarray):
            nested = self.gives_value and len(result) == 2 < len(shapes)
            parts = [result[0], *result[1]] if nested else list(result)
        if len(parts) != len(shapes):
            raise ModelError(
                f"{self.name} must return {len(shapes)} results, shaped {shapes}; got {result!r}"
            )
        flat = []
        for part, shape in zip(parts, shapes, strict=True):
            array, wanted = np.asarray(part), lead + shape
            if array.dtype.kind not in "fiub":
                raise TypeError(f"{self.name} must return real numbers, but returned {part!r}")
            if [n for n in array.shape if n != 1] != [n for n in wanted if n != 1]:
                what = f"an array shaped {wanted}" if wanted else "one number"
                raise ModelError(f"{self.name} must return {what}, but gave shape {array.shape}")
            flat.append(array.reshape(*lead, -1))
        return np.concatenate(flat, -1, dtype=float)

    def at_one_point(self, args: Sequence[Node]) -> Callable[..., Any]:
        """The function from the arguments' values to the node's vector, or to its only number."""
        function, shapes = self.function, self.shapes(args)
        if self.work is not None:
            return function
        only = shapes[0] if len(shapes) == 1 and len(shapes[0]) < 2 else None

        def checked(*values: Any) -> Any:
            if not self.has_run:
                return self._first_call(args, values)
            if not self.vectorized:
                result = function(*values)
                if only == () and isinstance(result, float):
                    return result
                lead: Shape = ()
            elif len(values) == 1 and self.unknown:
                result, lead = function(values[0][None]), (1,)
            else:
                return self._together(args, [np.asarray(x)[None] for x in values])[0]
            plain = only is not None and type(result) is np.ndarray and result.dtype == float
            if not (plain and result.shape == lead + only):  # type: ignore[operator]
                result = self._flat(result, shapes, lead)
            return result[0] if lead else result

        return checked

    def _first_call(self, args: Sequence[Node], values: Sequence[Any]) -> Any:
        """A function may refuse a single point because it is written for many."""
        self.has_run, function = True, self.at_one_point(args)
        try:
            return function(*values)
        except (IndexError, TypeError, ValueError):
            if self.vectorized is None:
                twice = [np.stack([x, x]) for x in values]
                with suppress(Exception):
                    result, self.vectorized = self._together(args, twice)[0], True
                    return result
            self.has_run = False
            raise

    def _together(self, args: Sequence[Node], arrays: Sequence[np.ndarray]) -> np.ndarray:
        """One call for all points. Constant arguments are passed as they are, without that axis."""
        count = max(map(len, arrays))
        given = [
            np.broadcast_to(x, (count, *x.shape[1:])).astype(arg.dtype)
            if i in self.unknown
            else x[0].astype(arg.dtype)
            for i, (arg, x) in enumerate(zip(args, arrays, strict=True))
        ]
        return self._flat(self.function(*given), self.shapes(args), (count,))

    def _in_turn(self, args: Sequence[Node], arrays: Sequence[np.ndarray]) -> np.ndarray:
        count, function = max(map(len, arrays)), self.at_one_point(args)
        columns = [
            np.broadcast_to(x, (count, *x.shape[1:])).astype(arg.dtype, order="C")
            if len(x) > 1
            else [x.astype(arg.dtype)[0]] * count
            for arg, x in zip(args, arrays, strict=True)
        ]
        results = np.empty((count, sum(map(math.prod, self.shapes(args)))))
        for row, values in enumerate(zip(*columns, strict=True)):
            results[row] = function(*values)
        return results

    def _if_vectorized(
        self, args: Sequence[Node], arrays: Sequence[np.ndarray]
    ) -> np.ndarray | None:
        """The result of one call, if that agrees with separate calls at a spread of the points."""
        count, lengths = max(map(len, arrays)), {n for arg in args for n in arg.lengths}
        rows = np.linspace(
            0, count - 1, next(n for n in range(7, 99) if n not in lengths), dtype=int
        )
        few = [x[rows] if len(x) > 1 else x for x in arrays]
        expected = self._in_turn(args, few)
        try:
            with warnings.catch_warnings(action="ignore"):
                if np.allclose(self._together(args, few), expected, 1e-9, 0, equal_nan=True):
                    results = self._together(args, arrays)
                    if np.allclose(results[rows], expected, 1e-9, 0, equal_nan=True):
                        return results
        except Exception:
            # If the function is at fault, it raises again when it is given one point.
            pass
        return None

    def at_points(self, args: Sequence[Node], arrays: Sequence[np.ndarray]) -> np.ndarray:
        """A row for each point. The arrays have the points on axis 0, or one that all share."""
        if self.vectorized:
            return self._together(args, arrays)
        if self.vectorized is None and max(map(len, arrays)) >= _WORTH_PROBING:
            if (results := self._if_vectorized(args, arrays)) is not None:
                return results
            self.vectorized = self.vectorized or False
        return self._in_turn(args, arrays)


class _Differences(Callee):
    """Derivatives by central differences, or one-sided ones at the edge of the support."""

    @cached_property
    def _values(self) -> Callee:
        return Callee(
            self.function, self.shape, self.varying, self.unknown, vectorized=self.vectorized
        )

    def at_one_point(self, args: Sequence[Node]) -> Callable[..., Any]:
        def slopes(*values: Any) -> np.ndarray:
            parts, point = [], [np.asarray(x, float)[None] for x in values]
            for i in self.varying:
                x, shape = point[i].ravel(), point[i].shape[1:]
                step = (x + 6e-6 * np.maximum(np.abs(x), 0.01)) - x
                moved = np.concatenate([x + np.diag(step), x - np.diag(step), [x]])
                trial = [*point[:i], moved.reshape(-1, *shape), *point[i + 1 :]]
                up, down, middle = np.split(self._values.at_points(args, trial), [x.size, -1])
                rises = np.stack([up - middle, middle - down])
                usable = np.isfinite(rises)
                parts.append((rises.sum(0, where=usable) / usable.sum(0)).T / step)
            return np.concatenate(parts, axis=None)

        return slopes

    def at_points(self, args: Sequence[Node], arrays: Sequence[np.ndarray]) -> np.ndarray:
        return self._in_turn(args, arrays)


def _value(node: Node, enabled: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
    count = max(x.shape[-1] for x in (enabled, *arrays))
    result = np.full((count, *node.lengths), np.nan)
    if (rows := np.broadcast_to(enabled != 0, count)).any():
        rows = slice(None) if rows.all() else rows  # type: ignore[assignment]
        points = [np.moveaxis(x, -1, 0) for x in arrays]
        points = [x[rows] if len(x) > 1 else x for x in points]
        result[rows] = node.attrs[0].at_points(node.args[1:], points)
    return result.T


def _pullback(node: Node, g: Node, _: Sequence[bool]) -> list[Node | None]:
    (callee,), (enabled, *args) = node.attrs, node.args
    if not callee.gives_value:
        raise ModelError(f"{callee.name} has no second derivative")
    size = math.prod(callee.shape)
    if callee.gives_slopes:
        slopes = node[size:]
    else:
        # A gradient is never asked for outside the support.
        inside = enabled & reductions.all(ew.isfinite(node))
        slopes = CALL(inside, *args, attrs=(callee.derivative,))
    adjoints: list[Node | None] = [None] * len(node.args)
    start = 0
    for i in callee.varying:
        jacobian = reshape(slopes[start : start + size * args[i].size], (size, -1))
        weights = reshape(g[:size], (size, 1))
        terms = ew.where(ew.equal(weights, 0.0), 0.0, weights * jacobian)
        adjoints[1 + i] = reshape(reductions.sum(terms, 0), args[i].shape)
        start += jacobian.size
    return adjoints


# Its first argument says whether to make the call. If not, the result is NaN.
CALL = Op(
    "call",
    lambda args, attrs: (sum(map(math.prod, attrs[0].shapes(args[1:]))),),
    _value,
    _pullback,
    discards=True,
)


def call(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    shape: Shape = (),
    grad: Callable[..., Any] | bool | None = None,
    vectorized: bool | None = None,
    only_if: Iterable[Node] = (),
) -> Node:
    """`function(*arguments)`; or NaN, with no call, unless they are finite and `only_if` holds."""
    args = [as_node(argument) for argument in arguments]
    unknown = tuple(i for i, arg in enumerate(args) if placeholders([arg]))
    varying = tuple(i for i in unknown if args[i].kind == "float")
    enabled = constant(True)
    for test in [*only_if, *[ew.isfinite(args[i]) for i in varying]]:
        enabled = enabled & reductions.all(ravel(test))
    separate = grad if callable(grad) else None
    callee = Callee(function, shape, varying, unknown, separate, True, grad is True, vectorized)
    return reshape(CALL(enabled, *args, attrs=(callee,))[: math.prod(shape)], shape)


def without_gradient(outputs: Iterable[Node]) -> list[Node]:
    """The leaves that reach the outputs through a function whose gradient the user didn't give."""
    blind: list[Node] = []
    for node in ancestors(outputs):
        inner = [node]
        if node.op.name == "scan":
            inner = ancestors([*node.attrs[0].updates, *node.attrs[0].outputs])
        callees = [x.attrs[0] for x in inner if x.op is CALL]
        if any(c.varying and c.grad is None and not c.gives_slopes for c in callees):
            blind += node.args
    return placeholders(blind)
