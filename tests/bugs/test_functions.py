"""Functions and distributions, against what JAGS 4.3 printed and against each other."""

import numpy as np
import pytest
from scipy import stats
from support import SIGMAS

import mixwell as pm

DATA = {"R": [[2, 0.5], [0.5, 1]], "Q": [[-1, 1], [2, -2]]}
FROM_JAGS = {
    "logdensity.norm(1,2,3)": -1.86963,
    "logdensity.lnorm(1.5,2,3)": -4.58891,
    "logdensity.t(1,2,3,4)": -1.83056,
    "logdensity.nt(1,2,3,4)": -1.56521,
    "logdensity.nt(-1,0.5,2,1)": -2.8043,
    "logdensity.logis(1,2,3)": -1.99856,
    "logdensity.dexp(1,2,3)": -2.59453,
    "logdensity.unif(1,0,3)": -1.09861,
    "logdensity.beta(0.2,2,3)": 0.429182,
    "logdensity.exp(1,2)": -1.30685,
    "logdensity.gamma(1.5,2,3)": -1.89731,
    "logdensity.weib(1.5,2,3)": -4.55278,
    "logdensity.gen.gamma(0.4,2,3,1.5)": 0.554186,
    "logdensity.par(4,2,3)": -1.26851,
    "logdensity.chisqr(1.5,3)": -1.46621,
    "logdensity.nchisqr(1.5,3,2)": -2.00841,
    "logdensity.nchisqr(900,3,1000)": -6.38267,
    "logdensity.f(1.5,3,4)": -1.54524,
    "logdensity.bern(1,0.2)": -1.60944,
    "logdensity.bin(1,0.2,5)": -0.892574,
    "logdensity.pois(2,3)": -1.49592,
    "logdensity.negbin(2,0.3,4)": -3.22666,
    "logdensity.cat(2,c(1,2,4))": -1.25276,
    "logdensity.hyper(2,5,6,4,1.7)": -0.789862,
    "logdensity.multi(c(1,2,0),c(1,2,4),3)": -3.35282,
    "logdensity.dirch(c(0.2,0.8),c(2,3))": 0.429182,
    "logdensity.mnorm(c(1,2),c(0,1),R)": -3.55807,
    "logdensity.mnorm.vcov(c(1,2),c(0,1),R)": -2.68911,
    "logdensity.mt(c(1,2),c(0,1),R,4)": -3.63751,
    "logdensity.wish(inverse(R),R,4)": -3.38475,
    "logdensity.betabin(2,1.5,2,6)": -1.67106,
    "logdensity.normmix(1,c(0,2),c(1,3),c(1,3))": -1.73654,
    "logdensity.scaled.gamma(1.5,2,3)": -2.41037,
    "logdensity.ordered.logit(2,0.3,c(-1,1))": -0.789608,
    "logdensity.ordered.probit(3,0.3,c(-1,1))": -1.41897,
    "logdensity.mstate(2,1,0.7,Q)": -1.22924,
    "logdensity.sample(c(1,0,1),c(1,2,4),2)": -1.25276,
    "logdensity.sample(c(1,1,0),c(1,2,4),2)": -1.94591,
    "dnorm(1,2,3)": 0.15418,
    "pnorm(1,2,3)": 0.0416323,
    "qnorm(0.1,2,3)": 1.2601,
    "pgamma(1,2,3)": 0.800852,
    "qgamma(0.3,2,3)": 0.365783,
    "qpois(0.6,4)": 4.0,
    "qbeta(0.3,2,3)": 0.272384,
    "pt(1,2,3,4)": 0.0791512,
    "pf(1.5,3,4)": 0.657112,
    "pnchisqr(1.5,3,2)": 0.152301,
    "phyper(2,5,6,4,1.7)": 0.647617,
    "pweib(0.5,2,3)": 0.527633,
    "pbin(1,0.2,5)": 0.73728,
    "pgen.gamma(0.4,2,3,1.5)": 0.378317,
    "pnt(1,2,3,4)": 0.0585005,
    "cloglog(0.3)": -1.03093,
    "icloglog(0.3)": 0.740723,
    "probit(0.3)": -0.524401,
    "phi(0.3)": 0.617911,
    "logfact(4)": 3.17805,
    "loggam(2.5)": 0.284683,
    "trunc(-2.7)": -2.0,
    "asinh(2)": 1.44364,
    "arccos(0.3)": 1.2661,
    "interp.lin(2.5,c(1,2,4),c(3,1,2))": 1.25,
    "interp.lin(9,c(1,2,4),c(3,1,2))": 2.0,
    "logdet(R)": 0.559616,
    "inprod(c(1,2),c(3,4))": 11.0,
    "c(1,2) %*% R %*% c(3,1)": 11.5,
    "inprod(order(c(3,1,2)),c(1,10,100))": 132.0,
    "inprod(sort(c(3,1,2)),c(1,10,100))": 321.0,
    "inprod(rep(c(1,2),c(2,1)),c(1,10,100))": 211.0,
    "inprod(rep(c(1,2),2),1:4)": 16.0,
    "inprod(c(Q),1:4)": -2.0,
    "inprod(c(t(Q)),1:4)": -1.0,
    "inprod(c(mexp(Q)),1:4)": 4.36652,
    "min(3,c(2,5))": 2.0,
    "sum(R,2)": 6.0,
    "length(R[1,]) + sum(dim(R))": 6.0,
    "2 && 0 || 3 > 2": 1.0,
    "round(0.5)+round(-1.5)": 0.0,
    "sum(t(c(1,2)) %*% R)": 5.5,
}


