"""LLVM text to machine code for this processor."""

import itertools
import os
import threading
import weakref
from functools import cache, lru_cache

import llvmlite.binding as llvm

from mixwell.native.processor import ENTRY, Processor, fork_safe, link

_lock = fork_safe(threading.Lock())
# A linker remembers something of every library that it has unloaded, so each links only this many.
_LIBRARIES_PER_LINKER = 64


class Code(dict[str, int]):
    """Addresses by symbol, in machine code that stays loaded for as long as this exists."""


class Machine:
    """A compiler for the host, told to leave out the processor features with the given prefixes."""

    def __init__(self, without: tuple[str, ...]) -> None:
        self._processor = Processor(without)
        self.lanes = self._processor.lanes
        self._numbers = itertools.count()
        # A library has to be closed before its linker, an order that the collector wouldn't keep.
        self._loaded: list[tuple[weakref.ref[Code], llvm.ResourceTracker, llvm.LLJIT]] = []
        # Code is unloaded once it has left this cache and no function uses it.
        self.load = lru_cache(maxsize=64)(self._load)

    def _unload_unused(self) -> None:
        for code, library, _ in self._loaded:
            if code() is None:
                library.close()
        self._loaded = [entry for entry in self._loaded if not entry[1].closed]

    def _load(self, text: str, optimised: bool) -> Code:
        with _lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            if (number := next(self._numbers)) % _LIBRARIES_PER_LINKER == 0:
                self._unload_unused()
                self._linker = self._processor.new_linker()
            image = self._processor.generator(2 * optimised).emit_object(module)
            library = link(image, self._linker, f"model{number}")
            code = Code({ENTRY: library[ENTRY]})
            self._loaded.append((weakref.ref(code), library, self._linker))
            return code


_machine = cache(Machine)


def host() -> Machine:
    """The compiler, less any features that MIXWELL_DISABLE_CPU_FEATURES names, such as avx512."""
    return _machine(
        tuple(os.environ.get("MIXWELL_DISABLE_CPU_FEATURES", "").replace(",", " ").split())
    )
