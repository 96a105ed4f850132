"""Simulated annealing of a black-box function."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mixwell.direct.moves import Coordinates, Neighbours
from mixwell.errors import SamplingError, suggestion, suggests_keywords
from mixwell.sampling.progress import progress_bars
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count

# Each gives the temperatures at steps k of n, from the first temperature and a low one.
SCHEDULES: dict[str, Callable[..., np.ndarray]] = {
    "exponential": lambda k, n, first, low: first * (low / first) ** (k / n),
    "linear": lambda k, n, first, low: first * (1 - k / n),
    "logarithmic": lambda k, n, first, low: first * math.log(2) / np.log(2 + k),
}
_PILOT_STEPS, _STAGES = 200, 200


class _Search:
    """The present state, and the best so far."""

    def __init__(
        self, f: Callable[[Any], Any], moves: Neighbours, rng: np.random.Generator
    ) -> None:
        self.f, self.moves, self.rng, self.evaluations = f, moves, rng, 0
        self.x = self.best = moves.start
        self.value = self.least = self.energy(self.x)

    def energy(self, x: Any) -> float:
        """The function's value, with infinity for NaN."""
        self.evaluations += 1
        value = self.f(self.moves.shown(x))
        if not isinstance(value, float | int):
            if (array := np.asarray(value)).size != 1 or array.dtype.kind not in "fiub":
                raise TypeError(f"f must return one real number, but returned {value!r}")
            value = array.item()
        return float(value) if value == value else math.inf

    def return_to_best(self) -> None:
        self.x, self.value = self.best, self.least

    def run(self, temperatures: np.ndarray) -> float:
        """A Metropolis step at each temperature. Returns the share that were accepted."""
        propose, learn, energy, count = self.moves.propose, self.moves.learn, self.energy, 0
        for allowance in (temperatures * self.rng.standard_exponential(len(temperatures))).tolist():
            trial = propose(self.x)
            value = energy(trial)
            if accepted := value <= self.value + allowance:
                self.x, self.value, count = trial, value, count + 1
                if value < self.least:
                    self.best, self.least = trial, value
            learn(accepted, self.x)
        return count / max(len(temperatures), 1)

    def temperature_range(self) -> tuple[float, float]:
        """One at which most moves are accepted, and one at which even small rises are not."""
        x, value, changes = self.x, self.value, []
        for _ in range(_PILOT_STEPS):
            trial = self.moves.propose(x)
            new = self.energy(trial)
            if 0 < abs(new - value) < math.inf:
                changes.append(abs(new - value))
            # Without bounds a walk would leave the region of interest for good.
            if value == math.inf or (self.moves.may_roam and new < math.inf):
                x, value = trial, new
        if not changes:
            return 1.0, 1e-3
        small, large = np.quantile(changes, [0.05, 0.75])
        return large, max(min(1e-3 * large, 0.1 * small), 1e-12 * large)


def _temperatures(schedule: Any, steps: int, first: float, low: float) -> np.ndarray:
    if isinstance(schedule, str):
        return SCHEDULES[schedule](np.arange(steps), steps, first, low)
    if callable(schedule):
        parameters = inspect.signature(schedule).parameters.values()
        required = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
        extra = (first,) if len(required) > 1 else ()
        schedule = [schedule(step, *extra) for step in range(steps)]
    temperatures = np.asarray(schedule, float)
    if temperatures.shape != (steps,):
        raise ValueError(
            f"the schedule must give {steps} temperatures, got shape {temperatures.shape}"
        )
    if (bad := ~((temperatures >= 0) & (temperatures < np.inf))).any():
        raise ValueError(
            f"the schedule gives temperature {temperatures[bad][0]} at step {bad.argmax()}"
        )
    return temperatures


@suggests_keywords
def anneal(
    f: Callable[[Any], float],
    x0: Any,
    *,
    bounds: Any = None,
    schedule: Any = "exponential",
    neighbor: Callable[[np.random.Generator, Any], Any] | None = None,
    steps: int | None = None,
    temperature: float | None = None,
    polish: bool = True,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> Any:
    """Minimise `f` by simulated annealing from `x0`. Returns SciPy's `OptimizeResult`.

    bounds: `(lower, upper)`, for all coordinates or for each. None stands for no limit.
    schedule: "exponential", "linear" or "logarithmic"; a function of the step's number, and
        optionally of the first temperature, that gives the temperature; or an array of those.
    neighbor: `neighbor(rng, x)` returns a random state near `x`, which may then be of any type.
    steps: by default 6,000 and 3,000 for each coordinate, or 50,000 with `neighbor`.
    temperature: the first one. By default it is set from the changes in `f` over a short pilot run.
    polish: whether to end by going downhill from the best state.

    The result's `history` has the temperature, value, best value and acceptance rate as it cooled.
    """
    from scipy.optimize import OptimizeResult

    if not callable(f):
        raise TypeError(f"f must be a function, got {f!r}")
    if neighbor is not None and bounds is not None:
        raise TypeError("give `bounds` or `neighbor`, not both: a neighbor keeps its own bounds")
    if isinstance(schedule, str) and schedule not in SCHEDULES:
        raise ValueError(f"there is no schedule {schedule!r}. {suggestion(schedule, SCHEDULES)}")
    if temperature is not None and not 0 < temperature < math.inf:
        raise ValueError(f"temperature must be positive, got {temperature}")
    rng = np.random.default_rng(seed_sequence(random_seed))
    moves = Coordinates(x0, bounds, rng) if neighbor is None else Neighbours(x0, neighbor, rng)
    if steps is None:
        steps = np.size(schedule) if np.ndim(schedule) else moves.default_steps
    steps, done, history = check_count("steps", steps, 1), 0, []

    with (
        np.errstate(all="ignore"),
        progress_bars(lambda: [("cooling", done, steps)], progressbar) as refresh,
    ):
        search = _Search(f, moves, rng)
        first, low = search.temperature_range()
        first = temperature or first
        temperatures = _temperatures(schedule, steps, first, min(low, 1e-3 * first))
        for stage in np.array_split(temperatures, min(steps, _STAGES)):
            rate, done = search.run(stage), done + len(stage)
            history.append((done, stage[-1], search.value, search.least, rate))
            # In equilibrium each coordinate holds about half a temperature. Far above that, the
            # search has frozen in a worse basin than it knows of, or is lost on a plateau.
            if neighbor is None and search.value - search.least > stage[-1] * (
                5 + 2 * len(search.x)
            ):
                search.return_to_best()
            refresh()
        if search.least == math.inf:
            raise SamplingError(
                "f is infinite or NaN at every point tried: start where it is finite"
            )
        if polish:
            search.return_to_best()
            search.run(np.zeros(steps // 10))
            refined = moves.refine(search.energy, search.best)
            if (value := search.energy(refined)) < search.least:
                search.best, search.least = refined, value
    names = ("step", "temperature", "value", "best", "acceptance_rate")
    return OptimizeResult(
        x=moves.shown(search.best),
        fun=search.least,
        nfev=search.evaluations,
        nit=steps,
        success=True,
        status=0,
        message="The schedule has ended.",
        temperature=float(temperatures[0]),
        history=dict(zip(names, np.transpose(history), strict=True)),
    )
