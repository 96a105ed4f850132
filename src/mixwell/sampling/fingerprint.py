"""A digest of a model or of settings, which is the same in every process."""

import functools
import hashlib
import types
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from mixwell.graph import Node, Op
from mixwell.graph.node import Tag
from mixwell.native import EntryPoint

_PLAIN = (bool, int, float, complex, str, bytes, type(None), type(...), slice, range)


def _captured(function: types.FunctionType, kinds: tuple[type, ...]) -> Iterator[Any]:
    """What a function reads from outside, less the functions of other modules."""
    codes, values = [function.__code__], []
    for code in codes:
        codes += [x for x in code.co_consts if isinstance(x, types.CodeType)]
        values += [function.__globals__[n] for n in code.co_names if n in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            values.append(cell.cell_contents)
    for value in values:
        if isinstance(value, types.FunctionType):
            if value.__module__ == function.__module__:
                yield value
        elif isinstance(value, kinds):
            yield value


def _parts(item: Any, captured: tuple[type, ...]) -> list[Any]:
    """What an object is made of, less its caches and its place in a source file."""
    if isinstance(item, Node):
        contents = [] if item.args else [item.value]
        return [item.op, item.kind, *item.attrs, len(item.args), *item.args, *contents]
    if isinstance(item, Op):
        return [item.name]
    if isinstance(item, Tag):
        return [item.name, item.contents]
    if isinstance(item, Mapping):
        return [part for pair in item.items() for part in pair]
    if isinstance(item, set | frozenset):
        return sorted(map(fingerprint, item))
    if isinstance(item, list | tuple):
        return list(item)
    if isinstance(item, types.FunctionType):
        return [item.__code__, item.__defaults__, item.__kwdefaults__, *_captured(item, captured)]
    if isinstance(item, types.CodeType):
        return [item.co_code, item.co_names, item.co_consts]
    if isinstance(item, types.MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, functools.partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, type | types.ModuleType | types.BuiltinFunctionType | np.ufunc):
        return [item.__name__]
    if hasattr(item, "__wrapped__"):
        return [item.__wrapped__]
    if hasattr(item, "__array__"):
        array = np.asarray(item)
        return [array.tolist() if array.dtype == object else array]
    if isinstance(item, EntryPoint) or not hasattr(item, "__dict__"):
        return []
    return [
        (name, value)
        for name, value in sorted(vars(item).items())
        if not isinstance(getattr(type(item), name, None), functools.cached_property)
    ]


def fingerprint(root: Any, captured: tuple[type, ...] = (object,)) -> str:
    """A Python function counts by its code, and by the values of the `captured` types that it reads."""
    # Graphs may be deep, so this doesn't recurse.
    digest, pending = hashlib.sha256(), [root]
    # Each object is kept, so that its id stays its own.
    seen: dict[int, tuple[int, Any]] = {}
    while pending:
        item = pending.pop()
        if isinstance(item, np.generic):
            item = item.item()
        if isinstance(item, _PLAIN):
            digest.update(f"{item!r},".encode())
        elif type(item) is np.ndarray and item.dtype != object:
            digest.update(f"{item.dtype}{item.shape}".encode())
            digest.update(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
        elif id(item) in seen:
            digest.update(f"#{seen[id(item)][0]},".encode())
        else:
            if not isinstance(item, tuple | frozenset):
                seen[id(item)] = len(seen), item
            parts = _parts(item, captured)
            digest.update(f"{type(item).__name__}:{len(parts)},".encode())
            pending += reversed(parts)
    return digest.hexdigest()
