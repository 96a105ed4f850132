"""`mixwell report`."""

from pathlib import Path
from typing import Annotated

import typer

import mixwell as pm
from mixwell.cli.output import HdiProb, Monitor, check_destinations, names_in, plain_messages
from mixwell.cli.page import write_report
from mixwell.cli.tables import labelled_draws, summary_of


def report(
    file: Annotated[Path, typer.Argument(help="A saved trace.", exists=True, dir_okay=False)],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "--report", "-o", help="The page; FILE.html by default.", dir_okay=False
        ),
    ] = None,
    monitor: Monitor = None,
    hdi_prob: HdiProb = 0.95,
) -> None:
    """Write one HTML page about a saved trace: a verdict on convergence, the summary and plots."""
    with plain_messages():
        out = out or file.with_suffix(".html")
        check_destinations([("--out", out)], [file])
        trace = pm.load(file)
        scalars = labelled_draws(trace, names_in(monitor))
        write_report(out, file.name, trace, scalars, summary_of(scalars, hdi_prob))
