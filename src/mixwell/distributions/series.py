"""Time series. Time runs along the last axis, and one draw is a whole series."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked, nested, one_of
from mixwell.distributions.counts import Categorical, draw_category
from mixwell.distributions.custom import captured_leaves
from mixwell.distributions.domains import (
    Domain,
    between,
    distribution_vector,
    nonnegative,
    one_distribution,
    positive,
    real,
    real_vector,
    stochastic_matrix,
)
from mixwell.distributions.multivariate import MvNormal, MvStudentT
from mixwell.distributions.normal import Normal, normal_log_density, scale_from
from mixwell.errors import ModelError
from mixwell.graph import Node, as_node, placeholder
from mixwell.graph.node import declared_shape
from mixwell.graph.scan import scan
from mixwell.graph.shapes import common_shape


def timeline(steps: Any, shape: tuple[Any, ...] | None, starts: int = 1, axis: int = -1) -> Node:
    """A zero for each point in time. As a parameter, it keeps the length in step with the data."""
    if steps is not None:
        times = mw.zeros(steps + starts)
    elif shape is not None and len(shape) >= -axis:
        times = mw.zeros(shape[axis])
    else:
        raise TypeError("a series needs its length: give `steps`, `shape`, `dims` or `observed`")
    if times.lengths[0] < starts:
        raise ModelError(f"this series needs at least {starts} values, got {times.lengths[0]}")
    return times


class _Series(Distribution):
    needs_shape = True

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.times.shape[-1:]


class DiscreteMarkovChain(_Series):
    """States 0, 1, …: the first from `init_dist`, and each next from that state's row of `P`."""

    params = {"P": stochastic_matrix, "init_dist": one_distribution, "times": real_vector}

    def __init__(
        self,
        P: Any = None,
        logit_P: Any = None,
        steps: Any = None,
        init_dist: Any = None,
        *,
        shape: Any = None,
    ) -> None:
        P = P if one_of(P=P, logit_P=logit_P) == "P" else mw.softmax(logit_P, -1)
        P = checked(P, stochastic_matrix, "P")
        k = P.lengths[-1]
        if P.lengths[-2] != k:
            raise ModelError(f"P must be square, but is shaped {P.lengths}")
        first = nested(
            Categorical(np.full(k, 1 / k)) if init_dist is None else init_dist, "init_dist"
        )
        if not first.is_discrete or first.event_shape:
            raise ModelError("init_dist must be a distribution of single states")
        super().__init__(P=P, init_dist=first, times=timeline(steps, shape))

    @property
    def support(self) -> Domain:
        return replace(between(0, self.P.shape[-1] - 1, integer=True), ndim=1)

    def log_density(self, x: Node) -> Node:
        states, logs = mw.where(self.support.contains(x), x, 0), mw.log(self.P)
        series = [
            mw.arange(n).reshape(-1, *[1] * (logs.ndim - 2 - i))
            for i, n in enumerate(logs.shape[:-2])
        ]
        moves = logs[(*series, states[..., :-1], states[..., 1:])]
        return self.init_dist.log_density_anywhere(x[..., 0]) + mw.sum(moves, -1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        P, series = (
            np.broadcast_to(self.P, (*size, *self.P.shape[-2:])),
            np.indices(size, sparse=True),
        )
        states = [self.init_dist.draw(rng, size).astype(int)]
        for _ in range(self.times.shape[-1] - 1):
            states.append(draw_category(rng, P[(*series, states[-1])], size))
        return np.stack(states, -1)


def _first(init_dist: Any, axes: int = 0) -> Distribution:
    """The distribution of the first values, which is PyMC's vague one unless it is given."""
    return nested(Normal(0.0, 100.0) if init_dist is None else init_dist, "init_dist", axes)


class RandomWalk(_Series):
    """A value from `init_dist`, and then `steps` increments from `innovation_dist`."""

    params = {
        "init_dist": one_distribution,
        "innovation_dist": one_distribution,
        "times": real_vector,
    }

    def __init__(
        self, init_dist: Any, innovation_dist: Any, steps: Any = None, *, shape: Any = None
    ) -> None:
        first, step = _first(init_dist), nested(innovation_dist, "innovation_dist")
        if len(first.event_shape) != len(step.event_shape) or first.is_discrete != step.is_discrete:
            raise ModelError("init_dist and innovation_dist must give values of the same kind")
        self.axis = -1 - len(step.event_shape)
        times = timeline(steps, shape, axis=self.axis)
        super().__init__(init_dist=first, innovation_dist=step, times=times)

    @property
    def support(self) -> Domain:
        whole = self.init_dist.is_discrete
        return Domain(f"a series of {'whole ' * whole}numbers", integer=whole, ndim=-self.axis)

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return (self.times.shape[-1], *self.innovation_dist.event_shape)

    def _each_step(self) -> Distribution:
        """The innovations, with an axis for time."""
        return self.innovation_dist.map_parameters(lambda x, ndim: np.expand_dims(x, -1 - ndim))

    def log_density(self, x: Node) -> Node:
        steps = self._each_step().log_density_anywhere(mw.diff(x, axis=self.axis))
        return self.init_dist.log_density_anywhere(mw.take(x, 0, self.axis)) + mw.sum(steps, -1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        first = np.expand_dims(self.init_dist.draw(rng, size), self.axis)
        steps = self._each_step().draw(rng, (*size, self.times.shape[-1] - 1))
        return np.concatenate([first, steps], self.axis).cumsum(self.axis)


class GaussianRandomWalk(RandomWalk):
    """Normal increments with drift `mu` and standard deviation `sigma`."""

    def __init__(
        self,
        mu: Any = 0.0,
        sigma: Any = 1.0,
        *,
        init_dist: Any = None,
        steps: Any = None,
        shape: Any = None,
    ) -> None:
        super().__init__(init_dist, Normal(mu, sigma), steps, shape=shape)


def _first_vector(init_dist: Any, step: Distribution) -> Any:
    return MvNormal(cov=100.0 * mw.eye(*step.event_shape)) if init_dist is None else init_dist


class MvGaussianRandomWalk(RandomWalk):
    """Increments from `MvNormal`. Time runs along the last axis but one."""

    def __init__(
        self,
        mu: Any,
        *,
        cov: Any = None,
        tau: Any = None,
        chol: Any = None,
        lower: bool = True,
        init_dist: Any = None,
        steps: Any = None,
        shape: Any = None,
    ) -> None:
        step = MvNormal(mu, cov, tau=tau, chol=chol, lower=lower)
        super().__init__(_first_vector(init_dist, step), step, steps, shape=shape)


class MvStudentTRandomWalk(RandomWalk):
    """Increments from `MvStudentT`. Time runs along the last axis but one."""

    def __init__(
        self,
        *,
        nu: Any,
        mu: Any,
        scale: Any = None,
        tau: Any = None,
        chol: Any = None,
        lower: bool = True,
        init_dist: Any = None,
        steps: Any = None,
        shape: Any = None,
    ) -> None:
        step = MvStudentT(nu, mu=mu, scale=scale, tau=tau, chol=chol, lower=lower)
        super().__init__(_first_vector(init_dist, step), step, steps, shape=shape)


class AR(_Series):
    """An autoregression with coefficients `rho`, led by an intercept if `constant`, and normal noise."""

    support = real_vector

    def __init__(
        self,
        rho: Any,
        sigma: Any = None,
        tau: Any = None,
        *,
        init_dist: Any = None,
        steps: Any = None,
        constant: bool = False,
        ar_order: int | None = None,
        shape: Any = None,
    ) -> None:
        rho = mw.atleast_1d(rho)
        self.constant, self.order = bool(constant), rho.lengths[-1] - bool(constant)
        if self.order < 1 or ar_order not in (None, self.order):
            lags = ar_order or "1 or more"
            raise ModelError(f"rho has coefficients for {self.order} lags, but {lags} are needed")
        first = _first(init_dist)
        if not first.event_shape:
            first = _first(first, axes=1)
        if (lengths := declared_shape(first.shape))[-1:] not in ((), (1,), (self.order,)):
            raise ModelError(f"init_dist is shaped {lengths}, but there are {self.order} lags")
        self.params = {
            "rho": real_vector,
            "sigma": positive,
            "init_dist": one_distribution if first.event_shape else distribution_vector,
            "times": real_vector,
        }
        times = timeline(steps, shape, self.order)
        super().__init__(rho=rho, sigma=scale_from(sigma, tau), init_dist=first, times=times)

    def log_density(self, x: Node) -> Node:
        order, mean = self.order, self.rho[..., :1] if self.constant else 0.0
        for lag in range(1, order + 1):
            mean = mean + self.rho[..., lag - 1 + self.constant, None] * x[..., order - lag : -lag]
        first = self.init_dist.log_density_anywhere(x[..., :order])
        rest = normal_log_density(x[..., order:], mean, self.sigma[..., None])
        return (first if self.init_dist.event_shape else mw.sum(first, -1)) + mw.sum(rest, -1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        order, weights = self.order, self.rho[..., self.constant :][..., ::-1]
        x = self.sigma[..., None] * rng.standard_normal((*size, self.times.shape[-1]))
        x += self.rho[..., :1] if self.constant else 0.0
        x[..., :order] = self.init_dist.draw(
            rng, size if self.init_dist.event_shape else (*size, order)
        )
        for t in range(order, x.shape[-1]):
            x[..., t] += np.vecdot(weights, x[..., t - order : t])
        return x


class GARCH11(_Series):
    """Normal values with variance `omega` + `alpha_1` × the last square + `beta_1` × the last variance."""

    params = {
        "omega": positive,
        "alpha_1": nonnegative,
        "beta_1": nonnegative,
        "initial_vol": positive,
        "times": real_vector,
    }
    support = real_vector

    def __init__(
        self,
        omega: Any,
        alpha_1: Any,
        beta_1: Any,
        initial_vol: Any,
        *,
        steps: Any = None,
        shape: Any = None,
    ) -> None:
        super().__init__(
            omega=omega,
            alpha_1=alpha_1,
            beta_1=beta_1,
            initial_vol=initial_vol,
            times=timeline(steps, shape),
        )

    def log_density(self, x: Node) -> Node:
        first = mw.broadcast_to(
            mw.square(self.initial_vol), common_shape(x.shape, self.natural_shape)[:-1]
        )
        shocks = self.omega[..., None] + self.alpha_1[..., None] * mw.square(x[..., :-1])
        later = scan(
            lambda last, shock: shock + self.beta_1 * last, first, mw.moveaxis(shocks, -1, 0)
        )
        variances = mw.concatenate([first[..., None], mw.moveaxis(later, 0, -1)], -1)
        return mw.sum(normal_log_density(x, 0.0, mw.sqrt(variances)), -1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        x, variance = rng.standard_normal((self.times.shape[-1], *size)), self.initial_vol**2
        for t in range(len(x)):
            x[t] *= np.sqrt(variance)
            variance = self.omega + self.alpha_1 * x[t] ** 2 + self.beta_1 * variance
        return np.moveaxis(x, 0, -1)


class EulerMaruyama(_Series):
    """A diffusion at intervals `dt`. `sde_fn(x, *sde_pars)` returns its drift and its noise's scale."""

    support = real_vector

    def __init__(
        self,
        dt: Any,
        sde_fn: Callable[..., Any],
        sde_pars: Sequence[Any],
        *,
        init_dist: Any = None,
        steps: Any = None,
        shape: Any = None,
    ) -> None:
        times, given = timeline(steps, shape), {f"sde_pars[{i}]": x for i, x in enumerate(sde_pars)}
        self.params = {"dt": positive, "init_dist": one_distribution, "times": real_vector}
        self.params.update(dict.fromkeys(given, real))
        self.sde_fn, self.names = sde_fn, list(given)
        super().__init__(dt=dt, init_dist=_first(init_dist), times=times, **given)
        arguments = [placeholder("x", (1,)), *[getattr(self, name)[..., None] for name in given]]
        if captured := captured_leaves([*map(as_node, sde_fn(*arguments))], arguments):
            raise TypeError(f"sde_fn uses {captured[0].name!r}: pass it in sde_pars")

    def _next(self, x: Any) -> tuple[Any, Any]:
        """The mean and the scale of the value that follows each of some values."""
        dt, *parameters = (getattr(self, name)[..., None] for name in ("dt", *self.names))
        drift, scale = self.sde_fn(x, *parameters)
        return x + dt * drift, dt**0.5 * scale

    def log_density(self, x: Node) -> Node:
        steps = normal_log_density(x[..., 1:], *self._next(x[..., :-1]))
        return self.init_dist.log_density_anywhere(x[..., 0]) + mw.sum(steps, -1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        values = [self.init_dist.draw(rng, size)[..., None]]
        for _ in range(self.times.shape[-1] - 1):
            mean, scale = (x.eval() if isinstance(x, Node) else x for x in self._next(values[-1]))
            values.append(mean + scale * rng.standard_normal((*size, 1)))
        return np.concatenate(values, -1)
