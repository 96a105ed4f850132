"""One row for each family, and the checks that every row gets."""

# A row is one line, however long.
# ruff: noqa: E501

import itertools
from dataclasses import dataclass, field

import numpy as np
import pytest
import scipy.stats as st
from scipy import integrate, special
from support import SIGMAS, compiled, finite_differences

import mixwell as pm
from mixwell.distributions import FAMILIES
from mixwell.graph import gradient, placeholder
from mixwell.graph.interpret import Batch, Program


@dataclass
class Row:
    """A family at some parameters, an independent log density, and points in its far tails.

    `reference` is a frozen SciPy distribution or a function. `build` stands in for `.dist` where
    the parameters don't go straight to it. Integer parameters aren't differentiated.
    """

    family: str
    parameters: dict
    reference: object
    far: tuple = ()
    build: object = None
    fixed: dict = field(default_factory=dict)
    has_cdf: bool = True
    # Where the density has a kink or a jump, and where there is a point mass.
    kinks: tuple = ()
    atoms: tuple = ()
    tolerance: float = 1e-9

    def dist(self, **changed):
        return (self.build or getattr(pm, self.family).dist)(
            **self.parameters | self.fixed | changed
        )

    def log_density(self, x):
        methods = (getattr(self.reference, name, None) for name in ("logpdf", "logpmf"))
        with np.errstate(all="ignore"):
            return next(filter(None, methods), self.reference)(x)

    @property
    def real_parameters(self):
        arrays = {name: np.array(value) for name, value in self.parameters.items()}
        return {name: array for name, array in arrays.items() if array.dtype == float}


def mixed(weights, *log_densities):
    return lambda x: special.logsumexp(
        [np.log(w) + f(x) for w, f in zip(weights, log_densities, strict=True)], 0
    )


def at_zero(x):
    return np.where(x == 0, 0.0, -np.inf)


def without_zero(frozen):
    return lambda x: np.where(x > 0, frozen.logpmf(x) - frozen.logsf(0), -np.inf)


def hurdle(psi, frozen):
    return lambda x: np.where(x == 0, np.log1p(-psi), np.log(psi) + frozen.logpdf(x))


def truncated(log_density, lower, upper, mass):
    return lambda x: np.where((lower <= x) & (x <= upper), log_density(x) - np.log(mass), -np.inf)


def censored(log_density, lower, upper, below, above):
    return lambda x: np.select(
        [x == lower, x == upper, (lower < x) & (x < upper)],
        [np.log(below), np.log(above), log_density(x)],
        -np.inf,
    )


def table(p):
    return st.rv_discrete(values=(range(len(p)), p))


def ordinal(noise, cutpoints):
    return np.diff(noise.cdf([-np.inf, *cutpoints, np.inf]))


def half(frozen):
    return lambda x: np.where(x >= 0, frozen.logpdf(x) + np.log(2), -np.inf)


def skew_student(x, a=2.0, b=5.0):
    root = np.sqrt(a + b + x**2)
    larger, smaller = 1 + abs(x) / root, (a + b) / (root * (root + abs(x)))
    plus, minus = np.where(x > 0, larger, smaller), np.where(x > 0, smaller, larger)
    normaliser = (a + b - 1) * np.log(2) + special.betaln(a, b) + 0.5 * np.log(a + b)
    return (a + 0.5) * np.log(plus) + (b + 0.5) * np.log(minus) - normaliser


def discrete_weibull(x, q=0.8, beta=0.7):
    start, end = (np.log(q) * np.abs(y) ** beta for y in (x, x + 1))
    return np.where(x >= 0, start + np.log(-np.expm1(end - start)), -np.inf)


def normal_logp(value, mu, sigma):
    return -0.5 * ((value - mu) / sigma) ** 2 - pm.math.log(sigma * np.sqrt(2 * np.pi))


GAMMA, NB, POISSON = st.gamma(2.5, scale=0.5), st.nbinom(2.5, 2.5 / 6.5), st.poisson(3.5)
CUTS = [-1.0, 0.2, 1.5]

