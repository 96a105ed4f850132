"""Entry points: the compiled functions that Python, or other machine code, calls."""

import ctypes
import hashlib
import threading
import types
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from mixwell.native.kept import file_name, kept, say_once
from mixwell.native.language import ROUTINES, Intrinsic
from mixwell.native.processor import ENTRY, Processor, fork_safe, link

_HERE = Path(__file__).parent


@cache
def source_digest() -> str:
    """Tells this version of mixwell from any other."""
    sources = [path.read_bytes() for path in sorted(_HERE.parent.rglob("*.py"))]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


def _referred_to(function: types.FunctionType) -> Iterator[Any]:
    """A function's instructions, and every value that they might read."""
    codes, names = [function.__code__], list[str]()
    for code in codes:
        codes += [x for x in code.co_consts if isinstance(x, types.CodeType)]
        names += code.co_names
        yield code.co_code, code.co_names, code.co_varnames, code.co_argcount
        yield from (x for x in code.co_consts if not isinstance(x, types.CodeType))
    yield function.__defaults__
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    scopes = [function.__globals__]
    for scope in scopes:
        for value in [scope[name] for name in dict.fromkeys(names) if name in scope]:
            if isinstance(value, types.ModuleType) and value.__name__.startswith("mixwell."):
                scopes += [vars(value)] * all(vars(value) is not x for x in scopes)
            yield value


def _description(root: Callable[..., int]) -> Iterator[str]:
    """All that a function's machine code is made from, in whichever modules it lies.

    The code that is loaded is read rather than its source, which may have been replaced since.
    """
    items: list[Any] = [root]
    seen: dict[Any, int] = {}
    for item in items:
        if isinstance(item, types.FunctionType) and (
            item is root or item.__module__.startswith("mixwell.") or item in ROUTINES
        ):
            items += [] if item in seen else _referred_to(item)
            yield f"function {seen.setdefault(item, len(seen))}"
        elif isinstance(item, Intrinsic):
            items.append(item.generate)
            yield str([str(kind) for kind in (item.result, *item.arguments)])
        elif isinstance(item, np.ndarray):
            yield f"{item.dtype} {item.shape} {item.tobytes().hex()}"
        else:
            # A library's functions and modules count by name, since their text has an address.
            yield getattr(item, "__name__", None) or f"{type(item).__name__} {item}"


class _Loader:
    """Its code stays loaded for as long as the process lasts."""

    def __init__(self) -> None:
        self._processor = Processor()
        self._linker = self._processor.new_linker()
        self._libraries: dict[str, Any] = {}
        # Numba's version doesn't matter, since the code that it made no longer needs it.
        compiler = [(_HERE / name).read_text("utf-8") for name in ("compiler.py", "processor.py")]
        self._setting = [llvmlite.__version__, *self._processor.description, *compiler]

    def file_name(self, function: Callable[..., int]) -> str:
        return file_name(function.__name__.strip("<>"), [*self._setting, *_description(function)])

    def address_of(self, function: Callable[..., int]) -> int:
        def compiled() -> bytes:
            say_once("mixwell is compiling routines on their first use. They are kept for later.")
            from mixwell.native.compiler import object_file

            return object_file(function, self._processor)

        if (name := self.file_name(function)) not in self._libraries:
            self._libraries[name] = link(kept(name, compiled), self._linker, name)
        return self._libraries[name][ENTRY]


_loader = cache(_Loader)
_lock = fork_safe(threading.Lock())


class EntryPoint:
    """A C function of 64-bit integers, compiled when it is first used and then kept on disk."""

    def __init__(self, function: Callable[..., int]) -> None:
        self._function = function
        self._address = 0
        self._type = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + function.__code__.co_argcount))

    @property
    def address(self) -> int:
        if not self._address:
            with _lock:
                self._address = _loader().address_of(self._function)
        return self._address

    def __call__(self, *args: int | np.ndarray) -> int:
        """Call it without the GIL. An array stands for its address."""
        return self._type(self.address)(
            *[a.ctypes.data if isinstance(a, np.ndarray) else a for a in args]
        )
