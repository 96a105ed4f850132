"""`pm.find_MAP`."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from mixwell.analysis.switches import without
from mixwell.backends import padded_zeros
from mixwell.errors import ConvergenceWarning, ModelError, suggests_keywords
from mixwell.graph import evaluate
from mixwell.kernels.climb import climb
from mixwell.model import Model, current_model
from mixwell.native.blas import serial_blas
from mixwell.sampling.chain import Chain, Schedule, point_at
from mixwell.sampling.plan import Plan
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.start import place_chains

_STARTS = 4


@suggests_keywords
def find_MAP(  # noqa: N802
    start: Mapping[Any, Any] | None = None,
    *,
    method: str = "L-BFGS-B",
    maxeval: int = 5000,
    random_seed: RandomSeed = 0,
    progressbar: bool = True,
    model: Model | None = None,
) -> dict[str, np.ndarray]:
    """The mode of the posterior in the variables' own units, with the deterministics there.

    It is the best of a few climbs, of at most `maxeval` steps each, or the one from `start`.
    PyMC's `method` is accepted, but the climb is always by L-BFGS.
    """
    joint = current_model(model).freeze()
    if discrete := [u.name for u in joint.unknowns if u.is_discrete]:
        raise ModelError(
            f"find_MAP follows gradients, which the discrete variable {discrete[0]!r} doesn't have"
        )
    seed = seed_sequence(random_seed)
    with serial_blas():
        plan = Plan(without(joint, "centring"), jacobian=False)
        chains = [Chain(plan, Schedule(0), seed) for _ in range(1 if start else _STARTS)]
        place_chains(chains, start, np.random.default_rng(seed))
        climbs = []
        for chain in chains:
            climbs.append(
                climb(chain.kernels[0], worthwhile=1e-13, patience=30, iterations=maxeval)
            )
            chain.raise_failure()
    best = int(np.argmax([found.logp for found in climbs]))
    chain = chains[best]
    plan.updates[0].block.leave(chain.kernels[0].position, chain.values, chain.kernels[0].density)
    values = evaluate(list(joint.outputs.values()), point_at(plan, chain.values))
    mode = dict(zip(joint.outputs, values, strict=True))
    block, position = plan.updates[0].block, chain.kernels[0].position
    slopes = padded_zeros(block.size)
    plan.updates[0].target(position, chain.values, chain.kernels[0].density, slopes)
    # At a mode on the boundary the density levels off. Down a funnel it keeps rising.
    runaway = [
        unknown.name
        for unknown, value, (free, at) in zip(
            block.unknowns, block.values, block.slots, strict=True
        )
        if value is not free and ((position < -25) & (slopes < -0.5))[at : at + free.size].any()
    ]
    if runaway or not climbs[best].converged:
        cause = (
            f"it grows without bound as {runaway[0]!r} shrinks"
            if runaway
            else f"it was still rising after {maxeval} steps"
        )
        warnings.warn(
            f"The density has no maximum that find_MAP can reach: {cause}. Use pm.sample.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return mode
