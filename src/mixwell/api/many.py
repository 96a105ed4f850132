"""`pm.sample_many`."""

import gc
import os
import pickle
import threading
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mixwell.api.fitting import Arguments, Fitting
from mixwell.api.sample import arguments_of
from mixwell.errors import ConvergenceWarning, SamplingError
from mixwell.model.building import built
from mixwell.sampling.progress import progress_bars
from mixwell.sampling.remote import as_executor, submit
from mixwell.sampling.runner import TICK_SECONDS
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.transport import pack

__all__ = ["sample_many"]

# A task on an executor has up to this many data sets, as long as there are that many tasks too.
_BATCH = 32
# Most of a small fit is Python, which threads can't share out. Processes take a second to start.
_WORTH_PROCESSES = 100
_REFUSED = {
    "model": "`build` makes one for each data set",
    "checkpoint": "that holds one fit. Call pm.sample with a path for each data set",
}
Batch = Sequence[tuple[Any, np.random.SeedSequence]]
# Takes one batch at a time.
Lane = Callable[[Batch], Future[list[Any]]]


@dataclass
class _Fitter:
    build: Callable[[Any], Any]
    arguments: Arguments

    def here(self, interrupt: threading.Event | None, batch: Batch) -> list[Any]:
        results: list[Any] = []
        for data, seed in batch:
            try:
                arguments = replace(self.arguments, model=built(self.build, data), random_seed=seed)
                results.append(Fitting(arguments, interrupt).result().trace())
            except Exception as error:
                # Its frames would keep the whole run alive.
                traceback.clear_frames(error.__traceback__)
                results.append(error)
        return results

    def on_worker(self, batch: Batch) -> list[Any]:
        return [_portable(x) if isinstance(x, Exception) else x for x in self.here(None, batch)]


def _portable(error: Exception) -> Exception:
    """An error that can't be unpickled would take its batch with it."""
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return SamplingError(f"{type(error).__name__}: {error}")


def _gather(lanes: Sequence[Lane], items: Batch, size: int, progressbar: bool) -> dict[int, Any]:
    """The results by position, less those that Ctrl-C has cut off."""
    results: dict[int, Any] = {}
    tasks: dict[Future[Any], tuple[Lane, range]] = {}
    idle = list(lanes)
    waiting = deque(range(len(items))[at : at + size] for at in range(0, len(items), size))

    def failed(places: range, error: BaseException) -> None:
        """A task fails if its worker dies, say. Each of its data sets is then tried by itself."""
        if len(places) == 1:
            results[places[0]] = error
        else:
            waiting.extend(range(place, place + 1) for place in places)

    def start(places: range) -> None:
        try:
            task = idle[-1]([items[place] for place in places])
        except Exception as error:
            failed(places, error)
        else:
            tasks[task] = idle.pop(), places

    def end(task: Future[Any]) -> None:
        lane, places = tasks.pop(task)
        idle.append(lane)
        if error := task.exception():
            failed(places, error)
        else:
            results.update(zip(places, task.result(), strict=True))

    try:
        with progress_bars(lambda: [("data sets", len(results), len(items))], progressbar) as show:
            shown = time.perf_counter()
            while waiting or tasks:
                while waiting and idle:
                    start(waiting.popleft())
                for task in wait(tasks, TICK_SECONDS, FIRST_COMPLETED).done:
                    end(task)
                if time.perf_counter() > shown + TICK_SECONDS:
                    shown = time.perf_counter()
                    show()
    except KeyboardInterrupt:
        for task in [task for task in tasks if task.done()]:
            end(task)
        if not results:
            raise
    finally:
        for task in tasks:
            task.cancel()
    return results


def _can_travel(*things: Any) -> bool:
    try:
        pack(things)
    except (TypeError, pickle.PicklingError):
        return False
    return True


def _to_process(count: int, fitter: _Fitter, batch: Batch) -> Future[list[Any]]:
    """The pool is asked for each time, which replaces it if a worker has died."""
    import loky

    # Workers that were started in another directory would open other files, and are not reused.
    pool = loky.get_reusable_executor(count, initializer=_start_worker, env={"PWD": os.getcwd()})
    return submit(pool, fitter.on_worker, batch)


def _start_worker() -> None:
    """Searching the imported modules for garbage again and again costs a small fit an eighth."""
    gc.freeze()


