"""Distributions that users define by functions of their own."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, nested
from mixwell.distributions.domains import Domain, one_distribution, real
from mixwell.distributions.mapped import as_distribution
from mixwell.errors import ModelError
from mixwell.graph import Node, Substitution, ancestors, as_node, placeholder
from mixwell.graph.interpret import frozen
from mixwell.graph.node import DATA, PLACEHOLDER
from mixwell.graph.shapes import common_shape

Function = Callable[..., Any] | None


def captured_leaves(results: Sequence[Node], arguments: Sequence[Node]) -> list[Node]:
    """The variables and data that a function's results depend on, but not through its arguments."""
    given = set(arguments)
    order = ancestors(results, stop=lambda node: node in given or node.op is PLACEHOLDER)
    return [node for node in order if node.op in (PLACEHOLDER, DATA) and node not in given]


def _parse(signature: str) -> tuple[list[list[str]], list[str]]:
    """The names of the parameters' axes and of a draw's, from a signature such as "(n),()->(n)"."""
    groups = [re.findall(r"\w+", group) for group in re.findall(r"\((.*?)\)", signature)]
    if "->" not in signature or not groups:
        raise ModelError(f'a signature looks like "(n),()->(n)", got {signature!r}')
    return groups[:-1], groups[-1]


def _any_array(ndim: int) -> Domain:
    return Domain("numbers", ndim=ndim, allows_infinity=True)


