"""Draws made by running a model forwards: from the prior, or from the draws of a trace."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from mixwell.api.pymc_keywords import with_pymc_keywords
from mixwell.api.sample import sample
from mixwell.errors import ModelError, blaming
from mixwell.graph import Node, as_node, placeholders
from mixwell.model import Joint, Model, Names, Unknown, current_model
from mixwell.model.generative import generative, lineage
from mixwell.results.trace import Trace, group
from mixwell.sampling.conditioning import Conditioning
from mixwell.sampling.forward import InvalidParameterError, RareConstraintError, draw_prior
from mixwell.sampling.posterior import Draws, data_groups
from mixwell.sampling.predictive import simulate
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count

# Transitions between the draws that are kept, when the prior has to be sampled by MCMC.
_THINNING = 10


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


@with_pymc_keywords
def draw(vars: Any, draws: int = 1, random_seed: RandomSeed = None) -> Any:
    """Draws from the prior of `vars`: a variable, an expression, a `.dist(...)`, or a list of these.

    They lie along a new first axis, unless `draws` is 1. Those of a list are made jointly.
    """
    draws, several = check_count("draws", draws, 1), isinstance(vars, list | tuple)
    items = vars if several else [vars]
    # A distribution that is listed twice is one variable.
    variables = {id(x): as_node(x) for x in items}
    outputs = {f"item {number}": variables[id(x)] for number, x in enumerate(items)}
    arrays = _from_prior(generative(outputs), draws, random_seed).values()
    results = [array[0, ...] if draws == 1 else array for array in arrays]
    return results if several else results[0]


@with_pymc_keywords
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

    draws, or samples: how many.
    var_names: what to return; by default the unknowns, deterministics and observed variables.
    return_inferencedata: if False, return a dict of arrays shaped (draw, …).

    Constraints such as `ordered` are honoured, and potentials are not.
    """
    model = current_model(model).before_data()
    count = check_count("draws", draws if samples is None else samples, 1)
    observed = model.chosen(model.current_observed())
    outputs = model.outputs | observed if var_names is None else model.chosen(var_names)
    # Everything that can be constrained is drawn, since a child's constraint bears on its parents.
    constrained = {u.name: u.node for u in model.unknowns if u.transform is not None}
    with model.recalling_new_shapes():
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


@with_pymc_keywords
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
    model = current_model(model)
    draws, redrawn = Draws.of(trace, model), model.chosen(sample_vars)
    outputs = model.chosen(var_names) or redrawn or _default_predictions(model)
    if extend_inferencedata and not (isinstance(trace, xr.DataTree) and trace.children):
        raise TypeError("extend_inferencedata needs a whole Trace to add to")
    with model.recalling_new_shapes():
        joint, values = Conditioning(model, draws, redrawn, model.chosen(freeze_vars)).plan(outputs)
    _warn_of_ignored(model, joint)
    drawn = simulate(joint, values, draws.count, seed_sequence(random_seed), progressbar)
    dataset = draws.as_group(drawn, model)
    if not return_inferencedata:
        return {name: dataset.variables[name].values for name in drawn}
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
    if not (observed := model.current_observed()):
        raise ModelError("the model has no observed variable: say what to predict with `var_names`")
    downstream = set(observed)
    free = set(model.free_RVs)
    for node in lineage(model.deterministics, free | downstream):
        if node not in free and downstream.intersection(node.args):
            downstream.add(node)
    return model.chosen(observed + [x for x in model.deterministics if x in downstream])


@with_pymc_keywords
def compute_deterministics(
    dataset: Any,
    *,
    group: str | None = None,
    var_names: Names = None,
    model: Model | None = None,
    merge_dataset: bool = False,
    extend_dataset: bool = False,
    progressbar: bool = True,
) -> Any:
    """The model's deterministics at each draw of `dataset`, a trace or a part of one.

    var_names: which ones; by default all. They are computed with the model's present `Data`.
    group: a group of the trace other than the posterior.
    merge_dataset: return the trace's variables beside them.
    extend_dataset: add them to the trace itself, and return that.
    """
    model, source = current_model(model), dataset[group] if group else dataset
    draws, rebuild, frozen = Draws.of(source, model), model.with_data(), {}
    for name, node in model.chosen(
        model.deterministics if var_names is None else var_names
    ).items():
        if name not in model.outputs:
            raise ModelError(f"{name!r} is not a deterministic")
        with blaming(name), model.recalling_new_shapes():
            frozen[name] = rebuild(node)
    result = draws.as_group(draws.evaluate(frozen, progressbar), model)
    if not (merge_dataset or extend_dataset):
        return result
    others = draws.dataset[[name for name in draws.dataset.data_vars if name not in frozen]]
    # Where the data has changed a dimension, aligning would fill the gaps with NaN.
    merged = xr.merge([others, result], join="exact", compat="override")
    if not extend_dataset:
        return merged
    target = source.children.get("posterior", source) if isinstance(source, xr.DataTree) else source
    target.update({name: merged[name] for name in frozen})
    return dataset
