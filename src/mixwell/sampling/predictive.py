"""Work that is done for each of many draws: in chunks that fit the cache, on all cores."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mixwell.backends import Function, Port, padded_zeros
from mixwell.errors import blaming
from mixwell.graph import Node, ancestors, placeholders
from mixwell.graph.interpret import Batch
from mixwell.graph.linalg import MATMUL, MATVEC
from mixwell.graph.node import PLACEHOLDER
from mixwell.kernels import bulk
from mixwell.model import Joint, Unknown
from mixwell.native import EntryPoint
from mixwell.native.blas import serial_blas
from mixwell.native.processor import available_cores
from mixwell.sampling.forward import (
    NoExactDrawsError,
    constraints,
    explain_invalid,
    holds,
    propose,
    subset,
)
from mixwell.sampling.progress import progress_bars

# Numbers in a chunk. Larger ones spend less time in Python, where threads take turns, and smaller
# ones keep NumPy's temporaries in the cache. Compiled code writes straight to the results.
_LEAST_NUMBERS, _MOST_NUMBERS, _MOST_COMPILED_NUMBERS = 2**17, 2**19, 2**21
_CHUNKS_WANTED = 16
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


def _chunks(nodes: Sequence[Node], count: int, most_numbers: int) -> list[slice]:
    """They depend on the model alone, so that a seed gives the same draws on any number of cores."""
    widest = max([1, *(n.size for n in ancestors(nodes) if n.value is None)])
    numbers = min(max(widest * count // _CHUNKS_WANTED, _LEAST_NUMBERS), most_numbers)
    step = max((numbers if widest * count >= _WORTH_COMPILING else _WORTH_COMPILING) // widest, 1)
    if _large_products(nodes):
        step = max(step, min(_DRAWS_PER_PRODUCT, 2**23 // widest))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def _run(work: Callable[[int], None], count: int, progressbar: bool) -> None:
    if count == 1:
        return work(0)
    done, pool = 0, ThreadPoolExecutor(available_cores())
    with serial_blas(), progress_bars(lambda: [("draws", done, count)], progressbar) as refresh:
        try:
            for done, _ in enumerate(pool.map(work, range(count)), 1):
                if done % (1 + count // 10) == 0:
                    refresh()
        finally:
            pool.shutdown(cancel_futures=True)


class _Compiled:
    """An expression as machine code that fills a row for each evaluation of a batch."""

    def __init__(self, output: Node, count: int) -> None:
        # Large products are left to BLAS, which does those of a whole batch at once.
        stops = {*_large_products([output]), *placeholders([output])}
        inputs = [node for node in ancestors([output], stop=stops.__contains__) if node in stops]
        self.output, self.reads = output, Port.packed(inputs)
        self.function = Function(Port(reads=self.reads), Port(writes=[(output, 0)]))
        if self.function.seconds_to_optimise < 1e-9 * output.size * count:
            self.function.optimise()

    def fill(self, batch: Batch, target: np.ndarray | None = None) -> None:
        count, width, output = batch.count, Port.size(self.reads), self.output
        rows = padded_zeros(count * width).reshape(count, width)
        for node, offset in self.reads:
            rows[:, offset : offset + node.size] = batch(node).reshape(node.size, -1).T
        target = np.empty((count, *output.shape)) if target is None else target
        scratch, entry = padded_zeros(self.function.scratch_size), self.function.entry
        if bulk.map_rows(entry, rows, target, scratch, count, width, output.size):
            # An index is out of range. NumPy's evaluation says which.
            target[...] = np.moveaxis(batch(output), -1, 0)
        batch.values[output] = np.moveaxis(target, 0, -1)


class _BulkGenerator(np.random.Generator):
    """Makes the commonest variates in compiled code, several times as fast as NumPy does.

    They are laid out a draw at a time, like the parameters that `_Compiled` gives. The first normal
    variates that fit are made in `destination`, where the variable's draws are to end up.
    """

    def __init__(self, bits: np.random.BitGenerator, destination: np.ndarray | None = None) -> None:
        super().__init__(bits)
        self._destination = destination

    def _filled(self, fill: EntryPoint, values: np.ndarray) -> np.ndarray:
        fill(self.bit_generator.random_raw(4), values, values.size)
        return values

    def standard_normal(self, size: Any = None) -> Any:  # type: ignore[override]
        return self._filled(bulk.fill_normal, _by_draw(size))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        if size is None:
            return super().normal(loc, scale)
        if self._destination is not None and self._destination.shape == size:
            values, self._destination = self._destination, None
        else:
            values = _by_draw(size)
        self._filled(bulk.fill_normal, values)
        values *= scale
        values += loc
        return values

    def random(self, size: Any = None) -> Any:  # type: ignore[override]
        return self._filled(bulk.fill_uniform, _by_draw(size))

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        if size is None or not 0 <= np.min(lam) <= np.max(lam) < 1e9:
            return super().poisson(lam, size)
        means = _by_draw(size)
        means[...] = lam
        return self._filled(bulk.replace_by_poisson, means).astype(np.int64)


def _by_draw(size: Any) -> np.ndarray:
    """An empty array whose last axis varies slowest."""
    shape = () if size is None else tuple(np.atleast_1d(size))
    return np.moveaxis(np.empty(shape[-1:] + shape[:-1]), 0, -1) if shape else np.empty(())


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
    results = {name: np.empty((count, *x.shape), x.dtype) for name, x in outputs.items()}
    large = {node for node in nodes if node.size * count >= _WORTH_COMPILING and node.value is None}
    compiled = {node: _Compiled(node, count) for node in large if node.op is not PLACEHOLDER}
    float_names = {node: name for name, node in outputs.items() if node.kind == "float"}
    all_compiled = not joint.unknowns and compiled.keys() >= set(nodes)
    chunks = _chunks(nodes, count, _MOST_COMPILED_NUMBERS if all_compiled else _MOST_NUMBERS)
    seeds = seed.spawn(len(chunks))

    def work(number: int) -> None:
        chunk, bits = chunks[number], np.random.SFC64(seeds[number])
        batch = Batch(chunk.stop - chunk.start)
        for node in needed.intersection(given):
            batch.values[node] = np.moveaxis(np.asarray(given[node][chunk], np.float64), 0, -1)
        for unknown in joint.unknowns:
            with blaming(unknown.name):
                for node in unknown.prior.nodes():
                    if node in compiled and node not in batch.values:
                        compiled[node].fill(batch)
            if unknown.node not in large:
                _draw_given_parents(unknown, batch, np.random.Generator(bits))
            elif unknown.node not in float_names:
                _draw_given_parents(unknown, batch, _BulkGenerator(bits))
            else:
                destination = np.moveaxis(results[float_names[unknown.node]][chunk], 0, -1)
                _draw_given_parents(unknown, batch, _BulkGenerator(bits, destination))
                # NumPy copies nothing if the draws are there already.
                destination[...] = batch.values[unknown.node]
                batch.values[unknown.node] = destination
        for name, node in outputs.items():
            with blaming(name):
                if node in compiled and node.kind == "float" and node not in batch.values:
                    compiled[node].fill(batch, results[name][chunk])
                else:
                    with np.errstate(invalid="raise"):
                        results[name][chunk] = np.moveaxis(batch(node), -1, 0)

    try:
        _run(work, len(chunks), progressbar)
    except FloatingPointError:
        # A vague prior can give counts beyond any integer type.
        results = {
            name: np.empty(x.shape) if x.dtype.kind == "i" else x for name, x in results.items()
        }
        _run(work, len(chunks), progressbar)
    return results
