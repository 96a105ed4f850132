"""Where chains start: well apart, and at points where the density is finite."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

import mixwell.math as mw
from mixwell.analysis.effects import Effect
from mixwell.backends import padded_zeros
from mixwell.errors import ModelError, SamplingError, at_position, blaming, first_position
from mixwell.graph import Node, evaluate, gradient, placeholder
from mixwell.graph.interpret import Batch
from mixwell.model import Factor, Unknown
from mixwell.sampling.chain import Chain, explain_bad_index, point_at
from mixwell.sampling.feasible import feasible_counts
from mixwell.sampling.plan import Plan

# Each round offers a chain this many candidates: first draws from the prior, then points near the
# origin of the free coordinates. A value that the user gave is jittered less and less.
_JITTERS = np.array([1.0, 0.3, 0.1, 0.03, 1e-2, 1e-3, 1e-6, 0.0])
_NEAR_ORIGIN = np.array([0.0, 0.0, 0.0, 0.0, 2.0, 2.0, 0.5, 0.05])
_ROUNDS = 40


class _Candidates:
    """A batch of candidate points, made one unknown at a time. The batch is the last axis."""

    def __init__(self, rng: np.random.Generator, chains: int, round_number: int) -> None:
        self.rng, self.chains = rng, chains
        self.batch = Batch(chains * len(_JITTERS))
        self.positions: dict[Node, np.ndarray] = {}
        # Later rounds look further afield.
        self.desperate = round_number >= 3
        self.reach = np.tile(_NEAR_ORIGIN, chains) * 1.25**round_number

    def _free_prior_draws(self, unknown: Unknown, to_free: Node) -> np.ndarray | None:
        try:
            draws = unknown.prior.sample(self.rng, self.batch, unknown.node.shape)
        except (TypeError, ValueError):
            # The prior is improper, or has parameters that NumPy refuses at some candidate.
            return None
        return self._mapped(to_free, unknown.node, draws)

    def _mapped(self, expression: Node, leaf: Node, value: np.ndarray) -> np.ndarray:
        trial = Batch(self.batch.count)
        trial.values = _Overlay(self.batch.values, {leaf: value})
        return trial(expression)

    def add(self, unknown: Unknown, given: Sequence[np.ndarray | None], jitter: bool) -> None:
        transform, count = unknown.full_transform()[0], self.batch.count
        leaf = placeholder(unknown.name, transform.free_shape(unknown.node.shape))
        to_free, shape = transform.unconstrain(unknown.node), (*leaf.shape, count)
        noise = self.rng.uniform(-1, 1, shape)
        free = noise * np.where(self.reach, self.reach, 2.0)
        drawn = self._free_prior_draws(unknown, to_free) if any(x is None for x in given) else None
        if unknown.is_discrete:
            free = np.abs(np.rint(free)) if drawn is None else drawn
        elif drawn is not None:
            free = self._usable(drawn, free, constrained=to_free is not unknown.node)
        if any(x is not None for x in given):
            blank = np.full(unknown.node.shape, np.nan)
            values = np.stack([blank if x is None else x for x in given], -1).repeat(
                len(_JITTERS), -1
            )
            # A value on the edge of the support lies at infinity, and is moved just inside.
            centre = np.nan_to_num(
                self._mapped(to_free, unknown.node, values), nan=np.nan, posinf=15, neginf=-15
            )
            spread = np.tile(_JITTERS, self.chains) * (jitter and not unknown.is_discrete)
            has_value = np.repeat([x is not None for x in given], len(_JITTERS))
            free = np.where(has_value, centre + spread * noise, free)
        self.positions[unknown.node] = np.broadcast_to(free, shape)
        self.batch.values[leaf] = free
        value = self.batch(transform.constrain(leaf)[0])
        self.batch.values[unknown.node] = np.broadcast_to(value, (*unknown.node.shape, count))

    def restate(self, effect: Effect) -> None:
        """Give an effect its position under settings that aren't fitted yet."""
        self.batch.values.update((x, np.zeros((*x.shape, 1))) for x in effect.settings)
        self.positions[effect.unknown.node] = self.batch(effect.position())

    def _usable(self, drawn: np.ndarray, near_origin: np.ndarray, constrained: bool) -> np.ndarray:
        """Prior draws, but none from a vague prior on a scale, which would start a chain in a trap."""
        ordered, count = np.sort(drawn, -1), drawn.shape[-1]
        low, middle, high = (
            ordered[..., [k]] for k in (count // 8, count // 2, count - 1 - count // 8)
        )
        with np.errstate(invalid="ignore"):
            usable = np.isfinite(drawn)
            if constrained:
                drawn, usable = drawn.clip(middle - 2, middle + 2), usable & (high - low < 12)
            origin_is_plausible = (
                (self.reach > 0)
                & (low - (high - low) < near_origin)
                & (near_origin < high + (high - low))
            )
        return np.where(
            usable & ~origin_is_plausible & ~(self.desperate & (self.reach > 0)), drawn, near_origin
        )


class _Overlay(dict[Node, np.ndarray]):
    """Values on top of others, which stay as they are."""

    def __init__(self, below: Mapping[Node, np.ndarray], own: Mapping[Node, np.ndarray]) -> None:
        super().__init__(own)
        self.below = below

    def __contains__(self, node: object) -> bool:
        return super().__contains__(node) or node in self.below

    def __missing__(self, node: Node) -> np.ndarray:
        return self.below[node]


class _Spread:
    """Chooses starts that are far apart, so that the chains are likely to find different modes."""

    def __init__(self, candidates: np.ndarray) -> None:
        # Ranks make every coordinate count alike.
        self._ranks = candidates.argsort(0, kind="stable").argsort(0)
        self._nearest = np.full(len(candidates), np.inf)

    def choose(self, rows: list[int]) -> int:
        row = rows[self._nearest[rows].argmax()]
        self._nearest = np.minimum(self._nearest, np.abs(self._ranks - self._ranks[row]).sum(1))
        return row


def _log_density(chain: Chain, slopes: np.ndarray) -> float:
    """The sum of the kernels' targets at the chain's point, or -inf if one of them is unusable."""
    total = 0.0
    for update, state in zip(chain.plan.updates, chain.kernels, strict=True):
        slopes[: state.size] = 0.0
        status = update.target(
            state.position, chain.values, state.density, slopes, scratch=chain.scratch
        )
        if status and state.density[0] > -np.inf:
            explain_bad_index(chain.plan, chain.values)
        finite = np.isfinite(state.density[0]) and np.isfinite(slopes[: state.size]).all()
        total += state.density[0] if finite else -np.inf
    return total


def _rows(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays]).T


