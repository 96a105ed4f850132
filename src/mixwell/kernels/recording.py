"""A recorder that needs random numbers, to draw what was summed out."""

from mixwell.kernels import random
from mixwell.native import EntryPoint, call, doubles, integers


@EntryPoint
def record_with_noise(
    row: int, values: int, _: int, generator: int, table: int, scratch: int
) -> int:
    """Has a compiled function's signature. Its table holds the `entry` of the function that writes
    the row, where in the scratch space that function's uniforms go, and how many it takes.
    """
    entry, noise = integers(integers(table)[0]), scratch + 8 * integers(table)[1]
    for i in range(integers(table)[2]):
        doubles(noise)[i] = random.uniform(generator)
    return call(entry[0], (row, values, noise, 0, entry[1], scratch))


@EntryPoint
def stay(_: int) -> int:
    """The transition of a model that is summed out altogether."""
    return 0
