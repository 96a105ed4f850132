"""Reversible jump among given models (Green 1995).

Each model is given a working weight that makes the chain visit all about equally, and that is
taken out again at the end. So an unlikely model's probability is as precise as any, relative to
its size, and it gets a trace of its own.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixwell.direct.markov import MarkovChain
from mixwell.errors import ConvergenceWarning, SamplingError, blaming, suggestion, suggests_keywords
from mixwell.jump.space import Space, Visits
from mixwell.jump.written import Jump, Leg, legs_of
from mixwell.model import Model
from mixwell.results.estimate import Estimate
from mixwell.results.trace import Trace
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count
from mixwell.tempering.normalising import ModelPrior, log_prior_odds
from mixwell.tempering.walker import Crew

_BLOCKS, _BALANCING_STEPS, _LEAST_ENTRIES = 40, 150, 50


@dataclass(frozen=True, repr=False)
class JumpResult:
    """Each model's posterior probability and its draws, by name.

    `acceptance` has the acceptance rate of the jumps from one model to another, by the pair.
    """

    probabilities: dict[Any, Estimate]
    log_probabilities: dict[Any, Estimate]
    traces: dict[Any, Trace]
    acceptance: dict[tuple[Any, Any], float]

    def __repr__(self) -> str:
        width = max(len(str(name)) for name in self.probabilities)
        return "\n".join(f"{name!s:{width}}  {p}" for name, p in self.probabilities.items())


# For each model, the moves out of it: the model that one leads to, and its leg unless it's automatic.
Exits = list[list[tuple[int, Leg | None]]]


class _Walker:
    """One chain: a transition within the present model, then an attempt at a jump."""

    def __init__(
        self, spaces: Sequence[Space], exits: Exits, number: int, draws: int, seed: Any
    ) -> None:
        self.spaces, self.exits, self.rng = spaces, exits, np.random.default_rng(seed)
        self.visits = [Visits(space, number, draws, self.rng) for space in spaces]
        self.noises = {leg: leg.stream(self.rng) for moves in exits for _, leg in moves if leg}
        self.model = number % len(spaces)

    def step(self, log_weights: Sequence[float], keep: bool) -> tuple[int, int, float]:
        """Returns the model that it was in, the one proposed, and the chance of the jump."""
        start, here, moves = self.model, self.visits[self.model], self.exits[self.model]
        here.move(keep)
        end, leg = moves[int(self.rng.random() * len(moves))]
        if leg:
            values, log_ratio = leg.cross(here.values, next(self.noises[leg]))
        else:
            values, log_ratio = self.spaces[end].arrive(
                here.values, next(self.visits[end].proposals)
            )
            log_ratio -= self.spaces[start].depart(here.values, next(here.jitters))
        log_ratio += (
            log_weights[end] - log_weights[start] + math.log(len(moves) / len(self.exits[end]))
        )
        chance = math.exp(min(log_ratio, 0.0)) if math.isfinite(log_ratio) else 0.0
        if self.rng.random() < chance:
            self.model = end
            self.visits[end].enter(self.spaces[end].renumbered(values, self.rng))
        return start, end, chance


def _exits(spaces: Mapping[Any, Space], jumps: Sequence[Jump], rng: np.random.Generator) -> Exits:
    """The user's jumps, and automatic ones between any two models that those don't connect."""
    names, groups = list(spaces), list(range(len(spaces)))
    exits: Exits = [[] for _ in names]
    for jump in jumps:
        first, second = names.index(jump.source), names.index(jump.target)
        there, back = legs_of(jump, spaces, rng)
        exits[first].append((second, there))
        exits[second].append((first, back))
        groups = [groups[first] if group == groups[second] else group for group in groups]
    for moves, own in zip(exits, groups, strict=True):
        moves += [(other, None) for other, group in enumerate(groups) if group != own]
    return exits


def _balanced(
    walkers: Sequence[_Walker], log_weights: list[float], tick: Callable[[], None]
) -> list[float]:
    """Lower the weight of whichever model a chain is in, by less and less (Wang and Landau 2001)."""
    count = len(log_weights)
    for step in range(_BALANCING_STEPS * count):
        start, _, _ = walkers[step % len(walkers)].step(log_weights, keep=False)
        log_weights[start] -= min(0.5, 5 * count / (step + 1))
        tick()
    return log_weights


def _log_shares(flows: np.ndarray, tries: np.ndarray) -> np.ndarray | None:
    """The stationary law of the mean chances of jumping, which is more precise than a count of
    visits (Bartolucci et al. 2006). None unless every model leads to every other.
    """
    if not (visits := tries.sum(1, keepdims=True)).all():
        return None
    moves = flows / visits
    chain = MarkovChain(moves + np.diag((1 - moves.sum(1)).clip(0)))
    return np.log(chain.stationary.clip(1e-300)) if chain.is_irreducible else None


def _log_probabilities(
    flows: np.ndarray, tries: np.ndarray, offsets: np.ndarray, mass_errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the tallies of blocks of steps: the logs, their errors, and those of the probabilities."""
    totals = flows.sum(0), tries.sum(0)
    parts = [totals, *[(totals[0] - f, totals[1] - t) for f, t in zip(flows, tries, strict=True)]]
    shares = [_log_shares(flow.clip(0), tried) for flow, tried in parts]
    if any(share is None for share in shares):
        raise SamplingError(
            "the chains did not move among all the models: take more `draws`, or check the `jumps`"
        )
    logs = np.array(shares) + offsets
    # The errors of the priors' constants enter as further replicates.
    scale = math.sqrt(len(flows) - 1)
    logs = np.concatenate([logs, logs[0] + np.diag(mass_errors)])
    logs -= np.logaddexp.reduce(logs, 1, keepdims=True)
    errors = [
        np.hypot(scale * x[1 : len(parts)].std(0), np.linalg.norm(x[len(parts) :] - x[0], axis=0))
        for x in (logs, np.exp(logs - logs[0]))
    ]
    return logs[0], errors[0], errors[1] * np.exp(logs[0])


