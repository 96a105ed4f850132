"""The joint log density in the variables' own units, compiled."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from mixwell.backends import Function, Port, padded_zeros
from mixwell.errors import ModelError
from mixwell.graph import evaluate, gradient
from mixwell.model.joint import Joint


class Density:
    """Called with a point, gives the log density and the gradient in each continuous unknown."""

    def __init__(self, joint: Joint) -> None:
        self.joint = joint
        self.logp, total = joint.log_density(), joint.total()
        self.continuous = [unknown for unknown in joint.unknowns if not unknown.is_discrete]
        self.inputs = Port.packed([unknown.node for unknown in joint.unknowns])
        self.outputs = Port.packed([self.logp, *gradient(total, [u.node for u in self.continuous])])
        self.function = Function(Port(reads=self.inputs), Port(writes=self.outputs))
        self._seconds = 0.0

    def __call__(self, point: Mapping[Any, Any]) -> tuple[float, dict[str, np.ndarray]]:
        values = self.joint.checked_point(point)
        if missing := [u.name for u in self.joint.unknowns if u.name not in values]:
            raise ModelError(f"the point has no value for {', '.join(map(repr, missing))}")
        given, result = (padded_zeros(Port.size(side[-1:])) for side in (self.inputs, self.outputs))
        for unknown, (node, offset) in zip(self.joint.unknowns, self.inputs, strict=True):
            given[offset : offset + node.size] = values[unknown.name].ravel()
        began = time.perf_counter()
        failed = self.function(given, result)
        self._seconds += time.perf_counter() - began
        if self._seconds > self.function.seconds_to_optimise:
            self.function.optimise()
        if failed and result[0] != -np.inf:
            # The interpreter says which index was out of range.
            evaluate([self.logp], {u.node: values[u.name] for u in self.joint.unknowns})
        gradients = {
            unknown.name: result[offset : offset + node.size].reshape(node.shape)
            for unknown, (node, offset) in zip(self.continuous, self.outputs[1:], strict=True)
        }
        return -np.inf if np.isnan(result[0]) else float(result[0]), gradients
