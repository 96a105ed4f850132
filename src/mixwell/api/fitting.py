"""One call of `pm.sample`: its run, the checks, and tempering where the chains call for it."""

import math
import os
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from mixwell.analysis.switches import without
from mixwell.api.pymc_keywords import PymcKeywords
from mixwell.errors import ConvergenceWarning, refuse_keywords
from mixwell.model import Model, current_model, names_of
from mixwell.native.processor import available_cores
from mixwell.results.columns import as_columns
from mixwell.sampling import collect
from mixwell.sampling.afterwards import Afterwards
from mixwell.sampling.job import Job
from mixwell.sampling.launch import check_device, launched
from mixwell.sampling.plan import chosen_steps
from mixwell.sampling.precision import Precision, precision_of, ranked_precision
from mixwell.sampling.progress import progress_bars
from mixwell.sampling.runner import Run
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import Step, check_count
from mixwell.sampling.steps.tempering import ParallelTempering
from mixwell.sampling.stopping import Controls, Ending, OutOfTimeError, Stopping
from mixwell.sampling.thinning import Thinning, may_thin
from mixwell.tempering.stranded import NOTICE, are_stranded

if TYPE_CHECKING:
    from mixwell.results.trace import Trace

Point = Mapping[Any, Any]
_UNWEIGHED = (
    "The chains ended in different modes, and the run was stopped before parallel tempering had "
    "weighed them. Don't use these draws: allow more time."
)


@dataclass(kw_only=True)
class Arguments:
    """Those of `pm.sample`, as its signature binds them. All that needs no model is checked here."""

    draws: int | None
    step: Step | Sequence[Step] | None
    tune: int | None
    chains: int
    cores: int | None
    thin: int
    initvals: Point | Sequence[Point | None] | None
    start: Point | Sequence[Point | None] | None
    target_accept: float | None
    var_names: str | Sequence[str] | None
    disable: str | Sequence[str]
    until_ess: float | None
    max_draws: int | None
    max_seconds: float | None
    checkpoint: str | os.PathLike[str] | None
    executor: Any
    device: str
    random_seed: RandomSeed
    progressbar: bool
    compute_convergence_checks: bool
    model: Model | None
    others: Mapping[str, Any]

    def __post_init__(self) -> None:
        self.pymc = PymcKeywords.take(unknown := dict(self.others))
        refuse_keywords("sample", unknown, {field.name for field in fields(self)} - {"others"})
        if self.start is not None and self.initvals is not None:
            raise TypeError("give `initvals` or `start`, not both")
        self.chains = check_count("chains", self.chains, 1)
        self.thin = check_count("thin", self.thin, 1)
        self.tune = None if self.tune is None else check_count("tune", self.tune, 0)
        self.threads = check_count(
            "cores", available_cores() if self.cores is None else self.cores, 1
        )
        self.stopping = Stopping(
            self.draws, self.chains, self.until_ess, self.max_draws, self.max_seconds
        )
        accept = self.pymc.target_accept if self.target_accept is None else self.target_accept
        self.steps, self.nuts = chosen_steps(self.step, accept, self.pymc.max_treedepth)
        check_device(self.device, self.executor, self.steps)


@dataclass
class _Outcome:
    # With the seed of the checkpoint, if it had one.
    job: Job
    run: Run
    thin: int
    ending: Ending
    problems: list[str]


@dataclass
class Fitted:
    """A finished call: arrays shaped (chain, draw, …), and the attributes of their posterior."""

    draws: Mapping[str, Any]
    attrs: dict[str, Any]
    cautions: list[Warning]
    trace: Callable[[], "Trace"]

    def warn(self) -> None:
        for caution in self.cautions:
            warnings.warn(caution, stacklevel=3)