# fmt: off
SCALARS = [
    Row("Normal", {"mu": 1.0, "sigma": 2.0}, st.norm(1, 2), (-90, 90)),
    Row("Normal", {"mu": 1.0, "tau": 4.0}, st.norm(1, 0.5)),
    Row("HalfNormal", {"sigma": 2.0}, st.halfnorm(0, 2), (1e-30, 90)),
    Row("LogNormal", {"mu": 0.3, "sigma": 0.7}, st.lognorm(0.7, scale=np.exp(0.3)), (1e-15, 1e15)),
    Row("LogitNormal", {"mu": 0.3, "tau": 4.0}, lambda x: st.norm(0.3, 0.5).logpdf(special.logit(x)) - np.log(x * (1 - x)), (1e-12, 0.999)),
    Row("TruncatedNormal", {"mu": 1.0, "sigma": 2.0, "lower": -1.0, "upper": 4.0}, st.truncnorm(-1, 1.5, 1, 2)),
    Row("TruncatedNormal", {"mu": 1.0, "sigma": 0.5, "lower": 21.0}, st.truncnorm(40, np.inf, 1, 0.5), (40,)),
    Row("TruncatedNormal", {"mu": 1.0, "tau": 4.0, "upper": -3.0}, st.truncnorm(-np.inf, -8, 1, 0.5), (-40,)),
    Row("SkewNormal", {"alpha": 3.0, "mu": 1.0, "sigma": 2.0}, st.skewnorm(3, 1, 2), (-40, 90), has_cdf=False),
    Row("ExGaussian", {"mu": 1.0, "sigma": 2.0, "nu": 3.0}, st.exponnorm(1.5, 1, 2), (-50, 5000)),
    Row("Rice", {"nu": 3.0, "sigma": 2.0}, st.rice(1.5, scale=2), (1e-20, 60), has_cdf=False),
    Row("Rice", {"b": 1.5, "sigma": 2.0}, st.rice(1.5, scale=2), has_cdf=False),
    Row("StudentT", {"nu": 3.5, "mu": 1.0, "sigma": 2.0}, st.t(3.5, 1, 2), (-1e12, 1, 1e12)),
    Row("StudentT", {"nu": 300.0, "lam": 4.0}, st.t(300, 0, 0.5), (-200, 200)),
    Row("HalfStudentT", {"nu": 3.5, "sigma": 2.0}, half(st.t(3.5, 0, 2)), (1e-20, 1e12)),
    Row("SkewStudentT", {"a": 2.0, "b": 5.0}, skew_student, (-1e9, 1e9)),
    Row("SkewStudentT", {"a": 4.0, "b": 2.0, "mu": 1.0, "sigma": 2.0}, st.jf_skew_t(4, 2, 1, 2), has_cdf=False),
    Row("Cauchy", {"alpha": 1.0, "beta": 2.0}, st.cauchy(1, 2), (-1e16, 1e16)),
    Row("HalfCauchy", {"beta": 2.0}, st.halfcauchy(0, 2), (1e-20, 1e16)),
    Row("Laplace", {"mu": 1.0, "b": 2.0}, lambda x: -abs(x - 1) / 2 - np.log(4), (-2000, 2000), kinks=(1,)),
    Row("AsymmetricLaplace", {"kappa": 2.0, "mu": 1.0, "b": 4.0}, st.laplace_asymmetric(2, 1, 0.25), (-900, 900), kinks=(1,)),
    Row("AsymmetricLaplace", {"q": 0.8, "mu": 1.0, "b": 4.0}, st.laplace_asymmetric(2, 1, 0.25), kinks=(1,)),
    Row("Logistic", {"mu": 1.0, "s": 2.0}, st.logistic(1, 2), (-2000, 2000)),
    Row("Gumbel", {"mu": 1.0, "beta": 2.0}, st.gumbel_r(1, 2), (-14, 2000)),
    Row("Moyal", {"mu": 1.0, "sigma": 2.0}, lambda x: st.chi2(1).logpdf(np.exp((1 - x) / 2)) + (1 - x) / 2 - np.log(2), (-15, 500)),
    Row("Exponential", {"lam": 2.0}, st.expon(0, 0.5), (1e-30, 900)),
    Row("Exponential", {"scale": 2.0}, st.expon(0, 2)),
    Row("Gamma", {"alpha": 2.5, "beta": 2.0}, GAMMA, (1e-200, 900)),
    Row("Gamma", {"mu": 2.0, "sigma": 0.1}, st.gamma(400, scale=0.005), (0.05, 20)),
    Row("ChiSquared", {"nu": 1.5}, st.chi2(1.5), (1e-30, 2000)),
    Row("InverseGamma", {"alpha": 3.5, "beta": 2.0}, st.invgamma(3.5, scale=2), (1e-3, 1e30)),
    Row("InverseGamma", {"mu": 2.0, "sigma": 1.0}, st.invgamma(6, scale=10)),
    Row("Weibull", {"alpha": 1.5, "beta": 2.0}, st.weibull_min(1.5, scale=2), (1e-250, 300)),
    Row("Pareto", {"alpha": 2.5, "m": 2.0}, st.pareto(2.5, scale=2), (2.001, 1e30)),
    Row("Wald", {"mu": 2.0, "lam": 3.0}, st.invgauss(2 / 3, scale=3), (1e-3, 3000)),
    Row("Wald", {"mu": 2.0, "phi": 1.5, "alpha": 1.0}, st.invgauss(2 / 3, 1, 3)),
    Row("Wald", {"lam": 3.0, "phi": 1.5}, st.invgauss(2 / 3, scale=3)),
    Row("Uniform", {"lower": -1.0, "upper": 3.0}, st.uniform(-1, 4)),
    Row("Triangular", {"lower": -1.0, "upper": 3.0, "c": 0.5}, st.triang(0.375, -1, 4), (-0.99, 2.99), kinks=(0.5,)),
    Row("Beta", {"alpha": 2.5, "beta": 40.0}, st.beta(2.5, 40), (1e-200, 0.999)),
    Row("Beta", {"mu": 0.4, "sigma": 0.2}, st.beta(2, 3)),
    Row("Beta", {"mu": 0.4, "nu": 5.0}, st.beta(2, 3)),
    Row("Kumaraswamy", {"a": 2.5, "b": 4.0}, lambda x: np.log(10) + 1.5 * np.log(x) + 3 * np.log1p(-x**2.5), (1e-200, 0.999)),
    Row("VonMises", {"mu": 2.8, "kappa": 3.0}, st.vonmises(3, 2.8), (-3.1, 0), has_cdf=False),
    Row("VonMises", {"mu": 0.5, "kappa": 900.0}, st.vonmises(900, 0.5), (-2.5,), has_cdf=False),
    Row("Interpolated", {}, st.trapezoid(0.25, 0.5, 1, 4), (1.01, 4.99), fixed={"x_points": [1, 2, 3, 5], "pdf_points": [0, 7, 7, 0]}, kinks=(2, 3)),
    Row("NormalMixture", {"w": [0.3, 0.7], "mu": [-1.0, 2.0], "sigma": [1.0, 1.5]}, mixed([0.3, 0.7], st.norm(-1, 1).logpdf, st.norm(2, 1.5).logpdf), (-70, 70)),
    Row("Mixture", {"w": [0.1, 0.2, 0.3, 0.4], "lam": [1.0, 2.0, 3.0, 4.0]}, mixed([0.1, 0.2, 0.3, 0.4], *[st.expon(0, 1 / k).logpdf for k in (1, 2, 3, 4)]), (1e-20, 900),
        lambda w, lam: pm.Mixture.dist(w, pm.Exponential.dist(lam))),
    Row("Mixture", {"w": [0.3, 0.7], "mu": 0.5, "alpha": 2.5}, mixed([0.3, 0.7], st.norm(0.5, 1).logpdf, GAMMA.logpdf), (-50, 900),
        lambda w, mu, alpha: pm.Mixture.dist(w, [pm.Normal.dist(mu, 1), pm.Gamma.dist(alpha, 2)]), kinks=(0,)),
    Row("Truncated", {"alpha": 2.5, "lower": 1.0, "upper": 3.0}, truncated(GAMMA.logpdf, 1, 3, GAMMA.cdf(3) - GAMMA.cdf(1)), (),
        lambda alpha, **bounds: pm.Truncated.dist(pm.Gamma.dist(alpha, 2), **bounds)),
    Row("Truncated", {"alpha": 2.5, "lower": 30.0}, truncated(GAMMA.logpdf, 30, np.inf, GAMMA.sf(30)), (900,),
        lambda alpha, lower: pm.Truncated.dist(pm.Gamma.dist(alpha, 2), lower)),
    Row("Censored", {"alpha": 2.5}, censored(GAMMA.logpdf, 0.5, 2, GAMMA.cdf(0.5), GAMMA.sf(2)), (),
        lambda alpha: pm.Censored.dist(pm.Gamma.dist(alpha, 2), 0.5, 2), atoms=(0.5, 2)),
    Row("Mixture", {"w": [0.3, 0.7], "lam": 2.0}, hurdle(0.7, st.expon(0, 0.5)), (900,),
        lambda w, lam: pm.Mixture.dist(w, [pm.DiracDelta.dist(0.0), pm.Exponential.dist(lam)]), atoms=(0,)),
    Row("Mixture", {"w": [0.3, 0.2, 0.5], "lam": 2.0}, lambda x: np.where(x == 1, np.log(0.3 + 0.2 * np.exp(-2)), st.expon(0, 0.5).logpdf(x) + np.log(0.5 + 0.2 * (x < 1))), (900,),
        lambda w, lam: pm.Mixture.dist(w, [pm.DiracDelta.dist(1.0), pm.Censored.dist(pm.Exponential.dist(lam), None, 1), pm.Exponential.dist(lam)]), atoms=(1,)),
    Row("HurdleGamma", {"psi": 0.7, "alpha": 2.5, "beta": 2.0}, hurdle(0.7, GAMMA), (900,), atoms=(0,)),
    Row("HurdleLogNormal", {"psi": 0.7, "mu": 0.0, "sigma": 0.7}, hurdle(0.7, st.lognorm(0.7)), (1e15,), atoms=(0,)),
    Row("CustomDist", {"mu": 1.0, "sigma": 2.0}, st.norm(1, 2), (-60, 60),
        lambda mu, sigma: pm.CustomDist.dist(mu, sigma, logp=normal_logp, logcdf=lambda x, mu, sigma: pm.math.log_ndtr((x - mu) / sigma),
                                             random=lambda mu, sigma, rng, size: rng.normal(mu, sigma, size))),
    Row("CustomDist", {"lam": 2.0, "shift": 1.0}, lambda x: st.expon(0, 0.5).logpdf(1 - x), (-900,),
        lambda lam, shift: pm.CustomDist.dist(lam, shift, dist=lambda lam, shift, size: shift - pm.Exponential.dist(lam, size=size))),
    Row("CustomDist", {"mu": 0.3}, st.lognorm(0.7, scale=2 * np.exp(0.3)), (1e-15, 1e15),
        lambda mu: pm.CustomDist.dist(mu, dist=lambda mu, size: 2 * pm.math.exp(pm.Normal.dist(mu, 0.7, size=size)))),
    Row("CustomDist", {"beta": 2.0}, st.invgamma(3.5, scale=2), (1e-3, 1e30),
        lambda beta: pm.CustomDist.dist(beta, dist=lambda beta, size: 1 / pm.Gamma.dist(3.5, beta, size=size))),

    Row("Bernoulli", {"p": 0.3}, st.bernoulli(0.3)),
    Row("Bernoulli", {"logit_p": -1.0}, st.bernoulli(special.expit(-1))),
    Row("Binomial", {"n": 900, "p": 0.3}, st.binom(900, 0.3), (0, 899, 900)),
    Row("Binomial", {"n": 9, "logit_p": 1.0}, st.binom(9, special.expit(1)), (0, 9)),
    Row("BetaBinomial", {"alpha": 2.5, "beta": 40.0, "n": 90}, st.betabinom(90, 2.5, 40), (0, 89, 90)),
    Row("Poisson", {"mu": 3.5}, POISSON, (0, 400)),
    Row("Poisson", {"mu": 900.0}, st.poisson(900), (0, 3000)),
    Row("NegativeBinomial", {"mu": 4.0, "alpha": 2.5}, NB, (0, 2000)),
    Row("NegativeBinomial", {"p": 0.2, "n": 3.0}, st.nbinom(3, 0.2)),
    Row("Geometric", {"p": 0.3}, st.geom(0.3), (1, 3000)),
    Row("DiscreteWeibull", {"q": 0.8, "beta": 0.7}, discrete_weibull, (0, 1500)),
    Row("HyperGeometric", {"N": 90, "k": 60, "n": 40}, st.hypergeom(90, 60, 40), (10, 39, 40)),
    Row("DiscreteUniform", {"lower": -2, "upper": 5}, st.randint(-2, 6)),
    Row("DiracDelta", {"c": 3}, lambda x: at_zero(x - 3)),
    Row("Categorical", {"p": [0.2, 0.5, 0.3]}, table([0.2, 0.5, 0.3])),
    Row("Categorical", {"logit_p": [0.0, 1.0, -1.0]}, table(special.softmax([0, 1, -1]))),
    Row("OrderedLogistic", {"eta": 0.4, "cutpoints": CUTS}, table(ordinal(st.logistic(0.4), CUTS))),
    Row("OrderedProbit", {"eta": 0.4, "cutpoints": CUTS, "sigma": 1.5}, table(ordinal(st.norm(0.4, 1.5), CUTS))),
    Row("ZeroInflatedPoisson", {"psi": 0.7, "mu": 3.5}, mixed([0.3, 0.7], at_zero, POISSON.logpmf), (400,)),
    Row("ZeroInflatedBinomial", {"psi": 0.7, "n": 9, "p": 0.3}, mixed([0.3, 0.7], at_zero, st.binom(9, 0.3).logpmf), (9,)),
    Row("ZeroInflatedNegativeBinomial", {"psi": 0.7, "mu": 4.0, "alpha": 2.5}, mixed([0.3, 0.7], at_zero, NB.logpmf), (2000,)),
    Row("HurdlePoisson", {"psi": 0.7, "mu": 3.5}, mixed([0.3, 0.7], at_zero, without_zero(POISSON)), (400,)),
    Row("HurdlePoisson", {"psi": 0.7, "mu": 0.01}, mixed([0.3, 0.7], at_zero, without_zero(st.poisson(0.01))), (200,)),
    Row("HurdleNegativeBinomial", {"psi": 0.7, "mu": 4.0, "alpha": 2.5}, mixed([0.3, 0.7], at_zero, without_zero(NB)), (2000,)),
    Row("Truncated", {"mu": 3.5}, truncated(POISSON.logpmf, 20, 24, POISSON.sf(19) - POISSON.sf(24)), (24,),
        lambda mu: pm.Truncated.dist(pm.Poisson.dist(mu), 19.5, 24)),
    Row("Censored", {"mu": 3.5}, censored(POISSON.logpmf, 2, 6, POISSON.cdf(2), POISSON.sf(5)), (),
        lambda mu: pm.Censored.dist(pm.Poisson.dist(mu), 2, 6)),
    Row("Mixture", {"w": [0.3, 0.7], "mu": 3.5}, mixed([0.3, 0.7], st.binom(4, 0.5).logpmf, POISSON.logpmf), (400,),
        lambda w, mu: pm.Mixture.dist(w, [pm.Binomial.dist(4, 0.5), pm.Poisson.dist(mu)])),
]
# fmt: on

