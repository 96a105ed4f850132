"""Which kernel moves which variables, compiled, and what each draw records."""

from collections.abc import Sequence
from typing import Any

from mixwell.backends import Function, Port
from mixwell.errors import ModelError, suggestion
from mixwell.model import Joint, Unknown
from mixwell.sampling.steps import NUTS, Metropolis, Step
from mixwell.sampling.target import Block, Layout


def chosen_steps(step: Any, target_accept: float | None) -> tuple[list[Step], NUTS]:
    """The user's steps, and the one for continuous variables that are left over."""
    steps = [] if step is None else list(step) if isinstance(step, list | tuple) else [step]
    for item in steps:
        if not isinstance(item, Step):
            raise TypeError(
                f"`step` must be a kernel such as pm.NUTS(), or a list of them; got {item!r}"
            )
    if target_accept is None:
        return steps, NUTS()
    default = NUTS(target_accept=target_accept)
    return [item.with_target_accept(target_accept) for item in steps], default


def assign(joint: Joint, steps: Sequence[Step], default: NUTS) -> list[tuple[Step, list[Unknown]]]:
    """Give each step its variables. Those left over go to NUTS, or to Metropolis if discrete."""
    unknowns = {unknown.name: unknown for unknown in joint.unknowns}
    named = {name for step in steps for name in step.names or ()}
    for name in sorted(named - unknowns.keys()):
        raise ModelError(
            f"a step can't move {name!r}, which is no unknown. {suggestion(name, unknowns)}"
        )
    left = [u for u in joint.unknowns if u.name not in named and u.node.size]
    assigned = []
    for step in [*steps, default, Metropolis()]:
        if step.names is None:
            own, left = (
                [u for u in left if step.can_move(u)],
                [u for u in left if not step.can_move(u)],
            )
        else:
            own = [u for u in joint.unknowns if u.name in step.names and u.node.size]
            for unknown in own:
                if not step.can_move(unknown):
                    raise ModelError(
                        f"{type(step).__name__} can't move the discrete variable {unknown.name!r}"
                    )
        if own:
            assigned.append((step, [step.coordinates(unknown) for unknown in own]))
    return assigned


class Plan:
    """All that a model's chains share."""

    def __init__(
        self,
        joint: Joint,
        steps: Sequence[Step] = (),
        default: NUTS | None = None,
        var_names: Sequence[str] | None = None,
        tempered: bool = False,
        jacobian: bool = True,
    ) -> None:
        self.joint, self.layout = joint, Layout(joint)
        assigned = [
            (step, Block(self.layout, own)) for step, own in assign(joint, steps, default or NUTS())
        ]
        assigned = [(step, block) for step, block in assigned if block.size]
        if not assigned:
            raise ModelError("the model has no unknowns to sample")
        moved = [unknown.name for _, block in assigned for unknown in block.unknowns]
        overlap = len(moved) > len(set(moved))
        for step, _ in assigned:
            if tempered and not step.holds_when_tempered:
                raise ModelError(f"{type(step).__name__} can't sample a tempered density")
        self.updates = [
            step.compile(block, tempered, jacobian, overlap) for step, block in assigned
        ]

        for name in var_names or ():
            if name not in joint.outputs:
                raise ModelError(
                    f"there is no variable {name!r} to record. {suggestion(name, joint.outputs)}"
                )
        self.outputs = {
            k: v for k, v in joint.outputs.items() if var_names is None or k in var_names
        }
        self.row = Port.packed(list(self.outputs.values()))
        self.recorder = self.layout.recorder(list(self.outputs.values()))
        self.scratch_size = max(function.scratch_size for function in self.functions())

    def functions(self) -> list[Function]:
        found = [function for update in self.updates for function in update.calls()]
        return [*found, self.recorder] if self.recorder else found

    def default_tune(self) -> int | None:
        """None, for a warm-up that finds its own length, only if every step can do that."""
        return max((u.step.default_tune for u in self.updates if u.step.default_tune), default=None)

    def statistics(self) -> dict[str, tuple[int, type]]:
        """The column and type of each statistic. Several kernels' are told apart by a number."""
        columns = [(name, kind) for u in self.updates for name, kind in u.step.statistics.items()]
        named: dict[str, tuple[int, type]] = {}
        for column, (name, kind) in enumerate(columns):
            # A block's density leaves out the factors that don't bear on it.
            if name != "lp" or len(self.updates) == 1:
                earlier = sum(other == name for other, _ in columns[:column])
                named[f"{name}_{earlier + 1}" if earlier else name] = column, kind
        return named

    def describe(self) -> list[str]:
        notes = [*self.joint.notes, *[note for u in self.updates for note in u.block.notes]]
        lines = [
            "Rewrites:",
            *[f"  {note}" for note in dict.fromkeys(notes or ["none"])],
            "Kernels:",
        ]
        for update in self.updates:
            names = [
                u.name + (f" {u.node.shape}" if u.node.ndim else "") for u in update.block.unknowns
            ]
            more = f" and {len(names) - 20} more" if len(names) > 20 else ""
            lines.append(f"  {type(update.step).__name__} moves {', '.join(names[:20])}{more}")
            lines += [f"    {line}" for line in update.details()]
        return lines
