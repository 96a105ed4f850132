"""Chains that mix slowly go on for k times as long and keep every kth draw, if that is cheap."""

import math

from mixwell.results.checks import ESS_PER_CHAIN
from mixwell.results.labels import label_switching
from mixwell.sampling.collect import draws_of
from mixwell.sampling.job import Job
from mixwell.sampling.runner import Run
from mixwell.sampling.stopping import Controls

# With fewer, it is the number of draws that is lacking, and not the mixing.
_FEWEST_DRAWS = 500
# The instructions, some four seconds' worth, and the memory that a whole run may take.
_MOST_WORK, _MOST_BYTES = 8e9, 2**27
# A forecast from chains that have hardly mixed may be out by this factor.
_DOUBT = 3


def may_thin(job: Job) -> bool:
    """Not if the user chose the kernels or the thinning, or gave a function of unknown cost."""
    return not job.steps and job.thin == 1 and not job.has_black_box()


def _work_of_a_transition(run: Run) -> float:
    """Counted rather than timed, so that a seed fixes the draws."""
    total, column = 0.0, 0
    for update in run.plan.updates:
        calls, names = update.calls(), list(update.step.statistics)
        if "n_steps" in names:
            calls[update.target] = run.statistics[:, :, column + names.index("n_steps")].mean()
        # The kernel's own work comes with each call of its target.
        total += max(calls[update.target], 1) * (300 + 3 * update.block.size)
        total += sum(function.work * count for function, count in calls.items())
        column += len(names)
    return total


def _affordable(run: Run) -> int:
    """How many times as long the run may be."""
    chains, draws, _ = run.rows.shape
    by_memory = _MOST_BYTES // (8 * chains * draws * sum(run.store.widths))
    if by_memory < 2 or draws < _FEWEST_DRAWS:
        return 1
    return min(by_memory, int(_MOST_WORK / (chains * draws * _work_of_a_transition(run))))


class Thinning:
    """Lengthens a run that has made its draws. Each that it then keeps stands for `factor` of them."""

    def __init__(self, run: Run) -> None:
        self._run, self._draws, self.factor = run, run.rows.shape[1], 1

    def lengthen(self, controls: Controls) -> bool:
        """Go on until the draws that are kept pass the checks. Returns False if time runs out."""
        run, most, in_time = self._run, _affordable(self._run), True
        while in_time and self.factor < most:
            found = controls.measure(ESS_PER_CHAIN * len(run.chains))
            needed = self.factor * max(1.5 * found.shortfall, 2)
            if found.is_enough or needed > _DOUBT * most:
                break
            if controls.hopeless() or label_switching(draws_of(run)):
                break
            run.aim_at(self._draws * min(math.ceil(needed), 10 * self.factor, most))
            try:
                in_time = controls.advance()
            finally:
                self._thin()
        return in_time

    def _thin(self) -> None:
        """A draw counts as divergent if any of those that it stands for was."""
        run, draws = self._run, self._draws
        k = self.factor = run.rows.shape[1] // draws
        every, kept = run.statistics[:, : k * draws], slice(k - 1, k * draws, k)
        run.rows, run.statistics = run.rows[:, kept].copy(), every[:, kept].copy()
        for name, (column, _) in run.plan.statistics().items():
            if name.startswith("diverging"):
                run.statistics[:, :, column] = every[:, :, column].reshape(-1, draws, k).max(2)
