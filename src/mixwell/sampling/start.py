"""Where chains start: well apart, and at points where the density is finite."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import numpy as np

import mixwell.math as mw
from mixwell.analysis.effects import Effect
from mixwell.backends import padded_zeros
from mixwell.errors import ModelError, SamplingError, at_position, blaming, first_position
from mixwell.graph import Node, evaluate, gradient, placeholder
from mixwell.graph.interpret import Batch
from mixwell.model import Factor, Joint, Unknown
from mixwell.sampling.chain import Chain, explain_bad_index, point_at
from mixwell.sampling.feasible import feasible_counts
from mixwell.sampling.passes import MOST_SHARING
from mixwell.sampling.plan import Plan

# A set of candidates is first draws from the prior, then points near the origin of the free
# coordinates. A value that the user gave is jittered less and less.
_JITTERS = np.array([1.0, 0.3, 0.1, 0.03, 1e-2, 1e-3, 1e-6, 0.0])
_NEAR_ORIGIN = np.array([0.0, 0.0, 0.0, 0.0, 2.0, 2.0, 0.5, 0.05])
_SET = len(_JITTERS)
# Under a sharp likelihood only the best of a set is any good, and it takes a choice to put the chains
# in different modes. So a round offers each chain several sets, unless there are many chains
# anyway, or so many unknowns that any two points are far apart.
_SETS, _MANY_CHAINS, _LARGE = 3, 12, 2000
_ROUNDS = 40


class _Candidates:
    """A batch of candidate points, made one unknown at a time. The batch is the last axis."""

    def __init__(self, rng: np.random.Generator, sets: int, round_number: int) -> None:
        self.rng, self.sets = rng, sets
        self.batch = Batch(sets * _SET)
        self.positions: dict[Node, np.ndarray] = {}
        # Later rounds look further afield.
        self.desperate = round_number >= 3
        self.reach = np.tile(_NEAR_ORIGIN, sets) * 1.25**round_number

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
        """`given` has the user's value, or None, for each chain."""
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
            each = count // len(given)
            values = np.stack([blank if x is None else x for x in given], -1).repeat(each, -1)
            # A value on the edge of the support lies at infinity, and is moved just inside.
            centre = np.nan_to_num(
                self._mapped(to_free, unknown.node, values), nan=np.nan, posinf=15, neginf=-15
            )
            spread = np.tile(_JITTERS, self.sets) * (jitter and not unknown.is_discrete)
            has_value = np.repeat([x is not None for x in given], each)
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


def _rows(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays]).T


class _Offers:
    """Finished candidates, a row for each, which chains try out."""

    def __init__(self, plan: Plan, candidates: _Candidates) -> None:
        known = candidates.batch.values

        def position(unknown: Unknown) -> np.ndarray:
            return (known if unknown.in_own_units else candidates.positions)[unknown.node]

        self._values = _rows([known[unknown.node] for unknown in plan.joint.unknowns])
        self._positions = [_rows(list(map(position, u.block.unknowns))) for u in plan.updates]
        self._plan = plan
        self._margin = 2.0 * plan.layout.size + 10
        self._tried: list[float] = []

    def were_mostly_impossible(self) -> bool:
        return 2 * self._tried.count(-np.inf) > len(self._tried)

    def place(self, chain: Chain, row: int) -> None:
        chain.place(self._values[row], [positions[row] for positions in self._positions])

    def _log_density(self, chain: Chain, row: int, slopes: np.ndarray) -> float:
        """The sum of the kernels' targets there, or -inf if one of them is unusable."""
        self.place(chain, row)
        total = 0.0
        for update, state in zip(chain.plan.updates, chain.kernels, strict=True):
            density = state.density
            slopes[: update.block.size] = 0.0
            status = update.target(
                state.position, chain.values, density, slopes, scratch=chain.scratch
            )
            if status and density[0] > -np.inf:
                explain_bad_index(chain.plan, chain.values)
            finite = math.isfinite(density[0]) and np.isfinite(slopes[: update.block.size]).all()
            total += density[0] if finite else -np.inf
        return total

    def _good_rows(self, chain: Chain, sets: range) -> list[int]:
        """Those that are near the best of their set."""
        good: list[int] = []
        slopes = padded_zeros(max(u.block.size for u in self._plan.updates))
        for number in sets:
            rows = range(number * _SET, (number + 1) * _SET)
            densities = {row: self._log_density(chain, row, slopes) for row in rows}
            self._tried += densities.values()
            least = max(densities.values()) - self._margin
            good += [row for row, density in densities.items() if -np.inf < density >= least]
        return good

    def choices(self, chains: Sequence[Chain], sets: int) -> list[list[int]]:
        """The good rows of each chain, which has that many sets."""
        own = [range(rank * sets, (rank + 1) * sets) for rank in range(len(chains))]
        if not any(update.block.passes for update in self._plan.updates):
            return list(map(self._good_rows, chains, own))
        with ThreadPoolExecutor(MOST_SHARING) as together:
            return list(together.map(self._good_rows, chains, own))

    def far_apart(self, choices: Sequence[list[int]]) -> list[int]:
        """One row from each list, so that the chains are likely to find different modes."""
        offered = [row for rows in choices for row in rows]
        points = np.hstack([positions[offered] for positions in self._positions])
        # Ranks make every coordinate count alike.
        ranks = points.argsort(0, kind="stable").argsort(0)
        nearest, chosen, first = np.full(len(offered), np.inf), [], 0
        for rows in choices:
            own = first + nearest[first : first + len(rows)].argmax()
            nearest = np.minimum(nearest, np.abs(ranks - ranks[own]).sum(1))
            chosen.append(offered[own])
            first += len(rows)
        return chosen


