"""What every distribution shares. A family declares its parts; the rest follows here."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator
from functools import cache
from math import inf
from typing import Any, ClassVar, Self

import numpy as np

import mixwell.math as mw
from mixwell.distributions.domains import Domain
from mixwell.errors import ModelError, refuse_keywords
from mixwell.graph import Node, as_node
from mixwell.graph.interpret import Batch
from mixwell.graph.node import declared_shape
from mixwell.graph.shapes import as_shape, common_shape

FAMILIES: dict[str, type[Distribution]] = {}


class Distribution:
    """A family of distributions. A subclass with a public name becomes `pm.<name>`.

    It declares `params`, the domain of each parameter, and `support`. Its `__init__` takes the
    arguments that users write and passes on those parameters, which become attributes.
    `log_density` and `log_cdf` may assume that parameters and values are in their domains.
    """

    params: ClassVar[dict[str, Domain]] = {}
    # False if the density doesn't integrate to one, and so can't be drawn from.
    proper: ClassVar[bool] = True
    declared_shape: tuple[Any, ...] | None = None

    def __init_subclass__(cls) -> None:
        if not cls.__name__.startswith("_"):
            FAMILIES[cls.__name__] = cls

    def __init__(self, **parameters: Any) -> None:
        for name, value in parameters.items():
            if value is None:
                raise TypeError(f"{type(self).__name__} needs its parameter {name!r}")
            setattr(self, name, value if isinstance(value, Distribution) else as_node(value))

    def __getattr__(self, name: str) -> Any:
        """Parameters are attributes that `__init__` sets by name."""
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    @classmethod
    def dist(cls, *args: Any, shape: Any = None, size: Any = None, **kwargs: Any) -> Self:
        """The distribution itself, with no variable in any model."""
        signature = _signature(cls.__init__)
        if "sd" in kwargs and "sigma" in signature.parameters and "sigma" not in kwargs:
            kwargs["sigma"] = kwargs.pop("sd")
        refuse_keywords(cls.__name__, kwargs, [*signature.parameters, "shape", "size"])
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{cls.__name__}{_plain(signature)}: {error}") from None
        distribution = cls(*args, **kwargs)
        if shape is not None and size is not None:
            raise TypeError("give `shape` or `size`, not both")
        if size is not None:
            shape = (*as_shape(size), *distribution.event_shape)
        if shape is not None:
            distribution.declared_shape = as_shape(shape)
        distribution.validate()
        return distribution

    # What a family defines.

    @property
    def support(self) -> Domain:
        raise NotImplementedError

    @property
    def event_shape(self) -> tuple[Any, ...]:
        """The shape of one draw, for a multivariate family."""
        return ()

    def log_density(self, x: Node) -> Node:
        raise NotImplementedError

    def log_cdf(self, x: Node) -> Node:
        raise TypeError(f"{type(self).__name__} has no log CDF")

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        """Draws shaped `size` + `event_shape`. Here the parameters are arrays that broadcast to that."""
        raise TypeError(f"{type(self).__name__} can't be drawn from")

    def relations(self) -> dict[str, Node]:
        """Conditions that tie the parameters together, each under the words that state it."""
        return {}

    # What follows from that.

    @property
    def is_discrete(self) -> bool:
        return self.support.integer

    def parameters(self) -> Iterator[tuple[str, Any]]:
        return ((name, vars(self)[name]) for name in self.params if name in vars(self))

    def nodes(self) -> list[Node]:
        """Every expression that the distribution holds."""
        found: list[Node] = []
        self.map(lambda node: found.append(node) or node)  # type: ignore[func-returns-value]
        return found

    def map_parameters(self, change: Callable[[Node, int], Any]) -> Self:
        """A copy with each parameter changed, given the number of axes that make one value of it."""
        changed = copy.copy(self)
        for name, value in self.parameters():
            nested = isinstance(value, Distribution)
            setattr(
                changed,
                name,
                value.map_parameters(change) if nested else change(value, self.params[name].ndim),
            )
        changed.declared_shape = None
        return changed

    def map(self, rebuild: Callable[[Node], Node]) -> Self:
        """A copy with every expression rebuilt."""
        changed = self.map_parameters(lambda node, _: rebuild(node))
        if self.declared_shape is not None:
            changed.declared_shape = tuple(
                declared_shape([new])[0] if (new := rebuild(as_node(n))).value is not None else new
                for n in self.declared_shape
            )
        return changed

    def at(self, batch_shape: tuple[int, ...], key: Any) -> Self:
        """The distribution of some of the elements of a variable."""

        def select(node: Node, ndim: int) -> Node:
            if node.ndim == ndim:
                return node
            return mw.broadcast_to(node, (*batch_shape, *node.shape[node.ndim - ndim :]))[key]

        return self.map_parameters(select)

    @property
    def natural_shape(self) -> tuple[Any, ...]:
        """The shape that the parameters imply."""
        shapes: list[tuple[Any, ...]] = []
        self.map_parameters(lambda node, ndim: shapes.append(node.shape[: node.ndim - ndim]))
        return (*common_shape(*shapes), *self.event_shape)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.natural_shape if self.declared_shape is None else self.declared_shape

    def validate(self) -> None:
        """Raise for whatever is wrong with the parameters that are constants, or with the shapes."""
        for name, value in self.parameters():
            if isinstance(value, Distribution):
                value.validate()
            else:
                self.params[name].check(value, f"{type(self).__name__}'s {name}")
        try:
            self.natural_shape  # noqa: B018
        except ModelError:
            shapes = ", ".join(f"{name} {_lengths(x.shape)}" for name, x in self.parameters())
            raise ModelError(f"the shapes of the parameters don't fit together: {shapes}") from None
        for words, holds in self.relations().items():
            if holds.value is not None and not holds.value.all():
                raise ModelError(f"{type(self).__name__} needs {words}")
        if self.declared_shape is not None:
            self.check_fits(_lengths(self.declared_shape), "the declared shape is")

    def check_fits(self, shape: tuple[int, ...], what: str) -> None:
        """Parameters may be stretched to fit a value, but a value is never stretched to fit them."""
        natural, event = _lengths(self.natural_shape), len(self.event_shape)
        pairs = list(zip(natural[::-1], shape[::-1], strict=False))
        if len(natural) > len(shape) or any(
            own != n and (own != 1 or axis < event) for axis, (own, n) in enumerate(pairs)
        ):
            raise ModelError(f"{what} {shape}, but the parameters have shape {natural}")

    def conditions(self) -> list[Node]:
        """Tests, over the batch axes, that the parameters which aren't constants are valid."""
        tests = list(self.relations().values())
        for name, value in self.parameters():
            if isinstance(value, Distribution):
                tests += value.conditions()
            elif value.value is None:
                tests.append(_each_member(self.params[name], value))
        return [test for test in tests if test.value is None or not test.value.all()]

    def supports(self, x: Node) -> Node:
        return _each_member(self.support, x)

    def logp(self, value: Any) -> Node:
        """The log density, which is -inf outside the support and where a parameter is invalid."""
        x = as_node(value)
        valid = self.supports(x)
        if not self.event_shape:
            valid = valid & ~mw.isinf(x)
        for test in self.conditions():
            valid = valid & test
        return mw.where(valid, self.log_density(x), -inf)

    def logcdf(self, value: Any) -> Node:
        x, support = as_node(value), self.support
        result = self.log_cdf(mw.floor(x) if support.integer else x)
        result = mw.where(x >= (inf if support.upper is None else support.upper), 0.0, result)
        if support.lower is not None:
            result = mw.where(x < support.lower, -inf, result)
        valid = mw.neq(x, -inf)
        for test in self.conditions():
            valid = valid & test
        return mw.where(valid, result, -inf)

    def sample(self, rng: np.random.Generator, batch: Batch, shape: tuple[int, ...]) -> np.ndarray:
        """A draw of the given shape for each evaluation of a batch, which is the last axis."""
        event = len(self.event_shape)
        numeric = self.map_parameters(lambda node, ndim: np.moveaxis(batch(node), -1, -1 - ndim))
        with np.errstate(all="ignore"):
            draws = numeric.draw(rng, (*shape[: len(shape) - event], batch.count))
        return np.moveaxis(np.asarray(draws, np.float64), -1 - event, -1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.parameters())})"


