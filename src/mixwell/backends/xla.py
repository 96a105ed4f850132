"""A graph as a JAX function. Importing this module imports JAX.

As elsewhere, every value is a float64 array. Derivatives are graphs already, so JAX only runs them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mixwell.graph import Node, ancestors
from mixwell.graph.node import OPS
from mixwell.graph.scan import SCAN
from mixwell.graph.shapes import slices

try:
    import jax
    import jax.numpy as jnp
    from jax.scipy import linalg, special

    from mixwell.backends import xla_chain
except ImportError as error:
    raise ImportError('this needs JAX and BlackJAX: pip install "mixwell[gpu]"') from error

# Larger constants are passed as arguments: XLA would copy them into the program, and fold them.
_INLINE_SIZE = 64


def _on_host(node: Node, *arrays: Any) -> Any:
    """Leaves the device for the operation's NumPy definition."""

    def value(*values: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = node.op.value(node, *[np.asarray(x)[..., None] for x in values])
        return np.broadcast_to(np.asarray(result[..., 0], np.float64), node.lengths)

    def bits(*words: Any) -> np.ndarray:
        # JAX calls back on a thread where float64 may be off, and would round to float32.
        doubles = [np.array(x).view(np.float64)[..., 0] for x in words]
        return np.array(value(*doubles)[..., None], order="C").view(np.uint32)

    shape = jax.ShapeDtypeStruct((*node.lengths, 2), np.uint32)
    words = [jax.lax.bitcast_convert_type(x, np.uint32) for x in arrays]
    result = jax.pure_callback(bits, shape, *words, vmap_method="sequential")
    return jax.lax.bitcast_convert_type(result, np.float64)


def _erfcx(x: Any) -> Any:
    """Far out, where erfc underflows, the asymptotic series is exact to rounding."""
    series = jnp.polyval(jnp.array([135135.0, 10395, 945, 105, 15, 3, 1, 1]), -0.5 / x**2)
    return jnp.where(x < 25, jnp.exp(x * x) * special.erfc(x), series / (x * math.sqrt(math.pi)))


def _checked_index(node: Node, index: Any, size: Any) -> Any:
    """A device can't raise. A bad index is sent past the end, where a gather gives NaN."""
    index = jnp.where(node.attrs[1] & (index < 0), index + size, index)
    return jnp.where((index >= 0) & (index == jnp.floor(index)), index, size)


def _key(nodes: Sequence[Node], indices: Sequence[Any]) -> tuple[Any, ...]:
    """Fixed indices are converted on the host: XLA would do it slowly, as it compiles."""
    pairs = zip(nodes, indices, strict=False)
    return tuple((x if node.value is None else node.value).astype(int) for node, x in pairs)


def _gather(node: Node, x: Any, *indices: Any) -> Any:
    elements = x.at[_key(node.args[1:], indices)]
    # Fixed indices were checked as the model was built.
    if all(index.value is not None for index in node.args[1:]):
        return elements.get(mode="promise_in_bounds")
    return elements.get(mode="fill", fill_value=np.nan)


def _place(node: Node, *pieces: Any) -> Any:
    result = jnp.zeros(node.lengths)
    for piece, spans in zip(pieces, node.attrs[1], strict=True):
        result = result.at[slices(spans)].add(piece)
    return result


def _solve_triangular(node: Node, matrix: Any, right: Any) -> Any:
    stack = node.lengths[:-2]
    matrix, right = (jnp.broadcast_to(x, stack + x.shape[-2:]) for x in (matrix, right))
    return linalg.solve_triangular(matrix, right, lower=node.attrs[0])


def _namesake(name: str) -> Callable[..., Any] | None:
    return getattr(jnp, name, None) or getattr(special, name, None)


_OF_ARRAYS: dict[str, Any] = {
    **{name: _namesake(name) for name, op in OPS.items() if op.elementwise and _namesake(name)},
    "matmul": jnp.matmul,
    "to_int": jnp.trunc,
    "to_float": jnp.positive,
    "label": jnp.positive,
    "stop_gradient": jax.lax.stop_gradient,
    "softplus": jax.nn.softplus,
    "sigmoid": jax.nn.sigmoid,
    "gap": lambda a, b: jnp.where(a == b, 0.0, a - b),
    "unless_zero": lambda g, product: jnp.where(g == 0, 0.0, product),
    "weighted": lambda w, x: jnp.where(w == 0, 0.0, w * x),
    "erfcx": _erfcx,
    "chain_marginals": xla_chain.marginals,
    "chain_draw": xla_chain.draw,
    "cholesky": lambda x: jnp.linalg.cholesky(x, symmetrize_input=False),
    "solve": jnp.linalg.solve,
    "logdet": lambda x: jnp.linalg.slogdet(x)[1],
}


def _without_node(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *arrays: function(*arrays)


# By the name of the operation: a function of the node and of its arguments' values.
LOWERINGS: dict[str, Any] = {
    "reshape": lambda node, x, *_: x.reshape(node.lengths),
    "broadcast": lambda node, x, *_: jnp.broadcast_to(x, node.lengths),
    "transpose": lambda node, x: x.transpose(node.attrs),
    "slice": lambda node, x: x[slices(node.attrs)],
    "place": _place,
    "concatenate": lambda node, *parts: jnp.concatenate(parts, node.attrs[0]),
    "checked_index": _checked_index,
    "gather": _gather,
    "scatter": lambda node, values, *rest: (
        jnp.zeros(node.lengths).at[_key(node.args[1:], rest[: node.attrs[0]])].add(values)
    ),
    "sum": lambda node, x: x.sum(node.attrs),
    "max": lambda node, x: x.max(node.attrs),
    "logsumexp": lambda node, x: special.logsumexp(x, node.attrs),
    "cumsum": lambda node, x: x.cumsum(node.attrs[0]),
    "matvec": lambda node, matrix, vector: jnp.tensordot(matrix, vector, (node.attrs[0], 0)),
    "solve_triangular": _solve_triangular,
    "result": lambda node, results: results[node.attrs[0]],
    # A user's Python function.
    "call": _on_host,
}
LOWERINGS.update({name: _without_node(function) for name, function in _OF_ARRAYS.items()})
# These need no row. Loops are run below, and once a graph is frozen the rest are inputs or
# constants, or have been rewritten.
STRUCTURAL = {"scan", "placeholder", "constant", "data", "length", "arange", "argsort", "search"}


def _ordered(outputs: Sequence[Node], inputs: Sequence[Node]) -> list[Node]:
    given = set(inputs)
    order = ancestors(outputs, stop=lambda node: node in given or node.value is not None)
    return [node for node in order if node not in given]


def _large_constants(outputs: Sequence[Node], inputs: Sequence[Node]) -> list[Node]:
    found = []
    for node in _ordered(outputs, inputs):
        if node.op is SCAN:
            body = node.attrs[0]
            found += _large_constants(body.updates + body.outputs, body.inputs)
        elif node.value is not None and node.size > _INLINE_SIZE:
            found.append(node)
    return list(dict.fromkeys(found))


def _scan(node: Node, arrays: Sequence[Any], constants: dict[Node, Any]) -> list[Any]:
    body, backwards = node.attrs
    starts, sequences, fixed = body.split(arrays)

    def step(carries: list[Any], elements: list[Any]) -> tuple[list[Any], list[Any]]:
        inputs = dict(zip(body.inputs, [*carries, *elements, *fixed], strict=True))
        results = _evaluate(body.updates + body.outputs, inputs, constants)
        return results[: len(carries)], carries + results[len(carries) :]

    finals, stacks = jax.lax.scan(step, starts, sequences, reverse=backwards)
    return finals + stacks


def _evaluate(
    outputs: Sequence[Node], inputs: dict[Node, Any], constants: dict[Node, Any]
) -> list[Any]:
    values = constants | inputs
    for node in _ordered(outputs, list(values)):
        if node.value is not None:
            values[node] = jnp.asarray(node.value, np.float64)
        elif node.op is SCAN:
            values[node] = _scan(node, [values[arg] for arg in node.args], constants)
        else:
            lowering = LOWERINGS.get(node.op.name, _on_host)
            values[node] = lowering(node, *[values[arg] for arg in node.args]).astype(np.float64)
    return [values[node] for node in outputs]


class Lowered:
    """A frozen graph, called as `lowered(lowered.data(), *inputs)` with float64 enabled."""

    def __init__(self, outputs: Sequence[Node], inputs: Sequence[Node]) -> None:
        self.outputs, self.inputs = outputs, inputs
        self._constants = _large_constants(outputs, inputs)

    def data(self, device: Any = None) -> list[Any]:
        """The large constants, copied to a device."""
        return [jax.device_put(node.value, device) for node in self._constants]

    def __call__(self, data: Sequence[Any], *arrays: Any) -> list[Any]:
        inputs = {x: jnp.asarray(a, np.float64) for x, a in zip(self.inputs, arrays, strict=True)}
        return _evaluate(self.outputs, inputs, dict(zip(self._constants, data, strict=True)))


def with_gradient(value_and_slopes: Callable[..., Sequence[Any]]) -> Callable[..., Any]:
    """A scalar function of arrays, which JAX differentiates by the slopes that come with it.

    JAX's own derivative would be NaN wherever a branch that `where` didn't take is not finite.
    """

    @jax.custom_jvp
    def value(*arrays: Any) -> Any:
        return value_and_slopes(*arrays)[0]

    @value.defjvp
    def _(arrays: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
        result, *slopes = value_and_slopes(*arrays)
        return result, sum(jnp.vdot(s, t) for s, t in zip(slopes, tangents, strict=True))

    return value
