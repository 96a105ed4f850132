"""`mixwell summary`."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

import mixwell as pm
from mixwell.cli.output import AsJson, Monitor, names_in, plain_messages, print_summary


def summary(
    file: Annotated[Path, typer.Argument(help="A saved trace.", exists=True, dir_okay=False)],
    monitor: Monitor = None,
    hdi_prob: Annotated[float, typer.Option(help="The interval's probability.")] = 0.95,
    as_json: AsJson = False,
) -> None:
    """Print the summary of a saved trace, and the problems that its run found."""
    with plain_messages():
        trace = pm.load(file)
        print_summary(pm.summary(trace, names_in(monitor), hdi_prob), as_json)
        if problems := trace.posterior.attrs.get("problems"):
            warnings.warn(problems, pm.ConvergenceWarning, stacklevel=1)
