"""The loop that applies a plan's kernels in turn and stores the draws."""

from mixwell.kernels.records import record_of
from mixwell.kernels.state import STATISTICS_OFFSET, common_at, run
from mixwell.native import EntryPoint, assign, call, integers, record_at

# `kernels` points to the address of each kernel's record. `recorder` is the `entry` of a function
# (row, values, _, generator), or 0 to store the values. `completed` counts transitions.
PLAN = record_of("kernels kernel_count recorder row_size thin warmed_up completed")
_plan_at = record_at(PLAN)


@EntryPoint
def advance(address: int, count: int, rows: int, statistics: int) -> int:
    """Make `count` draws, and store them from the given addresses on unless those are 0.

    Returns the number that were completed: fewer if a kernel's status says why it stopped.
    """
    plan = _plan_at(address)
    kernels, alone = integers(plan.kernels), plan.kernel_count == 1
    for draw in range(count):
        for _ in range(plan.thin if rows else 1):
            for number in range(plan.kernel_count):
                k = common_at(kernels[number])
                if not alone:
                    k.stale = 1
                    if k.enter:
                        run(k, k.enter, k.position, 0)
                call(k.transition, (kernels[number],))
                if k.status:
                    return draw
                k.thinned_out = plan.warmed_up
                if not alone:
                    run(k, k.leave, k.position, 0)
            plan.completed += 1
        k = common_at(kernels[0])
        if alone and (rows or draw == count - 1):
            run(k, k.leave, k.position, 0)
        if rows:
            row = rows + 8 * draw * plan.row_size
            if plan.recorder:
                k.status = run(k, plan.recorder, row, k.generator)
                if k.status:
                    return draw
            else:
                assign(row, k.values, plan.row_size)
            for number in range(plan.kernel_count):
                k = common_at(kernels[number])
                source, k.thinned_out = kernels[number] + STATISTICS_OFFSET, 0
                statistics = assign(statistics, source, k.statistic_count)
    return count
