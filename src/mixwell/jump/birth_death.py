"""An unknown number of like things, such as mixture components or change points."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from mixwell.backends import Function, Port, padded_zeros
from mixwell.errors import ConvergenceWarning, SamplingError, suggests_keywords
from mixwell.graph import placeholder
from mixwell.model.plain import drawable, draws_of, log_density, log_density_function
from mixwell.results.checks import find_problems
from mixwell.results.trace import Trace, group
from mixwell.sampling.progress import progress_bars
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count

_BATCH, _MOST_COMPONENTS = 1024, 10_000


class _Quantity:
    """A number with a prior: one that every component has, or one that they share."""

    def __init__(self, name: str, density: Any) -> None:
        self.prior = drawable(density, f"prior of {name!r}")
        if self.prior.shape != ():
            raise ValueError(f"the prior of {name!r} must be of one number, not {self.prior.shape}")
        self.dtype = np.dtype(int if self.prior.is_discrete else float)
        x = placeholder(name)
        self._function = Function(
            Port(reads=[(x, 0)]), Port(writes=[(log_density(self.prior, x), 0)])
        )
        self._buffers, self._scratch = (
            [padded_zeros(1), padded_zeros(1)],
            padded_zeros(self._function.scratch_size),
        )

    def log_prior(self, value: float) -> float:
        self._buffers[0][0] = value
        self._function(*self._buffers, scratch=self._scratch)
        return self._buffers[1].item()

    def draws(self, rng: np.random.Generator) -> Iterator[float]:
        while True:
            yield from draws_of(self.prior, rng, _BATCH).tolist()


class _Chain:
    """Components are rows, in the order of their first column. They are independent in the prior,
    so a birth from the prior, and a death of any one alike, need only the ratio of the likelihoods
    and that of the counts' probabilities (Green 1995).
    """

    def __init__(
        self,
        loglike: Callable[..., float],
        own: dict[str, _Quantity],
        shared: dict[str, _Quantity],
        log_counts: list[float],
        rng: np.random.Generator,
    ) -> None:
        self.loglike, self.own, self.shared, self.log_counts, self.rng = (
            loglike,
            own,
            shared,
            log_counts,
            rng,
        )
        self.quantities = [*own.values(), *shared.values()]
        self.fresh = [quantity.draws(rng) for quantity in self.quantities]
        self.lengths = [
            float(np.subtract(*np.quantile([next(draws) for _ in range(100)], [0.7, 0.3]))) or 1.0
            for draws in self.fresh
        ]
        self.adapting = True
        chances = np.exp(np.subtract(log_counts, max(log_counts)))
        for count in rng.choice(len(chances), 1000, p=chances / chances.sum()):
            self.rows = sorted(self._newborn() for _ in range(count))
            self.common = [next(draws) for draws in self.fresh[len(own) :]]
            self.logp = self._likelihood(self.rows, self.common)
            if self.logp > -math.inf:
                return
        raise SamplingError("loglike is -inf or NaN at each of 1000 draws from the prior")

    def _newborn(self) -> list[float]:
        return [next(draws) for draws in self.fresh[: len(self.own)]]

    def _likelihood(self, rows: list[list[float]], common: list[float]) -> float:
        arguments: dict[str, Any] = {
            name: np.array([row[i] for row in rows], quantity.dtype)
            for i, (name, quantity) in enumerate(self.own.items())
        }
        for (name, quantity), value in zip(self.shared.items(), common, strict=True):
            arguments[name] = quantity.dtype.type(value)
        value = self.loglike(**arguments)
        if not isinstance(value, float | int | np.number):
            raise TypeError(f"loglike must return one number, but returned {value!r}")
        return float(value) if value < math.inf else -math.inf

    def _try(self, rows: list[list[float]], common: list[float], log_ratio: float) -> bool:
        """`log_ratio` is the Hastings ratio but for the likelihood, which needs a valid point."""
        if not log_ratio > -math.inf:
            return False
        rows.sort()
        logp = self._likelihood(rows, common)
        if accepted := logp - self.logp + log_ratio > -self.rng.standard_exponential():
            self.rows, self.common, self.logp = rows, common, logp
        return accepted

    def _birth_or_death(self) -> bool:
        rows, count = [*self.rows], len(self.rows)
        if (choice := self.rng.random()) < 0.5:
            rows.append(self._newborn())
        elif count:
            del rows[int((2 * choice - 1) * count)]
        else:
            return False
        if len(rows) == len(self.log_counts):
            return False
        return self._try(rows, self.common, self.log_counts[len(rows)] - self.log_counts[count])

    def _update(self) -> None:
        """Change one number: by a step of widely varying length, or to a draw from its prior."""
        rng, width, rows, common = self.rng, len(self.own), [*self.rows], [*self.common]
        if not (numbers := width * len(rows) + len(common)):
            return
        if (place := int(rng.random() * numbers) - len(common)) < 0:
            holder, column, number = common, place, place
        else:
            holder = rows[place // width] = [*rows[place // width]]
            column = number = place % width
        quantity, old = self.quantities[number], holder[column]
        if rng.random() < 0.15:
            holder[column] = next(self.fresh[number])
            self._try(rows, common, 0.0)
            return
        step = self.lengths[number] * math.exp(rng.standard_normal()) * rng.standard_normal()
        holder[column] += (
            math.copysign(math.ceil(abs(step)), step) if quantity.dtype.kind == "i" else step
        )
        accepted = self._try(
            rows, common, quantity.log_prior(holder[column]) - quantity.log_prior(old)
        )
        if self.adapting:
            self.lengths[number] *= math.exp(0.02 * (accepted - 0.35))

    def sweep(self, moves: int) -> float:
        """That many updates, each after two attempts at a birth or a death. Gives their acceptance."""
        jumps = 0
        for _ in range(moves):
            jumps += self._birth_or_death() + self._birth_or_death()
            self._update()
        return jumps / (2 * moves)


def _log_counts(count: Any) -> list[float]:
    prior = drawable(count, "prior of the count")
    if not prior.is_discrete or prior.shape != ():
        raise ValueError(f"count must be a distribution of one whole number, got {count!r}")
    logs = log_density_function(prior, (), "int")(np.arange(_MOST_COMPONENTS + 1))
    possible = np.flatnonzero(logs > -np.inf)
    if abs(np.exp(logs).sum() - 1) > 1e-6 or np.ptp(possible) >= len(possible):
        raise ValueError(
            f"count must lie between 0 and {_MOST_COMPONENTS}, with no gaps in its support"
        )
    return logs[: possible[-1] + 1].tolist()


@suggests_keywords
def sample_birth_death(
    loglike: Callable[..., float],
    components: Mapping[str, Any],
    count: Any,
    draws: int = 1000,
    *,
    shared: Mapping[str, Any] | None = None,
    tune: int = 500,
    chains: int = 4,
    moves: int = 10,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> Trace:
    """Reversible jump over the number of components, by births and deaths.

    loglike: the log likelihood. It takes a keyword for each name in `components`, an array with
        an element for each component, sorted by the first; and one for each name in `shared`.
    components, shared: the prior of each number, by name, such as `pm.Normal.dist(0, 1)`.
    count: the prior of the number of components, such as `pm.Poisson.dist(2)`.
    moves: updates of one number for each draw, with two attempts at a birth or death for each.

    The trace has `count`, the shared numbers, and the components' arrays, padded with NaN.
    """
    draws, tune = check_count("draws", draws, 1), check_count("tune", tune, 0)
    chains, moves = check_count("chains", chains, 1), check_count("moves", moves, 1)
    if not callable(loglike):
        raise TypeError(f"loglike must be a function, got {loglike!r}")
    if (
        not isinstance(components, Mapping)
        or not components
        or not isinstance(shared or {}, Mapping)
    ):
        raise TypeError("components and shared must be dictionaries of priors by name")
    own, common = (
        {k: _Quantity(k, v) for k, v in (given or {}).items()} for given in (components, shared)
    )
    for name in (own.keys() & common.keys()) | (
        {"count", "chain", "draw", "component"} & {*own, *common}
    ):
        raise ValueError(f"the name {name!r} is taken: use another")
    log_counts, done = _log_counts(count), 0
    states, scalars = [], []
    total = chains * (tune + draws)
    with (
        np.errstate(all="ignore"),
        progress_bars(lambda: [("draws", done, total)], progressbar) as refresh,
    ):
        for seed in seed_sequence(random_seed).spawn(chains):
            chain = _Chain(loglike, own, common, log_counts, np.random.default_rng(seed))
            for draw in range(-tune, draws):
                chain.adapting, done = draw < 0, done + 1
                rate = chain.sweep(moves)
                if draw >= 0:
                    states.append(chain.rows)
                    scalars.append([rate, chain.logp, len(chain.rows), *chain.common])
                if not done % 100:
                    refresh()

    table = np.reshape(scalars, (chains, draws, -1))
    padded = np.full((chains * draws, max(map(len, states)), len(own)), np.nan)
    for row, state in zip(padded, states, strict=True):
        row[: len(state)] = np.reshape(state, (-1, len(own)))
    posterior = {"count": table[..., 2].astype(int)}
    posterior |= {
        name: table[..., 3 + i].astype(q.dtype) for i, (name, q) in enumerate(common.items())
    }
    posterior |= {
        name: padded[..., i].reshape(chains, draws, padded.shape[1]) for i, name in enumerate(own)
    }
    labels = ["the log likelihood", *map(repr, ["count", *common])]
    problems = find_problems(table[..., 1:], {}, labels.__getitem__)
    for problem in problems:
        warnings.warn(problem, ConvergenceWarning, stacklevel=3)
    attrs = {"problems": " ".join(problems), "inference_library": "mixwell"}
    statistics = {"jump_acceptance_rate": table[..., 0], "loglike": table[..., 1]}
    return Trace.of_groups(
        {
            "posterior": group(posterior, dict.fromkeys(own, ("component",)), {}, attrs=attrs),
            "sample_stats": group(statistics, {}, {}),
        }
    )
