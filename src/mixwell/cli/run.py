"""`mixwell run`."""

import os
from pathlib import Path
from typing import Annotated

import typer

import mixwell as pm
from mixwell.cli.data import read_data
from mixwell.cli.models import read_model
from mixwell.cli.output import AsJson, Monitor, names_in, plain_messages, print_summary

# What a shell expects of a command that Ctrl-C has ended.
INTERRUPTED = 130


def _check_destination(out: Path, inputs: list[Path]) -> None:
    """Before sampling, which may take hours."""
    if not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise ValueError(f"--out: there is no directory {out.parent} to write in")
    if out.exists() and any(out.samefile(path) for path in inputs):
        raise ValueError(f"--out would overwrite the input {out}")


def run(
    model: Annotated[
        Path,
        typer.Argument(help="A Python file that defines model(data).", exists=True, dir_okay=False),
    ],
    data: Annotated[
        list[Path] | None,
        typer.Option(help="A JSON file of data. Repeat it for more.", exists=True, dir_okay=False),
    ] = None,
    monitor: Monitor = None,
    draws: Annotated[
        int | None, typer.Option(help="For each chain; 1000 by default.", min=1)
    ] = None,
    tune: Annotated[int | None, typer.Option(help="Transitions of warm-up.", min=0)] = None,
    chains: Annotated[int, typer.Option(min=1)] = 4,
    cores: Annotated[int | None, typer.Option(help="Threads; all by default.", min=1)] = None,
    thin: Annotated[int, typer.Option(help="Transitions for each draw.", min=1)] = 1,
    seed: Annotated[int | None, typer.Option(help="Fixes the draws.", min=0)] = None,
    target_accept: Annotated[float | None, typer.Option(help="Of NUTS; 0.8 by default.")] = None,
    until_ess: Annotated[float | None, typer.Option(help="Go on until this ESS.")] = None,
    max_seconds: Annotated[float | None, typer.Option(help="Stop after this long.")] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="A directory to save the run in. The same command resumes.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A netCDF file for the trace.", dir_okay=False)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Sample a model's posterior, and print the summary."""
    with plain_messages():
        if out:
            _check_destination(out, [model, *(data or [])])
        trace = pm.sample(
            draws,
            model=read_model(model, read_data(data or [])),
            var_names=names_in(monitor),
            tune=tune,
            chains=chains,
            cores=cores,
            thin=thin,
            random_seed=seed,
            target_accept=target_accept,
            until_ess=until_ess,
            max_seconds=max_seconds,
            checkpoint=checkpoint,
        )
        if out:
            trace.save(out)
        print_summary(pm.summary(trace), as_json)
    if trace.posterior.attrs.get("stopped_by") == "interrupt":
        raise typer.Exit(INTERRUPTED)
