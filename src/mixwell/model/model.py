"""The container that a `with` block fills."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from mixwell.errors import ModelError, blaming, suggestion
from mixwell.graph import Node, Substitution, placeholders
from mixwell.graph.interpret import frozen
from mixwell.graph.node import DATA, current_lengths
from mixwell.model.density import Density
from mixwell.model.joint import Factor, Joint, Unknown

_open_models: ContextVar[tuple[Model, ...]] = ContextVar("open_models", default=())


def current_model(model: Model | None = None) -> Model:
    """The given model, or that of the innermost `with` block."""
    if model is not None:
        if not isinstance(model, Model):
            raise TypeError(f"`model` must be a pm.Model, got {model!r}")
        return model
    if not _open_models.get():
        raise TypeError(
            "there is no model here: put this inside `with pm.Model():`, or pass `model=`"
        )
    return _open_models.get()[-1]


class Model:
    """A Bayesian model. Variables made inside `with pm.Model():` belong to it.

    `coords` maps the name of each dimension to its labels, for use as `dims=` of a variable.
    """

    def __init__(self, *, coords: Mapping[str, Sequence[Any]] | None = None) -> None:
        self.named_vars: dict[str, Node] = {}
        self.coords: dict[str, Sequence[Any]] = dict(coords or {})
        self.dims: dict[str, tuple[str, ...]] = {}
        self.unknowns: list[Unknown] = []
        self.factors: list[Factor] = []
        # What a trace records: the unknowns and the deterministics.
        self.outputs: dict[str, Node] = {}
        # The leaf that stands for each observed variable, and its data.
        self.observations: dict[Node, Node] = {}
        self._density: tuple[list[Node], Density] | None = None

    def __enter__(self) -> Self:
        _open_models.set((*_open_models.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _open_models.set(_open_models.get()[:-1])

    def __getitem__(self, name: str) -> Node:
        if name not in self.named_vars:
            raise KeyError(
                f"the model has no variable {name!r}. {suggestion(name, self.named_vars)}"
            )
        return self.named_vars[name]

    def __contains__(self, name: str) -> bool:
        return name in self.named_vars

    @property
    def free_RVs(self) -> list[Node]:  # noqa: N802
        return [unknown.node for unknown in self.unknowns]

    def shape_of(self, dims: Sequence[str]) -> tuple[int, ...]:
        for dim in dims:
            if dim not in self.coords:
                raise ModelError(f"the model has no coords {dim!r}. {suggestion(dim, self.coords)}")
        return tuple(len(self.coords[dim]) for dim in dims)

    def check_name(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(
                f"a variable's first argument is its name, got {name!r}; "
                "for a distribution without a name, use .dist(...)"
            )
        if name in self.named_vars:
            raise ModelError(f"the model already has a variable named {name!r}")
        if name in ("chain", "draw") or name in self.coords or "/" in name:
            raise ModelError(
                f"{name!r} can't name a variable: it names a dimension, or holds a '/'"
            )

    def add_name(self, name: str, node: Node, dims: Sequence[str] | None = None) -> Node:
        self.check_name(name)
        if dims is not None:
            with blaming(name):
                shape = current_lengths(node)
                if len(dims) != len(shape) or any(
                    dim in self.coords and len(self.coords[dim]) != n
                    for dim, n in zip(dims, shape, strict=True)
                ):
                    raise ModelError(f"its shape {shape} doesn't match its dims {tuple(dims)}")
            self.dims[name] = tuple(dims)
        self.named_vars[name] = node
        return node

    def add_unknown(self, unknown: Unknown, dims: Sequence[str] | None = None) -> Node:
        with blaming(unknown.name):
            unknown.full_transform()[0].free_shape(current_lengths(unknown.node))
        self.outputs[unknown.name] = self.add_name(unknown.name, unknown.node, dims)
        self.unknowns.append(unknown)
        return unknown.node

    def add_factor(self, factor: Factor) -> None:
        """Multiply the density by a factor over any expression, such as a slice of an array."""
        with blaming(factor.name):
            factor.validate()
        self.factors.append(factor)

    def freeze(self) -> Joint:
        """A snapshot with today's data, checked again if that data can have changed."""
        rebuild = Substitution(visit=frozen)
        observed = {}
        for leaf, data in self.observations.items():
            rebuild.rebuilt[leaf] = rebuild(data)
            if leaf.name:
                observed[leaf.name] = rebuild(data)
        has_data = any(node.op is DATA for node in self.named_vars.values())
        unknowns, factors, outputs = [], [], {}
        for unknown in self.unknowns:
            with blaming(unknown.name):
                unknowns.append(unknown.map(rebuild))
                if has_data:
                    unknowns[-1].prior.validate()
        for factor in self.factors:
            with blaming(factor.name):
                factors.append(factor.map(rebuild))
                if has_data:
                    factors[-1].validate()
        for name, node in self.outputs.items():
            with blaming(name):
                outputs[name] = rebuild(node)
        own = {unknown.node for unknown in unknowns}
        for leaf in placeholders(list(rebuild.rebuilt.values())):
            if leaf not in own:
                raise ModelError(f"the variable {leaf.name!r} belongs to another model")
        return Joint(unknowns, factors, outputs, observed)

    def logp_and_grad(self, point: Mapping[Any, Any]) -> tuple[float, dict[str, np.ndarray]]:
        """The joint log density with every constant, and its gradient in each continuous unknown.

        Both are in the variables' own units: no Jacobian is included.
        """
        state: list[Any] = [
            x.attrs[0].contents if x.op is DATA else x for x in self.named_vars.values()
        ]
        state += self.factors
        if self._density is None or self._density[0] != state:
            self._density = state, Density(self.freeze())
        return self._density[1](point)
