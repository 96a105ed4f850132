"""`pm.evidence`, and the Bayes factors and model probabilities that follow from it."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.api.sample import sample
from mixwell.api.tempering import ParallelTempering, model_for
from mixwell.errors import ConvergenceWarning, ModelError, suggestion, suggests_keywords
from mixwell.graph.arrays import float_array
from mixwell.model import Model
from mixwell.model.plain import Gradient
from mixwell.results.estimate import Estimate
from mixwell.sampling.posterior import Draws
from mixwell.sampling.runner import available_cores
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count
from mixwell.tempering.mixture import normalised
from mixwell.tempering.normalising import (
    difference,
    evidence_along,
    improper_unknowns,
    log_prior_mass,
    refusal,
)
from mixwell.tempering.particles import Annealing, anneal, problems_of
from mixwell.tempering.posterior import PosteriorDraws, in_one_step
from mixwell.tempering.reference import Search
from mixwell.tempering.report import stored_evidence
from mixwell.tempering.walker import Crew

__all__ = ["bayes_factor", "evidence", "model_probabilities"]

METHODS = ("auto", "ais", "smc", "stepping_stone", "bridge", "chib", "harmonic")
_CHAINS = 4
# Beyond this R-hat, draws aren't the posterior's.
_WORST_RHAT = 1.2


def _annealed(search: Search, method: str, draws: int) -> tuple[Estimate, list[str]]:
    """`auto` goes from the prior only to find the modes, and measures from a fit to them."""
    if method != "auto":
        ladder = search.ladder()
    elif direct := in_one_step(ladder := search.explore(), _CHAINS * draws, search):
        return difference(direct, log_prior_mass(search)), []
    else:
        ladder = search.shortened(ladder)
    job = Annealing.of(
        ladder, "ais" if method == "ais" else "smc", draws, _CHAINS, gives_draws=False
    )
    results, log_ratio = anneal(job, _CHAINS, search.crew, search.seed)
    return evidence_along(ladder.path, log_ratio, search), problems_of(ladder, results)


def _from_draws(search: Search, method: str, draws: PosteriorDraws) -> tuple[Estimate, list[str]]:
    problems = draws.check_agreement(_WORST_RHAT)
    if method == "harmonic":
        found, unreliable = draws.harmonic_mean()
        return found, problems + unreliable
    overlap = draws.overlap()
    found = overlap.chib() if method == "chib" else overlap.bridge()
    if found.error > 0.3:
        problems.append(
            f"The density fitted to the draws hardly overlaps the posterior, so the error, "
            f"{found.error:.2g}, is itself unsure. Take more draws, or use method='smc'."
        )
    return difference(found, log_prior_mass(search)), problems


@suggests_keywords
def evidence(
    trace: Any = None,
    *,
    method: str = "auto",
    draws: int = 1000,
    target: Any = None,
    reference: Any = None,
    grad: Gradient = None,
    cores: int | None = None,
    executor: Any = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    model: Model | None = None,
) -> Estimate:
    """The log marginal likelihood, with its standard error.

    trace: draws of the posterior for `bridge`, `chib` and `harmonic`, which otherwise sample first.
        One from `sample_smc`, `sample_ais` or tempering already holds that method's estimate.
    method: `smc`, `ais` and `stepping_stone` go from the prior to the posterior, and so find modes
        for themselves. `auto` does that too, unless the model is large; then it is `bridge`.
    draws: the particles, or draws, in each of four replicates. The error falls as its square root.
    target, reference, grad: densities in place of a model, as for `sample_smc`. The result is then
        the log of the target's integral. With a trace from `sample_density`, no reference is needed.
    """
    if method not in METHODS:
        raise ValueError(f"evidence has no method {method!r}. {suggestion(str(method), METHODS)}")
    if isinstance(trace, Model):
        raise TypeError("the first argument is a trace: pass a model as `model=`")
    draws = check_count("draws", draws, 50)
    cores = available_cores() if cores is None else check_count("cores", cores, 1)
    if model is None and (stored := stored_evidence(trace, method)):
        return stored
    given = None if trace is None else Draws.of(trace)
    shape = given.shape_of("x") if given and "x" in given and reference is None else None
    model = model_for(model, target, reference, grad, shape)
    joint, seed = model.freeze(), seed_sequence(random_seed)
    if target is None and (improper := improper_unknowns(joint)):
        raise ModelError(refusal(improper[0]))
    if stored := stored_evidence(trace, method):
        return stored
    if not any(unknown.node.size for unknown in joint.unknowns):
        return Estimate(model.logp_and_grad({})[0], 0.0)

    def sampled(count: int, step: Any = None) -> Any:
        options = {"cores": cores, "executor": executor, "progressbar": progressbar}
        return sample(
            count, step, initvals=search.initvals, random_seed=seed.spawn(1)[0], model=model,
            compute_convergence_checks=False, **options,
        )  # fmt: skip

    with Crew(cores, executor, progressbar) as crew:
        search = Search(joint, crew, seed, thorough=method == "smc")
        if given:
            search.visit_ends_of(given)
        if method == "auto" and not search.is_cheap(has_draws=bool(given)):
            trace = trace if given else sampled(2 * draws)
            if stored := stored_evidence(trace, method):
                return stored
            posterior = PosteriorDraws(search, Draws.of(trace))
            if posterior.rhat()[0] < _WORST_RHAT:
                found, problems = _from_draws(search, "bridge", posterior)
            else:
                search.visit_ends_of(Draws.of(trace))
                found, problems = _annealed(search, method, draws)
        elif method in ("auto", "smc", "ais"):
            found, problems = _annealed(search, method, draws)
        elif method == "stepping_stone":
            found, problems = stored_evidence(sampled(draws, ParallelTempering()), method), []  # type: ignore[assignment]
        else:
            if not given:
                # Ordinary chains may all miss the same mode, which no check of their draws can see.
                step = ParallelTempering() if search.is_cheap(has_draws=False) else None
                given = Draws.of(sampled(2 * draws, step))
            posterior = PosteriorDraws(search, given)
            found, problems = _from_draws(search, method, posterior)
    for problem in problems:
        warnings.warn(problem, ConvergenceWarning, stacklevel=3)
    return found


def _estimates(items: Sequence[Any], options: dict[str, Any]) -> list[Estimate]:
    seeds = seed_sequence(options.pop("random_seed", None)).spawn(len(items))

    def estimate(item: Any, seed: np.random.SeedSequence) -> Estimate:
        if isinstance(item, Model):
            return evidence(model=item, random_seed=seed, **options)
        if found := item if isinstance(item, Estimate) else stored_evidence(item, "auto"):
            return found
        raise TypeError(
            "expected a model, an Estimate from pm.evidence, or a trace from tempering; "
            f"got {type(item).__name__}"
        )

    return list(map(estimate, items, seeds))


def bayes_factor(first: Any, second: Any, *, log: bool = False, **options: Any) -> Estimate:
    """How many times as probable the data are under the first model as under the second.

    Each is a model, its log evidence, or a trace that holds that. `options` go to `evidence`.
    """
    found = difference(*_estimates([first, second], options))
    if log:
        return found
    with np.errstate(over="ignore", invalid="ignore"):
        return Estimate(np.exp(found.value), np.exp(found.value) * found.error)


def model_probabilities(
    models: Mapping[Any, Any], *, prior: Mapping[Any, float] | None = None, **options: Any
) -> dict[Any, Estimate]:
    """The posterior probability of each model, by name. They are equal beforehand unless `prior` says.

    Each is a model, its log evidence, or a trace that holds that. `options` go to `evidence`.
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError(f"expected a dictionary of models by name, got {models!r}")
    if prior is not None and (not isinstance(prior, Mapping) or set(prior) != set(models)):
        raise ValueError(f"`prior` must be a dictionary with just the names {list(models)}")
    odds = float_array([1.0 if prior is None else prior[name] for name in models])[0]
    if not (np.isfinite(odds) & (odds >= 0)).all() or not odds.any():
        raise ValueError(f"`prior` must hold probabilities, not all zero; got {prior}")
    found = _estimates(list(models.values()), options)
    with np.errstate(divide="ignore"):
        shares = normalised(np.log(odds) + [estimate.value for estimate in found])
    slopes = np.diag(shares) - np.outer(shares, shares)
    errors = np.sqrt(np.square(slopes * [estimate.error for estimate in found]).sum(1))
    return dict(zip(models, map(Estimate, shares, errors), strict=True))
