"""`pm.explain`."""

from collections.abc import Sequence

from mixwell.analysis.switches import without
from mixwell.model import Model, current_model
from mixwell.sampling.plan import Plan, chosen_steps
from mixwell.sampling.steps import Step

__all__ = ["explain"]


def explain(
    model: Model | None = None,
    *,
    step: Step | Sequence[Step] | None = None,
    disable: str | Sequence[str] = (),
) -> None:
    """Print what `sample` would do: how it rewrites the model, and which kernel moves what."""
    plan = Plan(without(current_model(model).freeze(), disable), *chosen_steps(step, None))
    print("\n".join(plan.describe()))