class Fitting:
    """Setting `interrupt` does what Ctrl-C does, which itself reaches only the main thread."""

    def __init__(self, arguments: Arguments, interrupt: threading.Event | None = None) -> None:
        self._began, self._given, self._interrupt = time.perf_counter(), arguments, interrupt
        self._deadline = self._began + arguments.stopping.seconds
        self._model = current_model(arguments.model)
        self._afterwards = Afterwards(
            self._model,
            without(self._model.freeze(), arguments.disable),
            None if arguments.var_names is None else names_of(arguments.var_names),
            kept=[name for step in arguments.steps for name in step.names or ()],
        )

    def result(self) -> Fitted:
        given, notices = self._given, []
        job = self._job()
        if any(isinstance(step, ParallelTempering) for step in job.steps):
            outcome = self._tempered(job)
        else:
            watchful = not job.steps and job.chains > 1
            outcome = self._outcome(job, given.checkpoint, given.device, watchful)
            suspect = watchful and (outcome.problems or not given.compute_convergence_checks)
            if suspect and not outcome.ending.cut_short and are_stranded(outcome.run):
                try:
                    outcome = self._tempered(outcome.job, after=outcome.run)
                    notices.append(NOTICE)
                except OutOfTimeError:
                    outcome.ending, outcome.problems = Ending("max_seconds"), [_UNWEIGHED]
                except KeyboardInterrupt:
                    outcome.ending, outcome.problems = Ending("interrupt"), [_UNWEIGHED]
        return self._fitted(outcome, notices)

    def _job(self) -> Job:
        given, afterwards = self._given, self._afterwards
        return Job(
            afterwards.joint,
            given.steps,
            given.nuts,
            var_names=afterwards.var_names,
            chains=given.chains,
            tune=given.tune,
            thin=given.thin,
            initvals=afterwards.starts(given.start if given.initvals is None else given.initvals),
            entropy=seed_sequence(given.random_seed).entropy,
        )

    def _tempered(self, job: Job, after: Run | None = None) -> _Outcome:
        # Its import would cost every healthy run time.
        from mixwell.tempering.job import TemperedJob

        given, checkpoint = self._given, self._given.checkpoint
        # A checkpoint keeps only a whole pilot, so no call might get past one that could be cut off.
        deadline = self._deadline if checkpoint is None else math.inf
        if after is None:
            job = TemperedJob.of(job, given.threads, given.progressbar, deadline)
        else:
            job = TemperedJob.after(job, after, given.threads, given.progressbar, deadline)
            checkpoint = after.store.place_for_sequel()
        return self._outcome(job, checkpoint, "cpu", watchful=False)

    def _outcome(self, job: Job, checkpoint: Any, device: str, watchful: bool) -> _Outcome:
        """A `watchful` run gives up on `until_ess` if its chains are stranded in different modes."""
        given, model, thinning = self._given, self._model, None
        first, seeded = given.stopping.first, given.random_seed is not None
        launch = launched(job, model, first, seeded, checkpoint, given.executor, device)
        with launch as (job, run), progress_bars(run.progress, given.progressbar) as refresh:
            controls = Controls(
                advance=lambda: run.finish(given.threads, self._reporter(refresh), self._deadline),
                measure=lambda wanted: self._precision(job, run, wanted),
                hopeless=lambda: watchful and are_stranded(run),
            )
            ending, found = given.stopping.conduct(run, controls), []
            try:
                if given.compute_convergence_checks and not ending.interrupted:
                    found = collect.problems_of(run, model)
                if found and ending.reason == "draws" and device == "cpu" and may_thin(job):
                    thinning = Thinning(run)
                    ending = ending if thinning.lengthen(controls) else Ending("max_seconds")
                    found = collect.problems_of(run, model) if thinning.factor > 1 else found
            except KeyboardInterrupt:
                ending, found = Ending("interrupt"), []
        thin = thinning.factor if thinning else job.thin
        return _Outcome(job, run, thin, ending, ending.problems(run) + found)

    def _reporter(self, refresh: Callable[[], None]) -> Callable[[], None]:
        def report() -> None:
            if self._interrupt and self._interrupt.is_set():
                raise KeyboardInterrupt
            refresh()

        return report

    def _draws(self, job: Job, run: Run) -> Mapping[str, Any]:
        seed = np.random.SeedSequence(job.entropy, spawn_key=(job.chains + 1,))
        return self._afterwards.completed(collect.draws_of(run), seed)

    def _precision(self, job: Job, run: Run, wanted: float) -> Precision:
        found = precision_of(run, wanted, collect.labeller(run.plan.outputs, self._model))
        if not (added := self._afterwards.outputs) or not found.is_enough:
            return found
        draws = self._draws(job, run)
        rows = np.concatenate([as_columns(draws[name]) for name in added], 2)
        return ranked_precision(rows, wanted, collect.labeller(added, self._model))

    def _fitted(self, outcome: _Outcome, notices: list[str]) -> Fitted:
        job, run, model, problems = outcome.job, outcome.run, self._model, outcome.problems
        problems += job.problems(run) if self._given.compute_convergence_checks else []
        draws, interrupted = self._draws(job, run), outcome.ending.interrupted
        attrs = {
            "tuning_steps": max(chain.tuned for chain in run.chains),
            "thin": outcome.thin,
            "stopped_by": outcome.ending.reason,
            "problems": " ".join(problems),
            "sampling_time": time.perf_counter() - self._began,
        }

        def trace() -> "Trace":
            statistics = collect.statistics_of(run, hurried=interrupted)
            assembled = collect.assemble(model, draws, statistics, **attrs)
            job.complete(assembled, run)
            return self._given.pymc.finish(assembled, model)

        kind = UserWarning if interrupted else ConvergenceWarning
        return Fitted(draws, attrs, [*map(UserWarning, notices), *map(kind, problems)], trace)
