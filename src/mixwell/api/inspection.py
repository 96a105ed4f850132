"""Views of a model that need no sampling: its curvature and its diagram."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mixwell.errors import ModelError, suggestion, suggests_keywords
from mixwell.model import Model, Names, current_model, names_of

# The step of a difference, in conditional standard deviations. Its error is the fourth power.
_STEP = 1e-3


def _column(slope: Callable[[np.ndarray], np.ndarray], x: np.ndarray, i: int) -> np.ndarray | None:
    """The derivative of the gradient along one coordinate, with a step fitted to the curvature."""
    step, best = 1e-6 * (abs(x[i]) or 1.0), None
    ceiling = np.inf
    for _ in range(40):
        # A power of two makes the shifted points exact.
        step = max(2.0 ** np.floor(np.log2(step)), 4 * np.spacing(abs(x[i])))
        a, b, c, d = (slope(x + k * step * (np.arange(x.size) == i)) for k in (-2, -1, 1, 2))
        column = (8 * (c - b) - (d - a)) / (12 * step)
        if not np.isfinite(column).all():
            # The edge of the support is near, and the density may change fast on the way there.
            step = ceiling = step / 256
            continue
        best = column
        wanted = min(_STEP / np.sqrt(abs(column[i])) if column[i] else 1e3 * step, ceiling, 1e100)
        if step / 4 < wanted < step * 8 or wanted < np.spacing(abs(x[i])):
            break
        step = wanted
    return best


@suggests_keywords
def find_hessian(
    point: Mapping[Any, Any],
    vars: Names = None,
    model: Model | None = None,
    negate_output: bool = True,
) -> np.ndarray:
    """Minus the second derivatives of the joint log density at `point`, in the variables' own units.

    At the mode, its inverse is the covariance of the Laplace approximation. The rows follow `vars`,
    by default every continuous unknown, each flattened. They are differences of the exact gradient.
    Without `negate_output` they keep their own sign.
    """
    density = current_model(model).density()
    known = [unknown.name for unknown in density.continuous]
    names = known if vars is None else names_of(vars)
    for name in names:
        if name not in known:
            raise ModelError(f"{name!r} is not a continuous unknown. {suggestion(name, known)}")
    if density(point)[0] == -np.inf:
        raise ModelError("the model's density is zero at this point")
    values = density.joint.checked_point(point)
    owners = [name for name in names for _ in range(values[name].size)]
    ends = np.cumsum([values[name].size for name in names])

    def slope(x: np.ndarray) -> np.ndarray:
        parts = zip(names, np.split(x, ends), strict=False)
        logp, slopes = density(values | {n: part.reshape(values[n].shape) for n, part in parts})
        flat = np.concatenate([slopes[name].ravel() for name in names])
        return flat if logp > -np.inf else np.full_like(flat, np.nan)

    x = np.concatenate([values[name].ravel() for name in names])
    hessian = np.empty((x.size, x.size))
    for i, name in enumerate(owners):
        if (column := _column(slope, x, i)) is None:
            raise ModelError(
                f"{name!r} has no second derivative here: it is on the edge of its support, "
                "or its elements are tied together, as a simplex's are"
            )
        hessian[i] = column
    return (hessian + hessian.T) * (-0.5 if negate_output else 0.5)


@suggests_keywords
def model_to_graphviz(
    model: Model | None = None,
    *,
    var_names: Names = None,
    save: str | os.PathLike[str] | None = None,
    figsize: tuple[float, float] | None = None,
    dpi: int | None = None,
    graph_attr: Mapping[str, Any] | None = None,
) -> Any:
    """The model as a `graphviz.Digraph`, which a notebook shows as a diagram.

    var_names: show only these variables and their ancestors.
    save: a file to write it to, in the format of its suffix, at most `figsize` inches at `dpi`.
    graph_attr: further attributes for Graphviz, whose program `dot` is needed to show or save it.
    """
    graph = current_model(model).to_graphviz(var_names=var_names, graph_attr=graph_attr)
    if save is not None:
        page = graph.copy()
        page.attr(dpi=dpi and str(dpi), size=figsize and f"{figsize[0]},{figsize[1]}")
        Path(save).write_bytes(page.pipe(format=Path(save).suffix[1:] or "png"))
    return graph
