"""`mixwell summary`."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

import mixwell as pm
from mixwell.cli.output import (
    AsJson,
    Csv,
    HdiProb,
    Monitor,
    check_destinations,
    dic_line,
    names_in,
    plain_messages,
)
from mixwell.cli.tables import labelled_draws, print_summary, summary_of, write_csv
from mixwell.results.trace import draws_group


def summary(
    file: Annotated[Path, typer.Argument(help="A saved trace.", exists=True, dir_okay=False)],
    monitor: Monitor = None,
    hdi_prob: HdiProb = 0.95,
    csv: Csv = None,
    as_json: AsJson = False,
) -> None:
    """Print the summary of a saved trace, and the problems that its run found."""
    with plain_messages():
        check_destinations([("--csv", csv)], [file])
        trace = pm.load(file)
        table = summary_of(labelled_draws(trace, names_in(monitor)), hdi_prob)
        if csv:
            write_csv(table, csv)
        print_summary(table, as_json)
        if line := dic_line(trace):
            typer.echo(line, err=True)
        if problems := draws_group(trace).attrs.get("problems"):
            warnings.warn(problems, pm.ConvergenceWarning, stacklevel=1)