def _given_points(joint: Joint, initvals: Any, chains: int) -> list[dict[str, np.ndarray]]:
    """For each chain, the values that the user gave, in the call or in the model."""
    points = [initvals] if initvals is None or isinstance(initvals, Mapping) else initvals
    if not isinstance(points, Sequence) or not all(
        p is None or isinstance(p, Mapping) for p in points
    ):
        raise TypeError("initvals must be a dictionary of values by name, or a list of such")
    if not points:
        raise ValueError("initvals is an empty list")
    declared = {u.name: u.checked_value(u.initval) for u in joint.unknowns if u.initval is not None}
    return [declared | joint.checked_point(points[i % len(points)] or {}) for i in range(chains)]


def place_chains(
    chains: Sequence[Chain],
    initvals: Mapping[Any, Any] | Sequence[Any] | None,
    rng: np.random.Generator,
) -> None:
    """Give each chain its start. `initvals` is one point, which is jittered, or one for each chain."""
    plan, joint = chains[0].plan, chains[0].plan.joint
    given = _given_points(joint, initvals, len(chains))
    jitter = len(chains) > 1 and not isinstance(initvals, Sequence)
    sets = _SETS if 1 < len(chains) < _MANY_CHAINS and plan.layout.size <= _LARGE else 1
    waiting = list(range(len(chains)))
    counts: list[dict[str, np.ndarray]] = [{} for _ in chains]
    has_counts = any(u.is_discrete and u.prior.support.upper is None for u in joint.unknowns)
    for round_number in range(_ROUNDS):
        candidates = _Candidates(rng, sets * len(waiting), round_number)
        for unknown in joint.unknowns:
            values = [(counts[i] | given[i]).get(unknown.name) for i in waiting]
            with blaming(unknown.name):
                candidates.add(unknown, values, jitter)
        for effect in (e for u in plan.updates for e in u.block.effects if not e.starts_as_written):
            candidates.restate(effect)
        offers = _Offers(plan, candidates)
        found = offers.choices([chains[i] for i in waiting], sets)
        # If few draws of counts exceed those observed, they are the prior's largest, and a trap.
        are_wild = has_counts and not round_number and offers.were_mostly_impossible()
        found = [[] for _ in waiting] if are_wild else found
        choices = {i: rows for i, rows in zip(waiting, found, strict=True) if rows}
        for i, row in zip(choices, offers.far_apart(list(choices.values())), strict=True):
            offers.place(chains[i], row)
        if not (waiting := [i for i in waiting if i not in choices]):
            return
        if not round_number:
            # Later rounds try wild points, whose faults say less about the model.
            first_tried = candidates.batch
        for i in waiting if are_wild or round_number % 10 == 1 else ():
            counts[i] = feasible_counts(joint, point_at(plan, chains[i].values), given[i], rng)
    _explain_no_start(joint, first_tried, given[waiting[0]])


def _explain_no_start(joint: Joint, tried: Batch, given: Mapping[str, np.ndarray]) -> NoReturn:
    """At the candidate with the fewest faults, since those are the ones that won't go away."""
    factors = joint.all_factors()
    tests = [test for f in factors for test in (*f.conditions(), mw.isfinite(f.elementwise()))]
    best = np.argmin(sum(tried(mw.sum(~test)) for test in tests))
    point = {u.node: given.get(u.name, tried.values[u.node][..., best]) for u in joint.unknowns}
    for factor in factors:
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