MU = np.array([1.0, -1.0, 0.5])
COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 1.5]])
CHOL, SMALL = np.linalg.cholesky(COV), np.array([[1.0, 0.4], [0.4, 0.8]])
PATH = np.eye(4, k=1) + np.eye(4, k=-1)
MOVES = np.array([[0.9, 0.1], [0.3, 0.7]])
START = pm.Normal.dist(1, 2)


def lkj(factor, eta=2.0):
    """Lewandowski, Kurowicka and Joe's density of R, times the Jacobian from its factor."""
    n = len(factor)
    k = np.arange(1, n)
    shape = eta + (n - k - 1) / 2
    log_volume = ((2 * eta - 2 + n - k) * np.log(2) + special.betaln(shape, shape)) @ (n - k)
    log_determinant = np.linalg.slogdet(factor @ factor.T)[1]
    return (eta - 1) * log_determinant - log_volume + np.log(np.diag(factor)[1:]) @ (n - 1 - k)


def lkj_with_scales(packed):
    def parts(packed):
        factor = np.zeros((3, 3))
        factor[np.tril_indices(3)] = packed
        scales = np.linalg.norm(factor, axis=1)
        return scales, factor / scales[:, None]

    def coordinate(i):
        return lambda x: np.append(parts(x)[0], parts(x)[1][np.tril_indices(3, -1)])[i]

    jacobian = [finite_differences(coordinate(i), [packed.copy()])[0] for i in range(6)]
    scales, factor = parts(packed)
    return lkj(factor) + GAMMA.logpdf(scales).sum() + np.linalg.slogdet(jacobian)[1]


