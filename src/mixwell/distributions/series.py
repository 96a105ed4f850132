"""Time series. Time runs along the last axis, and one draw is a whole series."""

from dataclasses import replace
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked, nested, one_of
from mixwell.distributions.counts import Categorical, draw_category
from mixwell.distributions.domains import (
    Domain,
    between,
    one_distribution,
    real_vector,
    stochastic_matrix,
)
from mixwell.errors import ModelError
from mixwell.graph import Node


def timeline(steps: Any, shape: tuple[Any, ...] | None, starts: int = 1, axis: int = -1) -> Node:
    """A zero for each point in time. As a parameter, it keeps the length in step with the data."""
    if steps is not None:
        times = mw.zeros(steps + starts)
    elif shape is not None and len(shape) >= -axis:
        times = mw.zeros(shape[axis])
    else:
        raise TypeError("a series needs its length: give `steps`, `shape`, `dims` or `observed`")
    if times.lengths[0] < starts:
        raise ModelError(f"this series needs at least {starts} values, got {times.lengths[0]}")
    return times


class _Series(Distribution):
    needs_shape = True

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.times.shape[-1:]


class DiscreteMarkovChain(_Series):
    """States 0, 1, …: the first from `init_dist`, and each next from that state's row of `P`."""

    params = {"P": stochastic_matrix, "init_dist": one_distribution, "times": real_vector}

    def __init__(
        self,
        P: Any = None,
        logit_P: Any = None,
        steps: Any = None,
        init_dist: Any = None,
        *,
        shape: Any = None,
    ) -> None:
        P = P if one_of(P=P, logit_P=logit_P) == "P" else mw.softmax(logit_P, -1)
        P = checked(P, stochastic_matrix, "P")
        k = P.lengths[-1]
        if P.lengths[-2] != k:
            raise ModelError(f"P must be square, but is shaped {P.lengths}")
        first = nested(
            Categorical(np.full(k, 1 / k)) if init_dist is None else init_dist, "init_dist"
        )
        if not first.is_discrete or first.event_shape:
            raise ModelError("init_dist must be a distribution of single states")
        super().__init__(P=P, init_dist=first, times=timeline(steps, shape))

    @property
    def support(self) -> Domain:
        return replace(between(0, self.P.shape[-1] - 1, integer=True), ndim=1)

    def log_density(self, x: Node) -> Node:
        states, logs = mw.where(self.support.contains(x), x, 0), mw.log(self.P)
        series = [
            mw.arange(n).reshape(-1, *[1] * (logs.ndim - 2 - i))
            for i, n in enumerate(logs.shape[:-2])
        ]
        moves = logs[(*series, states[..., :-1], states[..., 1:])]
        return self.init_dist.log_density_anywhere(x[..., 0]) + mw.sum(moves, -1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        P, series = (
            np.broadcast_to(self.P, (*size, *self.P.shape[-2:])),
            np.indices(size, sparse=True),
        )
        states = [self.init_dist.draw(rng, size).astype(int)]
        for _ in range(self.times.shape[-1] - 1):
            states.append(draw_category(rng, P[(*series, states[-1])], size))
        return np.stack(states, -1)
