"""The table of estimates and diagnostics."""

import math
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from mixwell.errors import suggestion, suggests_keywords
from mixwell.model import Names, names_of
from mixwell.results.columns import rounded, summarise
from mixwell.results.trace import column_slabs, posterior_of, scalar_labels

_KINDS = ("all", "stats", "diagnostics")
_MOST_COLUMNS = 20


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """A summary with only the digits that mean something."""
    rows = [
        [rounded(x, row.get("sd", math.nan), str(name)) for name, x in row.items()]
        for row in table.to_dict("records")
    ]
    return Table(rows, table.index, table.columns)


class Table(pd.DataFrame):
    """It prints the columns that pandas would hide in a narrow terminal."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def __repr__(self) -> str:
        return self.to_string(max_rows=pd.get_option("display.max_rows"), max_cols=_MOST_COLUMNS)


class Summary(Table):
    """It holds every digit, but prints few. What is made of it prints them all."""

    def __repr__(self) -> str:
        return repr(as_text(self))

    def _repr_html_(self) -> str | None:
        return as_text(self)._repr_html_()


def _matching(patterns: list[str], how: str, posterior: xr.Dataset) -> list[str]:
    """The names that the patterns stand for, with a pattern's `~` in front of each of its own."""
    if how not in ("like", "regex"):
        raise ValueError(f"filter_vars must be 'like' or 'regex', got {how!r}")
    names = []
    for pattern in patterns:
        sign, text = ("~", pattern[1:]) if pattern.startswith("~") else ("", pattern)
        search = re.compile(re.escape(text) if how == "like" else text).search
        names += [f"{sign}{x}" for x in posterior.data_vars if search(str(x))] or [pattern]
    return names


@suggests_keywords
def summary(
    trace: Any,
    var_names: Names = None,
    hdi_prob: float = 0.95,
    round_to: int | str | None = None,
    *,
    ci_prob: float | None = None,
    filter_vars: str | None = None,
    kind: str = "all",
    group: str | None = None,
    coords: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """A row for each scalar: its mean, sd and interval, their Monte Carlo errors, ESS and R-hat.

    var_names: the variables to show. A name after `~` is left out.
    filter_vars: "like" or "regex", to match `var_names` as parts of names, or as patterns.
    hdi_prob, or ci_prob: the probability of the highest density interval.
    round_to: the decimals to keep; by default all.
    kind: "stats" or "diagnostics", for only those columns.
    group: a group other than the posterior.
    coords: the labels to show along each dimension.
    """
    if kind not in _KINDS:
        raise ValueError(f"summary has no kind {kind!r}. {suggestion(kind, _KINDS)}")
    if filter_vars is not None and var_names is not None:
        var_names = _matching(names_of(var_names), filter_vars, posterior_of(trace, title=group))
    posterior = posterior_of(trace, var_names, coords, group)
    columns = summarise(column_slabs(posterior), ci_prob or hdi_prob, kind)
    table = Summary(columns, list(scalar_labels(posterior)))
    return table if round_to in (None, "none") else table.round(round_to)
