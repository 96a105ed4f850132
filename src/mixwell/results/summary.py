"""The table of estimates and diagnostics."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from mixwell.errors import suggestion, suggests_keywords
from mixwell.model import Names
from mixwell.results.columns import rounded, summarise
from mixwell.results.trace import column_slabs, posterior_of, scalar_labels

_KINDS = ("all", "stats", "diagnostics")


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """A summary with only the digits that mean something."""
    rows = [
        [rounded(x, row.get("sd", math.nan), str(name)) for name, x in row.items()]
        for row in table.to_dict("records")
    ]
    return pd.DataFrame(rows, table.index, table.columns)


class Summary(pd.DataFrame):
    """It holds every digit, but prints few, and hides no column. What is made of it is plain."""

    def __repr__(self) -> str:
        return as_text(self).to_string(max_rows=pd.get_option("display.max_rows"))

    def _repr_html_(self) -> str | None:
        return as_text(self)._repr_html_()


@suggests_keywords
def summary(
    trace: Any,
    var_names: Names = None,
    hdi_prob: float = 0.95,
    round_to: int | str | None = None,
    *,
    kind: str = "all",
    group: str | None = None,
    coords: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """A row for each scalar: its mean, sd and interval, their Monte Carlo errors, ESS and R-hat.

    var_names: the variables to show. A name after `~` is left out.
    hdi_prob: the probability of the highest density interval.
    round_to: the decimals to keep; by default all.
    kind: "stats" or "diagnostics", for only those columns.
    group: a group other than the posterior.
    coords: the labels to show along each dimension.
    """
    if kind not in _KINDS:
        raise ValueError(f"summary has no kind {kind!r}. {suggestion(kind, _KINDS)}")
    posterior = posterior_of(trace, var_names, coords, group)
    columns = summarise(column_slabs(posterior), hdi_prob, kind)
    table = Summary(columns, list(scalar_labels(posterior)))
    return table if round_to in (None, "none") else table.round(round_to)
