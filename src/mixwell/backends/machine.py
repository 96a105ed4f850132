"""LLVM text to machine code for this processor."""

import itertools
import os
import threading
from functools import cache, lru_cache

import llvmlite.binding as llvm

from mixwell.native import fork_safe

ENTRY = "model"
_lock = fork_safe(threading.Lock())
_library_numbers = itertools.count()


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
        self._linker = llvm.create_lljit_compiler()
        # Code is unloaded once it has left this cache and no function uses it.
        self.load = lru_cache(maxsize=64)(self._load)

    def _load(self, text: str, optimised: bool) -> llvm.ResourceTracker:
        with _lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            code = self._generators[optimised].emit_object(module)
            library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            return library.export_symbol(ENTRY).link(self._linker, f"model{next(_library_numbers)}")


_machine = cache(Machine)


def host() -> Machine:
    """The compiler, less any features that MIXWELL_DISABLE_CPU_FEATURES names, such as avx512."""
    return _machine(
        tuple(os.environ.get("MIXWELL_DISABLE_CPU_FEATURES", "").replace(",", " ").split())
    )
