"""The normalising constant from draws of the posterior: bridge sampling, Chib, the harmonic mean."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixwell.errors import ModelError, SamplingError
from mixwell.kernels.tempering import REFERENCE, REMAINDER
from mixwell.results import series
from mixwell.results.estimate import Estimate
from mixwell.results.log_weights import log_mean, log_mean_exp, normalised
from mixwell.results.weights import pareto_k
from mixwell.sampling.posterior import Draws
from mixwell.tempering.ladder import Ladder
from mixwell.tempering.mixture import Mixture
from mixwell.tempering.path import Path
from mixwell.tempering.search import Search
from mixwell.tempering.walker import Team, Tuning

# The variance is infinite from k = 0.5 on, and k is estimated too low from few draws.
_LIGHT_TAIL = 0.4
# The greatest weight, as a multiple of the mean, that plain importance sampling is trusted with.
_HEAVIEST = 15
# Draws have missed a mode if this share of others have weights e^_STRANGE times the greatest of theirs.
_MISSED, _STRANGE = 0.01, 3.0
_SCOUTS, _CHAINS = 8, 64


def log_mean_of_draws(log_terms: np.ndarray) -> Estimate:
    """Of terms shaped (chain, draw), allowing for autocorrelation and for chains that differ."""
    shares = normalised(log_terms.ravel()).reshape(log_terms.shape) * log_terms.size
    return Estimate(log_mean_exp(log_terms.ravel()), error_of_mean(shares))


def error_of_mean(terms: np.ndarray) -> float:
    effective = np.nan_to_num(series.mixing(terms[..., None]).ess[0], nan=terms.size)
    return terms.std() / np.sqrt(effective)


class _Proposal:
    """A mixture for the continuous coordinates, and each discrete one's frequencies."""

    def __init__(self, path: Path, particles: np.ndarray) -> None:
        self._path, self._split = path, path.continuous
        self._mixture = Mixture.fit(particles[:, : self._split]) if self._split else None
        tables = [np.unique(x, return_counts=True) for x in particles.T[self._split : path.size]]
        self._tables = [(values, counts / len(particles)) for values, counts in tables]

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        particles = self._path.blank(count)
        if self._mixture:
            particles[:, : self._split] = self._mixture.draw(rng, count)
        for column, (values, shares) in enumerate(self._tables, self._split):
            particles[:, column] = rng.choice(values, count, p=shares)
        return particles

    def log_weights(self, particles: np.ndarray, unseen: float = -np.inf) -> np.ndarray:
        """Of measured particles: the unnormalised posterior over this density.

        `unseen` stands for the log probability of a whole number that the fit never met.
        """
        total = particles[:, REFERENCE] + particles[:, REMAINDER]
        if self._mixture:
            total -= self._mixture.log_density(particles[:, : self._split])
        for column, (values, shares) in enumerate(self._tables, self._split):
            at = np.searchsorted(values, particles[:, column]).clip(max=len(values) - 1)
            total -= np.where(values[at] == particles[:, column], np.log(shares[at]), unseen)
        return total


