"""The `Model` that a BUGS program becomes."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mixwell.bugs.arrays import Array, as_numbers
from mixwell.distributions import Distribution
from mixwell.errors import ModelError
from mixwell.graph import Node, constant, placeholders
from mixwell.graph.node import PLACEHOLDER
from mixwell.model import Deterministic, Model
from mixwell.model.generative import Variable

# A computed array with more elements than this is recorded only when it is asked for by name.
MOST_RECORDED = 1000


def name_in_trace(name: str) -> str:
    return name + "_" * (name in ("chain", "draw"))


def random_leaf(name: str, law: Distribution, shape: tuple[int, ...]) -> Node:
    """A variable that forward draws make, and that inference knows nothing of."""
    tag = Variable(name, "int" if law.is_discrete else "float", about=law)
    return PLACEHOLDER(*shape, attrs=(tag,))


def _named(name: str, expression: Node, law: Distribution) -> Node:
    """A variable that is drawn by evaluating the expression. Its `law` only describes it."""
    if expression.op is PLACEHOLDER and expression.name == name:
        return expression
    tag = Variable(name, expression.kind, about=law, part=expression)
    return PLACEHOLDER(*expression.shape, attrs=(tag,))


class BugsModel(Model):
    """A `Model` that also knows its arrays as the BUGS file wrote them."""

    language = "BUGS"
    predicts_afterwards = True

    def __init__(self) -> None:
        super().__init__()
        self.without_data: Callable[[], Model] | None = None
        self.default_var_names: list[str] = []
        # For each array that statements define: which of its cells aren't holes.
        self.defined_cells: dict[str, np.ndarray] = {}
        # Arrays with random cells that are no unknowns: fixed at 0, or left over from a total.
        self.constrained: set[str] = set()

    def before_data(self) -> Model:
        return self.without_data() if self.without_data else self

    def add_array(self, array: Array, value: Node) -> None:
        """Label its axes from 1, and name it if it isn't named yet, as an unknown or as data."""
        name, defined = name_in_trace(array.name), (array.owner >= 0) | ~np.isnan(array.data)
        self.defined_cells[name] = defined.reshape(array.shape)
        if name not in self:
            Deterministic(name, value if defined.all() else value.astype(float), self)
        axes = {f"{name}_dim_{axis}": np.arange(1, n + 1) for axis, n in enumerate(array.shape)}
        self.coords.update(axes)
        self.dims[name] = tuple(axes)
        is_random = any(relation.statement.is_random for relation in array.relations)
        varies = name in self.outputs and placeholders([value])
        if varies and (is_random or array.size <= MOST_RECORDED):
            self.default_var_names.append(name)

    def add_data(
        self, name: str, data: np.ndarray, value: Node, replica: Node, law: Distribution
    ) -> None:
        """An observed array, whose `data` has NaN in its other cells, under PyMC's names.

        It has that `value` in inference, and is the `replica` in forward draws.
        """
        whole = self.add_name(name, _named(name, replica, law))
        if not (missing := np.isnan(data)).any():
            self.observations[whole] = constant(data, whole.kind)
            return
        self.observations[whole] = value.astype(whole.dtype)
        self.outputs[name], self.gaps[name] = whole, (constant(data), missing)
        seen = self.add_name(f"{name}_observed", _named(f"{name}_observed", whole[~missing], law))
        self.observations[seen] = constant(data[~missing], whole.kind)

    def initvals(self, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Initial values as JAGS takes them, with NA where there is none, for `pm.sample`."""
        point = {}
        for name, value in values.items():
            if name not in self.defined_cells:
                continue
            given, shape = as_numbers(name, value), self.defined_cells[name].shape
            if given.squeeze().shape != self.defined_cells[name].squeeze().shape:
                raise ModelError(f"{name} is shaped {shape}, but its initial value {given.shape}")
            spare = given.flatten()
            for unknown in self.unknowns:
                whole = unknown.name, np.arange(unknown.node.size).reshape(unknown.node.shape)
                array, cells = unknown.within or whole
                if array != name:
                    continue
                own, spare[cells] = spare[cells], np.nan
                if (known := np.sort(own[~np.isnan(own)])).size == own.size:
                    point[unknown.name] = own
                elif known.size and not unknown.prior.event_shape:
                    point[unknown.name] = np.where(np.isnan(own), known[known.size // 2], own)
            if not np.isnan(spare).all() and name not in self.constrained:
                position = np.unravel_index(np.isfinite(spare).argmax(), shape)
                where = f"{name}{[int(i) + 1 for i in position] or ''}"
                warnings.warn(
                    f"{where} is observed or computed: its initial value is unused", stacklevel=2
                )
        return point
