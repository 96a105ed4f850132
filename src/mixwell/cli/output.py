"""What the commands share: how they print a summary, and how they fail."""

import json
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import pandas as pd
import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
Monitor = Annotated[
    list[str] | None,
    typer.Option(help="The variables wanted, as in a,b. By default, all.", metavar="NAMES"),
]


def names_in(lists: list[str] | None) -> list[str] | None:
    names = [name.strip() for text in lists or () for name in text.split(",") if name.strip()]
    return names or None


def print_summary(table: pd.DataFrame, as_json: bool) -> None:
    if as_json:
        # JSON has no NaN.
        rows = {
            label: {name: x if math.isfinite(x) else None for name, x in row.items()}
            for label, row in zip(table.index, table.to_dict("records"), strict=True)
        }
        typer.echo(json.dumps(rows, indent=2))
    else:
        formats = {"ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}"}
        shown = table.astype(object)
        for row, (_, values) in enumerate(table.iterrows()):
            shown.iloc[row] = [
                formats[name].format(x) if name in formats else _rounded(x, values["sd"], name)
                for name, x in values.items()
            ]
        typer.echo(shown.to_string())


def _rounded(value: float, sd: float, column: Any) -> str:
    """To the place of the standard deviation's third digit, whatever the scale."""
    if column.startswith("mcse"):
        return f"{value:.2g}"
    ratio = abs(value) / sd if sd > 0 else math.nan
    digits = 3 + math.floor(math.log10(ratio) + 0.5) if 0 < ratio < math.inf else 6
    return f"{value:#.{min(max(digits, 2), 15)}g}".rstrip(".")


@contextmanager
def plain_messages() -> Iterator[None]:
    """Warnings, and errors in the user's input, go to stderr as sentences with no traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: typer.echo(f"Warning: {message}", err=True)  # type: ignore[assignment]
        try:
            yield
        except (ValueError, TypeError, OSError, ImportError) as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(1) from None
