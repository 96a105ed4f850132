"""Which predictors belong in a linear regression, with the coefficients integrated out."""

import math
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixwell.backends import padded_zeros
from mixwell.errors import (
    ConvergenceWarning,
    at_position,
    blaming,
    first_position,
    suggestion,
    suggests_keywords,
)
from mixwell.graph.arrays import float_array
from mixwell.kernels import random, selection
from mixwell.native.processor import available_cores
from mixwell.sampling.progress import progress_bars
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count

_METHODS = ("auto", "enumerate", "sample")
_USUALLY_ENUMERATED, _MOST_ENUMERATED = 20, 24
_LISTED_MODELS, _BLOCKS = 100, 8
_WANTED_ERROR, _MOST_DOUBLINGS = 0.004, 6
# A chain doesn't double again once a run has cost it about this many nanoseconds.
_MOST_WORK = 1e9

Models = dict[tuple[int, ...], float]


@dataclass(frozen=True, repr=False)
class Selection:
    """`inclusion` is each predictor's posterior probability, with its standard `error`.

    `models` has the likeliest sets of columns and their probabilities, best first.
    """

    inclusion: np.ndarray
    error: np.ndarray
    models: Models
    names: list[Any]
    method: str

    def __repr__(self) -> str:
        import pandas as pd

        table = pd.DataFrame({"inclusion": self.inclusion, "error": self.error}, self.names)
        return repr(table.sort_values("inclusion", ascending=False).round(4))


@dataclass(frozen=True)
class _Problem:
    # Of the predictors and then the response, each centred and of length 1.
    gram: np.ndarray
    rows: int
    g: float
    # For each predictor, the prior's log odds less the g-prior's price of one more coefficient.
    log_odds: np.ndarray

    @property
    def size(self) -> int:
        return len(self.log_odds)


def _enumerate(problem: _Problem) -> tuple[np.ndarray, Models]:
    """Each predictor in turn doubles the models: left out, or regressed out of all later columns."""
    residuals, logs = problem.gram[..., None], np.zeros(1)
    for odds in problem.log_odds:
        pivots, rest = residuals[0, 0], residuals[1:, 1:]
        usable = pivots > selection.COLLINEAR
        links = residuals[0, 1:] * usable / np.sqrt(pivots.clip(selection.COLLINEAR))
        residuals = np.concatenate([rest, rest - links * links[:, None]], -1)
        logs = np.concatenate([logs, np.where(usable, logs + odds, -np.inf)])
    logs -= (problem.rows - 1) / 2 * np.log1p(problem.g * residuals[0, 0].clip(0))
    chances = np.exp(logs - logs.max())
    chances /= chances.sum()
    inclusion = [chances.reshape(-1, 2, 2**j)[:, 1].sum() for j in range(problem.size)]
    best = np.argpartition(-chances, min(_LISTED_MODELS, len(chances) - 1))[:_LISTED_MODELS]
    models = {tuple(j for j in range(problem.size) if m >> j & 1): float(chances[m]) for m in best}
    return np.array(inclusion), models


class _Walker:
    """One chain over the sets of predictors."""

    def __init__(self, problem: _Problem, seed: np.random.SeedSequence, start_size: int) -> None:
        size, most = problem.size, min(problem.size, problem.rows - 1)
        stride = selection.row_stride(size, most)
        self.arrays = {
            "gram": problem.gram,
            "prior_odds": np.exp(problem.log_odds),
            "generator": random.new_state(seed),
            "rows": padded_zeros(most * stride),
            **{name: np.zeros(size, np.int64) for name in ("active", "places")},
            **{name: padded_zeros(stride) for name in ("squares", "products", "buffer")},
            **{name: padded_zeros(size) for name in ("chances", "rates", "totals")},
        }
        self.record = np.zeros(1, selection.RECORD)
        numbers = {"g": problem.g, "power": problem.rows - 1, "exploration": 5 / size}
        numbers |= {"size": size, "stride": stride, "most": most}
        for name, value in (numbers | {n: a.ctypes.data for n, a in self.arrays.items()}).items():
            self.record[name] = value
        for j in np.random.default_rng(seed).permutation(size)[:start_size]:
            selection.include(self.record, int(j))

    def block(self, count: int) -> tuple[np.ndarray, ...]:
        """Weighted sums of the inclusions, and each step's weight; the first state, and the flips."""
        weights, flips, first = (
            np.empty(count),
            np.empty(count, np.int64),
            self.arrays["places"] > 0,
        )
        self.arrays["totals"][:] = 0.0
        selection.advance(self.record, count, weights, flips)
        return self.arrays["totals"].copy(), weights, first, flips


