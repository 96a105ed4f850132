"""Exact draws by rejection under an envelope."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mixwell.direct.proposal import Proposal
from mixwell.errors import SamplingError, suggests_keywords
from mixwell.sampling.progress import progress_bars
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count

_LEAST_RATE = 1e-7
_BATCH_NUMBERS = 2**18
# A `k` that was rounded to five figures is not too small.
_SLACK = 2e-5
_SHOWN = 1500


@dataclass(frozen=True)
class RejectionResult:
    """`draws` from the target, and the share of proposals that were kept under `k` × proposal."""

    draws: np.ndarray = field(repr=False)
    acceptance_rate: float
    k: float
    # Finite even where the target's constant puts `k` out of range.
    log_k: float
    proposal: Proposal = field(repr=False)
    # The first few proposals, each with its uniform draw and whether it was kept, for the plot.
    trials: tuple[np.ndarray, np.ndarray, np.ndarray] = field(repr=False)


def _highest_ratio(proposal: Proposal, extra: np.ndarray | None = None) -> float:
    """The log of the least valid k, by a random search from many starts.

    It needs no gradient, and so finds a maximum at a jump or at the edge of the support too.
    """
    rng, points = proposal.rng, proposal.draw(4000)
    low, centre, high = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
    spread = np.where(high > low, high - low, 1.0)
    # Further out, the rounding errors of two log densities would pass for a ratio.
    least = np.median(proposal.log_proposal(points)) - 1e5
    whole = np.rint if proposal.distribution.is_discrete else np.asarray
    typical = proposal.log_ratio(points)
    wider = [centre + factor * (points[:500] - centre) for factor in (2, 4, 16, 64)]
    points = whole(np.concatenate([points, *wider, *([] if extra is None else [extra])]))
    ratios = np.concatenate([typical, proposal.log_ratio(points[len(typical) :], least)])
    if ratios.max() == -np.inf:
        raise SamplingError("the target is zero at every point proposed: move the proposal over it")

    # The starts are the best of several groups of points, so they aren't all on one hill.
    starts = [group[ratios[group].argmax()] for group in np.array_split(np.arange(len(ratios)), 12)]
    best, heights, steps = points[starts], ratios[starts], np.full(len(starts), 0.1)
    rows, tries = np.arange(len(starts)), 16
    for _ in range(150 + 40 * centre.size):
        lengths = steps[:, None] * np.exp(1.5 * rng.normal(size=(len(rows), tries)))
        noise = spread * rng.normal(size=(len(rows), tries, *proposal.shape))
        trials = whole(best[:, None] + lengths.reshape(lengths.shape + (1,) * centre.ndim) * noise)
        found = proposal.log_ratio(trials.reshape(-1, *proposal.shape), least).reshape(-1, tries)
        top = found.argmax(1)
        better = found[rows, top] > heights + 1e-12
        best[better], heights[better] = trials[rows, top][better], found[rows, top][better]
        steps = np.where(better, np.sqrt(steps * lengths[rows, top]) * 1.3, steps / 3)
        if steps.max() < 1e-13 or heights.max() == np.inf:
            break
    highest = heights.max()
    if highest == np.inf or np.exp(typical - highest).mean() < _LEAST_RATE:
        raise SamplingError(
            f"no usable k exists: target / proposal is huge or unbounded near {best[heights.argmax()]}. "
            "Use a proposal with heavier tails or more mass there, or pm.importance_sample"
        )
    return float(highest) + 1e-7


@suggests_keywords
def rejection_sample(
    target: Any,
    proposal: Any,
    size: int,
    *,
    k: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> RejectionResult:
    """`size` independent draws from `target`, a density that `k` × `proposal` nowhere falls below.

    Without `k`, the least valid one is searched for. A `k` that a proposal shows to be too small
    is an error. The target may be a function that gives an unnormalised log density.
    """
    size = check_count("size", size, 1)
    if k is not None and not 0 < k < math.inf:
        raise ValueError(f"k must be a positive number, got {k}")
    source = Proposal(target, proposal, np.random.default_rng(seed_sequence(random_seed)))
    log_k = _highest_ratio(source) if k is None else math.log(k)
    kept: list[np.ndarray] = []
    accepted, tried, expected = 0, 0, 0.0
    with progress_bars(lambda: [("draws", min(accepted, size), size)], progressbar) as refresh:
        while accepted < size:
            count = int(1.1 * (size - accepted) * (tried + 1) / (accepted + 1))
            points = source.draw(max(_SHOWN, min(count, _BATCH_NUMBERS // math.prod(source.shape))))
            excess = source.log_ratio(points) - log_k
            worst = int(excess.argmax())
            if k is not None and excess[worst] > _SLACK:
                raise ValueError(
                    f"k = {k:g} is too small: target / proposal is {_exp(excess[worst] + log_k):.6g} "
                    f"at {points[worst]}. Leave k out to have it found"
                )
            if k is None and excess[worst] > 0:
                # The search missed a peak, so the draws so far are biased.
                log_k = _highest_ratio(source, points[[worst]])
                kept, accepted, tried, expected = [], 0, 0, 0.0
                continue
            chances, levels = np.exp(excess), source.rng.random(len(points))
            keep = levels < chances
            if not kept:
                trials = points[:_SHOWN].copy(), levels[:_SHOWN].copy(), keep[:_SHOWN].copy()
            kept.append(points[keep])
            accepted, tried = accepted + int(keep.sum()), tried + len(points)
            expected += chances.sum()
            if tried > 1e6 and expected < _LEAST_RATE * tried:
                raise SamplingError(
                    f"only {accepted} of {tried} proposals were kept: k is far too large, "
                    "or the proposal misses the target"
                )
            refresh()
    draws = np.concatenate(kept)[:size].astype(source.dtype, copy=False)
    k = _exp(log_k) if k is None else float(k)
    return RejectionResult(draws, accepted / tried, k, log_k, source, trials)


def _exp(x: float) -> float:
    return math.exp(x) if x < 709 else math.inf
