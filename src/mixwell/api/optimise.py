"""`pm.find_MAP`."""

import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mixwell.analysis.switches import without
from mixwell.direct.modes import find_modes, runaway
from mixwell.errors import ConvergenceWarning, ModelError, suggests_keywords
from mixwell.graph import evaluate
from mixwell.kernels.climb import climb
from mixwell.kernels.state import State
from mixwell.model import Model, current_model
from mixwell.native.blas import serial_blas
from mixwell.sampling.afterwards import Afterwards
from mixwell.sampling.chain import Chain, Schedule, point_at
from mixwell.sampling.plan import Plan
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.start import place_chains
from mixwell.sampling.steps import check_count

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

    It is the best of a few climbs, of at most `maxeval` steps each, or the one from `start`. With
    discrete unknowns it is the first of `pm.find_modes`. PyMC's `method` is accepted, but the
    climb is always by L-BFGS.
    """
    model, maxeval = current_model(model), check_count("maxeval", maxeval, 1)
    joint, starts = model.freeze(), start
    if joint.factors:
        afterwards = Afterwards(model, joint)
        joint, starts = afterwards.joint, afterwards.starts(start)
    if discrete := [u.name for u in joint.unknowns if u.is_discrete]:
        if start:
            raise ModelError(
                f"{discrete[0]!r} is discrete, so the mode is searched for from many starts: "
                "leave `start` out, or use pm.find_modes"
            )
        return find_modes(
            maxeval=maxeval, random_seed=random_seed, progressbar=progressbar, model=model
        )[0]
    seed = seed_sequence(random_seed)
    with serial_blas():
        plan = Plan(without(joint, "centring"), jacobian=False)
        chains = [Chain(plan, Schedule(0), seed) for _ in range(1 if start else _STARTS)]
        place_chains(chains, starts, np.random.default_rng(seed))
        summit, chain = max(
            zip(_climbs(chains, maxeval), chains, strict=True), key=lambda pair: pair[0].logp
        )
    if name := runaway(plan.updates[0], chain.kernels[0], chain.values):
        _warn_of_no_maximum(f"it grows without bound as {name!r} shrinks")
    elif not summit.converged:
        _warn_of_no_maximum(f"it was still rising after {maxeval} steps")
    plan.updates[0].block.leave(chain.kernels[0].position, chain.values, chain.kernels[0].density)
    values = evaluate(list(joint.outputs.values()), point_at(plan, chain.values))
    return dict(zip(joint.outputs, values, strict=True))


def _climbs(chains: list[Chain], maxeval: int) -> list[State]:
    """On threads, which share their passes over large data and leave this one free for Ctrl-C."""

    def uphill(chain: Chain) -> State:
        summit = climb(chain.kernels[0], worthwhile=1e-13, patience=30, iterations=maxeval)
        chain.raise_failure()
        return summit

    calls_python = chains[0].plan.updates[0].target.calls_python
    with ThreadPoolExecutor(1 if calls_python else len(chains)) as threads:
        try:
            return list(threads.map(uphill, chains))
        except BaseException:
            for chain in chains:
                chain.abort[0] = True
            raise


def _warn_of_no_maximum(cause: str) -> None:
    message = f"The density has no maximum that find_MAP can reach: {cause}. Use pm.sample."
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
