"""The search for modes: from the prior if that can be drawn from, or else from a fitted density."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mixwell.analysis.centring import Recentrable, find_effects
from mixwell.errors import SamplingError
from mixwell.kernels.tempering import REMAINDER
from mixwell.model import Joint, name_of
from mixwell.sampling.chain import Schedule
from mixwell.sampling.forward import NoExactDrawsError, can_sort, draw_prior
from mixwell.sampling.plan import Plan
from mixwell.sampling.posterior import Draws
from mixwell.sampling.runner import Run
from mixwell.tempering.ladder import Ladder, Pilot
from mixwell.tempering.mixture import Component, Mixture
from mixwell.tempering.ordinary import centring_of, ordinary_run, values_of
from mixwell.tempering.path import Path, summed_out
from mixwell.tempering.symmetry import Symmetry, Values, find_symmetry, symmetries
from mixwell.tempering.walker import Crew, Team

# With this many, a mode that holds 1% of the mass at some temperature on the way is found.
_PARTICLES, _FEWEST_PARTICLES = 2000, 500
# A pilot has fewer particles where one evaluation at each would take more instructions than this.
_AFFORDABLE_WORK = 2e7
# A fitted reference can't do much better than a ladder with this many rungs.
_SHORT = 4
_SMALL_SIZE, _SMALL_WORK = 50, 1e5


def _piles_up(draws: np.ndarray) -> bool:
    """A prior as vague as Gamma(0.001, 0.001) has mass beyond the numbers, and its draws stop there."""
    low, high = draws.min(0), draws.max(0)
    ties = np.maximum((draws == low).sum(0), (draws == high).sum(0))
    return bool(((ties > 1) & (low < high)).any())


@dataclass
class Search:
    """How to look for a posterior's modes. Those at the `initvals`, if there are any, are kept."""

    joint: Joint
    crew: Crew
    seed: np.random.SeedSequence
    initvals: Any = None
    # A final ladder has NUTS from this β on. With leaps alone, the particles of SMC and AIS lag
    # behind in a funnel, and their scatter understates the error.
    nuts_from: float = 0.0
    # Temperatures that must have a rung.
    stops: Sequence[float] = ()
    # Whether one labelling of a mixture may stand for all. That serves the evidence, but not draws.
    folds: bool = False
    # The order that the model gave its components, if `unordered` has taken that out of `joint`.
    order: Symmetry | None = None
    # Draws of the posterior, shaped (chain, draw, column), whose modes are kept too.
    known: np.ndarray | None = None

    @cached_property
    def _summed(self) -> Joint:
        return summed_out(self.joint)

    @cached_property
    def _ordinary_plan(self) -> Plan:
        unknowns = {unknown.name: unknown.node for unknown in self._summed.unknowns}
        return Plan(replace(self.joint, outputs=unknowns))

    def _short_run(self, chains: int, draws: int, initvals: Any) -> Run:
        plan = self._ordinary_plan
        schedule = Schedule(draws, plan.default_tune())
        return ordinary_run(plan, schedule, chains, initvals, self.crew, self.seed)

    @cached_property
    def prior_path(self) -> Path:
        """A hierarchy gets the centring that an ordinary chain chooses for it."""
        joint = self._summed
        effects = find_effects(joint, [Recentrable(**vars(u)) for u in joint.unknowns])
        centring = centring_of(self._short_run(1, 1, self.initvals).chains[0]) if effects else {}
        return Path(joint, centring, self.order)

    def unordered(self) -> Search:
        """For a mixture whose prior orders exchangeable components: one for the same evidence that
        is free to order them by another key. Spare components make many modes of an order by means.
        """
        sortable = [u for u in self._summed.unknowns if u.node.ndim == 1 and can_sort(u)]
        if len(sortable) != 1:
            return self
        key = sortable[0].node
        unknowns = [replace(u, transform=None) if u.node is key else u for u in self.joint.unknowns]
        free = replace(self, joint=replace(self.joint, unknowns=unknowns))
        draws = values_of(self._short_run(1, 50, self.initvals), self._summed)
        found = itertools.chain.from_iterable(symmetries(free._summed, draws, self.rng()))
        free.order = next((symmetry for symmetry in found if symmetry.key is key), None)
        return free if free.order else self

    def values_in(self, draws: Draws) -> Values:
        """Those of the unknowns that aren't summed out."""
        nodes = {unknown.name: unknown.node for unknown in self._summed.unknowns}
        return {nodes[name]: x.astype(float) for name, x in draws.evaluate(nodes).items()}

    def learn_from(self, draws: Draws) -> None:
        """Keep the modes that a trace has found, if it has all that is needed to tell them."""
        if not all(draws.supply(u.name, u.node.shape) for u in self._summed.unknowns):
            return
        particles = self.prior_path.particles_at(self.values_in(draws))
        self.known = particles.reshape(*draws.shape, -1)[:, :: -(-draws.count // _FEWEST_PARTICLES)]

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed.spawn(1)[0])

    @property
    def is_cheap(self) -> bool:
        """Whether a pilot takes seconds at most; or, if it calls Python, a few ordinary fits' time."""
        if self.prior_path.size > _SMALL_SIZE:
            return False
        target = self.prior_path.plan().updates[0].target
        return target.calls_python or target.work <= _SMALL_WORK

    def _pilot(self, path: Path, final: bool = True) -> Pilot:
        nuts_from = self.nuts_from if final else np.inf
        return Pilot(
            path, self.crew, self.seed.spawn(1)[0], final, nuts_from, self.folds and not final
        )

    def _population(self, path: Path) -> int:
        work = path.plan().updates[0].target.work
        return int(np.clip(_AFFORDABLE_WORK / max(work, 1), _FEWEST_PARTICLES, _PARTICLES))

    def local_draws(self, initvals: Any, chains: int = 4, draws: int = 200) -> np.ndarray:
        """Short ordinary chains, as particles shaped (chain, draw, column), yet to be measured."""
        chains = max(chains, len(initvals)) if isinstance(initvals, list | tuple) else chains
        values = values_of(self._short_run(chains, draws, initvals), self._summed)
        return self.prior_path.particles_at(values).reshape(chains, draws, -1)

    def _prior_draws(self) -> np.ndarray | None:
        """Measured particles; or None if the prior has no exact draws, or few that the model allows."""
        path = self.prior_path
        try:
            drawn = draw_prior(path.joint, _PARTICLES, self.rng())
        except NoExactDrawsError:
            return None
        trial = path.particles_at(drawn.values)
        continuous = [drawn.values[u.node] for u in path.joint.unknowns if not u.is_discrete]
        if drawn.invalid or not np.isfinite(trial).all() or any(map(_piles_up, continuous)):
            return None
        particles = Team(path.plan(), self.crew, self.seed).measure(trial[: self._population(path)])
        is_rare = path.continuous and (particles[:, REMAINDER] > -np.inf).mean() < 0.03
        return None if is_rare else particles

    def scattered_starts(self, count: int) -> list[dict[str, np.ndarray]] | None:
        """Plain draws of the prior, which lead to more modes than the high points that chains prefer."""
        if (particles := self._prior_draws()) is None:
            return None
        values = self.prior_path.values_at(particles[particles[:, REMAINDER] > -np.inf][:count])
        return [
            dict(zip(map(name_of, values), point, strict=True))
            for point in zip(*values.values(), strict=True)
        ] or None

    def _in_all_labellings(self, particles: np.ndarray) -> np.ndarray:
        """A fitted reference counts only the copies of a mode that it covers."""
        path = self.prior_path
        values = path.values_at(particles.reshape(-1, particles.shape[-1]))
        symmetry = None if self.folds else find_symmetry(path.joint, values, self.rng())
        return path.particles_at(symmetry.shuffled(values, self.rng())) if symmetry else particles

    def _from_afar(self, local: np.ndarray) -> Ladder:
        """From a reference far wider than the modes that ordinary chains found."""
        x = np.nan_to_num(local[..., : self.prior_path.continuous], posinf=40.0, neginf=-40.0)
        if not x.size:
            raise SamplingError(
                "tempering needs priors that can be drawn from for discrete unknowns"
            )
        centre = x.mean((0, 1))
        near = np.maximum(np.median(x.std(1), 0), 1e-12 * (np.abs(centre) + 1e-100))
        wide = np.clip(np.maximum(10.0, 2 * np.abs(centre)), 100 * near, 1e4 * near)
        wide = np.maximum(wide, 3 * x.std((0, 1)))
        while True:
            fit = Mixture(np.ones(1), [Component.diagonal(centre, wide)])
            path = self.prior_path.starting_at(fit)
            pilot = self._pilot(path, final=False)
            particles = pilot.start(self._population(path))
            # A density with a bounded support, or one that underflows, needs a narrower one.
            if (particles[:, REMAINDER] > -np.inf).mean() > 0.1 or (wide <= near).all():
                return pilot.climb(particles, known=self._in_all_labellings(local))
            wide = np.maximum(wide / 2.5, near)

    def explore(self, final: bool = False) -> Ladder:
        """The pilot that finds the modes. A `final` one from the prior is fit to be used as it is."""
        known = self.known
        if known is None and self.initvals is not None:
            known = self.local_draws(self.initvals)
        if (particles := self._prior_draws()) is None:
            return self._from_afar(self.local_draws(self.initvals) if known is None else known)
        return self._pilot(self.prior_path, final).climb(
            particles, self.stops if final else (), known
        )

    def ladder(self) -> Ladder:
        """From the prior if possible, and otherwise from a fit to the modes."""
        found = self.explore(final=True)
        return found if found.path.reference is None else self.shortened(found)

    def shortened(self, found: Ladder) -> Ladder:
        """From a fit to the modes at the top of another ladder, unless that is short already."""
        path = found.path
        is_whole = path.reference is None and path.symmetry is None
        if is_whole and (len(found.rungs) <= _SHORT or not path.continuous):
            return found
        pilot = self._pilot(path.starting_at(found.rungs[-1].tuning.mixture))
        return pilot.climb(pilot.start(self._population(pilot.path) // 2), self.stops)
