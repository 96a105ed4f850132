"""Parallel tempering as a job of `pm.sample`: asked for, or taken up when chains are stranded."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from mixwell.graph.arrays import float_array
from mixwell.results import Trace, series
from mixwell.results.labels import label_switching
from mixwell.sampling.chain import point_at
from mixwell.sampling.job import Job
from mixwell.sampling.ondisk import DiskRows
from mixwell.sampling.runner import Run
from mixwell.sampling.steps import Step, check_count
from mixwell.tempering.ladder import Ladder
from mixwell.tempering.parallel import LadderPlan, Replicas, evenly_spaced, stepping_stones
from mixwell.tempering.reference import Search
from mixwell.tempering.report import add_evidence, add_ladder
from mixwell.tempering.walker import Crew

# Chains are stranded if R-hat is above the first, although a typical one has the second ESS alone.
_APART, _MIXED = 1.2, 12
# The draws and columns that are looked at to tell.
_MOST_DRAWS, _MOST_COLUMNS = 5000, 200
_MOST_READ = 2**22
_FEWEST_ROUND_TRIPS = 3
NOTICE = (
    "The chains mixed well but ended in different modes, whose weights they can't tell. "
    "Sampling goes on with parallel tempering, and the trace holds its draws. "
    "Pass step=pm.ParallelTempering() to start with it."
)


class ParallelTempering(Step):
    """Runs each chain at several temperatures that swap their points, and so visits every mode.

    It moves all the unknowns. `temperatures` is by default tuned. It may be their number, or a list
    that includes 1: at temperature T the likelihood is raised to the power 1 / T. One more rung,
    at infinite temperature, is drawn from exactly.
    """

    tempers = True

    def __init__(self, temperatures: int | Sequence[float] | None = None, **unknown: Any) -> None:
        super().__init__(None, unknown)
        self.count, self.betas = None, np.empty(0)
        if isinstance(temperatures, numbers.Number):
            self.count = check_count("the number of temperatures", temperatures, 1)
        elif temperatures is not None:
            given = float_array(temperatures)[0]
            if given.ndim != 1 or not (given >= 1).all() or 1 not in given:
                raise ValueError(
                    "temperatures must be a list of numbers from 1 up that includes 1, the "
                    f"posterior's own; got {temperatures!r}"
                )
            self.betas = np.unique([0.0, *1 / given])


@dataclass(frozen=True, eq=False)
class TemperedJob(Job):
    """`cores` and `progressbar` are for the pilot. `automatic` says that nobody asked for this."""

    cores: int = 1
    progressbar: bool = False
    automatic: bool = False

    @classmethod
    def of(cls, job: Job, cores: int, progressbar: bool) -> TemperedJob:
        if len(job.steps) > 1:
            raise ValueError(
                "ParallelTempering moves every unknown, at every temperature: pass no other step"
            )
        given = {field.name: getattr(job, field.name) for field in fields(Job)}
        return cls(**given, cores=cores, progressbar=progressbar)

    def _search(self, crew: Crew, purpose: int) -> Search:
        seed = self.seeds()[0].spawn(2)[purpose]
        visits = self.initvals is not None
        stops = self.steps[0].betas  # type: ignore[attr-defined]
        return Search(self.joint, crew, seed, self.initvals, visits, True, stops)

    @cached_property
    def ladder(self) -> Ladder:
        """Once it is made, it travels to workers with the job."""
        with Crew(self.cores, progressbar=self.progressbar) as crew:
            return self._search(crew, 0).ladder()

    def plan(self) -> Any:
        step: Any = self.steps[0]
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

    def complete(self, trace: Trace, run: Run) -> list[str]:
        """Add the ladder and the evidence to the trace. Returns what is wrong with the tempering."""
        chains: list[Any] = [chain for chain in run.chains if chain.drawn]
        betas = np.array([chain.betas for chain in chains])
        trips = np.array([chain.round_trips for chain in chains])
        rejection = [chain.rejections / max(chain.completed - chain.tuned, 1) for chain in chains]
        add_ladder(trace, betas, swap_rejection=np.array(rejection), round_trips=trips)
        trace["posterior"].attrs["tempering"] = "automatic" if self.automatic else "requested"
        if len(chains) == len(run.rows) and run.rows.shape[1] >= 20:
            ratio = stepping_stones(betas, _latest(run.statistics))
            with Crew(self.cores) as crew:
                add_evidence(
                    trace, "stepping_stone", ratio, self.ladder.path, self._search(crew, 1)
                )
        if trips.sum() >= _FEWEST_ROUND_TRIPS or run.rows.shape[1] < 20 * betas.shape[1]:
            return []
        return [
            f"Only {trips.sum()} round trips were made between the hottest rung and the posterior, "
            "so the modes may be misweighted. Take more `draws`, and look at pm.plot_ladder."
        ]


def _latest(rows: Any, most: float = np.inf) -> np.ndarray:
    """The last draws of each chain. Of those on disk, no more are read than is safe."""
    chains, length, width = rows.shape
    if isinstance(rows, DiskRows):
        most = min(most, _MOST_READ // max(chains * width, 1))
    draws = slice(int(max(0, length - most)), None)
    return rows.read(draws=draws) if isinstance(rows, DiskRows) else rows[:, draws]


def _are_apart(rows: np.ndarray) -> bool:
    """Whether each chain mixes well by itself, and yet they lie in different places."""
    if len(rows) < 2 or rows.shape[1] < 50:
        return False
    with np.errstate(all="ignore"):
        apart = 1 + rows.mean(1).var(0, ddof=1) / rows.var(1).mean(0) > _APART**2
        apart &= np.ptp(rows[:, -1], axis=0) > 0
    if not apart.any():
        return False
    columns = rows[:, :, np.flatnonzero(apart)[:_MOST_COLUMNS]]
    alone = [np.nan_to_num(series.mixing(chain[None]).ess, nan=np.inf).min() for chain in columns]
    return bool(np.sort(alone)[(len(alone) - 1) // 2] >= _MIXED)


def are_stranded(run: Run) -> bool:
    """Whether well-mixed chains have ended in different modes that aren't mere relabellings."""
    rows = _latest(run.rows, _MOST_DRAWS)
    if not _are_apart(rows):
        return False
    draws = {
        name: rows[:, :, offset : offset + node.size]
        .reshape(rows.shape[:2] + node.shape)
        .astype(node.dtype)
        for name, (node, offset) in zip(run.plan.outputs, run.plan.row, strict=True)
    }
    return label_switching(draws) is None


def continuation(job: Job, run: Run, cores: int, progressbar: bool) -> TemperedJob:
    """The job that weighs the modes in which a run's chains have ended, and looks for more."""
    points = [
        {node.name: value.copy() for node, value in point_at(run.plan, chain.values).items()}
        for chain in run.chains
    ]
    job = replace(job, steps=[ParallelTempering()], initvals=points, tune=None)
    return replace(TemperedJob.of(job, cores, progressbar), automatic=True)
