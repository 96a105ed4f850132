"""`pm.Metropolis` and `pm.AdaptiveMetropolis`."""

from __future__ import annotations

import ctypes
from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.kernels import metropolis
from mixwell.kernels.state import CALLBACK_FAILED, State
from mixwell.model import Unknown
from mixwell.native import padded
from mixwell.sampling.steps.base import Step, Update, Variables
from mixwell.sampling.steps.proposals import Proposer, weighted_proposals


class Metropolis(Step):
    """Metropolis–Hastings, for variables of any kind.

    By default it is a random walk in one free coordinate at a time, whose steps start with standard
    deviation `scaling` and, with `tune`, are tuned during warm-up.

    `proposal(rng, x)` replaces that. It returns `(x_new, log q(x | x_new) - log q(x_new | x))`, in
    the variable's own units. With several variables, `x` and `x_new` are dictionaries by name.
    A distribution proposes independent draws. A list of proposals, or of (weight, proposal) pairs,
    is a mixture of them.
    """

    statistics = metropolis.STATISTICS

    def __init__(
        self,
        vars: Variables = None,
        proposal: Any = None,
        scaling: Any = None,
        tune: bool = True,
        **unknown: Any,
    ) -> None:
        super().__init__(vars, unknown)
        if proposal is not None:
            weighted_proposals(proposal)
        self.proposal, self.tune, self.calls_python = proposal, tune, proposal is not None
        self.entry = metropolis.hastings if self.calls_python else metropolis.random_walk
        self.scaling = np.ravel(1.0 if scaling is None else scaling).astype(float)
        if not ((self.scaling > 0) & np.isfinite(self.scaling)).all():
            raise ValueError(f"scaling must be positive, got {scaling}")

    def coordinates(self, unknown: Unknown) -> Unknown:
        return replace(unknown, in_own_units=True) if self.calls_python else unknown

    def new_state(self, update: Update) -> State:
        block, size = update.block, update.block.size
        if self.scaling.size not in (1, size):
            raise ModelError(f"scaling has {self.scaling.size} values for {size} coordinates")
        state = State(
            metropolis.RECORD, size, scale=size, discrete=size, proposal=padded(size) + 1, seed=4
        )
        state.scale, state.adapting = self.scaling, self.tune and not self.calls_python
        state.discrete = np.repeat(
            [u.is_discrete for u in block.unknowns], [x.size for x in block.free]
        )
        return state

    def callback(self, update: Update, state: State, errors: list[BaseException]) -> Any:
        if self.proposal is None:
            return None
        proposer = Proposer(self.proposal, update.block, state)

        def propose(_: int) -> int:
            # ctypes would swallow an exception, so it travels by the status.
            try:
                proposer()
            except BaseException as error:
                errors.append(error)
                return CALLBACK_FAILED
            return 0

        return ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64)(propose)


class AdaptiveMetropolis(Step):
    """A random walk in all free coordinates at once, which learns the posterior's covariance in warm-up.

    The proposal is frozen before draws are kept. A draw is as many proposals as there are coordinates.
    """

    entry = metropolis.adaptive_walk
    statistics = metropolis.STATISTICS
    default_tune = 2000

    def __init__(self, vars: Variables = None, **unknown: Any) -> None:
        super().__init__(vars, unknown)

    def can_move(self, unknown: Unknown) -> bool:
        return not unknown.is_discrete

    def new_state(self, update: Update) -> State:
        n = update.block.size
        if n > 2000:
            raise ModelError(
                f"AdaptiveMetropolis can't learn a covariance of {n} coordinates: use pm.NUTS or pm.Gibbs"
            )
        state = State(metropolis.RECORD, n, scale=n, discrete=n, proposal=n, mean=n, factor=n * n)
        state.scale, state.factor, state.stretch, state.adapting = (
            1.0,
            np.eye(n).ravel(),
            2.4 / n**0.5,
            1,
        )
        return state

    def steer(self, update: Update, state: State, tune: int | None) -> None:
        super().steer(update, state, tune)
        state.pilot = min(-(-state.window_end // 4), 200)
