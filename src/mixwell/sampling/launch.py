"""Sets a job up where it is to run. What a plain run doesn't need is imported on demand."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from mixwell.errors import suggestion
from mixwell.sampling.job import Job
from mixwell.sampling.runner import Run, serial_blas

DEVICES = ("cpu", "gpu", "jax")


@contextmanager
def launched(
    job: Job,
    draws: int,
    seeded: bool,
    checkpoint: str | os.PathLike[str] | None,
    executor: Any,
    device: str,
) -> Iterator[Run]:
    """A run that is ready for `finish`, with what it needs held for as long as the block lasts."""
    if device not in DEVICES:
        raise ValueError(f"there is no device {device!r}. {suggestion(str(device), DEVICES)}")
    if device != "cpu" and executor is not None:
        raise ValueError("give `executor` or `device`, not both")
    if device != "cpu":
        from mixwell.sampling.device import DeviceJob, DeviceRun, find_device

        found, job = find_device(device), DeviceJob(**vars(job))
    with ExitStack() as held:
        held.enter_context(serial_blas())
        store = None
        if checkpoint is not None:
            from mixwell.sampling.checkpoint import Checkpoint

            store = held.enter_context(Checkpoint(checkpoint, job, seeded))
            job = store.job
        if executor is not None:
            from mixwell.sampling.remote import RemoteRun, as_executor

            executor = as_executor(executor)
            yield RemoteRun(job.start(draws), store, job, executor)
        elif device != "cpu":
            yield DeviceRun(job.start(draws), store, found)
        else:
            yield Run(job.start(draws), store)
