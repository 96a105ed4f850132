"""How simulated annealing gets from one state to a nearby one."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mixwell.errors import blaming
from mixwell.graph.arrays import float_array

_ATOMS = (int, float, str, bool, np.number)
_BATCH, _REMEMBERED = 1024, 64


class Neighbours:
    """The user's own moves, among states of any kind."""

    default_steps = 50_000
    may_roam = True

    def __init__(self, x0: Any, neighbor: Callable[..., Any], rng: np.random.Generator) -> None:
        if not callable(neighbor):
            raise TypeError(f"neighbor must be a function of (rng, x), got {neighbor!r}")
        self.start, self._neighbor, self._rng = x0, neighbor, rng
        # The function may change its argument in place, so it gets a copy.
        flat = isinstance(x0, list | tuple | set) and all(isinstance(x, _ATOMS) for x in x0)
        numeric = isinstance(x0, np.ndarray) and x0.dtype != object
        self._copy = copy.copy if flat or numeric else copy.deepcopy

    def propose(self, x: Any) -> Any:
        if (new := self._neighbor(self._rng, self._copy(x))) is None:
            raise TypeError("neighbor must return the new state, but returned None")
        return new

    def learn(self, accepted: bool, x: Any) -> None:
        """Told of the fate of each proposal."""

    def shown(self, x: Any) -> Any:
        """A state as the user's function takes it."""
        return x

    def refine(self, energy: Callable[[Any], float], x: Any) -> Any:
        """A better state nearby, if there is a way to find one."""
        return x


class Coordinates(Neighbours):
    """Moves in a box, or in all of space.

    Half of them change one coordinate, by anything up to its whole range, and so hop between
    basins at any temperature. The rest are tuned to the present basin: a short step in one
    coordinate, or a step along the difference of two recent states, which follows valleys.
    """

    def __init__(self, x0: Any, bounds: Any, rng: np.random.Generator) -> None:
        with blaming("x0"):
            start = float_array(x0)[0]
        if not start.size or not np.isfinite(start).all():
            raise ValueError(f"x0 must be a point with finite coordinates, got {x0!r}")
        self._shape, self._rng, self.start = start.shape, rng, start.ravel().copy()
        self.lower, self.upper = _box(bounds, start.size)
        if (outside := (self.start < self.lower) | (self.start > self.upper)).any():
            raise ValueError(f"x0 is outside the bounds at position {outside.argmax()}")
        widths = self.upper - self.lower
        self.may_roam = bool(np.isfinite(widths).all())
        self.default_steps = 6000 + 3000 * start.size
        self._spans = np.where(np.isfinite(widths), widths, 10 * np.maximum(np.abs(self.start), 1))
        self._lengths = [*(0.1 * self._spans).tolist(), 0.5]
        self._limits = np.column_stack([self.lower, self.upper, self._spans]).tolist()
        self._recent, self._count = [self.start] * _REMEMBERED, 0
        self._tuned: int | None = None
        self._draws = self._random_numbers()

    def _random_numbers(self) -> Iterator[tuple[Any, ...]]:
        rng, size = self._rng, self.start.size
        while True:
            hops = rng.uniform(-1, 1, _BATCH) * 0.02 ** rng.random(_BATCH)
            places = rng.integers([size, _REMEMBERED, _REMEMBERED], size=(_BATCH, 3)).T
            columns = [rng.random(_BATCH), hops, rng.standard_normal(_BATCH), *places]
            yield from zip(*[column.tolist() for column in columns], strict=True)

    def propose(self, x: np.ndarray) -> np.ndarray:
        kind, hop, normal, i, first, second = next(self._draws)
        if kind > 0.8 and (recent := self._recent)[first] is not recent[second]:
            self._tuned = -1
            new = x + self._lengths[-1] * normal * (recent[first] - recent[second])
            return np.minimum(np.maximum(new, self.lower, out=new), self.upper, out=new)
        (low, high, span), new = self._limits[i], x.copy()
        self._tuned = None if kind < 0.5 else i
        value = x.item(i) + (hop * span if kind < 0.5 else normal * self._lengths[i])
        # Reflection keeps the proposal symmetric.
        value = 2 * low - value if value < low else 2 * high - value if value > high else value
        new[i] = min(max(value, low), high)
        return new

    def learn(self, accepted: bool, x: np.ndarray) -> None:
        if (i := self._tuned) is not None:
            # These factors balance where a third of the moves are accepted.
            most = (
                2.0 if i < 0 else max(self._limits[i][2], 0.0 if self.may_roam else abs(x.item(i)))
            )
            self._lengths[i] = min(self._lengths[i] * (1.1 if accepted else 0.953) + 1e-300, most)
        self._count += 1
        if not self._count % len(x):
            self._recent[self._count // len(x) % _REMEMBERED] = x

    def shown(self, x: np.ndarray) -> Any:
        return x.copy() if len(self._shape) == 1 else x.reshape(self._shape).copy()[()]

    def refine(self, energy: Callable[[Any], float], x: np.ndarray) -> np.ndarray:
        from scipy.optimize import minimize

        # It differences the function, which may be infinite nearby.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            found = minimize(
                lambda x: energy(x) if np.isfinite(x).all() else math.inf,
                x,
                method="L-BFGS-B",
                jac="3-point",
                bounds=np.column_stack([self.lower, self.upper]),
                options={"ftol": 1e-15, "gtol": 1e-10, "maxfun": self.default_steps // 4},
            )
        return found.x if np.isfinite(found.x).all() else x


def _box(bounds: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    if hasattr(bounds, "lb"):
        bounds = np.stack(np.broadcast_arrays(bounds.lb, bounds.ub), -1)
    try:
        pairs = np.array((None, None) if bounds is None else list(bounds), float)
        lower, upper = np.broadcast_to(pairs.reshape(-1, pairs.shape[-1]), (size, 2)).T
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be a pair (lower, upper), or one for each of the {size} coordinates; "
            f"got {bounds!r}"
        ) from None
    lower, upper = np.fmax(lower, -np.inf), np.fmin(upper, np.inf)
    if (lower > upper).any():
        raise ValueError(
            f"bounds has its lower end above its upper at position {(lower > upper).argmax()}"
        )
    return lower, upper
