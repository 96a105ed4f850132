"""Starts at which every component of a mixture, or every side of a change point, has some data.

Where labels are summed out, the component that starts nearest takes all the rows. The others then
have no gradient but their prior's, and a chain can stay in that lesser mode for good. Fitting the
parameters to random labels first brings all of them to the data.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

import mixwell.math as mw
from mixwell.analysis.marginalisation import Sum
from mixwell.backends import Function, padded_zeros
from mixwell.distributions.mixtures import Mixture
from mixwell.graph import Node, evaluate, placeholders
from mixwell.kernels.climb import climb
from mixwell.model import Factor
from mixwell.sampling.chain import Chain, point_at
from mixwell.sampling.target import Block, Layout

# A component is left out if it has less than this part of an equal share of the rows.
_LEAST_SHARE = 0.1


def _options(factor: Factor) -> Node | None:
    """The log weights that the factor sums over, shaped (rows, components)."""
    if isinstance(factor, Sum):
        return factor.options
    if not (isinstance(mixture := factor.distribution, Mixture) and factor.value.size):
        return None
    parts = [part.log_density_anywhere(factor.value) for part in mixture.components()]
    return mw.stack(mw.broadcast_arrays(*parts), -1).reshape(-1, len(parts))


def _leaves_some_out(logs: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        weights = np.exp(logs - logs.max(1, keepdims=True))
        shares = np.nan_to_num(weights / weights.sum(1, keepdims=True)).mean(0)
    return bool((shares[np.isfinite(logs).any(0)] < _LEAST_SHARE / logs.shape[1]).any())


def _labelled(block: Block, chosen: Mapping[Factor, Node]) -> Function:
    """The block's target, with some factors giving way to the `chosen` terms of their sums."""
    joint, labelled = block.layout.joint, copy.copy(block)
    factors = [Factor(f.name, None, chosen[f]) if f in chosen else f for f in joint.factors]
    labelled.layout, labelled.notes = Layout(replace(joint, factors=factors)), []
    return labelled.target(with_gradient=True)


def _climb(chain: Chain, target: Function, start: np.ndarray) -> None:
    """Parameters of priors are put back, since the way up may lead down the neck of a funnel."""
    (update,), (state,), values = chain.plan.updates, chain.kernels, chain.values
    block, scratch, slopes = (
        update.block,
        padded_zeros(target.scratch_size),
        padded_zeros(state.size),
    )
    state.position = start
    block.leave(state.position, values, state.density)
    before, links = values.copy(), (state.target, state.scratch)
    state.target, state.scratch = target.entry.ctypes.data, scratch.ctypes.data
    climb(state, worthwhile=1.0, patience=10, iterations=100)
    (state.target, state.scratch), state.status = links, 0
    block.leave(state.position, values, state.density)
    if parents := placeholders([x for u in block.unknowns for x in u.prior.nodes()]):
        for span in map(block.layout.span, parents):
            values[span] = before[span]
        block.enter()(state.position, values, state.density)
    update.target(state.position, values, state.density, slopes)
    if not np.isfinite(state.density[0] + slopes.sum()):
        state.position = start
    block.leave(state.position, values, state.density)


def start_every_component(chains: Sequence[Chain], rng: np.random.Generator) -> None:
    """Take placed chains uphill: by way of random labels, where a component would be left out."""
    plan, (update, *others) = chains[0].plan, chains[0].plan.updates
    options = {f: table for f in plan.joint.factors if (table := _options(f)) is not None}
    declared = any(unknown.initval is not None for unknown in plan.joint.unknowns)
    if not options or others or declared or not update.step.uses_gradient:
        return
    for chain in chains:
        start = chain.kernels[0].position.copy()
        _climb(chain, update.target, start)
        tables = evaluate([*options.values()], point_at(plan, chain.values))
        if any(map(_leaves_some_out, tables)):
            chosen = {}
            for (factor, table), logs in zip(options.items(), tables, strict=True):
                labels = (np.isfinite(logs) + rng.random(logs.shape)).argmax(1)
                chosen[factor] = table[np.arange(len(labels)), labels]
            _climb(chain, _labelled(update.block, chosen), start)