def sticks(x, alpha=2.0):
    rests = 1 - np.append(0, x[:-2].cumsum())
    return (st.beta(1, alpha).logpdf(x[:-1] / rests) - np.log(rests)).sum()


def zero_sum(*lengths, sigma=2.0):
    projection = np.eye(1)
    for n in lengths:
        projection = np.kron(projection, np.eye(n) - 1 / n)
    normal = st.multivariate_normal(cov=sigma**2 * projection, allow_singular=True)
    return lambda x: normal.logpdf(x.ravel())


def walk(first, step):
    return lambda x: first.logpdf(x[0]) + step.logpdf(np.diff(x, axis=0)).sum()


def autoregression(x):
    means = 0.2 + 0.5 * x[1:-1] - 0.3 * x[:-2]
    return st.norm(1, 2).logpdf(x[:2]).sum() + st.norm(means, 0.7).logpdf(x[2:]).sum()


def garch(x):
    variances = itertools.accumulate(x[:-1], lambda v, y: 0.5 + 0.2 * y**2 + 0.4 * v, initial=2.25)
    return st.norm(0, np.sqrt(list(variances))).logpdf(x).sum()


def diffusion(x):
    return st.norm(1, 2).logpdf(x[0]) + st.norm(0.6 * x[:-1], 0.5**0.5 * 1.5).logpdf(x[1:]).sum()


