"""What every kernel that users pass as `step=` provides."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from mixwell.backends import Function
from mixwell.errors import refuse_keywords
from mixwell.graph import Node
from mixwell.kernels.state import State
from mixwell.model import Unknown
from mixwell.native import EntryPoint
from mixwell.sampling.target import Block

Variables = Node | str | Sequence[Node | str] | None


@dataclass
class Update:
    """A step, compiled for its block. All chains share it."""

    step: Step
    block: Block
    target: Function
    enter: Function | None

    def calls(self) -> dict[Function, float]:
        """Every function that the kernel uses, and about how often a transition calls it."""
        once = {function: 1.0 for function in (self.enter, self.block.leave) if function}
        return once | {self.target: 8.0}

    def details(self) -> list[str]:
        """Lines for `pm.explain`, under the one that names the step and its variables."""
        return []

    def failure(self, state: State) -> str:
        """Why a chain stopped with a status that only this kernel knows."""
        return f"{type(self.step).__name__} failed with status {state.status}"


class Step:
    """A kind of transition, and the variables that it moves; without any, all that it can."""

    entry: EntryPoint
    statistics: ClassVar[Mapping[str, type]]
    uses_gradient: ClassVar[bool] = False
    # The warm-up that it needs, or None if it finds that out as it goes.
    default_tune: ClassVar[int | None] = 1000
    calls_python = False
    # Whether, compiled with `tempered`, it leaves the target invariant at any inverse temperature.
    holds_when_tempered: ClassVar[bool] = True

    def __init__(self, vars: Variables, unknown_keywords: Mapping[str, Any]) -> None:
        code = type(self).__init__.__code__
        known = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        # PyMC's steps take the model. These find their variables by name, in the one that is sampled.
        refuse_keywords(type(self).__name__, unknown_keywords, [*known, "model"])
        self.names = names_of(vars)

    def can_move(self, unknown: Unknown) -> bool:
        return not (self.uses_gradient and unknown.is_discrete)

    def coordinates(self, unknown: Unknown) -> Unknown:
        """The unknown with the transform that this step wants."""
        return unknown

    def overridden(self, target_accept: float | None, max_treedepth: int | None) -> Self:
        """With those settings of `pm.sample` that were given, and that this step has."""
        return self

    def compile(self, block: Block, tempered: bool, jacobian: bool, overlap: bool) -> Update:
        """`overlap` says that other steps may move the block's variables too."""
        target = block.target(self.uses_gradient, tempered, jacobian)
        enter = block.enter() if overlap or block.depends_on_others() else None
        return Update(self, block, target, enter)

    def new_state(self, update: Update) -> State:
        raise NotImplementedError

    def steer(self, update: Update, state: State, tune: int | None) -> None:
        """Called during warm-up whenever `iteration` reaches `window_end`, to set the next one."""
        state.window_end, state.adapting = tune, state.iteration < tune

    def callback(self, update: Update, state: State, errors: list[BaseException]) -> Any:
        """A ctypes function for the kernel to call, if it needs one."""


def names_of(variables: Variables) -> list[str] | None:
    if variables is None:
        return None
    listed = (
        variables
        if isinstance(variables, Iterable) and not isinstance(variables, Node | str)
        else [variables]
    )
    return [_name_of(variable) for variable in listed]


def _name_of(variable: Any) -> str:
    name = variable.name if isinstance(variable, Node) else variable
    if not isinstance(name, str):
        raise TypeError(
            f"a step moves the model's variables, given as such or by name; got {variable!r}"
        )
    return name


def check_fraction(name: str, value: float) -> float:
    if not 0 < value < 1:
        raise ValueError(f"{name} must be between 0 and 1, got {value}")
    return value


def check_count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return int(value)
