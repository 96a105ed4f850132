"""`pm.GradientFree`."""

from collections.abc import Sequence
from typing import Any, ClassVar

from mixwell.kernels import gradient_free, student_fit
from mixwell.kernels.state import State
from mixwell.model import Joint, Unknown
from mixwell.model.plain import lacks_gradient
from mixwell.sampling.steps.base import Step, Update, Variables


class GradientFree(Step):
    """For continuous variables whose density has no gradient, such as a Python function's.

    Warm-up fits a Student t to the posterior, and proposals come from around that. It also chooses
    how many proposals make one draw, so that successive draws are nearly independent.
    """

    entry = gradient_free.transition
    statistics = gradient_free.STATISTICS
    default_tune: ClassVar[int | None] = None

    def __init__(self, vars: Variables = None, **unknown: Any) -> None:
        super().__init__(vars, unknown)

    def can_move(self, unknown: Unknown) -> bool:
        return not unknown.is_discrete

    def new_state(self, update: Update) -> State:
        return gradient_free.new_state(update.block.size)

    def steer(self, update: Update, state: State, tune: int | None) -> None:
        student_fit.steer(state, tune)


def for_black_boxes(joint: Joint, steps: Sequence[Step]) -> list[Step]:
    """The steps, and one more for the continuous unknowns without a gradient that they leave."""
    blind = lacks_gradient(joint)
    left = [
        unknown.name
        for unknown in joint.unknowns
        if unknown.name in blind
        and not unknown.is_discrete
        and not any(
            s.can_move(unknown) if s.names is None else unknown.name in s.names for s in steps
        )
    ]
    return [*steps, GradientFree(left)] if left else list(steps)
