"""Which entries a BUGS model means by its names.

BUGS tells `N` from `n`, and any random variable becomes observed once data has its name. So a
header in another letter case is matched only where the model leaves no doubt.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell.bugs.source import Source
from mixwell.bugs.syntax import Program, Reference, parse
from mixwell.datafiles.entries import Entry, best_match, folded
from mixwell.errors import ModelError, blaming
from mixwell.graph.arrays import float_array


class _Names:
    def __init__(self, program: Program) -> None:
        self.statements = statements = [*program.data, *program.model]
        expressions = list(program.declarations)
        for s in statements:
            expressions += [s.target, *s.inputs(), *[loop.over for loop in s.loops]]
        references = [x for e in expressions for x in e.walk() if isinstance(x, Reference)]
        self.indexed = {x.name for x in references if x.parts}
        counters = {loop.counter for s in statements for loop in s.loops} - self.indexed
        self.all = {x.name for x in references}
        self.random = {s.target.name for s in program.model if s.is_random}
        computed = {s.target.name for s in statements} - self.random
        self.may_be_data = self.all - counters - computed
        # The data block makes the observations.
        self.simulates = any(s.target.name in self.random for s in program.data)
        self.needed = self.may_be_data - self.random

    def ancestors(self, names: set[str]) -> set[str]:
        found: set[str] = set()
        while names:
            own = [s for s in self.statements if s.target.name in names]
            names = {n for s in own for x in s.inputs() for n in x.names - {s.target.name}} - found
            found |= names
        return found


def _candidates(name: str, names: _Names, entries: Sequence[Entry]) -> list[Entry]:
    twins = {other for other in names.all - {name} if folded(other) == folded(name)}

    def may_mean(entry: Entry) -> bool:
        if (entry.rows or 0) > 1 and name not in names.indexed:
            # Beside `n[i]`, a column `N` is not the scalar N; nor is `Sigma` the unknown sigma.
            if twins & names.indexed & names.may_be_data:
                return False
            if name in names.random and entry.name != name:
                return False
        is_taken = entry.name in twins and (entry.rows is None or entry.name in names.indexed)
        return entry.name == name or (entry.resembles(name) and not is_taken)

    return list(filter(may_mean, entries))


def _value(name: str, entry: Entry, names: _Names) -> Any:
    value = entry.read(name in names.may_be_data)
    if entry.rows and name not in names.indexed and isinstance(value, np.ndarray):
        # A table holds a single number at the top of a column.
        return value[0] if value.dtype.kind == "f" and np.isnan(value[1:]).all() else value
    return value


def _refuse_doubtful(chosen: dict[str, Entry], names: _Names) -> None:
    for name in sorted(names.random & set(chosen)):
        entry = chosen[name]
        if entry.name != name and name in names.ancestors(names.random & set(chosen) - {name}):
            raise ModelError(
                f"{entry.origin} has {entry.name!r}, and the model has a random {name} that other "
                f"data depends on. Rename it {name!r} if it observes {name}, or else something unlike it"
            )
    taken: dict[Entry, str] = {}
    for name, entry in chosen.items():
        if (other := taken.setdefault(entry, name)) != name:
            raise ModelError(
                f"{entry.name!r} in {entry.origin} could be the model's {other} or its {name}: "
                "spell it as the model does"
            )


def _row_counts(chosen: dict[str, Entry], names: _Names) -> dict[str, int]:
    """For `for (i in 1:N)` over a table's columns, where nothing else gives N."""
    found: dict[str, set[int]] = {}
    lacking = names.needed - names.indexed - set(chosen)
    lengths = {name: x.rows for name, x in chosen.items() if x.rows and not x.spare}
    for s in names.statements:
        used = [x for side in (s.target, *s.inputs()) for x in side.walk()]
        for loop in (loop for loop in s.loops if loop.over.calls(":")):
            first, last = loop.over.parts
            if first.name == "1" and isinstance(last, Reference) and last.name in lacking:
                found.setdefault(last.name, set()).update(
                    lengths[x.name]
                    for x in used
                    if isinstance(x, Reference) and x.name in lengths
                    if [index and index.name for index in x.parts] == [loop.counter]
                )
    return {name: min(counts) for name, counts in found.items() if len(counts) == 1}


def _is_missing(name: str, value: Any) -> bool:
    with blaming(name):
        return bool(np.isnan(float_array(value)[0]).all())


def data_for(source: Source, entries: Sequence[Entry]) -> dict[str, Any]:
    """The values that the model names, and the rest as None, for suggestions."""
    by_fold: dict[str, list[Entry]] = {}
    for entry in entries:
        by_fold.setdefault(folded(entry.name), []).append(entry)
    if all(entry.exact for entry in entries):
        matches = [best_match(entry.name, by_fold[folded(entry.name)]) for entry in entries]
        return {entry.name: entry.read(True) for entry in matches if entry}
    names, chosen = _Names(parse(source)), {}
    for name in sorted(names.all):
        alike = by_fold.get(folded(name), [])
        if name in names.may_be_data:
            alike = _candidates(name, names, alike)
        else:
            alike = [entry for entry in alike if entry.name == name and not entry.spare]
        if match := best_match(name, alike):
            chosen[name] = match
    _refuse_doubtful(chosen, names)
    unused = [e.name for e in entries if not e.spare and e not in chosen.values()]
    values = {name: _value(name, entry, names) for name, entry in chosen.items()}
    for name, count in _row_counts(chosen, names).items():
        values[name] = count
        warnings.warn(f"The data has no {name}, so it is the table's {count} rows.", stacklevel=4)
    # Where some data is unused, building the model gives a warning that names it.
    may_be_blind = names.random and not (unused or names.simulates) and any(e.rows for e in entries)
    if may_be_blind and all(_is_missing(x, values[x]) for x in names.random & set(chosen)):
        warnings.warn(
            "The table has no values for any random variable, so the posterior is the prior.",
            stacklevel=4,
        )
    return {name: None for name in unused if name not in names.all} | values
