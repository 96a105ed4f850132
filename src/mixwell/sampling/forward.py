"""Exact, independent draws, made by running a model forwards with NumPy."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixwell.distributions import Distribution, transforms
from mixwell.errors import ModelError, SamplingError, blaming
from mixwell.graph import Node, constant
from mixwell.graph.interpret import Batch
from mixwell.model import Joint, Unknown

# Rejection gives up beyond about this many random numbers, or this many tries for each draw.
_MOST_NUMBERS, _MOST_TRIES = 3e7, 50
_BATCH_NUMBERS = 2**21


class NoExactDrawsError(SamplingError):
    """A distribution is improper or has no generator, or its constraints too rarely hold."""


class RareConstraintError(NoExactDrawsError):
    """Too few forward draws have a positive density."""


class InvalidParameterError(ModelError):
    """Some draw of a variable's parents puts its parameters outside their domains."""


@dataclass
class PriorDraws:
    """`values` has each unknown's draws, in float64 with the draws on axis 0.

    A constraint such as `ordered` cuts the prior down without normalising it, as does a parameter
    that can leave its domain. `log_mass` estimates what is left: it is exactly 0 if nothing is cut.
    `invalid` names the variables whose parameters did that.
    """

    values: dict[Node, np.ndarray]
    log_mass: float
    log_mass_error: float
    invalid: list[str]


def holds(tests: Sequence[Node], batch: Batch) -> np.ndarray:
    """For each evaluation of a batch, whether every element of every test is true."""
    passed = np.ones(batch.count, bool)
    for test in tests:
        passed &= batch(test).all(tuple(range(test.ndim)))
    return passed


def subset(batch: Batch, kept: np.ndarray) -> Batch:
    if kept.all():
        return batch
    smaller = Batch(int(kept.sum()))
    smaller.values = {
        node: value[..., kept] if value.shape[-1] == batch.count else value
        for node, value in batch.values.items()
    }
    return smaller


def can_sort(unknown: Unknown) -> bool:
    """Whether its constraint is an order among exchangeable components, which sorting achieves."""
    if unknown.transform is not transforms.ordered or unknown.prior.event_shape:
        return False
    shapes: list[tuple[int, ...]] = []
    unknown.prior.map_parameters(lambda node, ndim: shapes.append(node.shape[: node.ndim - ndim]))
    return all(shape[-1:] in ((), (1,)) for shape in shapes)


def propose(unknown: Unknown, batch: Batch, rng: np.random.Generator) -> np.ndarray:
    """Draws from the variable's own distribution, given its parents in the batch."""
    family, shape = type(unknown.prior), unknown.node.shape
    if unknown.is_tied:
        raise NoExactDrawsError(
            f"the elements of {unknown.name!r} depend on each other, so this method can't draw them "
            "from their prior: use pm.sample with its default steps, and compare models by pm.loo"
        )
    if not unknown.prior.proper:
        raise NoExactDrawsError(
            f"{unknown.name!r} has an improper {family.__name__} distribution, which can't be "
            "drawn from: give it a proper one"
        )
    try:
        draws = unknown.prior.sample(rng, batch, shape)
    except ModelError:
        with blaming(unknown.name):
            raise
    except (TypeError, ValueError) as error:
        raise NoExactDrawsError(f"can't draw {unknown.name!r}: {error}") from error
    draws = np.broadcast_to(draws, (*shape, batch.count))
    return np.sort(draws, -2) if can_sort(unknown) else draws


def constraints(unknown: Unknown) -> list[Node]:
    """What a proposal must still satisfy."""
    if unknown.transform is None or can_sort(unknown):
        return []
    return [unknown.transform.reaches(unknown.node)]


def explain_invalid(name: str, distribution: Distribution, batch: Batch, at: int) -> ModelError:
    """What is wrong with the parameters in one evaluation of a batch."""
    try:
        distribution.map_parameters(
            lambda node, _: constant(batch(node)[..., at % batch(node).shape[-1]], node.kind)
        ).validate()
    except ModelError as error:
        return InvalidParameterError(f"{name!r}: {error}")
    return InvalidParameterError(
        f"{name!r}: the parameters of {type(distribution).__name__} are invalid"
    )


def _survivors(
    unknowns: Sequence[Unknown],
    count: int,
    rng: np.random.Generator,
    lost: Counter[tuple[str, str]],
) -> Batch:
    """Draws of all the variables, less those at which the density is zero."""
    batch = Batch(count)
    for unknown in unknowns:
        with blaming(unknown.name):
            valid = holds(unknown.prior.conditions(), batch)
        lost[unknown.name, "parameters"] += int((~valid).sum())
        if not (batch := subset(batch, valid)).count:
            break
        batch.values[unknown.node] = propose(unknown, batch, rng)
        reached = holds(constraints(unknown), batch)
        lost[unknown.name, "constraint"] += int((~reached).sum())
        if not (batch := subset(batch, reached)).count:
            break
    return batch


def draw_prior(joint: Joint, count: int, rng: np.random.Generator) -> PriorDraws:
    """Draws from the product of the unknowns' priors, which is what a sampler given no data targets.

    A draw that breaks a constraint is rejected as a whole, parents included. `joint.factors` play
    no part. Raises `NoExactDrawsError` where this can't be done.
    """
    unknowns = joint.unknowns
    size = max(1, sum(unknown.node.size for unknown in unknowns))
    values = {unknown.node: np.empty((*unknown.node.shape, count)) for unknown in unknowns}
    lost: Counter[tuple[str, str]] = Counter()
    tried = accepted = 0
    while accepted < count:
        wanted = math.ceil((count - accepted) * (tried + 1) / (accepted + 1))
        if tried >= 1000 and tried + wanted > max(_MOST_NUMBERS / size, _MOST_TRIES * count):
            (name, cause), _ = lost.most_common(1)[0]
            raise RareConstraintError(
                f"only {accepted} of {tried} forward draws were valid, "
                f"mostly because of the {cause} of {name!r}"
            )
        trials = min(wanted, max(64, _BATCH_NUMBERS // size))
        batch = _survivors(unknowns, trials, rng, lost)
        if taken := min(batch.count, count - accepted):
            for node, array in values.items():
                array[..., accepted : accepted + taken] = batch.values[node][..., :taken]
        tried, accepted = tried + trials, accepted + batch.count
    share = accepted / tried if tried else 1.0
    orders = sum(
        u.node.size // u.node.shape[-1] * math.lgamma(u.node.shape[-1] + 1)
        for u in unknowns
        if u.node.size and can_sort(u)
    )
    return PriorDraws(
        {node: np.moveaxis(array, -1, 0) for node, array in values.items()},
        math.log(share) - orders,
        math.sqrt((1 - share) / max(accepted, 1)),
        [name for (name, cause), n in lost.items() if n and cause == "parameters"],
    )
