"""Work that is done for each of many draws: in chunks that fit the cache, on all cores."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mixwell.backends import Function, Port, padded_zeros
from mixwell.errors import blaming
from mixwell.graph import Node, ancestors, evaluate_batch
from mixwell.graph.interpret import Batch
from mixwell.graph.linalg import MATMUL, MATVEC
from mixwell.kernels import bulk
from mixwell.model import Joint, Unknown
from mixwell.sampling.forward import (
    NoExactDrawsError,
    constraints,
    explain_invalid,
    holds,
    propose,
    subset,
)
from mixwell.sampling.progress import progress_bars
from mixwell.sampling.runner import available_cores, serial_blas

_CHUNK_NUMBERS = 2**18
# A product with a large matrix is limited by reading it, unless this many draws share the reading.
_LARGE_MATRIX, _DRAWS_PER_PRODUCT = 2**17, 128
# Below this many numbers in all, NumPy has finished before machine code is ready.
_WORTH_COMPILING = 2**20
_MOST_REDRAWS = 10_000


def _large_products(nodes: Sequence[Node]) -> list[Node]:
    return [
        node
        for node in ancestors(nodes)
        if node.op in (MATMUL, MATVEC)
        and any(arg.value is not None and arg.size >= _LARGE_MATRIX for arg in node.args)
    ]


def _chunks(nodes: Sequence[Node], count: int) -> list[slice]:
    """They depend on the model alone, so that a seed gives the same draws on any number of cores."""
    widest = max((n.size for n in ancestors(nodes) if n.value is None), default=1)
    step = max(_CHUNK_NUMBERS // max(widest, 1), 1)
    if _large_products(nodes):
        step = max(step, min(_DRAWS_PER_PRODUCT, 2**23 // widest))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def _run(
    work: Callable[[int], None], count: int, label: str, progressbar: bool, cores: int
) -> None:
    if count == 1:
        return work(0)
    done = 0
    pool = ThreadPoolExecutor(cores)
    with serial_blas(), progress_bars(lambda: [(label, done, count)], progressbar) as refresh:
        try:
            for _ in pool.map(work, range(count)):
                done += 1
                if done % (1 + count // 50) == 0:
                    refresh()
        finally:
            pool.shutdown(cancel_futures=True)


class _FastNormals(np.random.Generator):
    """Makes the commonest variate in compiled code, which is several times as fast as NumPy's."""

    def standard_normal(self, size: Any = None, *args: Any, **kwargs: Any) -> Any:
        if size is None or args or kwargs or np.prod(size) < 2**15:
            return super().standard_normal(size, *args, **kwargs)
        result = np.empty(size)
        bulk.fill_normal(self.bit_generator.random_raw(4), result, result.size)
        return result


def _draw_given_parents(unknown: Unknown, batch: Batch, rng: np.random.Generator) -> None:
    """The parents stay as they are, so only this variable is redrawn until its constraint holds."""
    with blaming(unknown.name):
        valid = holds(unknown.prior.conditions(), batch)
    if not valid.all():
        raise explain_invalid(unknown.name, unknown.prior, batch, int(valid.argmin()))
    draws, waiting = propose(unknown, batch, rng), np.ones(batch.count, bool)
    if tests := constraints(unknown):
        draws = draws.copy()
        for _ in range(_MOST_REDRAWS):
            trial = Batch(int(waiting.sum()))
            trial.values = subset(batch, waiting).values | {unknown.node: draws[..., waiting]}
            waiting[waiting] = ~holds(tests, trial)
            if not waiting.any():
                break
            draws[..., waiting] = propose(unknown, subset(batch, waiting), rng)
        else:
            raise NoExactDrawsError(f"draws of {unknown.name!r} too rarely meet its constraint")
    batch.values[unknown.node] = draws


def simulate(
    joint: Joint,
    given: Mapping[Node, np.ndarray],
    count: int,
    seed: np.random.SeedSequence,
    progressbar: bool = False,
) -> dict[str, np.ndarray]:
    """The joint's outputs at `count` points, at each of which its unknowns are drawn afresh.

    The `given` arrays and the results have the points on axis 0.
    """
    outputs = joint.outputs
    nodes = [*outputs.values(), *(n for u in joint.unknowns for n in (u.node, *u.prior.nodes()))]
    needed = set(ancestors(nodes))
    chunks = _chunks(nodes, count)
    seeds = seed.spawn(len(chunks))
    results = {name: np.empty((*x.shape, count), x.dtype) for name, x in outputs.items()}

    def work(number: int) -> None:
        chunk, rng = chunks[number], _FastNormals(np.random.SFC64(seeds[number]))
        batch = Batch(chunk.stop - chunk.start)
        for node in needed.intersection(given):
            values = np.moveaxis(given[node][chunk], 0, -1)
            batch.values[node] = np.ascontiguousarray(values, np.float64)
        for unknown in joint.unknowns:
            _draw_given_parents(unknown, batch, rng)
        for name, node in outputs.items():
            with blaming(name):
                results[name][..., chunk] = batch(node)

    _run(work, len(chunks), "predictions", progressbar, available_cores())
    return {name: np.moveaxis(array, -1, 0) for name, array in results.items()}


def evaluate_draws(
    output: Node, given: Mapping[Node, np.ndarray], count: int, progressbar: bool = False
) -> np.ndarray:
    """An expression at `count` points, which are on axis 0 of the `given` arrays and the result."""

    def by_numpy(nodes: Sequence[Node], chunk: slice) -> list[np.ndarray]:
        inputs = {node: np.asarray(array[chunk], np.float64) for node, array in given.items()}
        return evaluate_batch(nodes, inputs, chunk.stop - chunk.start)

    result, chunks = np.empty((count, *output.shape)), _chunks([output], count)
    function = None
    if result.size >= _WORTH_COMPILING:
        stops = {*_large_products([output]), *given}
        inputs = [node for node in ancestors([output], stop=stops.__contains__) if node in stops]
        reads = Port.packed(inputs)
        function = Function(Port(reads=reads), Port(writes=[(output, 0)]))
        if function.seconds_to_optimise < 1e-9 * result.size:
            function.optimise()

    def work(number: int) -> None:
        chunk = chunks[number]
        if function:
            shape = (chunk.stop - chunk.start, Port.size(reads))
            rows = padded_zeros(math.prod(shape)).reshape(shape)
            for (node, offset), values in zip(reads, by_numpy(inputs, chunk), strict=True):
                rows[:, offset : offset + node.size] = values.reshape(len(rows), node.size)
            scratch = padded_zeros(function.scratch_size)
            sizes = (len(rows), shape[1], output.size)
            if not bulk.map_rows(function.entry, rows, result[chunk], scratch, *sizes):
                return
        # Where machine code has met an index out of range, this says which.
        result[chunk] = by_numpy([output], chunk)[0]

    _run(work, len(chunks), "log likelihood", progressbar, available_cores())
    return result
