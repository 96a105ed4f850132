"""When a run ends: at a number of draws, at a precision, or at a time."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mixwell.errors import SamplingError
from mixwell.results.checks import RHAT_LIMIT
from mixwell.sampling.precision import Precision
from mixwell.sampling.runner import Run
from mixwell.sampling.steps import check_count
from mixwell.sampling.store import TraceTooLargeError

DEFAULT_DRAWS, MAX_DRAWS = 1000, 100_000
# With fewer draws than this in a chain, R-hat and ESS are too noisy to stop on.
_FIRST_LOOK = 200
# A run that time may cut short sets aside room for this many draws, and then doubles that.
_FIRST_ROOM = 4096


class OutOfTimeError(SamplingError):
    """`max_seconds` ran out before there were any draws."""


def _positive(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not float(value) > 0:
        raise ValueError(f"{name} must be positive, got {value}")
    return float(value)


@dataclass(frozen=True)
class Controls:
    """What a rule can do with a run."""

    # Takes the chains to the draws that the run aims at, or returns False if time runs out.
    advance: Callable[[], bool]
    # How they stand against an effective sample size.
    measure: Callable[[float], Precision]
    # Whether more draws would be in vain.
    hopeless: Callable[[], bool]


@dataclass(frozen=True)
class Ending:
    """The name of the rule that ended a run and, under `until_ess`, how far the run had got."""

    reason: str
    precision: Precision | None = None

    @property
    def interrupted(self) -> bool:
        return self.reason == "interrupt"

    @property
    def cut_short(self) -> bool:
        return self.reason in ("interrupt", "max_seconds")

    def problems(self, run: Run) -> list[str]:
        """What the run has fallen short of."""
        chains, draws, _ = run.rows.shape
        if self.interrupted:
            return [
                f"Interrupted: the trace has the {draws:,} draws that {chains} chain(s) had made, "
                "unchecked. pm.summary shows whether they have converged."
            ]
        stop = f"Sampling stopped at {draws:,} draws a chain (limit: {self.reason})"
        problems = []
        if (found := self.precision) and not found.is_enough:
            problems.append(
                f"{stop}, short of until_ess={found.wanted:g} with R-hat < {RHAT_LIMIT}: ESS is "
                f"{found.ess:.0f} and R-hat {found.rhat:.3f}. The slowest is {found.slowest}."
            )
        elif self.reason == "memory":
            problems.append(f"{stop}. Pass `checkpoint=` a path to stream the draws to disk.")
        if chains < len(run.chains):
            problems.append(
                f"{stop}, when {len(run.chains) - chains} of the {len(run.chains)} chains were "
                "still in warm-up. Those may have been held up where the rest never went."
            )
        return problems


class Stopping:
    """The rules that end a run."""

    def __init__(
        self,
        draws: int | None,
        chains: int,
        until_ess: float | None,
        max_draws: int | None,
        max_seconds: float | None,
    ) -> None:
        self.seconds = math.inf if max_seconds is None else _positive("max_seconds", max_seconds)
        self._ess = None if until_ess is None else _positive("until_ess", until_ess)
        draws = None if draws is None else check_count("draws", draws, 1)
        if self._ess is None:
            if max_draws is not None:
                raise TypeError("`max_draws` is the cap of `until_ess`; without that, give `draws`")
            self._most = self._least = draws or DEFAULT_DRAWS
        else:
            cap = max(MAX_DRAWS, draws or 0) if max_draws is None else max_draws
            self._most = check_count("max_draws", cap, draws or 1)
            first_look = max(_FIRST_LOOK, math.ceil(min(self._ess / chains, DEFAULT_DRAWS)))
            self._least = min(self._most, max(first_look, draws or 0))
        # The draws to start out for.
        self.first = self._least if max_seconds is None else min(self._least, _FIRST_ROOM)

    def conduct(self, run: Run, controls: Controls) -> Ending:
        """Run chains until a rule ends them.

        Where it next looks at the draws depends on the draws alone, so a seed fixes the end.
        """
        draws, found = self.first, None
        try:
            while controls.advance():
                if draws < self._least:
                    draws = min(2 * draws, self._least)
                elif self._ess is None:
                    return Ending("draws")
                elif (found := controls.measure(self._ess)).is_enough:
                    return Ending("until_ess", found)
                elif draws == self._most:
                    return Ending("max_draws", found)
                elif controls.hopeless():
                    return Ending("stranded chains", found)
                else:
                    growth = min(max(1.1 * found.shortfall, 1.2), 3.0)
                    draws = min(math.ceil(draws * growth), self._most)
                run.aim_at(draws)
            if not run.rows.shape[1]:
                raise OutOfTimeError(
                    "`max_seconds` ran out during warm-up, so there are no draws. Allow more time. "
                    "With a `checkpoint`, each call goes on from the last"
                )
            return Ending("max_seconds", controls.measure(self._ess) if self._ess else None)
        except TraceTooLargeError:
            return Ending("memory", found)
        except KeyboardInterrupt:
            if not run.rows.shape[1]:
                raise
            return Ending("interrupt")
