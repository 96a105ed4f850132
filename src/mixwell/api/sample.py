"""`pm.sample`."""

import inspect
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from mixwell.analysis.switches import without
from mixwell.api.fitting import Fitting
from mixwell.api.pymc_keywords import PymcKeywords
from mixwell.errors import ConvergenceWarning, refuse_keywords
from mixwell.model import Model, current_model
from mixwell.results import Trace
from mixwell.sampling.defaults import GuidedModel, Predictions
from mixwell.sampling.job import Job
from mixwell.sampling.plan import chosen_steps
from mixwell.sampling.runner import available_cores
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import NUTS, Step, check_count
from mixwell.sampling.stopping import Stopping, one_of_many

Point = Mapping[Any, Any]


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
    **unknown: Any,
) -> Trace:
    """Draw from the posterior by Markov chain Monte Carlo, and check the result.

    draws: how many each chain keeps, by default 1,000. With `until_ess`, the fewest.
    step: one kernel or a list. Other variables get the automatic choice, which `pm.explain` shows.
    tune: transitions of warm-up. By default it lasts as long as the posterior needs.
    cores: threads to use; by default all. The draws don't depend on it.
    thin: transitions for each draw that is kept.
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
    pymc = PymcKeywords.take(unknown)
    refuse_keywords("sample", unknown, KEYWORDS)
    if start is not None and initvals is not None:
        raise TypeError("give `initvals` or `start`, not both")
    model = current_model(model)
    chains = check_count("chains", chains, 1)
    cores = available_cores() if cores is None else check_count("cores", cores, 1)
    stopping = Stopping(draws, chains, until_ess, max_draws, max_seconds)
    steps, nuts = chosen_steps(step, pymc.target_accept if target_accept is None else target_accept)
    if pymc.max_treedepth is not None:
        nuts = NUTS(target_accept=nuts.target_accept, max_treedepth=pymc.max_treedepth)
    if isinstance(model, GuidedModel) and var_names is None:
        var_names = model.default_var_names
    job = Job(
        without(model.freeze(), disable),
        steps,
        nuts,
        var_names=_names(var_names),
        chains=chains,
        tune=None if tune is None else check_count("tune", tune, 0),
        thin=check_count("thin", thin, 1),
        initvals=start if initvals is None else initvals,
        entropy=seed_sequence(random_seed).entropy,
    )

    predictions = Predictions(job) if isinstance(model, GuidedModel) and not steps else None
    trace, problems = Fitting(
        model,
        stopping,
        cores=cores,
        checkpoint=checkpoint,
        executor=executor,
        device=device,
        seeded=random_seed is not None,
        progressbar=progressbar,
        checks=compute_convergence_checks,
    ).trace_of(predictions.job if predictions else job)
    trace = predictions.added_to(trace, model) if predictions else trace
    for problem in [] if one_of_many.get() else problems:
        warnings.warn(problem, UserWarning if stopping.interrupted else ConvergenceWarning, 2)
    return pymc.finish(trace, model)


def _names(variables: Any) -> list[str] | None:
    if variables is None:
        return None
    return [variables] if isinstance(variables, str) else [getattr(v, "name", v) for v in variables]


KEYWORDS = [name for name in inspect.signature(sample).parameters if name != "unknown"]
