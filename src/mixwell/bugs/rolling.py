"""Statements that differ only in their numbers, as one loop. A program may have written thousands."""

from collections.abc import Hashable, Sequence

import numpy as np

from mixwell.bugs.syntax import Call, Expression, Loop, Number, Reference, Statement

_FEWEST = 8
# No name in a program starts with an underscore.
_COUNTER = "_statement"


def _form(expression: Expression | None) -> Hashable:
    if expression is None or isinstance(expression, Number):
        return expression and "a number"
    return isinstance(expression, Call), expression.name, *map(_form, expression.parts)


def _common(alike: Sequence[Expression], tables: dict[str, np.ndarray]) -> Expression:
    """The first, with each number in which they differ read from a new one of the `tables`."""
    first, place = alike[0], alike[0].place
    if not isinstance(first, Number):
        columns = zip(*[x.parts for x in alike], strict=True)
        return type(first)(place, first.name, [x[0] and _common(x, tables) for x in columns])
    if np.all((values := np.array([x.name for x in alike], float)) == values[0]):
        return first
    tables[name := f"_numbers{len(tables)}"] = values
    return Reference(place, name, [Reference(place, _COUNTER)])


def rolled_up(statements: Sequence[Statement]) -> tuple[list[Statement], dict[str, np.ndarray]]:
    """Statements with the same meaning, and the further data that they read."""
    groups: dict[Hashable, list[Statement]] = {}
    for s in statements:
        key = s.loops, s.is_random, *map(_form, (s.target, s.value, s.bounds))
        groups.setdefault(key, []).append(s)
    rolled: list[Statement] = []
    tables: dict[str, np.ndarray] = {}
    for group in groups.values():
        if len(group) < _FEWEST:
            rolled += group
            continue
        first, place = group[0], group[0].target.place
        loop = Loop(
            _COUNTER, Call(place, ":", [Number(place, "1"), Number(place, str(len(group)))])
        )
        target = _common([s.target for s in group], tables)
        value = _common([s.value for s in group], tables)
        bounds = first.bounds and _common([s.bounds for s in group if s.bounds], tables)
        rolled.append(Statement(target, value, first.is_random, bounds, (*first.loops, loop)))
    return rolled, tables
