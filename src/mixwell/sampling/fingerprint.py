"""Digests of a model, of settings and of mixwell itself, which are the same in every process."""

import dis
import functools
import hashlib
import types
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mixwell.graph import Node, Op
from mixwell.graph.node import Tag
from mixwell.native import EntryPoint

_PLAIN = (bool, int, float, complex, str, bytes, type(None), type(...), slice, range)


@functools.cache
def release() -> str:
    """The version, and a digest of the source: two installations from git may share a version."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return f"{version('mixwell')}+{digest.hexdigest()[:12]}"


def _captured(function: types.FunctionType, kinds: tuple[type, ...]) -> Iterator[Any]:
    """What a function reads from outside, less its own counters and other modules' functions."""
    codes = [function.__code__]
    for code in codes:
        codes += [x for x in code.co_consts if isinstance(x, types.CodeType)]
    known = function.__globals__
    outside = {name: known[name] for code in codes for name in code.co_names if name in known}
    for name, cell in zip(codes[0].co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            outside[name] = cell.cell_contents
    assigned = {
        instruction.argval
        for code in codes
        for instruction in dis.get_instructions(code)
        if instruction.opname in ("STORE_GLOBAL", "STORE_DEREF")
    }
    for value in (value for name, value in outside.items() if name not in assigned):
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


def fingerprint(root: Any, captured: tuple[type, ...] = (int, float, np.ndarray)) -> str:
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
