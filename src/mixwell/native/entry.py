"""Entry points, and the files that keep their machine code from one process to the next."""

import ctypes
import hashlib
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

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


def _folders() -> list[Path]:
    """Where machine code is looked for, and kept in the first that takes it."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "mixwell")]
    own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [_HERE / "__pycache__", *[Path(own, "mixwell")] * os.path.isabs(own)]


def _checksum(image: bytes) -> bytes:
    return hashlib.sha256(image).hexdigest().encode()


def _kept(name: str) -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            checksum, _, image = (folder / name).read_bytes().partition(b"\n")
            if checksum == _checksum(image):
                return image
    return None


def _keep(name: str, image: bytes) -> None:
    """Processes may write one file at once. What they leave in part fails its checksum."""
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(_checksum(image) + b"\n" + image)
            return
    _say_once(
        "mixwell has nowhere to keep compiled samplers: set NUMBA_CACHE_DIR to a "
        "writable directory, or each process will compile them again."
    )


@cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)


class _Loader:
    """Its code stays loaded for as long as the process lasts."""

    def __init__(self) -> None:
        self._processor = Processor()
        self._linker = self._processor.new_linker()
        self._libraries: dict[str, Any] = {}
        # Numba's version doesn't matter, since the code that it made no longer needs it.
        compiler = [(_HERE / name).read_text("utf-8") for name in ("compiler.py", "processor.py")]
        self._setting = [sys.version, llvmlite.__version__, *self._processor.description, *compiler]

    def file_name(self, function: Callable[..., int]) -> str:
        text = "\n".join([*self._setting, *_description(function)])
        return f"{function.__name__}-{hashlib.sha256(text.encode()).hexdigest()[:32]}.kernel"

    def address_of(self, function: Callable[..., int]) -> int:
        if (name := self.file_name(function)) not in self._libraries:
            if (image := _kept(name)) is None:
                _say_once(
                    "mixwell is compiling routines on their first use. They are kept for later."
                )
                from mixwell.native.compiler import object_file

                _keep(name, image := object_file(function, self._processor))
            self._libraries[name] = link(image, self._linker, name)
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
