"""LLVM's code generator and linker, set up for this processor."""

import os
from functools import cache
from typing import Any

import llvmlite.binding as llvm

# The one function that a piece of machine code exports.
ENTRY = "entry"


def fork_safe[Lock: Any](lock: Lock) -> Lock:
    """Make a fork wait for the lock. A child would inherit it held, with no thread to release it."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Processor:
    """The host, less the features whose names start with the given prefixes."""

    def __init__(self, without: tuple[str, ...] = ()) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features()
        features.update({name: False for name in features if name.startswith(without)})
        self.lanes = 8 if features.get("avx512f") else 4 if features.get("avx") else 2
        self.description = llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten()
        self.generator = cache(self._generator)

    def _generator(self, effort: int) -> llvm.TargetMachine:
        triple, name, features = self.description
        target = llvm.Target.from_triple(triple)
        return target.create_target_machine(name, features, effort, "pic", "small", jit=True)

    def new_linker(self) -> llvm.LLJIT:
        # The older linker maps code and constants separately, and aborts the process if they land
        # more than 2 GB apart.
        return llvm.create_lljit_compiler(use_jit_link=True)


def link(image: bytes, linker: llvm.LLJIT, name: str) -> llvm.ResourceTracker:
    """Load an object file, under a name that is new to the linker. Its address is `result[ENTRY]`."""
    builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
    return builder.export_symbol(ENTRY).link(linker, name)
