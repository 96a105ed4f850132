"""From a finished run to a `Trace`, and to what is wrong with it."""

from typing import Any

import numpy as np

from mixwell.graph.node import DATA
from mixwell.model import Model
from mixwell.results import Trace
from mixwell.results.checks import bfmi, find_problems
from mixwell.results.trace import group
from mixwell.sampling.runner import Run


def _statistics(run: Run) -> dict[str, np.ndarray]:
    columns = run.plan.statistics().items()
    return {name: run.statistics[:, :, column].astype(kind) for name, (column, kind) in columns}


def problems_of(run: Run, model: Model) -> list[str]:
    placed = list(zip(run.plan.outputs, run.plan.row, strict=True))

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

    continuous = {u.name for u in run.plan.joint.unknowns if not u.is_discrete}
    must_move = {offset for name, (_, offset) in placed if name in continuous}
    return find_problems(run.rows, _statistics(run), label, must_move)


def trace_of(run: Run, model: Model, **attrs: Any) -> Trace:
    """The posterior's arrays are views of the run's rows, so nothing large is copied."""
    plan, shape = run.plan, run.rows.shape[:2]
    draws = {
        name: run.rows[:, :, offset : offset + node.size]
        .reshape(shape + node.shape)
        .astype(node.dtype, copy=False)
        for name, (node, offset) in zip(plan.outputs, plan.row, strict=True)
    }
    statistics = _statistics(run)
    statistics.setdefault("diverging", np.zeros(shape, bool))
    attrs |= {
        "inference_library": "mixwell",
        "tuning_steps": max(chain.tuned for chain in run.chains),
    }
    energy = (
        {"e_bfmi": bfmi(statistics["energy"])} if "energy" in statistics and shape[1] > 1 else {}
    )
    groups = {
        "posterior": group(draws, model.dims, model.coords, attrs=attrs),
        "sample_stats": group(statistics, {}, {}, attrs=energy),
    }
    data = {
        name: node.attrs[0].contents for name, node in model.named_vars.items() if node.op is DATA
    }
    for title, nodes in (("observed_data", plan.joint.observed), ("constant_data", data)):
        if nodes:
            arrays = {name: np.asarray(node.value, node.dtype) for name, node in nodes.items()}
            groups[title] = group(arrays, model.dims, model.coords, sampled=False)
    return Trace(children={title: Trace(dataset) for title, dataset in groups.items()})
