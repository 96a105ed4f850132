"""The commands that take a saved trace, or a checkpoint's directory: `summary` and `report`."""

import warnings
from pathlib import Path

import click

import mixwell as pm
from mixwell.cli import options
from mixwell.cli.options import OUTPUT, check_destinations

_trace = click.argument("file", type=click.Path(exists=True, path_type=Path))


@click.command()
@_trace
@options.monitor
@options.csv
@options.hdi_prob
@options.as_json
def summary(
    file: Path, var_names: list[str] | None, csv: Path | None, hdi_prob: float, as_json: bool
) -> None:
    """Print the summary of a saved trace, and its run's warnings."""
    from mixwell.cli.tables import Table
    from mixwell.errors import ConvergenceWarning
    from mixwell.results.trace import draws_group

    check_destinations([("--csv", csv)], [file])
    trace = pm.load(file)
    Table.of_trace(trace, var_names, hdi_prob).show(as_json, csv, in_full=bool(var_names))
    if problems := draws_group(trace).attrs.get("problems"):
        warnings.warn(problems, ConvergenceWarning, stacklevel=1)


@click.command()
@_trace
@click.option("--out", "--report", "-o", type=OUTPUT, help="The page; by default FILE.html.")
@options.monitor
@options.hdi_prob
def report(file: Path, out: Path | None, var_names: list[str] | None, hdi_prob: float) -> None:
    """Write a saved trace's verdict, summary and plots as HTML."""
    from mixwell.cli.page import write_report
    from mixwell.cli.tables import Table

    out = out or file.absolute().with_suffix(".html")
    check_destinations([("--out", out)], [file])
    trace = pm.load(file)
    write_report(out, file.name, trace, Table.of_trace(trace, var_names, hdi_prob), var_names)
