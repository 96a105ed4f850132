"""Which of a model's variables a prediction reads from a trace, and which it draws."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph import Node, ancestors, placeholder
from mixwell.graph.node import DATA, current_lengths
from mixwell.model import Joint, Model, Unknown, name_of
from mixwell.model.generative import generative, lineage
from mixwell.sampling.posterior import Draws


class Conditioning:
    """`redrawn` are drawn whatever the trace has, and `kept` are read whatever has changed."""

    def __init__(
        self, model: Model, draws: Draws, redrawn: Mapping[str, Node], kept: Mapping[str, Node]
    ) -> None:
        for name in kept:
            if name not in draws or name in redrawn:
                raise ModelError(
                    f"{name!r} can't be frozen: it is in sample_vars, or not in the trace"
                )
        self.model, self.draws, self.kept = model, draws, kept
        self.changed = set(model.chosen(draws.changed_data(model)).values())
        self.volatile = self.changed.intersection(model.data_vars) | set(redrawn.values())
        self.undecided = [u for u in model.unknowns if u.name not in kept and u.name not in redrawn]
        self.read = set(kept.values())
        self.read.update(u.node for u in self.undecided if self._is_supplied(u.node))
        self.read.update(self._stand_ins())
        if model.unknowns and not any(name in draws for name in model.outputs):
            raise ModelError(
                "the trace has none of this model's variables: is it from another model?"
            )

    def _is_supplied(self, node: Node) -> bool:
        return self.draws.supply(name_of(node), current_lengths(node))

    def _stand_ins(self) -> list[Node]:
        """Recorded deterministics of unknowns that the trace lacks, if nothing under them changed."""
        model, draws = self.model, self.draws
        absent = {u.node for u in model.unknowns if u.name not in draws}
        unchecked = [name for name in model.replaced if "constant_data" not in draws.groups]
        outdated = self.volatile.union(model.observations, model.chosen(unchecked).values())
        # With other observations, the arrays that aren't `Data` are likely to be others too.
        rebuilt = not self.changed.isdisjoint(model.observations)

        def stands_in(node: Node) -> bool:
            sources = set(lineage([node], self.read))
            holds_arrays = any(x.value is not None and x.ndim for x in sources)
            return bool(absent & sources) and not (outdated & sources or (rebuilt and holds_arrays))

        return [x for x in model.deterministics if absent and self._is_supplied(x) and stands_in(x)]

    def _has_new_elements(self, unknown: Unknown) -> bool:
        """Whether the trace has some elements, and the others are independent of them."""
        name, event = unknown.name, len(unknown.prior.event_shape)
        if name not in self.draws or self.draws.was_cut(name) or unknown.transform:
            return False
        lacking, axes = self.draws.lacking(name), tuple(range(-event, 0))
        return (
            lacking.shape == current_lengths(unknown.node)
            and 0 < int(lacking.sum()) < lacking.size
            and np.array_equal(lacking.any(axes), lacking.all(axes))
        )

    def _is_outdated(self, unknown: Unknown) -> bool:
        """Whether its parents have changed, or it has an element for each row of changed data."""
        sources = lineage(unknown.prior.nodes(), self.read) + ancestors(
            unknown.node.args, stop=self.read.__contains__
        )
        dims = self.model.dims
        unmatched = set(dims.get(unknown.name, ())) - {None, *self.draws.positions}
        return not self.volatile.isdisjoint(sources) or any(
            unmatched.intersection(dims.get(name_of(x), ())) for x in self.volatile if x.op is DATA
        )

    def _doubt_about(self, unknown: Unknown, explanatory: set[Node]) -> str | None:
        """Why the user may not expect what is done with an unknown. Raises if it can't be right."""
        name, draws, shape = unknown.name, self.draws, current_lengths(unknown.node)
        confirm = f"Pass sample_vars=[{name!r}, ...]"
        if unknown.node in self.read:
            if self.volatile and self._is_outdated(unknown):
                return (
                    f"{name!r} keeps its draws from the trace, although its parents or its rows "
                    f"have changed. {confirm} to draw it anew, or freeze_vars=[{name!r}] to confirm this."
                )
            return None
        if draws.was_cut(name):
            raise ModelError(
                f"{name!r} is needed, but `var_names` or a selection has left all or some of it out "
                f"of the trace. Use a trace that has it. {confirm} to draw it from its prior instead"
            )
        if name not in draws:
            if unknown.node not in explanatory:
                return None
            cause = "is not in the trace"
        elif len(draws.shape_of(name)) != len(shape):
            raise ModelError(f"{name!r} is shaped {shape}, but {draws.shape_of(name)} in the trace")
        elif draws.shape_of(name) != shape:
            cause = f"is shaped {shape} now and {draws.shape_of(name)} in the trace"
        else:
            cause = "has labels that the trace lacks"
        return (
            f"{name!r} {cause}, so all its elements are drawn anew from its distribution. "
            f"{confirm} to confirm this."
        )

    def _values(self, name: str) -> np.ndarray:
        by_position = name in self.kept and self.draws.lacking(name).any()
        return (replace(self.draws, positions={}) if by_position else self.draws)[name]

    def plan(self, outputs: Mapping[str, Node]) -> tuple[Joint, dict[Node, np.ndarray]]:
        """What is left to draw for these outputs, and the values that the trace supplies."""
        used = set(lineage(outputs.values(), self.read))
        # A fit of this model would have had every unknown that data or its other unknowns depend on.
        explanatory = set(lineage([*self.model.observations, *self.read]))
        masks = {}
        for unknown in self.undecided:
            # The missing elements of an observed variable are drawn with the rest of it.
            if unknown.node not in used or unknown.node.attrs[0].part is not None:
                continue
            if self._has_new_elements(unknown):
                masks[unknown.node] = self.draws.lacking(unknown.name)
            elif doubt := self._doubt_about(unknown, explanatory):
                warnings.warn(doubt, stacklevel=4)
        # What only lends a length is needed as well.
        needed = self.read.intersection(lineage(outputs.values(), self.read, shapes=True))
        arrays = {node: self._values(name_of(node)) for node in [*needed, *masks]}
        leaves = {x: placeholder(name_of(x), arrays[x].shape[1:], x.kind) for x in arrays}
        joint = generative(
            outputs,
            {node: leaves[node] for node in needed},
            {node: (mask, leaves[node]) for node, mask in masks.items()},
        )
        return joint, {leaves[node]: array for node, array in arrays.items()}
