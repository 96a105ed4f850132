"""`mixwell jags`."""

from pathlib import Path
from typing import Annotated

import typer

from mixwell.cli.output import plain_messages


def jags(
    script: Annotated[
        Path, typer.Argument(help="A JAGS command script.", exists=True, dir_okay=False)
    ],
    seed: Annotated[int | None, typer.Option(help="Fixes the draws.", min=0)] = None,
    cores: Annotated[int | None, typer.Option(help="Threads; all by default.", min=1)] = None,
) -> None:
    """Run a JAGS script, and write its CODA files where JAGS would."""
    from mixwell.api.scripts import run_script

    with plain_messages():
        for line in run_script(script, seed, cores):
            typer.echo(line)
