"""NumPy's and SciPy's linear algebra libraries: their threads, and the addresses of their routines."""

import ctypes
import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from mixwell.native.processor import fork_safe

_lock = fork_safe(threading.Lock())
_open_blocks = 0
# The limits in force, in the order they were set, by whether they cover SciPy's own library.
_limits: dict[bool, Any] = {}


@cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _limit() -> None:
    with_scipy = "scipy.linalg.cython_blas" in sys.modules
    if _open_blocks and with_scipy not in _limits:
        _limits[with_scipy] = _libraries(with_scipy).limit(limits=1)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: the chains use the cores, and its rounding must not depend on them."""
    global _open_blocks
    try:
        with _lock:
            _open_blocks += 1
            _limit()
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            while _limits and not _open_blocks:
                _limits.popitem()[1].restore_original_limits()


def scipy_module(name: str) -> Any:
    """A module of SciPy's, which is slow to import, with its BLAS brought under `serial_blas`."""
    module = importlib.import_module(f"scipy.{name}")
    importlib.import_module("scipy.linalg.cython_blas")
    with _lock:
        _limit()
    return module


def scipy_address(module: str, name: str) -> int:
    """Of a C function that one of SciPy's Cython modules exports."""
    capsule = scipy_module(module).__pyx_capi__[name]
    return _capsule_pointer(capsule, _capsule_name(capsule))


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
