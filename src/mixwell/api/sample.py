"""`pm.sample`."""

import inspect
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.analysis.switches import without
from mixwell.errors import ConvergenceWarning, refuse_keywords
from mixwell.model import Model, current_model
from mixwell.results import Trace
from mixwell.sampling.chain import Chain, Schedule
from mixwell.sampling.collect import problems_of, trace_of
from mixwell.sampling.plan import Plan, chosen_steps
from mixwell.sampling.progress import progress_bars
from mixwell.sampling.runner import Run, available_cores, serial_blas
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.start import place_chains
from mixwell.sampling.steps import Step, check_count

Point = Mapping[Any, Any]


def sample(
    draws: int = 1000,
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
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    compute_convergence_checks: bool = True,
    model: Model | None = None,
    **unknown: Any,
) -> Trace:
    """Draw from the posterior by Markov chain Monte Carlo, and check the result.

    draws: how many each chain keeps.
    step: one kernel or a list. Other variables get NUTS, or Metropolis if they are discrete.
    tune: transitions of warm-up. By default it lasts as long as the posterior needs.
    cores: threads to use; by default all. The draws don't depend on it.
    thin: transitions for each draw that is kept.
    initvals, or start: values to start near, by name; or a list of points, one for each chain.
    target_accept: of NUTS and HamiltonianMC, by default 0.8. A higher one takes smaller steps.
    var_names: the variables to record; by default all unknowns and deterministics.
    disable: rewrites of the model to switch off, by the names that `pm.explain` prints.

    Problems with the draws are issued as a `ConvergenceWarning`, and kept in
    `trace.posterior.attrs["problems"]`. Ctrl-C returns the draws so far.
    """
    began = time.perf_counter()
    refuse_keywords("sample", unknown, _KEYWORDS)
    if start is not None and initvals is not None:
        raise TypeError("give `initvals` or `start`, not both")
    model = current_model(model)
    chains = check_count("chains", chains, 1)
    cores = available_cores() if cores is None else check_count("cores", cores, 1)
    draws, thin = check_count("draws", draws, 1), check_count("thin", thin, 1)
    tune = None if tune is None else check_count("tune", tune, 0)
    steps, default = chosen_steps(step, target_accept)
    if var_names is not None:
        var_names = (
            [var_names]
            if isinstance(var_names, str)
            else [getattr(v, "name", v) for v in var_names]
        )
    start_seed, *chain_seeds = seed_sequence(random_seed).spawn(chains + 1)

    with serial_blas():
        plan = Plan(without(model.freeze(), disable), steps, default, var_names)
        schedule = Schedule(draws, plan.default_tune() if tune is None else tune, thin)
        run = Run([Chain(plan, schedule, seed) for seed in chain_seeds])
        place_chains(
            run.chains, start if initvals is None else initvals, np.random.default_rng(start_seed)
        )
        try:
            with progress_bars(run.progress, progressbar) as refresh:
                run.finish(cores, refresh)
        except KeyboardInterrupt:
            if not run.keep_complete_draws():
                raise
            warnings.warn(
                f"Interrupted: the trace has the {run.rows.shape[1]} draws "
                f"that {len(run.rows)} chain(s) had made.",
                stacklevel=2,
            )
        problems = problems_of(run, model) if compute_convergence_checks else []
    trace = trace_of(
        run, model, problems=" ".join(problems), sampling_time=time.perf_counter() - began
    )
    for problem in problems:
        warnings.warn(problem, ConvergenceWarning, stacklevel=2)
    return trace


_KEYWORDS = [name for name in inspect.signature(sample).parameters if name != "unknown"]
