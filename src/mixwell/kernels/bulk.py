"""Loops over whole arrays, for the work that follows sampling."""

from mixwell.kernels.random import normal
from mixwell.native import EntryPoint, call, doubles, integers


@EntryPoint
def fill_normal(generator: int, target: int, count: int) -> int:
    for i in range(count):
        doubles(target)[i] = normal(generator)
    return 0


@EntryPoint
def map_rows(
    entry: int, source: int, target: int, scratch: int, count: int, width: int, target_width: int
) -> int:
    """Apply a compiled graph of two ports to each row. Returns its first status that isn't 0."""
    code, table = integers(entry)[0], integers(entry)[1]
    for row in range(count):
        given, result = source + 8 * row * width, target + 8 * row * target_width
        status = call(code, (given, result, 0, 0, table, scratch))
        if status:
            return status
    return 0