def place_chains(
    chains: Sequence[Chain],
    initvals: Mapping[Any, Any] | Sequence[Any] | None,
    rng: np.random.Generator,
) -> None:
    """Give each chain its start. `initvals` is one point, which is jittered, or one for each chain."""
    plan, joint = chains[0].plan, chains[0].plan.joint
    shared = initvals is None or isinstance(initvals, Mapping)
    points: Sequence[Any] = [initvals] * len(chains) if shared else initvals  # type: ignore[assignment]
    if not isinstance(points, Sequence) or not all(
        p is None or isinstance(p, Mapping) for p in points
    ):
        raise TypeError("initvals must be a dictionary of values by name, or a list of such")
    if not points:
        raise ValueError("initvals is an empty list")
    declared = {u.name: u.checked_value(u.initval) for u in joint.unknowns if u.initval is not None}
    given = [
        declared | joint.checked_point(points[i % len(points)] or {}) for i in range(len(chains))
    ]
    slopes, margin = (
        padded_zeros(max(u.block.size for u in plan.updates)),
        2.0 * plan.layout.size + 10,
    )

    waiting = list(range(len(chains)))
    counts: list[dict[str, np.ndarray]] = [{} for _ in chains]
    for round_number in range(_ROUNDS):
        candidates = _Candidates(rng, len(waiting), round_number)
        for unknown in joint.unknowns:
            with blaming(unknown.name):
                candidates.add(
                    unknown,
                    [(counts[i] | given[i]).get(unknown.name) for i in waiting],
                    shared and len(chains) > 1,
                )
        for effect in (e for u in plan.updates for e in u.block.effects if not e.starts_as_written):
            candidates.restate(effect)
        known = candidates.batch.values
        values = _rows([known[unknown.node] for unknown in joint.unknowns])
        positions = [
            _rows(
                [
                    (known if u.in_own_units else candidates.positions)[u.node]
                    for u in update.block.unknowns
                ]
            )
            for update in plan.updates
        ]
        spread = _Spread(np.hstack(positions))
        for rank, number in enumerate(list(waiting)):
            chain, rows = chains[number], range(rank * len(_JITTERS), (rank + 1) * len(_JITTERS))
            densities = []
            for row in rows:
                chain.place(values[row], [p[row] for p in positions])
                densities.append(_log_density(chain, slopes))
            if (best := max(densities)) > -np.inf:
                good = [r for r, d in zip(rows, densities, strict=True) if d >= best - margin]
                row = spread.choose(good)
                chain.place(values[row], [p[row] for p in positions])
                waiting.remove(number)
        if not waiting:
            return
        for i in waiting if round_number % 10 == 1 else ():
            counts[i] = feasible_counts(joint, point_at(plan, chains[i].values), given[i], rng)
    _explain_no_start(plan, chains[waiting[0]].values, given[waiting[0]])


def _explain_no_start(plan: Plan, values: np.ndarray, given: Mapping[str, np.ndarray]) -> NoReturn:
    point = point_at(plan, values)
    point |= {u.node: given[u.name] for u in plan.joint.unknowns if u.name in given}
    for factor in plan.joint.all_factors():
        if cause := _fault(factor, point):
            what = (
                "the given starting point" if factor.name in given else "every starting point tried"
            )
            raise SamplingError(
                f"{factor.name!r}: at {what}, {cause}. "
                "Check the model, or pass `initvals` at which it is finite"
            )
    raise SamplingError(
        "no starting point has a finite density: pass `initvals` at which the model is valid"
    )


def _fault(factor: Factor, point: dict[Node, np.ndarray]) -> str | None:
    """What makes a factor unusable at a point."""
    if factor.distribution:
        fixed = factor.map(lambda node: mw.constant(evaluate([node], point)[0]))
        try:
            fixed.distribution.validate()  # type: ignore[union-attr]
            fixed.distribution.support.check(fixed.value, "its value")  # type: ignore[union-attr]
        except ModelError as error:
            return str(error)
        if fixed.constraint and not fixed.constraint.reaches(fixed.value).eval().all():
            return "its value is outside the range of its transform"
    continuous = [node for node in point if node.kind == "float"]
    terms, *slopes = evaluate([factor.elementwise(), *gradient(factor.total(), continuous)], point)
    if not np.isfinite(terms).all():
        position = first_position(~np.isfinite(terms))
        return f"the log density is {terms[position]}{at_position(position)}"
    for node, slope in zip(continuous, slopes, strict=True):
        if not np.isfinite(slope).all():
            return f"the gradient with respect to {node.name!r} is not finite"
    return None
