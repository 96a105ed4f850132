"""The user's own proposals for `pm.Metropolis`, which run in Python."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.analysis.dependence import unpacked
from mixwell.distributions import Distribution
from mixwell.errors import ModelError
from mixwell.kernels.state import State
from mixwell.model import Unknown
from mixwell.model.plain import drawable, draws_of, log_density_function
from mixwell.sampling.target import Block

Proposal = Callable[[np.random.Generator, Any], tuple[Any, float]]
# A distribution makes this many draws at a time, or fewer where they would hold more numbers than this.
_BATCH, _MOST_NUMBERS = 256, 2**16


def _is_distribution(proposal: Any) -> bool:
    return isinstance(proposal, Distribution) or hasattr(proposal, "rvs")


def weighted_proposals(proposal: Any) -> tuple[np.ndarray, list[Any]]:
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


class _Independent:
    """Proposes a draw from a distribution, wherever the chain is.

    Draws are made in batches and kept in `stock`, which is part of the chain's state. Its rows are
    points with their log densities. The first is where the chain last was, and the second starts
    with the number of the row that was last offered.
    """

    def __init__(
        self, distribution: Distribution, unknowns: Sequence[Unknown], stock: np.ndarray
    ) -> None:
        if len(unknowns) > 1:
            raise ModelError(
                "a distribution can be the proposal of one variable only, but this step moves "
                + ", ".join(repr(unknown.name) for unknown in unknowns)
            )
        (unknown,), self._shape = unknowns, unknowns[0].node.shape
        if distribution.is_discrete != unknown.is_discrete:
            raise ModelError(f"{unknown.name!r} and its proposal must both be discrete, or neither")
        self._distribution, self._stock = distribution, stock
        self._log_density = log_density_function(distribution, self._shape, role="proposal")
        self._points, self._logs = stock[:, :-1], stock[:, -1]
        stock[0], stock[1] = np.nan, 0

    def __call__(self, rng: np.random.Generator, x: Any) -> tuple[Any, float]:
        points, logs, row = self._points, self._logs, int(self._stock[1, 0])
        here = np.asarray(x, float).tobytes()
        if here == points[row].tobytes():
            self._stock[0] = self._stock[row]
        elif here != points[0].tobytes():
            points[0], logs[:1] = x.ravel(), self._log_density(x[None])
        if row <= 2:
            row, draws = len(logs), draws_of(self._distribution, rng, len(logs) - 2, self._shape)
            points[2:], logs[2:] = draws.reshape(len(draws), -1), self._log_density(draws)
        self._stock[1, 0] = row - 1
        return points[row - 1].reshape(self._shape), logs.item(0) - logs.item(row - 1)


class Proposer:
    """Called by one chain's kernel, writes a proposal and its Hastings term to the kernel's state."""

    def __init__(self, proposal: Any, block: Block, state: State) -> None:
        self._state, self._bits = state, np.random.SFC64(0)
        self._rng, self._seeded = np.random.Generator(self._bits), self._bits.state
        self._seeded["state"] = {"state": state.seed.view(np.uint64)}
        self._thresholds, given = weighted_proposals(proposal)
        shape = len(given), 3 + min(_BATCH, _MOST_NUMBERS // block.size), block.size + 1
        stocks = state.allocate("stock", math.prod(shape)).reshape(shape)
        self._proposals: list[Proposal] = [
            part if callable(part) else _Independent(part, block.unknowns, stock)
            for part, stock in zip(given, stocks, strict=True)
        ]
        self._unknowns = block.unknowns
        leaves = [unknown.node for unknown in block.unknowns]
        self._current, self._proposed = (
            unpacked(state.position, leaves),
            unpacked(state.proposal, leaves),
        )

    def __call__(self) -> None:
        self._bits.state, alone = self._seeded, len(self._unknowns) == 1
        x = {u.name: self._current[u.node].astype(u.node.dtype)[()] for u in self._unknowns}
        choice = self._thresholds.searchsorted(self._rng.random()) if self._thresholds.size else 0
        result = self._proposals[choice](self._rng, x[self._unknowns[0].name] if alone else x)
        if not isinstance(result, tuple | list) or len(result) != 2 or np.size(result[1]) != 1:
            raise TypeError(
                "a proposal returns (x_new, log q(x | x_new) - log q(x_new | x)), the "
                f"second being one number, and 0 if it is symmetric; got {result!r}"
            )
        new, self._state.proposal[-1:] = result[0], np.ravel(result[1])
        if not (alone or (isinstance(new, Mapping) and new.keys() >= x.keys())):
            raise TypeError(
                f"a proposal for {list(x)} gives a dictionary by those names; got {new!r}"
            )
        for unknown in self._unknowns:
            value = np.asarray(new if alone else new[unknown.name], float)
            target = self._proposed[unknown.node]
            if value.size != target.size:
                raise ModelError(
                    f"{unknown.name!r} is shaped {target.shape}, but the proposal gave {value.shape}"
                )
            if unknown.is_discrete and (value != np.floor(value)).any():
                raise ModelError(f"{unknown.name!r} is discrete, but the proposal gave {value}")
            target.flat = value
