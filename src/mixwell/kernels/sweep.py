"""A Gibbs sweep: a list of moves, each of which redraws some variables given all others.

A move is a C function of the kernel's record and a record of its own, which all chains share. It
works on the chain's `values` directly, and learns about the model from compiled functions.
"""

from typing import Any

import numpy as np

from mixwell.kernels.records import record_of
from mixwell.kernels.state import ABORTED, record_type, run
from mixwell.native import EntryPoint, call, doubles, integers, record_at, routine

RECORD = record_type(integers="memory move_count move iteration window_end")
sweep_at = record_at(RECORD)


def move_type(integers: str = "", numbers: str = "") -> np.dtype:
    """A move's record. Functions are given by their `entry`, and arrays by their address.

    The move's variable has `size` elements from `offset` on in `values`. What it keeps from one
    sweep to the next starts at `memory` in the kernel's array of that name.
    """
    return record_of(f"kernel function size offset memory {integers}", numbers)


@routine
def compute(k: Any, move: Any, function: int, output: int) -> int:
    """Call a function of the workspace, the values, its output and the move's memory."""
    entry, memory = integers(function), k.memory + 8 * move.memory
    return call(entry[0], (k.workspace, k.values, output, memory, entry[1], k.scratch))


@routine
def parameters(k: Any, move: Any, output: int) -> Any:
    """The numbers that the move's function writes at the current values."""
    k.status = k.status or compute(k, move, move.function, output)
    return doubles(output)


@routine
def must_stop(k: Any) -> bool:
    if integers(k.abort)[0]:
        k.status = ABORTED
    return k.status != 0


@EntryPoint
def sweep(address: int) -> int:
    k = sweep_at(address)
    if k.stale:
        run(k, k.leave, k.position, 0)
        k.stale = 0
    k.iteration += k.adapting
    for number in range(k.move_count):
        if must_stop(k):
            break
        k.move, move = number, integers(k.program)[number]
        call(integers(move)[0], (address, move))
    run(k, k.enter, k.position, 0)
    return 0
