"""The calls that put named variables into a model."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions import Distribution
from mixwell.distributions.bounded import Flat
from mixwell.distributions.transforms import Chain, Transform, identity
from mixwell.errors import (
    ModelError,
    at_position,
    blaming,
    first_position,
    number_text,
    refuse_keywords,
)
from mixwell.graph import (
    Node,
    Shape,
    Substitution,
    as_node,
    constant,
    placeholder,
    placeholders,
)
from mixwell.graph.interpret import frozen
from mixwell.graph.node import PLACEHOLDER, Tag, current_lengths, label
from mixwell.model.dimensions import DimNames, Dims, as_dims, in_order
from mixwell.model.generative import Variable, lengths_now
from mixwell.model.inputs import today
from mixwell.model.joint import Factor, Unknown
from mixwell.model.model import Model, current_model

_AUTOMATIC: Any = object()
_KEYWORDS = (
    "observed",
    "shape",
    "size",
    "dims",
    "transform",
    "default_transform",
    "initval",
    "model",
)


class Family:
    """`pm.Normal` and its kin: a call adds a variable to the model, and `.dist` only describes one."""

    def __init__(self, distribution: type[Distribution]) -> None:
        self.dist, self._needs_shape = distribution.dist, distribution.needs_shape
        self.__name__, self.__doc__ = distribution.__name__, distribution.__doc__
        self._keywords = [*inspect.signature(distribution).parameters, *_KEYWORDS]
        if "sigma" in self._keywords:
            self._keywords.append("sd")

    def __call__(
        self,
        name: str,
        *args: Any,
        observed: Any = None,
        dims: Dims = None,
        transform: Transform | None = _AUTOMATIC,
        default_transform: Transform | None = _AUTOMATIC,
        initval: Any = None,
        model: Model | None = None,
        **parameters: Any,
    ) -> Any:
        model = current_model(model)
        model.check_name(name)
        with blaming(name), model:
            initval = parameters.pop("testval", initval)
            refuse_keywords(self.__name__, parameters, self._keywords)
            dims = as_dims(dims)
            values = None if observed is None else _as_data(observed, dims)
            declared = parameters.get("shape") is not None or parameters.get("size") is not None
            if not declared:
                if values is not None and self._needs_shape:
                    parameters["shape"] = values.shape
                elif values is None and dims:
                    is_new = any(dim not in model.coords for dim in dims)
                    implied = self.dist(*args, **parameters).shape if is_new else ()
                    parameters["shape"] = model.shape_of(dims, implied)
            distribution = self.dist(*args, **parameters)
            if values is None:
                unknown = _unknown(name, distribution, transform, default_transform, initval)
            elif not declared:
                distribution.declared_shape = None  # So that predictions follow the parameters.
        if values is None:
            node = model.add_unknown(unknown, dims)
        elif (missing := np.isnan(today(values))).any():
            node = _impute(model, name, distribution, values, missing, dims)
        else:
            node = _observe(model, name, distribution, values, dims)
        return distribution.published(
            node, lambda suffix, x: Deterministic(f"{name}_{suffix}", x, model)
        )

    def __repr__(self) -> str:
        return f"<distribution family {self.__name__}>"


def _as_data(observed: Any, dims: DimNames | None) -> Node:
    values = as_node(in_order(observed, dims))
    if placeholders([values]):
        raise TypeError(
            "observed data can't depend on a random variable: "
            "use pm.Potential(name, pm.logp(distribution, expression))"
        )
    return values


def _leaf(name: str, distribution: Distribution, shape: Sequence[Any], **recipe: Any) -> Node:
    kind: Any = "int" if distribution.is_discrete else "float"
    return PLACEHOLDER(*shape, attrs=(Variable(name, kind, about=distribution, **recipe),))


def _unknown(name: str, prior: Distribution, transform: Any, default: Any, initval: Any) -> Unknown:
    chosen = [t for t in (default, transform) if t is not _AUTOMATIC and t is not None]
    if not all(isinstance(t, Transform) for t in chosen):
        raise TypeError(f"a transform comes from pm.distributions.transforms, got {chosen[-1]!r}")
    if chosen and prior.is_discrete:
        raise ModelError("a discrete variable can't be transformed")
    constraint = Chain(chosen) if len(chosen) > 1 else chosen[0] if chosen else None
    return Unknown(
        name,
        _leaf(name, prior, prior.shape, constraint=constraint),
        prior,
        constraint,
        uses_default_transform=default is _AUTOMATIC and transform is not None,
        initval=initval,
    )


def _observed_leaf(
    model: Model, name: str, distribution: Distribution, values: Node, dims: DimNames | None
) -> Node:
    spread = list(values.shape)
    for axis, dim in enumerate((dims or ())[: values.ndim]):
        if dim in model.coords and isinstance(length := model.length_of(dim), Node):
            spread[axis] = length
    natural = lengths_now(distribution.natural_shape)
    return _leaf(name, distribution, values.shape, parameter_shape=natural, spread_over=(*spread,))


def _observe(
    model: Model,
    name: str,
    distribution: Distribution,
    values: Node,
    dims: DimNames | None,
    part: Node | None = None,
) -> Node:
    factor = Factor(name, distribution, values)
    with blaming(name):
        # Replaceable data is checked as it is now, so that the error points at this line.
        (factor.map(Substitution(visit=frozen)) if values.resizable else factor).validate()
        model.check_inputs(factor)
    if part is None:
        leaf = _observed_leaf(model, name, distribution, values, dims)
    else:
        leaf = _leaf(name, distribution, values.shape, part=part)
    model.add_name(name, leaf, dims)
    model.factors.append(factor)
    model.observations[leaf] = values
    return leaf


def _impute(
    model: Model,
    name: str,
    distribution: Distribution,
    values: Node,
    missing: np.ndarray,
    dims: DimNames | None,
) -> Node:
    """An array that is part data and part unknown, under PyMC's names for the parts."""
    shape, event = current_lengths(values), len(distribution.event_shape)
    # Single elements of a vector may be missing if they can take any real value.
    by_element = (
        event > 0 and not distribution.is_discrete and distribution.support.transform is identity
    )
    with blaming(name):
        Factor(name, distribution, placeholder(name, shape)).validate()
        absent = missing if by_element else _absent_draws(distribution, values, missing)
        model.check_inputs(Factor(name, distribution, mw.zeros(shape)))
        model.row_labels.check([values, *distribution.nodes()])
    if not absent.ndim:
        return model.add_unknown(
            Unknown(name, _leaf(name, distribution, shape), distribution), dims
        )
    whole = model.add_name(name, _observed_leaf(model, name, distribution, values, dims), dims)
    if by_element:
        prior: Distribution = Flat.dist()
        model.factors.append(Factor(name, distribution, whole))
    else:
        prior, seen = (distribution.at(absent.shape, chosen) for chosen in (absent, ~absent))
        _observe(model, f"{name}_observed", seen, values[~absent], None, whole[~absent])
    part, positions = f"{name}_unobserved", np.arange(missing.size).reshape(shape)[absent]
    if prior.support.obstacle:
        gaps = _through_latents(model, part, prior, positions.shape)
        Deterministic(part, whole[absent], model)
    else:
        gaps = _leaf(part, prior, positions.shape, part=whole[absent])
        model.add_unknown(Unknown(part, gaps, prior, within=(name, positions)))
    known = mw.where(missing, 0.0, values)
    model.observations[whole] = mw.set_at(known, absent, gaps).astype(whole.dtype)
    model.outputs[name], model.gaps[name] = whole, (values, missing)
    return whole


