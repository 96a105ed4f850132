"""All that decides a run's draws, before anything is compiled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mixwell.graph import Node, ancestors
from mixwell.graph.calls import CALL
from mixwell.graph.scan import SCAN
from mixwell.model import Joint
from mixwell.sampling.chain import Chain, Schedule
from mixwell.sampling.components import start_every_component
from mixwell.sampling.plan import Plan
from mixwell.sampling.runner import Run
from mixwell.sampling.start import place_chains
from mixwell.sampling.steps import NUTS, Step

if TYPE_CHECKING:
    from mixwell.results.trace import Trace


def _reach_a_function(nodes: Sequence[Node]) -> bool:
    found = ancestors(nodes)
    loops = [node.attrs[0] for node in found if node.op is SCAN]
    return any(node.op is CALL for node in found) or any(
        _reach_a_function([*body.updates, *body.outputs]) for body in loops
    )


@dataclass(frozen=True, eq=False)
class Job:
    """A checkpoint is matched against this, and a worker is sent it."""

    joint: Joint
    steps: Sequence[Step]
    default: NUTS
    var_names: Sequence[str] | None
    chains: int
    tune: int | None
    thin: int
    initvals: Any
    # What a `SeedSequence` is made from: that itself changes as it is used.
    entropy: Any

    def seeds(self) -> list[np.random.SeedSequence]:
        """One for the starting points, then one for each chain."""
        return np.random.SeedSequence(self.entropy).spawn(self.chains + 1)

    def has_black_box(self) -> bool:
        """Whether the model calls a user's function, which may cost, and read, anything."""
        densities = [factor.elementwise() for factor in self.joint.all_factors()]
        return _reach_a_function([*densities, *self.joint.outputs.values()])

    def pilot(self) -> dict[str, np.ndarray]:
        """Costly findings that precede the chains, which a checkpoint keeps."""
        return {}

    def with_pilot(self, found: Mapping[str, np.ndarray]) -> Self:
        """The same job, which needn't make those findings again."""
        return self

    def plan(self) -> Plan:
        return Plan(self.joint, self.steps, self.default, self.var_names)

    def chain(self, plan: Plan, draws: int, seed: np.random.SeedSequence) -> Chain:
        """A chain that has yet to be placed, or restored."""
        tune = plan.default_tune() if self.tune is None else self.tune
        return Chain(plan, Schedule(draws, tune, self.thin), seed)

    def start(self, draws: int) -> list[Chain]:
        """The chains, compiled and at their starting points."""
        plan, (start_seed, *seeds) = self.plan(), self.seeds()
        chains = [self.chain(plan, draws, seed) for seed in seeds]
        rng = np.random.default_rng(start_seed)
        place_chains(chains, self.initvals, rng)
        if self.initvals is None:
            start_every_component(chains, rng)
        return chains

    def complete(self, trace: "Trace", run: Run) -> None:
        """Add what only this kind of job knows to its trace."""

    def problems(self, run: Run) -> list[str]:
        """What only this kind of job can see to be wrong with its run."""
        return []
