"""`mixwell demo`."""

from pathlib import Path

import click

import mixwell as pm
from mixwell.cli.options import OUTPUT, check_destinations, count_option


@click.command()
@click.option("--out", type=OUTPUT, default="mixwell-demo.png", help="Where to save the plots.")
@count_option("--seed", least=0, default=1, help="Fixes the data and the draws.")
def demo(out: Path, seed: int) -> None:
    """Fit a line to simulated data, and save the plots."""
    import matplotlib.pyplot as plt
    import numpy as np

    check_destinations([("--out", out)], [])
    rng = np.random.default_rng(seed)
    x = rng.normal(size=100)
    y = 1.0 + 2.5 * x + 0.8 * rng.normal(size=100)
    with pm.Model():
        intercept = pm.Normal("intercept", mu=0, sigma=10)
        slope = pm.Normal("slope", mu=0, sigma=10)
        noise = pm.HalfNormal("noise", sigma=5)
        pm.Normal("y", mu=intercept + slope * x, sigma=noise, observed=y)
        trace = pm.sample(random_seed=rng)

    click.echo("100 points were simulated with intercept 1, slope 2.5 and noise 0.8.\n")
    click.echo(repr(pm.summary(trace)))
    plt.switch_backend("agg")
    pm.traceplot(trace)
    plt.savefig(out, dpi=110)
    click.echo(f"\nThe plots are in {out}.")
