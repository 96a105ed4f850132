"""A model in words, as a table and as a diagram."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from mixwell.distributions import Distribution
from mixwell.errors import ModelError
from mixwell.graph import Node, ancestors
from mixwell.graph.node import DATA, PLACEHOLDER, current_lengths, length
from mixwell.model.names import Names

if TYPE_CHECKING:
    from mixwell.model.model import Model

_MOST_ROWS, _MOST_PARENTS = 60, 8


@dataclass
class _Entry:
    """One named variable. `role` is "unknown", "observed", "deterministic", "potential" or "data"."""

    name: str
    role: str
    distribution: Distribution | None
    sources: Sequence[Node]
    # Each axis as its dimension's name, or None, and its length.
    axes: tuple[tuple[str | None, int], ...]


def _entries(model: Model, names: Iterable[str]) -> list[_Entry]:
    entries = []
    for name in names:
        node = model[name]
        if node.op is PLACEHOLDER:
            distribution = node.attrs[0].about
            role = "observed" if node in model.observations else "unknown"
            sources = distribution.nodes() if distribution else []
        else:
            role = "deterministic" if name in model.outputs else "potential"
            role, distribution, sources = "data" if node.op is DATA else role, None, node.args
        try:
            shape = current_lengths(node)
        except ModelError:
            shape = node.lengths  # Some of the data has been replaced, and the rest not yet.
        axes = tuple(zip(model.dims.get(name, [None] * len(shape)), shape, strict=True))
        entries.append(_Entry(name, role, distribution, sources, axes))
    return entries


def _parents(model: Model, nodes: Sequence[Node]) -> list[str]:
    def is_named(node: Node) -> bool:
        return model.named_vars.get(node.name or "") is node

    order = ancestors(nodes, stop=lambda node: is_named(node) or node.op is length)
    return [str(node.name) for node in order if is_named(node)]


def _function_of(model: Model, nodes: Sequence[Node]) -> str:
    names = _parents(model, nodes)
    return f"f({', '.join(names[:_MOST_PARENTS])}{', …' * (len(names) > _MOST_PARENTS)})"


def _text(model: Model, part: Any) -> str:
    if isinstance(part, Distribution):
        given = ", ".join(f"{key}={_text(model, value)}" for key, value in part.parameters())
        return f"{type(part).__name__}({given})"
    if not isinstance(part, Node):
        return f"[{', '.join(_text(model, x) for x in part)}]"
    if part.name or part.value is None:
        return part.name or _function_of(model, [part])
    if part.ndim > 1 or part.size > 4:
        return f"<{' × '.join(map(str, part.lengths))} values>"
    numbers = ", ".join(f"{x:.4g}" for x in part.value.flat)
    return f"[{numbers}]" if part.ndim else numbers


def _axes_text(axes: Sequence[tuple[str | None, int]]) -> str:
    return " × ".join(f"{dim} ({n})" if dim else str(n) for dim, n in axes)


def _rows(model: Model) -> list[tuple[str, str, str, str]]:
    rows = []
    for entry in _entries(model, list(model.named_vars)[:_MOST_ROWS]):
        if entry.distribution:
            sign, definition = "~", _text(model, entry.distribution)
        elif entry.role == "data":
            sign, definition = "=", "Data"
        else:
            sign, definition = "=", _function_of(model, entry.sources)
        remarks = [entry.role * (entry.role in ("observed", "potential")), _axes_text(entry.axes)]
        rows.append((entry.name, sign, definition, ", ".join(filter(None, remarks))))
    if (more := len(model.named_vars) - _MOST_ROWS) > 0:
        rows.append(("…", " ", f"and {more} more", ""))
    return rows


def as_text(model: Model) -> str:
    if not (rows := _rows(model)):
        return "<an empty Model>"
    left, middle = (max(len(row[column]) for row in rows) for column in (0, 2))
    return "\n".join(
        f"{name:>{left}} {sign} {definition:<{min(middle, 60)}}  {remark}".rstrip()
        for name, sign, definition, remark in rows
    )


def as_html(model: Model) -> str:
    styles = (
        "text-align:right;font-weight:bold",
        "",
        "text-align:left",
        "text-align:left;opacity:.7",
    )
    rows = [
        "".join(f'<td style="{s}">{escape(cell)}</td>' for s, cell in zip(styles, row, strict=True))
        for row in _rows(model)
    ]
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


_NODE_STYLES = {
    "unknown": {"shape": "ellipse"},
    "observed": {"shape": "ellipse", "style": "filled"},
    "deterministic": {"shape": "box"},
    "potential": {"shape": "octagon", "style": "filled"},
    "data": {"shape": "box", "style": "rounded, filled"},
}


def as_graphviz(model: Model, var_names: Names, graph_attr: Any) -> Any:
    """Variables of one shape share a plate. With `var_names`: those and their ancestors."""
    import graphviz

    entries = {entry.name: entry for entry in _entries(model, model.named_vars)}
    edges = [(p, name) for name, entry in entries.items() for p in _parents(model, entry.sources)]
    for leaf, values in model.observations.items():
        if leaf.name:
            edges += [(leaf.name, child) for child in _parents(model, [values])]
    if var_names is not None:
        shown = set(model.chosen(var_names))
        for parent, child in reversed(edges):
            if child in shown:
                shown.add(parent)
        entries = {name: entry for name, entry in entries.items() if name in shown}

    # Names go in labels only, where DOT gives no meaning to a colon.
    keys = {name: f"n{number}" for number, name in enumerate(entries)}
    graph = graphviz.Digraph(graph_attr=graph_attr)
    plates = defaultdict(list)
    for entry in entries.values():
        plates[entry.axes].append(entry)
    for number, (axes, members) in enumerate(plates.items()):
        with graph.subgraph(name=f"cluster{number}" if axes else None) as plate:
            if axes:
                caption = graphviz.escape(_axes_text(axes))
                plate.attr(label=caption, labeljust="r", labelloc="b", style="rounded")
            for entry in members:
                family = entry.distribution and f"~ {type(entry.distribution).__name__}"
                text = f"{graphviz.escape(entry.name)}\n{family or entry.role}"
                plate.node(keys[entry.name], graphviz.nohtml(text), **_NODE_STYLES[entry.role])
    graph.edges((keys[a], keys[b]) for a, b in dict.fromkeys(edges) if a in keys and b in keys)
    return graph
