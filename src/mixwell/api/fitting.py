"""From a job to its trace: the run, its checks, and tempering where the chains call for it."""

import importlib
import os
import time
import warnings
from dataclasses import dataclass
from typing import Any

from mixwell.model import Model
from mixwell.results import Trace
from mixwell.sampling.collect import labeller, problems_of, trace_of
from mixwell.sampling.job import Job
from mixwell.sampling.launch import launched
from mixwell.sampling.progress import progress_bars
from mixwell.sampling.runner import Run
from mixwell.sampling.stopping import Stopping, one_of_many


def _tempering() -> Any:
    """Imported on demand, so that a healthy run doesn't wait for it."""
    return importlib.import_module("mixwell.tempering.job")


@dataclass
class Fitting:
    """The arguments of `pm.sample` that say how a job is run, rather than what its draws are."""

    model: Model
    stopping: Stopping
    cores: int
    checkpoint: str | os.PathLike[str] | None
    executor: Any
    device: str
    seeded: bool
    progressbar: bool
    checks: bool

    def _run(self, job: Job, checkpoint: Any, watchful: bool) -> tuple[Run, list[str]]:
        """A `watchful` run gives up on `until_ess` if its chains are stranded in different modes."""
        stopping = self.stopping
        with launched(
            job, stopping.first, self.seeded, checkpoint, self.executor, self.device
        ) as run:
            with progress_bars(run.progress, self.progressbar) as refresh:
                stopping.conduct(
                    run, self.cores, refresh, lambda: watchful and _tempering().are_stranded(run)
                )
            found = []
            try:
                if self.checks and not stopping.interrupted:
                    found = problems_of(run, self.model)
            except KeyboardInterrupt:
                stopping.reason = "interrupt"
        return run, stopping.problems(run, labeller(run.plan, self.model)) + found

    def trace_of(self, job: Job) -> tuple[Trace, list[str]]:
        """The trace, and what is wrong with it."""
        if any(getattr(step, "tempers", False) for step in job.steps):
            if self.device != "cpu":
                raise ValueError("ParallelTempering runs on the CPU only: leave `device` out")
            job = _tempering().TemperedJob.of(job, self.cores, self.progressbar)
        watchful = not job.steps and job.chains > 1 and self.device == "cpu"
        run, problems = self._run(job, self.checkpoint, watchful)

        suspect = watchful and (problems or not self.checks) and not self.stopping.cut_short
        if suspect and _tempering().are_stranded(run):
            if not one_of_many.get():
                warnings.warn(_tempering().NOTICE, UserWarning, 3)
            job = _tempering().continuation(job, run, self.cores, self.progressbar)
            # It starts from where the chains ended, which a longer run would change.
            inner = self.checkpoint and os.path.join(
                self.checkpoint, f"tempering-{run.rows.shape[1]}"
            )
            run, problems = self._run(job, inner, watchful=False)

        trace = trace_of(
            run, self.model, self.stopping.interrupted, stopped_by=self.stopping.reason
        )
        if hasattr(job, "complete"):
            findings = job.complete(trace, run)
            problems += findings if self.checks else []
        seconds = time.perf_counter() - self.stopping.began
        trace.children["posterior"].attrs.update(problems=" ".join(problems), sampling_time=seconds)
        return trace, problems
