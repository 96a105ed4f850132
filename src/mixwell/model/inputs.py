"""Finds the faults in data that would otherwise pass in silence, or fail far from their cause."""

from __future__ import annotations

import traceback
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from mixwell.errors import ModelError, at_position, blaming, first_position
from mixwell.graph import Node, ancestors, constant, evaluate_batch, placeholders
from mixwell.graph.arrays import Kind
from mixwell.graph.node import DATA

if TYPE_CHECKING:
    import pandas as pd


def _is_constant(node: Node) -> bool:
    return node.value is not None


def today(values: Node) -> np.ndarray:
    """The present value of data, in float64."""
    return values.value if values.value is not None else evaluate_batch([values], {}, 1)[0][0]


def new_contents(leaf: Node, value: Any) -> Node:
    """`value` as a constant that can take the place of the leaf's data."""
    if leaf.op is not DATA:
        raise TypeError(f"{leaf!r} is not a pm.Data or pm.shared variable, so it can't be set")
    with blaming(str(leaf.name)):
        old, new = leaf.attrs[0].contents, constant(value)
        if new.ndim != old.ndim:
            raise ModelError(f"it was shaped {old.lengths}, and can't become {new.lengths}")
    return new


def explain_foreign_operator(error: BaseException) -> None:
    """Some containers fail on `table * variable`, where they should hand it over to the variable."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("polars", "xarray", "scipy.sparse", "numpy.ma")):
            if isinstance(frame.f_locals.get("other"), Node):
                error.add_note(
                    "This container can't stand to the left of a model variable: "
                    "wrap it in pm.math.as_tensor(...)."
                )
            return


class _Labelling:
    """A table's row labels, and as `members` a hash of them that ignores their order."""

    def __init__(self, labels: pd.Index) -> None:
        from pandas.util import hash_pandas_object

        self.labels, self._hashes = labels, hash_pandas_object(labels).to_numpy()
        self.members = int(self._hashes.sum())

    def shuffles(self, other: _Labelling) -> bool:
        return self.members == other.members and not np.array_equal(self._hashes, other._hashes)


class RowLabels:
    """The labels of the pandas tables that a model's constants came from."""

    def __init__(self) -> None:
        # Tables with equal numbers share one constant, which then has several labellings.
        self._of: dict[Node, list[_Labelling]] = defaultdict(list)
        self._first_with: dict[int, _Labelling] = {}
        self._latest: _Labelling | None = None
        self._any_shuffled = False

    def note(self, array: np.ndarray, kind: Kind, labels: pd.Index) -> None:
        if self._latest is None or not labels.equals(self._latest.labels):
            new = self._latest = _Labelling(labels)
            self._any_shuffled |= new.shuffles(self._first_with.setdefault(new.members, new))
        self._of[constant(array, kind)].append(self._latest)

    def check(self, nodes: Sequence[Node]) -> None:
        """Raise if the expressions pair, by position, rows that pandas would pair otherwise."""
        if not self._any_shuffled:
            return
        tables = [self._of[n] for n in ancestors(nodes, stop=_is_constant) if n in self._of]
        for first, second in combinations(tables, 2):
            if all(a.shuffles(b) for a in first for b in second):
                a, b = first[0].labels, second[0].labels
                row = int(np.argmax(a.to_numpy() != b.to_numpy()))
                raise ModelError(
                    "two pandas Series or DataFrames have the same index labels in another order "
                    f"(row {row} is {a.tolist()[row]!r} in one and {b.tolist()[row]!r} in the "
                    "other), and a model pairs rows by position. Align them with "
                    ".reindex(other.index), or pass .to_numpy() if the positions are right"
                )


def refuse_missing(nodes: Sequence[Node], complete: set[Node]) -> None:
    """Raise if a missing value in some array reaches these expressions.

    `complete` remembers the expressions without any, so that a model is searched only once.
    """
    searched = ancestors(nodes, stop=lambda node: node in complete or _is_constant(node))
    holes = {
        node: node.value
        for node in searched
        if node.value is not None and node.ndim and node not in complete
        if np.isnan(node.value).any()
    }
    if not holes:
        complete.update(searched)
        return
    # The model may step around them, with `where` or an index. So try it with and without.
    leaves = {
        leaf: np.full(leaf.lengths, 0.5 if leaf.kind == "float" else 0.0)
        for leaf in placeholders(nodes)
    }

    def undefined(kept: Node | None) -> int:
        filled = {x: np.nan_to_num(holes[x], nan=1.0) for x in holes if x is not kept}
        point = {node: value[None] for node, value in (leaves | filled).items()}
        return sum(int(np.isnan(x).sum()) for x in evaluate_batch(nodes, point, 1))

    try:
        culprits = [array for array in holes if undefined(array) > undefined(None)]
    except ModelError:
        return  # The trial point is no valid index. The sampler's start will name the row.
    if culprits:
        position = first_position(np.isnan(holes[culprits[0]]))
        raise ModelError(
            f"a predictor shaped {culprits[0].lengths} has a missing value (NaN)"
            f"{at_position(position)}. Drop those rows, or have them imputed by making the "
            'predictor an observed variable: x = pm.Normal("x", mu, sigma, observed=x_data)'
        )
