"""The calls that put named variables into a model."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions import Distribution
from mixwell.distributions.bounded import Flat
from mixwell.distributions.domains import real_vector
from mixwell.distributions.transforms import Chain, Transform
from mixwell.errors import ModelError, blaming, refuse_keywords, suggestion
from mixwell.graph import Node, as_node, constant, placeholder, placeholders
from mixwell.graph.node import DATA, Tag, data, label, replace_data
from mixwell.model.joint import Factor, Unknown
from mixwell.model.model import Model, current_model

Dims = str | Sequence[str] | None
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
        self.dist = distribution.dist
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
    ) -> Node:
        model, dims = current_model(model), _as_dims(dims)
        model.check_name(name)
        with blaming(name):
            refuse_keywords(self.__name__, parameters, self._keywords)
            if dims and observed is None and not {"shape", "size"} & parameters.keys():
                parameters["shape"] = model.shape_of(dims)
            distribution = self.dist(*args, **parameters)
            if observed is None:
                unknown = _unknown(name, distribution, transform, default_transform, initval)
            else:
                observed = as_node(observed)
                if placeholders([observed]):
                    raise TypeError(
                        "observed data can't depend on a random variable: "
                        "use pm.Potential(name, pm.logp(distribution, expression))"
                    )
        if observed is None:
            return model.add_unknown(unknown, dims)
        if observed.value is not None and np.isnan(observed.value).any():
            return _impute(model, name, distribution, observed, dims)
        return _observe(model, name, distribution, observed, dims)

    def __repr__(self) -> str:
        return f"<distribution family {self.__name__}>"


def _as_dims(dims: Dims) -> Sequence[str] | None:
    return (dims,) if isinstance(dims, str) else dims


def _leaf(name: str, distribution: Distribution, shape: Sequence[Any]) -> Node:
    leaf = placeholder(name, shape, "int" if distribution.is_discrete else "float")
    if leaf.name:
        leaf.attrs[0].about = distribution
    return leaf


def _unknown(name: str, prior: Distribution, transform: Any, default: Any, initval: Any) -> Unknown:
    chosen = [t for t in (default, transform) if t is not _AUTOMATIC and t is not None]
    if not all(isinstance(t, Transform) for t in chosen):
        raise TypeError(f"a transform comes from pm.distributions.transforms, got {chosen[-1]!r}")
    if chosen and prior.is_discrete:
        raise ModelError("a discrete variable can't be transformed")
    return Unknown(
        name,
        _leaf(name, prior, prior.shape),
        prior,
        Chain(chosen) if len(chosen) > 1 else chosen[0] if chosen else None,
        uses_default_transform=default is _AUTOMATIC and transform is not None,
        initval=initval,
    )


def _observe(model: Model, name: str, distribution: Distribution, values: Node, dims: Any) -> Node:
    factor, leaf = Factor(name, distribution, values), _leaf(name, distribution, values.shape)
    with blaming(name):
        factor.validate()
    model.add_name(name, leaf, dims)
    model.factors.append(factor)
    model.observations[leaf] = values
    return leaf


def _impute(model: Model, name: str, distribution: Distribution, values: Node, dims: Any) -> Node:
    """An array that is part data and part unknown, under PyMC's names for the parts."""
    assert values.value is not None
    missing = np.isnan(values.value)
    with blaming(name):
        Factor(name, distribution, placeholder(name, values.shape)).validate()
        if distribution.event_shape and distribution.support is not real_vector:
            raise ModelError(f"{type(distribution).__name__} data can't have missing values")
    if not values.ndim:
        return model.add_unknown(Unknown(name, _leaf(name, distribution, ()), distribution), dims)
    if distribution.event_shape:
        prior: Distribution = Flat.dist()
    else:
        prior = distribution.at(values.shape, missing)
        _observe(
            model,
            f"{name}_observed",
            distribution.at(values.shape, ~missing),
            values[~missing],
            None,
        )
    part = f"{name}_unobserved"
    gaps = model.add_unknown(Unknown(part, _leaf(part, prior, (int(missing.sum()),)), prior))
    whole = mw.set_at(np.nan_to_num(values.value), missing, gaps).astype(gaps.dtype)
    if distribution.event_shape:
        model.add_factor(Factor(name, distribution, whole))
    return Deterministic(name, whole, model, dims)


def Deterministic(name: str, var: Any, model: Model | None = None, dims: Dims = None) -> Node:  # noqa: N802
    """Name an expression, so that the trace records it."""
    model = current_model(model)
    model.check_name(name)
    with blaming(name):
        node = label(var, attrs=(Tag(name),))
    model.outputs[name] = model.add_name(name, node, _as_dims(dims))
    return node


def Potential(name: str, var: Any, model: Model | None = None, dims: Dims = None) -> Node:  # noqa: N802
    """Add the sum of an expression to the log density."""
    model = current_model(model)
    model.check_name(name)
    with blaming(name):
        node = label(var, attrs=(Tag(name),))
    model.add_factor(Factor(name, None, node))
    return model.add_name(name, node, _as_dims(dims))


def Data(name: str, value: Any, *, dims: Dims = None, model: Model | None = None) -> Node:  # noqa: N802
    """Data that `set_data` can replace later, with other lengths too."""
    model = current_model(model)
    model.check_name(name)
    with blaming(name):
        node = data(name, value)
    return model.add_name(name, node, _as_dims(dims))


def set_data(new_data: Mapping[str, Any], model: Model | None = None) -> None:
    """Replace the contents of `Data` variables, by name. If one is refused, none is replaced."""
    model = current_model(model)
    leaves = {name: node for name, node in model.named_vars.items() if node.op is DATA}
    contents = {}
    for name, value in new_data.items():
        if name not in leaves:
            raise ModelError(f"the model has no pm.Data named {name!r}. {suggestion(name, leaves)}")
        with blaming(name):
            contents[name] = constant(value)
            if contents[name].ndim != leaves[name].ndim:
                raise ModelError(
                    f"it was shaped {leaves[name].lengths}, and can't become {contents[name].lengths}"
                )
    for name, value in contents.items():
        replace_data(leaves[name], value)