def markov(x):
    return np.log([0.8, 0.2][x[0]] * MOVES[x[:-1], x[1:]].prod())


# fmt: off
ARRAYS = [
    Row("MvNormal", {"mu": MU, "cov": COV}, st.multivariate_normal(MU, COV)),
    Row("MvNormal", {"mu": MU, "tau": np.linalg.inv(COV)}, st.multivariate_normal(MU, COV)),
    Row("MvNormal", {"mu": MU, "chol": CHOL.T}, st.multivariate_normal(MU, COV), fixed={"lower": False}),
    Row("MvStudentT", {"nu": 6.0, "mu": MU, "scale": COV}, st.multivariate_t(MU, COV, 6)),
    Row("MatrixNormal", {"mu": np.outer(MU, [1, 2]), "rowchol": CHOL, "colcov": SMALL}, st.matrix_normal(np.outer(MU, [1, 2]), COV, SMALL)),
    Row("KroneckerNormal", {"mu": np.arange(6.0), "sigma": 0.5}, st.multivariate_normal(np.arange(6), np.kron(SMALL, COV) + np.eye(6) / 4), fixed={"covs": [SMALL, COV]}),
    Row("KroneckerNormal", {"mu": np.arange(6.0)}, st.multivariate_normal(np.arange(6), np.kron(SMALL, COV)), fixed={"evds": [np.linalg.eigh(SMALL), np.linalg.eigh(COV)]}),
    Row("ZeroSumNormal", {"sigma": 2.0}, zero_sum(4), build=lambda sigma: pm.ZeroSumNormal.dist(pm.math.shape_padright(sigma), support_shape=4)),
    Row("ZeroSumNormal", {}, zero_sum(2, 3), fixed={"sigma": 2.0, "n_zerosum_axes": 2, "shape": (2, 3)}),
    Row("CAR", {"mu": np.arange(4.0), "alpha": 0.6, "tau": 2.0}, st.multivariate_normal(np.arange(4), np.linalg.inv(2 * (np.diag(PATH.sum(0)) - 0.6 * PATH))), fixed={"W": PATH}),
    Row("Dirichlet", {"a": [0.8, 2.0, 3.0]}, st.dirichlet([0.8, 2, 3])),
    Row("StickBreakingWeights", {"alpha": 2.0}, sticks, fixed={"K": 3}),
    Row("Wishart", {"nu": 5.5, "V": COV}, st.wishart(5.5, COV)),
    Row("Wishart", {"nu": 5.5, "scale_chol": CHOL}, st.wishart(5.5, COV)),
    Row("LKJCorr", {"eta": 2.0}, lkj, fixed={"n": 4}),
    Row("LKJCholeskyCov", {"eta": 2.0, "alpha": 2.5}, lkj_with_scales, tolerance=1e-7,
        build=lambda eta, alpha: pm.LKJCholeskyCov.dist(eta, 3, pm.Gamma.dist(pm.math.shape_padright(alpha), 2), compute_corr=False)),
    Row("Mixture", {"w": [0.4, 0.6], "mu": [MU, 0 * MU]}, mixed([0.4, 0.6], st.multivariate_normal(MU, COV).logpdf, st.multivariate_normal(cov=COV).logpdf),
        build=lambda w, mu: pm.Mixture.dist(w, pm.MvNormal.dist(mu, COV))),
    Row("Mixture", {"w": [0.1, 0.2, 0.3, 0.4], "a": np.eye(4, 3) + 2}, mixed([0.1, 0.2, 0.3, 0.4], *[st.dirichlet(a).logpdf for a in np.eye(4, 3) + 2]),
        build=lambda w, a: pm.Mixture.dist(w, pm.Dirichlet.dist(a))),
    Row("RandomWalk", {"s": 0.7}, walk(st.norm(1, 2), st.logistic(0, 0.7)), build=lambda s: pm.RandomWalk.dist(START, pm.Logistic.dist(0, s), 3)),
    Row("GaussianRandomWalk", {"mu": 0.3, "sigma": 0.7}, walk(st.norm(1, 2), st.norm(0.3, 0.7)), fixed={"init_dist": START, "steps": 4}),
    Row("MvGaussianRandomWalk", {"mu": MU, "chol": CHOL}, walk(st.multivariate_normal(cov=100 * np.eye(3)), st.multivariate_normal(MU, COV)), fixed={"steps": 2}),
    Row("MvStudentTRandomWalk", {"nu": 6.0, "mu": MU, "scale": COV}, walk(st.multivariate_normal(MU, COV), st.multivariate_t(MU, COV, 6)), fixed={"steps": 2, "init_dist": pm.MvNormal.dist(MU, COV)}),
    Row("AR", {"rho": [0.2, 0.5, -0.3], "sigma": 0.7}, autoregression, fixed={"constant": True, "init_dist": START, "steps": 4}),
    Row("GARCH11", {"omega": 0.5, "alpha_1": 0.2, "beta_1": 0.4, "initial_vol": 1.5}, garch, fixed={"steps": 4}),
    Row("EulerMaruyama", {"pull": 0.8, "noise": 1.5}, diffusion,
        build=lambda pull, noise: pm.EulerMaruyama.dist(0.5, lambda x, a, b: (-a * x, b), (pull, noise), init_dist=START, steps=3)),
    Row("CustomDist", {"mu": MU}, st.multivariate_normal(MU), build=lambda mu: pm.CustomDist.dist(
        mu, logp=lambda x, mu: normal_logp(x, mu, 1).sum(-1), signature="(n)->(n)",
        random=lambda mu, rng, size: mu + rng.normal(size=(*(size or ()), 3)))),

    Row("Multinomial", {"n": 4, "p": [0.2, 0.5, 0.3]}, st.multinomial(4, [0.2, 0.5, 0.3])),
    Row("DirichletMultinomial", {"n": 4, "a": [0.8, 2.0, 3.0]}, st.dirichlet_multinomial([0.8, 2, 3], 4)),
    Row("OrderedMultinomial", {"eta": 0.4, "cutpoints": CUTS, "n": 2}, st.multinomial(2, ordinal(st.logistic(0.4), CUTS))),
    Row("DiscreteMarkovChain", {"logit_P": np.log(MOVES)}, markov, fixed={"steps": 3, "init_dist": pm.Bernoulli.dist(0.2)}),
]
IMPROPER = [
    Row("Flat", {}, np.zeros_like, (-1e9, 2.0)),
    Row("HalfFlat", {}, lambda x: np.where(x < 0, -np.inf, 0), (-1.0, 2.0)),
    Row("ICAR", {}, lambda x: -(np.diff(x) ** 2).sum() / 8 + st.norm(0, 0.004).logpdf(x.sum()), ([1.0, -2.0, 0.5, 0.51],), fixed={"W": PATH, "sigma": 2.0}),
]
# fmt: on


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=[row.family for row in rows])


