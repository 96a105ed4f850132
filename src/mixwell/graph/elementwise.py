"""Operations that act on each element, with NumPy's broadcasting.

A row gives the name, the value, and the adjoint of each argument as a function of the result's
adjoint `g`, the result `y` and the arguments.
"""

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph.node import Kind, Node, Op, Shape, as_node

Adjoint = Callable[..., Node] | None


def broadcast_shapes(*shapes: Shape) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        if not result:
            result = shape
        elif shape and shape != result:
            try:
                result = np.broadcast_shapes(result, shape)
            except ValueError:
                raise ModelError(f"shapes {result} and {shape} don't fit together") from None
    return result


def arithmetic_kind(args: Sequence[Node], _: Any = None) -> Kind:
    return "float" if any([arg.kind == "float" for arg in args]) else "int"


def common_kind(args: Sequence[Node], _: Any = None) -> Kind:
    return "bool" if all([arg.kind == "bool" for arg in args]) else arithmetic_kind(args)


def define(
    name: str,
    value: Callable[..., np.ndarray],
    *adjoints: Adjoint,
    kind: Kind | Callable[..., Kind] = "float",
    discards: bool = False,
) -> Op:
    """Add an element-wise operation to the table. One without adjoints is a NumPy ufunc."""

    def shape(args: Sequence[Node], _: Any) -> Shape:
        if len(args) != op.elementwise:
            raise TypeError(f"{name} takes the arguments ({arguments}), but got {len(args)}")
        return broadcast_shapes(*[arg.lengths for arg in args])

    def pullback(node: Node, g: Node, wanted: Sequence[bool]) -> list[Node | None]:
        return [
            adjoint(g, node, *node.args) if adjoint and want else None
            for adjoint, want in zip(adjoints, wanted, strict=True)
        ]

    op = Op(
        name,
        shape,
        lambda _, *arrays: np.asarray(value(*arrays), np.float64),
        pullback if adjoints else None,
        kind,
        elementwise=len(adjoints) or value.nin,  # type: ignore[attr-defined]
        discards=discards,
    )
    arguments = ("x", "a, b", "condition, a, b")[op.elementwise - 1]
    op.__doc__ = f"{name}({arguments}) of each element, as an expression. Arguments broadcast."
    return op


def scipy_special(name: str) -> Callable[..., np.ndarray]:
    """A function of scipy.special, which is slow to import, loaded when it is first called."""
    return lambda *args: getattr(importlib.import_module("scipy.special"), name)(*args)


def _log_gamma(x: np.ndarray) -> np.ndarray:
    """Most models need this of a few constants, which shouldn't cost them SciPy's import."""
    if x.size > 5000 or not ((x > 0) & (x < 1e300)).all():
        return scipy_special("gammaln")(x)
    return np.fromiter(map(math.lgamma, x.ravel().tolist()), float).reshape(x.shape)


def _same(g: Node, *_: Node) -> Node:
    return g


def _opposite(g: Node, *_: Node) -> Node:
    return -g


add = define("add", np.add, _same, _same, kind=arithmetic_kind)
subtract = define("subtract", np.subtract, _same, _opposite, kind=arithmetic_kind)
negative = define("negative", np.negative, _opposite, kind=arithmetic_kind)
multiply = define(
    "multiply",
    np.multiply,
    lambda g, y, a, b: g * b,
    lambda g, y, a, b: g * a,
    kind=arithmetic_kind,
)
divide = define(
    "divide",
    np.divide,
    lambda g, y, a, b: g * (1.0 / b),
    lambda g, y, a, b: -(g * (1.0 / b) * y),
)
square = define("square", np.square, lambda g, y, x: 2.0 * g * x, kind=arithmetic_kind)
sqrt = define("sqrt", np.sqrt, lambda g, y, x: 0.5 * g * (1.0 / y))
power = define(
    "power",
    np.power,
    lambda g, y, a, b: g * where(equal(b, 0), 0.0, b * a ** (b - 1)),
    lambda g, y, a, b: g * xlogy(y, a),
)
absolute = define("absolute", np.abs, lambda g, y, x: g * sign(x), kind=arithmetic_kind)
sign: Op = define("sign", np.sign, kind=arithmetic_kind)
floor = define("floor", np.floor, kind=arithmetic_kind)
ceil = define("ceil", np.ceil, kind=arithmetic_kind)
rint = define("rint", np.rint, kind=arithmetic_kind)
to_int = define("to_int", np.trunc, kind="int")
to_float = define("to_float", np.positive, _same)
remainder = define(
    "remainder",
    np.remainder,
    _same,
    lambda g, y, a, b: -g * floor_divide(a, b),
    kind=arithmetic_kind,
)
stop_gradient = define("stop_gradient", np.positive)

