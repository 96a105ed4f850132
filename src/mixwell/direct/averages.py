"""Expectations, with their errors, from a chain's draws."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mixwell.errors import ConvergenceWarning, blaming, suggests_keywords
from mixwell.graph import evaluate_batch, placeholder
from mixwell.graph.arrays import float_array
from mixwell.graph.calls import call
from mixwell.results import series
from mixwell.results.columns import Columns, as_columns
from mixwell.results.estimate import Estimate
from mixwell.results.trace import is_labelled, posterior_of


def at_each(f: Callable[..., Any], arrays: Sequence[np.ndarray]) -> np.ndarray:
    """`f` of each draw, which is on axis 0 of the arrays. One call does all, if `f` allows that."""
    if not callable(f):
        raise TypeError(f"f must be a function of one draw, got {f!r}")
    try:
        shape, vectorized = np.shape(f(*[x[0].copy() for x in arrays])), None
    except (IndexError, TypeError, ValueError) as refusal:
        # It may be written for many draws at once.
        try:
            many = np.shape(f(*[x[[0, 0]] for x in arrays]))
        except Exception:
            many = ()
        if many[:1] != (2,):
            raise refusal from None
        shape, vectorized = many[1:], True
    inputs = {
        placeholder("x", x.shape[1:], "float" if x.dtype.kind == "f" else "int"): np.asarray(
            x, float
        )
        for x in arrays
    }
    node = call(f, list(inputs), shape, vectorized=vectorized)
    values = evaluate_batch([node], inputs, len(arrays[0]))[0]
    if not (finite := np.isfinite(values).reshape(len(values), -1).all(1)).all():
        draw = int(finite.argmin())
        raise ValueError(
            f"f is {values[draw]} at the draw {', '.join(str(x[draw]) for x in arrays)}"
        )
    return values


def _chains_of(draws: Any, chained: bool | None) -> dict[Any, np.ndarray]:
    """Each variable's draws, shaped (chain, draw, …)."""
    if is_labelled(draws):
        return {name: variable.values for name, variable in posterior_of(draws).items()}
    with blaming("draws"):
        array, kind = float_array(draws)
    if not array.ndim or not array.size:
        raise ValueError("draws must be a Trace, or an array that has some draws")
    if chained is None:
        chained = array.ndim > 1 and array.shape[0] < array.shape[1]
    return {"x": (array if chained and array.ndim > 1 else array[None]).astype(kind)}


@suggests_keywords
def expectation(f: Callable[[Any], Any], draws: Any, *, chained: bool | None = None) -> Estimate:
    """The mean of `f(draw)`, with a standard error that allows for autocorrelation.

    `draws` is a `Trace`, in which case `f` is given its only variable or else a dictionary of
    them all; or an array. That is shaped (chain, draw, …) if `chained`, and otherwise (draw, …).
    By default it is taken as chained if its first axis is shorter than its second.
    """
    variables = _chains_of(draws, chained)
    chains, length = next(iter(variables.values())).shape[:2]
    pooled = [x.reshape(chains * length, *x.shape[2:]) for x in variables.values()]
    by_name = len(pooled) > 1 and callable(f)
    values = at_each(
        (lambda *xs: f(dict(zip(variables, xs, strict=True)))) if by_name else f, pooled
    )
    columns = as_columns(values.reshape(chains, length, *values.shape[1:]))
    error = Columns.in_blocks(columns, lambda block: block.mcse_mean).reshape(values.shape[1:])
    constant = (np.ptp(values, axis=0) == 0) & (len(values) > 1)
    return Estimate(values.mean(0), np.where(constant, 0.0, error))


@suggests_keywords
def burn_in(x: Any) -> int:
    """How many draws to drop from the start of every chain, for a `Trace` or (chain, draw, …).

    It is the cut that leaves the least squared error per draw (White's MSER rule) and one
    autocorrelation time more, for the slowest element; or 0 if the start looks like the rest.
    """
    draws = np.concatenate([as_columns(array) for array in _chains_of(x, True).values()], 2)
    chains, length = draws.shape[:2]
    if length < 8 or not np.isfinite(draws).all():
        raise ValueError("burn_in needs at least 8 draws in each chain, all of them finite")
    cuts = [_cut(draws[:, :, i]) for i in range(draws.shape[2])]
    if max(cuts, default=0) > length // 2:
        warnings.warn(
            f"The {'chains have' if chains > 1 else 'chain has'} not settled within the first half "
            "of the draws, so the burn-in is uncertain. Run for longer.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return max(cuts, default=0)


def _cut(draws: np.ndarray) -> int:
    chains, length = draws.shape
    centred = draws - draws[:, length // 2 :].mean()
    remaining = np.arange(length, 0, -1)
    means, squares = (y.mean(0)[::-1].cumsum()[::-1] / remaining for y in (centred, centred**2))
    # The last few draws can agree by chance.
    errors = ((squares - means**2) / remaining)[: length * 3 // 4]
    cut = int(errors.argmin())
    rest = centred[:, cut:] - means[cut]
    if not cut or np.ptp(rest) == 0:
        return cut
    time = np.nan_to_num(rest.size / series.mixing(rest[:, :, None]).ess[0], nan=1.0).clip(1)
    surplus = (np.square(centred[:, :cut] - means[cut]) / rest.var() - 1).sum()
    noise = np.sqrt(time * chains * cut * np.square(rest).var()) / rest.var()
    return min(cut + int(time), length - 1) if surplus > 4 * noise + 3 * time else 0