def value(expression):
    return pm.from_bugs(f"model {{ x <- {expression} }}", DATA)["x"].eval()


@pytest.mark.parametrize("expression", FROM_JAGS)
def test_agrees_with_jags(expression):
    assert value(expression) == pytest.approx(FROM_JAGS[expression], rel=1e-5, abs=1e-6)


def test_the_scaled_wishart():
    """JAGS leaves out its constant, which one row settles."""
    at = "logdensity.scaled.wishart({}, c(1,2), 3)".format
    assert value(f"{at('R')} - {at('2 * R')}") == pytest.approx(6.44335 - 3.95408, abs=2e-5)
    one_row = value("logdensity.scaled.wishart(1.5, 2, 3)")
    assert one_row == pytest.approx(FROM_JAGS["logdensity.scaled.gamma(1.5,2,3)"], rel=1e-5)


def test_a_random_walk_on_uneven_positions():
    at = "logdensity.rw1(c(1,-3,2), {}, c(1,2,4))".format
    steps = [stats.norm.logpdf([-4, 5], 0, np.sqrt([1 / tau, 2 / tau])).sum() for tau in (2, 3)]
    assert value(f"{at(2)} - {at(3)}") == pytest.approx(steps[0] - steps[1])


@pytest.mark.parametrize(
    ("law", "mean"),
    [
        ("dnt(1, 4, 9)", stats.nct.mean(9, 2) / 2),
        ("dnchisqr(3, 2)", 5),
        ("df(4, 12)", 1.2),
        ("dgen.gamma(2, 3, 1.5)", stats.gengamma.mean(2, 1.5) / 3),
        ("dhyper(5, 6, 4, 1.7)", stats.nchypergeom_fisher.mean(11, 5, 4, 1.7)),
        ("dcat(c(1, 2, 5))", 2.5),
        ("dordered.logit(0, c(-1, 1))", 2),
        ("dsample(c(1, 2, 4), 2)", np.array([6, 10, 12]) / 14),
    ],
)
def test_forward_draws(law, mean):
    target = "x[i,]" if np.ndim(mean) else "x[i]"
    text = f"data {{ for (i in 1:20000) {{ {target} ~ {law} }} }} model {{ y <- x }}"
    y = pm.from_bugs(text, random_seed=1)["y"].eval()
    assert (abs(y.mean(0) - mean) < SIGMAS * y.std(0) / len(y) ** 0.5).all()
