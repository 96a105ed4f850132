"""Parallel tempering, with non-reversible swaps and a ladder that tunes itself (Syed et al. 2022).

A ladder of replicas stands in for one `Chain`, so that it runs, stops and resumes as any other does.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mixwell.backends import Function, Port, padded_zeros
from mixwell.kernels import tempering
from mixwell.results.estimate import Estimate
from mixwell.results.log_weights import log_mean_exp
from mixwell.sampling.chain import Schedule
from mixwell.tempering.ladder import Ladder, Rung
from mixwell.tempering.posterior import error_of_mean
from mixwell.tempering.walker import Walker

DEFAULT_TUNE = 150
# The reference is drawn from in blocks, each with a seed of its own.
_BLOCK = 256
# NUTS is one move of several here, and swaps reach where it diverges: that is no sign of bias.
_STATISTICS = {"lp": float, "nuts_diverging": bool}
# The shares of warm-up after which the rungs are spaced anew.
_RESPACINGS = (0.25, 0.8)


def evenly_spaced(betas: np.ndarray, barrier: np.ndarray, count: int) -> np.ndarray:
    """That many inverse temperatures at equal steps of a barrier, which is known at some of them."""
    levels = np.linspace(0, barrier[-1], count)
    upper = np.exp(np.interp(levels, barrier[1:], np.log(betas[1:])))
    spaced = np.where(levels < barrier[1], betas[1] * levels / barrier[1], upper)
    spaced[-1] = 1.0
    return spaced


class LadderPlan:
    """What a run needs of a `Plan`. Chains start at `betas`, and keep them if they are `fixed`."""

    def __init__(
        self, ladder: Ladder, betas: np.ndarray, fixed: bool, var_names: Sequence[str] | None
    ) -> None:
        self.ladder, self.betas, self.fixed = ladder, betas, fixed
        self.joint, self.layout = ladder.path.joint, ladder.plan.layout
        self.outputs = ladder.path.outputs(var_names)
        self.row = Port.packed(list(self.outputs.values()))
        self.recorder = ladder.path.recorder(list(self.outputs.values()))
        self.updates = [replace(u, step=copy.copy(u.step)) for u in ladder.plan.updates]
        # The ladder's statistics take the place of the kernels' own.
        columns = _STATISTICS | {f"remainder_{rung}": float for rung in range(len(betas))}
        for update in self.updates:
            vars(update.step)["statistics"], columns = columns, {}

    def functions(self) -> list[Function]:
        recorder = self.recorder
        writer = recorder if isinstance(recorder, Function) else recorder.writer
        return [*self.ladder.plan.functions(), writer]

    def statistics(self) -> dict[str, tuple[int, type]]:
        return {name: (column, kind) for column, (name, kind) in enumerate(_STATISTICS.items())}

    def default_tune(self) -> int:
        return DEFAULT_TUNE


class Replicas:
    """One particle at each temperature, each rung with the settings of the pilot's nearest."""

    def __init__(
        self, plan: LadderPlan, draws: int, tune: int, thin: int, seed: np.random.SeedSequence
    ) -> None:
        self.plan, self.schedule, self.drawn = plan, Schedule(draws, tune, thin), 0
        self.tuned, self.abort = tune, np.zeros(1, np.int64)
        path, count = plan.ladder.path, len(plan.betas)
        own_seed, *seeds = seed.spawn(count)
        self._walkers = [Walker(plan.ladder.plan, own, self.abort) for own in seeds]
        self._scratch = padded_zeros(max(plan.ladder.plan.scratch_size, plan.recorder.scratch_size))
        self._walkers[-1].state.scratch = self._scratch.ctypes.data
        self.betas, self.rejections = plan.betas.copy(), np.zeros(count - 1)
        self.particles, rng = path.blank(count), np.random.default_rng(own_seed)
        self.particles[1:] = [rng.choice(rung.particles) for rung in self._tune()]
        self._key, self._block = rng.integers(2**63, size=2), (-1, path.blank(0))
        self._addresses = np.array([0, *[w.state.record.ctypes.data for w in self._walkers]])
        record = self._record = np.zeros(1, tempering.LADDER)
        record["walkers"], record["rungs"] = self._addresses.ctypes.data, count
        record["recorder"], record["row_size"] = (
            plan.recorder.entry.ctypes.data,
            Port.size(plan.row),
        )
        for name in ("particles", "betas", "rejections"):
            record[name] = getattr(self, name).ctypes.data

    def _tune(self) -> list[Rung]:
        ladder = self.plan.ladder
        distances = np.abs(np.log(self.betas[1:, None]) - np.log(ladder.betas[1:]))
        rungs = [ladder.rungs[i] for i in distances.argmin(1)]
        # Below the top, more scans are worth more than a thorough move in each.
        most = 3 + ladder.path.size // 2
        for walker, rung in zip(self._walkers, rungs, strict=True):
            walker.tune(rung.tuning, min(-(-rung.tuning.sweeps // 2), most))
        # Draws come from the top, so that is where more moves pay.
        self._walkers[-1].tune(rungs[-1].tuning, 2 * rungs[-1].tuning.sweeps)
        return rungs

    @property
    def completed(self) -> int:
        return self._record["scans"].item()

    @property
    def round_trips(self) -> int:
        """How often since warm-up a particle has gone from the reference to the top and back."""
        return self._record["round_trips"].item()

    @property
    def expected(self) -> int:
        return self.tuned + self.schedule.draws * self.schedule.thin

    @property
    def warmed_up(self) -> bool:
        return self.completed >= self.tuned

    @property
    def finished(self) -> bool:
        return self.warmed_up and self.drawn >= self.schedule.draws

    def _scan(
        self, count: int, rows: np.ndarray | int = 0, statistics: np.ndarray | int = 0
    ) -> int:
        """Make at most `count` scans: fewer at the end of a block of the reference's draws."""
        number, used = divmod(self.completed, _BLOCK)
        if self._block[0] != number:
            drawn = self.plan.ladder.path.draw(np.random.default_rng([number, *self._key]), _BLOCK)
            self._block = number, self._walkers[0].measure(drawn)
        fresh = self._block[1][used : used + count]
        made = tempering.scan(self._record, len(fresh), fresh, rows, statistics)
        if made < len(fresh):
            for walker in self._walkers:
                walker.raise_failure()
        return made

    def _warm_up(self, count: int) -> None:
        marks = [0, *[int(share * self.tuned) for share in _RESPACINGS], self.tuned]
        end = min(mark for mark in marks if mark > self.completed)
        start = max(mark for mark in marks if mark < end)
        self._scan(min(count, end - self.completed))
        if self.completed < end:
            return
        if end - start >= 20 and end < self.tuned and not self.plan.fixed:
            # The floor keeps a rung in every stretch, however easy it seemed.
            barrier = np.cumsum([0.0, *self.rejections + 0.05 * self.rejections.mean() + 1e-9])
            self.betas[:] = evenly_spaced(self.betas, barrier, len(self.betas))
            self._tune()
        self.rejections[:] = self._record["round_trips"] = 0

    def advance(self, count: int, rows: np.ndarray, statistics: np.ndarray, first: int = 0) -> int:
        """Make at most `count` scans, and return how many. Draw d goes to row d - `first`."""
        before, thin = self.completed, self.schedule.thin
        rows, statistics = rows[self.drawn - first :], statistics[self.drawn - first :]
        with np.errstate(all="ignore"):
            if not self.warmed_up:
                self._warm_up(count)
            elif skipped := self.tuned + (self.drawn + 1) * thin - 1 - before:
                self._scan(min(count, skipped))
            else:
                self.drawn += self._scan(
                    min(count if thin == 1 else 1, len(rows)), rows, statistics
                )
        return self.completed - before

    def snapshot(self) -> dict[str, np.ndarray]:
        return {
            "counts": np.array([self.completed, self.round_trips, self.drawn]),
            "generators": np.array([walker.generator for walker in self._walkers]),
            **{n: getattr(self, n).copy() for n in ("particles", "betas", "rejections", "_key")},
        }

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        self._record["scans"], self._record["round_trips"], self.drawn = saved["counts"].tolist()
        for walker, generator in zip(self._walkers, saved["generators"], strict=True):
            walker.generator[:] = generator
        for name in ("particles", "betas", "rejections", "_key"):
            getattr(self, name)[:] = saved[name]
        self._block = -1, self._block[1]
        self._tune()


def stepping_stones(betas: np.ndarray, statistics: np.ndarray) -> Estimate:
    """The log ratio of normalising constants, as a product over the rungs (Xie et al. 2011).

    Swaps tie the rungs together. So the error is that of the mean of one series, which adds up
    each scan's relative contributions to all of the factors. Both arguments have chains on axis 0.
    """
    terms = np.diff(betas)[:, None] * statistics[..., len(_STATISTICS) : -1]
    factors = log_mean_exp(terms, 1)
    with np.errstate(invalid="ignore"):
        influence = np.exp(terms - factors[:, None]).sum(2)
    return Estimate(log_mean_exp(factors.sum(1)), error_of_mean(influence))
