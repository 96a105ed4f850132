"""What moves particles: the kernels of one thread, their settings, and the threads themselves."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixwell.kernels import tempering
from mixwell.kernels.metric import Metric
from mixwell.native.blas import serial_blas
from mixwell.native.processor import available_cores
from mixwell.sampling.chain import Chain, Schedule
from mixwell.sampling.plan import Plan
from mixwell.sampling.progress import progress_bars
from mixwell.sampling.remote import as_executor, submit
from mixwell.sampling.runner import TICK_SECONDS
from mixwell.sampling.steps import check_count
from mixwell.sampling.stopping import OutOfTimeError
from mixwell.tempering.mixture import Mixture

_MOST_HALVINGS = 6


@dataclass
class Tuning:
    """The kernels' settings at one temperature. NUTS is left out unless it has a `path_step`."""

    mixture: Mixture | None
    discrete_scale: np.ndarray
    leap_step: float = 1.0
    path_step: float | None = None
    # How many make a particle all but forget where it was.
    sweeps: int = 1
    leaps_in_sweep: int = 2

    @property
    def has_several_modes(self) -> bool:
        return self.mixture is not None and len(self.mixture.components) > 1

    @cached_property
    def metric(self) -> Metric:
        """The shape of the heaviest mode."""
        assert self.mixture
        colouring = self.mixture.components[0].colouring
        if colouring.ndim == 1:
            return Metric.diagonal(colouring)
        scale = np.sqrt(np.square(colouring).sum(0))
        _, stretch, directions = np.linalg.svd(colouring / scale)
        return Metric(scale, directions, stretch)


class Walker:
    """One set of kernels, with its own generator. Only one thread may use it at a time."""

    def __init__(self, plan: Plan, seed: np.random.SeedSequence, abort: np.ndarray) -> None:
        self._chain, self._abort = Chain(plan, Schedule(0), seed), abort
        self.generator = self._chain.generator
        self.state, *others = self._chain.kernels
        self._hamiltonian = self._discrete = self._tuning = None
        for update, state in zip(plan.updates[1:], others, strict=True):
            state.adapting = 0
            if update.step.uses_gradient:
                self._hamiltonian, state.max_halvings = state, _MOST_HALVINGS
            else:
                self._discrete, self.state.discrete = state, state.record.ctypes.data
        for state in self._chain.kernels:
            state.abort = abort.ctypes.data

    def _install(self, mixture: Mixture) -> None:
        state, components = self.state, mixture.components
        count, size, span = len(components), mixture.size, state.span
        state.components, state.freedom = count, mixture.freedom
        state.dense = components[0].colouring.ndim == 2
        state.allocate("weights", count)[:] = mixture.weights
        state.allocate("heights", count)[:] = mixture.heights
        state.allocate("means", count * size)[:] = np.concatenate([c.mean for c in components])
        state.allocate("views", 2 * count * (1 + span))
        for name in ("colouring", "whitening"):
            rows = np.vstack([getattr(c, name) for c in components])
            state.allocate(name, len(rows) * span).reshape(-1, span)[:, :size] = rows

    def tune(self, tuning: Tuning, sweeps: int, stays: bool = False) -> None:
        """Take these settings, and count acceptances afresh. With `stays`, no leap changes mode."""
        state, hamiltonian = self.state, self._hamiltonian
        if tuning is not self._tuning:
            self._tuning, state.hamiltonian = tuning, 0  # type: ignore[assignment]
            if tuning.mixture:
                self._install(tuning.mixture)
            if self._discrete:
                self._discrete.scale = tuning.discrete_scale
        if hamiltonian and tuning.path_step:
            if not state.hamiltonian:
                tuning.metric.install(hamiltonian)
            hamiltonian.step, state.hamiltonian = tuning.path_step, hamiltonian.record.ctypes.data
        state.step, state.sweeps, state.stays = tuning.leap_step, sweeps, stays
        state.leaps = state.leap_acceptance = state.paths = state.path_acceptance = 0
        state.leaps_in_sweep, state.gradients = tuning.leaps_in_sweep, 0

    def raise_failure(self) -> None:
        if self._abort[0]:
            raise CancelledError
        if self.state.status:
            # A kernel that was lent the particle has passed its status on, and knows the cause.
            if any(other.status for other in self._chain.kernels[1:]):
                self.state.status = 0
            self._chain.raise_failure()

    def anneal(self, particles: np.ndarray, betas: Sequence[float] | np.ndarray) -> None:
        """Weigh and move the particles, in place, at each inverse temperature after the first."""
        if not particles.flags.c_contiguous or particles.shape[-1] != self.state.size + 3:
            raise ValueError("the particles aren't contiguous rows of this path")
        steps = np.array(betas, float)
        count = particles.size // particles.shape[-1]
        tempering.anneal(self.state.record, particles, count, steps, len(steps) - 1)
        self.raise_failure()

    def measure(self, particles: np.ndarray) -> np.ndarray:
        """Fill in the two parts of each particle's log density."""
        self.anneal(particles, [1.0])
        return particles


