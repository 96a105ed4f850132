"""From a Python function to an object file that needs nothing but the C library, by way of Numba."""

import operator
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_jitable, register_model

from mixwell.native.language import INTRINSICS, ROUTINES, VECTOR, Intrinsic
from mixwell.native.processor import ENTRY, Processor

_OPTIONS = {"error_model": "numpy", "_nrt": False}
# Numba reaches these functions of the C library through wrappers of its own.
_WRAPPED = {"numba_ldexp": "ldexp", "numba_frexp": "frexp", "numba_gamma": "tgamma"}


class _Vector(types.Type):
    pass


_vector = _Vector("vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


def _numba_type(kind: Any, given: Any = ()) -> Any:
    if isinstance(kind, np.dtype):
        return numba.from_dtype(kind) if kind.names else types.CPointer(numba.from_dtype(kind))
    if kind is tuple:
        return types.UniTuple(types.int64, len(given))
    return {int: types.int64, float: types.float64, VECTOR: _vector, None: types.void}[kind]


def _teach(key: Any, intrinsic: Intrinsic) -> None:
    """Make calls of `key` compile as the intrinsic."""

    class Template(AbstractTemplate):
        def generic(self, args: tuple[Any, ...], _: Any) -> Any:
            if len(args) != len(intrinsic.arguments):
                return None
            wanted = list(map(_numba_type, intrinsic.arguments, args))
            fits = all(map(self.context.can_convert, args, wanted))
            return _numba_type(intrinsic.result)(*wanted) if fits else None

    Template.key = key
    infer_global(key, types.Function(Template))
    patterns = [types.UniTuple if x is tuple else _numba_type(x) for x in intrinsic.arguments]

    @lower_builtin(key, *patterns)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = intrinsic.generate(builder, *args)
        if isinstance(intrinsic.result, np.dtype):
            return builder.inttoptr(value, context.get_value_type(signature.return_type))
        return context.get_dummy_value() if value is None else value


def _teach_operators(opcode: str, *operators: Any) -> None:
    def generate(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, opcode)(a, b, flags=("contract",))

    for key in operators:
        _teach(key, Intrinsic(VECTOR, (VECTOR, VECTOR), generate))


_teach_operators("fadd", operator.add, operator.iadd)
_teach_operators("fsub", operator.sub, operator.isub)
_teach_operators("fmul", operator.mul, operator.imul)


@cache
def _learn(declared: Any) -> None:
    if isinstance(declared, Intrinsic):
        _teach(declared, declared)
    else:
        register_jitable(**_OPTIONS)(declared)


def _entry_text(name: str, count: int) -> str:
    """A C function around Numba's `status f(result *, exception **, arguments...)`.

    Numba's own wrapper would need the interpreter, to report exceptions. Kernels raise none.
    """
    parameters = [f"i64 %p{i}" for i in range(count)]
    return f"""
        define i64 @{ENTRY}({", ".join(parameters)}) {{
          %result = alloca i64
          %exception = alloca ptr
          store i64 0, ptr %result
          call i32 @"{name}"({", ".join(["ptr %result", "ptr %exception", *parameters])})
          %value = load i64, ptr %result
          ret i64 %value
        }}
    """


def object_file(function: Callable[..., int], processor: Processor) -> bytes:
    """Compile a function of integers, with all that it calls."""
    for declared in (*ROUTINES, *INTRINSICS):
        _learn(declared)
    count = function.__code__.co_argcount
    compiled = numba.cfunc(types.int64(*[types.int64] * count), **_OPTIONS)(function)
    text = compiled.inspect_llvm() + _entry_text(compiled.native_name.removeprefix("cfunc."), count)
    generator = processor.generator(3)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        for symbol in (*module.functions, *module.global_variables):
            if symbol.is_declaration:
                symbol.name = _WRAPPED.get(symbol.name, symbol.name)
            elif symbol.name != ENTRY:
                symbol.linkage = "internal"
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(module, llvm.create_pass_builder(generator, llvm.PipelineTuningOptions()))
        for symbol in (*module.functions, *module.global_variables):
            # Numba's helpers, the interpreter's, and addresses that hold in this process alone.
            if re.match(r"numba[_.]|NRT_|_?Py", symbol.name):
                raise TypeError(f"{function.__name__} can't stand alone: it needs {symbol.name}")
        return generator.emit_object(module)
