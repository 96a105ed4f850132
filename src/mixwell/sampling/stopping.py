"""When a run ends: at a number of draws, at a precision, or at a time."""

import math
import numbers
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixwell.errors import SamplingError
from mixwell.results import series
from mixwell.results.checks import RHAT_LIMIT
from mixwell.results.diagnostics import Columns
from mixwell.sampling.ondisk import column_blocks
from mixwell.sampling.plan import Plan
from mixwell.sampling.runner import Run
from mixwell.sampling.steps import check_count
from mixwell.sampling.store import TraceTooLargeError

DEFAULT_DRAWS, MAX_DRAWS = 1000, 100_000
# With fewer draws than this in a chain, R-hat and ESS are too noisy to stop on.
_FIRST_LOOK = 200
# A run that time may cut short sets aside room for this many draws, and then doubles that.
_FIRST_ROOM = 4096

# Set while a fit is one of many. Its problems are then reported with the rest's, and since Ctrl-C
# reaches only the main thread, this event passes it on.
one_of_many: ContextVar[threading.Event | None] = ContextVar("one_of_many", default=None)


class OutOfTimeError(SamplingError):
    """`max_seconds` ran out before there were any draws."""


def _check_positive(name: str, value: Any) -> None:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not float(value) > 0:
        raise ValueError(f"{name} must be positive, got {value}")


@dataclass(frozen=True)
class Precision:
    """The least bulk or tail ESS and the greatest R-hat, and the column that is furthest off."""

    ess: float
    rhat: float
    column: int

    def shortfall(self, wanted: float) -> float:
        """About how many times the draws are needed. R-hat − 1 falls as 1 / draws."""
        return max(wanted / self.ess if self.ess else math.inf, (self.rhat - 1) / (RHAT_LIMIT - 1))

    def meets(self, wanted: float) -> bool:
        return self.ess >= wanted and self.rhat < RHAT_LIMIT


def _ranked(rows: Any, columns: np.ndarray, wanted: float) -> Precision:
    parts = [
        Columns.in_blocks(block, lambda c: [np.fmin(c.ess_bulk, c.ess_tail), c.rhat_rank])
        for block in column_blocks(rows, columns)
    ]
    ess, rhat = np.concatenate(parts, 1)
    ess, rhat = np.nan_to_num(ess, nan=np.inf), np.nan_to_num(rhat, nan=1.0, posinf=np.inf)
    worst = np.fmax(wanted / ess, (rhat - 1) / (RHAT_LIMIT - 1)).argmax()
    return Precision(ess.min(), rhat.max(), int(columns[worst]))


def precision_of(rows: Any, plan: Plan, wanted: float) -> Precision:
    """A constant column is taken to be so by construction, unless a whole unknown is constant."""
    blocks = [(series.mixing(b).ess, (b != b[:1, :1]).any((0, 1))) for b in column_blocks(rows)]
    plain, moves = (np.concatenate(part) for part in zip(*blocks, strict=True))
    unknowns = {unknown.name for unknown in plan.joint.unknowns}
    for name, (node, offset) in zip(plan.outputs, plan.row, strict=True):
        must_move = node.value is None and (name in unknowns or not moves.any())
        if must_move and not moves[offset : offset + node.size].any():
            return Precision(0.0, math.inf, offset)
    if not moves.any():
        return Precision(math.inf, 1.0, 0)
    # Ranking is slow, so the columns that look worst get the first chance to say "not yet".
    columns = np.flatnonzero(moves)
    worst = _ranked(rows, np.sort(columns[np.argsort(plain[columns])[:8]]), wanted)
    return _ranked(rows, columns, wanted) if worst.meets(wanted) and len(columns) > 8 else worst


