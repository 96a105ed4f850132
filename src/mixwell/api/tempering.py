"""`pm.ParallelTempering`, `pm.sample_smc` and `pm.sample_ais`."""

import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell.analysis.switches import without
from mixwell.errors import ConvergenceWarning, suggests_keywords
from mixwell.kernels.tempering import REFERENCE, REMAINDER
from mixwell.model import Model, current_model, names_of
from mixwell.model.plain import Gradient, model_of
from mixwell.results.trace import Trace
from mixwell.sampling.afterwards import Afterwards
from mixwell.sampling.collect import assemble
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count
from mixwell.sampling.steps.tempering import ParallelTempering
from mixwell.tempering.particles import Annealed, Annealing, anneal, problems_of
from mixwell.tempering.report import add_evidence, add_ladder
from mixwell.tempering.search import Search
from mixwell.tempering.walker import Crew

__all__ = ["ParallelTempering", "sample_ais", "sample_smc"]


def model_for(
    model: Model | None, target: Any, reference: Any, grad: Gradient, shape: Any = None
) -> Model:
    """The user's model, or the one that two densities make."""
    if target is None:
        if reference is not None or grad is not None:
            raise TypeError(
                "`reference` and `grad` go with a `target`; a model starts at its prior"
            )
        return current_model(model)
    if model is not None:
        raise TypeError("give `model` or `target`, not both")
    if reference is None and shape is None and callable(target):
        raise TypeError(
            "a function as `target` needs a `reference` to start from, such as "
            "scipy.stats.norm(0, 10): it also gives the shape of a point"
        )
    return model_of(target, shape, reference=reference, grad=grad)


def _log_weights(results: Sequence[Annealed], draws: int) -> np.ndarray:
    """As many as there are draws. Any further particles are merged in, which keeps the mean."""
    logs = np.array([result.log_weights.ravel() for result in results])
    starts = np.arange(draws) * logs.shape[1] // draws
    return np.logaddexp.reduceat(logs, starts, axis=1) + np.log(draws / logs.shape[1])


def _sampler(method: str, summary: str) -> Any:
    def sample(
        draws: int = 1000,
        *,
        chains: int = 4,
        cores: int | None = None,
        target: Any = None,
        reference: Any = None,
        grad: Gradient = None,
        var_names: str | Sequence[str] | None = None,
        disable: str | Sequence[str] = (),
        executor: Any = None,
        random_seed: RandomSeed = None,
        progressbar: bool = True,
        compute_convergence_checks: bool = True,
        model: Model | None = None,
    ) -> Trace:
        """
        draws: how many equally weighted draws each chain gives.
        chains: independent replicates, on the temperatures that one pilot run has chosen.
        target, reference: densities to go between, in place of a model's posterior and prior.
            The reference is drawn from, and must cover the target. `grad` is the target's gradient.
        executor: a Dask `Client` or a `concurrent.futures.Executor`, to run the replicates on.

        `pm.evidence(trace)` gives the log evidence that was found on the way. The log weights that
        the particles had before the last resampling are in `trace.sample_stats["log_weights"]`.
        """
        began, model = time.perf_counter(), model_for(model, target, reference, grad)
        draws, chains = check_count("draws", draws, 1), check_count("chains", chains, 1)
        seed, asked = seed_sequence(random_seed), None if var_names is None else names_of(var_names)
        later = Afterwards(model, without(model.freeze(), disable), asked)
        with Crew(cores, executor, progressbar) as crew:
            search = Search(later.joint, crew, seed)
            outputs = search.prior_path.outputs(later.var_names)
            ladder = search.ladder()
            job = Annealing.of(ladder, method, draws, chains)
            results, log_ratio = anneal(job, chains, crew, seed)
            particles = np.concatenate([result.draws for result in results])
            arrays = ladder.path.evaluate(list(outputs.values()), particles, seed.spawn(1)[0])
            posterior = {
                name: array.reshape(chains, draws, *node.shape).astype(node.dtype)
                for (name, node), array in zip(outputs.items(), arrays, strict=True)
            }
            statistics = {
                "lp": (particles[:, REFERENCE] + particles[:, REMAINDER]).reshape(chains, draws),
                "log_weights": _log_weights(results, draws),
            }
            problems = problems_of(ladder, results) if compute_convergence_checks else []
            attrs = {"problems": " ".join(problems), "sampling_time": time.perf_counter() - began}
            trace = assemble(model, later.completed(posterior, seed), statistics, **attrs)
            efficiency = np.array([result.efficiency for result in results])
            add_ladder(trace, np.tile(ladder.betas, (chains, 1)), effective_share=efficiency)
            add_evidence(trace, method, log_ratio, ladder.path, search)
        for problem in problems:
            warnings.warn(problem, ConvergenceWarning, stacklevel=3)
        return trace

    sample.__name__ = sample.__qualname__ = f"sample_{method}"
    sample.__doc__ = f"{summary}\n{sample.__doc__}"
    return suggests_keywords(sample)


sample_smc = _sampler(
    "smc", "Draw from the posterior by sequential Monte Carlo, from the prior on."
)
sample_ais = _sampler("ais", "Draw from the posterior by annealed importance sampling.")