@dataclass
class Overlap:
    """Log weights at draws of the posterior, shaped (chain, draw), and at those of a proposal.

    The proposal is fitted to the first part of each chain, and only the rest is weighed.
    `candidate` is a middling log weight in that first part.
    """

    at_posterior: np.ndarray
    at_proposal: np.ndarray
    candidate: float

    def _ratio(self, at_proposal: np.ndarray, at_posterior: np.ndarray) -> Estimate:
        above, below = log_mean(at_proposal), log_mean_of_draws(at_posterior)
        if not np.isfinite(above.value - below.value):
            raise SamplingError(
                "no density that was fitted to the draws overlaps the posterior: use method='smc'"
            )
        return Estimate(above.value - below.value, math.hypot(above.error, below.error))

    def bridge(self) -> Estimate:
        """Meng and Wong's (1996) optimal bridge, with the error of Frühwirth-Schnatter (2004)."""
        ranks = series.rank_normalised(self.at_posterior[..., None].clip(-1e300, 1e300))
        effective = np.nan_to_num(series.mixing(ranks).ess[0], nan=ranks.size)
        odds, level = math.log(effective / len(self.at_proposal)), self.candidate
        for _ in range(200):
            above = -np.logaddexp(odds, level - self.at_proposal)
            below = -np.logaddexp(odds + self.at_posterior - level, 0.0)
            change = log_mean_exp(above) - log_mean_exp(below.ravel())
            if not 1e-7 < abs(change) < np.inf:
                break
            level += change
        ratio = self._ratio(above, below)
        return Estimate(level + ratio.value, ratio.error)

    def chib(self) -> Estimate:
        """The joint density at one point over the posterior's (Chib and Jeliazkov 2001).

        The latter follows from detailed balance of a Metropolis–Hastings move by the proposal: it
        is the flow into the point over the chance of leaving it. Any sampler's draws serve for that.
        """
        leaving = np.minimum(self.at_proposal - self.candidate, 0.0)
        arriving = np.minimum(self.candidate - self.at_posterior, 0.0)
        ratio = self._ratio(leaving, arriving)
        return Estimate(self.candidate + ratio.value, ratio.error)


def in_one_step(ladder: Ladder, count: int, search: Search) -> Estimate | None:
    """By importance sampling from the fit at a ladder's top, if its weights are sure to be tame.

    Draws of the fit can't show where it is too thin. The pilot's particles can: over them, the
    mean weight is the second moment that the estimate's variance depends on.
    """
    path, mixture = ladder.path, ladder.rungs[-1].tuning.mixture
    if mixture is None or path.size > path.continuous:
        return None
    seed, fresh = search.seed.spawn(1)[0], path.blank(count)
    fresh[:, : path.size] = mixture.draw(np.random.default_rng(seed), count)
    Team(path.plan(), search.crew, seed).measure(fresh)

    def log_weights(x: np.ndarray) -> np.ndarray:
        return x[:, REFERENCE] + x[:, REMAINDER] - mixture.log_density(x[:, : path.size])

    found = log_mean(log_weights(fresh))
    excess = log_weights(ladder.particles) - found.value
    tame = log_mean_exp(excess) < math.log(2) and excess.max() < math.log(_HEAVIEST)
    return found if tame else None


