"""Densities that aren't models: a frozen SciPy distribution, a `pm.X.dist(...)`, or a function.

Each becomes an expression, and so a `Model`, on which every method works.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions import FAMILIES, Distribution
from mixwell.distributions.domains import Domain
from mixwell.errors import ModelError
from mixwell.graph import Node, Shape, evaluate_batch, placeholder, placeholders
from mixwell.graph.calls import call, without_gradient
from mixwell.graph.interpret import Batch
from mixwell.graph.shapes import as_shape
from mixwell.model.joint import Joint, Unknown
from mixwell.model.model import Model
from mixwell.model.variables import Potential

Gradient = Callable[..., Any] | bool | None


def black_box(
    function: Callable[..., Any],
    *args: Any,
    shape: int | Shape = (),
    grad: Gradient = None,
    vectorized: bool | None = None,
) -> Node:
    """The expression `function(*args)`, for a function of NumPy arrays that mixwell can't see into.

    shape: of the function's result. A log likelihood goes into `pm.Potential`; an array, such as a
        simulator's output, serves as any other expression does.
    grad: a function of the same arguments that returns the derivative with respect to each that
        depends on a continuous variable, shaped `shape` + that argument's shape; a tuple if there
        are several. Or True, if `function` itself returns `(value, derivatives)`.
    vectorized: True if the function takes many points at once, on a new first axis of each
        argument that depends on a variable. By default that is found out by trying.

    A function from `numba.njit` is called at compiled speed.
    """
    if not callable(function):
        raise TypeError(f"expected a function, got {function!r}")
    if not (grad is None or isinstance(grad, bool) or callable(grad)):
        raise TypeError(
            f"grad must be a function, or True if the value comes with it; got {grad!r}"
        )
    # A discrete variable has no transform to keep it within the range that the function expects.
    leaves = placeholders([mw.as_tensor(arg) for arg in args])
    allowed = [
        leaf.attrs[0].about.supports(leaf)
        for leaf in leaves
        if leaf.kind != "float" and isinstance(leaf.attrs[0].about, Distribution)
    ]
    return call(function, args, as_shape(shape), grad, vectorized, allowed)


def lacks_gradient(joint: Joint) -> set[str]:
    """The unknowns whose gradient could only be had by finite differences."""
    blind = set(without_gradient(n for f in joint.all_factors() for n in _terms(f)))
    return {unknown.name for unknown in joint.unknowns if unknown.node in blind}


def _terms(factor: Any) -> list[Node]:
    return [factor.elementwise()] if isinstance(factor.distribution, _SciPy) else factor.nodes()


class _SciPy(Distribution):
    """A distribution of SciPy's. One whole draw of it is an event."""

    def __init__(self, frozen: Any) -> None:
        self.frozen = frozen
        self._event = np.shape(self._variates(np.random.default_rng(0), ()))
        lower, upper = frozen.support() if hasattr(frozen, "support") else (-np.inf, np.inf)
        lower, upper = (None if np.isinf(b).all() else b for b in (lower, upper))
        whole = type(getattr(frozen, "dist", frozen)).__module__.endswith("_discrete_distns")
        whole = whole or not hasattr(frozen, "logpdf")
        self._support = Domain("in its support", lower, upper, integer=whole, ndim=len(self._event))

    @property
    def support(self) -> Domain:
        return self._support

    @property
    def event_shape(self) -> Shape:
        return self._event

    def _variates(self, rng: np.random.Generator, size: Shape) -> np.ndarray:
        if not hasattr(self.frozen, "rvs"):
            return self.frozen.sample(size, rng=rng)
        if not size:
            one = self.frozen.rvs(random_state=rng)
            return one if hasattr(self.frozen, "support") else np.squeeze(one)
        count = size + self._event if hasattr(self.frozen, "support") else math.prod(size)
        return self.frozen.rvs(size=count, random_state=rng)

    def log_density(self, x: Node) -> Node:
        logpdf = self.frozen.logpmf if self.is_discrete else self.frozen.logpdf
        if hasattr(self.frozen, "support"):
            terms = call(logpdf, [x], x.lengths, vectorized=True)
            return mw.sum(terms, range(-len(self._event), 0))
        return call(logpdf, [x], x.lengths[: x.ndim - len(self._event)])

    def draw(self, rng: np.random.Generator, size: Shape) -> np.ndarray:
        return np.reshape(self._variates(rng, size), size + self._event)