less = define("less", np.less, kind="bool")
less_equal = define("less_equal", np.less_equal, kind="bool")
equal: Op = define("equal", np.equal, kind="bool")
not_equal = define("not_equal", np.not_equal, kind="bool")
logical_and = define("logical_and", np.logical_and, kind="bool")
logical_or = define("logical_or", np.logical_or, kind="bool")
logical_not = define("logical_not", np.logical_not, kind="bool")

where: Op = define(
    "where",
    np.where,
    None,
    lambda g, y, test, a, b: where(test, g, 0.0),
    lambda g, y, test, a, b: where(test, 0.0, g),
    kind=lambda args, _: common_kind(args[1:]),
    discards=True,
)
maximum = define(
    "maximum",
    np.maximum,
    lambda g, y, a, b: where(a < b, 0.0, g),
    lambda g, y, a, b: where(a < b, g, 0.0),
    kind=common_kind,
    discards=True,
)
minimum = define(
    "minimum",
    np.minimum,
    lambda g, y, a, b: where(b < a, 0.0, g),
    lambda g, y, a, b: where(b < a, g, 0.0),
    kind=common_kind,
    discards=True,
)

exp = define("exp", np.exp, lambda g, y, x: g * y)
expm1 = define("expm1", np.expm1, lambda g, y, x: g * exp(x))
log = define("log", np.log, lambda g, y, x: g * (1.0 / x))
log1p = define("log1p", np.log1p, lambda g, y, x: g / (1.0 + x))
softplus = define("softplus", lambda x: np.logaddexp(0, x), lambda g, y, x: g * sigmoid(x))
sigmoid: Op = define(
    "sigmoid",
    lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
    lambda g, y, x: g * (y * sigmoid(-x)),
)
logaddexp = define(
    "logaddexp",
    np.logaddexp,
    lambda g, y, a, b: g * sigmoid(gap(a, b)),
    lambda g, y, a, b: g * sigmoid(-gap(a, b)),
    discards=True,
)
# The difference of two log weights, which is 0 rather than NaN when both are -inf.
gap: Op = define("gap", lambda a, b: np.where(a == b, 0.0, a - b), _same, _opposite)
# A product in which a zero on the left wins over anything on the right.
weighted: Op = define(
    "weighted",
    lambda w, x: np.where(w == 0, 0.0, w * x),
    lambda g, y, w, x: g * x,
    lambda g, y, w, x: weighted(w, g),
    discards=True,
)
# A product g × slope, put right where g is 0 and the slope isn't finite. Unlike `where`, this
# keeps the derivative in g where g is 0 by coincidence, which second derivatives need.
unless_zero: Op = define(
    "unless_zero",
    lambda g, product: np.where(g == 0, 0.0, product),
    None,
    lambda h, y, g, product: where(equal(y, product), h, 0.0),
    discards=True,
)

