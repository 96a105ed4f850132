"""Evaluates by machine code the graphs that NumPy is slow at: long loops, and long formulas."""

from collections.abc import Sequence

import numpy as np

from mixwell.backends.function import Function, Port, padded_zeros
from mixwell.graph import Node, placeholder
from mixwell.graph.scan import RESULT, SCAN, result_shapes, step_count, step_through

# Compiling a loop takes as long as this many of NumPy's calls.
_CALLS_FOR_COMPILING = 3000


def run_compiled(
    outputs: Sequence[Node], inputs: Sequence[Node], arrays: Sequence[np.ndarray]
) -> np.ndarray | None:
    """The outputs, flattened and joined. All arrays have the trailing batch axis of `Op`.

    None if an index was out of range: the interpreter then says which.
    """
    reads, writes = Port.packed(inputs), Port.packed(outputs)
    count = max(array.shape[-1] for array in arrays)
    function = Function(Port(reads=reads), Port(writes=writes), expected_calls=count)
    given, scratch = padded_zeros(Port.size(reads)), padded_zeros(function.scratch_size)
    results = padded_zeros(count * Port.size(writes)).reshape(count, -1)
    for i, result in enumerate(results):
        for (node, offset), array in zip(reads, arrays, strict=True):
            if i < array.shape[-1]:
                given[offset : offset + node.size].reshape(node.shape)[...] = array[..., i]
        if function(given, result, scratch=scratch):
            return None
    return results.T


def _run_loop(node: Node, *arrays: np.ndarray) -> np.ndarray:
    body, backwards = node.attrs
    calls = step_count(node) * (4 + len(body.program.steps))
    # NumPy takes a whole batch in each call, and machine code one member at a time.
    short = calls < _CALLS_FOR_COMPILING + 10 * max(array.shape[-1] for array in arrays)
    if short or not all(array.size for array in arrays):
        return step_through(node, *arrays)
    inputs = [placeholder("a value for scan", arg.lengths, arg.kind) for arg in node.args]
    alone = SCAN(*inputs, attrs=(body, backwards))
    results = [RESULT(alone, attrs=(i,)) for i in range(len(result_shapes(node)))]
    packed = run_compiled(results, inputs, arrays)
    return step_through(node, *arrays) if packed is None else packed


SCAN.value = _run_loop
