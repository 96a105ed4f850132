"""From a finished run to a `Trace`, and to what is wrong with it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mixwell.model import Joint, Model
from mixwell.results import Trace, series
from mixwell.results.checks import bfmi, find_problems
from mixwell.results.trace import group
from mixwell.sampling.ondisk import BLOCK_BYTES, DeferredRows, DiskRows, column_blocks, variable
from mixwell.sampling.plan import Plan
from mixwell.sampling.posterior import data_groups
from mixwell.sampling.runner import Run


def _statistics(plan: Plan, rows: Any) -> dict[str, Any]:
    columns = plan.statistics().items()
    return {name: variable(rows, column, (), kind) for name, (column, kind) in columns}


def labeller(plan: Plan, model: Model) -> Callable[[int], str]:
    """Gives the name of a column of the rows, such as 'theta[2]'."""
    placed = list(zip(plan.outputs, plan.row, strict=True))

    def label(column: int) -> str:
        name, (node, offset) = next(
            p for p in reversed(placed) if p[1][1] <= column and p[1][0].size
        )
        position = np.unravel_index(column - offset, node.shape)
        dims = model.dims.get(name, [""] * node.ndim)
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


def problems_of(run: Run, model: Model) -> list[str]:
    plan, rows, statistics = run.plan, run.rows, run.statistics
    columns = np.arange(rows.shape[2])
    if isinstance(rows, DiskRows):
        columns, rows, statistics = _worst_part(rows, statistics)
    placed = dict(zip(plan.outputs, plan.row, strict=True))
    must_move = np.zeros(run.rows.shape[2] + 1, bool)
    for unknown in plan.joint.unknowns:
        if unknown.name in placed and unknown.node.size and not unknown.is_discrete:
            must_move[placed[unknown.name][1]] = True
    variables = {name: (at, x.shape, x.kind != "float") for name, (x, at) in placed.items()}
    label = labeller(plan, model)
    return find_problems(
        rows,
        _statistics(plan, statistics),
        lambda i: label(int(columns[i])),
        set(np.flatnonzero(must_move[columns]).tolist()),
        variables if len(columns) == run.rows.shape[2] else None,
    )


def assemble(
    model: Model, joint: Joint, draws: Mapping[str, Any], statistics: dict[str, Any], **attrs: Any
) -> Trace:
    """A trace of arrays shaped (chain, draw, …), with the model's data beside them."""
    shape = next(iter({**draws, **statistics}.values())).shape[:2]
    statistics = {"diverging": np.zeros(shape, bool)} | statistics
    energy = statistics.get("energy")
    about = {"e_bfmi": bfmi(energy)} if isinstance(energy, np.ndarray) and shape[1] > 1 else {}
    attrs["inference_library"] = "mixwell"
    if unrecorded := [unknown.name for unknown in model.unknowns if unknown.name not in draws]:
        attrs["unrecorded"] = "/".join(unrecorded)
    groups = {
        "posterior": group(draws, model.dims, model.coords, attrs=attrs),
        "sample_stats": group(statistics, {}, {}, attrs=about),
    }
    return Trace.of_groups(groups | data_groups(model))


def trace_of(run: Run, model: Model, hurried: bool = False, **attrs: Any) -> Trace:
    """The posterior's arrays are views of the run's rows, so nothing large is copied."""
    plan = run.plan
    draws = {
        name: variable(run.rows, offset, node.shape, node.dtype)
        for name, (node, offset) in zip(plan.outputs, plan.row, strict=True)
    }
    attrs["tuning_steps"] = max(chain.tuned for chain in run.chains)
    statistics = run.statistics
    if hurried and isinstance(statistics, np.ndarray) and statistics.nbytes > BLOCK_BYTES:
        # Converting millions of them to their own types takes a second.
        statistics = DeferredRows(statistics)
    return assemble(model, plan.joint, draws, _statistics(plan, statistics), **attrs)
