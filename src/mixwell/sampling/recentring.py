"""Fits the centring of a block's effects to a window of warm-up."""

import numpy as np

from mixwell.graph import Node
from mixwell.kernels.adaptation import refresh_history
from mixwell.kernels.state import State
from mixwell.sampling.target import Block


def recentre(block: Block, state: State, draws: np.ndarray, gradients: np.ndarray) -> None:
    """Set new settings, and restate the window and the position, its last draw, under them."""
    values = state.linked("values", block.layout.size)
    offsets = dict([*block.slots, *block.settings, *block.layout.slots])

    def part(array: np.ndarray, node: Node) -> np.ndarray:
        """A view of a node's elements, with the draws, or a single one, on the last axis."""
        elements = array.T[offsets[node] : offsets[node] + node.size]
        return elements.reshape(*node.shape, len(array) if array.ndim > 1 else 1)

    sources = ((block.slots, draws), (block.settings, state.density), (block.layout.slots, values))
    inputs = [part(array, node).copy() for slots, array in sources for node, _ in slots]
    inputs += [part(gradients, effect.free) for effect in block.effects]
    probes = block.probes(*inputs)
    count = len(probes) // len(block.effects)
    for number, effect in enumerate(block.effects):
        settings, free = effect.refit(*probes[count * number : count * (number + 1)])
        if np.isfinite(free).all():
            part(draws, effect.free)[:] = free
            part(state.position, effect.free)[:] = free[..., -1:]
            for node, array in zip(effect.settings, settings, strict=True):
                part(state.density, node)[:] = array
    state.stale = 1
    refresh_history(state.record)
