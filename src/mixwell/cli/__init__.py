"""The `mixwell` command."""

import typer

from mixwell.cli.demo import demo

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo)


@app.callback()
def main() -> None:
    """Bayesian inference by Monte Carlo."""
