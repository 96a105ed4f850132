"""A graph compiled to a C function."""

import ctypes
import itertools
import operator
from collections.abc import Sequence

import numpy as np

from mixwell.backends.calls import RAISED, raise_pending
from mixwell.backends.codegen import Generator
from mixwell.backends.ir import POINTER, Builder, Value
from mixwell.backends.machine import ENTRY, host
from mixwell.backends.memory import Array, Memory, contiguous_strides, padded_zeros
from mixwell.graph import Node

__all__ = ["Function", "Port", "padded_zeros"]

PORTS = 4
_SECONDS_SAVED_PER_INSTRUCTION = 2e-10
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * (PORTS + 2))


class Port:
    """One buffer of doubles that a function takes: the nodes that it reads from there and those
    that it writes there, each at its offset and in C order.
    """

    def __init__(
        self, reads: Sequence[tuple[Node, int]] = (), writes: Sequence[tuple[Node, int]] = ()
    ) -> None:
        self.reads, self.writes = reads, writes

    @staticmethod
    def packed(nodes: Sequence[Node], start: int = 0) -> list[tuple[Node, int]]:
        """The nodes one after another."""
        offsets = itertools.accumulate([node.size for node in nodes], initial=start)
        return list(zip(nodes, offsets, strict=False))

    @staticmethod
    def size(placed: Sequence[tuple[Node, int]]) -> int:
        return max((offset + node.size for node, offset in placed), default=0)


class Function:
    """`int32 f(double *a, *b, *c, *d, void *table, double *scratch)`, with a `Port` for each buffer.

    It returns 0, 1 if an index was out of range, or 2 if a user's function raised, whose exception
    `raise_pending` then raises. Buffers come from `padded_zeros`, and each
    thread needs scratch space of its own. Kernels call it through `entry`, which holds the
    addresses of the code and of the table.

    Unless its `expected_calls` repay the effort, the code starts out unoptimised, which compiles
    several times faster. `optimise` swaps in better code, even while chains run: both round alike,
    so the draws don't depend on when.
    """

    def __init__(self, *ports: Port, expected_calls: int = 0) -> None:
        self.ports, self._machine = ports, host()
        builder = Builder()
        parameters = [Value(builder, f"%p{i}", POINTER, 1, 0) for i in range(PORTS + 2)]
        memory = Memory(builder, parameters[-2], parameters[-1], self._machine.lanes)

        def placed(side: str) -> list[tuple[Node, Array]]:
            return [
                (node, Array(pointer, offset, node.shape, contiguous_strides(node.shape)))
                for port, pointer in zip(ports, parameters, strict=False)
                for node, offset in getattr(port, side)
                if node.size
            ]

        generator = Generator(memory, dict(placed("reads")))
        generator.run(placed("writes"))
        status = builder.literal(0, "i32")
        if "status" in generator.shared:
            status = builder.reload(generator.status()).cast("fptosi", "i32")
        if "raised" in generator.shared:
            status = builder.reload(generator.shared["raised"]).as_bool().select(RAISED, status)
        self._least_sizes = [Port.size([*port.reads, *port.writes]) for port in ports]
        self.calls_python = "calls_python" in generator.shared
        self.text = builder.module(ENTRY, parameters, status)
        self.instruction_count = builder.count
        # Roughly how many instructions one call executes.
        self.work = builder.scopes[0].work
        self._table, self.scratch_size = memory.finish()
        self._buffers = memory.buffers
        self._code: list[object] = []
        self.entry = np.array([0, self._table.ctypes.data], np.int64)
        saved = expected_calls * self.work * _SECONDS_SAVED_PER_INSTRUCTION
        self.optimised = saved > self.seconds_to_optimise
        self._install()

    def _install(self) -> None:
        code = self._machine.load(self.text, self.optimised)
        # The code that is replaced stays loaded, since a chain may be inside it.
        self._code.append(code)
        self.entry[0] = code[ENTRY]

    def optimise(self) -> None:
        if not self.optimised:
            self.optimised = True
            self._install()

    @property
    def seconds_to_optimise(self) -> float:
        """A forecast. LLVM's scheduler and register allocator are quadratic in long code."""
        return 2e-3 + 2.5e-5 * self.instruction_count + 2e-8 * self.instruction_count**2

    def __call__(self, *buffers: np.ndarray, scratch: np.ndarray | None = None) -> int:
        scratch = padded_zeros(self.scratch_size) if scratch is None else scratch
        sizes = [buffer.size for buffer in buffers] + [0] * PORTS
        if any(map(operator.lt, sizes, self._least_sizes)):
            raise ValueError(f"the buffers must hold {self._least_sizes} numbers")
        addresses = [buffer.ctypes.data for buffer in buffers] + [0] * (PORTS - len(buffers))
        status = _SIGNATURE(int(self.entry[0]))(*addresses, int(self.entry[1]), scratch.ctypes.data)
        if status == RAISED:
            raise_pending()
        return status
