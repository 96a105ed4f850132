"""Short runs of ordinary chains, from which tempering and jumps learn about a posterior."""

from typing import Any

import numpy as np

from mixwell.model import Joint
from mixwell.sampling.chain import Chain, Schedule
from mixwell.sampling.collect import draws_of
from mixwell.sampling.plan import Plan
from mixwell.sampling.runner import Run
from mixwell.sampling.start import place_chains
from mixwell.tempering.path import Centring
from mixwell.tempering.symmetry import Values
from mixwell.tempering.walker import Crew


def ordinary_run(
    plan: Plan,
    schedule: Schedule,
    count: int,
    initvals: Any,
    crew: Crew,
    seed: np.random.SeedSequence,
) -> Run:
    """That many of a plan's chains, run to their end."""
    start_seed, *seeds = seed.spawn(count + 1)
    run = Run([Chain(plan, schedule, own) for own in seeds])
    place_chains(run.chains, initvals, np.random.default_rng(start_seed))
    run.finish(crew.cores, crew.refresh)
    return run


def values_of(run: Run, joint: Joint) -> Values:
    """The draws of a joint's unknowns, one chain after another."""
    draws = draws_of(run)
    count = run.rows.shape[0] * run.rows.shape[1]
    return {u.node: draws[u.name].reshape(count, *u.node.shape) * 1.0 for u in joint.unknowns}


def centring_of(chain: Chain) -> Centring:
    """What a chain's warm-up has chosen."""
    found = {}
    for update, state in zip(chain.plan.updates, chain.kernels, strict=True):
        offsets = dict(update.block.settings)
        for effect in update.block.effects:
            found[effect.unknown.name] = [
                state.density[offsets[node] :][: node.size].copy() for node in effect.settings
            ]
    return found
