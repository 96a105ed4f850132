"""What kernels are written with: routines, raw addresses and explicit vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

# Doubles in a vector. Arrays that are read as vectors are padded with zeros to a multiple of it.
LANES = 8

_DOUBLE, _WORD, _INT32 = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
VECTOR = ir.VectorType(_DOUBLE, LANES)

# All that has been declared, for the compiler to learn if it is ever needed.
ROUTINES: list[Callable[..., Any]] = []
INTRINSICS: list["Intrinsic"] = []


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


def routine(function: Any) -> Any:
    """Let compiled code call a function."""
    ROUTINES.append(function)
    return function


@dataclass(eq=False)
class Intrinsic:
    result: Any
    arguments: tuple[Any, ...]
    generate: Callable[..., Any]

    def __call__(self, *_: Any) -> Any:
        raise TypeError(f"only compiled code can call {self.generate.__name__}")


def intrinsic(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Intrinsic]:
    """Let compiled code call a function that writes LLVM instructions, given a builder and values.

    The result and each argument is `int`, `float`, `VECTOR` or `tuple`, which is one of integers.
    The result may also be None, or a dtype, for the address of a record or of an array.
    """

    def declare(generate: Callable[..., Any]) -> Intrinsic:
        INTRINSICS.append(declared := Intrinsic(result, arguments, generate))
        return declared

    return declare


def record_at(dtype: Any) -> Intrinsic:
    """A compiled function from an address to the record, or the array, of this dtype that is there."""
    return intrinsic(np.dtype(dtype), int)(lambda _, address: address)


doubles = record_at(np.float64)
integers = record_at(np.int64)
words = record_at(np.uint64)
int32s = record_at(np.int32)
octets = record_at(np.uint8)


@intrinsic(int, int, tuple)
def call(builder: Any, function: Any, addresses: Any) -> Any:
    """Call the C function at an address with a tuple of addresses, and return its status."""
    args = [builder.extract_value(addresses, i) for i in range(addresses.type.count)]
    callee = builder.inttoptr(function, ir.FunctionType(_INT32, [_WORD] * len(args)).as_pointer())
    return builder.sext(builder.call(callee, args), _WORD)


def _vector_address(builder: Any, address: Any, index: Any) -> Any:
    element = builder.gep(builder.inttoptr(address, _DOUBLE.as_pointer()), [index])
    return builder.bitcast(element, VECTOR.as_pointer())


@intrinsic(VECTOR, int, int)
def load(builder: Any, address: Any, index: Any) -> Any:
    """The vector that starts at an element of an array of doubles. Vectors have +, - and *."""
    return builder.load(_vector_address(builder, address, index), align=8, typ=VECTOR)


@intrinsic(None, int, int, VECTOR)
def store(builder: Any, address: Any, index: Any, vector: Any) -> None:
    builder.store(vector, _vector_address(builder, address, index), align=8)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
    )


@intrinsic(VECTOR, float)
def splat(builder: Any, number: Any) -> Any:
    """A vector with one number in every lane."""
    first = builder.insert_element(ir.Constant(VECTOR, None), number, _INT32(0))
    return _shuffle(builder, first, [0] * LANES)


@intrinsic(float, VECTOR)
def total(builder: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""
    while half := vector.type.count // 2:
        low, high = list(range(half)), list(range(half, 2 * half))
        vector = builder.fadd(_shuffle(builder, vector, low), _shuffle(builder, vector, high))
    return builder.extract_element(vector, _INT32(0))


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
