"""Compiles labels whose conjugate parents are integrated out to a move of a Gibbs sweep."""

from __future__ import annotations

import numpy as np

import mixwell.math as mw
from mixwell.analysis.blanket import simplifying
from mixwell.analysis.collapsing import Labels, flat_amounts
from mixwell.analysis.conjugacy import (
    Conjugate,
    DirichletConditional,
    GammaConditional,
    Share,
    WishartConditional,
)
from mixwell.analysis.dependence import compact
from mixwell.backends import Port
from mixwell.graph import Node, evaluate, placeholders
from mixwell.kernels import collapsed
from mixwell.model import Unknown
from mixwell.sampling.steps.moves import Move, by_candidate, class_fields, compiled
from mixwell.sampling.target import Layout


def _family_and_side(conditional: Conjugate) -> tuple[int, int]:
    if isinstance(conditional, DirichletConditional):
        return collapsed.DIRICHLET, conditional.width
    if isinstance(conditional, WishartConditional):
        with_mean = conditional.centre is not None
        return collapsed.NORMAL_WISHART if with_mean else collapsed.WISHART, conditional.side
    return collapsed.GAMMA if isinstance(conditional, GammaConditional) else collapsed.NORMAL, 1


def _even_steps(
    row: Node, leaf: Node, values: range, side: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows at the first value and their steps, if rows and vectors go up evenly with the value."""
    if placeholders([row]) not in ([], [leaf]) or len(values) < 2:
        return None

    def rows(value: int) -> np.ndarray:
        return evaluate([row], {leaf: np.full(leaf.shape, value)})[0]

    try:
        first, second = map(rows, values[:2])
        for steps, found in enumerate(map(rows, values)):
            for a, b, c in ((first, second, found), (first // side, second // side, found // side)):
                if (c != a + steps * (b - a)).any() or c.min() < 0:
                    return None
    except IndexError:
        return None
    return first, second - first


class _Entries:
    """What each share brings: as fixed numbers where it can, and otherwise as outputs of the function."""

    def __init__(self, labels: Labels, values: range) -> None:
        self._leaf, self._values = labels.sites.leaf, values
        self.outputs = [labels.sites.density] if labels.sites.terms else []
        self.fixed: list[np.ndarray] = []

    def _output(self, node: Node) -> int:
        self.outputs.append(node)
        return sum(output.size for output in self.outputs[:-1])

    def of(self, share: Share, tally: np.ndarray) -> np.ndarray:
        row, amounts = mw.broadcast_to(share.row, share.shape).ravel(), compact(flat_amounts(share))
        entries = np.zeros(row.size, collapsed.ENTRY)
        entries["tally"] = tally.ctypes.data
        if steps := _even_steps(row, self._leaf, self._values, tally["side"].item()):
            entries["row_at"], (entries["row"], entries["step"]) = -1, steps
        else:
            entries["row_at"] = self._output(row) + np.arange(row.size)
        offsets = np.arange(0, amounts.size, amounts.shape[1])
        if amounts.value is None:
            entries["amounts_at"] = self._output(amounts) + offsets
        else:
            self.fixed.append(np.ascontiguousarray(amounts.value))
            entries["amounts"] = self.fixed[-1].ctypes.data + 8 * offsets
        return entries


def labels_move(layout: Layout, unknown: Unknown, labels: Labels, values: range) -> Move:
    leaf, tallies = unknown.node, np.zeros(len(labels.tallies), collapsed.TALLY)
    # The workspace starts with the candidate value, the centres and the tallies' bases.
    centred = simplifying(labels.centres)
    prepared = [mw.zeros(1), *labels.centres.values(), *[centred(t.base) for t in labels.tallies]]
    offsets = [offset for _, offset in Port.packed(prepared)]
    end, builder = sum(node.size for node in prepared), _Entries(labels, values)
    entries, owners = [np.zeros(0, collapsed.ENTRY)], [np.zeros(0)]
    for number, (tally, base) in enumerate(
        zip(labels.tallies, offsets[-len(tallies) :], strict=True)
    ):
        (rows, width), (family, side) = tally.base.shape, _family_and_side(tally.conditional)
        own = np.concatenate([owners[0], *[labelled for _, labelled in tally.shares]])
        crowded = np.unique(own[own >= 0]).size < (own >= 0).sum()
        members = end + rows * width
        tallies[number] = family, rows, width, side, crowded, base, end, members, members + rows
        end = members + 2 * rows
        entries += [builder.of(share, tallies[number : number + 1]) for share, _ in tally.shares]
        owners.append(own)
    owner = np.concatenate(owners)
    order, stride = np.argsort(owner, kind="stable"), sum(node.size for node in builder.outputs)
    reads, replaced = by_candidate(unknown, labels.sites.classes)
    spare = end + tallies["width"].max()
    fields = class_fields(labels.sites.classes) | {
        "prepare": compiled(layout, prepared),
        "size": leaf.size,
        "offset": layout.offsets[leaf],
        "temporary": end,
        "spare": spare,
        "count": len(values),
        "lowest": values.start,
        "by_candidate": bool(reads),
        "stride": stride,
        "has_density": bool(labels.sites.terms),
        "tallies": tallies,
        "tally_count": len(tallies),
        "entries": np.concatenate(entries)[order],
        "entry_starts": np.searchsorted(owner[order], np.arange(-1, leaf.size + 1)),
    }
    if stride:
        reads = [*reads, *zip(labels.centres, offsets[1:], strict=False)]
        fields["function"] = compiled(layout, [*map(simplifying(replaced), builder.outputs)], reads)
    workspace = spare + leaf.size + stride + len(values) * (2 + stride)
    how = f"enumeration of {len(values)} values from running statistics"
    kernel, dtype = collapsed.redraw_labels, collapsed.RECORD
    return Move(
        [unknown.name],
        how,
        kernel,
        dtype,
        fields,
        workspace,
        len(values),
        keeps_alive=builder.fixed,
    )
