"""Compiles a conditional to a move of a Gibbs sweep: the functions that describe it, and its kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.analysis.blanket import Blankets, Sites, Term, simplifying
from mixwell.analysis.conjugacy import (
    BetaConditional,
    Conjugate,
    DirichletConditional,
    Expansion,
    GammaConditional,
    WishartConditional,
    summarised,
)
from mixwell.analysis.dependence import independent_classes
from mixwell.analysis.elimination import without_nan
from mixwell.analysis.envelope import Envelope
from mixwell.analysis.gaussian import Gaussian
from mixwell.analysis.summation import Summation
from mixwell.backends import Function, Port
from mixwell.distributions import transforms
from mixwell.graph import Node, placeholder, placeholders
from mixwell.kernels import conjugate, gaussian, sites
from mixwell.kernels.records import Record
from mixwell.model import Unknown
from mixwell.native import EntryPoint
from mixwell.sampling.target import Layout

Placed = Sequence[tuple[Node, int]]


@dataclass(eq=False)
class Move:
    """A kernel, and the `fields` of its record: numbers, arrays and functions."""

    names: list[str]
    how: str
    kernel: EntryPoint
    dtype: np.dtype
    fields: dict[str, Any]
    workspace: int
    # How often a sweep calls the field named "function", and the numbers that the move keeps.
    repeats: float = 1.0
    memory: int = 0
    keeps_alive: list[Any] = field(default_factory=list)
    # The same for other functions that a sweep calls more than once.
    other_repeats: dict[str, float] = field(default_factory=dict)

    def calls(self) -> dict[Function, float]:
        functions = {k: v for k, v in self.fields.items() if isinstance(v, Function)}
        repeats = self.other_repeats | {"function": self.repeats}
        return {f: repeats.get(name, 1.0) for name, f in functions.items()}

    @cached_property
    def record(self) -> Record:
        fields = {k: v.entry if isinstance(v, Function) else v for k, v in self.fields.items()}
        return Record(self.dtype, kernel=self.kernel.address, **fields)


def compiled(
    layout: Layout,
    outputs: Sequence[Node],
    reads: Placed = (),
    sets: Placed = (),
    memory: Placed = (),
) -> Function:
    """A move's function. It `reads` the workspace, writes its outputs, and `sets` some of the values."""
    used = placeholders([*outputs, *[node for node, _ in sets]])
    values = [(node, layout.offsets[node]) for node in used if node in layout.offsets]
    return Function(
        Port(reads), Port(values, sets), Port(writes=Port.packed(outputs)), Port(memory)
    )


def class_fields(classes: Sequence[np.ndarray]) -> dict[str, Any]:
    return {
        "members": np.concatenate(classes).astype(np.int64),
        "starts": np.cumsum([0, *map(len, classes)], dtype=np.int64),
        "class_count": len(classes),
    }


def _passes(classes: Sequence[np.ndarray]) -> str:
    size = sum(map(len, classes))
    if len(classes) == 1:
        return ", all elements in one pass" if size > 1 else ""
    return ", one element at a time" if len(classes) == size else f", in {len(classes)} passes"


def conjugate_move(layout: Layout, conditional: Conjugate) -> Move:
    unknown, totals = conditional.unknowns[0], conditional.totals
    leaf, offset = unknown.node, layout.offsets[unknown.node]
    fields: dict[str, Any] = {"size": leaf.size, "offset": offset}
    if isinstance(conditional, GammaConditional):
        kernel, fields["exponent"] = conjugate.draw_gamma, conditional.exponent
    elif isinstance(conditional, DirichletConditional):
        kernel = conjugate.draw_dirichlet
        fields["width"] = 0 if isinstance(conditional, BetaConditional) else conditional.width
    else:
        assert isinstance(conditional, WishartConditional)
        kernel, totals, fields["width"] = conjugate.draw_wishart, totals[:1], conditional.side
        triangles = placeholder("Bartlett", (conditional.rows, conditional.side, conditional.side))
        drawn = conditional.drawn(triangles).reshape(leaf.shape)
        fields["finish"] = compiled(layout, [], [(triangles, 0)], [(drawn, offset)])
    fields["function"] = compiled(layout, [*map(simplifying(), totals)])
    how = f"{conditional.name} conditional"
    return Move([unknown.name], how, kernel, conjugate.RECORD, fields, 2 * leaf.size)


