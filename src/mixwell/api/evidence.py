"""`pm.evidence`, and the Bayes factors and model probabilities that follow from it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mixwell.api.fitting import Fitting
from mixwell.api.sample import arguments_of
from mixwell.api.tempering import model_for
from mixwell.errors import (
    ConvergenceWarning,
    ModelError,
    SamplingError,
    suggestion,
    suggests_keywords,
)
from mixwell.model import Model
from mixwell.model.plain import Gradient
from mixwell.results.estimate import Estimate
from mixwell.results.log_weights import normalised
from mixwell.results.trace import Trace
from mixwell.sampling.afterwards import Afterwards
from mixwell.sampling.posterior import Draws
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count
from mixwell.sampling.steps.tempering import ParallelTempering
from mixwell.tempering.ladder import Ladder
from mixwell.tempering.normalising import (
    ModelPrior,
    check_proper,
    difference,
    evidence_along,
    log_prior_mass,
    log_prior_odds,
)
from mixwell.tempering.particles import Annealing, anneal, problems_of
from mixwell.tempering.posterior import PosteriorDraws, in_one_step
from mixwell.tempering.report import stored_evidence
from mixwell.tempering.search import Search
from mixwell.tempering.walker import Crew

__all__ = ["bayes_factor", "evidence", "model_probabilities"]

METHODS = ("auto", "ais", "smc", "stepping_stone", "bridge", "chib", "harmonic")
_CHAINS = 4
# Beyond the first R-hat, draws aren't the posterior's. Beyond the second they are suspect.
_WORST_RHAT, _SUSPECT_RHAT = 1.2, 1.05
_MISSED = (
    "The trace has missed a mode, or another part of the posterior, so its draws would give too low "
    "an evidence. New ones from parallel tempering were used."
)


@dataclass
class _Estimation:
    """The ways to one model's evidence. `problems` gathers what the user has to be told."""

    model: Model
    search: Search
    draws: int
    progressbar: bool
    problems: list[str] = field(default_factory=list)

    def by(self, method: str, given: Draws | None) -> Estimate:
        if method not in ("smc", "ais", "stepping_stone"):
            self.search = self.search.unordered()
        if given:
            self.search.learn_from(given)
        if method in ("smc", "ais"):
            return self._annealed(self.search.ladder(), method)
        if method == "stepping_stone":
            found = stored_evidence(self._sample(self.draws, ParallelTempering()), method)
            assert found
            return found
        if method == "auto" and self.search.is_cheap:
            return self._from_fit()
        if not (draws := given):
            self.search.learn_from(draws := Draws.of(self._sample(2 * self.draws), self.model))
        posterior = PosteriorDraws.of(draws, self.search)
        if changed := draws.changed_data(self.model):
            raise ModelError(
                f"the trace was fitted to other data for {changed[0]!r}: sample again, or leave it out"
            )
        # Draws of its own are readily replaced, if that is cheap.
        limit = _SUSPECT_RHAT if self.search.is_cheap and not given else _WORST_RHAT
        disagree = posterior.rhat[0] > limit
        refused = disagree and given and method != "auto"
        if not refused and (disagree or posterior.misses_a_mode()):
            if method == "auto":
                return self._from_fit()
            self.problems += [_MISSED] if given else []
            trace = self._sample(2 * self.draws, ParallelTempering(), draws)
            posterior = PosteriorDraws.of(Draws.of(trace, self.model), self.search)
        return self._from_draws(posterior, method)

    def _sample(self, draws: int, step: Any = None, after: Draws | None = None) -> Trace:
        """Chains that come `after` others start where those ended."""
        names, crew = [u.name for u in self.search.joint.unknowns], self.search.crew
        ends = (
            None
            if after is None
            else [
                {name: after[name][row] for name in names if name in after}
                for row in range(after.shape[1] - 1, after.count, after.shape[1])
            ]
        )
        arguments = arguments_of(
            draws=draws,
            step=step,
            initvals=ends,
            var_names=names,
            cores=crew.cores,
            executor=crew.executor,
            random_seed=self.search.rng(),
            progressbar=self.progressbar,
            compute_convergence_checks=False,
            model=self.model,
        )
        # What would be said of this trace is no concern of the user's, who never sees it.
        return Fitting(arguments).result().trace()

    def _annealed(self, ladder: Ladder, method: str) -> Estimate:
        job = Annealing.of(ladder, method, self.draws, _CHAINS, gives_draws=False)
        results, log_ratio = anneal(job, _CHAINS, self.search.crew, self.search.seed)
        self.problems += problems_of(ladder, results)
        return evidence_along(ladder.path, log_ratio, self.search)

    def _from_fit(self) -> Estimate:
        """Go from the prior only to find the modes, and measure from a density fitted to them."""
        search = self.search
        found = search.explore()
        if direct := in_one_step(found, _CHAINS * self.draws, search):
            return difference(direct, log_prior_mass(search))
        if found.path.discrete:
            return self._annealed(search.shortened(found), "smc")
        posterior = PosteriorDraws.after(found, 2 * _CHAINS * self.draws, search)
        return self._from_draws(posterior, "bridge")

    def _from_draws(self, posterior: PosteriorDraws, method: str) -> Estimate:
        rhat, name = posterior.rhat
        finding = f"chains disagree (R-hat is {rhat:.2f} for {name!r})"
        if rhat > _WORST_RHAT:
            raise SamplingError(
                f"the {finding}, as when each misses some modes, and so the evidence from their "
                "draws would be wrong. Use method='auto', or sample with pm.ParallelTempering()"
            )
        if rhat > _SUSPECT_RHAT:
            self.problems.append(f"The {finding}, so the evidence may be off. Take more draws.")
        if method == "harmonic":
            found, unreliable = posterior.harmonic_mean()
            self.problems += unreliable
            return found
        overlap = posterior.overlap()
        found = overlap.chib() if method == "chib" else overlap.bridge()
        if found.error > 0.3:
            self.problems.append(
                f"The density fitted to the draws hardly overlaps the posterior, so the error, "
                f"{found.error:.2g}, is itself unsure. Take more draws, or use method='smc'."
            )
        return difference(found, log_prior_mass(self.search))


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
        The model itself may stand here instead.
    method: `smc`, `ais` and `stepping_stone` go from the prior to the posterior. `auto` finds the
        modes in that way, and measures from a fit to them; for a large model it is `bridge`.
    draws: the particles, or draws, in each of four replicates. The error falls as its square root.
    target, reference, grad: densities in place of a model, as for `sample_smc`. The result is then
        the log of the target's integral. With a trace from `sample_density`, no reference is needed.
    cores, executor: where the work runs, as for `pm.sample`.
    """
    if method not in METHODS:
        raise ValueError(f"evidence has no method {method!r}. {suggestion(str(method), METHODS)}")
    if isinstance(trace, Model) and model is None:
        trace, model = None, trace
    draws = check_count("draws", draws, 50)
    if stored := stored_evidence(trace, method):
        return stored
    plain = trace is not None and target is not None and reference is None
    shape = Draws.of(trace).shape_of("x") if plain and "x" in Draws.of(trace) else None
    model = model_for(model, target, reference, grad, shape)
    joint = Afterwards(model, model.freeze()).joint
    if target is None:
        check_proper(joint)
    if not any(unknown.node.size for unknown in joint.unknowns):
        return Estimate(model.logp_and_grad({})[0], 0.0)
    given = None if trace is None else Draws.of(trace, model)
    with Crew(cores, executor, progressbar) as crew:
        search = Search(joint, crew, seed_sequence(random_seed), folds=True)
        estimation = _Estimation(model, search, draws, progressbar)
        found = estimation.by(method, given)
    for problem in estimation.problems:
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
    models: Mapping[Any, Any], *, prior: ModelPrior = None, **options: Any
) -> dict[Any, Estimate]:
    """The posterior probability of each model, by name. They are equal beforehand unless `prior` says.

    Each is a model, its log evidence, or a trace that holds that. `options` go to `evidence`.
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError(f"expected a dictionary of models by name, got {models!r}")
    log_prior = log_prior_odds(prior, list(models))
    found = _estimates(list(models.values()), options)
    shares = normalised(log_prior + [estimate.value for estimate in found])
    slopes = np.diag(shares) - np.outer(shares, shares)
    errors = np.hypot.reduce(np.abs(slopes) * [estimate.error for estimate in found], 1)
    return dict(zip(models, map(Estimate, shares, errors), strict=True))
