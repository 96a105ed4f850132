"""`mixwell run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import mixwell as pm
from mixwell.cli.models import read_bugs, read_python, recorded_names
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
from mixwell.cli.page import write_report
from mixwell.cli.tables import labelled_draws, print_summary, summary_of, write_csv

# What a shell expects of a command that Ctrl-C has ended.
INTERRUPTED = 130


def _starts(files: list[Path], chains: int, model: Any, is_bugs: bool) -> Any:
    from mixwell.datafiles import entries_of

    if len(files) not in (0, 1, chains):
        raise ValueError(f"--inits: give one file, or one for each of the {chains} chains")
    points = [{entry.name: entry.read(False) for entry in entries_of(file)} for file in files]
    points = [model.initvals(point) if is_bugs else point for point in points]
    return points[0] if len(points) == 1 else points or None


def run(
    model: Annotated[
        Path,
        typer.Argument(
            help="A BUGS file, or a .py file that defines model(data).", exists=True, dir_okay=False
        ),
    ],
    more_data: Annotated[
        list[Path] | None, typer.Argument(hidden=True, metavar="FILE", exists=True, dir_okay=False)
    ] = None,
    data: Annotated[
        list[Path] | None,
        typer.Option(
            help="One or more files: CSV, xlsx, JSON, R dump, or WinBUGS list or table.",
            metavar="FILE",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
    inits: Annotated[
        list[Path] | None,
        typer.Option(
            help="A file of initial values. Repeat it for each chain.",
            metavar="FILE",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
    monitor: Monitor = None,
    draws: Annotated[
        int | None, typer.Option(help="For each chain; 1000 by default.", min=1)
    ] = None,
    tune: Annotated[int | None, typer.Option(help="Transitions of warm-up.", min=0)] = None,
    chains: Annotated[int, typer.Option(help="Independent chains.", min=1)] = 4,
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
    report: Annotated[
        Path | None, typer.Option(help="An HTML file for a verdict and plots.", dir_okay=False)
    ] = None,
    coda: Annotated[
        str | None,
        typer.Option(help="Write STEMindex.txt and STEMchain1.txt, … for R.", metavar="STEM"),
    ] = None,
    csv: Csv = None,
    dic: Annotated[bool, typer.Option("--dic", help="Record a BUGS model's deviance.")] = False,
    hdi_prob: HdiProb = 0.95,
    as_json: AsJson = False,
) -> None:
    """Sample a model's posterior, and print the summary.

    For example: mixwell run line.bug --data line.csv --monitor alpha,beta --report line.html
    """
    from mixwell.bugs.coda import write_coda
    from mixwell.datafiles import entries_of
    from mixwell.datafiles.entries import NamedData

    with plain_messages():
        files, names = [*(data or []), *(more_data or [])], names_in(monitor)
        outputs = [("--out", out), ("--report", report), ("--csv", csv)]
        parts = ["index", *[f"chain{n + 1}" for n in range(chains)]] if coda is not None else []
        outputs += [("--coda", Path(f"{coda}{part}.txt")) for part in parts]
        check_destinations(outputs, [model, *files, *(inits or [])])
        if is_bugs := model.suffix.lower() != ".py":
            built = read_bugs(model, files, seed)
            names = list(dict.fromkeys(recorded_names(built, names) + ["deviance"] * dic))
        elif dic:
            raise ValueError("--dic is for BUGS models")
        else:
            built = read_python(model, NamedData(entries_of(files)))
        typer.echo(f"Sampling {model.name} with {chains} chain{'s' * (chains > 1)}.", err=True)
        trace = pm.sample(
            draws,
            model=built,
            var_names=names,
            initvals=_starts(inits or [], chains, built, is_bugs),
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
        about, kept = trace.posterior.attrs, trace.posterior.sizes["draw"]
        typer.echo(f"Kept {kept:,} draws of each in {about['sampling_time']:.2f} s.", err=True)
        if is_bugs:
            about["language"] = "BUGS"
        if out:
            trace.save(out)
        if coda is not None:
            write_coda(coda, trace.posterior.data_vars, about.get("tuning_steps", 0) + 1, thin)
        scalars = labelled_draws(trace, None)
        table = summary_of(scalars, hdi_prob)
        if csv:
            write_csv(table, csv)
        if report:
            write_report(report, model.name, trace, scalars, table)
        print_summary(table, as_json)
        if line := dic_line(trace):
            typer.echo(line, err=True)
    if about.get("stopped_by") == "interrupt":
        raise typer.Exit(INTERRUPTED)
