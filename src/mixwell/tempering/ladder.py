"""The pilot run: adaptive SMC that finds the modes, the temperatures, and the kernels' settings.

No estimate comes from it. What follows it runs with everything fixed, and so is exact.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from mixwell.errors import SamplingError
from mixwell.kernels.tempering import REFERENCE, REMAINDER
from mixwell.model import Joint
from mixwell.results.log_weights import effective_count, normalised
from mixwell.sampling.plan import Plan
from mixwell.tempering.mixture import Component, Mixture
from mixwell.tempering.path import Path, summed_out
from mixwell.tempering.walker import Crew, Team, Tuning

# The share of the particles that each step in temperature leaves effective.
_EFFECTIVE_SHARE = 0.5
_MOST_RUNGS = 2000
# Particles are moved until their correlation with where they were is below this.
_FORGOTTEN = 0.3
# It is easy if it takes no more pairs of leaps than this, about the cost of a short NUTS path.
_EASY = 4
_LEAP_ACCEPTANCE, _PATH_ACCEPTANCE = 0.3, 0.8
_WATCHED, _KEPT = 400, 32
# A mode is rare below this share of the particles. Scouts are those at which the density is more
# than e^_SURPRISE times what the common modes explain.
_RARE, _SURPRISE, _MOST_SCOUTS = 0.05, 3.0, 100


@dataclass
class Rung:
    beta: float
    tuning: Tuning
    # A few draws at this temperature.
    particles: np.ndarray


@dataclass
class Ladder:
    """The rungs rise from just above β = 0, where the reference is drawn from, to β = 1."""

    path: Path
    rungs: list[Rung]
    # All of the pilot's particles at the top.
    particles: np.ndarray

    @property
    def plan(self) -> Plan:
        return self.path.plan(any(rung.tuning.path_step for rung in self.rungs))

    @property
    def betas(self) -> np.ndarray:
        return np.array([0.0, *[rung.beta for rung in self.rungs]])

    def as_json(self) -> str:
        """All that parallel tempering needs of it, beside the model."""
        saved = {
            "centring": dict(self.path.centring),
            "reference": self.path.reference and asdict(self.path.reference),
            "rungs": [asdict(rung) for rung in self.rungs],
        }
        return json.dumps(saved, default=lambda array: array.tolist())

    @classmethod
    def from_json(cls, text: bytes, joint: Joint) -> Ladder:
        def component(log_determinant: float, **arrays: Any) -> Component:
            given = {name: np.array(array) for name, array in arrays.items()}
            return Component(**given, log_determinant=log_determinant)

        def mixture(saved: Any) -> Mixture | None:
            return saved and Mixture(
                np.array(saved["weights"]),
                [component(**each) for each in saved["components"]],
            )

        def rung(beta: float, tuning: dict[str, Any], particles: Any) -> Rung:
            fit, scale = mixture(tuning.pop("mixture")), np.array(tuning.pop("discrete_scale"))
            return Rung(beta, Tuning(fit, scale, **tuning), np.array(particles))

        saved = json.loads(text)
        path = Path(summed_out(joint), saved["centring"], None, mixture(saved["reference"]))
        rungs = [rung(**each) for each in saved["rungs"]]
        return cls(path, rungs, rungs[-1].particles)


def resampled(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling of each row of normalised weights, as indices into all of them."""
    ends = np.cumsum(np.atleast_2d(weights), 1)
    reached = np.floor(ends / ends[:, -1:] * count + rng.random((len(ends), 1))).clip(0, count)
    return np.repeat(np.arange(ends.size), np.diff(reached, prepend=0).astype(int).ravel())


def _next_step(remainders: np.ndarray, room: float) -> float:
    """The rise in β that leaves the wanted share of the possible particles effective."""
    gaps = remainders[remainders > -np.inf] - remainders.max()

    def too_far(step: float) -> bool:
        weights = np.exp(np.maximum(step * gaps, -50.0))
        return effective_count(weights) < _EFFECTIVE_SHARE * len(gaps)

    if not too_far(room):
        return room
    low, high = math.log(-0.1 / gaps.min()), math.log(room)
    while high - low > 0.05:
        middle = 0.5 * (low + high)
        low, high = (low, middle) if too_far(math.exp(middle)) else (middle, high)
    return math.exp(0.5 * (low + high))


