"""What every distribution shares. A family declares its parts; the rest follows here."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator
from functools import cache
from math import inf, nan
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

import mixwell.math as mw
from mixwell.backends import run_compiled
from mixwell.distributions.domains import Domain
from mixwell.distributions.inversion import least_reaching
from mixwell.errors import ModelError, refuse_keywords
from mixwell.graph import Node, as_node, placeholder
from mixwell.graph.incomplete import both_tails
from mixwell.graph.interpret import Batch
from mixwell.graph.node import PLACEHOLDER, Tag, declared_shape
from mixwell.graph.shapes import as_shape, common_shape

FAMILIES: dict[str, type[Distribution]] = {}
# Numbers of fixed values.
_WORTH_COMPILING, _BLOCK = 5000, 2**19


class Anonymous(Tag):
    """The tag of the leaf that stands for a distribution inside an expression."""


def _operator(name: str) -> Callable[..., Node]:
    return lambda self, *others: getattr(self.as_expression(), name)(*others)


class Distribution:
    """A family of distributions. A public subclass in this package becomes `pm.<name>`.

    It declares `params`, the domain of each parameter, and `support`. Its `__init__` takes the
    arguments that users write and passes on those parameters, which become attributes.
    `log_density` and `log_tails` may assume that parameters and values are in their domains.
    A parameter may be another distribution; the `ndim` of its domain then counts the last axes of
    that distribution's batch that make one value of the parameter.
    """

    params: dict[str, Domain] = {}
    # True if only `shape` can say how long one draw is. `__init__` then receives it.
    needs_shape: ClassVar[bool] = False
    declared_shape: tuple[Any, ...] | None = None

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(f"{__package__}.") and not cls.__name__.startswith("_"):
            FAMILIES[cls.__name__] = cls

    def __init__(self, **parameters: Any) -> None:
        for name, value in parameters.items():
            if value is None:
                raise TypeError(f"{type(self).__name__} needs its parameter {name!r}")
            setattr(self, name, value if isinstance(value, Distribution) else as_node(value))

    if TYPE_CHECKING:
        # Parameters are attributes that `__init__` sets by name.
        def __getattr__(self, name: str) -> Any: ...

    @classmethod
    def dist(cls, *args: Any, shape: Any = None, size: Any = None, **kwargs: Any) -> Self:
        """The distribution itself, with no variable in any model."""
        signature = _signature(cls.__init__)
        if "sd" in kwargs and "sigma" in signature.parameters and "sigma" not in kwargs:
            kwargs["sigma"] = kwargs.pop("sd")
        refuse_keywords(cls.__name__, kwargs, [*signature.parameters, "shape", "size"])
        if cls.needs_shape:
            kwargs["shape"] = None if shape is None else as_shape(shape)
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

    @property
    def proper(self) -> bool:
        """False if the density doesn't integrate to one, and so can't be drawn from."""
        return all(x.proper for _, x in self.parameters() if isinstance(x, Distribution))

    @property
    def has_atoms(self) -> bool:
        """Whether single values have positive probability, although the rest has a density."""
        return False

    def is_atom(self, x: Node) -> Node:
        """Whether each value is one of those, so that its `log_density` is a log probability."""
        return as_node(False)

    def log_density(self, x: Node) -> Node:
        raise NotImplementedError

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        """The logarithms of P(X ≤ x) and P(X > x), each accurate where it is tiny."""
        raise TypeError(f"{type(self).__name__} has no log CDF")

    def quantile(self, q: Node) -> Node:
        """The inverse of the distribution function, strictly between 0 and 1. A closed form is faster."""
        level = mw.log(q) + mw.zeros(self.natural_shape)

        def log_cdf(x: Node) -> Node:
            return self.log_tails_anywhere(x)[0]

        if self.is_discrete:
            # Rounding must not hide a probability that is reached exactly.
            return mw.floor(least_reaching(log_cdf, level * (1 + 1e-12)))
        x = least_reaching(log_cdf, level)
        if x.value is not None:
            return x
        # A step of Newton's method has no length here, but has the quantile's derivatives.
        short = level - log_cdf(x)
        step = mw.where(abs(short) < 1e-6, short * mw.exp(level - self.log_density(x)), 0.0)
        return x + mw.where(mw.isfinite(step), step - mw.stop_gradient(step), 0.0)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        """Draws shaped `size` + `event_shape`. Here the parameters are arrays that broadcast to that."""
        raise TypeError(f"{type(self).__name__} can't be drawn from")

    def relations(self) -> dict[str, Node]:
        """Conditions that tie the parameters together, each under the words that state it."""
        return {}

    def marginal(self, kept: np.ndarray) -> Distribution:
        """The distribution of the elements of a vector at the positions `kept`."""
        raise ModelError(f"a part of a {type(self).__name__} vector has no density in closed form")

    def from_latents(self, latent: Callable[[str, Distribution], Node]) -> Node:
        """A value with point masses, made of unknowns `latent(suffix, prior)` that have none."""
        raise ModelError(f"{type(self).__name__} can't be imputed, since it has point masses")

    def published(self, variable: Node, record: Callable[[str, Node], Node]) -> Any:
        """What `pm.<Family>(name, ...)` returns. `record(suffix, x)` puts x in the trace too."""
        return variable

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
            setattr(changed, name, _changed(value, self.params[name].ndim, change))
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

    @property
    def batch_shape(self) -> tuple[Any, ...]:
        """The axes along which draws are independent."""
        shape = self.shape
        return shape[: len(shape) - len(self.event_shape)]

    def validate(self) -> None:
        """Raise for whatever is wrong with the parameters that are constants, or with the shapes."""
        for name, value in self.parameters():
            if isinstance(value, Distribution):
                if not self.params[name].holds_distributions:
                    raise TypeError(
                        f"{type(self).__name__}'s {name} can't be a distribution from .dist(...): "
                        "make it a variable with a name"
                    )
                value.validate()
            else:
                self.params[name].check(value, f"{type(self).__name__}'s {name}")
        try:
            self.natural_shape  # noqa: B018
        except ModelError:
            shapes = ", ".join(f"{name} {declared_shape(x.shape)}" for name, x in self.parameters())
            raise ModelError(f"the shapes of the parameters don't fit together: {shapes}") from None
        for words, holds in self.relations().items():
            if holds.value is not None and not holds.value.all():
                raise ModelError(f"{type(self).__name__} needs {words}")
        if self.declared_shape is not None:
            self.check_fits(declared_shape(self.declared_shape), "the declared shape is")

    def check_fits(self, shape: tuple[int, ...], what: str) -> None:
        """Parameters may be stretched to fit a value, but a value is never stretched to fit them."""
        natural, event = declared_shape(self.natural_shape), len(self.event_shape)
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
                tests += [_all_along(test, self.params[name].ndim) for test in value.conditions()]
            elif value.value is None:
                tests.append(_each_member(self.params[name], value))
        return [test for test in tests if test.value is None or not test.value.all()]

    def supports(self, x: Node) -> Node:
        return _each_member(self.support, x)

    def _if_valid(self, result: Node, otherwise: float = -inf) -> Node:
        valid = as_node(True)
        for test in self.conditions():
            valid = valid & test
        return mw.where(valid, result, otherwise)

    def log_density_anywhere(self, x: Node) -> Node:
        """`log_density`, but -inf outside the support."""
        return mw.where(self.supports(x), self.log_density(x), -inf)

    def log_tails_anywhere(self, x: Node) -> tuple[Node, Node]:
        """`log_tails`, outside the support too."""
        support = self.support
        low, high = support.ends
        lower, upper = self.log_tails(mw.floor(x) if support.integer else x)
        before = (x < low) | mw.eq(x, -inf) if support.integer or self.has_atoms else x <= low
        after = x >= high
        return (
            mw.where(after, 0.0, mw.where(before, -inf, lower)),
            mw.where(after, -inf, mw.where(before, 0.0, upper)),
        )

    def log_tails_before(self, x: Node) -> tuple[Node, Node]:
        """The logarithms of P(X < x) and P(X ≥ x)."""
        if self.is_discrete:
            return self.log_tails_anywhere(x - 1)
        # The number just below x, where that makes a difference.
        return self.log_tails_anywhere(x - (abs(x) * 2e-16 + 1e-300) if self.has_atoms else x)

    def logp(self, value: Any) -> Node:
        """The log density, which is -inf outside the support and where a parameter is invalid."""
        x = as_node(value)
        has_rows = self.event_shape and x.ndim > len(self.natural_shape)
        if has_rows and self._is_fixed(x) and x.size > _BLOCK:
            # Blocks of rows reuse their temporary arrays. Fresh memory costs more than the sums.
            rows = max(_BLOCK * x.shape[0] // x.size, 1)
            return mw.concatenate([self._logp(x[i : i + rows]) for i in range(0, x.shape[0], rows)])
        return self._logp(x)

    def _logp(self, x: Node) -> Node:
        result = self.log_density_anywhere(x)
        return self._if_valid(result if self.event_shape else mw.where(mw.isinf(x), -inf, result))

    def logcdf(self, value: Any) -> Node:
        return self._of_each(value, lambda x: self._if_valid(self.log_tails_anywhere(x)[0]))

    def logccdf(self, value: Any) -> Node:
        return self._of_each(value, lambda x: self._if_valid(self.log_tails_anywhere(x)[1]))

    def icdf(self, probability: Any) -> Node:
        """The least value whose distribution function reaches the probability."""

        def anywhere(q: Node) -> Node:
            low, high = self.support.ends
            x = mw.where(mw.eq(q, 0), low, mw.where(mw.eq(q, 1), high, self.quantile(q)))
            return self._if_valid(mw.where((q >= 0) & (q <= 1), x, nan), nan)

        return self._of_each(probability, anywhere)

    def _is_fixed(self, x: Node) -> bool:
        return x.value is not None and all(node.value is not None for node in self.nodes())

    def _of_each(self, value: Any, formula: Callable[[Node], Node]) -> Node:
        """Folding many constants would take every branch of both tails through NumPy in turn."""
        x = as_node(value)
        if x.value is None or self.event_shape or not self._is_fixed(x):
            return formula(x)
        leaf = placeholder("value", common_shape(x.shape, self.natural_shape), x.kind)
        if leaf.size < _WORTH_COMPILING:
            return formula(x)
        result = mw.broadcast_to(formula(leaf), leaf.shape)
        values = run_compiled([result], [leaf], [x.value[..., None]])
        return formula(x) if values is None else as_node(values.reshape(leaf.shape))

    def sample(self, rng: np.random.Generator, batch: Batch, shape: tuple[int, ...]) -> np.ndarray:
        """A draw of the given shape for each evaluation of a batch, which is the last axis."""
        event = len(self.event_shape)
        numeric = self.map_parameters(lambda node, ndim: np.moveaxis(batch(node), -1, -1 - ndim))
        with np.errstate(all="ignore"):
            draws = numeric.draw(rng, (*shape[: len(shape) - event], batch.count))
        return np.moveaxis(np.asarray(draws, np.float64), -1 - event, -1)

    def as_expression(self) -> Node:
        """A leaf that stands for one draw, so that `CustomDist` can be given a function of it."""
        kind: Any = "int" if self.is_discrete else "float"
        tag = Anonymous(f"{type(self).__name__}.dist", kind, about=self)
        return PLACEHOLDER(*self.shape, attrs=(tag,))

    __add__, __radd__ = _operator("__add__"), _operator("__radd__")
    __sub__, __rsub__ = _operator("__sub__"), _operator("__rsub__")
    __mul__, __rmul__ = _operator("__mul__"), _operator("__rmul__")
    __truediv__, __rtruediv__ = _operator("__truediv__"), _operator("__rtruediv__")
    __neg__ = _operator("__neg__")
    # Makes NumPy hand `array + distribution` over.
    __array_ufunc__ = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.parameters())})"


def _changed(parameter: Any, axes: int, change: Callable[[Node, int], Any]) -> Any:
    if isinstance(parameter, Distribution):
        return parameter.map_parameters(lambda node, ndim: change(node, ndim + axes))
    return change(parameter, axes)


def _all_along(test: Node, axes: int) -> Node:
    """Whether a test holds all along its last axes."""
    return mw.all(test, range(-min(axes, test.ndim), 0)) if axes and test.ndim else test


def _each_member(domain: Domain, x: Node) -> Node:
    return _all_along(domain.contains(x), domain.ndim)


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


def split_tails(below: Node, above: Node) -> tuple[Node, Node]:
    """The log tails, from two numbers in proportion to them."""
    return -mw.log1p(above / below), -mw.log1p(below / above)


def smaller_tail(below: Node, above: Node) -> tuple[Node, Node]:
    """The log tails, from two of which only the smaller need be accurate."""
    return both_tails(below < above, mw.where(below < above, below, above))


def hazard_tails(log_hazard: Node) -> tuple[Node, Node]:
    """The log tails, from the logarithm of the cumulative hazard."""
    upper = -mw.exp(log_hazard)
    return mw.where(log_hazard < -40.0, log_hazard, mw.log1mexp(upper)), upper


def nested(distribution: Any, name: str, axes: int = 0) -> Distribution:
    """A distribution fit to be a parameter, whose own parameters all have the last `axes` axes.

    Its declared shape passes into its first parameter, where every later change keeps it.
    """
    if not isinstance(distribution, Distribution):
        raise TypeError(
            f"{name} must be a distribution without a name, such as pm.Normal.dist(0, 1); "
            f"got {distribution!r}"
        )
    batch, first = distribution.batch_shape, distribution.declared_shape is not None

    def stretch(node: Node, ndim: int) -> Node:
        nonlocal first
        if first:
            node, first = mw.broadcast_to(node, (*batch, *node.shape[node.ndim - ndim :])), False
        return mw.expand_dims(node, range(max(axes + ndim - node.ndim, 0)))

    return distribution.map_parameters(stretch)


def logp(distribution: Distribution, value: Any) -> Node:
    """The log density at `value` of a `distribution` from `.dist(...)`, as an expression."""
    return _require_distribution(distribution).logp(value)


def logcdf(distribution: Distribution, value: Any) -> Node:
    """The log probability that `distribution` gives `value` or less, as an expression."""
    return _require_distribution(distribution).logcdf(value)


def logccdf(distribution: Distribution, value: Any) -> Node:
    """The log probability that `distribution` exceeds `value`, as an expression."""
    return _require_distribution(distribution).logccdf(value)


def icdf(distribution: Distribution, value: Any) -> Node:
    """The quantile of `distribution` at the probability `value`, as an expression."""
    return _require_distribution(distribution).icdf(value)


def _require_distribution(distribution: Any) -> Distribution:
    if isinstance(distribution, Node) and distribution.name:
        distribution = distribution.attrs[0].about or distribution
    if not isinstance(distribution, Distribution):
        raise TypeError(
            f"expected a distribution such as pm.Normal.dist(0, 1), got {distribution!r}"
        )
    return distribution