def gaussian_moves(layout: Layout, conditional: Gaussian, envelope: Envelope | None) -> list[Move]:
    """The draw, jointly within an envelope or else element by element, after any latent numbers."""
    names, size = [unknown.name for unknown in conditional.unknowns], conditional.size
    latents = Port.packed([latent.node for latent in conditional.latents])
    moves, spare, simplify = [], Port.size(latents), simplifying()
    for latent, (node, offset) in zip(conditional.latents, latents, strict=True):
        given = [
            mw.broadcast_to(x, node.shape)
            for x in (latent.predictor, latent.successes, latent.trials)
        ]
        fields = {
            "size": node.size,
            "offset": offset,
            "spare": spare,
            "is_probit": latent.is_probit,
        }
        fields["function"] = compiled(layout, given)
        how = f"{'Albert–Chib' if latent.is_probit else 'Pólya–Gamma'} augmentation"
        moves.append(
            Move(names, how, gaussian.draw_latent, gaussian.LATENT, fields, spare + 3 * node.size)
        )
    places = np.concatenate([layout.offsets[x] + np.arange(x.size) for x in conditional.leaves])
    fields = {"size": size, "spare": spare, "places": places}
    if envelope:
        outputs = [conditional.gradient, conditional.precision(envelope.place, envelope.size)]
        fields |= {"order": envelope.order, "firsts": envelope.firsts, "bases": envelope.bases}
        how, workspace = f"normal conditional of {size} elements jointly", 2 * size + envelope.size
        move = Move(names, how, gaussian.draw_block, gaussian.BLOCK, fields, spare + workspace)
    else:
        classes = independent_classes(size, [conditional.edges])
        outputs = [conditional.gradient, conditional.diagonal(), *conditional.limits]
        fields |= class_fields(classes) | {"truncated": bool(conditional.limits)}
        how = f"{'truncated ' * bool(conditional.limits)}normal conditional{_passes(classes)}"
        move = Move(
            names, how, gaussian.draw_sites, gaussian.SITES, fields, spare + 4 * size, len(classes)
        )
    fields["function"] = compiled(layout, [*map(simplify, outputs)], latents)
    return [*moves, move]


def by_candidate(
    unknown: Unknown, classes: Sequence[np.ndarray]
) -> tuple[Placed, dict[Node, Node]]:
    """What to read and what to replace so that all elements take one value at once, where they can.

    What depends on that value alone is then computed once, and nothing is looked up by element.
    """
    support, leaf = unknown.prior.support, unknown.node
    limits = [mw.as_tensor(bound) for bound in (support.lower, support.upper)]
    if len(classes) > 1 or leaf.size == 1 or any(x.value is None or x.size > 1 for x in limits):
        return [], {}
    candidate = placeholder(unknown.name, kind=leaf.kind)
    return [(candidate, 0)], {leaf: mw.broadcast_to(candidate, leaf.shape)}


def summation_move(layout: Layout, summation: Summation) -> Move:
    sets = [(value, layout.offsets[leaf]) for leaf, value in summation.drawn().items()]
    size, names = summation.noise.size, [str(leaf.name) for leaf in summation.leaves]
    fields = {"size": size, "function": compiled(layout, [], [(summation.noise, 0)], sets)}
    how = f"exact draw {summation.method.describe()}"
    return Move(names, how, sites.invert, sites.INVERSION, fields, size)


