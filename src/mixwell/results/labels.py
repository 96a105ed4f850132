"""The labels of a mixture mean different things in different draws. These see through that."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.results import series
from mixwell.results.columns import as_columns

Draws = Mapping[str, np.ndarray]
# The end-of-run check looks for no more components than this.
_MOST_COMPONENTS = 30
# Permutations are found from at most this many labels, or values for each component.
_MOST_USED = 400
# The R-hat up to which chains agree.
_AGREEING = 1.01


def shares_together(labels: np.ndarray) -> np.ndarray:
    """For each pair of columns, the share of the rows in which they are equal."""
    together = np.zeros((labels.shape[1], labels.shape[1]))
    for block in np.array_split(labels, 1 + len(labels) // 4096):
        for label in np.unique(block):
            members = block == label
            members = members[members.any(1)].astype(np.float32)
            together += members.T @ members
    return together / len(labels)


def _best_assignments(scores: np.ndarray) -> np.ndarray:
    """For each draw, the old label for each new one that maximises Σ scores[draw, new, old]."""
    k = scores.shape[1]
    if k <= 4:
        orders = np.array(list(itertools.permutations(range(k))))
        return orders[scores[:, np.arange(k), orders].sum(-1).argmax(1)]
    from scipy.optimize import linear_sum_assignment

    return np.array([linear_sum_assignment(matrix, maximize=True)[1] for matrix in scores])


def _aligned(features: np.ndarray) -> np.ndarray:
    """The orders that bring features shaped (draw, component, …) closest to their own mean.

    For indicators of labels this is the iterated ECR method (Rodríguez and Walker 2014).
    """
    count, k = features.shape[:2]
    features = features.reshape(count, k, -1)
    pivot, orders = features[-1], None
    for _ in range(20):
        previous, orders = orders, _best_assignments(pivot @ features.mT)
        if np.array_equal(previous, orders):  # type: ignore[arg-type]
            break
        pivot = features[np.arange(count)[:, None], orders].mean(0)
    assert orders is not None
    return orders


def _permuted(values: np.ndarray, orders: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """`values` has the draws on axis 0, which `axes` doesn't count."""
    for axis in axes:
        moved = np.moveaxis(values, axis + 1, 1)[np.arange(len(values))[:, None], orders]
        values = np.moveaxis(moved, 1, axis + 1)
    return values


def _renamed(labels: np.ndarray, orders: np.ndarray) -> np.ndarray:
    flat = labels.reshape(len(labels), -1).astype(np.intp, copy=False)
    return np.take_along_axis(orders.argsort(1).astype(labels.dtype), flat, 1).reshape(labels.shape)


def _spread(values: np.ndarray) -> float:
    """How far draws lie from their median. Heavy tails, as of an empty component, count little."""
    return float(np.abs(values - np.median(values, 0)).mean())


