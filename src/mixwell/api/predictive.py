"""Draws made by running a model forwards: from the prior, or from the draws of a trace."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from mixwell.api.sample import sample
from mixwell.distributions import Distribution
from mixwell.errors import ModelError, suggestion, suggests_keywords
from mixwell.graph import Node, as_node, placeholder, placeholders
from mixwell.graph.node import PLACEHOLDER, current_lengths
from mixwell.model import Joint, Model, Unknown, current_model
from mixwell.model.generative import Variable, generative, lineage
from mixwell.results import Trace
from mixwell.results.trace import group
from mixwell.sampling.forward import InvalidParameterError, RareConstraintError, draw_prior
from mixwell.sampling.posterior import Draws, data_groups
from mixwell.sampling.predictive import simulate
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count

__all__ = [
    "compute_deterministics",
    "draw",
    "sample_posterior_predictive",
    "sample_prior_predictive",
]

Names = str | Iterable[str | Node] | None
# Transitions between the draws that are kept, when the prior has to be sampled by MCMC.
_THINNING = 10


def _chosen(model: Model, names: Names) -> dict[str, Node]:
    chosen = {}
    for name in [names] if isinstance(names, str) else names or ():
        name = str(name.name if isinstance(name, Node) else name)
        if name not in model:
            hint = suggestion(name, model.named_vars)
            raise ModelError(f"the model has no variable {name!r}. {hint}")
        chosen[name] = model[name]
    return chosen


def _warn_of_ignored(model: Model, joint: Joint) -> None:
    """Warn if a factor that forward draws can't honour bears on a variable that they draw."""
    drawn = {unknown.name for unknown in joint.unknowns}
    for factor in model.factors:
        if factor.distribution is None and drawn & {n.name for n in lineage([factor.value])}:
            warnings.warn(
                f"These draws ignore the potential {factor.name!r}, as they do the likelihood. "
                "If it is part of the prior, use pm.sample on the model without its data.",
                stacklevel=4,
            )


def _with_ancestors(joint: Joint, unknowns: list[Unknown]) -> Joint:
    involved = {unknown.node for unknown in unknowns}
    for unknown in reversed(joint.unknowns):
        if unknown.node in involved:
            involved.update(placeholders(unknown.prior_factor().nodes()))
    return replace(joint, unknowns=[u for u in joint.unknowns if u.node in involved])


