"""The container that a `with` block fills."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from mixwell.errors import ModelError, blaming, suggestion, suggests_keywords
from mixwell.graph import Node, Shape, Substitution, ancestors, placeholders
from mixwell.graph.arrays import row_listener
from mixwell.graph.interpret import frozen
from mixwell.graph.node import DATA, PLACEHOLDER, current_lengths, replace_data
from mixwell.model import describe
from mixwell.model.density import Density
from mixwell.model.dimensions import Dimensions, Dims, as_dims, in_order
from mixwell.model.generative import generative
from mixwell.model.inputs import (
    RowLabels,
    explain_foreign_operator,
    new_contents,
    refuse_missing,
    today,
)
from mixwell.model.joint import Factor, Joint, Unknown
from mixwell.model.names import Names, name_of, names_of

_open_models: ContextVar[tuple[Model, ...]] = ContextVar("open_models", default=())


def open_model() -> Model | None:
    """The model of the innermost `with` block, if there is one."""
    return _open_models.get()[-1] if _open_models.get() else None


def current_model(model: Model | None = None) -> Model:
    """The given model, or that of the innermost `with` block."""
    if model is not None:
        if not isinstance(model, Model):
            raise TypeError(f"`model` must be a pm.Model, got {model!r}")
        return model
    if (model := open_model()) is None:
        raise TypeError(
            "there is no model here: put this inside `with pm.Model():`, or pass `model=`"
        )
    return model


def _set_open_models(models: tuple[Model, ...]) -> None:
    _open_models.set(models)
    row_listener.set(models[-1].row_labels.note if models else None)


class Model(Dimensions):
    """A Bayesian model. Variables made inside `with pm.Model():` belong to it.

    `coords` maps the name of each dimension to its labels, for use as `dims=` of a variable.
    `name` and `check_bounds` are PyMC's: a model has no name, and bounds are always checked.
    """

    # What it was written in, which its traces record.
    language = "Python"
    # What `pm.sample` records unless it is told; None for all of `outputs`.
    default_var_names: Sequence[str] | None = None
    # Whether `pm.sample` draws the unknowns that no factor depends on after its chains have run.
    predicts_afterwards = False

    @suggests_keywords
    def __init__(
        self, name: str = "", coords: Mapping[str, Any] | None = None, check_bounds: bool = True
    ) -> None:
        if name:
            raise TypeError(
                "a model has no name, since there are no submodels: give its variables a prefix "
                "yourself, and pass the coords by keyword"
            )
        super().__init__()
        self.named_vars: dict[str, Node] = {}
        self.unknowns: list[Unknown] = []
        self.factors: list[Factor] = []
        # What a trace records: the unknowns and the deterministics.
        self.outputs: dict[str, Node] = {}
        # The leaf that stands for each observed variable, and its data, gaps filled by unknowns.
        self.observations: dict[Node, Node] = {}
        # For data with missing values: the data, and where they were when the model was built.
        self.gaps: dict[str, tuple[Node, np.ndarray]] = {}
        # For an observed variable that is several factors: how their joined terms are arranged.
        self.likelihood_order: dict[str, np.ndarray] = {}
        self.row_labels = RowLabels()
        # The data that has been replaced since it was declared, and the shape that it had then.
        self.replaced: dict[str, Shape] = {}
        self._complete: set[Node] = set()
        self._density: tuple[list[Node], list[Any], Density] | None = None
        self.add_coords(coords or {})

    def __enter__(self) -> Self:
        _set_open_models((*_open_models.get(), self))
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        _set_open_models(_open_models.get()[:-1])
        if error is not None:
            explain_foreign_operator(error)

    def __repr__(self) -> str:
        return describe.as_text(self)

    str_repr = __repr__

    def _repr_html_(self) -> str:
        return describe.as_html(self)

    def to_graphviz(self, *, var_names: Names = None, graph_attr: Any = None) -> Any:
        """The model as a `graphviz.Digraph`, which a notebook shows as a diagram."""
        return describe.as_graphviz(self, var_names, graph_attr)

    def __getattr__(self, name: str) -> Node:
        """`model.x` is `model["x"]`."""
        variables = vars(self).get("named_vars", {})
        if name not in variables:
            hint = suggestion(name, [*variables, *(x for x in dir(type(self)) if x[0] != "_")])
            raise AttributeError(f"the model has no variable or attribute {name!r}. {hint}")
        return variables[name]

    def __getitem__(self, name: str) -> Node:
        if name not in self.named_vars:
            raise KeyError(
                f"the model has no variable {name!r}. {suggestion(name, self.named_vars)}"
            )
        return self.named_vars[name]

    def __contains__(self, name: str) -> bool:
        return name in self.named_vars

    def chosen(self, variables: Names) -> dict[str, Node]:
        """The variables that a user has asked for, by name."""
        names = names_of(variables)
        for name in names:
            if name not in self:
                hint = suggestion(name, self.named_vars)
                raise ModelError(f"the model has no variable {name!r}. {hint}")
        return {name: self[name] for name in names}

    @property
    def free_RVs(self) -> list[Node]:  # noqa: N802
        return [unknown.node for unknown in self.unknowns]

    @property
    def observed_RVs(self) -> list[Node]:  # noqa: N802
        return [leaf for leaf in self.observations if leaf.name and leaf.name not in self.gaps]

    @property
    def basic_RVs(self) -> list[Node]:  # noqa: N802
        return self.free_RVs + self.observed_RVs

    @property
    def unobserved_RVs(self) -> list[Node]:  # noqa: N802
        return list(self.outputs.values())

    @property
    def deterministics(self) -> list[Node]:
        free = set(self.free_RVs)
        return [node for node in self.outputs.values() if node not in free]

    @property
    def potentials(self) -> list[Node]:
        return [factor.value for factor in self.factors if factor.distribution is None]

    @property
    def data_vars(self) -> list[Node]:
        return [node for node in self.named_vars.values() if node.op is DATA]

    # In PyMC a variable has a twin that holds its value. Here it is its own.
    value_vars = free_RVs

    @property
    def rvs_to_values(self) -> dict[Node, Node]:
        return {node: node for node in self.free_RVs} | self.observations

    @property
    def named_vars_to_dims(self) -> Mapping[str, Sequence[str | None]]:
        return self.dims

    def current_observed(self) -> list[Node]:
        """The observed variables, less the known parts of those whose rows have changed since."""
        outdated = set()
        for name, (values, missing) in self.gaps.items():
            if values.resizable or any(x.resizable for x in self[name].attrs[0].about.nodes()):
                shapes = {
                    generative({name: self[name]}).outputs[name].shape,
                    current_lengths(values),
                }
                if shapes != {missing.shape}:
                    outdated.add(f"{name}_observed")
        return [leaf for leaf in self.observations if leaf.name and leaf.name not in outdated]

    def before_data(self) -> Model:
        """The model to draw the prior from. A front end that makes data constants overrides it."""
        return self

    def set_data(self, name: str, values: Any, coords: Mapping[str, Any] | None = None) -> None:
        """Replace the contents of one `pm.Data`, as `pm.set_data` does."""
        self.replace_data({name: values}, coords or {})

    def replace_data(self, new_data: Mapping[Any, Any], coords: Mapping[str, Any]) -> None:
        """What `pm.set_data` does. Everything is checked before anything changes."""
        leaves = {name_of(node): node for node in self.data_vars}
        contents = {}
        for name, value in zip(names_of(new_data), new_data.values(), strict=True):
            if name not in leaves:
                hint = suggestion(name, leaves)
                raise ModelError(f"the model has no pm.Data named {name!r}. {hint}")
            with self:
                contents[name] = new_contents(leaves[name], in_order(value, self.dims.get(name)))
        labels = self.labels_for({name: new.lengths for name, new in contents.items()}, coords)
        for dim, values in labels.items():
            self._check_can_resize(dim, len(values))
        for name, new in contents.items():
            self.replaced.setdefault(name, current_lengths(leaves[name]))
            replace_data(leaves[name], new)
        for dim, values in labels.items():
            self.set_dim(dim, len(values), values)

    def _check_can_resize(self, dim: str, length: int) -> None:
        for unknown in self.unknowns if length != len(self.coords[dim]) else ():
            if dim in self.dims.get(unknown.name, ()) and not unknown.node.resizable:
                raise ModelError(
                    f"{unknown.name!r} has a fixed length along {dim!r}, since no pm.Data was "
                    "declared along it before. Declare one, or build the model again with the new "
                    "coords: its variables are matched to a trace by their labels"
                )

    @contextmanager
    def recalling_new_shapes(self) -> Iterator[None]:
        """Add to a complaint about shapes which data have been resized, as the likely cause."""
        try:
            yield
        except ModelError as error:
            changes = [
                f"{name!r} from {before} to {now}"
                for name, before in self.replaced.items()
                if (now := current_lengths(self[name])) != before
            ]
            if changes and "shape" in str(error):
                advice = "Set the data that goes with it too, or set it back"
                error.args = (f"{error}. pm.set_data has resized {', '.join(changes)}. {advice}",)
            raise

    def check_name(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(
                f"a variable's first argument is its name, got {name!r}; "
                "for a distribution without a name, use .dist(...)"
            )
        if name in self.named_vars:
            raise ModelError(f"the model already has a variable named {name!r}")
        if name in ("chain", "draw") or name in self.coords:
            raise ModelError(f"{name!r} can't name a variable, since it names a dimension")
        if "/" in name:
            raise ModelError(f"{name!r} can't name a variable: in a trace, '/' separates groups")

    def add_name(self, name: str, node: Node, dims: Dims = None) -> Node:
        self.check_name(name)
        if dims is not None:
            with blaming(name):
                self.attach_dims(name, current_lengths(node), as_dims(dims) or ())
        self.named_vars[name] = node
        return node

    def check_inputs(self, factor: Factor) -> None:
        """Raise for a missing value in a predictor, or for tables whose rows don't line up."""
        nodes = factor.nodes()
        if not any(node.resizable for node in nodes):
            refuse_missing(nodes, self._complete)
            self.row_labels.check(nodes)

    def add_unknown(self, unknown: Unknown, dims: Dims = None) -> Node:
        with blaming(unknown.name):
            unknown.full_transform()[0].free_shape(current_lengths(unknown.node))
            self.check_inputs(unknown.prior_factor())
        if unknown.node.op is PLACEHOLDER:
            unknown.node.attrs[0].about = unknown.prior
        self.outputs[unknown.name] = self.add_name(unknown.name, unknown.node, dims)
        self.unknowns.append(unknown)
        return unknown.node

    def add_factor(self, factor: Factor) -> None:
        """Multiply the density by a factor over any expression, such as a slice of an array."""
        with blaming(factor.name):
            factor.validate()
            self.check_inputs(factor)
        self.factors.append(factor)

    def with_data(self) -> Substitution:
        """Rebuilds an expression with today's data as constants, observed variables included."""
        rebuild = Substitution(visit=frozen)
        for name, (values, missing) in self.gaps.items():
            if values.resizable and not np.array_equal(np.isnan(today(values)), missing):
                raise ModelError(
                    f"{name!r}: its data's missing values have moved since the model was built, "
                    "which changes the unknowns: build the model again"
                )
        for leaf, data in self.observations.items():
            with blaming(str(leaf.name)):
                rebuild.rebuilt[leaf] = rebuild(data)
        return rebuild

    def freeze(self) -> Joint:
        """A snapshot with today's data, checked again if that data can have changed."""
        with self.recalling_new_shapes():
            return self._frozen()

    def _frozen(self) -> Joint:
        rebuild = self.with_data()
        observed = {name_of(leaf): rebuild(leaf) for leaf in self.observed_RVs}
        complete: set[Node] = set()

        def check_again(before: Factor, factor: Factor) -> None:
            if any(node.resizable for node in before.nodes()):
                factor.validate()
                refuse_missing(factor.nodes(), complete)
                self.row_labels.check(factor.nodes())

        unknowns, factors, outputs = [], [], {}
        for unknown in self.unknowns:
            with blaming(unknown.name):
                unknowns.append(unknown.map(rebuild))
                check_again(unknown.prior_factor(), unknowns[-1].prior_factor())
        for factor in self.factors:
            with blaming(factor.name):
                factors.append(factor.map(rebuild))
                check_again(factor, factors[-1])
        for name, node in self.outputs.items():
            with blaming(name):
                outputs[name] = rebuild(node)
        own = {unknown.node for unknown in unknowns}
        for leaf in placeholders(list(rebuild.rebuilt.values())):
            if leaf not in own:
                raise ModelError(f"the variable {leaf.name!r} belongs to another model")
        return Joint(unknowns, factors, outputs, observed)

    def density(self) -> Density:
        """The compiled joint density, kept for as long as the model and its data stay the same."""

        def state(data: list[Node]) -> list[Any]:
            return [*self.unknowns, *self.factors, *(leaf.attrs[0].contents for leaf in data)]

        if self._density is None or self._density[1] != state(self._density[0]):
            factors = [unknown.prior_factor() for unknown in self.unknowns] + self.factors
            nodes = ancestors([node for factor in factors for node in factor.nodes()])
            data = [node for node in nodes if node.op is DATA]
            self._density = data, state(data), Density(self.freeze())
        return self._density[2]

    def logp_and_grad(self, point: Mapping[Any, Any]) -> tuple[float, dict[str, np.ndarray]]:
        """The joint log density with every constant, and its gradient in each continuous unknown.

        Both are in the variables' own units: no Jacobian is included.
        """
        return self.density()(point)

    def compile_logp(self) -> Callable[[Mapping[Any, Any]], float]:
        """The joint log density as a function of a point, in the variables' own units."""
        return lambda point: self.logp_and_grad(point)[0]

    def to_jax(self) -> Any:
        """The joint log density as a JAX function of a point. It switches JAX to float64."""
        from mixwell.model.jax_density import to_jax

        return to_jax(self.freeze())