def draws_of(dist, count, seed=0):
    return np.moveaxis(dist.sample(np.random.default_rng(seed), Batch(count), dist.shape), -1, 0)


def points_of(row):
    """Some typical values, and those that the row names."""
    dist = row.dist()
    draws = draws_of(dist, 200)
    if dist.event_shape:
        return draws[:4].astype(int if dist.is_discrete else float)
    typical = np.quantile(draws, [0.02, 0.3, 0.6, 0.98], method="nearest")
    return np.unique([*typical, *row.far, *row.atoms]).astype(int if dist.is_discrete else float)


def log_integral(row, start, end):
    """By tanh-sinh quadrature, on the scale of the point nearer to the bulk."""
    unit = max([1.0, *[abs(x) for x in (start, end) if np.isfinite(x)]])
    unit = unit if np.isinf(end - start) else max(abs(start), abs(end))

    def integrand(u):
        return np.nan_to_num(row.log_density(u * unit), nan=-1e30, posinf=-1e30, neginf=-1e30)

    result = integrate.tanhsinh(integrand, start / unit, end / unit, log=True, minlevel=6)
    return result.integral.real + np.log(unit)


def reference_tails(row, x):
    """Each tail from the reference density alone: the smaller directly, and the other from it."""
    dist = row.dist()
    if dist.is_discrete:
        values = np.arange(-10, 8000)
        masses = row.log_density(values)
        tails = [special.logsumexp(masses[side]) for side in (values <= x, values > x)]
    else:
        lower, upper = dist.support.lower, dist.support.upper
        ends = [-np.inf if lower is None else lower, np.inf if upper is None else upper]
        ends = [float(pm.math.as_node(end).eval()) for end in ends]
        middle = np.median(draws_of(dist, 50))
        edges = np.unique([*ends, x, middle, *row.kinks, *row.atoms])
        pieces = [(b, log_integral(row, a, b)) for a, b in itertools.pairwise(edges)]
        pieces += [(atom, row.log_density(np.array(atom))) for atom in row.atoms]
        tails = [
            special.logsumexp([-np.inf] + [mass for end, mass in pieces if (end <= x) == below])
            for below in (True, False)
        ]
    smaller = int(tails[1] < tails[0])
    tails[1 - smaller] = np.log1p(-np.exp(tails[smaller]))
    return tails