def _by_mcmc(joint: Joint, count: int, seed: np.random.SeedSequence) -> dict[Node, np.ndarray]:
    """Nearly independent draws, for a constraint that is too tight for rejection."""
    prior = Model()
    constrained = [unknown for unknown in joint.unknowns if unknown.transform is not None]
    prior.unknowns = _with_ancestors(joint, constrained).unknowns
    prior.outputs = {unknown.name: unknown.node for unknown in prior.unknowns}
    trace = sample(
        max(-(-count // 4), 250), thin=_THINNING, random_seed=seed, progressbar=False, model=prior
    )
    order = np.random.default_rng(seed).permutation(len(trace[prior.unknowns[0].name]))[:count]
    return {unknown.node: trace[unknown.name][order] for unknown in prior.unknowns}


def _from_prior(
    joint: Joint, count: int, random_seed: RandomSeed, progressbar: bool = False
) -> dict[str, np.ndarray]:
    first, seed, rest = seed_sequence(random_seed).spawn(3)
    if all(unknown.transform is None for unknown in joint.unknowns):
        # Most priors need no rejection. Given that none was needed, these draws have the same law.
        with suppress(InvalidParameterError):
            return simulate(joint, {}, count, first, progressbar)
    # What can't cause a rejection, even through its children, is left to the faster `simulate`.
    risky = [u for u in joint.unknowns if u.transform is not None or u.prior.conditions()]
    try:
        drawn = draw_prior(_with_ancestors(joint, risky), count, np.random.default_rng(seed))
    except RareConstraintError:
        if all(unknown.transform is None for unknown in joint.unknowns):
            raise
        values = _by_mcmc(joint, count, seed)
    else:
        values = drawn.values
        if drawn.invalid:
            warnings.warn(
                f"The prior can give {drawn.invalid[0]!r} invalid parameters. The model has no "
                "density there, so those draws were replaced.",
                stacklevel=4,
            )
    remaining = [unknown for unknown in joint.unknowns if unknown.node not in values]
    return simulate(replace(joint, unknowns=remaining), values, count, rest, progressbar)


@suggests_keywords
def draw(vars: Any, draws: int = 1, random_seed: RandomSeed = None) -> Any:
    """Draws from the prior of a variable, an expression or a `.dist(...)`, or jointly of a list.

    They lie along a new first axis, unless `draws` is 1.
    """
    draws, several = check_count("draws", draws, 1), isinstance(vars, list | tuple)

    def as_variable(x: Any) -> Node:
        if not isinstance(x, Distribution):
            return as_node(x)
        tag = Variable(type(x).__name__, "int" if x.is_discrete else "float", about=x)
        return PLACEHOLDER(*x.shape, attrs=(tag,))

    items = vars if several else [vars]
    variables = {id(x): as_variable(x) for x in items}
    outputs = {f"item {number}": variables[id(x)] for number, x in enumerate(items)}
    arrays = _from_prior(generative(outputs), draws, random_seed).values()
    results = [array[0, ...] if draws == 1 else array for array in arrays]
    return results if several else results[0]


@suggests_keywords
def sample_prior_predictive(
    draws: int = 500,
    model: Model | None = None,
    var_names: Names = None,
    random_seed: RandomSeed = None,
    return_inferencedata: bool = True,
    *,
    samples: int | None = None,
    progressbar: bool = True,
) -> Any:
    """Draws from the prior, and data simulated from each, in the groups `prior` and `prior_predictive`.

    Constraints such as `ordered` are honoured, and potentials are not. `samples` is the older name
    for `draws`. With `return_inferencedata=False` the result is a dict of arrays.
    """
    model, count = (
        current_model(model),
        check_count("draws", draws if samples is None else samples, 1),
    )
    observed = _chosen(model, model.current_observed())
    outputs = model.outputs | observed if var_names is None else _chosen(model, var_names)
    # Everything that can be constrained is drawn, since a child's constraint bears on its parents.
    constrained = {u.name: u.node for u in model.unknowns if u.transform is not None}
    joint = generative(constrained | outputs)
    _warn_of_ignored(model, joint)
    drawn = _from_prior(joint, count, random_seed, progressbar)
    if not return_inferencedata:
        return {name: drawn[name] for name in outputs}
    parts = {
        "prior": [name for name in outputs if name in model.outputs or name not in observed],
        "prior_predictive": [name for name in outputs if name in observed],
    }
    groups = {
        title: group({name: drawn[name][None] for name in names}, model.dims, model.coords)
        for title, names in parts.items()
        if names
    }
    return Trace.of_groups(groups | data_groups(model))


def _changed_data(model: Model, trace: Any) -> set[Node]:
    """The data that differs from what the trace was fitted to, as far as the trace says."""
    fitted = getattr(trace, "children", {}).get("constant_data", {})
    return {
        node
        for node in model.data_vars
        if node.name in fitted
        and not np.array_equal(fitted[node.name].values, node.eval(), equal_nan=True)
    }


def _taken_from_trace(
    model: Model,
    draws: Draws,
    changed: set[Node],
    redrawn: Mapping[str, Node],
    kept: Mapping[str, Node],
) -> dict[Node, str]:
    """The variables and deterministics whose values are read rather than made."""
    for name in kept:
        if name not in draws or name in redrawn:
            raise ModelError(f"{name!r} can't be frozen: it is in sample_vars, or not in the trace")
    taken = {node: name for name, node in kept.items()}
    for unknown in model.unknowns:
        name = unknown.name
        fits = name in draws and draws.shape_of(name) == current_lengths(unknown.node)
        if fits and name not in redrawn:
            taken[unknown.node] = name
    # A deterministic stands in for variables that weren't recorded, if nothing under it has changed.
    if absent := {u.node for u in model.unknowns if u.name not in draws}:
        volatile = changed | set(redrawn.values()) | set(model.observations)
        for node in model.deterministics:
            if (name := str(node.name)) in draws and draws.shape_of(name) == current_lengths(node):
                sources = set(lineage([node], taken))
                if sources & absent and not sources & volatile:
                    taken[node] = name
    return taken


def _conditioned(
    model: Model,
    trace: Any,
    draws: Draws,
    outputs: Mapping[str, Node],
    redrawn: Mapping[str, Node],
    kept: Mapping[str, Node],
) -> tuple[Joint, dict[Node, np.ndarray]]:
    """What is left to draw, and the values that the trace supplies."""
    changed = _changed_data(model, trace)
    taken = _taken_from_trace(model, draws, changed, redrawn, kept)
    if model.unknowns and not taken and not any(u.name in draws for u in model.unknowns):
        raise ModelError("the trace has none of this model's variables: is it from another model?")
    given = {
        node: placeholder(name, draws.shape_of(name), node.kind) for node, name in taken.items()
    }
    used = set(lineage(outputs.values(), given))
    unrecorded = str(draws.dataset.attrs.get("unrecorded", "")).split("/")
    volatile = changed | set(redrawn.values())
    for unknown in model.unknowns:
        name, node = unknown.name, unknown.node
        if node not in used or name in redrawn or name in kept or name.endswith("_unobserved"):
            continue
        if node in taken:
            if volatile and volatile.intersection(lineage(unknown.prior.nodes(), given)):
                warnings.warn(
                    f"{name!r} keeps its draws from the trace, although what it depends on has "
                    f"changed. Pass sample_vars=[{name!r}, ...] to draw it anew, or "
                    f"freeze_vars=[{name!r}] to confirm this.",
                    stacklevel=4,
                )
        elif name in unrecorded:
            raise ModelError(
                f"{name!r} is needed, but `var_names` kept it out of the trace: sample again with it"
            )
        elif name in draws:
            warnings.warn(
                f"{name!r} is shaped {current_lengths(node)} now and {draws.shape_of(name)} in the "
                "trace, so all its elements are drawn anew from its distribution. "
                f"Pass sample_vars=[{name!r}, ...] to confirm this.",
                stacklevel=4,
            )
    values = {given[node]: draws[name] for node, name in taken.items() if node in used}
    return generative(outputs, given), values


@suggests_keywords
def sample_posterior_predictive(
    trace: Any,
    model: Model | None = None,
    *,
    var_names: Names = None,
    sample_vars: Names = None,
    freeze_vars: Names = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    return_inferencedata: bool = True,
    extend_inferencedata: bool = False,
    predictions: bool = False,
) -> Any:
    """Simulate data at each draw of a trace, with the model's present `Data`.

    trace: a `Trace`, one of its groups or a selection from it, or a list of points.
    var_names: what to return; by default `sample_vars`, or else the observed variables and the
        deterministics that depend on them. Deterministics are computed anew.
    sample_vars: variables to draw anew although the trace has them. Those that the trace lacks,
        such as one added for a new group, are always drawn.
    freeze_vars: variables or deterministics to take from the trace whatever has changed.
    predictions: name the group `predictions`, in place of `posterior_predictive`.
    extend_inferencedata: add the group to `trace` and return that, in place of a new `Trace`.
    return_inferencedata: if False, return a dict of arrays shaped (chain, draw, …).
    """
    model, draws = current_model(model), Draws.of(trace)
    redrawn, kept = _chosen(model, sample_vars), _chosen(model, freeze_vars)
    outputs = _chosen(model, var_names) or redrawn or _default_predictions(model)
    if extend_inferencedata and not getattr(trace, "children", None):
        raise TypeError("extend_inferencedata needs a whole Trace to add to")
    joint, values = _conditioned(model, trace, draws, outputs, redrawn, kept)
    _warn_of_ignored(model, joint)
    drawn = simulate(joint, values, draws.count, seed_sequence(random_seed), progressbar)
    dataset = draws.as_group(drawn, model)
    if not return_inferencedata:
        return {name: variable.values for name, variable in dataset.items()}
    data = data_groups(model)
    if predictions:
        data = {f"predictions_{title}": x for title, x in data.items() if title == "constant_data"}
    made = {"predictions" if predictions else "posterior_predictive": dataset}
    if not extend_inferencedata:
        return Trace.of_groups(made | data)
    for title, part in (made | data).items():
        if predictions or title in made or title not in trace.children:
            trace[title] = type(trace)(part)
    return trace


def _default_predictions(model: Model) -> dict[str, Node]:
    observed = model.current_observed()
    downstream = set(observed)
    free = set(model.free_RVs)
    for node in lineage(model.deterministics, free | downstream):
        if node not in free and downstream.intersection(node.args):
            downstream.add(node)
    return _chosen(model, observed + [x for x in model.deterministics if x in downstream])


@suggests_keywords
def compute_deterministics(
    dataset: Any,
    *,
    var_names: Names = None,
    model: Model | None = None,
    merge_dataset: bool = False,
    progressbar: bool = True,
) -> xr.Dataset:
    """The model's deterministics at each draw of a trace, with `merge_dataset` beside its variables."""
    model, draws = current_model(model), Draws.of(dataset)
    outputs = _chosen(model, model.deterministics if var_names is None else var_names)
    joint = model.freeze()
    if others := outputs.keys() - joint.outputs.keys():
        raise ModelError(f"{others.pop()!r} is not a deterministic")
    frozen = {name: joint.outputs[name] for name in outputs}
    result = draws.as_group(draws.evaluate(frozen, progressbar), model)
    return draws.dataset.assign(result) if merge_dataset else result
