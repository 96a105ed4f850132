"""One Markov chain: its whole state, and how it moves on."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixwell.backends import Function, padded_zeros
from mixwell.backends.calls import raise_pending
from mixwell.errors import IndexRangeError, SamplingError
from mixwell.graph import evaluate
from mixwell.kernels import driver, random, warmup
from mixwell.kernels.records import Record
from mixwell.kernels.state import ABORTED, BAD_INDEX, CALLBACK_FAILED, State
from mixwell.sampling.plan import Plan
from mixwell.sampling.recorder import DrawingRecorder


@dataclass(frozen=True)
class Schedule:
    """`tune` transitions of warm-up, or None to let the kernels decide; then every `thin`th is a draw."""

    draws: int
    tune: int | None = None
    thin: int = 1


def _address(function: Function | DrawingRecorder | None) -> int:
    return function.entry.ctypes.data if function else 0


class Chain:
    """The draws depend on the plan, the schedule, the seed and the start, and on nothing else:
    not on how the work is cut into calls of `advance`, nor on the thread that makes them.
    """

    def __init__(self, plan: Plan, schedule: Schedule, seed: np.random.SeedSequence) -> None:
        self.plan, self.schedule = plan, schedule
        self.values = padded_zeros(plan.layout.size)
        self.values[plan.layout.span(plan.layout.beta)] = 1.0
        self.generator = random.new_state(seed)
        self.scratch = padded_zeros(plan.scratch_size)
        self.abort = np.zeros(1, np.int64)
        self.warmed_up, self.drawn, self.tuned = False, 0, 0
        self._errors: list[BaseException] = []
        self._callbacks: list[Any] = []
        self.kernels = [self._linked_state(update) for update in plan.updates]
        self._record = Record(
            driver.PLAN,
            kernels=np.array([state.record.ctypes.data for state in self.kernels]),
            kernel_count=len(self.kernels),
            recorder=_address(plan.recorder),
            row_size=sum(node.size for node in plan.outputs.values()),
        )

    def _linked_state(self, update: Any) -> State:
        state = update.step.new_state(update)
        state.transition, state.statistic_count = (
            update.step.entry.address,
            len(update.step.statistics),
        )
        state.target, state.enter, state.leave = map(
            _address, (update.target, update.enter, update.block.leave)
        )
        for name in ("values", "scratch", "generator", "abort"):
            setattr(state, name, getattr(self, name).ctypes.data)
        if callback := update.step.callback(update, state, self._errors):
            self._callbacks.append(callback)
            state.callback = ctypes.cast(callback, ctypes.c_void_p).value
        return state

    def place(self, values: np.ndarray, positions: list[np.ndarray]) -> None:
        """Put the chain at a point: the unknowns' values, and each kernel's position there."""
        self.values[: values.size] = values
        for state, position in zip(self.kernels, positions, strict=True):
            state.position, state.stale = position, 1

    @property
    def completed(self) -> int:
        """Transitions so far, which goes up while `advance` runs."""
        return self._record["completed"]

    @property
    def expected(self) -> int:
        """Transitions in all: a guess, until a warm-up without a set length has ended."""
        tune = self.schedule.tune
        if self.warmed_up:
            tune = self.tuned
        elif tune is None:
            ends = [state.window_end for state in self.kernels if state.adapting]
            tune = max([warmup.TYPICAL_LENGTH, *ends])
        return tune + self.schedule.draws * self.schedule.thin

    @property
    def finished(self) -> bool:
        return self.warmed_up and self.drawn >= self.schedule.draws

    def _warm_up_left(self) -> int:
        """Transitions until a kernel has to be steered again, or warm-up ends."""
        tune, waits = self.schedule.tune, []
        for update, state in zip(self.plan.updates, self.kernels, strict=True):
            while state.adapting and state.iteration >= state.window_end:
                update.step.steer(update, state, tune)
            if state.adapting:
                waits.append(state.window_end - state.iteration)
        return min(waits, default=(tune or 0) - self.completed)

    def advance(self, count: int, rows: np.ndarray, statistics: np.ndarray, first: int = 0) -> int:
        """Make at most `count` transitions, and return how many. Draw d goes to row d - `first`."""
        before = self.completed
        if not self.warmed_up and (left := self._warm_up_left()) > 0:
            driver.advance(self._record.address, min(count, left), 0, 0)
        else:
            if not self.warmed_up:
                self.warmed_up, self.tuned = True, self.completed
            self._draw(count, rows[self.drawn - first :], statistics[self.drawn - first :])
        self.raise_failure()
        return self.completed - before

    def _draw(self, count: int, rows: np.ndarray, statistics: np.ndarray) -> None:
        """A call may end between two draws, so that heavy thinning can't make it long."""
        thin = self.schedule.thin
        to_next = self.tuned + (self.drawn + 1) * thin - self.completed
        self._record.set(thin=to_next, warmed_up=True)
        if count < to_next:
            driver.advance(self._record.address, count, 0, 0)
        else:
            wanted = min(count // thin if to_next == thin else 1, len(rows))
            self.drawn += driver.advance(self._record.address, wanted, rows, statistics)

    def raise_failure(self) -> None:
        """Raise whatever has stopped a kernel, unless it was told to stop."""
        if self._errors:
            raise self._errors[0]
        for update, state in zip(self.plan.updates, self.kernels, strict=True):
            if state.status == BAD_INDEX:
                update.block.leave(state.position, self.values, state.density, scratch=self.scratch)
                explain_bad_index(self.plan, self.values)
            if state.status == CALLBACK_FAILED:
                raise_pending()
            if state.status not in (0, ABORTED):
                raise SamplingError(update.failure(state))

    def snapshot(self) -> dict[str, np.ndarray]:
        """The chain's state between two calls of `advance`, as plain arrays."""
        saved = {
            "values": self.values.copy(),
            "generator": self.generator.copy(),
            "counts": np.array([self.completed, self.drawn, self.tuned, self.warmed_up]),
        }
        for number, state in enumerate(self.kernels):
            saved |= {f"{number}.{name}": array for name, array in state.snapshot().items()}
        return saved

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        """Go on from the snapshot of a chain with the same plan and schedule."""
        self.values[:], self.generator[:] = saved["values"], saved["generator"]
        completed, self.drawn, self.tuned, warmed_up = saved["counts"].tolist()
        self._record.set(completed=completed)
        self.warmed_up = bool(warmed_up)
        for number, state in enumerate(self.kernels):
            prefix = f"{number}."
            state.restore(
                {k.removeprefix(prefix): v for k, v in saved.items() if k.startswith(prefix)}
            )


def point_at(plan: Plan, values: np.ndarray) -> dict[Any, np.ndarray]:
    """The value of each unknown, by its node."""
    nodes = [unknown.node for unknown in plan.joint.unknowns]
    return {node: values[plan.layout.span(node)].reshape(node.shape) for node in nodes}


def explain_bad_index(plan: Plan, values: np.ndarray) -> None:
    """Compiled code only says that an index was out of range. The interpreter says which."""
    joint = plan.joint
    expressions = [(f.name, f.elementwise()) for f in joint.all_factors()] + list(
        joint.outputs.items()
    )
    for name, node in expressions:
        try:
            evaluate([node], point_at(plan, values))
        except IndexRangeError as error:
            raise IndexRangeError(f"{name!r}: at a point that the model allows, {error}") from None
