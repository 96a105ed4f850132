"""Packs models, steps and functions for a worker. What is packed is never stored in a file."""

import importlib
import io
import sys
import types
from functools import cache
from importlib.machinery import PathFinder
from typing import Any

import cloudpickle

from mixwell.graph import Node, Op, ancestors, constant
from mixwell.graph.node import CONSTANT, DATA, OPS, apply


def _operation(name: str) -> Op:
    return OPS[name]


def _global(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _node(_ancestors: list[Node], op: Op, args: tuple[Node, ...], attrs: tuple[Any, ...]) -> Node:
    if op is not DATA:
        return apply(op, args, attrs)
    node = Node(op, args, attrs, attrs[0].contents.lengths, attrs[0].contents.kind)
    node.resizable = True
    return node


@cache
def _send_by_value_unless_importable(name: str) -> None:
    """A module that was loaded from a file off `sys.path`, as tests may be, is lost on a worker."""
    package, module = name.partition(".")[0], sys.modules.get(name)
    own = package in ("mixwell", *sys.stdlib_module_names)
    if not own and hasattr(module, "__file__") and not PathFinder.find_spec(package):
        cloudpickle.register_pickle_by_value(module)


class _Packer(cloudpickle.Pickler):
    """Keeps identities: nodes are interned on arrival, and mixwell's own objects go by name."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._packed: set[Node] = set()
        self._names = {
            id(value): (module_name, name)
            for module_name, module in list(sys.modules.items())
            if module_name.startswith("mixwell.")
            for name, value in list(vars(module).items())
            if type(value).__module__.startswith("mixwell.")
        }

    def reducer_override(self, item: Any) -> Any:
        if type(item) is Node:
            self._packed.add(item)
            if item.op is CONSTANT:
                return constant, (item.value, item.kind)
            # With its ancestors packed first, and in order, no graph is too deep for pickle.
            earlier = ancestors(item.args, stop=self._packed.__contains__)
            earlier = [node for node in earlier if node not in self._packed]
            return _node, (earlier, item.op, item.args, item.attrs)
        if id(item) in self._names:
            return _global, self._names[id(item)]
        if type(item) is Op and OPS.get(item.name) is item:
            return _operation, (item.name,)
        if isinstance(item, types.FunctionType | type):
            _send_by_value_unless_importable(str(item.__module__))
        return super().reducer_override(item)


def pack(item: Any) -> bytes:
    """What `pickle.loads` turns into the item again, in a process with the same mixwell."""
    file = io.BytesIO()
    _Packer(file).dump(item)
    return file.getvalue()