def _likeliest(blocks: list[tuple[np.ndarray, ...]]) -> Models:
    """States are told apart by the XOR of a random code for each of their predictors."""
    codes = np.random.default_rng(0).integers(2**63, size=len(blocks[0][0]))
    keys = [
        np.bitwise_xor.accumulate([np.bitwise_xor.reduce(codes[first]), *codes[flips[:-1]]])
        for _, _, first, flips in blocks
    ]
    _, seen_at, which = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)
    chances = np.bincount(which, np.concatenate([block[1] for block in blocks]))
    models = {}
    for model in np.argsort(-chances)[:_LISTED_MODELS]:
        number, step = divmod(seen_at[model], len(keys[0]))
        _, _, first, flips = blocks[number]
        state = first ^ (np.bincount(flips[:step], minlength=len(first)) % 2 == 1)
        models[tuple(np.flatnonzero(state).tolist())] = float(chances[model] / chances.sum())
    return models


def _sample(
    problem: _Problem,
    draws: int | None,
    chains: int,
    seed: np.random.SeedSequence,
    progressbar: bool,
) -> tuple[np.ndarray, np.ndarray, Models]:
    """Without a set length, runs double until they are precise, each being the next one's warm-up."""
    most_at_start = min(problem.size, problem.rows // 4, 50)
    walkers = [
        _Walker(problem, own, most_at_start * number // chains)
        for number, own in enumerate(seed.spawn(chains))
    ]
    length, done, planned = -(-(draws or 8000) // _BLOCKS), 0, 2
    with (
        ThreadPoolExecutor(available_cores()) as pool,
        progress_bars(lambda: [("steps", done, planned)], progressbar) as refresh,
    ):

        def run(count: int) -> list[tuple[np.ndarray, ...]]:
            nonlocal done
            blocks = list(pool.map(lambda walker: walker.block(count), walkers))
            done += count
            refresh()
            return blocks

        run(2 * length)
        for _ in range(1 if draws else _MOST_DOUBLINGS):
            planned = done + _BLOCKS * length
            blocks = [block for _ in range(_BLOCKS) for block in run(length)]
            sums, weights = np.array([b[0] for b in blocks]), np.array([b[1].sum() for b in blocks])
            inclusion = sums.sum(0) / weights.sum()
            excess = (sums - weights[:, None] * inclusion) / weights.mean()
            error = excess.std(0, ddof=1) / math.sqrt(len(blocks))
            # Chains that are stuck apart differ by far more than their blocks suggest.
            between = excess.reshape(_BLOCKS, chains, -1).mean(0).std(0) / math.sqrt(
                max(chains - 1, 1)
            )
            error = np.where(between > 2 * error, between, error)
            active = max(int(block[2].sum()) for block in blocks)
            work = _BLOCKS * length * problem.size * (5 + active / 4)
            if error.max() < _WANTED_ERROR or work > _MOST_WORK:
                break
            length *= 2
    if not error.max() < 0.03:
        warnings.warn(
            f"The inclusion of column {error.argmax()} is known only to ±{error.max():.2f}: "
            "take more `draws`.",
            ConvergenceWarning,
            stacklevel=4,
        )
    return inclusion, error, _likeliest(blocks)


def _standardised(X: Any, y: Any) -> np.ndarray:
    """The columns of X and then y, each centred and of length 1."""
    labelled = hasattr(X, "iloc") and hasattr(y, "iloc")
    if labelled and not X.index.equals(y.index) and set(X.index) == set(y.index):
        raise ValueError("X and y have the same labels in another order: align them first")
    arrays = {}
    for name, given in (("X", X), ("y", y)):
        with blaming(name):
            array = arrays[name] = float_array(given)[0]
        if (bad := ~np.isfinite(array)).any():
            raise ValueError(
                f"{name} has a missing or infinite value{at_position(first_position(bad))}"
            )
    X, y = arrays.values()
    if X.ndim != 2 or not X.shape[1] or y.shape != X.shape[:1] or len(y) < 3:
        raise ValueError(
            f"X must be shaped (rows, predictors) and y (rows,), with at least 3 rows; "
            f"got {X.shape} and {y.shape}"
        )
    columns = np.column_stack([X, y])
    if (constant := np.flatnonzero(np.ptp(columns, axis=0) == 0)).size:
        if constant[0] == X.shape[1]:
            raise ValueError("y is constant, so there is nothing to explain")
        raise ValueError(f"column {constant[0]} of X is constant: an intercept is always included")
    columns -= columns.mean(0)
    columns /= np.abs(columns).max(0)
    return columns / np.linalg.norm(columns, axis=0)


@suggests_keywords
def select_variables(
    X: Any,
    y: Any,
    *,
    g: float | None = None,
    prior_inclusion: Any = 0.5,
    method: str = "auto",
    draws: int | None = None,
    chains: int = 4,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> Selection:
    """The posterior probability that each column of `X` belongs in the linear regression of `y`.

    Coefficients have Zellner's g-prior, with g the number of rows by default; the intercept is
    flat, and p(σ²) ∝ 1/σ². Sets of collinear columns have probability zero.

    prior_inclusion: each column's prior probability, one for all or one for each.
    method: "enumerate" sums over all models; "sample" jumps among them. By default up to 20
        columns are enumerated.
    draws: steps of each chain. By default they aim at errors below 0.004.
    """
    if method not in _METHODS:
        raise ValueError(f"there is no method {method!r}. {suggestion(method, _METHODS)}")
    columns, seed = _standardised(X, y), seed_sequence(random_seed)
    rows, size = len(columns), columns.shape[1] - 1
    draws, chains = (
        draws if draws is None else check_count("draws", draws, 100),
        check_count("chains", chains, 1),
    )
    if not 0 < (g := rows if g is None else g) < math.inf:
        raise ValueError(f"g must be positive, got {g}")
    prior = np.asarray(prior_inclusion, float)
    if prior.shape not in ((), (size,)) or not ((prior > 0) & (prior < 1)).all():
        raise ValueError(
            f"prior_inclusion must be between 0 and 1, for all {size} columns or for each; "
            f"got {prior_inclusion}"
        )
    log_odds = np.full(size, np.log(prior / (1 - prior)) - math.log1p(g) / 2)
    problem = _Problem(np.ascontiguousarray(columns.T @ columns), rows, float(g), log_odds)
    if method == "auto":
        method = "enumerate" if size <= _USUALLY_ENUMERATED else "sample"
    if method == "sample":
        inclusion, error, models = _sample(problem, draws, chains, seed, progressbar)
    elif size > _MOST_ENUMERATED:
        raise ValueError(f"at most {_MOST_ENUMERATED} columns can be enumerated, but X has {size}")
    else:
        (inclusion, models), error = _enumerate(problem), np.zeros(size)
    ranked = dict(sorted((m for m in models.items() if m[1] > 0), key=lambda m: -m[1]))
    return Selection(
        inclusion.clip(0, 1), error, ranked, list(getattr(X, "columns", range(size))), method
    )