def _each_member(domain: Domain, x: Node) -> Node:
    test = domain.contains(x)
    return mw.all(test, range(-domain.ndim, 0)) if domain.ndim and test.ndim else test


def _lengths(shape: tuple[Any, ...]) -> tuple[int, ...]:
    return declared_shape([as_node(n) for n in shape])


@cache
def _signature(constructor: Callable[..., None]) -> inspect.Signature:
    return inspect.Signature(list(inspect.signature(constructor).parameters.values())[1:])


def _plain(signature: inspect.Signature) -> str:
    return f"({', '.join(signature.parameters)})"


def one_of(**options: Any) -> str:
    """The name of the one option that is given."""
    given = [name for name, value in options.items() if value is not None]
    if len(given) != 1:
        raise TypeError(
            f"give exactly one of {', '.join(options)}; got {', '.join(given) or 'none'}"
        )
    return given[0]


def checked(value: Any, domain: Domain, name: str) -> Node:
    """An alternative parameter, checked under its own name before it is converted."""
    node = as_node(value)
    domain.check(node, name)
    return node


def logp(distribution: Distribution, value: Any) -> Node:
    """The log density of a distribution from `.dist(...)` at a value, as an expression."""
    return _require_distribution(distribution).logp(value)


def logcdf(distribution: Distribution, value: Any) -> Node:
    """The logarithm of the distribution function, as an expression."""
    return _require_distribution(distribution).logcdf(value)


def _require_distribution(distribution: Any) -> Distribution:
    if isinstance(distribution, Node) and distribution.name:
        distribution = distribution.attrs[0].about or distribution
    if not isinstance(distribution, Distribution):
        raise TypeError(
            f"expected a distribution such as pm.Normal.dist(0, 1), got {distribution!r}"
        )
    return distribution
