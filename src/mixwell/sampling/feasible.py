"""Starting values for discrete unknowns where draws from the prior contradict the data.

A hundred counts that must each exceed an observation will never do so all at once by chance, but
each can be searched for on its own.
"""

from collections.abc import Collection, Mapping

import numpy as np

import mixwell.math as mw
from mixwell.analysis.blanket import split
from mixwell.analysis.dependence import NOTHING, Dependence, unpacked
from mixwell.analysis.marginalisation import terms_as_written
from mixwell.analysis.summation import finite_limits
from mixwell.errors import IndexRangeError
from mixwell.graph import Node, evaluate
from mixwell.model import Joint

# Each try reaches this much further than the last, and the last about a billion.
_GROWTH, _TRIES = 1.07, 300


def feasible_counts(
    joint: Joint, point: Mapping[Node, np.ndarray], fixed: Collection[str], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Values near the point's at which no term that reads them is impossible, if any are found."""
    movable = [u for u in joint.unknowns if u.is_discrete and u.node.size and u.name not in fixed]
    if not movable:
        return {}
    leaves = [unknown.node for unknown in movable]
    dependence, failures, readers = Dependence(*leaves), [], []
    for term in split(terms_as_written(joint.all_factors()), dependence):
        if (reads := dependence(term.value)) and term.value.size:
            read = reads.elements.value if reads.is_fixed else reads.possible
            failures.append(~mw.isfinite(term.log()))
            readers.append(np.broadcast_to(read, (*term.value.shape, read.shape[-1])))  # type: ignore[arg-type, union-attr]

    def faults(values: np.ndarray) -> np.ndarray:
        """How many impossible terms read each element."""
        try:
            failed = evaluate(failures, {**point, **unpacked(values, leaves)})
        except IndexRangeError:
            return np.full(values.size, np.inf)
        blamed = np.concatenate([[], *[r[f].ravel() for r, f in zip(readers, failed, strict=True)]])
        return np.bincount(blamed[blamed != NOTHING].astype(int), minlength=values.size)

    # With every site occupied and every animal alive, any sighting is possible.
    highest = {leaf: high for leaf, (_, high) in finite_limits(joint.unknowns).items()}
    starts = [np.concatenate([at[x] for x in leaves], None) for at in (point, {**point, **highest})]
    values = min(map(np.nan_to_num, starts), key=lambda start: faults(start).sum())
    for attempt in range(_TRIES):
        if not (before := faults(values)).any():
            found = unpacked(values, leaves)
            return {unknown.name: found[unknown.node] for unknown in movable}
        # Every other step is of one, which is all that a label has room for.
        reach = _GROWTH**attempt * rng.random(values.size) if attempt % 2 else 1
        steps = np.ceil(reach) * rng.choice([-1, 1], values.size) * (before > 0)
        values = np.where(faults(values + steps) < before, values + steps, values)
    return {}
