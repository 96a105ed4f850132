"""Which kernel moves which variables, compiled, and what each draw records."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mixwell.analysis.marginalisation import marginalised, noise_of
from mixwell.backends import Function, Port
from mixwell.errors import ModelError, suggestion
from mixwell.model import Joint, Unknown
from mixwell.sampling.recorder import DrawingRecorder, Idle
from mixwell.sampling.steps import NUTS, Step
from mixwell.sampling.steps.gradient_free import for_black_boxes
from mixwell.sampling.target import Block, Layout


def chosen_steps(
    step: Any, target_accept: float | None, max_treedepth: int | None = None
) -> tuple[list[Step], NUTS]:
    """The user's steps, and the one for continuous variables that are left over."""
    steps = [] if step is None else list(step) if isinstance(step, list | tuple) else [step]
    for item in steps:
        if not isinstance(item, Step):
            raise TypeError(
                f"`step` must be a kernel such as pm.NUTS(), or a list of them; got {item!r}"
            )
    *steps, default = [item.overridden(target_accept, max_treedepth) for item in [*steps, NUTS()]]
    return steps, default


def check_names(joint: Joint, steps: Sequence[Step]) -> None:
    """Raise if a step names what it can't move."""
    unknowns = {unknown.name: unknown for unknown in joint.unknowns}
    for step in steps:
        for name in step.names or ():
            if name not in unknowns:
                raise ModelError(
                    f"a step can't move {name!r}, which is no unknown. {suggestion(name, unknowns)}"
                )
            if not step.can_move(unknowns[name]):
                kind = "discrete" if unknowns[name].is_discrete else "continuous"
                raise ModelError(f"{type(step).__name__} can't move the {kind} variable {name!r}")


def assign(joint: Joint, steps: Sequence[Step], default: NUTS) -> list[tuple[Step, list[Unknown]]]:
    """Give each step its variables. Those left over go to NUTS, or to Gibbs if discrete."""
    named = {name for step in steps for name in step.names or ()}
    left = [u for u in joint.unknowns if u.name not in named and u.node.size]
    assigned = []
    for step in [*steps, default]:
        if step.names is None:
            own, left = (
                [u for u in left if step.can_move(u)],
                [u for u in left if not step.can_move(u)],
            )
        else:
            own = [u for u in joint.unknowns if u.name in step.names and u.node.size]
        if own:
            assigned.append((step, [step.coordinates(unknown) for unknown in own]))
    if left:
        # Its import would cost every other model time.
        from mixwell.sampling.steps.gibbs import Gibbs

        assigned += assign(replace(joint, unknowns=left), [Gibbs()], default)
    return assigned


class Plan:
    """All that a model's chains share. Its `joint` is the one that is sampled, after rewriting."""

    def __init__(
        self,
        joint: Joint,
        steps: Sequence[Step] = (),
        default: NUTS | None = None,
        var_names: Sequence[str] | None = None,
        tempered: bool = False,
        jacobian: bool = True,
    ) -> None:
        check_names(joint, steps)
        # Any other step wants the discrete unknowns as they are, and so does a search for a mode.
        if jacobian and not tempered and all(step.uses_gradient for step in steps):
            joint = marginalised(joint)
        if noise_of(joint) and not any(unknown.node.size for unknown in joint.unknowns):
            joint, steps = Idle.given_work(joint), [Idle(None, {})]
        elif jacobian:
            # A search for a mode wants the gradient all the same.
            steps = for_black_boxes(joint, steps)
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
        outputs = list(self.outputs.values())
        self.recorder: DrawingRecorder | Function | None
        if noise := noise_of(joint):
            self.recorder = DrawingRecorder(self.layout, outputs, noise)
            self._writer: Function | None = self.recorder.writer
        else:
            self.recorder = self._writer = self.layout.recorder(outputs)
        self.scratch_size = max(f.scratch_size for f in [*self.functions(), self.recorder] if f)

    def functions(self) -> list[Function]:
        found = [function for update in self.updates for function in update.calls()]
        return [*found, self._writer] if self._writer else found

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
            if isinstance(update.step, Idle):
                return [*lines, "  none: the draws are exact and independent"]
            names = [
                u.name + (f" {u.node.shape}" if u.node.ndim else "") for u in update.block.unknowns
            ]
            more = f" and {len(names) - 20} more" if len(names) > 20 else ""
            lines.append(f"  {type(update.step).__name__} moves {', '.join(names[:20])}{more}")
            lines += [f"    {line}" for line in update.details()]
        return lines
