"""The calls that put named variables into a model."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions import Distribution
from mixwell.distributions.bounded import Flat
from mixwell.distributions.domains import real_vector
from mixwell.distributions.transforms import Chain, Transform
from mixwell.errors import ModelError, at_position, blaming, first_position, refuse_keywords
from mixwell.graph import (
    Node,
    Substitution,
    as_node,
    constant,
    evaluate_batch,
    placeholder,
    placeholders,
)
from mixwell.graph.interpret import frozen
from mixwell.graph.node import PLACEHOLDER, Tag, current_lengths, label
from mixwell.model.dimensions import DimNames, Dims, as_dims
from mixwell.model.generative import Variable, lengths_now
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
        elif (missing := np.isnan(_today(values))).any():
            node = _impute(model, name, distribution, values, missing, dims)
        else:
            node = _observe(model, name, distribution, values, dims)
        return distribution.published(
            node, lambda suffix, x: Deterministic(f"{name}_{suffix}", x, model)
        )

    def __repr__(self) -> str:
        return f"<distribution family {self.__name__}>"


def _today(values: Node) -> np.ndarray:
    return values.value if values.value is not None else evaluate_batch([values], {}, 1)[0][0]


def _as_data(observed: Any, dims: DimNames | None) -> Node:
    if dims and hasattr(type(observed), "dims") and set(observed.dims) == set(dims):
        observed = observed.transpose(*dims)  # An xarray's axes go by their names.
    values = as_node(observed)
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
    spread, lengths = list(values.shape), model.dim_lengths
    for axis, dim in enumerate((dims or ())[: values.ndim]):
        if dim and isinstance(lengths.get(dim), Node):
            spread[axis] = lengths[dim]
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
    shape = current_lengths(values)
    with blaming(name):
        Factor(name, distribution, placeholder(name, shape)).validate()
        if distribution.event_shape and distribution.support is not real_vector:
            raise ModelError(f"{type(distribution).__name__} data can't have missing values")
        if not distribution.event_shape:
            _check_around_gaps(distribution, values, missing)
        model.check_inputs(Factor(name, distribution, mw.zeros(shape)))
        model.row_labels.check([values, *distribution.nodes()])
    if not shape:
        return model.add_unknown(Unknown(name, _leaf(name, distribution, ()), distribution), dims)
    whole = model.add_name(name, _observed_leaf(model, name, distribution, values, dims), dims)
    if distribution.event_shape:
        prior: Distribution = Flat.dist()
    else:
        prior, seen = distribution.at(shape, missing), distribution.at(shape, ~missing)
        _observe(model, f"{name}_observed", seen, values[~missing], None, whole[~missing])
    part = f"{name}_unobserved"
    gaps = _leaf(part, prior, (int(missing.sum()),), part=whole[missing])
    model.add_unknown(Unknown(part, gaps, prior))
    known = mw.where(missing, 0.0, values)
    model.observations[whole] = mw.set_at(known, missing, gaps).astype(gaps.dtype)
    model.outputs[name], model.gaps[name] = whole, (values, missing)
    if distribution.event_shape:
        model.factors.append(Factor(name, distribution, whole))
    return whole


def _check_around_gaps(distribution: Distribution, values: Node, missing: np.ndarray) -> None:
    """Check the support here, where a position is still one in the user's array."""
    support = distribution.support.fixed()
    inside = support.contains(constant(today := _today(values))).value
    if inside is not None and (outside := (inside == 0) & ~missing).any():
        position = first_position(outside)
        raise ModelError(
            f"the data must be {support.description}, "
            f"but has {np.format_float_positional(today[position], trim='-')}{at_position(position)}"
        )


def Deterministic(name: str, var: Any, model: Model | None = None, dims: Dims = None) -> Node:  # noqa: N802
    """Name an expression, so that the trace records it."""
    model = current_model(model)
    model.check_name(name)
    with blaming(name):
        node = label(var, attrs=(Tag(name),))
    model.outputs[name] = model.add_name(name, node, dims)
    return node


def Potential(name: str, var: Any, model: Model | None = None, dims: Dims = None) -> Node:  # noqa: N802
    """Add the sum of an expression to the log density."""
    model = current_model(model)
    model.check_name(name)
    with blaming(name):
        node = label(var, attrs=(Tag(name),))
    model.add_factor(Factor(name, None, node))
    return model.add_name(name, node, dims)