def test_every_family_has_a_row():
    assert {row.family for row in SCALARS + ARRAYS + IMPROPER} == set(FAMILIES)


@each(SCALARS + ARRAYS)
def test_log_density(row):
    points = points_of(row)
    expected = [row.log_density(x) for x in points]
    assert np.isfinite(expected).all()
    found = pm.logp(row.dist(), points).eval()
    np.testing.assert_allclose(found, expected, row.tolerance, row.tolerance)


@each(IMPROPER)
def test_improper_log_density(row):
    for x in map(np.array, row.far):
        np.testing.assert_allclose(pm.logp(row.dist(), x).eval(), row.log_density(x))
    with pytest.raises(TypeError, match="can't be drawn"):
        draws_of(row.dist(), 1)


@each([row for row in SCALARS if row.has_cdf])
def test_tails(row):
    points, dist = points_of(row), row.dist()
    found = np.transpose([dist.logcdf(points).eval(), dist.logccdf(points).eval()])
    expected = [reference_tails(row, x) for x in points]
    np.testing.assert_allclose(found, expected, 1e-8, 1e-300)


@each([row for row in SCALARS if row.has_cdf])
def test_quantiles(row):
    """They invert the distribution function, which `test_tails` checks, far into both tails."""
    points, dist = points_of(row), row.dist()
    levels = np.exp(dist.logcdf(points).eval())
    telling = (levels > 1e-300) & (levels < 1 - 1e-5)
    found = dist.icdf(levels[telling]).eval()
    np.testing.assert_allclose(found, points[telling], 1e-9, 1e-13 * (0 in row.atoms))


@each(SCALARS)
def test_outside_the_support(row):
    dist, outside = row.dist(), [(-np.inf, -np.inf), (np.inf, 0.0)]
    for end, step, log_cdf in ((dist.support.lower, -1, -np.inf), (dist.support.upper, 1, 0.0)):
        if end is not None:
            outside.append((pm.math.as_node(end).eval() + step, log_cdf))
    for x, log_cdf in outside:
        assert pm.logp(dist, x).eval() == -np.inf
        assert not row.has_cdf or pm.logcdf(dist, x).eval() == log_cdf
    if dist.is_discrete:
        assert pm.logp(dist, points_of(row)[0] + 0.5).eval() == -np.inf


