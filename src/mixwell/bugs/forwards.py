"""Statements that are run forwards: those of a data block, and those of a model without its data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.bugs.arrays import Relation
from mixwell.bugs.distributions import OBSERVABLE
from mixwell.bugs.laws import Laws, check_observable
from mixwell.bugs.model import BugsModel, name_in_trace, random_leaf
from mixwell.bugs.random_nodes import ModelBlock
from mixwell.bugs.source import BugsError
from mixwell.bugs.syntax import Call, Expression, Statement
from mixwell.bugs.values import Value, numbers
from mixwell.distributions import Distribution
from mixwell.distributions.bounded import Flat
from mixwell.graph import Node
from mixwell.graph.interpret import Batch


class _Forwards(Laws):
    """Random cells are computed like the rest, so a series is taken one step at a time."""

    may_scan = False

    def __init__(self, *block: Any) -> None:
        super().__init__(*block)
        # A whole array may hold steps that are yet to come.
        self.reread.clear()

    def drawn(self, relation: Relation, law: Distribution) -> Node:
        """Shaped like the relation's cells."""
        raise NotImplementedError

    def is_computed(self, statement: Statement) -> bool:
        return True

    def computed(self, relation: Relation, rows: np.ndarray) -> Value:
        if not relation.statement.is_random:
            return super().computed(relation, rows)
        # Every reader must get the same draws.
        return super().computed(relation, np.arange(relation.rows.count)).take(rows)

    def right_side(self, relation: Relation) -> Value:
        if not relation.statement.is_random:
            return super().right_side(relation)
        with (call := relation.statement.value).place.blamed():
            if call.name in OBSERVABLE:
                check_observable(call)
                return self.observable(relation)
            law = self.law(relation, (relation.rows.count,))
            return Value(self.drawn(relation, law), len(relation.shape))


class DataBlock(_Forwards):
    """All its results are constants."""

    def __init__(self, *block: Any, rng: np.random.Generator) -> None:
        self.rng = rng
        super().__init__(*block)

    def drawn(self, relation: Relation, law: Distribution) -> Node:
        given = self.arrays[relation.name].data[relation.cells]
        draws = law.sample(self.rng, Batch(1), given.shape)[..., 0]
        return numbers(np.where(np.isnan(given), draws, given))


class _PriorBlock(_Forwards):
    def drawn(self, relation: Relation, law: Distribution) -> Node:
        shape = (relation.rows.count, *law.event_shape)
        return random_leaf(name_in_trace(relation.name), law, shape).reshape(relation.cells.shape)


class Prior:
    """Makes the model in which no random node is observed. Inference has the data as constants."""

    def __init__(self, block: ModelBlock, arrays: Mapping[str, Node]) -> None:
        self.declarations: Sequence[Expression] = list(block.declarations.values())
        self.data = {n: x.data.reshape(x.shape) for n, x in block.arrays.items() if n in block.data}
        self.observed = {}
        for name in self.data.keys() & arrays.keys():
            array = block.arrays[name]
            if not np.isnan(seen := array.observed()).all():
                self.observed[name] = seen
            self.data[name] = np.where(np.isnan(seen), self.data[name], np.nan)
        # A multinomial's total is often computed from its own counts.
        statements = [s for group in block.statements.values() for s in group]
        counts = [s.value for s in statements if s.value.calls("dmulti", "dmultinom")]
        names = {name for call in counts for name in call.parts[-1].names} - self.data.keys()
        totals = {n: x.value for n, x in arrays.items() if n in names and x.value is not None}
        self.data |= totals
        self.statements = [
            (s, block.is_censored(s)) for s in statements if s.target.name not in totals
        ]

    def _uncensored(self, statement: Statement, is_censored: bool) -> Statement:
        if (bounds := statement.bounds) is None or not any(bounds.parts):
            return statement
        if not is_censored:
            return replace(statement, bounds=Call(bounds.place, "T", bounds.parts))
        if bounds.name == "I" and statement.target.name not in self.data:
            raise bounds.place.error(
                "with unknown parameters or bounds, I(,) reweights its parents. "
                "Use pm.sample on the model without its data, or write T(,)"
            )
        return replace(statement, bounds=None)

    def __call__(self) -> BugsModel:
        try:
            statements = [self._uncensored(*pair) for pair in self.statements]
            block = _PriorBlock(statements, self.declarations, self.data)
            arrays = block.whole_arrays()
        except BugsError as error:
            raise BugsError(f"The prior can't be drawn forwards. In {error}") from None
        model = BugsModel()
        for name, node in arrays.items():
            if name in self.observed:
                model.add_data(name_in_trace(name), self.observed[name], node, node, Flat())
            model.add_array(block.arrays[name], node)
        return model
