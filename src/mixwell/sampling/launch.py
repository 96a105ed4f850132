"""Sets a job up where it is to run. What a plain run doesn't need is imported on demand."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from mixwell.errors import suggestion
from mixwell.model import Model
from mixwell.native.blas import serial_blas
from mixwell.sampling.job import Job
from mixwell.sampling.runner import Run
from mixwell.sampling.steps import NUTS, Step

DEVICES = ("cpu", "gpu", "jax")


def check_device(device: str, executor: Any, steps: Sequence[Step]) -> None:
    if device not in DEVICES:
        raise ValueError(f"there is no device {device!r}. {suggestion(str(device), DEVICES)}")
    if device == "cpu":
        return
    if executor is not None:
        raise ValueError("give `executor` or `device`, not both")
    if len(steps) > 1 or not all(isinstance(step, NUTS) for step in steps):
        raise ValueError("a `device` runs one pm.NUTS for all variables, and no other `step`")


@contextmanager
def launched(
    job: Job,
    model: Model,
    draws: int,
    seeded: bool,
    checkpoint: str | os.PathLike[str] | None,
    executor: Any,
    device: str,
) -> Iterator[tuple[Job, Run]]:
    """The job as it is run, and a run that is ready for `finish` for as long as the block lasts."""
    if executor is not None:
        from mixwell.sampling.remote import RemoteRun, as_executor

        executor = as_executor(executor)
    elif device != "cpu":
        from mixwell.sampling.device import DeviceJob, DeviceRun, find_device

        found, job = find_device(device), DeviceJob.of(job)
    with ExitStack() as held:
        held.enter_context(serial_blas())
        if checkpoint is None:
            # A pilot's findings take the same form with a checkpoint and without, so they round alike.
            store, job = None, job.with_pilot(job.pilot())
        else:
            from mixwell.sampling.checkpoint import Checkpoint

            store = held.enter_context(Checkpoint(checkpoint, job, model, seeded))
            job = store.job
        chains = job.start(draws)
        if executor is not None:
            yield job, RemoteRun(chains, store, job, executor)
        elif device != "cpu":
            yield job, DeviceRun(chains, store, found)
        else:
            yield job, Run(chains, store)
