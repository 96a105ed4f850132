"""Work on an executor: a Dask `Client`, or any `concurrent.futures.Executor`."""

import pickle
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from typing import Any

import numpy as np

from mixwell.errors import SamplingError
from mixwell.native.blas import serial_blas
from mixwell.sampling.chain import Chain
from mixwell.sampling.fingerprint import release
from mixwell.sampling.job import Job
from mixwell.sampling.plan import Plan
from mixwell.sampling.runner import Run
from mixwell.sampling.store import Store
from mixwell.sampling.transport import pack

# How long a worker keeps a chain: long beside a round trip, and little to lose with the worker.
TASK_SECONDS = 1.0
# The most that a task sends back.
_TASK_BYTES = 2**25
_JOBS_KEPT = 4


def as_executor(executor: Any) -> Executor:
    if hasattr(executor, "get_executor"):
        # Dask would otherwise take equal tasks for one.
        return executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise TypeError(
            f"`executor` must be a Dask Client or a concurrent.futures.Executor, got {executor!r}"
        )
    return executor


def _call(sender: str, packed: bytes) -> Any:
    if sender != release():
        raise SamplingError("a worker has another version of mixwell: install the same one on all")
    function, args = pickle.loads(packed)
    return function(*args)


def submit(executor: Any, function: Callable[..., Any], *args: Any) -> Future[Any]:
    """`executor.submit`, for a function and arguments that may hold models, steps and lambdas."""
    return as_executor(executor).submit(_call, release(), pack((function, args)))


class _Worker(Run):
    """One chain, for a while. A slice is never aborted, since its state has to go back."""

    grace_seconds = 1e6


# In a worker, the latest jobs and their compiled plans.
_compiled: dict[str, tuple[Job, Plan]] = {}
_compiling = threading.Lock()


def _move(
    token: str, packed: bytes | None, snapshot: dict[str, np.ndarray], draws: int, seconds: float
) -> Any:
    """A chain's new snapshot, rows and statistics; or None if this worker must be sent the job."""
    with serial_blas():
        with _compiling:
            if token not in _compiled:
                if packed is None:
                    return None
                job = pickle.loads(packed)
                _compiled[token] = job, job.plan()
            job, plan = _compiled[token] = _compiled.pop(token)
            for old in list(_compiled)[:-_JOBS_KEPT]:
                del _compiled[old]
        chain = job.chain(plan, draws, job.seeds()[0])
        chain.restore(snapshot)
        run = _Worker([chain])
        run.finish(1, lambda: None, time.perf_counter() + seconds)
    return chain.snapshot(), run.rows[0], run.statistics[0]


class RemoteRun(Run):
    """Each slice of a chain is a task, from snapshot to snapshot.

    Workers hold nothing that can't be made again, so an executor may repeat a task anywhere.
    """

    def __init__(self, chains: Sequence[Chain], store: Store | None, job: Job, executor: Any):
        super().__init__(chains, store)
        self._executor, self._token, self._job = as_executor(executor), uuid.uuid4().hex, pack(job)
        self._sent: set[int] = set()

    def _thread_count(self, cores: int) -> int:
        return len(self.chains)

    def _optimise_what_pays(self, cpu_seconds: float, done: int) -> None:
        """The workers see to that."""

    def _advance(self, number: int, rows: np.ndarray, statistics: np.ndarray) -> None:
        chain, result = self.chains[number], None
        draws = chain.drawn + min(len(rows), _TASK_BYTES // (8 * sum(self.store.widths)) + 1)
        # A task that is running at the deadline is lost.
        seconds = min(TASK_SECONDS, max(0.02, (self._deadline - time.perf_counter()) / 4))
        # The job holds the data, so after the first time it goes only to a worker that asks.
        for job in (None, self._job) if number in self._sent else (self._job,):
            task = submit(self._executor, _move, self._token, job, chain.snapshot(), draws, seconds)
            while not wait([task], 0.02).done:
                if self._stopping:
                    task.cancel()
                    return
            if result := task.result():
                break
        assert result
        self._sent.add(number)
        snapshot, new_rows, new_statistics = result
        rows[: len(new_rows)], statistics[: len(new_rows)] = new_rows, new_statistics
        chain.restore(snapshot)
