"""Cuts sums over very many rows into shards that fit a cache, for a `SharedPass` to add up."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import mixwell.math as mw
from mixwell.analysis.rows import Rows
from mixwell.backends import Function, Port
from mixwell.graph import Node, Substitution, ancestors, constant, gradient, placeholder
from mixwell.graph.calls import CALL, Callee
from mixwell.graph.reductions import SUM
from mixwell.sampling.passes import SharedPass

# These are fixed, and not read from the processor, since the order of summation follows from them.
LARGE_BYTES, SHARD_BYTES = 32 * 2**20, 2**20
# A shard is a whole number of vectors, and of the runs that rows are sorted into.
_ROWS_TOGETHER = 64
_CALLS_IN_A_FIT = 10**6


@dataclass
class Sharded:
    """A factor's `total` and `conditions`, which call `shared` for their long sums."""

    total: Node
    conditions: list[Node]
    shared: SharedPass
    note: str


def _data_bytes(outputs: Sequence[Node]) -> int:
    return sum(8 * node.size for node in ancestors(outputs) if node.value is not None)


def _longest_sums(outputs: Sequence[Node]) -> list[Node]:
    """Those over the most rows, less any that another one of them feeds."""
    sums = [x for x in ancestors(outputs) if x.op is SUM and not x.ndim and x.args[0].ndim]
    count = max((x.args[0].shape[0] for x in sums), default=0)
    longest = [x for x in sums if x.args[0].shape[0] == count]
    return [x for x in longest if set(longest).isdisjoint(ancestors(x.args))]


def _shard(terms: Sequence[Node], leaves: Sequence[Node], varying: Sequence[int]) -> Function:
    """Writes what a `Callee` gives: the sums, then their derivatives by each varying leaf in turn."""
    sums = [mw.sum(term) for term in terms]
    slopes = [gradient(total, [leaves[i] for i in varying]) for total in sums]
    written = [*sums, *itertools.chain(*zip(*slopes, strict=True))]
    shard = Function(
        Port(reads=Port.packed(leaves)),
        Port(writes=Port.packed(written)),
        expected_calls=_CALLS_IN_A_FIT,
    )
    # The graph holds another copy of the rows.
    shard.ports = ()
    return shard


def sharded(total: Node, conditions: Sequence[Node]) -> Sharded | None:
    """None unless the data is large, and each row of it needs little else."""
    if _data_bytes([total]) < LARGE_BYTES:
        return None
    conditions = [mw.all(test) for test in conditions]
    if not (sums := _longest_sums([total, *conditions])):
        return None
    terms = [x.args[0] for x in sums]
    rows, count = Rows(terms), terms[0].shape[0]
    if not rows.separable or (size := _data_bytes(rows.keys)) < LARGE_BYTES:
        return None
    step = _ROWS_TOGETHER * max(1, count * SHARD_BYTES // (size * _ROWS_TOGETHER))
    inputs = [node for node in rows.shared() if node.value is None]
    # Each shard writes a gradient of its own.
    if 8 * sum(node.size for node in inputs) > SHARD_BYTES / 20:
        return None

    leaves = [placeholder("input", node.shape, node.kind) for node in inputs]
    varying = tuple(i for i, node in enumerate(inputs) if node.kind == "float")
    terms = list(map(Substitution(dict(zip(inputs, leaves, strict=True))), terms))
    rows = Rows(terms)
    shards = [
        _shard(rows.selected(terms, range(first, min(first + step, count))), leaves, varying)
        for first in range(0, count, step)
    ]
    shared = SharedPass(shards, len(sums) * (1 + sum(inputs[i].size for i in varying)))
    callee = Callee(
        shared,
        (len(sums),),
        varying,
        tuple(range(len(inputs))),
        gives_slopes=True,
        work=sum(shard.work for shard in shards),
    )
    result = CALL(constant(True), *inputs, attrs=(callee,))
    rebuild = Substitution({x: result[i] for i, x in enumerate(sums)})
    note = f"{count} rows in {len(shards)} shards, read once for all chains"
    return Sharded(rebuild(total), list(map(rebuild, conditions)), shared, note)
