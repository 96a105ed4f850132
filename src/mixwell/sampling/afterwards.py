"""Unknowns that no data depends on, which are drawn after a sampler has run and not by it.

In a chain, replicates of the data would tie the parameters to their present values.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.graph import Node, placeholders
from mixwell.model import Joint, Model, Unknown
from mixwell.sampling.predictive import simulate


def _with_ancestors(unknowns: Sequence[Unknown], nodes: Iterable[Node]) -> set[Node]:
    found = set(nodes)
    for unknown in reversed(unknowns):
        if unknown.node in found:
            found.update(placeholders(unknown.prior.nodes()))
    return found


def _predictions(joint: Joint, kept: Collection[str]) -> list[Unknown]:
    needed = placeholders([node for factor in joint.factors for node in factor.nodes()])
    needed += [
        u.node for u in joint.unknowns if u.name in kept or u.transform or not u.prior.proper
    ]
    # A sampler needs something to move.
    moved = _with_ancestors(joint.unknowns, needed or [u.node for u in joint.unknowns[:1]])
    return [unknown for unknown in joint.unknowns if unknown.node not in moved]


class Afterwards:
    """Splits the `whole` joint of a model. Only one that `predicts_afterwards` has anything taken out.

    A sampler is given `joint`, which has the same evidence, and records `var_names`. `completed`
    turns its draws into those that the user asked for. The unknowns named in `kept` stay in.
    """

    def __init__(
        self,
        model: Model,
        whole: Joint,
        var_names: Sequence[str] | None = None,
        kept: Collection[str] = (),
    ) -> None:
        self.joint = self._whole = whole
        self.var_names = model.default_var_names if var_names is None else var_names
        # What `completed` adds.
        self.outputs: dict[str, Node] = {}
        if not model.predicts_afterwards or not (later := _predictions(whole, kept)):
            return
        self._asked = list(whole.outputs if self.var_names is None else self.var_names)
        nodes = {unknown.node for unknown in later}
        known = {k: x for k, x in whole.outputs.items() if nodes.isdisjoint(placeholders([x]))}
        moved = [unknown for unknown in whole.unknowns if unknown.node not in nodes]
        names = ", ".join(u.name for u in later[:8]) + ", ..." * (len(later) > 8)
        note = f"no data depends on {names}: drawn exactly, after the chain"
        self.joint = replace(whole, unknowns=moved, outputs=known, notes=(*whole.notes, note))

        added = whole.outputs.keys() - known.keys()
        self.outputs = {name: whole.outputs[name] for name in self._asked if name in added}
        inputs = _with_ancestors(later, placeholders(list(self.outputs.values())))
        self._drawn = [unknown for unknown in later if unknown.node in inputs]
        self._given = [u for u in moved if u.node in inputs] or moved[: bool(self.outputs)]
        recorded = [name for name in self._asked if name not in added]
        self.var_names = list(dict.fromkeys(recorded + [u.name for u in self._given]))

    def starts(self, initvals: Any) -> Any:
        """A point or a list of points, less the unknowns that have been taken out."""
        if isinstance(initvals, list | tuple):
            return [self.starts(point) for point in initvals]
        if self.joint is self._whole or not isinstance(initvals, Mapping):
            return initvals
        point = self._whole.checked_point(initvals)
        return {u.name: point[u.name] for u in self.joint.unknowns if u.name in point}

    def completed(
        self, draws: Mapping[str, np.ndarray], seed: np.random.SeedSequence
    ) -> Mapping[str, np.ndarray]:
        """From arrays shaped (chain, draw, …) to others. They are the same for the same seed."""
        if not self.outputs:
            return draws
        shape = draws[self._given[0].name].shape[:2]
        count = shape[0] * shape[1]
        given = {
            u.node: np.asarray(draws[u.name]).reshape(count, *u.node.shape) for u in self._given
        }
        # Spawning changes a seed.
        seed = np.random.SeedSequence(seed.entropy, spawn_key=seed.spawn_key)
        drawn = simulate(Joint(self._drawn, [], self.outputs), given, count, seed)
        return {
            name: drawn[name].reshape(*shape, *drawn[name].shape[1:])
            if name in drawn
            else draws[name]
            for name in self._asked
        }
