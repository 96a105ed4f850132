"""Python's operators and NumPy's protocols on expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

if TYPE_CHECKING:
    from mixwell.graph.node import Node


def _forward(name: str) -> Callable[..., Node]:
    return lambda *args, **kwargs: Operators.functions[name](*args, **kwargs)


def _reflected(name: str) -> Callable[..., Node]:
    return lambda self, other: Operators.functions[name](other, self)


class Operators:
    """Sends each operator to the graph function that has NumPy's name for it."""

    __slots__ = ()
    # Filled by the package, since the functions are themselves written with these operators.
    functions: ClassVar[dict[str, Callable[..., Any]]] = {}
    # Makes pandas hand `series * node` over to the node.
    __pandas_priority__ = 5000

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _forward("power"), _reflected("power")
    __matmul__, __rmatmul__ = _forward("matmul"), _reflected("matmul")
    __and__, __rand__ = _forward("logical_and"), _reflected("logical_and")
    __or__, __ror__ = _forward("logical_or"), _reflected("logical_or")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __neg__, __pos__ = _forward("negative"), _forward("as_node")
    __abs__, __invert__ = _forward("absolute"), _forward("logical_not")
    __getitem__ = _forward("index")

    sum, prod, mean = _forward("sum"), _forward("prod"), _forward("mean")
    var, std = _forward("var"), _forward("std")
    max, min = _forward("max"), _forward("min")
    all, any = _forward("all"), _forward("any")
    cumsum, cumprod = _forward("cumsum"), _forward("cumprod")
    dot, clip, astype = _forward("dot"), _forward("clip"), _forward("astype")
    flatten, ravel, squeeze = _forward("ravel"), _forward("ravel"), _forward("squeeze")
    swapaxes, diagonal, trace = _forward("swapaxes"), _forward("diagonal"), _forward("trace")
    argmax, argmin, argsort = _forward("argmax"), _forward("argmin"), _forward("argsort")
    repeat, take, dimshuffle = _forward("repeat"), _forward("take"), _forward("dimshuffle")
    exp, log, sqrt, round = _forward("exp"), _forward("log"), _forward("sqrt"), _forward("rint")
    set, inc, copy = _forward("set_subtensor"), _forward("inc_subtensor"), _forward("as_node")

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        return Comparison(self, other, True) if isinstance(other, _COMPARABLE) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return Comparison(self, other, False) if isinstance(other, _COMPARABLE) else NotImplemented

    @property
    def T(self) -> Node:  # noqa: N802
        return self.functions["transpose"](self)

    @property
    def mT(self) -> Node:  # noqa: N802
        return self.functions["swapaxes"](self, -1, -2)

    def reshape(self, *shape: Any) -> Node:
        return self.functions["reshape"](self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Node:
        return self.functions["transpose"](self, (axes[0] if len(axes) == 1 else axes) or None)

    def eval(self, inputs: Mapping[Any, Any] | None = None) -> np.ndarray:
        """The value as an array, given those of the variables that it depends on."""
        return self.functions["evaluate"]([+self], inputs or {})[0]

    def get_value(self) -> np.ndarray:
        """The contents of a `pm.Data` or `pm.shared` variable."""
        return self.eval()

    def set_value(self, value: Any) -> None:
        """Replace the contents of a `pm.Data` or `pm.shared` variable."""
        self.functions["set_value"](self, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Node:
        if method != "__call__" or "out" in kwargs:
            raise TypeError(
                "a model variable can't be stored into a NumPy array: write `a = a + variable` "
                "in place of `a += variable`, or use the functions of pm.math"
            )
        return self.__array_function__(ufunc, (), args, kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Node:
        if function.__name__ not in self.functions:
            raise TypeError(f"{function.__name__} doesn't work on model variables: see pm.math")
        return self.functions[function.__name__](*args, **kwargs)

    def __bool__(self) -> bool:
        raise TypeError(
            "a model variable has no value while the model is being built, so `if`, `and`, `or`, "
            "`min` and `max` can't test it: use pm.math.where(condition, a, b), `&`, `|` "
            "or pm.math.maximum"
        )

    def __index__(self) -> int:
        raise TypeError(
            "a model variable has no value while the model is being built, so it can't be a "
            "Python number: use the functions of pm.math, and to index an array by it, "
            "pm.math.as_tensor(array)[variable]"
        )

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError(
            "a model variable can't become a NumPy array. Write pm.math.dot(table, variable) for "
            "`table @ variable`, pm.math.as_tensor(array)[variable] for `array[variable]`, and "
            "pm.math.stack([a, b]) for `np.array([a, b])`"
        )

    def __iter__(self: Any) -> Iterator[Node]:
        if self.resizable or not self.ndim:
            raise TypeError(f"can't loop over {self!r}: it has no fixed length. See pm.scan")
        return (self[i] for i in range(self.lengths[0]))


_COMPARABLE = (Operators, int, float, list, np.number)


class Comparison(Operators):
    """`a == b` or `a != b`, which compares elements wherever an expression is wanted.

    Python's containers ask for its truth instead, and learn whether the two are one node. Only
    `if discrete_variable == 1` is surely a mistake.
    """

    __slots__ = ("_equal", "_sides")

    def __init__(self, left: Any, right: Any, equal: bool) -> None:
        self._sides, self._equal = (left, right), equal

    def as_expression(self) -> Node:
        return self.functions["equal" if self._equal else "not_equal"](*self._sides)

    def __getattr__(self, name: str) -> Any:
        """The shape, and all else that an expression has."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.as_expression(), name)

    def __bool__(self) -> bool:
        left, right = self._sides
        is_state = not isinstance(right, Operators) and left.kind != "float"
        if is_state and self.functions["placeholders"]([+left]):
            return super().__bool__()
        return (left is right) == self._equal