class PosteriorDraws:
    """Chains on a path's posterior, as measured particles shaped (chain, draw, column)."""

    def __init__(self, search: Search, path: Path, team: Team, particles: np.ndarray) -> None:
        self._search, self.path, self._team, self.particles = search, path, team, particles
        self._fitting, self._weighed = (
            half.reshape(-1, half.shape[-1]) for half in np.array_split(particles, 2, axis=1)
        )

    @classmethod
    def of(cls, draws: Draws, search: Search) -> PosteriorDraws:
        """Those of a trace. Where labels can switch, they are all brought to one labelling."""
        if draws.shape[1] < 20 or draws.count < 100:
            raise ValueError(f"the trace has too few draws for the evidence: {draws.shape}")
        values = search.values_in(draws)
        path = search.prior_path.folded(values, search.rng())
        team = Team(path.plan(), search.crew, search.seed.spawn(1)[0])
        particles = team.measure(path.particles_at(values))
        if (particles[:, REMAINDER] == -np.inf).any():
            raise SamplingError(
                "the model's density is zero at some of the draws, or they have rounded to the edge "
                "of the support: check that the trace is this model's, or use method='smc'"
            )
        return cls(search, path, team, particles.reshape(*draws.shape, -1))

    @classmethod
    def after(cls, ladder: Ladder, count: int, search: Search) -> PosteriorDraws:
        """About `count` draws, by the moves at the top of a pilot and from some of its particles.

        The first half gives the leaps a better fit than the pilot's few particles could. The many
        short chains are joined end to end into a few.
        """
        path, tuning = ladder.path, ladder.rungs[-1].tuning
        team = Team(ladder.plan, search.crew, search.seed.spawn(1)[0])
        chains, length = (
            search.rng().choice(ladder.particles, _CHAINS),
            max(count // _CHAINS // 2, 20),
        )
        search.crew.begin("drawing", 2 * length)

        def half(tuning: Tuning) -> np.ndarray:
            particles = np.empty((_CHAINS, length, chains.shape[1]))
            team.move(chains, 1.0, tuning, tuning.sweeps * length // 4)
            for draw in range(length):
                team.move(chains, 1.0, tuning, tuning.sweeps)
                particles[:, draw] = chains
                search.crew.done += 1
            return particles.reshape(4, -1, chains.shape[1])

        first = half(tuning)
        fit = Mixture.fit(first[..., : path.size].reshape(-1, path.size))
        return cls(search, path, team, np.hstack([first, half(replace(tuning, mixture=fit))]))

    @cached_property
    def _proposal(self) -> _Proposal:
        return _Proposal(self.path, self._fitting)

    @cached_property
    def rhat(self) -> tuple[float, str]:
        """The greatest R-hat of the continuous unknowns, if there are any, and whose it is."""
        coordinates = self.particles[..., : self.path.continuous or self.path.size]
        rhats = series.mixing(series.rank_normalised(np.ascontiguousarray(coordinates))).rhat
        worst = int(np.nan_to_num(rhats, nan=0.0).argmax())
        return np.nan_to_num(rhats[worst], nan=1.0, posinf=np.inf), self.path.name_at(worst)

    def misses_a_mode(self) -> bool:
        """Whether a search of its own finds mass where the draws never went.

        That is tempering's pilot if it is cheap, and otherwise short chains from scattered starts.
        """
        search = self._search
        if search.is_cheap:
            ladder = search.explore()
            others = self.path.particles_from(ladder.path, ladder.particles)
        else:
            scouts = search.local_draws(search.scattered_starts(_SCOUTS), _SCOUTS, 25)
            others = self.path.particles_from(search.prior_path, scouts)
        self._team.measure(others)
        unseen = -math.log(len(self._fitting))
        with np.errstate(invalid="ignore"):
            own, theirs = (self._proposal.log_weights(x, unseen) for x in (self._weighed, others))
        strange = theirs > own.max() + _STRANGE
        if not search.is_cheap:
            # A chain may be stuck in a mode far too low to matter.
            floor = (self._weighed[:, REFERENCE] + self._weighed[:, REMAINDER]).min()
            strange &= others[:, REFERENCE] + others[:, REMAINDER] > floor - 10 - self.path.size
        return strange.mean() > (_MISSED if search.is_cheap else 0.5 / _SCOUTS)

    def harmonic_mean(self) -> tuple[Estimate, list[str]]:
        """Of the likelihood (Newton and Raftery 1994), and the sign that it can't be trusted."""
        if improper := [u.name for u in self.path.joint.unknowns if not u.prior.proper]:
            raise ModelError(
                f"the harmonic mean needs a normalised prior, which {improper[0]!r} doesn't have"
            )
        log_weights = -self.particles[..., REMAINDER]
        mean, tail = log_mean_of_draws(log_weights), pareto_k(log_weights.ravel())
        problem = (
            f"The harmonic mean is unreliable here: its weights have a Pareto k of {tail:.2f}, so "
            "their variance may be infinite. It is probably too high, by more than its error. "
            "Use method='auto'."
        )
        return Estimate(-mean.value, mean.error), [] if tail < _LIGHT_TAIL else [problem]

    def overlap(self) -> Overlap:
        proposal, count = self._proposal, max(2 * len(self._weighed), 2000)
        proposed = self._team.measure(proposal.draw(self._search.rng(), count))
        return Overlap(
            proposal.log_weights(self._weighed).reshape(len(self.particles), -1),
            proposal.log_weights(proposed),
            np.quantile(proposal.log_weights(self._fitting), 0.5, method="lower"),
        )
