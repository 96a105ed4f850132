"""LLVM text to machine code for this processor."""

import itertools
import os
import threading
import weakref
from functools import cache, lru_cache

import llvmlite.binding as llvm

from mixwell.native import fork_safe

ENTRY = "model"
_lock = fork_safe(threading.Lock())
# A linker remembers something of every library that it has unloaded, so each links only this many.
_LIBRARIES_PER_LINKER = 64


class Code(dict[str, int]):
    """Addresses by symbol, in machine code that stays loaded for as long as this exists."""


class Machine:
    """A compiler for the host, told to leave out the processor features with the given prefixes."""

    def __init__(self, without: tuple[str, ...]) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features()
        features.update({name: False for name in features if name.startswith(without)})
        self.lanes = 8 if features.get("avx512f") else 4 if features.get("avx") else 2
        target = llvm.Target.from_triple(llvm.get_process_triple())
        self._generators = {
            optimised: target.create_target_machine(
                llvm.get_host_cpu_name(),
                features.flatten(),
                2 * optimised,
                "pic",
                "small",
                jit=True,
            )
            for optimised in (False, True)
        }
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
                # The older linker maps code and constants separately, and aborts the process if
                # they land more than 2 GB apart.
                self._linker = llvm.create_lljit_compiler(use_jit_link=True)
            image = self._generators[optimised].emit_object(module)
            builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
            library = builder.export_symbol(ENTRY).link(self._linker, f"model{number}")
            code = Code({ENTRY: library[ENTRY]})
            self._loaded.append((weakref.ref(code), library, self._linker))
            return code


_machine = cache(Machine)


def host() -> Machine:
    """The compiler, less any features that MIXWELL_DISABLE_CPU_FEATURES names, such as avx512."""
    return _machine(
        tuple(os.environ.get("MIXWELL_DISABLE_CPU_FEATURES", "").replace(",", " ").split())
    )