class Stopping:
    """Runs chains until a rule ends them. `reason` is then that rule's name."""

    def __init__(
        self,
        draws: int | None,
        chains: int,
        until_ess: float | None,
        max_draws: int | None,
        max_seconds: float | None,
    ) -> None:
        self.began, self.until_ess, self.deadline = time.perf_counter(), until_ess, math.inf
        self.reason = "draws"
        self.precision: Precision | None = None
        if max_seconds is not None:
            _check_positive("max_seconds", max_seconds)
            self.deadline = self.began + max_seconds
        draws = None if draws is None else check_count("draws", draws, 1)
        if until_ess is None:
            if max_draws is not None:
                raise TypeError("`max_draws` is the cap of `until_ess`; without that, give `draws`")
            self.most = self.least = draws or DEFAULT_DRAWS
        else:
            _check_positive("until_ess", until_ess)
            cap = max(MAX_DRAWS, draws or 0) if max_draws is None else max_draws
            self.most = check_count("max_draws", cap, draws or 1)
            first_look = max(_FIRST_LOOK, math.ceil(min(until_ess / chains, DEFAULT_DRAWS)))
            self.least = min(self.most, max(first_look, draws or 0))
        # The draws to start out for.
        self.first = self.least if max_seconds is None else min(self.least, _FIRST_ROOM)

    @property
    def interrupted(self) -> bool:
        return self.reason == "interrupt"

    @property
    def cut_short(self) -> bool:
        return self.reason in ("interrupt", "max_seconds")

    def conduct(
        self,
        run: Run,
        cores: int,
        report: Callable[[], None],
        hopeless: Callable[[], Any],
    ) -> None:
        """`hopeless` says whether more draws would be in vain."""

        def tick() -> None:
            if (interrupt := one_of_many.get()) and interrupt.is_set():
                raise KeyboardInterrupt
            report()

        try:
            self._go_on(run, cores, tick, hopeless)
        except KeyboardInterrupt:
            if not run.rows.shape[1]:
                raise
            self.reason = "interrupt"

    def _go_on(
        self, run: Run, cores: int, report: Callable[[], None], hopeless: Callable[[], Any]
    ) -> None:
        """Where it next looks at the draws depends on the draws alone, so a seed fixes the end."""
        draws, self.reason, self.precision = self.first, "draws", None
        while run.finish(cores, report, self.deadline):
            if draws < self.least:
                draws = min(2 * draws, self.least)
            elif self.until_ess is None:
                return
            else:
                self.precision = precision_of(run.rows, run.plan, self.until_ess)
                if self.precision.meets(self.until_ess):
                    self.reason = "until_ess"
                    return
                if draws == self.most or hopeless():
                    self.reason = "max_draws" if draws == self.most else "stranded chains"
                    return
                growth = min(max(1.1 * self.precision.shortfall(self.until_ess), 1.2), 3.0)
                draws = min(math.ceil(draws * growth), self.most)
            try:
                run.aim_at(draws)
            except TraceTooLargeError:
                self.reason = "memory"
                return
        self.reason = "max_seconds"
        if not run.rows.shape[1]:
            raise OutOfTimeError(
                "`max_seconds` ran out during warm-up, so there are no draws. Allow more time, "
                "or pass `checkpoint=`, with which each call goes on from the last"
            )
        if self.until_ess is not None:
            self.precision = precision_of(run.rows, run.plan, self.until_ess)

    def problems(self, run: Run, label: Callable[[int], str]) -> list[str]:
        """What the run has fallen short of."""
        chains, draws, _ = run.rows.shape
        if self.interrupted:
            return [
                f"Interrupted: the trace has the {draws:,} draws that {chains} chain(s) had made, "
                "unchecked. pm.summary shows whether they have converged."
            ]
        stop = f"Sampling stopped at {draws:,} draws a chain (limit: {self.reason})"
        problems = []
        if self.until_ess and self.precision and not self.precision.meets(self.until_ess):
            problems.append(
                f"{stop}, short of until_ess={self.until_ess:g} with R-hat < {RHAT_LIMIT}: ESS is "
                f"{self.precision.ess:.0f} and R-hat {self.precision.rhat:.3f}. "
                f"The slowest is {label(self.precision.column)}."
            )
        elif self.reason == "memory":
            problems.append(f"{stop}. Pass `checkpoint=` a path to stream the draws to disk.")
        if chains < len(run.chains):
            problems.append(
                f"{stop}, when {len(run.chains) - chains} of the {len(run.chains)} chains were "
                "still in warm-up. Those may have been held up where the rest never went."
            )
        return problems