class _Memory:
    """How much particles remember of where they were, by a measure that heavy tails don't upset."""

    def __init__(self, particles: np.ndarray) -> None:
        self._watched = particles[:: -(-len(particles) // _WATCHED), : REMAINDER + 1]
        ordered = np.sort(self._watched, 0)
        low, self._centre, high = ordered[[k * (len(ordered) - 1) // 8 for k in (1, 4, 7)]]
        # What hardly varies, such as a constant remainder, says nothing.
        self._varies = high - low > 1e-12 * np.abs(self._centre)
        self._scale = np.where(self._varies, high - low, 1.0)
        self._before = self._scores()

    def _scores(self) -> np.ndarray:
        scores = ((self._watched - self._centre) / self._scale).clip(-1, 1)
        scores -= scores.mean(0)
        return scores / (np.sqrt(np.square(scores).sum(0)) + 1e-300)

    def correlation(self) -> float:
        each = (self._before * self._scores()).sum(0)[self._varies]
        # Among many coordinates, the largest correlation is large by chance.
        chance = math.sqrt(2 * math.log(max(each.size, 1)) / len(self._before))
        return each.max(initial=0.0) - chance


class Pilot:
    """NUTS is used from β = `nuts_from` on, and elsewhere if leaps alone are slow. A `final` ladder
    is one that will be used as it is. One that `folds` may change its path, so only its top serves.

    A narrow mode can matter at β = 1 and yet be so rare on the way that resampling would lose it.
    So particles that stray into one are also kept aside as scouts, which keep it in the mixture.
    """

    def __init__(
        self,
        path: Path,
        crew: Crew,
        seed: np.random.SeedSequence,
        final: bool,
        nuts_from: float,
        folds: bool,
    ) -> None:
        self.path, self.crew = path, crew
        self.final, self.nuts_from, self.folds = final, nuts_from, folds
        self._seed, self.rng = seed, np.random.default_rng(seed.spawn(1)[0])
        self.team = Team(path.plan(not nuts_from and path.has_gradient), crew, seed)
        self._leap_step, self._path_step = 1.0, max(path.continuous, 1) ** -0.25
        self._price_of_paths, self._is_easy = float(_EASY), True
        self._scouts = path.blank(0)

    def start(self, count: int) -> np.ndarray:
        return self.team.measure(self.path.draw(self.rng, count))

    def _fit(self, particles: np.ndarray, weights: np.ndarray, beta: float) -> Tuning:
        path, mixture, scouts = self.path, None, len(self._scouts)
        if path.continuous:
            # Fitting can cost more than moving does, and a ladder that won't be used needs little.
            rough = beta < 1 and not self.final and self._is_easy
            stride = max(1, len(particles) // max(600, 60 * path.continuous)) if rough else 1
            points = np.concatenate([particles[::stride], self._scouts])[:, : path.continuous]
            shares = (some := weights[::stride] + 1e-300) / some.sum()
            each = min(3 / len(shares), 0.05 / max(scouts, 1))
            mixture = Mixture.fit(
                points, np.append(shares, np.full(scouts, each)), 0 if rough else 2
            )
        discrete = particles[:, path.continuous : path.size]
        spread = np.sqrt(weights @ np.square(discrete - weights @ discrete))
        return Tuning(mixture, np.maximum(0.5, spread * np.where(spread > 0.5, 2, 0)))

    def _move(self, particles: np.ndarray, beta: float, tuning: Tuning, sweeps: int) -> float:
        """Make sweeps and adapt the steps. Returns the cost of one, counted in pairs of leaps."""
        if tuning.path_step and self.team.plan is not self.path.plan(True):
            self.team = Team(self.path.plan(True), self.crew, self._seed)
        leaps, paths, gradients = self.team.move(particles, beta, tuning, sweeps)
        cost = tuning.leaps_in_sweep / 2 + 3 * (self.path.size - self.path.continuous)
        if leaps >= 0:
            change = math.exp(2.5 * (leaps - _LEAP_ACCEPTANCE))
            tuning.leap_step = self._leap_step = min(3.0, self._leap_step * change)
        if paths >= 0:
            self._path_step *= math.exp(1.2 * (paths - _PATH_ACCEPTANCE))
            tuning.path_step, cost = self._path_step, cost + gradients
            # Only leaps pass between modes, so they keep a share of the work.
            tuning.leaps_in_sweep = 2 + 2 * int(gradients / 4) * tuning.has_several_modes
        return cost

    def _mix(self, particles: np.ndarray, beta: float, tuning: Tuning, least: int = 1) -> None:
        """Move the particles until they have forgotten where they were, or the budget is spent.

        NUTS joins in where leaps alone would cost more than it did when it was last used.
        """
        path, memory = self.path, _Memory(particles)
        budget = 20 + 3 * min(path.continuous, 100) + 18 * (path.size - path.continuous)
        insists = path.has_gradient and beta >= self.nuts_from
        tuning.leap_step, tuning.path_step = self._leap_step, self._path_step if insists else None
        made, batch = 0, 1 if insists else least
        while True:
            cost, made = self._move(particles, beta, tuning, batch), made + batch
            correlation = float(np.clip(memory.correlation(), 1e-3, 0.999))
            needed = made * math.log(_FORGOTTEN) / math.log(correlation)
            if tuning.path_step:
                self._price_of_paths = max(needed, 1) * cost
            if needed <= made or made * cost >= budget:
                break
            if path.has_gradient and not tuning.path_step and needed * cost > self._price_of_paths:
                made, batch, tuning.path_step = 0, 1, self._path_step
            else:
                batch = math.ceil(min(needed - made, 2 * made, budget / cost - made))
        tuning.sweeps, self._is_easy = made, made * cost <= _EASY or not tuning.has_several_modes

    def _scout(self, particles: np.ndarray, beta: float, tuning: Tuning) -> None:
        """Choose the scouts for the next temperature, and move them within their modes."""
        assert tuning.mixture
        pool, count = np.concatenate([particles, self._scouts]), len(particles)
        with np.errstate(all="ignore"):
            terms = tuning.mixture.terms(pool[:, : self.path.continuous])
            shares = np.bincount(terms[:, :count].argmax(0), minlength=len(terms))
            explained = terms[shares >= min(_RARE * count, float(shares.max()))].max(0)
            surprise = pool[:, REFERENCE] + beta * pool[:, REMAINDER] - explained
        strays = pool[surprise > np.median(surprise[:count:5]) + _SURPRISE]
        self._scouts = np.tile(self.rng.permutation(strays), (3, 1))[:_MOST_SCOUTS]
        if len(strays):
            # A new mode has no component of its own yet, so only short leaps stay inside it.
            short = replace(tuning, leap_step=min(tuning.leap_step, 0.4), path_step=None)
            sweeps = 12 if self.path.size == self.path.continuous else 2
            self.team.move(self._scouts, beta, short, sweeps, stays=True)

    def _fold(self, particles: np.ndarray) -> np.ndarray:
        """Where labels can switch, go on with one labelling, whose modes are far fewer."""
        old = self.path
        if not self.folds or (path := old.folded(old.values_at(particles), self.rng)) is old:
            return particles
        self.path, self.team, self._scouts = (
            path,
            Team(path.plan(), self.crew, self._seed),
            path.blank(0),
        )
        particles = self.team.measure(path.particles_from(old, particles))
        return particles[particles[:, REMAINDER] > -np.inf]

    def _rung(
        self, particles: np.ndarray, weights: np.ndarray, beta: float, least: int = 1
    ) -> tuple[np.ndarray, Rung]:
        tuning = self._fit(particles, weights, beta)
        particles = particles[resampled(weights, len(particles), self.rng)]
        self._mix(particles, beta, tuning, least)
        if tuning.mixture:
            self._scout(particles, beta, tuning)
        return particles, Rung(beta, tuning, self.rng.choice(particles, _KEPT))

    def climb(
        self, particles: np.ndarray, stops: Sequence[float] = (), known: np.ndarray | None = None
    ) -> Ladder:
        """From measured draws of the reference. There will be a rung at each of the `stops`.

        `known` are particles from modes that were found in another way.
        """
        if not (particles[:, REMAINDER] > -np.inf).any():
            raise SamplingError(
                f"the target's density is zero at all {len(particles)} draws of the reference"
            )
        rungs: list[Rung] = []
        beta, start = 0.0, self.path
        self.crew.begin("finding temperatures", 100)
        while beta < 1:
            if len(rungs) == _MOST_RUNGS:
                raise SamplingError(
                    f"{_MOST_RUNGS} temperatures reached only β = {beta:.3g}: "
                    "check that the posterior is proper"
                )
            stop = min(b for b in (*stops, 1.0) if b > beta)
            step = _next_step(particles[:, REMAINDER], stop - beta)
            beta = stop if step == stop - beta else beta + step
            particles, rung = self._rung(
                particles, normalised(step * particles[:, REMAINDER]), beta
            )
            rungs.append(rung)
            particles = particles if self._is_easy or beta == 1 else self._fold(particles)
            self.crew.done = int(100 * (1 - math.log(beta) / min(math.log(rungs[0].beta), -1e-9)))
        if known is not None:
            known = self.team.measure(self.path.particles_from(start, known))
            particles = np.concatenate([particles, known[known[:, REMAINDER] > -np.inf]])
        particles = self._fold(particles)
        # Everything ends at β = 1, so its fit is made again, from particles that are there.
        several = len(self._scouts) or rung.tuning.has_several_modes or self.path.symmetry
        for least in (3, 3, 1) if known is not None else (3, 1) if several else (1,):
            particles, top = self._rung(particles, normalised(np.zeros(len(particles))), 1.0, least)
        if top.tuning.has_several_modes:
            top.tuning = replace(top.tuning, sweeps=max(top.tuning.sweeps, 2))
        return Ladder(self.path, [*rungs[:-1], top], particles)
