"""The options that commands share, and the checks of their values."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)


def count_option(*names: str, least: int = 1, **settings: Any) -> Any:
    return click.option(*names, type=click.IntRange(least), metavar="N", **settings)


def names_option(*names: str, **settings: Any) -> Any:
    """Its value is a list, or None. Names are joined by commas, or the option is repeated."""

    def split(_context: Any, _option: Any, texts: Sequence[str]) -> list[str] | None:
        return [name.strip() for name in ",".join(texts).split(",") if name.strip()] or None

    return click.option(*names, multiple=True, callback=split, metavar="A,B", **settings)


monitor = names_option("--monitor", "var_names", help="The variables wanted; by default all.")
seed = count_option("--seed", "random_seed", least=0, help="Fixes the draws.")
cores = count_option("--cores", help="Threads; by default all.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
csv = click.option("--csv", type=OUTPUT, help="Save the summary as CSV.")
hdi_prob = click.option(
    "--hdi-prob",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    metavar="P",
    help="The interval's probability.",
)


def check_destinations(outputs: Sequence[tuple[str, Path | None]], inputs: Sequence[Path]) -> None:
    """Each option's file, before the work, which may take hours."""
    taken: dict[Path, str] = {}
    for option, path in outputs:
        if path is None:
            continue
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise ValueError(f"{option}: there is no directory {path.parent} to write in")
        if path.exists() and any(path.samefile(other) for other in inputs):
            raise ValueError(f"{option} would overwrite the input {path}")
        if (other := taken.setdefault(path.resolve(), option)) != option:
            raise ValueError(f"{other} and {option} would both write {path}")
