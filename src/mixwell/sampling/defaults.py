"""Models from a front end that knows how they are best sampled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixwell.graph import Node, placeholders
from mixwell.model import Model
from mixwell.results import Trace
from mixwell.sampling.collect import assemble
from mixwell.sampling.job import Job
from mixwell.sampling.predictive import simulate


class GuidedModel(Model):
    """Unless told otherwise, `pm.sample` records these variables, and draws predictions afterwards."""

    default_var_names: Sequence[str] | None = None


class Predictions:
    """Takes the unknowns that no factor depends on out of a job, and draws them afterwards.

    In the chain, replicates of the data would tie the parameters to their present values.
    """

    def __init__(self, job: Job) -> None:
        self.whole = self.job = job
        joint = job.joint
        needed = set(placeholders([x for factor in joint.factors for x in factor.nodes()]))
        # A chain needs something to move.
        needed = needed or {unknown.node for unknown in joint.unknowns[:1]}
        for unknown in reversed(joint.unknowns):
            if unknown.node in needed or not unknown.prior.proper or unknown.transform:
                needed |= {unknown.node, *placeholders(unknown.prior.nodes())}
        later = {unknown.node for unknown in joint.unknowns} - needed
        self.names = list(joint.outputs if job.var_names is None else job.var_names)
        self.outputs = {
            name: joint.outputs[name]
            for name in self.names
            if name in joint.outputs and not later.isdisjoint(placeholders([joint.outputs[name]]))
        }
        inputs: set[Node] = set(placeholders(list(self.outputs.values())))
        for unknown in reversed(joint.unknowns):
            if unknown.node in later and unknown.node in inputs:
                inputs.update(placeholders(unknown.prior.nodes()))
        self.drawn = [u for u in joint.unknowns if u.node in later and u.node in inputs]
        moved = [u for u in joint.unknowns if u.node in needed]
        self.given = [u for u in moved if u.node in inputs] or moved[: bool(self.outputs)]
        recorded = [name for name in self.names if name not in self.outputs]
        self.job = replace(
            job,
            joint=replace(joint, unknowns=moved),
            var_names=list(dict.fromkeys(recorded + [u.name for u in self.given])),
        )

    def added_to(self, trace: Trace, model: Model) -> Trace:
        if not self.outputs:
            return trace
        draws = {str(name): x.values for name, x in trace.posterior.data_vars.items()}
        shape = trace.posterior.sizes["chain"], trace.posterior.sizes["draw"]
        count = shape[0] * shape[1]
        given = {u.node: draws[u.name].reshape(count, *u.node.shape) for u in self.given}
        joint = replace(self.whole.joint, unknowns=self.drawn, factors=[], outputs=self.outputs)
        seed = np.random.SeedSequence(self.job.entropy, spawn_key=(self.job.chains + 1,))
        for name, values in simulate(joint, given, count, seed).items():
            draws[name] = values.reshape(*shape, *values.shape[1:])
        statistics = {str(name): x.values for name, x in trace.sample_stats.data_vars.items()}
        attrs = {k: v for k, v in trace.posterior.attrs.items() if k != "unrecorded"}
        return assemble(
            model, joint, {name: draws[name] for name in self.names}, statistics, **attrs
        )
