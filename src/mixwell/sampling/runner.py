"""Runs chains side by side on threads, in short slices."""

import math
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.sampling.chain import Chain
from mixwell.sampling.passes import MOST_SHARING
from mixwell.sampling.store import Store

SLICE_SECONDS = 0.02
TICK_SECONDS = 0.1


class Run:
    """Chains, and the store that their draws go to.

    Once `finish` has ended, in whatever way, `rows` and `statistics` hold the draws, shaped
    (chain, draw, column).
    """

    # How long a slice is given to end by itself, and then to notice that it has been aborted.
    grace_seconds = 0.1

    def __init__(self, chains: Sequence[Chain], store: Store | None = None) -> None:
        self.chains, self.plan = chains, chains[0].plan
        self.store = store or Store()
        self.store.attach(chains)
        self.rows, self.statistics = self.store.draws(range(len(chains)), 0)
        functions, steps = self.plan.functions(), [update.step for update in self.plan.updates]
        self._calls_python = any(f.calls_python for f in functions) or any(
            step.calls_python for step in steps
        )
        # The transitions that fill each chain's slice. The first is short if they may be slow.
        slow = self._calls_python or any(function.work > 1e5 for function in functions)
        self._counts = [1 if slow else 16] * len(chains)
        self._passes = [shared for update in self.plan.updates for shared in update.block.passes]
        self._deadline = math.inf
        self._waiting: list[int] = []
        self._lock = threading.Lock()
        self._stopping = False
        self._optimising: set[Any] = set()

    def aim_at(self, draws: int) -> None:
        """Set how many draws each chain is to have. Those that it makes don't depend on that."""
        self.store.reserve(draws)
        for chain in self.chains:
            chain.schedule = replace(chain.schedule, draws=draws)

    def _advance(self, number: int, rows: np.ndarray, statistics: np.ndarray) -> None:
        """One slice of a chain's work, whose draws go to the start of the arrays."""
        chain, count, began = self.chains[number], self._counts[number], time.perf_counter()
        done = chain.advance(count, rows, statistics, chain.drawn)
        fitting = int(done * SLICE_SECONDS / (time.perf_counter() - began + 1e-9))
        self._counts[number] = max(1, min(fitting, 30 * count))

    def _slices(self) -> None:
        """Give each slice to the chain that is furthest behind, so that a stop wastes few draws."""
        while not self._stopping:
            with self._lock:
                if not self._waiting:
                    return
                number = min(self._waiting, key=lambda n: self.chains[n].drawn)
                self._waiting.remove(number)
            with self.store.slice_of(number) as (rows, statistics):
                self._advance(number, rows, statistics)
            if not self.chains[number].finished:
                with self._lock:
                    self._waiting.append(number)

    def _work(self, ended: queue.SimpleQueue[BaseException | None]) -> None:
        try:
            self._slices()
            ended.put(None)
        except BaseException as error:
            ended.put(error)

    def progress(self) -> list[tuple[str, int, int]]:
        return [
            (
                f"chain {number}: {'sampling' if chain.warmed_up else 'warm-up '}",
                chain.completed,
                chain.expected,
            )
            for number, chain in enumerate(self.chains)
        ]

    def _optimise_what_pays(self, cpu_seconds: float, done: int) -> None:
        """Optimised code is about twice as fast. Take it where that outweighs compiling it."""
        left = sum(chain.expected - chain.completed for chain in self.chains)
        remaining = cpu_seconds * max(left, done) / max(done, 50)
        calls = {f: n for update in self.plan.updates for f, n in update.calls().items()}
        weights = {f: f.work * calls.get(f, 1) for f in self.plan.functions()}
        # The kernels' own work, which no compiling of ours shortens.
        whole = sum(weights.values()) + 8 * (300 + 3 * self.plan.layout.size)
        for function, weight in weights.items():
            seconds = function.seconds_to_optimise
            if 0.5 * remaining * weight / whole > seconds and function not in self._optimising:
                self._optimising.add(function)
                if seconds < TICK_SECONDS:
                    function.optimise()
                else:
                    # This thread has to stay free for Ctrl-C and for checkpoints.
                    threading.Thread(target=function.optimise).start()

    def _thread_count(self, cores: int) -> int:
        if self._calls_python:
            return 1
        # Chains can share a pass over the data only if they are under way together.
        return max(cores, MOST_SHARING) if self._passes else cores

    def finish(self, cores: int, report: Callable[[], None], deadline: float = math.inf) -> bool:
        """Run to the end, calling `report` now and then. On any error, all chains stop first.

        Returns False if `time.perf_counter()` reached the deadline before that.
        """
        self._deadline = deadline
        for shared in self._passes:
            shared.cores = cores
        self._waiting = [n for n, chain in enumerate(self.chains) if not chain.finished]
        # Thread.join can't serve: interrupted, it may take a running thread for ended.
        ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        threads = min(self._thread_count(cores), len(self._waiting))
        before = sum(chain.completed for chain in self.chains)
        began, wait, running = time.perf_counter(), 0.03, 0
        try:
            for _ in range(threads):
                running += 1
                threading.Thread(target=self._work, args=(ended,)).start()
            while running and time.perf_counter() < deadline:
                try:
                    error = ended.get(timeout=max(0.0, min(wait, deadline - time.perf_counter())))
                except queue.Empty:
                    done = sum(chain.completed for chain in self.chains) - before
                    self._optimise_what_pays((time.perf_counter() - began) * threads, done)
                    self.store.save(when_due=True)
                    report()
                    wait = min(2 * wait, TICK_SECONDS)
                    continue
                running -= 1
                if error:
                    raise error
        finally:
            try:
                self._stop(ended, running)
                self.store.save()
            finally:
                self._collect()
        return self.rows.shape[:2] == (len(self.chains), self.chains[0].schedule.draws)

    def _stop(self, ended: queue.SimpleQueue[BaseException | None], running: int) -> None:
        """Let the slices end. Those that take too long are aborted, and their work is lost."""
        self._stopping = bool(running)
        for aborting in (False, True) if running else ():
            for chain in self.chains:
                chain.abort[0] = aborting
            end = time.perf_counter() + self.grace_seconds
            with suppress(queue.Empty):
                while running:
                    ended.get(timeout=max(0.0, end - time.perf_counter()))
                    running -= 1

    def _collect(self) -> None:
        """The chains that have draws, cut to the shortest: a slow one may be what shows a problem."""
        counts = self.store.counts()
        kept = [number for number, count in enumerate(counts) if count] or range(len(counts))
        length = min(self.chains[0].schedule.draws, *[counts[number] for number in kept])
        self.rows, self.statistics = self.store.draws(kept, length)
