"""Machine code: what kernels are written with, and how they are compiled, kept and loaded.

Compiled routines take addresses rather than arrays. They have C signatures, run without the GIL and
count no references. Only `compiler` imports Numba, so a process that finds its kernels on disk
never does.
"""

from mixwell.native.entry import EntryPoint, source_digest
from mixwell.native.language import (
    LANES,
    add_scaled,
    assign,
    call,
    copy,
    dot,
    doubles,
    int32s,
    integers,
    intrinsic,
    load,
    octets,
    padded,
    record_at,
    routine,
    splat,
    store,
    total,
    words,
)
from mixwell.native.processor import fork_safe

__all__ = [
    "LANES",
    "EntryPoint",
    "add_scaled",
    "assign",
    "call",
    "copy",
    "dot",
    "doubles",
    "fork_safe",
    "int32s",
    "integers",
    "intrinsic",
    "load",
    "octets",
    "padded",
    "record_at",
    "routine",
    "source_digest",
    "splat",
    "store",
    "total",
    "words",
]
