"""The commands that take a model: `run`, `evidence` and `jags`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

import mixwell as pm
from mixwell.cli import options
from mixwell.cli.options import INPUT, OUTPUT, check_destinations, count_option, names_option

_STEPS = {
    "nuts": "NUTS",
    "gibbs": "Gibbs",
    "metropolis": "Metropolis",
    "slice": "Slice",
    "tempering": "ParallelTempering",
}


def _further_files(_context: Any, _argument: Any, paths: tuple[Path, ...]) -> tuple[Path, ...]:
    for path in paths:
        if not path.is_file():
            hint = "" if path.suffix else " Names after --monitor are joined by commas: a,b"
            raise click.UsageError(f"there is no data file '{path}'.{hint}")
    return paths


def _model_and_data(command: Any) -> Any:
    """An option takes one value, so the further files of `--data a b c` arrive as arguments."""
    formats = "One or more files: CSV, xlsx, JSON, R dump, or WinBUGS list or table."
    command = click.option("--data", type=INPUT, multiple=True, help=formats)(command)
    further = {"nargs": -1, "type": Path, "callback": _further_files, "metavar": "[--data FILE...]"}
    command = click.argument("more_data", **further)(command)  # type: ignore[arg-type]
    return click.argument("path", type=INPUT, metavar="MODEL")(command)


@click.command()
@_model_and_data
@options.monitor
@click.option(
    "--inits", "initvals", type=INPUT, multiple=True, help="Initial values; once for each chain."
)
@count_option("--draws", help="For each chain; by default 1000.")
@count_option("--tune", least=0, help="Transitions of warm-up; by default as many as it needs.")
@count_option("--chains", default=4, help="Independent chains.")
@count_option("--thin", default=1, help="Transitions for each draw.")
@options.cores
@options.seed
@click.option("--step", type=click.Choice(_STEPS), help="The kernel; by default chosen for you.")
@click.option("--target-accept", type=float, metavar="P", help="Of NUTS; by default 0.8.")
@count_option("--max-treedepth", help="Of NUTS; by default 10.")
@names_option("--disable", help="Rewrites of the model to switch off.")
@click.option("--until-ess", type=float, metavar="N", help="Go on until this ESS.")
@count_option("--max-draws", help="The cap of --until-ess, for each chain.")
@click.option("--max-seconds", type=float, metavar="S", help="Stop after this long.")
@click.option("--checkpoint", metavar="DIR", help="Save the run there. The same command resumes.")
@click.option("--device", default="cpu", metavar="NAME", help="Or gpu, or jax.")
@click.option("--explain", is_flag=True, help="First print the rewrites and the kernels.")
@click.option("--dic", is_flag=True, help="Record a BUGS model's deviance, and print the DIC.")
@click.option("--out", type=OUTPUT, help="Save the trace as netCDF.")
@click.option("--report", type=OUTPUT, help="Write an HTML page with a verdict and plots.")
@click.option("--coda", metavar="STEM", help="Write STEMindex.txt and STEMchain1.txt, ... for R.")
@options.csv
@options.hdi_prob
@options.as_json
def run(
    path: Path,
    data: tuple[Path, ...],
    more_data: tuple[Path, ...],
    var_names: list[str] | None,
    initvals: tuple[Path, ...],
    step: str | None,
    disable: list[str] | None,
    explain: bool,
    dic: bool,
    out: Path | None,
    report: Path | None,
    coda: str | None,
    csv: Path | None,
    hdi_prob: float,
    as_json: bool,
    **settings: Any,
) -> None:
    """Sample a model's posterior, and print the summary.

    MODEL is a BUGS file, or a .py file that defines model(data). For example:

    mixwell run line.bug --data line.csv --monitor alpha,beta --report line.html
    """
    from mixwell.api.sample import sample_arrays
    from mixwell.bugs.coda import write_coda
    from mixwell.cli.models import ModelFile
    from mixwell.cli.tables import Table

    chains = settings["chains"]
    outputs = [("--out", out), ("--report", report), ("--csv", csv)]
    parts = ["index", *[f"chain{n + 1}" for n in range(chains)]] if coda is not None else []
    outputs += [("--coda", Path(f"{coda}{part}.txt")) for part in parts]
    check_destinations(outputs, [path, *data, *more_data, *initvals])
    file = ModelFile(path, [*data, *more_data], settings["random_seed"])
    settings |= {
        "var_names": file.recorded(var_names, dic),
        "initvals": file.starts(initvals, chains),
    }
    click.echo(f"Sampling {path.name} with {chains} chain{'s' * (chains > 1)}.", err=True)
    kernel = getattr(pm, _STEPS[step])() if step else None
    method = {"model": file.model, "step": kernel, "disable": disable or ()}
    if explain:
        with redirect_stdout(sys.stderr):
            pm.explain(**method)
    fitted = sample_arrays(**method, **settings)

    if file.is_bugs and not (out or report or settings["checkpoint"]):
        table = Table.of_bugs_arrays(fitted.draws, hdi_prob)
    else:
        trace = fitted.trace()
        if out:
            trace.save(out)
        table = Table.of_trace(trace, None, hdi_prob)
    click.echo(
        f"Kept {table.draws:,} draws of each in {fitted.attrs['sampling_time']:.2f} s.", err=True
    )
    if coda is not None:
        write_coda(coda, fitted.draws, fitted.attrs["tuning_steps"] + 1, fitted.attrs["thin"])
    table.show(as_json, csv, in_full=bool(var_names))
    if report:
        from mixwell.cli.page import write_report

        write_report(report, path.name, trace, table)
    if fitted.attrs["stopped_by"] == "interrupt":
        raise KeyboardInterrupt


@click.command()
@_model_and_data
@click.option(
    "--method",
    default="auto",
    metavar="NAME",
    help="Or smc, ais, stepping_stone, bridge, chib or harmonic.",
)
@count_option("--draws", default=1000, help="In each of four replicates.")
@options.cores
@options.seed
@options.as_json
def evidence(
    path: Path, data: tuple[Path, ...], more_data: tuple[Path, ...], as_json: bool, **settings: Any
) -> None:
    """Estimate a model's log marginal likelihood."""
    from mixwell.cli.models import ModelFile

    file = ModelFile(path, [*data, *more_data], settings["random_seed"])
    found = pm.evidence(model=file.model, **settings)
    numbers = {"log_evidence": found.value, "error": found.error}
    click.echo(json.dumps(numbers) if as_json else f"Log evidence {found}")


@click.command()
@click.argument("script", type=INPUT)
@options.cores
@options.seed
def jags(script: Path, cores: int | None, random_seed: int | None) -> None:
    """Run a JAGS script, and write its CODA files where JAGS would."""
    from mixwell.api.scripts import run_script

    for line in run_script(script, random_seed, cores):
        click.echo(line)
