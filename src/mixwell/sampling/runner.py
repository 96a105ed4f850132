"""Runs chains side by side on threads, in short slices."""

import importlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from mixwell.sampling.chain import Chain

SLICE_SECONDS = 0.02
TICK_SECONDS = 0.1


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _blas() -> ThreadpoolController:
    # SciPy has a BLAS of its own, which can be controlled only once it is loaded.
    importlib.import_module("scipy.linalg")
    return ThreadpoolController().select(user_api="blas")


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: the chains use the cores, and its rounding must not depend on them."""
    with _blas_lock:
        _blas_limits.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        # Whichever run ends last undoes the first limit, which remembers the original setting.
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()


class Run:
    """Chains, and the arrays that their draws go to, shaped (chain, draw, column)."""

    def __init__(self, chains: Sequence[Chain]) -> None:
        self.chains, self.plan = chains, chains[0].plan
        shape = (len(chains), chains[0].schedule.draws)
        self.rows = np.empty((*shape, sum(node.size for node in self.plan.outputs.values())))
        self.statistics = np.empty((*shape, sum(len(u.step.statistics) for u in self.plan.updates)))
        self._queue = deque(
            (number, 16) for number, chain in enumerate(chains) if not chain.finished
        )
        self._failures: list[BaseException] = []

    def _work(self) -> None:
        """Give the chains slices in turn, each with as many transitions as fill its time."""
        try:
            while True:
                try:
                    number, count = self._queue.popleft()
                except IndexError:
                    return
                chain, began = self.chains[number], time.perf_counter()
                done = chain.advance(count, self.rows[number], self.statistics[number])
                if chain.abort[0]:
                    return
                if not chain.finished:
                    fitting = int(done * SLICE_SECONDS / (time.perf_counter() - began + 1e-9))
                    self._queue.append((number, max(1, min(fitting, 30 * count))))
        except BaseException as error:
            self._failures.append(error)
            self._abort()

    def _abort(self) -> None:
        for chain in self.chains:
            chain.abort[0] = 1

    def progress(self) -> list[tuple[str, int, int]]:
        return [
            (
                f"chain {number}: {'sampling' if chain.warmed_up else 'warm-up '}",
                chain.completed,
                chain.expected,
            )
            for number, chain in enumerate(self.chains)
        ]

    def keep_complete_draws(self) -> bool:
        """After an interruption, cut the arrays to the largest full block. False if it is empty."""
        drawn = np.array([chain.drawn for chain in self.chains])
        length = max(drawn, key=lambda n: n * (drawn >= n).sum())
        kept = drawn >= length
        self.chains = [chain for chain, keep in zip(self.chains, kept, strict=True) if keep]
        self.rows, self.statistics = (
            array[slice(None) if kept.all() else kept, :length]
            for array in (self.rows, self.statistics)
        )
        return bool(length)

    def _optimise_what_pays(self, cpu_seconds: float) -> None:
        """Optimised code is about twice as fast. Take it where that outweighs compiling it."""
        done, expected = (
            sum(getattr(c, name) for c in self.chains) for name in ("completed", "expected")
        )
        remaining = cpu_seconds * (expected - done) / max(done, 50)
        targets = [update.target for update in self.plan.updates]
        weights = {f: f.work * (8 if f in targets else 1) for f in self.plan.functions()}
        # The kernels' own work, which no compiling of ours shortens.
        whole = sum(weights.values()) + 8 * (300 + 3 * self.plan.layout.size)
        for function, weight in weights.items():
            if 0.5 * remaining * weight / whole > function.seconds_to_optimise:
                function.optimise()

    def finish(self, cores: int, report: Callable[[], None]) -> None:
        """Run to the end, calling `report` now and then. On any error, all chains stop first."""
        if any(update.step.calls_python for update in self.plan.updates):
            cores = 1
        workers = [threading.Thread(target=self._work) for _ in range(min(cores, len(self.chains)))]
        began, wait = time.perf_counter(), 0.003
        try:
            for worker in workers:
                worker.start()
            for worker in workers:
                while worker.join(wait) or worker.is_alive():  # type: ignore[func-returns-value]
                    self._optimise_what_pays((time.perf_counter() - began) * len(workers))
                    report()
                    wait = min(2 * wait, TICK_SECONDS)
        except BaseException:
            self._abort()
            for worker in workers:
                if worker.ident:
                    worker.join()
            raise
        if self._failures:
            raise self._failures[0]
