"""The `mixwell` command. Each of its commands imports what it needs only once it runs."""

import click

from mixwell import __version__
from mixwell.cli.demo import demo
from mixwell.cli.fits import evidence, jags, run
from mixwell.cli.messages import PlainSpeaking
from mixwell.cli.saved import report, summary


@click.group(
    cls=PlainSpeaking,
    commands=[run, jags, evidence, summary, report, demo],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__)
def app() -> None:
    """Bayesian inference by Monte Carlo."""
