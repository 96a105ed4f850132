"""`mixwell jags`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

import mixwell as pm
from mixwell.api.bugs import dic, from_bugs
from mixwell.cli.output import plain_messages
from mixwell.errors import suggestion

if TYPE_CHECKING:
    from mixwell.bugs.coda import Series
    from mixwell.bugs.script import Fit, Monitor


def _seed_of(fit: Fit) -> int | None:
    """JAGS takes seeds among the initial values."""
    seeds = [int(own[".RNG.seed"]) % 2**32 for own in fit.inits if ".RNG.seed" in own]
    return int(np.random.SeedSequence(seeds).generate_state(1)[0]) if seeds else fit.seed


def sample_fit(fit: Fit, seed: int | None = None, **options: Any) -> list[list[tuple[str, Series]]]:
    """For each of the script's outputs, every monitored scalar with its monitor's type."""
    from mixwell.bugs.coda import scalars

    seed = _seed_of(fit) if seed is None else seed
    model: Any = from_bugs(fit.model, fit.data, random_seed=seed)
    points = [model.initvals(own) for own in fit.inits]
    monitors = [monitor for _, own in fit.outputs for monitor in own]
    masks = {monitor: monitor.wanted(_shape(monitor, model, fit)) for monitor in monitors}
    if not monitors:
        return []
    first = min(m.iterations.start for m in monitors)
    thin = math.gcd(*[n for m in monitors for n in (m.iterations.step, m.iterations.start - first)])
    count = (max(m.iterations[-1] for m in monitors) - first) // thin + 1
    trace = pm.sample(
        count,
        model=model,
        chains=len(points),
        thin=thin,
        initvals=points,
        var_names=list({m.name: None for m in monitors if m.name in model.outputs}),
        random_seed=seed,
        **options,
    )
    if trace.posterior.sizes["draw"] < count:
        raise KeyboardInterrupt
    if "deviance" in trace.posterior and options.get("progressbar", True):
        line = "Mean deviance {:.2f}, penalty (half its variance) {:.2f}, DIC {:.2f}"
        typer.echo(line.format(*dic(trace)))

    def draws(monitor: Monitor) -> np.ndarray:
        kept, shape = monitor.iterations, masks[monitor].shape
        if monitor.name not in model.outputs:
            return np.broadcast_to(fit.data[monitor.name], (len(points), len(kept), *shape))
        values = trace.posterior[monitor.name].values
        return values[:, (kept.start - first) // thin :: kept.step // thin][:, : len(kept)]

    return [
        [(m.type, x) for m in own for x in scalars(m.name, draws(m), m.iterations, masks[m])]
        for _, own in fit.outputs
    ]


def _shape(monitor: Monitor, model: Any, fit: Fit) -> tuple[int, ...]:
    if (name := monitor.name) in model.defined_cells:
        return model.defined_cells[name].shape
    if name in fit.data:
        return np.shape(fit.data[name])
    if name in ("pD", "popt"):
        raise monitor.place.error(f"{name} is not computed: monitor deviance, which prints a DIC")
    raise monitor.place.error(
        f"there is no variable {name}. {suggestion(name, model.defined_cells)}"
    )


def _write(stem: str, monitored: Sequence[tuple[str, Series]], chains: int) -> None:
    from mixwell.bugs.coda import write_series

    if traces := [series for kind, series in monitored if kind == "trace"]:
        write_series(stem, traces, chains)
    tables = [
        (x.name, x.draws.mean(1) if kind == "mean" else x.draws.var(1, ddof=1))
        for kind, x in monitored
        if kind != "trace"
    ]
    for chain in range(chains if tables else 0):
        lines = [f"{name} {values[chain]:.9g}\n" for name, values in tables]
        Path(f"{stem}table{chain + 1}.txt").write_text("".join(lines))


def jags(
    script: Annotated[
        Path, typer.Argument(help="A JAGS command script.", exists=True, dir_okay=False)
    ],
    seed: Annotated[int | None, typer.Option(help="Fixes the draws.", min=0)] = None,
    cores: Annotated[int | None, typer.Option(help="Threads; all by default.", min=1)] = None,
) -> None:
    """Run a JAGS script, and write its CODA files where JAGS would."""
    from mixwell.bugs.script import read_script

    with plain_messages():
        for fit in read_script(script):
            results = sample_fit(fit, seed, cores=cores)
            for (stem, _), monitored in zip(fit.outputs, results, strict=True):
                _write(stem, monitored, len(fit.inits))
