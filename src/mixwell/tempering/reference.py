"""Chooses where a path starts: at the prior if that can be drawn from, or else at a fitted density."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mixwell.errors import SamplingError
from mixwell.kernels.tempering import REMAINDER
from mixwell.model import Joint
from mixwell.sampling.chain import Chain, Schedule
from mixwell.sampling.forward import NoExactDrawsError, draw_prior
from mixwell.sampling.plan import Plan
from mixwell.sampling.posterior import Draws
from mixwell.sampling.runner import Run
from mixwell.sampling.start import place_chains
from mixwell.tempering.ladder import Ladder, Pilot
from mixwell.tempering.mixture import Component, Mixture
from mixwell.tempering.path import Path, summed_out
from mixwell.tempering.walker import Crew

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
    """How to look for a posterior's modes. With `visits`, those at the `initvals` are kept."""

    joint: Joint
    crew: Crew
    seed: np.random.SeedSequence
    initvals: Any = None
    visits: bool = False
    # NUTS at every temperature. With leaps alone, SMC's islands lag behind in a funnel, and their
    # scatter understates the error.
    thorough: bool = False
    # Temperatures that must have a rung.
    stops: Sequence[float] = ()

    @cached_property
    def prior_path(self) -> Path:
        return Path(summed_out(self.joint))

    def visit_ends_of(self, draws: Draws) -> None:
        """Start the ordinary chains where those of a trace ended."""
        names = [u.name for u in self.joint.unknowns if u.name in draws]
        arrays = {name: draws[name][draws.shape[1] - 1 :: draws.shape[1]] for name in names}
        self.initvals = [{n: x[i] for n, x in arrays.items()} for i in range(draws.shape[0])]
        self.visits = True

    def is_cheap(self, has_draws: bool) -> bool:
        """Whether a pilot takes seconds at most. If it calls Python, there is no telling."""
        if self.prior_path.size > _SMALL_SIZE:
            return False
        target = self.prior_path.plan().updates[0].target
        return not has_draws if target.calls_python else target.work <= _SMALL_WORK

    def _pilot(self, path: Path, final: bool = True) -> Pilot:
        return Pilot(path, self.crew, self.seed.spawn(1)[0], final, self.thorough and final)

    def _population(self, path: Path) -> int:
        work = path.plan().updates[0].target.work
        return int(np.clip(_AFFORDABLE_WORK / max(work, 1), _FEWEST_PARTICLES, _PARTICLES))

    def local_draws(self, draws: int = 200) -> np.ndarray:
        """Short ordinary chains, as particles shaped (chain, draw, column), yet to be measured."""
        count = max(4, len(self.initvals)) if isinstance(self.initvals, list | tuple) else 4
        unknowns = self.prior_path.joint.unknowns
        outputs = self.joint.outputs | {u.name: u.node for u in unknowns}
        plan = Plan(replace(self.joint, outputs=outputs), var_names=[u.name for u in unknowns])
        start_seed, *seeds = self.seed.spawn(count + 1)
        run = Run([Chain(plan, Schedule(draws, plan.default_tune()), seed) for seed in seeds])
        place_chains(run.chains, self.initvals, np.random.default_rng(start_seed))
        run.finish(self.crew.cores, self.crew.refresh)
        rows = run.rows.reshape(count * draws, -1)
        row = dict(zip(plan.outputs, plan.row, strict=True))
        values = {
            u.node: rows[:, row[u.name][1] :][:, : u.node.size].reshape(len(rows), *u.node.shape)
            for u in unknowns
        }
        return self.prior_path.particles_at(values).reshape(count, draws, -1)

    def _from_prior(self, known: np.ndarray | None, final: bool) -> Ladder | None:
        """None if the prior has no exact draws, or hardly any that the model allows."""
        path = self.prior_path
        try:
            drawn = draw_prior(path.joint, _PARTICLES, np.random.default_rng(self.seed.spawn(1)[0]))
        except NoExactDrawsError:
            return None
        trial = path.particles_at(drawn.values)
        continuous = [drawn.values[u.node] for u in path.joint.unknowns if not u.is_discrete]
        if drawn.invalid or not np.isfinite(trial).all() or any(map(_piles_up, continuous)):
            return None
        pilot = self._pilot(path, final)
        particles = pilot.team.measure(trial[: self._population(path)])
        if path.continuous and (particles[:, REMAINDER] > -np.inf).mean() < 0.03:
            return None
        return pilot.climb(particles, self.stops if final else (), known)

    def _from_afar(self, local: np.ndarray, known: np.ndarray) -> Ladder:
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
            path = Path(
                self.prior_path.joint, Mixture(np.ones(1), [Component.diagonal(centre, wide)])
            )
            pilot = self._pilot(path, final=False)
            particles = pilot.start(self._population(path))
            # A density with a bounded support, or one that underflows, needs a narrower one.
            if (particles[:, REMAINDER] > -np.inf).mean() > 0.1 or (wide <= near).all():
                return pilot.climb(particles, known=known)
            wide = np.maximum(wide / 2.5, near)

    def explore(self, final: bool = False) -> Ladder:
        """The pilot that finds the modes. A `final` one from the prior is fit to be used as it is."""
        local = self.local_draws() if self.visits else None

        def known() -> np.ndarray | None:
            return None if local is None else local.reshape(-1, local.shape[-1]).copy()

        if found := self._from_prior(known(), final):
            return found
        local = self.local_draws() if local is None else local
        return self._from_afar(local, known())  # type: ignore[arg-type]

    def ladder(self) -> Ladder:
        """From the prior if possible, and otherwise from a fit to the modes."""
        found = self.explore(final=True)
        return found if found.path.reference is None else self.shortened(found)

    def shortened(self, found: Ladder) -> Ladder:
        """From a fit to the modes at the top of another ladder, unless that is short already."""
        if found.path.reference is None and (
            len(found.rungs) <= _SHORT or not found.path.continuous
        ):
            return found
        pilot = self._pilot(Path(self.prior_path.joint, found.rungs[-1].tuning.mixture))
        return pilot.climb(pilot.start(self._population(pilot.path) // 2), self.stops)
