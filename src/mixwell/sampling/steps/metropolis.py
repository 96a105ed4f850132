"""`pm.Metropolis`."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.kernels import metropolis
from mixwell.kernels.state import CALLBACK_FAILED, State
from mixwell.model import Unknown
from mixwell.native import padded
from mixwell.sampling.steps.base import Step, Update, Variables


class Metropolis(Step):
    """Metropolis–Hastings, for variables of any kind.

    By default it is a random walk in one free coordinate at a time, whose steps start with standard
    deviation `scaling` and, with `tune`, are tuned during warm-up.

    `proposal(rng, x)` replaces that. It returns `(x_new, log q(x | x_new) - log q(x_new | x))`, in
    the variable's own units. With several variables, `x` and `x_new` are dictionaries by name.
    """

    statistics = metropolis.STATISTICS

    def __init__(
        self,
        vars: Variables = None,
        proposal: Callable[[np.random.Generator, Any], tuple[Any, float]] | None = None,
        scaling: Any = None,
        tune: bool = True,
        **unknown: Any,
    ) -> None:
        super().__init__(vars, unknown)
        if proposal is not None and not callable(proposal):
            raise TypeError(f"proposal must be a function of (rng, x), got {proposal!r}")
        self.proposal, self.tune, self.calls_python = proposal, tune, proposal is not None
        self.entry = metropolis.hastings if proposal else metropolis.random_walk
        self.scaling = np.ravel(1.0 if scaling is None else scaling).astype(float)
        if not ((self.scaling > 0) & np.isfinite(self.scaling)).all():
            raise ValueError(f"scaling must be positive, got {scaling}")

    def coordinates(self, unknown: Unknown) -> Unknown:
        return replace(unknown, in_own_units=True) if self.proposal else unknown

    def new_state(self, update: Update) -> State:
        block, size = update.block, update.block.size
        if self.scaling.size not in (1, size):
            raise ModelError(f"scaling has {self.scaling.size} values for {size} coordinates")
        state = State(
            metropolis.RECORD, size, scale=size, discrete=size, proposal=padded(size) + 1, seed=4
        )
        state.scale, state.adapting = self.scaling, self.tune and not self.proposal
        state.discrete = np.repeat(
            [u.is_discrete for u in block.unknowns], [x.size for x in block.free]
        )
        return state

    def callback(self, update: Update, state: State, errors: list[BaseException]) -> Any:
        if (proposal := self.proposal) is None:
            return None
        block, bits = update.block, np.random.SFC64(0)
        rng, seeded = np.random.Generator(bits), bits.state
        seeded["state"] = {"state": state.seed.view(np.uint64)}
        parts = {
            unknown.name: (unknown, slice(offset, offset + node.size))
            for unknown, (node, offset) in zip(block.unknowns, block.slots, strict=True)
        }
        only = next(iter(parts)) if len(parts) == 1 else None

        def propose(_: int) -> int:
            # ctypes would swallow an exception, so it travels by the status.
            try:
                bits.state = seeded
                x = {
                    name: state.position[span].reshape(u.node.shape).astype(u.node.dtype)[()]
                    for name, (u, span) in parts.items()
                }
                new, log_ratio = proposal(rng, x[only] if only else x)
                for name, (unknown, span) in parts.items():
                    value = unknown.checked_value(new if only else new[name]).ravel()
                    if unknown.is_discrete and (value != np.floor(value)).any():
                        raise ModelError(f"{name!r} is discrete, but the proposal gave {value}")
                    state.proposal[span] = value
                state.proposal[-1] = log_ratio
            except BaseException as error:
                errors.append(error)
                return CALLBACK_FAILED
            return 0

        return ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64)(propose)