def enumeration_move(layout: Layout, unknown: Unknown, found: Sites, values: range) -> Move:
    leaf, count = unknown.node, len(values)
    reads, replaced = by_candidate(unknown, found.classes)
    fields = class_fields(found.classes) | {
        "function": compiled(layout, [simplifying(replaced)(found.density)], reads),
        "size": leaf.size,
        "offset": layout.offsets[leaf],
        "spare": 1,
        "count": count,
        "lowest": values.start,
        "by_candidate": bool(reads),
    }
    start, cells = 1 + 2 * leaf.size + count, count * leaf.size
    if leaf.size >= 32 * len(found.classes):
        logs = placeholder("logs", (count, sites.BATCH))
        cells += 2 * logs.size
        usable = without_nan(logs)
        fields["exponentiate"] = compiled(
            layout, [mw.exp(usable - mw.max(usable, 0))], [(logs, start)]
        )
    how, repeats = (
        f"enumeration of {count} values{_passes(found.classes)}",
        count * len(found.classes),
    )
    return Move(
        [unknown.name],
        how,
        sites.enumerate_values,
        sites.ENUMERATION,
        fields,
        start + cells,
        repeats,
        other_repeats={"exponentiate": sum(-(-len(c) // sites.BATCH) for c in found.classes)},
    )


def _summary(
    blankets: Blankets, leaf: Node, terms: Sequence[Term]
) -> tuple[dict[Node, Node], list[Term]]:
    """For a positive unknown, long terms give way to a few sums that are computed once a sweep."""
    low, high = blankets.ranges[leaf]
    if low < 0 or leaf.kind != "float":
        return {}, list(terms)
    totals, others = Expansion(blankets, leaf, terms).summary(high <= 1)
    sums = {basis: placeholder("sum", (leaf.size,)) for basis in totals}
    return {sums[basis]: total for basis, total in totals.items()}, others + summarised(leaf, sums)


def slice_move(
    layout: Layout,
    blankets: Blankets,
    unknown: Unknown,
    terms: Sequence[Term],
    width: float,
    tunes: bool,
) -> Move:
    leaf, offset = unknown.node, layout.offsets[unknown.node]
    prepared, terms = _summary(blankets, leaf, terms)
    transform = replace(unknown, in_own_units=False).full_transform()[0]
    free = placeholder(unknown.name, transform.free_shape(leaf.shape), leaf.kind)
    value, log_jacobian = transform.constrain(free)
    old = placeholder("old", free.shape)
    if transformed := value is not free:
        start = transform.unconstrain(leaf)
        if isinstance(transform, transforms.Interval):
            # A value that has rounded to its bound no longer tells where it came from.
            start = mw.where(mw.eq(transform.constrain(old)[0], leaf), old, start)
        prepared = {free: mw.where(mw.isinf(start), 36.0 * mw.sign(start), start)} | prepared
    else:
        free = value = leaf
    simplify = simplifying({leaf: value})
    found = Sites(free, [Term(log_jacobian), *[term.map(simplify) for term in terms]])
    reads = Port.packed(list(prepared))
    fields = class_fields(found.classes) | {
        "function": compiled(layout, [found.density], reads, [(value, offset)] * transformed),
        "size": free.size,
        "offset": offset,
        "spare": Port.size(reads),
        "transformed": transformed,
        "discrete": unknown.is_discrete,
        "tunes": tunes,
        "width": max(width, 2.0) if unknown.is_discrete else width,
    }
    if prepared:
        fields["prepare"] = compiled(
            layout, [*map(simplifying(), prepared.values())], memory=[(old, free.size)]
        )
    workspace, how = (
        Port.size(reads) + sites.SLICE_ARRAYS * free.size,
        f"slice{_passes(found.classes)}",
    )
    repeats = 8 * len(found.classes)
    return Move(
        [unknown.name],
        how,
        sites.slice_sample,
        sites.SLICE,
        fields,
        workspace,
        repeats,
        2 * free.size,
    )
