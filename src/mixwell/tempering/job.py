"""Parallel tempering as a job of `pm.sample`: asked for, or taken up when chains are stranded."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mixwell.results.trace import Trace
from mixwell.sampling.chain import point_at
from mixwell.sampling.job import Job
from mixwell.sampling.runner import Run
from mixwell.sampling.steps.tempering import ParallelTempering
from mixwell.tempering.ladder import Ladder
from mixwell.tempering.parallel import LadderPlan, Replicas, evenly_spaced, stepping_stones
from mixwell.tempering.report import add_evidence, add_ladder
from mixwell.tempering.search import Search
from mixwell.tempering.stranded import latest
from mixwell.tempering.walker import Crew

_FEWEST_ROUND_TRIPS = 3


@dataclass(frozen=True, eq=False)
class TemperedJob(Job):
    """`cores`, `progressbar` and `deadline` are for the pilot. `automatic` says that nobody asked."""

    cores: int = 1
    progressbar: bool = False
    deadline: float = math.inf
    automatic: bool = False
    ladder: Ladder | None = None

    @classmethod
    def of(cls, job: Job, cores: int, progressbar: bool, deadline: float = math.inf) -> TemperedJob:
        """For a job whose step is `ParallelTempering`."""
        if len(job.steps) > 1:
            raise ValueError(
                "ParallelTempering moves every unknown, at every temperature: pass no other step"
            )
        given = {field.name: getattr(job, field.name) for field in fields(Job)}
        return cls(**given, cores=cores, progressbar=progressbar, deadline=deadline)

    @classmethod
    def after(
        cls, job: Job, run: Run, cores: int, progressbar: bool, deadline: float = math.inf
    ) -> TemperedJob:
        """The job that weighs the modes in which a run's chains have ended, and looks for more."""
        points = [
            {node.name: value.copy() for node, value in point_at(run.plan, chain.values).items()}
            for chain in run.chains
        ]
        job = replace(job, steps=[ParallelTempering()], initvals=points, tune=None)
        return replace(cls.of(job, cores, progressbar, deadline), automatic=True)

    @property
    def _step(self) -> ParallelTempering:
        (step,) = self.steps
        assert isinstance(step, ParallelTempering)
        return step

    def _search(self, crew: Crew, purpose: int) -> Search:
        seed = self.seeds()[0].spawn(2)[purpose]
        return Search(
            self.joint, crew, seed, self.initvals, nuts_from=1.0, stops=self._step.betas.tolist()
        )

    def pilot(self) -> dict[str, np.ndarray]:
        with Crew(self.cores, progressbar=self.progressbar, deadline=self.deadline) as crew:
            ladder = self._search(crew, 0).ladder()
        return {"ladder": np.frombuffer(ladder.as_json().encode(), np.uint8)}

    def with_pilot(self, found: Mapping[str, np.ndarray]) -> TemperedJob:
        return replace(self, ladder=Ladder.from_json(found["ladder"].tobytes(), self.joint))

    def plan(self) -> Any:
        assert self.ladder, "the pilot comes first"
        step = self._step
        betas = step.betas if step.betas.size else self.ladder.betas
        if step.count:
            betas = evenly_spaced(betas, np.arange(len(betas)), step.count + 1)
        return LadderPlan(self.ladder, betas, bool(step.betas.size), self.var_names)

    def chain(self, plan: Any, draws: int, seed: np.random.SeedSequence) -> Any:
        tune = plan.default_tune() if self.tune is None else self.tune
        return Replicas(plan, draws, tune, self.thin, seed)

    def start(self, draws: int) -> list[Any]:
        plan = self.plan()
        return [self.chain(plan, draws, seed) for seed in self.seeds()[1:]]

    def complete(self, trace: Trace, run: Run) -> None:
        """Add the ladder and the evidence to the trace."""
        chains: list[Any] = [chain for chain in run.chains if chain.drawn]
        betas = np.array([chain.betas for chain in chains])
        trips = np.array([chain.round_trips for chain in chains])
        rejection = [chain.rejections / max(chain.completed - chain.tuned, 1) for chain in chains]
        add_ladder(trace, betas, swap_rejection=np.array(rejection), round_trips=trips)
        trace["posterior"].attrs["tempering"] = "automatic" if self.automatic else "requested"
        if len(chains) == len(run.rows) and run.rows.shape[1] >= 20:
            ratio = stepping_stones(betas, latest(run.statistics))
            path = chains[0].plan.ladder.path
            with Crew(self.cores) as crew:
                add_evidence(trace, "stepping_stone", ratio, path, self._search(crew, 1))

    def problems(self, run: Run) -> list[str]:
        chains: list[Any] = [chain for chain in run.chains if chain.drawn]
        trips = sum(chain.round_trips for chain in chains)
        if trips >= _FEWEST_ROUND_TRIPS or run.rows.shape[1] < 20 * len(chains[0].betas):
            return []
        return [
            f"Only {trips} round trips were made between the hottest rung and the posterior, "
            "so the modes may be misweighted. Take more `draws`, and look at pm.plot_ladder."
        ]
