"""`pm.coclustering` and `pm.relabel`, which see through the numbering of a mixture's components."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from mixwell.errors import suggestion, suggests_keywords
from mixwell.graph import Node
from mixwell.results.labels import relabelling, shares_together
from mixwell.results.trace import Trace, posterior_of
from mixwell.sampling.steps.base import Variables, names_of

# What the end-of-run check says of label switching, which `relabel` puts right.
_FINDING = re.compile(r"Label switching: .*? in the model\. ?|With the labels aligned: ")


@suggests_keywords
def coclustering(trace: Trace, var_name: Node | str = "z") -> np.ndarray:
    """The n × n matrix of the posterior probabilities that two rows have the same label.

    var_name: the variable that holds the labels.
    """
    name = str(var_name.name if isinstance(var_name, Node) else var_name)
    labels = posterior_of(trace, name)[name].values
    if labels.dtype.kind not in "iub" or labels.ndim < 3:
        raise ValueError(f"{name!r} holds no labels: it isn't an array of whole numbers")
    return shares_together(labels.reshape(labels.shape[0] * labels.shape[1], -1))


@suggests_keywords
def relabel(
    trace: Trace,
    by: Node | str | None = None,
    var_names: Variables | Mapping[str, int | Sequence[int]] = None,
) -> Trace:
    """A copy of the trace in which each component keeps one number through all draws and chains.

    by: the variable that tells components apart: the labels, or a parameter such as the means,
        whose first axis runs over components. By default, the labels if the trace has any, and
        otherwise the parameter that makes the chains agree best.
    var_names: the other variables to renumber, or a dictionary of the axes to permute in each.
        By default all those that it makes steadier, on the axes that do so.

    Components are numbered in the order of the first parameter that is permuted.
    """
    posterior, guides = posterior_of(trace), names_of(by) or []
    listed = names_of([*var_names] if isinstance(var_names, Mapping) else var_names)
    draws = {str(name): variable.values for name, variable in posterior.data_vars.items()}
    for name in [*guides, *(listed or ())]:
        if name not in draws:
            raise ValueError(f"the trace has no variable {name!r}. {suggestion(name, draws)}")
    if len(guides) > 1:
        raise ValueError(f"`by` is one variable, got {guides}; list the others in `var_names`")
    chosen = {name: x for name, x in draws.items() if listed is None or name in [*guides, *listed]}
    if isinstance(var_names, Mapping):
        given = zip(listed or (), var_names.values(), strict=True)
        axes = {name: tuple(np.atleast_1d(own).tolist()) for name, own in given}
    else:
        dims = {name: posterior[name].dims[2:] for name in chosen}
        axes = {name: (own.index("component"),) for name, own in dims.items() if "component" in own}
    found = relabelling(chosen, next(iter(guides), None), axes)
    aligned = posterior.copy(data={name: found.applied(name, x) for name, x in draws.items()})
    if "problems" in aligned.attrs and (found.axes or found.labels):
        aligned.attrs["problems"] = _FINDING.sub("", aligned.attrs["problems"])
    result = trace.copy()
    result["posterior"] = Trace(aligned)
    return result
