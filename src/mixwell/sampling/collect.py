"""From a finished run to a `Trace`, and to what is wrong with it."""

import json
import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from mixwell.backends import Port
from mixwell.graph import Node
from mixwell.graph.node import current_lengths
from mixwell.model import Model, Unknown
from mixwell.results import series
from mixwell.results.checks import bfmi, find_problems
from mixwell.sampling.ondisk import BLOCK_BYTES, DeferredRows, DiskRows, column_blocks, variable
from mixwell.sampling.plan import Plan
from mixwell.sampling.runner import Run

if TYPE_CHECKING:
    from mixwell.results.trace import Trace

# By name, an array's first column in some rows, its shape and its type.
Places = Mapping[str, tuple[int, tuple[int, ...], Any]]


def places_of_draws(outputs: Mapping[str, Node]) -> Places:
    placed = zip(outputs, Port.packed(list(outputs.values())), strict=True)
    return {name: (at, node.shape, node.dtype) for name, (node, at) in placed}


def places_of_statistics(plan: Plan) -> Places:
    return {name: (column, (), kind) for name, (column, kind) in plan.statistics().items()}


def arrays_in(rows: Any, places: Places) -> dict[str, Any]:
    """Floats are views of the rows, so nothing large is copied."""
    return {name: variable(rows, *place) for name, place in places.items()}


def draws_of(run: Run) -> dict[str, Any]:
    return arrays_in(run.rows, places_of_draws(run.plan.outputs))


def statistics_of(run: Run, hurried: bool) -> dict[str, Any]:
    rows = run.statistics
    if hurried and isinstance(rows, np.ndarray) and rows.nbytes > BLOCK_BYTES:
        # Converting millions of them to their own types takes a second.
        rows = DeferredRows(rows)
    return arrays_in(rows, places_of_statistics(run.plan))


def labeller(outputs: Mapping[str, Node], model: Model) -> Callable[[int], str]:
    """Gives the name of a column of the rows that hold these outputs, such as 'theta[2]'."""

    def label(column: int) -> str:
        name, position = next(
            (name, np.unravel_index(column - at, shape))
            for name, (at, shape, _) in places_of_draws(outputs).items()
            if column < at + math.prod(shape)
        )
        dims = model.dims.get(name, [""] * len(position))
        labels = [
            np.asarray(model.coords[d])[i] if d in model.coords else i
            for d, i in zip(dims, position, strict=True)
        ]
        return f"'{name}[{', '.join(map(str, labels))}]'" if labels else repr(name)

    return label


def _worst_part(rows: DiskRows, statistics: DiskRows) -> tuple[np.ndarray, ...]:
    """What can be checked in memory: the columns that mix worst, and their latest draws."""
    chains, length, _ = rows.shape
    ess = np.concatenate([series.mixing(block).ess for block in column_blocks(rows)])
    latest = slice(max(0, length - BLOCK_BYTES // (64 * chains)), None)
    count = max(8, BLOCK_BYTES // (8 * chains * length))
    columns = np.sort(np.argsort(ess)[:count])
    return columns, rows.read(draws=latest, columns=columns), statistics.read(draws=latest)


def can_move(unknown: Unknown) -> bool:
    """Not if it is empty, or its constraint leaves one value, as for a simplex of one element."""
    return bool(math.prod(unknown.full_transform()[0].free_shape(unknown.node.shape)))


def problems_of(run: Run, model: Model) -> list[str]:
    plan, rows, statistics = run.plan, run.rows, run.statistics
    columns = np.arange(rows.shape[2])
    if isinstance(rows, DiskRows):
        columns, rows, statistics = _worst_part(rows, statistics)
    places, label = places_of_draws(plan.outputs), labeller(plan.outputs, model)
    must_move = np.zeros(run.rows.shape[2], bool)
    for unknown in plan.joint.unknowns:
        if unknown.name in places and not unknown.is_discrete and can_move(unknown):
            must_move[places[unknown.name][0]] = True
    variables = {
        name: (at, shape, np.dtype(kind).kind != "f") for name, (at, shape, kind) in places.items()
    }
    return find_problems(
        rows,
        arrays_in(statistics, places_of_statistics(plan)),
        lambda i: label(int(columns[i])),
        set(np.flatnonzero(must_move[columns]).tolist()),
        variables if len(columns) == run.rows.shape[2] else None,
    )


def provenance(model: Model) -> dict[str, str]:
    """Attributes of a posterior. Prediction tells by them what was left out of it."""
    sizes = {unknown.name: math.prod(current_lengths(unknown.node)) for unknown in model.unknowns}
    return {
        "inference_library": "mixwell",
        "language": model.language,
        "unknowns": json.dumps(sizes),
    }


def sampled_groups(
    draws: Mapping[str, Any],
    statistics: dict[str, Any],
    dims: Mapping[str, Any],
    coords: Mapping[str, Any],
    attrs: Mapping[str, Any],
) -> dict[str, Any]:
    """A trace's `posterior` and `sample_stats`, from arrays shaped (chain, draw, …)."""
    # Here and below, xarray is imported late: a command that only prints need not wait for it.
    from mixwell.results.trace import group

    shape = next(iter({**draws, **statistics}.values())).shape[:2]
    statistics = {"diverging": np.zeros(shape, bool)} | statistics
    energy = statistics.get("energy")
    about = {"e_bfmi": bfmi(energy)} if isinstance(energy, np.ndarray) and shape[1] > 1 else {}
    return {
        "posterior": group(draws, dims, coords, attrs=attrs),
        "sample_stats": group(statistics, {}, {}, attrs=about),
    }


def assemble(
    model: Model, draws: Mapping[str, Any], statistics: dict[str, Any], **attrs: Any
) -> "Trace":
    """A trace of arrays shaped (chain, draw, …), with the model's data beside them."""
    from mixwell.results.trace import Trace
    from mixwell.sampling.posterior import data_groups

    groups = sampled_groups(draws, statistics, model.dims, model.coords, attrs | provenance(model))
    return Trace.of_groups(groups | data_groups(model))
