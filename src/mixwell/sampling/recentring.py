"""Chooses the centring of a block's effects from a window of warm-up."""

import ctypes

import numpy as np

from mixwell.backends import padded_zeros
from mixwell.kernels.adaptation import change_coordinates
from mixwell.kernels.state import State
from mixwell.sampling.target import Block

# Smaller changes of centredness are within the noise of a window, and would gain little.
_WORTH_CHANGING = 0.12


def recentre(block: Block, state: State, draws: np.ndarray, gradients: np.ndarray) -> bool:
    """Change the settings if the draws call for it, and with them the history and the position."""
    values = np.ctypeslib.as_array((ctypes.c_double * block.layout.size).from_address(state.values))
    arrays = [
        source[offset : offset + node.size].reshape(*node.shape, *source.shape[1:] or (1,))
        for slots, source in (
            (block.slots, draws.T),
            (block.settings, state.density),
            (block.layout.slots, values),
        )
        for node, offset in slots
    ]
    probes = iter(block.probes(*arrays))
    offsets, settings = dict([*block.slots, *block.settings]), padded_zeros(state.density.size)
    settings[:], changed = state.density, False
    for effect in block.effects:
        free, power, reference = (
            slice(offsets[node], offsets[node] + node.size)
            for node in (effect.free, effect.power, effect.log_reference)
        )
        log_scale, unit, score = next(probes), next(probes), next(probes)
        with np.errstate(all="ignore"):
            chosen = effect.choose(
                gradients.T[free].reshape(*effect.free.shape, -1), log_scale, unit, score
            ).ravel()
        if (
            np.isfinite(chosen).all()
            and np.sqrt(np.mean(np.square(chosen - settings[power]))) > _WORTH_CHANGING
        ):
            settings[power], settings[reference], changed = chosen, log_scale.mean(-1).ravel(), True
    if changed:
        enter = block.enter()
        # It may not have been compiled when the chain's scratch space was sized.
        scratch = padded_zeros(enter.scratch_size)
        change_coordinates(state.record, settings, enter.entry, scratch)
        state.density, state.stale = settings, 1
    return changed