class Crew:
    """Runs tasks on threads, while the caller's own redraws the progress and awaits Ctrl-C.

    Work is cut into tasks without regard to the number of threads, so no result depends on it.
    """

    def __init__(
        self,
        cores: int | None,
        executor: Any = None,
        progressbar: bool = False,
        deadline: float = math.inf,
    ) -> None:
        self.cores = available_cores() if cores is None else check_count("cores", cores, 1)
        self.abort, self.deadline, self._progressbar = np.zeros(1, np.int64), deadline, progressbar
        self.executor = executor if executor is None else as_executor(executor)
        self.stage, self.done, self.total = "starting", 0, 1
        self._held, self._busy = ExitStack(), dict[Plan, float]()

    def __enter__(self) -> Crew:
        self._held.enter_context(serial_blas())
        self._threads, self._thread = (
            self._held.enter_context(ThreadPoolExecutor(count)) for count in (self.cores, 1)
        )
        return self

    def __exit__(self, *error: Any) -> None:
        self.abort[0] = 1
        self._held.close()

    @cached_property
    def _redraw(self) -> Callable[[], None]:
        """The progress bar first appears when there is something to wait for."""
        bars = progress_bars(lambda: [(self.stage, self.done, self.total)], self._progressbar)
        return self._held.enter_context(bars)

    def _check_deadline(self) -> None:
        if time.perf_counter() > self.deadline:
            raise OutOfTimeError(
                "`max_seconds` ran out during the search for modes and temperatures, so there "
                "are no draws. Allow more time"
            )

    def refresh(self) -> None:
        """To be called now and then during long work."""
        self._check_deadline()
        self._redraw()

    def begin(self, stage: str, total: int) -> None:
        self.stage, self.done, self.total = stage, 0, total

    def _optimise_what_pays(self, plan: Plan, seconds: float) -> None:
        """Tempering is long work, so compiling pays once it costs no more than was spent so far."""
        self._busy[plan] = self._busy.get(plan, 0.0) + seconds
        for update in plan.updates:
            if self._busy[plan] > update.target.seconds_to_optimise:
                update.target.optimise()

    def map(self, plan: Plan, task: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        """The results of tasks that run the plan's functions."""
        pool = self._thread if any(f.calls_python for f in plan.functions()) else self._threads
        futures = [pool.submit(_quietly, task, *args) for args in zip(*arguments, strict=True)]
        pending, patience = set(futures), 0.002
        while pending:
            began = time.perf_counter()
            finished, pending = wait(pending, patience, FIRST_EXCEPTION)
            for future in finished:
                future.result()
            self._optimise_what_pays(plan, time.perf_counter() - began)
            self._check_deadline()
            if self._busy[plan] > TICK_SECONDS:
                self._redraw()
            patience = min(2 * patience, TICK_SECONDS)
        return [future.result() for future in futures]

    def replicate(
        self, plan: Plan, task: Callable[..., Any], job: Any, seeds: Sequence[Any]
    ) -> list[Any]:
        """`task(job, seed, crew)` for each seed: on the executor, if there is one."""
        if self.executor is None:
            return self.map(plan, lambda seed: task(job, seed, self), seeds)
        futures = [submit(self.executor, _alone, task, job, seed) for seed in seeds]
        try:
            return [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()


def _quietly(task: Callable[..., Any], *args: Any) -> Any:
    """A user's function is called far from its modes, where overflow and log(0) are expected."""
    with np.errstate(all="ignore"):
        return task(*args)


def _alone(task: Callable[..., Any], job: Any, seed: Any) -> Any:
    with Crew(1) as crew:
        return crew.replicate(job.ladder.plan, task, job, [seed])[0]


class Team:
    """Walkers that share out a population of particles."""

    SIZE = 4

    def __init__(self, plan: Plan, crew: Crew, seed: np.random.SeedSequence) -> None:
        self.plan, self._crew = plan, crew
        self._walkers = [Walker(plan, own, crew.abort) for own in seed.spawn(self.SIZE)]

    def measure(self, particles: np.ndarray) -> np.ndarray:
        self._crew.map(self.plan, Walker.measure, self._walkers, self._shares(particles))
        return particles

    def _shares(self, particles: np.ndarray) -> list[np.ndarray]:
        return np.array_split(particles, self.SIZE)

    def move(
        self, particles: np.ndarray, beta: float, tuning: Tuning, sweeps: int, stays: bool = False
    ) -> list[float]:
        """Returns the acceptance rates of leaps and of NUTS, and the gradients of a NUTS path.

        Those of a move that wasn't used are NaN.
        """

        def task(walker: Walker, share: np.ndarray) -> list[list[float]]:
            walker.tune(tuning, sweeps, stays)
            walker.anneal(share, [beta, beta])
            state = walker.state
            totals = [state.leap_acceptance, state.path_acceptance, state.gradients]
            return [totals, [state.leaps, state.paths, state.paths]]

        counts = np.sum(self._crew.map(self.plan, task, self._walkers, self._shares(particles)), 0)
        return [total / count if count else np.nan for total, count in counts.T]
