"""Finds the faults in data that would otherwise pass in silence, or fail far from their cause."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from mixwell.errors import ModelError, at_position, first_position
from mixwell.graph import Node, ancestors, constant, evaluate_batch, placeholders
from mixwell.graph.arrays import Kind


def _is_constant(node: Node) -> bool:
    return node.value is not None


def _shuffled(a: pd.Index, b: pd.Index) -> bool:
    return len(a) == len(b) and not a.equals(b) and a.isin(b).all() and b.isin(a).all()


class RowLabels:
    """The labels of the pandas tables that a model's constants came from."""

    def __init__(self) -> None:
        # Tables with equal numbers share one constant, which then has several labellings.
        self._of: dict[Node, list[pd.Index]] = defaultdict(list)
        self._distinct: list[pd.Index] = []
        self._any_shuffled = False

    def note(self, array: np.ndarray, kind: Kind, labels: pd.Index) -> None:
        self._of[constant(array, kind)].append(labels)
        if not any(labels.equals(known) for known in self._distinct):
            self._any_shuffled |= any(_shuffled(labels, known) for known in self._distinct)
            self._distinct.append(labels)

    def check(self, nodes: Sequence[Node]) -> None:
        """Raise if the expressions pair, by position, rows that pandas would pair otherwise."""
        if not self._any_shuffled:
            return
        tables = [self._of[n] for n in ancestors(nodes, stop=_is_constant) if n in self._of]
        for first, second in combinations(tables, 2):
            if all(_shuffled(a, b) for a in first for b in second):
                a, b = first[0], second[0]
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
