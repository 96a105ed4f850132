"""Runs the chains of a recipe side by side, and wraps their draws in a `Trace`."""

import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from mixwell.errors import ConvergenceWarning
from mixwell.native.processor import available_cores
from mixwell.results.checks import find_problems
from mixwell.results.trace import Trace, group
from mixwell.sampling.progress import progress_bars
from mixwell.sampling.runner import SLICE_SECONDS, TICK_SECONDS
from mixwell.sampling.steps import check_count

# Does the steps of one chain from a first up to a last, which is left out.
Advance = Callable[[int, int], object]


def run_chains(
    chains: Sequence[Advance], stages: Sequence[int], cores: int | None, progressbar: bool
) -> None:
    """Take each chain through stages of these lengths, in slices that never span two of them."""
    cores = available_cores() if cores is None else check_count("cores", cores, 1)
    done, stop = [0] * len(chains), threading.Event()

    def work(number: int) -> None:
        count = 1
        for end in np.cumsum(stages).tolist():
            while done[number] < end and not stop.is_set():
                began, last = time.perf_counter(), min(done[number] + count, end)
                chains[number](done[number], last)
                done[number] = last
                if time.perf_counter() - began < SLICE_SECONDS:
                    count *= 2

    def bars() -> list[tuple[str, int, int]]:
        return [(f"chain {number}", count, sum(stages)) for number, count in enumerate(done)]

    with ThreadPoolExecutor(cores) as pool, progress_bars(bars, progressbar) as refresh:
        try:
            futures = [pool.submit(work, number) for number in range(len(chains))]
            while wait(futures, TICK_SECONDS).not_done:
                refresh()
        finally:
            stop.set()
    for future in futures:
        future.result()


def checked_trace(
    draws: Mapping[str, np.ndarray],
    dims: Mapping[str, Sequence[str]],
    watched: Mapping[str, np.ndarray],
    **attrs: Any,
) -> Trace:
    """The trace, after a warning for each problem with the `watched` series, shaped (chain, draw)."""
    problems, names = [], list(watched)
    if watched:
        series = np.stack(list(watched.values()), -1).astype(float)
        problems = find_problems(series, {}, lambda column: names[column])
    for problem in problems:
        warnings.warn(problem, ConvergenceWarning, stacklevel=3)
    attrs |= {"inference_library": "mixwell", "problems": " ".join(problems)}
    return Trace(children={"posterior": Trace(group(draws, dims, {}, attrs=attrs))})