def _on_this_machine(
    build: Callable[[Any], Any], arguments: Arguments, items: Batch, progressbar: bool
) -> dict[int, Any]:
    """On threads; or on one, with a process for each other core."""
    cores, interrupt = arguments.threads, threading.Event()
    fitter = _Fitter(build, replace(arguments, cores=max(1, cores // max(len(items), 1))))
    threads = ThreadPoolExecutor(cores)
    lanes: list[Lane] = [lambda batch: threads.submit(fitter.here, interrupt, batch)] * cores
    size = 1
    worthwhile = len(items) >= _WORTH_PROCESSES and cores > 1 and arguments.device == "cpu"
    if worthwhile and _can_travel(fitter, items[0]):
        # Two lanes for each process, so that it never waits for work.
        lanes = [*[partial(_to_process, cores - 1, fitter)] * 2 * (cores - 1), lanes[0]]
        size = min(8, len(items) // (8 * len(lanes)) + 1)
    try:
        return _gather(lanes, items, size, progressbar)
    finally:
        interrupt.set()
        threads.shutdown(wait=False)


def _report(results: Mapping[Any, Any]) -> None:
    errors = {key: x for key, x in results.items() if isinstance(x, BaseException)}
    problems = {
        key: problem
        for key, x in results.items()
        if key not in errors and (problem := x.children["posterior"].attrs.get("problems"))
    }
    for found, words, category in (
        (errors, "failed, and have their error in place of a trace", UserWarning),
        (problems, "have problems, kept in trace.posterior.attrs['problems']", ConvergenceWarning),
    ):
        if found:
            keys = ", ".join(map(repr, list(found)[:10])) + (", ..." if len(found) > 10 else "")
            first = next(iter(found.values()))
            cause = f"{type(first).__name__}: {first}" if found is errors else first
            message = f"{len(found)} of {len(results)} fits {words}: {keys}. The first: {cause}"
            warnings.warn(message, category, stacklevel=3)


def sample_many(
    build: Callable[[Any], Any],
    datasets: Iterable[Any] | Mapping[Any, Any],
    draws: int | None = None,
    *,
    executor: Any = None,
    cores: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    **options: Any,
) -> Any:
    """Fit `build(data)` to each data set. Returns a list of traces, or a dictionary for one.

    build: returns a `pm.Model`, or just declares the variables.
    datasets: a list or a dictionary of whatever `build` takes.
    executor: a Dask `Client` or a `concurrent.futures.Executor`. By default they run on this
        machine: on threads, and from 100 data sets on in worker processes as well.
    cores: how many to use; on an executor, how many for each fit, by default one.
    draws, options: passed on to `pm.sample`, for each fit.

    A data set that fails has its exception in place of a trace. Each fit's draws depend on the
    seed and on its position, and not on where it runs. Ctrl-C returns the fits so far.
    """
    for name, reason in _REFUSED.items():
        if options.get(name) is not None:
            raise TypeError(f"sample_many takes no `{name}`: {reason}")
    arguments = arguments_of(draws=draws, cores=cores, progressbar=False, **options)
    if not callable(build):
        raise TypeError(f"`build` must be a function of one data set, got {build!r}")
    if isinstance(datasets, str) or hasattr(datasets, "columns") or not np.iterable(datasets):
        raise TypeError(
            f"`datasets` must be a list or dictionary of data sets, got {type(datasets)}"
        )
    keyed = dict(datasets if isinstance(datasets, Mapping) else enumerate(datasets))
    items = list(zip(keyed.values(), seed_sequence(random_seed).spawn(len(keyed)), strict=True))

    if executor is None:
        found = _on_this_machine(build, arguments, items, progressbar)
    else:
        fit = _Fitter(build, replace(arguments, cores=cores or 1)).on_worker
        lanes = [partial(submit, as_executor(executor), fit)] * len(items)
        found = _gather(lanes, items, min(_BATCH, len(items) // _BATCH + 1), progressbar)

    missing = SamplingError("interrupted before this data set had been fitted")
    results = {key: found.get(place, missing) for place, key in enumerate(keyed)}
    if len(found) == len(results) > 0 and all(isinstance(x, BaseException) for x in found.values()):
        # The fault is then in the model or the options, rather than in a data set.
        raise found[0]
    _report(results)
    return results if isinstance(datasets, Mapping) else list(results.values())
