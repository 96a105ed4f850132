"""The `mixwell` command."""

import typer

from mixwell.cli.demo import demo
from mixwell.cli.jags import jags
from mixwell.cli.report import report
from mixwell.cli.run import run
from mixwell.cli.summary import summary

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (run, jags, summary, report, demo):
    app.command()(command)


@app.callback()
def main() -> None:
    """Bayesian inference by Monte Carlo."""
