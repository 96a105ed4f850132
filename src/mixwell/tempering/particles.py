"""Sequential Monte Carlo and annealed importance sampling, on a ladder that a pilot has fixed.

The particles form independent islands, each of which gives an unbiased estimate of the ratio of
normalising constants. So their scatter gives an honest error. AIS is the case of islands of one.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from mixwell.errors import SamplingError
from mixwell.kernels.tempering import REMAINDER, TALLY
from mixwell.results import series
from mixwell.results.estimate import Estimate
from mixwell.results.log_weights import effective_count, log_mean, log_mean_exp, normalised
from mixwell.tempering.ladder import Ladder, resampled
from mixwell.tempering.walker import Crew, Walker

# Enough for the scatter between islands to be known to about 12%.
ISLANDS = 32


@dataclass
class Annealing:
    """What one replicate does. It ends with `draws` equally weighted particles."""

    ladder: Ladder
    islands: int
    size: int
    draws: int

    @classmethod
    def of(
        cls, ladder: Ladder, method: str, draws: int, replicates: int, gives_draws: bool = True
    ) -> "Annealing":
        """Each replicate has at least `draws` particles, and enough for an honest error."""
        islands = -(-ISLANDS // replicates)
        # The variance of an island's log weight is about its number of rungs over its size.
        least = islands * (16 if method == "ais" else max(16, 3 * len(ladder.rungs)))
        # For the evidence alone, fewer and slower runs give AIS the same error, and a surer one.
        count = max(draws // 4 if method == "ais" and not gives_draws else draws, least)
        islands = count if method == "ais" else islands
        return cls(ladder, islands, -(-count // islands), draws if gives_draws else 0)

    def steps(self) -> list[np.ndarray]:
        """The inverse temperatures at which each rung's settings are used, after the one before.

        The pilot's steps are as long as they can be, and shorter ones give less error for the work.
        AIS never resamples, so it divides them finely enough for its log weights to have variance 1.
        """
        betas = self.ladder.betas
        parts = 2 if self.size > 1 else 1 + math.ceil((0.6 if self.draws else 1.2) * len(betas))
        first = betas[1] * np.linspace(0, 1, parts + 1) ** 2
        return [first, *np.geomspace(betas[1:-1], betas[2:], parts + 1, axis=1)]


@dataclass
class Annealed:
    """`log_weights` are shaped (island, particle), and the mean weight is the estimate."""

    draws: np.ndarray
    log_weights: np.ndarray
    # The share of the particles that was effective after each step of the ladder.
    efficiency: list[float]


def _replicate(job: Annealing, seed: np.random.SeedSequence, crew: Crew) -> Annealed:
    walker_seed, own_seed = seed.spawn(2)
    path, rng = job.ladder.path, np.random.default_rng(own_seed)
    walker = Walker(job.ladder.plan, walker_seed, crew.abort)
    particles = walker.measure(path.draw(rng, job.islands * job.size))
    efficiency = []
    for rung, betas in zip(job.ladder.rungs, job.steps(), strict=True):
        walker.tune(rung.tuning, -(-rung.tuning.sweeps // 2))
        if job.size > 1:
            for before, beta in itertools.pairwise(betas):
                particles[:, TALLY] += (beta - before) * particles[:, REMAINDER]
                log_weights = particles[:, TALLY].reshape(job.islands, job.size)
                weights = normalised(log_weights)
                particles = particles[resampled(weights, job.size, rng)]
                particles[:, TALLY] = log_mean_exp(log_weights).repeat(job.size)
                walker.anneal(particles, [beta, beta])
        else:
            walker.anneal(particles, betas)
            weights = normalised(particles[:, TALLY])
        efficiency.append(effective_count(weights.ravel()) / weights.size)
        crew.done += 1
    log_weights = particles[:, TALLY].reshape(job.islands, job.size)
    # Moves part the copies that resampling makes, and even out the modes between islands.
    draws = rng.permutation(particles[resampled(normalised(log_weights.ravel()), job.draws, rng)])
    walker.tune(rung.tuning, 2 * rung.tuning.sweeps + 3)
    walker.anneal(draws, [1.0, 1.0])
    return Annealed(draws, log_weights, efficiency)


def anneal(
    job: Annealing, replicates: int, crew: Crew, seed: np.random.SeedSequence
) -> tuple[list[Annealed], Estimate]:
    """The replicates, and the log ratio of the target's normalising constant to the reference's."""
    crew.begin("annealing", replicates * len(job.ladder.rungs))
    results = crew.replicate(job.ladder.plan, _replicate, job, seed.spawn(replicates))
    if any(result.log_weights.max() == -np.inf for result in results):
        raise SamplingError(
            "the target's density is zero at every particle of a replicate: take more `draws`"
        )
    return results, log_mean(_island_weights(results))


def _island_weights(results: list[Annealed]) -> np.ndarray:
    return np.concatenate([log_mean_exp(result.log_weights) for result in results])


def problems_of(ladder: Ladder, results: list[Annealed]) -> list[str]:
    problems, weights = [], normalised(_island_weights(results))
    if (effective := effective_count(weights)) < min(25, len(weights) / 5):
        problems.append(
            f"The weight falls on about {effective:.0f} of {len(weights)} independent runs, so the "
            "draws, the evidence and its error are all unsure. Take more `draws`."
        )
    draws = np.array([result.draws[:, : ladder.path.size] for result in results])
    if draws.shape[1] >= 100 and (rhats := np.nan_to_num(series.mixing(draws).rhat)).max() > 1.05:
        problems.append(
            f"The replicates disagree: R-hat is {rhats.max():.2f} for "
            f"{ladder.path.name_at(rhats.argmax())!r}. Take more `draws`."
        )
    return problems
