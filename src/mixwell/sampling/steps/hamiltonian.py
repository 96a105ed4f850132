"""`pm.NUTS` and `pm.HamiltonianMC`."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from mixwell.analysis.centring import Recentrable
from mixwell.backends import Port
from mixwell.kernels import dynamics, hmc, nuts, warmup
from mixwell.kernels.state import State
from mixwell.model import Unknown
from mixwell.sampling import recentring
from mixwell.sampling.steps.base import Step, Update, Variables, check_count, check_fraction


def _checked_depth(max_treedepth: int) -> int:
    if (depth := check_count("max_treedepth", max_treedepth, 1)) > 30:
        raise ValueError(f"max_treedepth must be at most 30, got {depth}")
    return depth


class _Hamiltonian(Step):
    statistics = dynamics.STATISTICS
    uses_gradient = True
    default_tune: ClassVar[int | None] = None
    target_accept: float
    max_depth: int

    def overridden(self, target_accept: float | None, max_treedepth: int | None) -> Self:
        changed = copy.copy(self)
        if target_accept is not None:
            changed.target_accept = check_fraction("target_accept", target_accept)
        if max_treedepth is not None:
            changed.max_depth = _checked_depth(max_treedepth)
        return changed

    def coordinates(self, unknown: Unknown) -> Unknown:
        return Recentrable(**vars(unknown)) if type(unknown) is Unknown else unknown

    def new_state(self, update: Update) -> State:
        state = warmup.new_state(update.block.size, self.max_depth, self.target_accept)
        state.allocate("density", max(state.density.size, Port.size(update.block.settings)))
        return state

    def steer(self, update: Update, state: State, tune: int | None) -> None:
        recentre = partial(recentring.recentre, update.block) if update.block.effects else None
        # Whoever asks for smaller steps than usual gets the plain integrator.
        may_rotate = isinstance(self, NUTS) and self.target_accept <= 0.8
        warmup.steer(state, tune, update.target.work, recentre, may_rotate)


class NUTS(_Hamiltonian):
    """The No-U-Turn sampler, for continuous variables.

    A higher `target_accept` takes smaller steps. A draw takes at most 2^`max_treedepth` steps.
    """

    entry = nuts.transition

    def __init__(
        self,
        vars: Variables = None,
        *,
        target_accept: float = 0.8,
        max_treedepth: int = 10,
        **unknown: Any,
    ) -> None:
        super().__init__(vars, unknown)
        self.target_accept = check_fraction("target_accept", target_accept)
        self.max_depth = _checked_depth(max_treedepth)


class HamiltonianMC(_Hamiltonian):
    """Hamiltonian Monte Carlo whose paths are about `path_length` posterior standard deviations long."""

    entry = hmc.transition
    default_tune = 1000
    max_depth = 10

    def __init__(
        self,
        vars: Variables = None,
        path_length: float = 2.0,
        *,
        target_accept: float = 0.8,
        **unknown: Any,
    ) -> None:
        super().__init__(vars, unknown)
        self.target_accept = check_fraction("target_accept", target_accept)
        if not 0 < path_length < np.inf:
            raise ValueError(f"path_length must be positive, got {path_length}")
        self.path_length = path_length

    def new_state(self, update: Update) -> State:
        state = super().new_state(update)
        state.path_length = self.path_length
        return state
