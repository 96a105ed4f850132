"""`pm.explain`."""

from collections.abc import Sequence

from mixwell.analysis.switches import without
from mixwell.model import Model, current_model
from mixwell.sampling.afterwards import Afterwards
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
    model, (steps, nuts) = current_model(model), chosen_steps(step, None)
    named = [name for step in steps for name in step.names or ()]
    afterwards = Afterwards(model, without(model.freeze(), disable), kept=named)
    print("\n".join(Plan(afterwards.joint, steps, nuts, afterwards.var_names).describe()))