def _checked_jumps(models: Any, jumps: Any) -> list[Jump]:
    if not isinstance(models, Mapping) or not all(isinstance(m, Model) for m in models.values()):
        raise TypeError("models must be a dictionary of pm.Model objects by name")
    if len(models) < 2:
        raise ValueError("models must hold at least two models")
    jumps = [] if jumps is None else list(jumps) if isinstance(jumps, list | tuple) else [jumps]
    for jump in jumps:
        if not isinstance(jump, Jump):
            raise TypeError(f"jumps must be a list of pm.Jump objects, got {jump!r}")
        for name in {jump.source, jump.target} - models.keys():
            raise ValueError(
                f"there is no model {name!r}. {suggestion(str(name), map(str, models))}"
            )
        if jump.source == jump.target:
            raise ValueError(f"a jump must join two models, but both its ends are {jump.source!r}")
    return jumps


def _problems(
    spaces: Mapping[Any, Space], traces: Mapping[Any, Trace], entries: np.ndarray
) -> list[str]:
    problems = [
        f"The model {name!r}: {problem}"
        for name, space in spaces.items()
        for problem in space.problems
    ]
    for (name, trace), count in zip(traces.items(), entries, strict=True):
        if diverged := int(trace.sample_stats["diverging"].sum()):
            problems.append(
                f"In the model {name!r}, {diverged} draws diverged. Look into it with pm.sample."
            )
        if count < _LEAST_ENTRIES:
            problems.append(
                f"The model {name!r} was entered only {count:.0f} times, so its probability and its error "
                "are rough. Take more `draws`, or write `jumps` that suit it."
            )
    return problems


@suggests_keywords
def sample_rj(
    models: Mapping[Any, Model],
    draws: int = 2000,
    *,
    prior: ModelPrior = None,
    jumps: Jump | Sequence[Jump] | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> JumpResult:
    """The posterior probabilities of several models of the same data, and the draws of each.

    draws: steps of each chain, which the models share about equally.
    prior: the models' prior probabilities, by name or in order. By default they are equal.
    jumps: a list of `pm.Jump`. Models that those don't connect are joined by automatic jumps,
        which draw from a density fitted to a pilot run of the model that they go to.
    tune: the warm-up of the pilot runs, as in `pm.sample`.
    """
    jumps, names = _checked_jumps(models, jumps), list(models)
    log_prior = log_prior_odds(prior, names)
    draws, chains = check_count("draws", draws, _BLOCKS), check_count("chains", chains, 1)
    tune = None if tune is None else check_count("tune", tune, 0)
    seed, written = seed_sequence(random_seed), {n for j in jumps for n in (j.source, j.target)}
    rng, spaces, log_weights = np.random.default_rng(seed), {}, []

    with Crew(cores, progressbar=progressbar) as crew:

        def tick() -> None:
            crew.done += 1
            if not crew.done % 1000:
                crew.refresh()

        for name, own_seed in zip(names, seed.spawn(len(names)), strict=True):
            crew.begin(f"pilot run of {name}", 1)
            with blaming(name):
                space = spaces[name] = Space(models[name], name in written, crew, own_seed)
                space.run_pilot(chains, tune)
                log_weights.append(-space.rough_log_evidence(rng))
        exits = _exits(spaces, jumps, rng)
        walkers = [
            _Walker([*spaces.values()], exits, i, draws, s)
            for i, s in enumerate(seed.spawn(chains))
        ]
        crew.begin("jumping", _BALANCING_STEPS * len(names) + chains * draws)
        log_weights = _balanced(walkers, log_weights, tick)
        blocks = -(-_BLOCKS // chains)
        flows, tries = np.zeros((2, chains * blocks, len(names), len(names)))
        for number, walker in enumerate(walkers):
            for draw in range(draws):
                start, end, chance = walker.step(log_weights, keep=True)
                at = number * blocks + draw * blocks // draws, start, end
                flows[at] += chance
                tries[at] += 1
                tick()

    masses = np.array([(s.log_prior_mass.value, s.log_prior_mass.error) for s in spaces.values()])
    offsets = log_prior - log_weights - masses[:, 0]
    logs, log_errors, errors = _log_probabilities(flows, tries, offsets, masses[:, 1])
    traces = {n: s.trace([w.visits[i] for w in walkers]) for i, (n, s) in enumerate(spaces.items())}
    flow, tried = flows.sum(0), tries.sum(0)
    for problem in _problems(spaces, traces, flow.sum(0)):
        warnings.warn(problem, ConvergenceWarning, stacklevel=3)
    return JumpResult(
        dict(zip(names, map(Estimate, np.exp(logs), errors), strict=True)),
        dict(zip(names, map(Estimate, logs, log_errors), strict=True)),
        traces,
        {(names[i], names[j]): float(flow[i, j] / tried[i, j]) for i, j in np.argwhere(tried)},
    )
