"""BUGS's distributions, each as one of mixwell's in BUGS's parameters."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import mixwell.math as mw
from mixwell.bugs import families
from mixwell.bugs.values import Value
from mixwell.distributions import FAMILIES, Distribution
from mixwell.distributions.base import checked
from mixwell.distributions.domains import covariance, positive
from mixwell.errors import ModelError, suggestion
from mixwell.graph import Node, as_node
from mixwell.graph.indexing import GATHER
from mixwell.graph.node import PLACEHOLDER
from mixwell.graph.shapes import RESHAPE, SLICE


class Family(NamedTuple):
    # Of each argument, and of one draw: 0 for a number, 1 for a vector, 2 for a matrix.
    ranks: tuple[int, ...]
    build: Callable[..., Distribution]
    is_discrete: bool = False
    rank: int = 0


class OnSimplex(str):
    """The name of a leaf that sums to 1 along its last axis."""


def _of(name: str, *keywords: str) -> Callable[..., Distribution]:
    return lambda *arguments: FAMILIES[name](**dict(zip(keywords, arguments, strict=True)))


def _inverse(x: Node, what: str) -> Node:
    return 1.0 / checked(x, positive, what)


def _sigma(tau: Node) -> Node:
    return 1.0 / mw.sqrt(checked(tau, positive, "the precision"))


def _total(weights: Node) -> Node:
    """Whole rows of a Dirichlet variable are left as they are, so that they stay conjugate."""
    source = weights
    while source.op in (GATHER, RESHAPE, SLICE) and source.ndim:
        whole = source.args[0].lengths[-1:] == source.lengths[-1:]
        if not whole or (source.op is GATHER and len(source.args) > source.args[0].ndim):
            break
        source = source.args[0]
    if source.op is PLACEHOLDER and isinstance(source.name, OnSimplex):
        return as_node(1.0)
    return mw.sum(weights, -1)


def _normalised(weights: Node) -> Node:
    total = _total(weights)
    return weights if total.equals(1) else weights / total[..., None]


def _category(weights: Node) -> Distribution:
    return families.Category(weights=weights, total=_total(weights))


def _weibull(shape: Node, rate: Node) -> Distribution:
    log_rate = mw.log(checked(rate, positive, "the rate"))
    return FAMILIES["Weibull"](alpha=shape, beta=mw.exp(-log_rate / shape))


def _wishart(R: Node, k: Node) -> Distribution:
    V = mw.inv(checked(R, covariance, "R"))
    return FAMILIES["Wishart"](nu=k, V=0.5 * (V + V.mT))


def _ordered(name: str) -> Callable[..., Distribution]:
    return lambda eta, cuts: families.FromOne(base=FAMILIES[name](eta=eta, cutpoints=cuts))


def _next_state(state: Node, time: Node, intensities: Node) -> Distribution:
    transitions = mw.linalg.expm(intensities * time[..., None, None])
    here = mw.eq(state[..., None], 1 + np.arange(intensities.lengths[-1]))[..., None]
    return _category(mw.maximum(mw.sum(mw.where(here, transitions, 0.0), -2), 0.0))


def _random_walk(tau: Node, positions: Node) -> Distribution:
    n, gaps = positions.lengths[-1], checked(mw.diff(positions), positive, "each step in position")
    return families.Intrinsic(tau, 1.0 / gaps, (np.arange(1, n), np.arange(n - 1)), n, n - 1)


def _car(adjacent: Node, weights: Node, counts: Node, tau: Node) -> Distribution:
    """Over the areas that have neighbours: the others are fixed at 0."""
    from scipy.sparse import coo_array, csgraph

    given: list[Any] = [x.value for x in (adjacent, weights, counts)]
    if any(x is None or x.ndim != 1 for x in given):
        raise ModelError("car.normal's adj, weights and num must be fixed vectors")
    others, weight, count = given[0].astype(int) - 1, given[1], given[2].astype(int)
    if count.min() < 0 or not len(others) == len(weight) == count.sum():
        raise ModelError("car.normal's adj and weights must each have sum(num) elements")
    n, own = len(count), np.arange(len(count)).repeat(count)
    if others.min() < 0 or others.max() >= n:
        raise ModelError(f"car.normal's adj must hold numbers from 1 to {n}")
    graph = coo_array((weight, (own, others)), (n, n)).tocsr()
    if abs(graph - graph.T).max() > 1e-8 * weight.max():
        raise ModelError("car.normal's neighbours and weights must be symmetric")
    position, once = (count > 0).cumsum() - 1, own < others
    ends, rank = (
        (position[own[once]], position[others[once]]),
        n - csgraph.connected_components(graph)[0],
    )
    return families.Intrinsic(tau, weight[once], ends, int(position[-1]) + 1, rank)


_TABLE: dict[str, Family] = {
    "dnorm": Family((0, 0), _of("Normal", "mu", "tau")),
    "dlnorm": Family((0, 0), _of("LogNormal", "mu", "tau")),
    "dt": Family(
        (0, 0, 0), lambda mu, tau, k: FAMILIES["StudentT"](nu=k, mu=mu, sigma=_sigma(tau))
    ),
    "dnt": Family(
        (0, 0, 0), lambda mu, tau, k: families.NoncentralT(mu=mu, sigma=_sigma(tau), nu=k)
    ),
    "dlogis": Family((0, 0), lambda mu, tau: FAMILIES["Logistic"](mu=mu, s=_inverse(tau, "tau"))),
    "ddexp": Family((0, 0), lambda mu, tau: FAMILIES["Laplace"](mu=mu, b=_inverse(tau, "tau"))),
    "dunif": Family((0, 0), _of("Uniform", "lower", "upper")),
    "dflat": Family((), _of("Flat")),
    "dbeta": Family((0, 0), _of("Beta", "alpha", "beta")),
    "dexp": Family((0,), _of("Exponential", "lam")),
    "dgamma": Family((0, 0), _of("Gamma", "alpha", "beta")),
    "dweib dweibull": Family((0, 0), _weibull),
    "dgen.gamma dggamma gen.gamma": Family(
        (0, 0, 0), lambda r, rate, b: families.GeneralisedGamma(r=r, rate=rate, power=b)
    ),
    "dpar": Family((0, 0), _of("Pareto", "alpha", "m")),
    "dchisqr dchisq": Family((0,), _of("ChiSquared", "nu")),
    "dnchisqr dnchisq": Family((0, 0), lambda k, d: families.NoncentralChiSquared(nu=k, shift=d)),
    "df": Family((0, 0), lambda m, n: families.F(m=m, n=n, scale=1.0)),
    "dscaled.gamma": Family(
        (0, 0), lambda s, k: families.F(m=k, n=1.0, scale=_inverse(s, "s") ** 2)
    ),
    "dnormmix": Family(
        (1, 1, 1),
        lambda mu, tau, w: FAMILIES["NormalMixture"](w=_normalised(w), mu=mu, sigma=_sigma(tau)),
    ),
    "dbern": Family((0,), _of("Bernoulli", "p"), True),
    "dbin dbinom": Family((0, 0), _of("Binomial", "p", "n"), True),
    "dpois": Family((0,), _of("Poisson", "mu"), True),
    "dnegbin dnbinom": Family((0, 0), _of("NegativeBinomial", "p", "n"), True),
    "dbetabin dbetabinom": Family((0, 0, 0), _of("BetaBinomial", "alpha", "beta", "n"), True),
    "dhyper": Family((0, 0, 0, 0), families.NoncentralHypergeometric, True),
    "dcat": Family((1,), _category, True),
    "dordered.logit": Family((0, 1), _ordered("OrderedLogistic"), True),
    "dordered.probit": Family((0, 1), _ordered("OrderedProbit"), True),
    "dmstate": Family((0, 0, 2), _next_state, True),
    "dmulti dmultinom": Family(
        (1, 0), lambda w, n: FAMILIES["Multinomial"](n=n, p=_normalised(w)), True, 1
    ),
    "dsample": Family((1, 0), lambda w, k: families.Sample(weights=w, k=k), True, 1),
    "ddirch ddirich": Family((1,), _of("Dirichlet", "a"), rank=1),
    "dmnorm": Family((1, 2), _of("MvNormal", "mu", "tau"), rank=1),
    "dmnorm.vcov": Family((1, 2), _of("MvNormal", "mu", "cov"), rank=1),
    "dmt": Family((1, 2, 0), _of("MvStudentT", "mu", "tau", "nu"), rank=1),
    "drw1": Family((0, 1), _random_walk, rank=1),
    "car.normal": Family((1, 1, 1, 0), _car, rank=1),
    "dwish": Family((2, 0), _wishart, rank=2),
    "dscaled.wishart": Family((1, 0), lambda s, k: families.ScaledWishart(scales=s, nu=k), rank=2),
}
DISTRIBUTIONS = {name: family for names, family in _TABLE.items() for name in names.split()}
DIRICHLET = ("ddirch", "ddirich")
# The argument that has a number for each element. Where that is 0, so is the element.
SIZED_BY = {"car.normal": 2, **dict.fromkeys(DIRICHLET, 0)}
# Functions that may be observed, which then constrain their arguments.
OBSERVABLE = ("dinterval", "dround", "dsum", "sum")


def family_of(name: str, arguments: int) -> Family:
    if name not in DISTRIBUTIONS:
        known = [*DISTRIBUTIONS, *OBSERVABLE]
        raise ModelError(f"there is no distribution {name!r}. {suggestion(name, known)}")
    if arguments != len((family := DISTRIBUTIONS[name]).ranks):
        raise ModelError(f"{name} takes {len(family.ranks)} argument(s), got {arguments}")
    return family


def distribution_of(name: str, arguments: Sequence[Value], batch: Any = (-1,)) -> Distribution:
    """The rows are arranged in the shape `batch`."""
    family = family_of(name, len(arguments))
    values = [x.of_rank(rank) for x, rank in zip(arguments, family.ranks, strict=True)]
    distribution = family.build(*[x.arranged(batch) for x in values])
    distribution.validate()
    return distribution