class CustomDist(Distribution):
    """A distribution given by functions of `dist_params`.

    `logp(value, *params)` and `logcdf(value, *params)` build expressions, and
    `random(*params, rng=, size=)` draws with NumPy. Or `dist(*params, size)` returns another
    distribution, or a monotone function of one, from which the functions that aren't given follow.
    `ndim_supp` and `ndims_params`, or `signature`, say how many axes one draw and each parameter have.
    """

    needs_shape = True

    def __init__(
        self,
        *dist_params: Any,
        dist: Function = None,
        random: Function = None,
        logp: Function = None,
        logcdf: Function = None,
        support_point: Function = None,
        ndim_supp: int | None = None,
        ndims_params: Sequence[int] | None = None,
        signature: str | None = None,
        dtype: Any = "floatX",
        class_name: str | None = None,
        shape: Any = None,
    ) -> None:
        """PyMC's `support_point` and `class_name` are accepted and not needed."""
        if any(callable(x) for x in dist_params):
            raise TypeError("CustomDist takes its functions by keyword: logp=, random= or dist=")
        if dist and random:
            raise TypeError("give `dist` or `random`, not both")
        self.own_logp, self.own_logcdf, self.random = logp, logcdf, random
        self.whole_numbers = dtype != "floatX" and np.dtype(dtype).kind != "f"
        arguments, self.params = [as_node(x) for x in dist_params], {}
        self.kinds = {f"parameter {i + 1}": x.dtype for i, x in enumerate(arguments)}
        event = None
        if dist:
            self.params["inner"] = one_distribution
            try:
                # Without a size, it goes on following its parameters when data is replaced.
                built = dist(*arguments, None)
            except (TypeError, ModelError):
                built = dist(*arguments, shape)
            self.inner = nested(as_distribution(built), "what `dist` returns")
            event, shape = self.inner.event_shape, self.inner.shape if shape is None else shape
            ndim_supp, self.whole_numbers = len(event), self.inner.is_discrete
        if signature:
            inputs, output = _parse(signature)
            ndims_params, ndim_supp = [*map(len, inputs)], len(output)
            lengths = {
                name: n
                for names, x in zip(inputs, arguments, strict=True)
                for name, n in zip(names[::-1], x.shape[::-1], strict=False)
            }
            if all(name in lengths for name in output):
                event = tuple(lengths[name] for name in output)
        if event is None and ndim_supp and shape is None:
            raise TypeError(
                "a CustomDist of arrays needs `shape`, `dims`, `observed` or `signature`"
            )

        self.is_summed = False
        self.captured: dict[str, Node] = {}
        if logp or logcdf:
            ndim_supp = self._trace(arguments, shape, event, ndim_supp)
        if event is None:
            event = shape[len(shape) - ndim_supp :] if ndim_supp else ()
        self.params["slots"], self.slots = _any_array(len(event)), mw.zeros(event)
        ndims = ndims_params or [self._own_axes(x, shape, len(event)) for x in arguments]
        self.params.update(zip(self.kinds, map(_any_array, ndims), strict=True))
        self.params.update((name, _any_array(x.ndim)) for name, x in self.captured.items())
        super().__init__(**dict(zip(self.kinds, arguments, strict=True)), **self.captured)

    def _trace(self, arguments: list[Node], shape: Any, event: Any, ndim_supp: int | None) -> int:
        """Call the functions once, to see what they close over, and which axes `logp` sums."""
        trial = shape if shape is not None else event or common_shape(*[x.shape for x in arguments])
        x = placeholder("value", trial, "int" if self.whole_numbers else "float")
        results = [as_node(f(x, *arguments)) for f in (self.own_logp, self.own_logcdf) if f]
        leaves = captured_leaves(results, [x, *arguments])
        self.captured = {f"captured {leaf.name}": leaf for leaf in leaves}
        if ndim_supp is not None or shape is None or not self.own_logp:
            return ndim_supp or 0
        found = results[0].lengths
        self.is_summed = found != x.lengths[: len(found)]
        return x.ndim if self.is_summed else x.ndim - len(found)

    @staticmethod
    def _own_axes(parameter: Node, shape: Any, event: int) -> int:
        """A parameter that doesn't line up with the values, such as a design matrix, stays whole."""
        if shape is None:
            return min(event, parameter.ndim)
        batch = mw.zeros(shape[: len(shape) - event])
        with suppress(ModelError):
            if (mw.zeros(parameter.lengths[: -event or None]) + batch).lengths == batch.lengths:
                return min(event, parameter.ndim)
        return parameter.ndim

    @property
    def support(self) -> Domain:
        if "inner" in self.params:
            return self.inner.support
        if not (self.whole_numbers or self.event_shape):
            return real
        what = "whole numbers" if self.whole_numbers else "finite numbers"
        return Domain(what, integer=self.whole_numbers, ndim=len(self.event_shape))

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.slots.shape[self.slots.ndim - self.params["slots"].ndim :]

    @property
    def has_atoms(self) -> bool:
        return "inner" in self.params and self.inner.has_atoms

    def is_atom(self, x: Node) -> Node:
        return self.inner.is_atom(x) if self.has_atoms else super().is_atom(x)

    def _call(self, function: Callable[..., Any], x: Node) -> Node:
        arguments = [x, *[getattr(self, name) for name in self.kinds]]
        current = {leaf: getattr(self, name) for name, leaf in self.captured.items()}
        is_frozen = not any(node.resizable for node in [*arguments, *current.values()])
        rebuild = Substitution({a: a for a in arguments} | current, frozen if is_frozen else None)
        return rebuild(as_node(function(*arguments))).astype(float)

    def log_density(self, x: Node) -> Node:
        if not self.own_logp:
            if "inner" not in self.params:
                raise TypeError("this CustomDist has no density: give it `logp` or `dist`")
            return self.inner.log_density(x)
        result = self._call(self.own_logp, x)
        if self.is_summed:
            return mw.sum(result)
        if result.ndim < x.ndim - len(self.event_shape):
            raise ModelError(
                f"CustomDist's logp gives shape {result.lengths} for a value shaped {x.lengths}: "
                "it must give a log density for each draw"
            )
        return result

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        if self.own_logcdf:
            below = self._call(self.own_logcdf, x)
            return below, mw.log1mexp(below)
        return self.inner.log_tails(x) if "inner" in self.params else super().log_tails(x)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        if "inner" in self.params:
            return self.inner.draw(rng, size)
        if not self.random:
            raise TypeError("this CustomDist can't be drawn from: give it `random` or `dist`")
        # The user's function knows nothing of the last axis of `size`, so it is called along that.
        columns = []
        for name, kind in self.kinds.items():
            array, ndim = np.asarray(getattr(self, name), kind), self.params[name].ndim
            array = np.moveaxis(array, -1 - ndim, 0)
            columns.append(np.broadcast_to(array, (size[-1], *array.shape[1:])))
        draws = np.empty((size[-1], *size[:-1], *self.event_shape))
        for i in range(len(draws)):
            drawn = self.random(*[x[i] for x in columns], rng=rng, size=size[:-1] or None)
            if np.shape(drawn) != draws.shape[1:]:
                raise ModelError(
                    f"CustomDist's random gave shape {np.shape(drawn)}, not {draws.shape[1:]}"
                )
            draws[i] = drawn
        return np.moveaxis(draws, 0, len(size) - 1)
