"""Data reduction: the same likelihood, constants included, from fewer or better ordered rows."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.analysis import qr
from mixwell.analysis.rows import Rows, equal_rows
from mixwell.backends.indexed import RUN, SELECTED_LENGTH
from mixwell.distributions import Distribution
from mixwell.distributions.counts import Bernoulli, Binomial, Poisson, trials_log_mass
from mixwell.distributions.domains import positive
from mixwell.distributions.normal import LogNormal, Normal
from mixwell.graph import Node, constant
from mixwell.graph.special import may_be_large
from mixwell.model import Factor

# With fewer rows than this, a gradient's cost is in the sampler and not in the data.
FEWEST_ROWS = 48
_FEWEST_SORTED = 256


@dataclass
class Reduction:
    """A factor's `total` and `conditions`, and what was done to get them."""

    total: Node
    conditions: list[Node]
    note: str


class _Merger:
    """Rows that each stand for `counts` rows of the data. Those that only fill a run stand for none."""

    def __init__(self, rows: Rows, count: int, keys: list[Any], sortable: bool) -> None:
        merged = equal_rows(keys, count)
        self.kinds: np.ndarray
        first, self.kinds = merged or (np.arange(count), np.arange(count))
        self.notes = [f"{count} rows merged into {len(first)}"] if merged else []
        self._order, self._real = np.arange(len(first)), np.ones(len(first), bool)
        index = max(rows.groups, key=rows.groups.__getitem__, default=None)
        if index is not None and sortable and len(first) >= _FEWEST_SORTED:
            groups = rows.groups[index]
            if groups > SELECTED_LENGTH and self._sort(np.asarray(index.value)[first]):
                self.notes.append(f"rows sorted into {groups} groups")
        self.chosen = first[self._order]

    def _sort(self, groups: np.ndarray) -> bool:
        """Give each run of `RUN` rows one group, filling up with copies, unless that adds too many."""
        sizes = np.unique(groups, return_counts=True)[1]
        padded = -(-sizes // RUN) * RUN
        if padded.sum() > 1.6 * len(groups):
            return False
        within = np.arange(padded.sum()) - (padded.cumsum() - padded).repeat(padded)
        last = (sizes - 1).repeat(padded)
        places = (sizes.cumsum() - sizes).repeat(padded) + np.minimum(within, last)
        self._order, self._real = np.argsort(groups, kind="stable")[places], within <= last
        return True

    def sums(self, values: Any) -> np.ndarray:
        """For each new row, the sum over the rows that it stands for."""
        values = np.broadcast_to(values, self.kinds.shape)
        return np.bincount(self.kinds, values)[self._order] * self._real

    def deviations(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of each new row, and the sum of squares about it."""
        means = np.bincount(self.kinds, values) / np.bincount(self.kinds)
        return means[self._order], self.sums(np.square(values - means[self.kinds]))


def _trials(original: Distribution, merged: Distribution, y: np.ndarray, rows: _Merger) -> Node:
    n, ways = 1.0, constant(0.0)
    if "n" in original.params:
        n = original.n.value
        ways = mw.sum(mw.gammaln(n + 1.0) - mw.gammaln(y + 1.0) - mw.gammaln(n - y + 1.0))
    return (
        mw.sum(trials_log_mass(constant(rows.sums(y)), constant(rows.sums(n - y)), merged.p)) + ways
    )


def _poisson(_: Distribution, merged: Distribution, y: np.ndarray, rows: _Merger) -> Node:
    terms = mw.xlogy(rows.sums(y), merged.mu) - mw.weighted(rows.sums(1.0), merged.mu)
    return mw.sum(terms) - mw.sum(mw.gammaln(y + 1.0))


def _normal(_: Distribution, merged: Distribution, y: np.ndarray, rows: _Merger) -> Node:
    means, squares = rows.deviations(y)
    at_means = mw.weighted(rows.sums(1.0), merged.log_density(constant(means)))
    return mw.sum(at_means - 0.5 * squares * mw.square(1.0 / merged.sigma))


# The families whose rows merge even where their values differ: the parameters that must agree,
# and the log likelihood from sufficient statistics.
_SUFFICIENT: dict[type, tuple[tuple[str, ...], Callable[..., Node]]] = {
    Bernoulli: (("p",), _trials),
    Binomial: (("p",), _trials),
    Poisson: (("mu",), _poisson),
    Normal: (("mu", "sigma"), _normal),
}


def _has_statistics(factor: Factor) -> bool:
    """Huge counts are left to their own formulas, which don't cancel."""
    distribution, family = factor.distribution, type(factor.distribution)
    if distribution is None or factor.value.value is None or factor.value.ndim != 1:
        return False
    if family is Binomial:
        return distribution.n.value is not None and not may_be_large(distribution.n)
    return family in _SUFFICIENT and not (family is Poisson and may_be_large(factor.value))


def _merged(factor: Factor) -> Reduction | None:
    distribution: Any = factor.distribution
    if sufficient := _has_statistics(factor):
        names, from_statistics = _SUFFICIENT[type(distribution)]
        shape, expressions = factor.value.shape, [getattr(distribution, name) for name in names]
    else:
        expressions = [factor.elementwise()]
        shape = expressions[0].shape
    if not shape or shape[0] < FEWEST_ROWS:
        return None
    conditions = factor.conditions()
    by_row = [
        x for x in [*expressions, *conditions] if x.ndim == len(shape) and x.shape[0] == shape[0]
    ]
    if not (rows := Rows(by_row)).separable:
        return None
    merger = _Merger(rows, shape[0], [key.value for key in rows.keys], sortable=len(shape) == 1)
    if not merger.notes:
        return None

    selected = dict(zip(by_row, rows.selected(by_row, merger.chosen), strict=True))
    expressions, conditions = (
        [selected.get(x, x) for x in some] for some in (expressions, conditions)
    )
    if sufficient:
        merged = copy.copy(distribution)
        vars(merged).update(zip(names, expressions, strict=True))
        total = from_statistics(distribution, merged, factor.value.value, merger)
    else:
        total = mw.sum(
            mw.weighted(merger.sums(1.0).reshape(-1, *[1] * (len(shape) - 1)), expressions[0])
        )
    return Reduction(total, conditions, ", ".join(merger.notes))


def _factored(factor: Factor) -> Reduction | None:
    distribution: Any = factor.distribution
    family, y = type(distribution), factor.value.value
    if family not in (Normal, LogNormal) or y is None or y.size < FEWEST_ROWS or y.size != len(y):
        return None
    logarithmic = family is LogNormal
    y = np.log(y.ravel()) if logarithmic else y.ravel()
    if (found := qr.factored(y, distribution.mu, distribution.sigma)) is None:
        return None
    total, scale, left = found
    note = f"{len(y)} rows replaced by a QR factor with {left}"
    return Reduction(total - y.sum() if logarithmic else total, [positive.contains(scale)], note)


def reduction(factor: Factor) -> Reduction | None:
    """A cheaper way to evaluate a factor of the likelihood, if there is one."""
    return None if factor.is_prior else _factored(factor) or _merged(factor)
