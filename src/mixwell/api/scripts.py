"""Runs JAGS's command scripts."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mixwell.api.bugs import Dic, from_bugs
from mixwell.api.sample import sample_arrays
from mixwell.bugs.coda import Series, scalars, write_series, write_tables
from mixwell.bugs.script import Fit, Monitor, read_script
from mixwell.errors import suggestion


def _seed_of(fit: Fit) -> int | None:
    """JAGS takes seeds among the initial values."""
    seeds = [int(own[".RNG.seed"]) % 2**32 for own in fit.inits if ".RNG.seed" in own]
    return int(np.random.SeedSequence(seeds).generate_state(1)[0]) if seeds else fit.seed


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


def _monitored(fit: Fit, seed: int | None, **options: Any) -> dict[Monitor, list[Series]]:
    """The scalars of every monitor that the script writes out."""
    seed = _seed_of(fit) if seed is None else seed
    model: Any = from_bugs(fit.model, fit.data, random_seed=seed)
    points = [model.initvals(own) for own in fit.inits]
    masks = {m: m.wanted(_shape(m, model, fit)) for _, own in fit.outputs for m in own}
    if not masks:
        return {}
    first = min(m.iterations.start for m in masks)
    thin = math.gcd(*[n for m in masks for n in (m.iterations.step, m.iterations.start - first)])
    count = (max(m.iterations[-1] for m in masks) - first) // thin + 1
    fitted = sample_arrays(
        draws=count,
        model=model,
        chains=len(points),
        thin=thin,
        initvals=points,
        var_names=list({m.name: None for m in masks if m.name in model.outputs}),
        random_seed=seed,
        **options,
    )
    if fitted.attrs["stopped_by"] == "interrupt":
        raise KeyboardInterrupt

    def draws(monitor: Monitor) -> np.ndarray:
        kept, shape = monitor.iterations, masks[monitor].shape
        if monitor.name not in model.outputs:
            return np.broadcast_to(fit.data[monitor.name], (len(points), len(kept), *shape))
        values = fitted.draws[monitor.name]
        return values[:, (kept.start - first) // thin :: kept.step // thin][:, : len(kept)]

    return {m: list(scalars(m.name, draws(m), m.iterations, mask)) for m, mask in masks.items()}


def _write(stem: str, monitored: Sequence[tuple[str, Series]], chains: int) -> list[str]:
    """Each series comes with its monitor's type."""
    lines, each = [], f"{1 if chains == 1 else f'[1-{chains}]'}.txt"
    if traces := [series for kind, series in monitored if kind == "trace"]:
        write_series(stem, traces, chains)
        lines.append(f"Wrote {stem}index.txt and {stem}chain{each}")
    if tables := [
        (x.name, x.draws.mean(1) if kind == "mean" else x.draws.var(1, ddof=1))
        for kind, x in monitored
        if kind != "trace"
    ]:
        write_tables(stem, tables, chains)
        lines.append(f"Wrote {stem}table{each}")
    return lines + [str(Dic.of(series.draws)) for series in traces if series.name == "deviance"]


def run_script(
    path: Path, seed: int | None = None, cores: int | None = None, progressbar: bool = True
) -> list[str]:
    """Write the script's CODA files. The result is lines that name them, and give any DIC."""
    lines = []
    for fit in read_script(path):
        found = _monitored(fit, seed, cores=cores, progressbar=progressbar)
        for stem, monitors in fit.outputs:
            own = [(monitor.type, series) for monitor in monitors for series in found[monitor]]
            lines += _write(stem, own, len(fit.inits))
    return lines
