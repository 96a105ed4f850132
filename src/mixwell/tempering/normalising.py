"""From a normalising constant to the evidence: the prior has to integrate to one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph import ancestors, placeholders
from mixwell.graph import elementwise as ew
from mixwell.model import Joint
from mixwell.results.estimate import Estimate
from mixwell.sampling.forward import NoExactDrawsError, can_sort, draw_prior
from mixwell.tempering.particles import Annealing, anneal
from mixwell.tempering.path import Path
from mixwell.tempering.search import Search

_FORWARD_DRAWS = 20_000

ModelPrior = Mapping[Any, float] | Sequence[float] | None


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Of independent estimates."""
    return Estimate(first.value - second.value, math.hypot(first.error, second.error))


def improper_unknowns(joint: Joint) -> list[str]:
    """Those with a flat prior, unless another factor is their density, as for a gap in a vector."""
    values = [f.value for f in joint.factors if f.distribution is not None]
    # The density of a sum is not that of its terms.
    described = set(ancestors(values, stop=lambda x: x.op.elementwise > 0 and x.op is not ew.where))
    return [
        u.name
        for u in joint.unknowns
        if u.node.size and not u.prior.proper and u.node not in described
    ]


def is_plain_function(joint: Joint) -> bool:
    """Whether it is a density to integrate, as `model_of` makes, and not a prior and a likelihood."""
    names = [unknown.name for unknown in joint.unknowns], [factor.name for factor in joint.factors]
    return names == (["x"], ["target"]) and not joint.observed


def refusal(name: str) -> str:
    return (
        f"{name!r} has an improper prior, so the evidence is defined only up to an arbitrary "
        "factor: give it a proper one"
    )


def check_proper(joint: Joint) -> None:
    if improper := improper_unknowns(joint):
        raise ModelError(refusal(improper[0]))


def log_prior_odds(prior: ModelPrior, names: Sequence[Any]) -> np.ndarray:
    """Of some models, from their prior probabilities by name or in order. By default they are equal."""
    if isinstance(prior, Mapping):
        for name in prior.keys() ^ set(names):
            cause = "has no entry for" if name in names else "names the unknown model"
            raise ValueError(f"prior {cause} {name!r}")
        prior = [prior[name] for name in names]
    odds = np.ones(len(names)) if prior is None else np.asarray(prior, float)
    if odds.shape != (len(names),) or not ((odds > 0) & (odds < np.inf)).all():
        raise ValueError(
            f"prior must give each of the {len(names)} models a positive weight, got {prior}"
        )
    return np.log(odds)


def log_prior_mass(search: Search) -> Estimate:
    """The probability, under the priors as written, of the constraints that transforms impose."""
    joint = search.joint
    constrained = [u for u in joint.unknowns if u.transform is not None and u.prior.proper]
    orders = sum(
        u.node.size // u.node.shape[-1] * math.lgamma(u.node.shape[-1] + 1)
        for u in constrained
        if u.node.size and can_sort(u)
    )
    if all(map(can_sort, constrained)):
        return Estimate(-orders, 0.0)
    needed = {u.node for u in constrained}
    for unknown in reversed(joint.unknowns):
        if unknown.node in needed:
            needed.update(placeholders(unknown.prior_factor().nodes()))
    prior = Joint([u for u in joint.unknowns if u.node in needed], [], {})
    seed = search.seed.spawn(1)[0]
    try:
        drawn = draw_prior(prior, _FORWARD_DRAWS, np.random.default_rng(seed))
        return Estimate(drawn.log_mass, drawn.log_mass_error)
    except NoExactDrawsError:
        # The constraints hold too rarely to count, so the priors are integrated as a posterior is.
        ladder = Search(prior, search.crew, seed).ladder()
        return anneal(Annealing.of(ladder, "smc", 1000, 4, False), 4, search.crew, seed)[1]


def evidence_along(path: Path, log_ratio: Estimate, search: Search) -> Estimate:
    """From the ratio between a path's ends. If it starts at the prior, the prior's mass cancels."""
    if path.reference is None:
        return log_ratio
    return difference(log_ratio, log_prior_mass(search))
