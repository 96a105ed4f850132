"""A target seen through a proposal, which rejection and importance sampling share."""

from typing import Any

import numpy as np

from mixwell.model.plain import as_distribution, drawable, draws_of, log_density_function


class Proposal:
    """Draws points, and gives log(target / proposal) at them."""

    def __init__(self, target: Any, proposal: Any, rng: np.random.Generator) -> None:
        self.distribution, self.rng = drawable(proposal, "proposal"), rng
        own = as_distribution(target, "target")
        if own is not None and own.is_discrete != self.distribution.is_discrete:
            raise ValueError(
                "the target and the proposal must both be discrete, or both continuous"
            )
        self.shape = np.broadcast_shapes(self.distribution.shape, () if own is None else own.shape)
        kind = "int" if self.distribution.is_discrete else "float"
        self.dtype = np.dtype(kind)
        self.log_target = log_density_function(own or target, self.shape, kind)
        self.log_proposal = log_density_function(self.distribution, self.shape, kind, "proposal")
        if own is not None and own.proper:
            points = draws_of(own, rng, 1000, self.shape)
            if (missed := self.log_proposal(points) == -np.inf).any():
                raise ValueError(
                    f"the proposal must cover the target, but never gives {points[missed][0]}"
                )

    def draw(self, count: int) -> np.ndarray:
        return draws_of(self.distribution, self.rng, count, self.shape)

    def log_ratio(self, points: np.ndarray, least_log_proposal: float = -np.inf) -> np.ndarray:
        """-inf where the target is NaN. The target is not tried where the proposal is negligible."""
        below, ratios = self.log_proposal(points), np.full(len(points), -np.inf)
        if (usable := (below > least_log_proposal) & (below < np.inf)).any():
            chosen = slice(None) if usable.all() else usable
            ratios[chosen] = np.fmax(self.log_target(points[chosen]) - below[chosen], -np.inf)
        return ratios
