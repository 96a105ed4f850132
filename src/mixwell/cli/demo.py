"""`mixwell demo`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import mixwell as pm


def demo(
    out: Annotated[Path, typer.Option(help="Where to save the plots.", dir_okay=False)] = Path(
        "mixwell-demo.png"
    ),
    seed: Annotated[int, typer.Option(help="Fixes the data and the draws.", min=0)] = 1,
) -> None:
    """Fit a straight line to simulated data: print the summary, and save the plots."""
    import matplotlib.pyplot as plt

    rng = np.random.default_rng(seed)
    x = rng.normal(size=100)
    y = 1.0 + 2.5 * x + 0.8 * rng.normal(size=100)
    with pm.Model():
        intercept = pm.Normal("intercept", mu=0, sigma=10)
        slope = pm.Normal("slope", mu=0, sigma=10)
        noise = pm.HalfNormal("noise", sigma=5)
        pm.Normal("y", mu=intercept + slope * x, sigma=noise, observed=y)
        trace = pm.sample(random_seed=rng)

    typer.echo("100 points were simulated with intercept 1, slope 2.5 and noise 0.8.\n")
    typer.echo(pm.summary(trace).round(3).round({"ess_bulk": 0, "ess_tail": 0}).to_string())
    plt.switch_backend("agg")
    pm.traceplot(trace)
    try:
        plt.savefig(out, dpi=110)
    except (OSError, ValueError) as error:
        raise typer.BadParameter(str(error), param_hint="--out") from error
    typer.echo(f"\nThe plots are in {out}.")