def _absent_draws(distribution: Distribution, values: Node, missing: np.ndarray) -> np.ndarray:
    """Which draws are missing. The rest are checked here, where a position is still the user's."""
    event_axes = tuple(range(-len(distribution.event_shape), 0))
    absent = np.asarray(missing.all(event_axes))
    if (partly := missing.any(event_axes) & ~absent).any():
        raise ModelError(
            f"the draw{at_position(first_position(np.asarray(partly)))} is partly missing, "
            f"and {type(distribution).__name__} data can only lack whole draws"
        )
    support, numbers = distribution.support.fixed(), today(values)
    inside = None if event_axes else support.contains(constant(numbers)).value
    if inside is not None and (outside := (inside == 0) & ~absent).any():
        position = first_position(outside)
        raise ModelError(
            f"the data must be {support.description}, "
            f"but has {number_text(numbers[position])}{at_position(position)}"
        )
    return absent


def _through_latents(model: Model, name: str, prior: Distribution, shape: Shape) -> Node:
    """No kernel can move a value that has point masses, so it is made of unknowns that have none."""
    if not prior.support.obstacle:
        return model.add_unknown(Unknown(name, _leaf(name, prior, shape), prior))
    with blaming(name):
        return prior.from_latents(
            lambda suffix, part: _through_latents(model, f"{name}_{suffix}", part, shape)
        )


def Deterministic(name: str, var: Any, model: Model | None = None, dims: Dims = None) -> Node:  # noqa: N802
    """Give the expression `var` a name, so that the trace records it, labelled by `dims`."""
    model = current_model(model)
    model.check_name(name)
    with blaming(name):
        node = label(var, attrs=(Tag(name),))
    model.outputs[name] = model.add_name(name, node, dims)
    return node


def Potential(name: str, var: Any, model: Model | None = None, dims: Dims = None) -> Node:  # noqa: N802
    """Add the sum of the expression `var` to the log density."""
    model = current_model(model)
    model.check_name(name)
    with blaming(name):
        node = label(var, attrs=(Tag(name),))
    model.add_factor(Factor(name, None, node))
    return model.add_name(name, node, dims)
