"""Machine code that calls a user's function: directly if Numba compiled it, or else through Python."""

from __future__ import annotations

import contextvars
import ctypes
import math
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from mixwell.backends.ir import INT, POINTER, Builder, Value
from mixwell.backends.memory import Array, Memory, contiguous_strides
from mixwell.backends.nest import copy, filled
from mixwell.graph import Node
from mixwell.graph.calls import Callee

if TYPE_CHECKING:
    from mixwell.backends.codegen import Generator

# The status of a compiled function inside which the user's function raised.
RAISED = 2
# A call of a small Python function takes as long as this many instructions.
_PYTHON_WORK = 10_000
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_this_thread = threading.local()


def raise_pending() -> None:
    """Raise what a user's function raised, if compiled code on this thread has reported `RAISED`."""
    if (error := vars(_this_thread).pop("error", None)) is not None:
        raise error


def _callback(node: Node, offsets: Sequence[int]) -> Any:
    """A C function of a frame that holds the node's vector, and the arguments at their offsets."""
    args = node.args[1:]
    function = node.attrs[0].at_one_point(args)

    @lru_cache(maxsize=1024)
    def bound_to(address: int) -> tuple[Any, Callable[[], None]]:
        frame = np.ctypeslib.as_array((ctypes.c_double * offsets[-1]).from_address(address))
        result, where = frame[: node.size], 0 if node.size == 1 else slice(None)
        readers = [_reader(x, frame[i : i + x.size]) for x, i in zip(args, offsets, strict=False)]
        first, alone = readers[0], len(readers) == 1

        def run() -> None:
            value = function(first()) if alone else function(*[read() for read in readers])
            result[where if type(value) is not np.ndarray else ...] = value

        # Samplers try points outside the support, where NaN is an answer and no cause for warning.
        context = contextvars.copy_context()
        context.run(np.seterr, all="ignore")
        return context.run, run

    def callback(address: int) -> int:
        # ctypes would swallow an exception, so it travels by the status.
        try:
            within, run = bound_to(address)
            within(run)
        except BaseException as error:
            _this_thread.error = error
            return 1
        return 0

    return _CALLBACK(callback)


def _reader(arg: Node, numbers: np.ndarray) -> Callable[[], Any]:
    """The function may keep or change an argument, so each call gets a copy."""
    view, dtype = numbers.reshape(arg.shape), arg.dtype
    return view.copy if arg.ndim and arg.kind == "float" else lambda: view.astype(dtype)[()]


@contextmanager
def _only_if(builder: Builder, condition: Value) -> Iterator[None]:
    floor = builder.floor
    with builder.loop(condition.cast("zext", INT)) as once:
        builder.floor = once.level
        yield
        builder.floor = floor


def _pointer(memory: Memory, address: int, owner: Any) -> Value:
    memory.buffers.append(owner)
    return memory.integer(address).cast("inttoptr", POINTER)


def _compiled(callee: Callee, args: Sequence[Node]) -> Any:
    """Numba's code for these arguments, or None if it can't be called directly."""
    function: Any = callee.function
    if type(callee) is not Callee or callee.vectorized or "numba" not in sys.modules:
        return None
    import numba
    from numba import types

    if not numba.extending.is_jitted(function):
        return None
    kinds = tuple(numba.typeof(np.zeros(arg.shape, arg.dtype)[()]) for arg in args)
    try:
        signature = function.typingctx.resolve_function_type(numba.typeof(function), kinds, {})
    except numba.core.errors.NumbaError:
        # Called from Python, it raises this again where the user can see it.
        return None
    if signature is None or signature.args not in function.overloads:
        return None
    code = function.overloads[signature.args]
    given = [getattr(kind, "dtype", kind) for kind in kinds]
    if code.objectmode or given != [getattr(kind, "dtype", kind) for kind in signature.args]:
        return None
    parts, shapes = _flattened(signature.return_type), callee.shapes(args)
    fits = len(parts) == len(shapes) and all(
        isinstance(part, types.Array)
        and part.dtype == types.float64
        and part.ndim == len(shape) < 2
        if shape
        else part == types.float64
        for part, shape in zip(parts, shapes, strict=True)
    )
    return code if fits and types.boolean not in given else None


def _flattened(kind: Any) -> list[Any]:
    from numba import types

    return (
        [x for part in kind for x in _flattened(part)]
        if isinstance(kind, types.BaseTuple)
        else [kind]
    )


# Numba passes and returns an array as these words, of which the last two repeat for each axis.
_OWNER, _PARENT, _COUNT, _ITEM_SIZE, _DATA, _LENGTH, _STRIDE = range(7)


