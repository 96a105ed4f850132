"""What the right side of a random statement says: its distribution, and the meaning of its bounds."""

from math import inf

import numpy as np

import mixwell.math as mw
from mixwell.bugs import functions
from mixwell.bugs.arrays import Relation
from mixwell.bugs.distributions import DIRICHLET, distribution_of
from mixwell.bugs.evaluation import fitted
from mixwell.bugs.scope import Scope
from mixwell.bugs.stand_ins import Level
from mixwell.bugs.syntax import Expression, Statement
from mixwell.bugs.values import Value
from mixwell.distributions import Distribution
from mixwell.distributions.bounded import Flat, Uniform
from mixwell.distributions.restricted import Truncated
from mixwell.errors import ModelError
from mixwell.graph import Node, Shape


def truncated(base: Distribution, lower: Node | None, upper: Node | None) -> Distribution:
    if not isinstance(base, Flat):
        return Truncated(base, lower, upper)
    if lower is not None and upper is not None:
        return Uniform(lower, upper)
    return Level(
        base.support, (), -inf if lower is None else lower, inf if upper is None else upper
    )


class Laws(Scope):
    def law(self, relation: Relation, batch: Shape, kept: np.ndarray | None = None) -> Distribution:
        """The distribution, apart from any censoring."""
        statement = relation.statement
        call, bounds = statement.value, statement.bounds
        values = [self.value(x, relation.rows) for x in call.parts]
        if kept is not None and call.name in DIRICHLET:
            values = [Value(values[0].node[..., np.flatnonzero(kept)], 1)]
        distribution = distribution_of(call.name, values, batch)
        event = tuple(n for n in distribution.event_shape if n != 1)
        if event != relation.shape:
            what = f"draws shaped {event}" if event else "single numbers"
            raise ModelError(
                f"{call.name} gives {what}, but the left side is shaped {relation.shape}"
            )
        if bounds and event:
            raise bounds.place.error("only a distribution of single numbers can have bounds")
        if bounds and any(bounds.parts) and not self.is_censored(statement):
            distribution = truncated(distribution, *self.limits(relation, batch))
            distribution.validate()
        return distribution

    def is_censored(self, statement: Statement) -> bool:
        """With fixed parameters I(,) means T(,), as in JAGS; otherwise C(,), as in WinBUGS."""
        if statement.bounds is None or statement.bounds.name == "T":
            return False
        return statement.bounds.name == "C" or not all(map(self.is_fixed, statement.inputs()))

    def is_fixed(self, expression: Expression) -> bool:
        """Whether it depends on data alone, as far as names show."""
        pending, seen = list(expression.names), set(expression.names)
        while pending:
            for statement in self.statements.get(name := pending.pop(), ()):
                if not self.is_computed(statement):
                    if name not in self.data or np.isnan(self.array(statement.target).data).any():
                        return False
                else:
                    pending += statement.value.names - seen
                    seen |= statement.value.names
        return True

    def limits(self, relation: Relation, batch: Shape) -> list[Node | None]:
        bounds = relation.statement.bounds
        parts = bounds.parts if bounds else [None, None]
        return [x and self.value(x, relation.rows).of_rank(0).arranged(batch) for x in parts]

    def observable(self, relation: Relation) -> Value:
        """The value of a function that is written as a distribution."""
        call = relation.statement.value
        values = [self.value(x, relation.rows) for x in call.parts]
        if call.name in ("dsum", "sum"):
            return fitted(relation, functions.apply("+" if call.name == "dsum" else "sum", values))
        x = values[0].of_rank(0).node
        if call.name == "dinterval":
            return fitted(relation, Value(mw.sum(values[1].of_rank(1).node < x[..., None], -1)))
        scale = 10.0 ** values[1].of_rank(0).node
        return fitted(relation, Value(functions.rounded(x * scale) / scale))


def check_observable(call: Expression) -> None:
    if not call.parts or (call.name in ("dinterval", "dround") and len(call.parts) != 2):
        raise call.place.error(f"{call.name} can't take {len(call.parts)} argument(s)")
