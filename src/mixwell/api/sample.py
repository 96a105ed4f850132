"""`pm.sample`."""

import inspect
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mixwell.api.fitting import Arguments, Fitted, Fitting, Point
from mixwell.model import Model
from mixwell.sampling.seeds import RandomSeed
from mixwell.sampling.steps import Step

if TYPE_CHECKING:
    from mixwell.results.trace import Trace


def sample(
    draws: int | None = None,
    step: Step | Sequence[Step] | None = None,
    *,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    thin: int = 1,
    initvals: Point | Sequence[Point | None] | None = None,
    start: Point | Sequence[Point | None] | None = None,
    target_accept: float | None = None,
    var_names: str | Sequence[str] | None = None,
    disable: str | Sequence[str] = (),
    until_ess: float | None = None,
    max_draws: int | None = None,
    max_seconds: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Any = None,
    device: str = "cpu",
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    compute_convergence_checks: bool = True,
    model: Model | None = None,
    **others: Any,
) -> "Trace":
    """Draw from the posterior by Markov chain Monte Carlo, and check the result.

    draws: how many each chain keeps, by default 1,000. With `until_ess`, the fewest.
    step: one kernel or a list. Other variables get the automatic choice, which `pm.explain` shows.
    tune: transitions of warm-up. By default it lasts as long as the posterior needs.
    cores: threads to use; by default all. The draws don't depend on it.
    thin: transitions for each draw that is kept. Without it and `step`, chains that fail the checks
        are run on and thinned, if a few seconds can mend them.
    initvals, or start: values to start near, by name; or a list of points, one for each chain.
    target_accept: of NUTS and HamiltonianMC, by default 0.8. A higher one takes smaller steps.
    var_names: the variables to record; by default all unknowns and deterministics.
    disable: rewrites of the model to switch off, by the names that `pm.explain` prints.
    until_ess: go on until all that is recorded has this bulk and tail ESS, and R-hat < 1.01.
    max_draws: the cap on each chain's draws under `until_ess`, by default 100,000.
    max_seconds: stop after this long, and return the draws so far.
    checkpoint: a directory that the run is saved to as it goes. The same call resumes from it.
    executor: a Dask `Client` or a `concurrent.futures.Executor`, to run the chains on.
    device: "gpu", or "jax" for whatever device JAX has, to run all chains there at once.

    Problems with the draws are issued as a `ConvergenceWarning`, and kept in
    `trace.posterior.attrs["problems"]`. Ctrl-C returns the draws so far.
    """
    fitted = Fitting(Arguments(**locals())).result()
    trace = fitted.trace()
    fitted.warn()
    return trace


def arguments_of(**keywords: Any) -> Arguments:
    """These keywords of `sample`, and its defaults for the rest."""
    given = inspect.signature(sample).bind(**keywords)
    given.apply_defaults()
    return Arguments(**given.arguments)


def sample_arrays(**keywords: Any) -> Fitted:
    """`sample` for the commands, which make a trace only if they need one: xarray is slow to import."""
    fitted = Fitting(arguments_of(**keywords)).result()
    fitted.warn()
    return fitted