sin = define("sin", np.sin, lambda g, y, x: g * cos(x))
cos: Op = define("cos", np.cos, lambda g, y, x: -g * sin(x))
tan = define("tan", np.tan, lambda g, y, x: g * (1.0 + square(y)))
arcsin = define("arcsin", np.arcsin, lambda g, y, x: g / sqrt((1.0 - x) * (1.0 + x)))
arccos = define("arccos", np.arccos, lambda g, y, x: -g / sqrt((1.0 - x) * (1.0 + x)))
arctan = define("arctan", np.arctan, lambda g, y, x: g / (1.0 + square(x)))
arctan2 = define(
    "arctan2",
    np.arctan2,
    lambda g, y, a, b: g * b / (square(a) + square(b)),
    lambda g, y, a, b: -g * a / (square(a) + square(b)),
)
sinh = define("sinh", np.sinh, lambda g, y, x: g * cosh(x))
cosh: Op = define("cosh", np.cosh, lambda g, y, x: g * sinh(x))
tanh = define("tanh", np.tanh, lambda g, y, x: 4.0 * g * sigmoid(2.0 * x) * sigmoid(-(2.0 * x)))
arcsinh = define("arcsinh", np.arcsinh, lambda g, y, x: g / sqrt(square(x) + 1.0))
arccosh = define("arccosh", np.arccosh, lambda g, y, x: g / sqrt((x - 1.0) * (x + 1.0)))
arctanh = define("arctanh", np.arctanh, lambda g, y, x: g / ((1.0 - x) * (1.0 + x)))

_ERF_SLOPE = 2 / math.sqrt(math.pi)
erf = define("erf", scipy_special("erf"), lambda g, y, x: _ERF_SLOPE * g * exp(-square(x)))
erfc = define("erfc", scipy_special("erfc"), lambda g, y, x: -_ERF_SLOPE * g * exp(-square(x)))
erfcx = define("erfcx", scipy_special("erfcx"), lambda g, y, x: g * (2.0 * x * y - _ERF_SLOPE))
ndtri = define(
    "ndtri",
    scipy_special("ndtri"),
    lambda g, y, x: math.sqrt(2 * math.pi) * g * exp(0.5 * square(y)),
)
gammaln = define("gammaln", _log_gamma, lambda g, y, x: g * digamma(x))
digamma: Op = define("digamma", scipy_special("psi"), lambda g, y, x: g * zeta(2.0, x))
# Hurwitz's function, which gives every further derivative of digamma.
zeta: Op = define("zeta", scipy_special("zeta"), None, lambda g, y, s, x: -g * s * zeta(s + 1.0, x))
# The modified Bessel functions of orders 0 and 1, times exp(-|x|).
i0e: Op = define("i0e", scipy_special("i0e"), lambda g, y, x: g * (i1e(x) - sign(x) * y))
i1e: Op = define(
    "i1e",
    scipy_special("i1e"),
    lambda g, y, x: g * (i0e(x) - sign(x) * y - where(equal(x, 0), 0.5, y / x)),
)


def greater(a: Any, b: Any) -> Node:
    return less(b, a)


def greater_equal(a: Any, b: Any) -> Node:
    return less_equal(b, a)


def isnan(x: Any) -> Node:
    return not_equal(x, x)


def isinf(x: Any) -> Node:
    return equal(absolute(x), np.inf)


def isfinite(x: Any) -> Node:
    return absolute(x) < np.inf


def floor_divide(a: Any, b: Any) -> Node:
    """The whole part of a / b, consistent with `remainder` even where the division rounds up."""
    a, b = as_node(a), as_node(b)
    return astype(rint((a - remainder(a, b)) / b), arithmetic_kind([a, b]))


def clip(x: Any, lower: Any = None, upper: Any = None) -> Node:
    x = as_node(x) if lower is None else maximum(x, lower)
    return x if upper is None else minimum(x, upper)


def xlogy(x: Any, y: Any) -> Node:
    """x log(y), which is 0 where x is 0."""
    return weighted(x, log(y))


def xlog1py(x: Any, y: Any) -> Node:
    """x log(1 + y), which is 0 where x is 0."""
    return weighted(x, log1p(y))


def logit(p: Any) -> Node:
    return log(p) - log1p(negative(p))


def astype(x: Any, dtype: Any) -> Node:
    x, code = as_node(x), np.dtype(dtype).kind
    if code == "b":
        return not_equal(x, 0)
    convert, kind = (to_float, "float") if code == "f" else (to_int, "int")
    return x if x.kind == kind and not x.resizable else convert(x)
