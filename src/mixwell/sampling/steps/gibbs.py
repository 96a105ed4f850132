"""`pm.Gibbs` and `pm.Slice`, which update each variable from the terms that bear on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

import mixwell.math as mw
from mixwell.analysis.blanket import ONE, Blankets, simplifying
from mixwell.backends import Function, Port
from mixwell.errors import ModelError, suggestion
from mixwell.graph import Node, constant
from mixwell.kernels import sweep
from mixwell.kernels.state import State
from mixwell.model import Unknown
from mixwell.model.joint import guarded
from mixwell.sampling.steps.base import Step, Update, Variables, names_of
from mixwell.sampling.steps.moves import Move
from mixwell.sampling.steps.scheme import Scheme
from mixwell.sampling.target import Block


@dataclass
class Sweep(Update):
    """The target serves only to judge starting points and swaps: the moves have functions of their own."""

    moves: list[Move]

    def __post_init__(self) -> None:
        self.memory = 0
        for move in self.moves:
            move.fields["memory"] = self.memory
            self.memory += move.memory

    @cached_property
    def program(self) -> np.ndarray:
        return np.array([move.record.address for move in self.moves], np.int64)

    def calls(self) -> dict[Function, float]:
        own = {function: count for move in self.moves for function, count in move.calls().items()}
        return super().calls() | {self.target: 0.0} | own

    def details(self) -> list[str]:
        lines = [
            f"{', '.join(move.names[:20])}{', ...' * (len(move.names) > 20)}: {move.how}"
            for move in self.moves
        ]
        return lines[:40] + [f"and {len(lines) - 40} more"] * (len(lines) > 40)

    def failure(self, state: State) -> str:
        move = self.moves[state.move]
        return (
            f"{', '.join(map(repr, move.names))}: the {move.how} is improper or not finite. "
            "An element with a flat prior needs data that bear on it"
        )


def _target(block: Block, blankets: Blankets) -> Function:
    """As `Block.target`, from the terms that the moves use, which look up no more than they need."""
    parts, simplify = [], simplifying()
    for is_prior in (True, False):
        factors = [f for f in blankets.factors(block.unknowns) if f.is_prior == is_prior]
        terms = blankets.terms(factors)
        total = sum((mw.sum(term.value) for term in terms if not term.is_test), constant(0.0))
        parts.append(block.rebuild(simplify(guarded(total, [t.value for t in terms if t.is_test]))))
    blend = parts[0] + mw.weighted(blankets.beta, parts[1])
    return Function(
        Port(block.slots), Port(block.layout.slots), Port(writes=Port.packed([blend, *parts]))
    )


class _Sweeping(Step):
    entry = sweep.sweep
    statistics: ClassVar[dict[str, type]] = {}
    default_tune = 500

    def coordinates(self, unknown: Unknown) -> Unknown:
        return replace(unknown, in_own_units=True)

    def moves(self, block: Block, blankets: Blankets, tempered: bool) -> list[Move]:
        raise NotImplementedError

    def compile(self, block: Block, tempered: bool, jacobian: bool, overlap: bool) -> Update:
        blankets = Blankets(block.layout.joint, block.layout.beta if tempered else ONE)
        moves = self.moves(block, blankets, tempered)
        return Sweep(self, block, _target(block, blankets), block.enter(), moves)

    def new_state(self, update: Update) -> State:
        assert isinstance(update, Sweep)
        state = State(sweep.RECORD, update.block.size, memory=update.memory)
        state.reserve_workspace(max(move.workspace for move in update.moves))
        state.program, state.move_count = update.program.ctypes.data, len(update.moves)
        state.adapting = update.memory > 0
        return state


class Slice(_Sweeping):
    """Slice sampling, one free coordinate at a time, for continuous variables and whole numbers.

    Intervals start `w` wide and, with `tune`, are fitted during warm-up. Elements that are
    conditionally independent are updated together.
    """

    def __init__(
        self, vars: Variables = None, *, w: float = 1.0, tune: bool = True, **unknown: Any
    ) -> None:
        super().__init__(vars, unknown)
        if np.ndim(w) or not 0 < w < np.inf:
            raise ValueError(f"w must be a positive number, got {w}")
        self.width, self.tune = float(w), bool(tune)

    def moves(self, block: Block, blankets: Blankets, tempered: bool) -> list[Move]:
        scheme = Scheme(block.layout, blankets, exact=False, width=self.width, tunes=self.tune)
        return scheme.sweep(block.unknowns, merge=False)


class Gibbs(_Sweeping):
    """Draws each variable from its full conditional, which is derived from the model.

    Conjugate conditionals are drawn from directly, finite ones are enumerated, and the rest are
    slice sampled. `pm.explain(step=...)` shows which is which.

    blocks: by default, variables that are normal together are drawn together. A list of lists of
        variables names the blocks instead; `False` draws one element at a time.
    collapse: conjugate variables to integrate out while their neighbours move. They are drawn
        afterwards, and so are still in the trace.
    """

    def __init__(
        self,
        vars: Variables = None,
        blocks: Sequence[Variables] | bool | None = None,
        collapse: Variables = None,
        **unknown: Any,
    ) -> None:
        super().__init__(vars, unknown)
        self.merges, self.jointly = blocks is None or blocks is True, blocks is not False
        if blocks is None or isinstance(blocks, bool):
            blocks = []
        elif isinstance(blocks, Node | str) or all(isinstance(item, Node | str) for item in blocks):
            blocks = [blocks]  # type: ignore[list-item]
        self.blocks = [names for block in blocks if (names := names_of(block))]
        self.collapsed = names_of(collapse) or []
        chosen = [*self.collapsed, *[name for block in self.blocks for name in block]]
        for name in chosen:
            if chosen.count(name) > 1:
                raise ValueError(f"{name!r} is named more than once in `blocks` and `collapse`")
        if self.names is not None:
            self.names = list(dict.fromkeys(self.names + chosen))

    def moves(self, block: Block, blankets: Blankets, tempered: bool) -> list[Move]:
        left = {unknown.name: unknown for unknown in block.unknowns}

        def taken(names: Sequence[str]) -> list[Unknown]:
            for name in set(names) - left.keys():
                raise ModelError(
                    f"{name!r} is not among the unknowns that this Gibbs step moves. {suggestion(name, left)}"
                )
            return [left.pop(name) for name in names]

        # Latent numbers and integrals hold for the posterior itself only.
        scheme = Scheme(block.layout, blankets, jointly=self.jointly, augment=not tempered)
        blocks, collapsed = [*map(taken, self.blocks)], taken(self.collapsed)
        moves: list[Move] = []
        others = list(left.values())
        if collapsed and not tempered:
            moves, others = scheme.collapsing(collapsed, others)
        else:
            others += collapsed
        moves += [move for members in blocks for move in scheme.block(members)]
        return moves + scheme.sweep(others, self.merges)


class CategoricalGibbsMetropolis(Gibbs):
    """PyMC's name for Gibbs on discrete variables. Exact draws leave its options nothing to choose."""

    def __init__(
        self,
        vars: Variables = None,
        *,
        proposal: str = "uniform",
        order: Any = "random",
        transit_p: float = 0.8,
        **unknown: Any,
    ) -> None:
        super().__init__(vars, **unknown)

    def can_move(self, unknown: Unknown) -> bool:
        return unknown.is_discrete


class BinaryGibbsMetropolis(CategoricalGibbsMetropolis):
    """PyMC's name for the same on binary variables."""
