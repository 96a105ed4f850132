"""What all Numba code here is written with: raw addresses, explicit vectors and cached entry points.

Compiled routines take addresses rather than arrays. They have C signatures, run without the GIL,
count no references, and compile in a fraction of the time.
"""

import hashlib
import operator
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.extending import models, overload, register_jitable, register_model

# Doubles in a vector. Arrays that are read as vectors are padded with zeros to a multiple of it.
LANES = 8

_DOUBLE, _WORD, _INT32 = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_DOUBLE, LANES)
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_NUMBA_SOURCE = (
    b"@routine",
    b"routine(",
    b"@intrinsic",
    b"@EntryPoint",
    b"EntryPoint(",
    b"record_at(",
)

intrinsic: Callable[[Any], Any] = numba.extending.intrinsic
routine: Callable[[Any], Any] = register_jitable(**_OPTIONS)


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


_Lock = TypeVar("_Lock", bound=Any)


def fork_safe(lock: _Lock) -> _Lock:
    """Make a fork wait for the lock. A child would inherit it held, with no thread to release it."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


@cache
def source_digest() -> str:
    """Numba's cache misses edits to the functions that an entry point calls in other files."""
    root, digest = Path(__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("*.py")):
        source = path.read_bytes()
        if b"mixwell.native" in source and any(mark in source for mark in _NUMBA_SOURCE):
            digest.update(source)
    return digest.hexdigest()[:16]


@cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)


class _Notice(event.Listener):
    """Explains the wait if Numba has to compile."""

    def on_start(self, _: event.Event) -> None:
        _say_once("mixwell is compiling its samplers. This happens once after installing.")

    def on_end(self, _: event.Event) -> None:
        pass


class EntryPoint:
    """A C function of 64-bit integers, compiled when it is first used and then cached on disk."""

    _lock = fork_safe(threading.Lock())

    def __init__(self, function: Callable[..., int]) -> None:
        self._function = function
        self._code: Any = None

    def _compile(self) -> Any:
        function = self._function
        signature = types.int64(*[types.int64] * function.__code__.co_argcount)
        function.__qualname__ = f"{function.__name__}_{source_digest()}"
        try:
            return numba.cfunc(signature, cache=True, **_OPTIONS)(function)
        except (OSError, RuntimeError):
            # Numba can write neither beside the package nor in the user's cache directory.
            _say_once(
                "mixwell has nowhere to keep compiled samplers: set NUMBA_CACHE_DIR to a "
                "writable directory, or each process will compile them again."
            )
            return numba.cfunc(signature, **_OPTIONS)(function)

    @property
    def _compiled(self) -> Any:
        if self._code is None:
            with self._lock, event.install_listener("numba:run_pass", _Notice()):
                self._code = self._code or self._compile()
        return self._code

    @property
    def address(self) -> int:
        return self._compiled.address

    def __call__(self, *args: int | np.ndarray) -> int:
        """Call it without the GIL. An array stands for its address."""
        return self._compiled.ctypes(
            *[a.ctypes.data if isinstance(a, np.ndarray) else a for a in args]
        )


def _caster(result: types.Type) -> Any:
    @intrinsic
    def cast(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(result))

        return result(types.int64), generate

    return cast


doubles = _caster(types.CPointer(types.float64))
integers = _caster(types.CPointer(types.int64))
words = _caster(types.CPointer(types.uint64))
int32s = _caster(types.CPointer(types.int32))
octets = _caster(types.CPointer(types.uint8))


def record_at(dtype: np.dtype) -> Any:
    """A compiled function from an address to the record of this dtype that lies there."""
    return _caster(numba.from_dtype(dtype))


@intrinsic
def call(_: Any, function: Any, args: Any) -> Any:
    """Call the C function at an address with a tuple of addresses, and return its status."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = ir.FunctionType(_INT32, [_WORD] * len(args))
        callee = builder.inttoptr(values[0], prototype.as_pointer())
        return builder.sext(builder.call(callee, cgutils.unpack_tuple(builder, values[1])), _WORD)

    return types.int64(types.int64, types.UniTuple(types.int64, len(args))), generate


class _Vector(types.Type):
    pass


_vector = _Vector("vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _vector_address(builder: Any, address: Any, index: Any) -> Any:
    element = builder.gep(builder.inttoptr(address, _DOUBLE.as_pointer()), [index])
    return builder.bitcast(element, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, address: Any, index: Any) -> Any:
    """The vector that starts at an element of an array of doubles."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_vector_address(builder, *args), align=8, typ=_VECTOR)

    return _vector(types.int64, types.int64), generate


@intrinsic
def store(_: Any, address: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _vector_address(builder, *args[:2]), align=8)

    return types.void(types.int64, types.int64, _vector), generate


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
    )


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """A vector with one number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, None), args[0], _INT32(0))
        return _shuffle(builder, first, [0] * LANES)

    return _vector(types.float64), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while half := value.type.count // 2:
            low, high = list(range(half)), list(range(half, 2 * half))
            value = builder.fadd(_shuffle(builder, value, low), _shuffle(builder, value, high))
        return builder.extract_element(value, _INT32(0))

    return types.float64(_vector), generate


def _define_operator(opcode: str, *operators: Any) -> None:
    @intrinsic
    def operation(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, opcode)(*args, flags=("contract",))

        return _vector(_vector, _vector), generate

    def implementation(a, b):  # type: ignore[no-untyped-def]
        return (lambda a, b: operation(a, b)) if a == b == _vector else None

    for python_operator in operators:
        overload(python_operator, jit_options=_OPTIONS)(implementation)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)


@routine
def dot(a: int, b: int, size: int) -> float:
    sums = splat(0.0)
    for i in range(0, size, LANES):
        sums += load(a, i) * load(b, i)
    return total(sums)


@routine
def copy(target: int, source: int, size: int) -> None:
    for i in range(0, size, LANES):
        store(target, i, load(source, i))


@routine
def assign(target: int, source: int, count: int) -> int:
    """Copy exactly `count` doubles, where there is no padding. Returns the address after them."""
    for i in range(count):
        doubles(target)[i] = doubles(source)[i]
    return target + 8 * count


@routine
def add_scaled(target: int, start: int, factor: float, direction: int, size: int) -> None:
    """target = start + factor × direction."""
    for i in range(0, size, LANES):
        store(target, i, load(start, i) + splat(factor) * load(direction, i))
