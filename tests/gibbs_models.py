"""Small models for each kind of Gibbs move. Given no data, `y` is one more unknown."""

import numpy as np

import mixwell as pm

X = np.array([[1.0, 0.3, -1.2], [1, -0.8, 0.1], [1, 1.5, 0.7], [1, 0.2, 0.9], [1, -1.1, -0.4]])
GROUP, TIME = np.array([0, 2, 2, 1, 0]), np.array([0.5, 1, 2, 1.5, 3])
SPREAD = np.array([[1.0, 0.6], [0.6, 2.0]])
# By name: the function that builds it, Gibbs's options, and words that `explain` must print.
CASES = {}


def case(*expected, **options):
    def register(build):
        name = build.__name__ + "".join(f"-{key}={value}" for key, value in options.items())
        CASES[name] = build, options, expected
        return build

    return register


@case("mean, a, b: normal conditional of 7 elements jointly", "tau: gamma", "v: inverse gamma")
@case("b: normal conditional, one element at a time", blocks=False)
@case("mean, a: normal conditional of 4", "b: normal conditional of 3", blocks=[["mean", "a"]])
@case("v: slice, with a, b integrated out", collapse=["a", "b"])
def hierarchy(y):
    mean, v, tau = pm.Normal("mean", 1, 2), pm.InverseGamma("v", 4, 3), pm.Gamma("tau", 4, 2)
    a, b = pm.Normal("a", mean, v**0.5, shape=3), pm.Normal("b", 0, [1, 2, 0.5])
    pm.Normal("y", a[GROUP] + X @ b, tau=tau * TIME, observed=y)


@case("a, c: normal", "b: normal conditional\n", "s: truncated normal")
def product(y):
    a, b, c = pm.Normal("a", 1, 0.5), pm.Normal("b", 1, 0.5), pm.Normal("c", 0, 1, shape=3)
    pm.Normal("y", a * b * TIME + pm.HalfNormal("s", 0.5) * c[GROUP], 2, observed=y)


@case("x: normal conditional of 5 elements jointly")
def running_sums(y):
    x = pm.Normal("x", 0, 1, shape=5)
    pm.LogNormal("y", pm.math.concatenate([x[:1], pm.math.diff(x)]) + x.cumsum() / 4, 1, observed=y)


@case(
    "level: normal conditional of 5",
    "noise: normal conditional of 5",
    "v: inverse gamma",
    blocks=[],
)
@case("level, rho: normal conditional of 6")
def series(y):
    first, v = pm.Normal.dist(0, 1), pm.InverseGamma("v", 5, 2)
    level = pm.GaussianRandomWalk("level", 0.2, v**0.5, init_dist=first, shape=5)
    noise = pm.AR("noise", pm.Normal("rho", 0.3, 0.2, shape=1), sigma=1, init_dist=first, shape=5)
    pm.Normal("y", level + noise, 2, observed=y)


@case("x: truncated normal conditional, in 2 passes", "u: truncated normal")
def bounded(y):
    x, u = pm.TruncatedNormal("x", 0.5, 1, lower=0, upper=3, shape=4), pm.Uniform("u", -1, 2)
    pm.Normal("y", x[1:] - x[:-1] + u, 1, observed=y)


@case("rate: gamma conditional", "b: gamma conditional", "a: slice")
@case("a: slice, with rate integrated out", "b: slice, with rate", collapse="rate")
def pumps(y):
    rate = pm.Gamma("rate", 1 + pm.Exponential("a", 1), pm.Gamma("b", 6, 3), shape=3)
    pm.Poisson("y", rate[GROUP] * TIME, observed=y)


@case("early: gamma", "late: gamma", "switch: enumeration of 5")
@case("switch: enumeration of 5 values, with early integrated", collapse="early")
def change_point(y):
    switch, early, late = (
        pm.DiscreteUniform("switch", 0, 4),
        pm.Gamma("early", 6, 2),
        pm.Gamma("late", 2, 2),
    )
    pm.Poisson("y", pm.math.where(np.arange(5) < switch, early, late), observed=y)


@case("first: exact draw over 20 values, by running sums", "second: exact draw over 20 values")
@case("first, second: exact draw", blocks=[["first", "second"]])
def two_change_points(y):
    first, t = pm.DiscreteUniform("first", 0, 19), np.arange(0, 20, 4)
    second = pm.DiscreteUniform("second", first, 19)
    pm.Normal("y", pm.Normal("mu", 0, 1, shape=3)[1 * (t >= first) + (t >= second)], 1, observed=y)


@case("share: beta", "p: beta", "z: enumeration of 2 values, all elements in one pass")
@case("z: enumeration of 2 values from running statistics", collapse=["share", "p"])
def occupancy(y):
    z = pm.Bernoulli("z", pm.Uniform("share"), shape=5)
    pm.Binomial("y", 3, z * pm.Beta("p", 2, 3), observed=y)


@case("z: enumeration of 2 values from running statistics", collapse="p")
def latent_classes(y):
    z = pm.Categorical("z", [0.3, 0.7], shape=4)
    pm.Bernoulli("y", pm.Beta("p", 0.8, 0.6, shape=(2, 3))[z], observed=y)


@case("w: dirichlet", "mu: normal conditional, all elements in one pass", "tau: gamma")
@case("z: enumeration of 3 values from running statistics", collapse=["w", "mu"])
@case("z: enumeration of 3 values from running statistics", collapse=["tau"])
def mixture(y):
    z = pm.Categorical("z", pm.Dirichlet("w", [1.0, 2, 0.7]), shape=5)
    mu, tau = pm.Normal("mu", [-1, 0, 2], 1.5), pm.Gamma("tau", 3, [1, 2, 3])
    pm.Normal("y", mu[z], tau=tau[z], observed=y)


