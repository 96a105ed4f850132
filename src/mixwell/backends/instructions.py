"""The instructions for each element-wise operation: given here, or found by its name."""

import operator
from collections.abc import Callable

from mixwell.backends import vectormath as vm
from mixwell.backends.ir import Value
from mixwell.graph import elementwise as ew
from mixwell.graph.node import OPS, Op


def maximum(a: Value, b: Value) -> Value:
    """NaN if either is."""
    return ((a > b) | a.differs(a)).select(a, b)


def _gap(a: Value, b: Value) -> Value:
    return a.equals(b).select(0.0, a - b)


def _logaddexp(a: Value, b: Value) -> Value:
    return vm.at_least(a, b) + vm.log1p_of_fraction(vm.softplus_parts(_gap(a, b))[1])


def _remainder(a: Value, b: Value) -> Value:
    """With the sign of b, as in Python."""
    rest = vm.by_lane("fmod", a, b)
    wrong_sign = ((rest < 0.0) & (b > 0.0)) | ((rest > 0.0) & (b < 0.0))
    return wrong_sign.select(rest + b, rest)


def _intrinsic(name: str) -> Callable[[Value], Value]:
    return lambda x: x.builder.intrinsic(name, x)


# These take doubles.
ON_NUMBERS: dict[Op, Callable[..., Value]] = {
    ew.add: operator.add,
    ew.subtract: operator.sub,
    ew.multiply: operator.mul,
    ew.divide: operator.truediv,
    ew.negative: operator.neg,
    ew.absolute: abs,
    ew.square: lambda x: x * x,
    ew.sign: lambda x: (x > 0.0).select(1.0, (x < 0.0).select(-1.0, x)),
    ew.to_float: lambda x: x,
    ew.stop_gradient: lambda x: x,
    ew.to_int: _intrinsic("trunc"),
    **{op: _intrinsic(op.name) for op in (ew.sqrt, ew.floor, ew.ceil, ew.rint)},
    ew.remainder: _remainder,
    ew.less: operator.lt,
    ew.less_equal: operator.le,
    ew.equal: Value.equals,
    ew.not_equal: Value.differs,
    ew.maximum: maximum,
    ew.minimum: lambda a, b: ((a < b) | a.differs(a)).select(a, b),
    ew.gap: _gap,
    ew.logaddexp: _logaddexp,
    ew.unless_zero: lambda g, product: g.equals(0.0).select(0.0, product),
    ew.weighted: lambda weight, x: weight.equals(0.0).select(0.0, weight * x),
    **{OPS[name]: function for name, function in vars(vm).items() if name in OPS},
}

# These take doubles or truth values.
ON_CONDITIONS: dict[Op, Callable[..., Value]] = {
    ew.logical_and: lambda a, b: a.as_bool() & b.as_bool(),
    ew.logical_or: lambda a, b: a.as_bool() | b.as_bool(),
    ew.logical_not: lambda x: ~x.as_bool(),
    ew.where: lambda test, a, b: test.as_bool().select(a.as_double(), b.as_double()),
}

# Any other operation calls its namesake in scipy.special.cython_special on each lane.
IN_SCIPY: dict[Op, str] = {
    op: name
    for name, op in OPS.items()
    if op.elementwise and op not in ON_NUMBERS and op not in ON_CONDITIONS
}


def call_cython(function: Value, args: list[Value]) -> Value:
    """Cython's exported functions take one more argument, which they ignore."""
    return vm.by_lane(function, *args, function.builder.literal(0, "i32"))
