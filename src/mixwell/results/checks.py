"""The checks that end every run. Each finding names a variable and says what to do."""

import math
from collections.abc import Callable, Collection, Mapping

import numpy as np

from mixwell.results import series
from mixwell.results.columns import Columns, as_columns

# By name, each variable's first column, its shape, and whether it holds whole numbers.
Variables = Mapping[str, tuple[int, tuple[int, ...], bool]]

RHAT_LIMIT = 1.01
# Above this, more draws are not the cure.
_HOPELESS_RHAT = 1.1
ESS_PER_CHAIN = 100
BFMI_LIMIT = 0.3
# Ranking every column can cost more than sampling did, so only the worst by plain statistics are.
_MOST_RANKED = 8


def bfmi(energy: np.ndarray) -> np.ndarray:
    """Each chain's energy Bayesian fraction of missing information (Betancourt 2016)."""
    with np.errstate(all="ignore"):
        return np.square(np.diff(energy, axis=1)).mean(1) / energy.var(1, ddof=1)


def _most_related(draws: np.ndarray, signal: np.ndarray) -> int:
    """The column that correlates most with a signal shaped (chain, draw)."""
    pooled, centred = draws.reshape(-1, draws.shape[2]), (signal - signal.mean()).ravel()
    some = pooled[:: max(1, len(pooled) // 100)]
    # Signs about the median are blind to heavy tails, and to a variable's scale.
    related = np.concatenate([
        centred @ np.sign(pooled[:, i : i + 256] - np.median(some[:, i : i + 256], 0))
        for i in range(0, pooled.shape[1], 256)
    ])  # fmt: skip
    return int(np.nan_to_num(np.abs(related)).argmax())


def _mixing_problems(
    draws: np.ndarray, label: Callable[[int], str], must_move: Collection[int]
) -> list[str]:
    plain, wanted = series.mixing(draws), ESS_PER_CHAIN * len(draws)
    with np.errstate(all="ignore"):
        badness = np.fmax((plain.rhat - 1) / (RHAT_LIMIT - 1), wanted / plain.ess)
        badness = np.nan_to_num(np.fmax(badness, np.log(plain.variance_ratio).clip(0, 1.5) / 1.5))
        undefined = np.flatnonzero(np.isnan(plain.ess))
        ranges = np.ptp(draws[:, :, undefined], (0, 1))
    # The variance overflows where the chains of an improper posterior run away.
    badness[undefined[(ranges > 0) & (ranges < np.inf)]] = np.inf
    problems = [
        f"{label(column)} never moved. Check that its density isn't zero all around its start."
        for column in [c for c in undefined[ranges == 0].tolist() if c in must_move][:1]
    ]
    suspects = [int(i) for i in np.argsort(-badness)[:_MOST_RANKED] if badness[i] > 0.6]
    if not suspects:
        return problems
    rhat, bulk, tail = Columns.in_blocks(
        draws[:, :, suspects], lambda c: [c.rhat_rank, c.ess_bulk, c.ess_tail]
    )
    rhat, ess = (
        np.nan_to_num(rhat, nan=1.0, posinf=np.inf),
        np.nan_to_num(np.fmin(bulk, tail), nan=np.inf),
    )
    if rhat.max() > RHAT_LIMIT:
        found = f"R-hat is {rhat.max():.3f} for {label(suspects[rhat.argmax()])}."
        problems.append(
            f"The chains disagree: {found} Don't use these draws. Look at pm.traceplot: chains in "
            "different places mean several modes, or a parameter that neither data nor prior confines; "
            "drifting chains need a larger `tune`."
            if rhat.max() > _HOPELESS_RHAT
            else f"The chains disagree slightly: {found} Take more `draws`, or raise `tune`."
        )
    if ess.min() < wanted and rhat.max() <= _HOPELESS_RHAT:
        problems.append(
            f"The effective sample size is only {int(ess.min())} for {label(suspects[ess.argmin()])}; "
            f"reliable intervals need {wanted}. "
            f"Take {np.ceil(1.2 * wanted / ess.min()):.0f} times as many `draws`."
        )
    return problems


def _relabelled(draws: np.ndarray, variables: Variables) -> tuple[np.ndarray, str] | None:
    """The draws with their components aligned, if that makes the chains agree, and what to say."""
    from mixwell.results.labels import label_switching

    spans = {name: slice(at, at + math.prod(shape)) for name, (at, shape, _) in variables.items()}
    arrays = {
        name: draws[:, :, spans[name]].reshape(draws.shape[:2] + shape)
        for name, (_, shape, _) in variables.items()
    }
    found = label_switching(arrays, [name for name, (*_, whole) in variables.items() if whole])
    if found is None:
        return None
    aligned, names = draws.copy(), [*found.axes, *found.labels]
    for name in names:
        aligned[:, :, spans[name]] = as_columns(found.applied(name, arrays[name]))
    return aligned, (
        f"Label switching: the chains agree, but number the components of "
        f"{', '.join(map(repr, names[:5]))} differently, so averages by component mix them up. "
        "Use pm.relabel(trace) or pm.coclustering, or order the components in the model."
    )


def find_problems(
    draws: np.ndarray,
    statistics: Mapping[str, np.ndarray],
    label: Callable[[int], str],
    must_move: Collection[int] = (),
    variables: Variables | None = None,
) -> list[str]:
    """What is wrong with draws shaped (chain, draw, column). `label` names a column.

    Given the `variables`, label switching is told apart from a failure to converge.
    """
    if draws.shape[1] < 4 or not draws.shape[2]:
        return []
    problems = []
    diverging = sum(values for name, values in statistics.items() if name.startswith("diverging"))
    if count := int(np.sum(diverging)):
        column = _most_related(draws, np.asarray(diverging, float))
        problems.append(
            f"{count} of {np.size(diverging)} draws diverged, and whether they do depends most on "
            f"{label(column)}. The results may be biased. Raise `target_accept`, "
            "give a hard boundary there as a bounded variable, or use a tighter prior."
        )
    mixing = _mixing_problems(draws, label, must_move)
    # A chain with a density of its own is in another mode, however alike the values look.
    if (
        mixing
        and variables
        and not (
            "lp" in statistics
            and series.mixing(statistics["lp"][..., None]).rhat[0] > _HOPELESS_RHAT
        )
        and (relabelled := _relabelled(draws, variables))
    ):
        rest = _mixing_problems(relabelled[0], label, must_move)
        mixing = [relabelled[1], *[f"With the labels aligned: {problem}" for problem in rest]]
    problems += mixing
    if (
        "reached_max_treedepth" in statistics
        and (share := statistics["reached_max_treedepth"].mean()) > 0.1
    ):
        slowest = int(np.nan_to_num(series.mixing(draws).ess, nan=np.inf).argmin())
        problems.append(
            f"{share:.0%} of the draws reached the greatest tree depth, "
            f"and {label(slowest)} moves the slowest. "
            "Give it a tighter prior, or raise `max_treedepth` of pm.NUTS."
        )
    if (
        "lp" in statistics
        and "energy" in statistics
        and (least := bfmi(statistics["energy"]).min()) < BFMI_LIMIT
    ):
        column = _most_related(draws, statistics["energy"])
        problems.append(
            f"E-BFMI is only {least:.2f}, so the tails of {label(column)} are explored slowly. "
            "Take more `draws`. If it scales effects that pm.explain() shows no centring for, "
            "write those in non-centred form."
        )
    return problems