# These are common as references and proposals, and run at compiled speed as mixwell's own.
_TRANSLATIONS: dict[str, tuple[str, Callable[[Any], dict[str, Any]]]] = {
    "norm_gen": ("Normal", lambda d: {"mu": d.mean(), "sigma": d.std()}),
    "uniform_gen": ("Uniform", lambda d: dict(zip(("lower", "upper"), d.support(), strict=True))),
    "multivariate_normal_frozen": ("MvNormal", lambda d: {"mu": d.mean, "cov": d.cov}),
    "dirichlet_frozen": ("Dirichlet", lambda d: {"a": d.alpha}),
}


def as_distribution(density: Any, role: str = "density") -> Distribution | None:
    """The density as a distribution, or None if it is a function. `role` names it in errors."""
    if isinstance(density, Distribution):
        if placeholders(density.nodes()):
            raise ModelError(f"the {role} can't depend on a model's variables")
        return density
    if hasattr(density, "logpdf") or hasattr(density, "logpmf"):
        if callable(density) and hasattr(density, "freeze"):
            raise TypeError(f"the {role} needs its parameters, as in scipy.stats.norm(0, 1)")
        if hasattr(density, "rvs") or hasattr(density, "sample"):
            kind = type(getattr(density, "dist", density)).__name__
            if kind in _TRANSLATIONS:
                family, parameters = _TRANSLATIONS[kind]
                return FAMILIES[family].dist(**parameters(density))
            return _SciPy(density)
    if not callable(density) or hasattr(density, "dist"):
        raise TypeError(
            f"the {role} must be a frozen SciPy distribution, one such as pm.Normal.dist(0, 1), "
            f"or a function that gives a log density; got {density!r}"
        )
    if (name := getattr(density, "__name__", "")) in ("pdf", "pmf") and hasattr(
        density, "__self__"
    ):
        raise TypeError(f"the {role} must give a log density: pass .log{name}, or the distribution")
    return None


def drawable(density: Any, role: str) -> Distribution:
    """A density that has to be normalised, and possible to draw from."""
    distribution = as_distribution(density, role)
    if distribution is None or not distribution.proper:
        raise TypeError(
            f"the {role} is drawn from, so it must be a frozen SciPy distribution or a proper one "
            f"such as pm.Normal.dist(0, 1); got {density!r}"
        )
    return distribution


def draws_of(
    distribution: Distribution, rng: np.random.Generator, count: int, shape: Shape | None = None
) -> np.ndarray:
    """Independent draws on axis 0, as float64. The distribution is stretched to fit `shape`."""
    shape = distribution.shape if shape is None else shape
    return np.moveaxis(distribution.sample(rng, Batch(count), shape), -1, 0)


def log_density(
    density: Any,
    x: Node,
    grad: Gradient = None,
    vectorized: bool | None = None,
    role: str = "target",
) -> Node:
    """A scalar expression: the log density at the point `x`, which is -inf outside the support."""
    if (distribution := as_distribution(density, role)) is None:
        return black_box(density, x, grad=grad, vectorized=vectorized)
    distribution.check_fits(x.lengths, f"the {role} doesn't fit: a point has shape")
    return mw.sum(distribution.logp(x))


def log_density_function(
    density: Any, shape: Shape, kind: Any = "float", role: str = "target"
) -> Callable[[np.ndarray], np.ndarray]:
    """The log density as a function of many points of one shape, on axis 0."""
    x = placeholder("x", shape, kind)
    total = log_density(density, x, role=role)
    return lambda points: evaluate_batch([total], {x: np.asarray(points, float)}, len(points))[0]


def model_of(
    target: Any,
    shape: Shape | None = None,
    *,
    reference: Any = None,
    grad: Gradient = None,
    vectorized: bool | None = None,
) -> Model:
    """A model with one unknown, `x`, whose joint density is the target, constant included.

    The prior of `x` is the `reference` if there is one; otherwise the target itself if that is a
    distribution; otherwise flat. The `shape` of `x` is by default that of its prior.
    """
    own = as_distribution(target, "target")
    prior = own if reference is None else drawable(reference, "reference")
    prior = FAMILIES["Flat"].dist() if prior is None else prior
    if shape is None:
        shape = np.broadcast_shapes(prior.shape, () if own is None else own.shape)
    prior.check_fits(shape, "a point has shape")
    model, x = Model(), placeholder("x", shape, "int" if prior.is_discrete else "float")
    x.attrs[0].about = prior
    model.add_unknown(Unknown("x", x, prior))
    if own is None or reference is not None:
        total = log_density(target if own is None else own, x, grad, vectorized)
        if reference is not None:
            total = total - mw.sum(prior.log_density(x))
        Potential("target", total, model)
    return model
