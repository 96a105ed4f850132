"""Helpers that several test files share."""

import numpy as np

from mixwell.backends import Function, Port, padded_zeros


def compiled(inputs, outputs, optimised=False):
    """The graph as a Python function of arrays, run as machine code."""
    reads, writes = Port.packed(inputs), Port.packed(outputs)
    function = Function(Port(reads=reads), Port(writes=writes))
    if optimised:
        function.optimise()

    def run(*arrays):
        given = padded_zeros(sum(node.size for node in inputs))
        given[:] = np.concatenate([np.ravel(array) for array in arrays])
        # A canary on each side shows a stray write; NaN in the scratch shows a stray read.
        size = sum(node.size for node in outputs)
        result, scratch = padded_zeros(size + 64), padded_zeros(function.scratch_size + 64)
        result[:], scratch[:] = 7.0, np.nan
        scratch[:32] = scratch[-32:] = 7.0
        run.status = function(given, result[32:], scratch=scratch[32:])
        for buffer in (result, scratch):
            assert (buffer[:32] == 7).all() and (buffer[-32:] == 7).all()
        return [result[32 + at :][: node.size].reshape(node.shape) for node, at in writes]

    run.function = function
    return run


def finite_differences(function, arrays, step=1e-5):
    """The gradient of a scalar function of arrays, by fourth-order central differences."""
    gradients = []
    for array in arrays:
        gradient = np.zeros(array.shape)
        for position in np.ndindex(array.shape):
            original = array[position]
            for multiple, weight in ((-2, 1), (-1, -8), (1, 8), (2, -1)):
                array[position] = original + multiple * step
                gradient[position] += weight * function(*arrays) / (12 * step)
            array[position] = original
        gradients.append(gradient)
    return gradients