def _words_of(memory: Memory, arg: Node, array: Array) -> list[Value]:
    builder, start = memory.builder, memory.start(array)
    if not arg.ndim:
        number = builder.reload(start)
        return [number if arg.kind == "float" else number.cast("fptosi", INT)]
    if arg.kind != "float":
        with builder.loop(memory.integer(arg.size)) as loop:
            at = builder.address(start, loop.counter)
            builder.store(builder.reload(at).cast("fptosi", INT), at)
    layout = [*arg.shape, *[8 * stride for stride in array.strides]]
    return [*map(memory.integer, (0, 0, arg.size, 8)), start, *map(memory.integer, layout)]


def _call_directly(
    memory: Memory, node: Node, code: Any, words: list[Value], result: Value, done: Value
) -> None:
    """Follow Numba's convention, `status f(result *, exception **, arguments...)`.

    Sets `done` unless the function raised, or returned an array of another length.
    """
    builder, shapes = memory.builder, node.attrs[0].shapes(node.args[1:])
    returned = memory.reserve(7 * len(shapes))
    entry = _pointer(memory, code.library.get_pointer_to_function(code.fndesc.mangled_name), code)
    text = builder.call_text(entry, "i32", [returned, memory.reserve(1), *words])
    with _only_if(builder, builder.effect(text, "i32").equals(0)):
        builder.store(builder.literal(1.0), done)
        for shape in shapes:
            if not shape:
                builder.store(builder.reload(returned), result)
            else:
                _take_vector(memory, returned, shape[0], result, done)
            returned = builder.address(returned, 7 if shape else 1)
            result = builder.address(result, memory.integer(math.prod(shape)))


def _take_vector(memory: Memory, returned: Value, length: int, result: Value, done: Value) -> None:
    from numba.core.runtime import _nrt_python

    builder = memory.builder
    owner, count, stride = (
        builder.reload(builder.address(returned, i), element=INT) for i in (_OWNER, _COUNT, _STRIDE)
    )
    data = builder.reload(builder.address(returned, _DATA), element=POINTER)
    fits = count.equals(memory.integer(length))
    builder.store(fits.select(builder.reload(done), 0.0), done)
    with builder.loop(fits.select(count, 0)) as loop:
        number = builder.reload(builder.address(data, loop.counter * stride, "i8"))
        builder.store(number, builder.address(result, loop.counter))
    with _only_if(builder, owner.differs(0)):
        release = _pointer(memory, _nrt_python.c_helpers["MemInfo_release"], None)
        builder.effect(builder.call_text(release, "void", [owner]))


def emit(generator: Generator, node: Node) -> Array:
    """The call. Once one has raised, the rest are skipped."""
    memory, builder, args = generator.memory, generator.builder, node.args[1:]
    offsets = np.cumsum([node.size, *[arg.size for arg in args]]).tolist()
    frame, done = memory.reserve(offsets[-1]), filled(memory, (), 0.0).pointer
    raised = generator.once("raised", lambda: filled(memory, (), 0.0).pointer)
    sources = [generator.locate(arg) for arg in args]
    slots = [
        Array(frame, offset, arg.shape, contiguous_strides(arg.shape))
        for arg, offset in zip(args, offsets, strict=False)
    ]
    enabled = generator.scalar(generator.locate(node.args[0])).differs(0.0)
    enabled = enabled & builder.reload(raised).equals(0.0)
    result = Array(frame, 0, node.shape, (1,))
    copy(memory, builder.literal(math.nan), result)

    def pass_arguments() -> None:
        for source, slot in zip(sources, slots, strict=True):
            if 0 not in slot.shape:
                copy(memory, source, slot)

    if compiled := _compiled(node.attrs[0], args):
        pass_arguments()
        with _only_if(builder, enabled):
            words = [w for pair in zip(args, slots, strict=True) for w in _words_of(memory, *pair)]
            _call_directly(memory, node, compiled, words, frame, done)
    elif node.attrs[0].work is not None:
        builder.scopes[-1].work += node.attrs[0].work
    else:
        generator.shared["calls_python"] = True
        builder.scopes[-1].work += _PYTHON_WORK
    # Python repeats a direct call that failed, and so raises its exception.
    callback = _callback(node, offsets)
    entry = _pointer(memory, ctypes.cast(callback, ctypes.c_void_p).value or 0, callback)
    with _only_if(builder, enabled & builder.reload(done).equals(0.0)):
        pass_arguments()
        status = builder.effect(builder.call_text(entry, "i32", [frame]), "i32")
        builder.store(status.differs(0).as_double(), raised)
    return result