@each(SCALARS + ARRAYS)
def test_compiled_values_and_gradients(row):
    """With the parameters as variables, which takes other paths than constants do."""
    arrays, points = row.real_parameters, points_of(row)
    leaves = {name: placeholder(name, array.shape) for name, array in arrays.items()}
    dist, fixed = row.dist(**leaves), row.dist()
    inputs, values = [*leaves.values(), placeholder("shift")], [*arrays.values(), np.array(0.0)]
    moves = not (dist.is_discrete or row.atoms)
    # Far out on the positive half-line, only a relative step stays inside.
    x = points * (1.0 + 0.25 * inputs[-1]) if moves else points
    pairs = [(dist.log_density(pm.math.as_node(x)), fixed.logp(points))]
    if row.has_cdf and not dist.event_shape:
        expected = fixed.logcdf(points), fixed.logccdf(points)
        pairs += zip(dist.log_tails_anywhere(pm.math.as_node(x)), expected, strict=True)
    for node, constant in pairs:
        expected = constant.eval()
        weights = np.where(np.isfinite(expected), 1 / (1 + abs(expected)), 0)
        total = pm.math.sum(pm.math.weighted(weights, node))
        found, *slopes = compiled(inputs, [node, *gradient(total, inputs)])(*values)
        np.testing.assert_allclose(np.broadcast_to(found, expected.shape), expected, 1e-9, 1e-11)
        program = Program([total], inputs)
        differences = finite_differences(
            lambda *xs, program=program: program(*[x[..., None] for x in xs])[0].item(),
            values,
            1e-6,
        )
        for slope, difference in zip(slopes, differences, strict=True):
            np.testing.assert_allclose(slope, difference, 1e-5, 1e-6, equal_nan=False)


@each(SCALARS)
def test_draws(row):
    """The distribution function, spread evenly over each jump, makes the draws uniform."""
    dist = row.dist()
    draws = draws_of(dist, 4000)
    if row.has_cdf:
        x = pm.math.as_node(draws)
        low, high = (np.exp(t[0].eval()) for t in (dist.log_tails_before(x), [dist.logcdf(x)]))
        levels = low + (high - low) * np.random.default_rng(1).random(len(draws))
    else:
        levels = row.reference.cdf(draws)
        levels -= row.reference.cdf(-np.pi) if row.family == "VonMises" else 0
    assert st.kstest(levels, "uniform").pvalue > 1e-5


@each([row for row in ARRAYS if row.dist().is_discrete])
def test_frequencies_of_arrays(row):
    values, counts = np.unique(draws_of(row.dist(), 20_000).astype(int), axis=0, return_counts=True)
    expected = 20_000 * np.exp([row.log_density(x) for x in values])
    assert st.chisquare(counts, expected, sum_check=False).pvalue > 1e-5
    assert expected.sum() > 19_990


@pytest.mark.filterwarnings("ignore::mixwell.errors.ConvergenceWarning")
@each([row for row in SCALARS + ARRAYS if not (row.dist().is_discrete or row.atoms)])
def test_nuts_agrees_with_draws(row, monkeypatch):
    """This ties together the support, the transform, its Jacobian, the density and the draws."""
    family, dist = getattr(pm, row.family), row.dist()
    monkeypatch.setattr(family, "dist", lambda: dist)
    with pm.Model():
        family("x")
        chains = pm.sample(1500, pm.NUTS(), chains=2, random_seed=1, progressbar=False)
    chains, exact = chains.posterior["x"].values, draws_of(dist, 20_000)
    for level in (0.15, 0.5, 0.85):
        threshold = np.quantile(exact, level, axis=0)
        varies = np.ptp(exact, axis=0) > 1e-9
        below = (chains <= threshold)[..., varies].astype(float)
        assert (pm.ess(below, method="mean") > 100).all()
        error = np.hypot(pm.mcse(below), 0.5 / np.sqrt(len(exact)))
        assert (abs(below.mean((0, 1)) - level) < SIGMAS * error).all()


@each([row for row in SCALARS + ARRAYS if row.parameters])
def test_batches_of_parameters(row):
    """Each parameter in turn gets a leading axis, as constants and as data that is replaced."""
    x = points_of(row)[1 % len(points_of(row))]
    expected = row.log_density(x)
    for name, value in row.parameters.items():
        dist = row.dist(**{name: np.stack([value] * 2)})
        draws = draws_of(dist, 3)
        assert draws.shape == (3, 2, *x.shape)
        assert np.isfinite(pm.logp(dist, draws).eval()).all()
        with pm.Model():
            dist = row.dist(**{name: pm.Data("value", np.stack([value] * 2))})
            log_density = pm.logp(dist, pm.Data("x", np.stack([x] * 2)))
            pm.set_data({"value": np.stack([value] * 5), "x": np.stack([x] * 5)})
        np.testing.assert_allclose(log_density.eval(), [expected] * 5, 1e-7, 1e-7)


@each([row for row in SCALARS + ARRAYS if row.parameters])
def test_missing_parameters_are_refused(row):
    for name, value in row.parameters.items():
        with pytest.raises(ValueError, match=r"missing value|NaN"):
            row.dist(**{name: np.nan * np.array(value)})