def _some(values: np.ndarray, axis: int = 0) -> np.ndarray:
    return values[
        (slice(None),) * axis + (slice(None, None, 1 + values.shape[axis] // _MOST_USED),)
    ]


@dataclass
class Relabelling:
    """An order of the components for each draw, the axes that it permutes and the labels it renames."""

    orders: np.ndarray
    axes: dict[str, tuple[int, ...]]
    labels: list[str]

    def applied(self, name: str, draws: np.ndarray) -> np.ndarray:
        """To a variable's draws, shaped (chain, draw, …)."""
        values = _pooled(draws)
        if name in self.labels:
            return _renamed(values, self.orders).reshape(draws.shape)
        return _permuted(values, self.orders, self.axes.get(name, ())).reshape(draws.shape)


def _pooled(draws: np.ndarray) -> np.ndarray:
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


def _could_be_labels(values: np.ndarray, k: int) -> bool:
    return values.dtype.kind in "iub" and values.size > 0 and values.min() >= 0 and values.max() < k


def _following(draws: Draws, orders: np.ndarray, whole: Sequence[str]) -> Relabelling:
    """Permute whatever that makes steadier. Variables named in `whole` may hold labels."""
    found, k, some = Relabelling(orders, {}, []), orders.shape[1], _some(orders)
    for name, array in draws.items():
        values = _some(_pooled(array))
        if not values.size:
            continue
        if name in whole and _could_be_labels(array.astype(int, copy=False), k):
            labels = _some(values.reshape(len(values), -1), 1).astype(int)
            renamed = _renamed(labels, some)
            if (renamed == renamed[::-1]).mean() > (labels == labels[::-1]).mean():
                found.labels.append(name)
                continue
        fitting = [axis for axis, n in enumerate(values.shape[1:]) if n == k]
        options = [c for n in range(len(fitting) + 1) for c in itertools.combinations(fitting, n)]
        if fitting and (
            axes := min(options, key=lambda c: _spread(_permuted(values.astype(float), some, c)))
        ):
            found.axes[name] = axes
    return found


def matching_orders(labels: np.ndarray, k: int) -> np.ndarray:
    """For each draw, the old label of each new one that makes the draws alike. The largest is first."""
    some = _some(labels.reshape(len(labels), -1), 1)
    members = some[:, None, :] == np.arange(k)[:, None]
    orders = _aligned(members.astype(np.float32))
    sizes = np.take_along_axis(members.sum(2), orders, 1).sum(0)
    return orders[:, np.argsort(-sizes, kind="stable")]


def _orders_from_values(values: np.ndarray, axis: int) -> np.ndarray:
    features = np.moveaxis(values, axis + 1, 1)
    features = _some(features.reshape(*features.shape[:2], -1), 2)
    spread = features.std((0, 1))
    return _aligned(np.nan_to_num((features - features.mean((0, 1))) / np.where(spread, spread, 1)))


def _candidates(draws: Draws, whole: Sequence[str]) -> Iterator[Relabelling]:
    """One for each array that might tell the components apart, the most unsteady arrays first."""
    values = {name: x for name, x in draws.items() if name not in whole and x.ndim > 2 and x.size}
    found = []
    for name in sorted(values, key=lambda name: -_worst_rhat({name: values[name]}, None))[:3]:
        for axis, n in enumerate(values[name].shape[2:]):
            if 2 <= n <= _MOST_COMPONENTS and np.isfinite(values[name]).all():
                found.append(functools.partial(_orders_from_values, _pooled(values[name]), axis))
    lengths = sorted({n for x in values.values() for n in x.shape[2:] if n <= _MOST_COMPONENTS})
    for name in whole:
        labels = _pooled(draws[name])
        if labels.ndim > 1 and labels.size and labels.min() >= 0:
            fitting = [
                k
                for k in lengths or [int(labels.max()) + 1]
                if labels.max() < k <= _MOST_COMPONENTS
            ]
            found += [functools.partial(matching_orders, labels, k) for k in fitting[:1]]
    for find in found:
        if ((orders := find()) != orders[0]).any():
            yield _following(draws, orders, whole)


def _worst_rhat(draws: Draws, found: Relabelling | None) -> float:
    arrays = [found.applied(name, x) if found else x for name, x in draws.items()]
    rhats = [series.mixing(_some(as_columns(x), 2)).rhat for x in arrays]
    return max((float(np.nan_to_num(r, nan=1.0).max(initial=1.0)) for r in rhats), default=1.0)


def _whole_numbers(draws: Draws) -> list[str]:
    return [name for name, x in draws.items() if x.dtype.kind in "iub" and x.size]


def _judged(draws: Draws, whole: Sequence[str]) -> Draws:
    return {name: x for name, x in draws.items() if name not in whole} or draws


def label_switching(draws: Draws, whole: Sequence[str] | None = None) -> Relabelling | None:
    """A renumbering of components under which chains that disagree come to agree, if there is one.

    `draws` are shaped (chain, draw, …). `whole` names those of whole numbers, if no dtype says so.
    """
    whole = _whole_numbers(draws) if whole is None else whole
    judged = _judged(draws, whole)
    if (before := _worst_rhat(judged, None)) <= _AGREEING:
        return None
    enough = min(_AGREEING + 0.04, 1 + (before - 1) / 3)
    return next((x for x in _candidates(draws, whole) if _worst_rhat(judged, x) < enough), None)


def relabelling(draws: Draws, by: str | None, axes: Mapping[str, tuple[int, ...]]) -> Relabelling:
    """The one that steadies the variable `by`, or else the labels, or else whatever does best.

    `axes` are known to run over components. Those of other variables are found.
    """
    whole = _whole_numbers(draws)
    if by is None:
        lengths = {n for name, x in draws.items() if name not in whole for n in x.shape[2:]}
        arrays = [name for name in whole if draws[name].ndim > 2 and draws[name].min() >= 0]
        by = next((name for name in arrays if axes or draws[name].max() + 1 in lengths), None)
    found = _relabelling_by(by, draws, whole, axes) if by else _any_relabelling(draws, whole)
    for name, own in axes.items():
        if any(draws[name].shape[2:][a : a + 1] != found.orders.shape[1:] for a in own):
            raise ValueError(f"{name!r} has no axes {own} with {found.orders.shape[1]} components")
    found.axes |= axes
    _sort_components(found, draws)
    return found


def _relabelling_by(
    name: str, draws: Draws, whole: Sequence[str], named: Mapping[str, Sequence[int]]
) -> Relabelling:
    values = _pooled(draws[name])
    if values.ndim < 2 or (name in whole and values.min() < 0):
        raise ValueError(f"{name!r} holds neither labels from 0 up nor a value for each component")
    if name not in whole:
        axis = named.get(name, [0])[0]
        found = _following(draws, _orders_from_values(values, axis), whole)
        found.axes.setdefault(name, (axis,))
        return found
    # The last components may be empty in every draw.
    used = int(values.max()) + 1
    lengths = [n for other, axes in named.items() for n in draws[other].shape[2 + axes[0] :][:1]]
    lengths = lengths or [n for o, x in draws.items() if o not in whole for n in x.shape[2:]]
    k = min((n for n in lengths if used <= n != values.shape[1]), default=used)
    found = _following(draws, matching_orders(values, k), whole)
    found.labels = list({*found.labels, name})
    return found


def _any_relabelling(draws: Draws, whole: Sequence[str]) -> Relabelling:
    """The one under which the chains agree best."""
    unchanged = Relabelling(np.zeros((len(_pooled(next(iter(draws.values())))), 1), int), {}, [])
    judged = _judged(draws, whole)
    return min([*_candidates(draws, whole)] or [unchanged], key=lambda x: _worst_rhat(judged, x))


def _sort_components(found: Relabelling, draws: Draws) -> None:
    """Give them an order that doesn't depend on which draw was the pivot."""
    for name in draws:
        if name in found.axes:
            medians = np.median(found.applied(name, draws[name]), (0, 1))
            firsts = np.moveaxis(medians, found.axes[name][0], 0).reshape(found.orders.shape[1], -1)
            found.orders = found.orders[:, firsts[:, 0].argsort(kind="stable")]
            return