@case("from running statistics, with v, mu integrated", "k: slice", collapse=["v", "mu"])
def normal_gamma(y):
    z, v = pm.Categorical("z", [0.4, 0.6], shape=5), pm.InverseGamma("v", 3, [1, 3])
    mu = pm.Normal("mu", [-1, 1], pm.math.sqrt(v / pm.Gamma("k", 4, 4)))
    pm.Normal("y", mu[z], pm.math.sqrt(v[z]), observed=y)


@case("T: Wishart", "mu: normal conditional of 4")
@case("from running statistics, with T, mu integrated", collapse=["T", "mu"])
@case("from running statistics, with T integrated", collapse="T")
@case("z: enumeration of 2 values, one element at a time, with mu", collapse="mu")
def normal_wishart(y):
    z, T = pm.Categorical("z", [0.4, 0.6], shape=4), pm.Wishart("T", 5, SPREAD / 5, shape=(2, 2, 2))
    mu = pm.MvNormal("mu", [[-1, 0], [1, 1]], tau=0.7 * T)
    pm.MvNormal("y", mu[z], tau=T[z], observed=y)


@case("T: Wishart", "B: normal conditional of 6")
def vector_regression(y):
    T, B = pm.Wishart("T", 6, SPREAD / 6), pm.MvNormal("B", [0, 1], SPREAD, shape=(3, 2))
    pm.MvNormal("y", X @ B, cov=pm.math.inv(T), observed=y)


@case("theta: dirichlet", "phi: dirichlet")
@case("z: enumeration of 2 values from running statistics", collapse=["theta", "phi"])
def topics(y):
    theta, phi = (
        pm.Dirichlet("theta", [0.5, 0.8], shape=(3, 2)),
        pm.Dirichlet("phi", [0.4, 0.5, 0.9], shape=(2, 3)),
    )
    pm.Categorical("y", phi[pm.Categorical("z", theta[GROUP])], observed=y)


@case("p: dirichlet", "c: slice")
@case("c: slice, with p integrated out", collapse="p")
def proportions(y):
    p = pm.Dirichlet("p", pm.Gamma("c", 5, 2) * np.ones(3), shape=(2, 3))
    pm.Categorical("y", p[[0, 1, 1, 0, 1, 1]], observed=y)


@case("P: dirichlet", "z: exact draw by the forward algorithm")
@case("z: enumeration of 2 values, in 2 passes", blocks=False)
@case("z: enumeration of 2 values, one element at a time", collapse="P")
def hidden_chain(y):
    z = pm.DiscreteMarkovChain("z", pm.Dirichlet("P", [[3.0, 1], [1, 2]]), shape=5)
    pm.Normal("y", 2.0 * z, 1, observed=y)


@case("Albert–Chib", "b: normal conditional of 3")
def probit(y):
    pm.Binomial(
        "y", [1, 1, 3, 2, 1], pm.math.invprobit(X @ pm.Normal("b", 0.3, 1, shape=3)), observed=y
    )


@case("Pólya–Gamma", "b, a: normal conditional of 6")
def logit(y):
    b, a = pm.Normal("b", 0.3, 1.5, shape=3), pm.Normal("a", 0, 1, shape=3)
    pm.Binomial("y", [1, 1, 6, 2, 1], logit_p=X @ b + a[GROUP], observed=y)


@case("n: slice, all elements in one pass", "rate: gamma", "p: beta")
def unseen_counts(y):
    n = pm.Poisson("n", pm.Gamma("rate", 12, 2), shape=3)
    pm.Binomial("y", n[GROUP], pm.Beta("p", 3, 5), observed=y)


@case("n: slice, one element at a time", "p: dirichlet")
def counts_with_a_total(y):
    n = pm.Multinomial("n", 9, pm.Dirichlet("p", [2.0, 3, 4]))
    pm.Normal("y", n, 2, observed=y)


@case("s: slice, all elements in one pass", "u: slice")
def scales(y):
    pm.Normal(
        "y",
        1,
        pm.HalfNormal("s", 1, shape=2)[[0, 1, 1, 0, 1, 1]] * pm.Uniform("u", 0, 3),
        observed=y,
    )


# These look conjugate, and are not.


@case("x: slice")
def curved_mean(y):
    x = pm.Normal("x", 0, 1)
    pm.Normal("y", x + 0.4 * x * x * TIME, 2, observed=y)


@case("x: slice", "tau: slice")
def truncated_child(y):
    pm.TruncatedNormal(
        "y", pm.Normal("x", 0, 1), tau=pm.Gamma("tau", 3, 2), lower=0, shape=3, observed=y
    )


@case("x: slice", "g: slice")
def mean_and_scale(y):
    x, g = pm.Normal("x", 0, 1), pm.Gamma("g", 3, 2)
    pm.Normal("y", x + g, pm.math.exp(x / 2), tau=None, shape=3, observed=y)
    pm.Normal("other", g, tau=g)


@case("rate: slice", "p: slice", "top: slice", "k: slice")
def shifted_parameters(y):
    pm.Poisson("y", pm.Gamma("rate", 2, 1) + 1, shape=3, observed=y)
    pm.Bernoulli("coin", 0.5 * pm.Beta("p", 2, 2))
    pm.Uniform("below", 0, pm.InverseGamma("top", 4, 3))
    pm.Gamma("wait", 1 + pm.Gamma("k", 2, 1), 1)
