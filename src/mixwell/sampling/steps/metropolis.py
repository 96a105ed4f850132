"""`pm.Metropolis` and `pm.AdaptiveMetropolis`."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.distributions import Distribution
from mixwell.errors import ModelError
from mixwell.kernels import metropolis
from mixwell.kernels.state import CALLBACK_FAILED, State
from mixwell.model import Unknown
from mixwell.model.plain import drawable, draws_of, log_density_function
from mixwell.native import padded
from mixwell.sampling.steps.base import Step, Update, Variables

Proposal = Callable[[np.random.Generator, Any], tuple[Any, float]]


def _is_distribution(proposal: Any) -> bool:
    return isinstance(proposal, Distribution) or hasattr(proposal, "rvs")


def _weighted_proposals(proposal: Any) -> tuple[np.ndarray, list[Any]]:
    """The cumulative probabilities of a mixture's parts, and the parts."""
    listed = proposal if isinstance(proposal, list | tuple) else [proposal]
    pairs = [item if isinstance(item, tuple) and len(item) == 2 else (1, item) for item in listed]
    if not pairs or not all(callable(part) or _is_distribution(part) for _, part in pairs):
        raise TypeError(
            "proposal must be a function of (rng, x), a distribution, or a list of such or of "
            f"(weight, proposal) pairs; got {proposal!r}"
        )
    weights = np.array([weight for weight, _ in pairs], float)
    if not ((weights > 0) & np.isfinite(weights)).all():
        raise ValueError(f"the weights of proposals must be positive, got {weights.tolist()}")
    parts = [drawable(part, "proposal") if _is_distribution(part) else part for _, part in pairs]
    return weights.cumsum()[:-1] / weights.sum(), parts


def _independent(distribution: Distribution, unknowns: Sequence[Unknown]) -> Proposal:
    """Proposes a draw from the distribution, wherever the chain is."""
    if len(unknowns) > 1:
        raise ModelError(
            "a distribution can be the proposal of one variable only, but this step moves "
            + ", ".join(repr(unknown.name) for unknown in unknowns)
        )
    (unknown,), shape = unknowns, unknowns[0].node.shape
    if distribution.is_discrete != unknown.is_discrete:
        raise ModelError(f"{unknown.name!r} and its proposal must both be discrete, or neither")
    log_density = log_density_function(distribution, shape, role="proposal")

    def propose(rng: np.random.Generator, x: Any) -> tuple[Any, float]:
        new = draws_of(distribution, rng, 1, shape)[0]
        back, forth = log_density(np.stack([x, new]))
        return new, back - forth

    return propose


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
            _weighted_proposals(proposal)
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
        block, bits = update.block, np.random.SFC64(0)
        thresholds, given = _weighted_proposals(self.proposal)
        proposals = [p if callable(p) else _independent(p, block.unknowns) for p in given]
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
                choice = thresholds.searchsorted(rng.random()) if thresholds.size else 0
                result = proposals[choice](rng, x[only] if only else x)
                if (
                    not isinstance(result, tuple | list)
                    or len(result) != 2
                    or np.size(result[1]) != 1
                ):
                    raise TypeError(
                        "a proposal returns (x_new, log q(x | x_new) - log q(x_new | x)), the "
                        f"second being one number, and 0 if it is symmetric; got {result!r}"
                    )
                new, log_ratio = result
                for name, (unknown, span) in parts.items():
                    value = unknown.checked_value(new if only else new[name]).ravel()
                    if unknown.is_discrete and (value != np.floor(value)).any():
                        raise ModelError(f"{name!r} is discrete, but the proposal gave {value}")
                    state.proposal[span] = value
                state.proposal[-1:] = np.ravel(log_ratio)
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
