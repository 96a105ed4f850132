"""A trace's summary, as the commands print and save it."""

import csv
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
import xarray as xr

import mixwell as pm
from mixwell.results.trace import SAMPLE_DIMS, posterior_of, scalars_of

_FORMATS = {"ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}"}
# A spreadsheet would run a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@")


def labelled_draws(trace: Any, names: list[str] | None) -> list[tuple[str, np.ndarray]]:
    """Each scalar's draws. Those of a BUGS model are labelled as in BUGS, and have no holes."""
    posterior = posterior_of(trace, names)
    scalars = scalars_of(posterior)
    if posterior.attrs.get("language") != "BUGS":
        return scalars
    return [(label.replace(", ", ","), x) for label, x in scalars if not np.isnan(x).all()]


def summary_of(scalars: list[tuple[str, np.ndarray]], hdi_prob: float = 0.95) -> pd.DataFrame:
    if not scalars:
        raise ValueError("there is nothing to summarise: the variables have no elements")
    draws = np.moveaxis(np.array([x for _, x in scalars], float), 0, 2)
    table = pm.summary(xr.DataArray(draws, dims=(*SAMPLE_DIMS, "scalar")), hdi_prob=hdi_prob)
    return table.set_axis([label for label, _ in scalars])


def _rounded(value: float, sd: float, column: str) -> str:
    """To the place of the standard deviation's third digit, whatever the scale."""
    if math.isnan(value):
        return "-"
    if column in _FORMATS:
        return _FORMATS[column].format(value)
    if column.startswith("mcse"):
        return f"{value:.2g}"
    ratio = abs(value) / sd if sd > 0 else math.nan
    if not 0 < ratio < math.inf:
        return f"{value:.6g}"
    digits = 3 + math.floor(math.log10(ratio) + 0.5)
    # No exponent where the whole number is as short.
    digits = max(digits, len(f"{abs(value):.0f}") if 1 <= abs(value) < 1e7 else 2)
    return f"{value:#.{min(max(digits, 2), 15)}g}".rstrip(".")


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    rows = [
        [_rounded(x, row["sd"], str(name)) for name, x in row.items()]
        for row in table.to_dict("records")
    ]
    return pd.DataFrame(rows, table.index, table.columns)


def print_summary(table: pd.DataFrame, as_json: bool) -> None:
    if as_json:
        # JSON has no NaN.
        rows = {
            label: {name: x if math.isfinite(x) else None for name, x in row.items()}
            for label, row in zip(table.index, table.to_dict("records"), strict=True)
        }
        typer.echo(json.dumps(rows, indent=2))
    else:
        typer.echo(as_text(table).to_string())


def write_csv(table: pd.DataFrame, path: Path) -> None:
    labels = ["'" * x.lstrip().startswith(_FORMULA_STARTS) + x for x in table.index]
    # With quotes, no part of a name becomes a cell of its own, whatever the reader's delimiter.
    table.set_axis(labels).to_csv(
        path, index_label="name", quoting=csv.QUOTE_NONNUMERIC, encoding="utf-8-sig"
    )
