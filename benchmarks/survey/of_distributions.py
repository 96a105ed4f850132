"""Densities, tails, quantiles and draws of the families, and the functions of `pm.math`."""

import numpy as np
from jobs import Job

# A family, its parameters, and the same distribution in SciPy and in NumPy.
FAMILIES = [
    ("Normal", (1, 2), ("norm", 1, 2), ("normal", 1, 2)),
    ("LogNormal", (0, 0.5), ("lognorm", 0.5), ("lognormal", 0, 0.5)),
    ("StudentT", (4,), ("t", 4), ("standard_t", 4)),
    ("Cauchy", (0, 1), ("cauchy",), ("standard_cauchy",)),
    ("Logistic", (1, 2), ("logistic", 1, 2), ("logistic", 1, 2)),
    ("Gamma", (2.5, 1), ("gamma", 2.5), ("gamma", 2.5)),
    ("Weibull", (1.5, 1), ("weibull_min", 1.5), ("weibull", 1.5)),
    ("Wald", (2, 1), ("invgauss", 2), ("wald", 2, 1)),
    ("Beta", (2.5, 6), ("beta", 2.5, 6), ("beta", 2.5, 6)),
    ("Binomial", (40, 0.3), ("binom", 40, 0.3), ("binomial", 40, 0.3)),
    ("Poisson", (7.5,), ("poisson", 7.5), ("poisson", 7.5)),
    ("NegativeBinomial", (9, 3), ("nbinom", 3, 0.25), ("negative_binomial", 3, 0.25)),
]


def pair(name, sizes, unit, inputs, ours, peer, theirs):
    """`ours(pm, *inputs(size))` beside `theirs(scipy, *inputs(size))`."""
    job = Job(name, "Python", sizes, unit)

    @job.by("mixwell")
    def _(size):
        import mixwell as pm

        given = inputs(size)
        return lambda: ours(pm, *given)

    @job.by(peer)
    def _(size):
        import scipy.linalg
        import scipy.signal
        import scipy.stats

        given = inputs(size)
        return lambda: theirs(scipy, *given)


def numpy_draws(size):
    rng = np.random.default_rng(0)
    return [getattr(rng, name)(*args, size=size) for *_, (name, *args) in FAMILIES]


def of_each_family(name, largest, inputs, *scipy_names):
    def ours(pm, *values):
        for (family, parameters, *_), x in zip(FAMILIES, values, strict=True):
            getattr(pm, name)(getattr(pm, family).dist(*parameters), x).eval()

    def theirs(scipy, *values):
        for (_, _, (family, *parameters), _), x in zip(FAMILIES, values, strict=True):
            methods = (getattr(getattr(scipy.stats, family), n, None) for n in scipy_names)
            next(filter(None, methods))(x, *parameters)

    sizes = (100, largest // 10, largest)
    pair(f"{name}, 12 families", sizes, "values", inputs, ours, "SciPy", theirs)


def levels(size):
    return [np.random.default_rng(0).random(size)] * len(FAMILIES)


of_each_family("logp", 2_000_000, numpy_draws, "logpdf", "logpmf")
of_each_family("logcdf", 500_000, numpy_draws, "logcdf")
of_each_family("icdf", 20_000, levels, "ppf")
pair(
    "draw, 12 families",
    (100, 200_000, 2_000_000),
    "draws",
    lambda size: [size],
    lambda pm, n: [pm.draw(getattr(pm, f).dist(*p), n, random_seed=0) for f, p, *_ in FAMILIES],
    "NumPy",
    lambda _, n: numpy_draws(n),
)


def system(order, columns=100):
    rng = np.random.default_rng(order)
    a = rng.normal(size=(order, order))
    return a @ a.T / order + np.eye(order), rng.normal(size=(order, columns))


pair(
    "logp and draw, MvNormal of 100",
    (10, 20_000, 200_000),
    "rows",
    lambda rows: (system(100)[0], np.random.default_rng(0).normal(size=(rows, 100))),
    lambda pm, cov, x: (
        pm.logp(pm.MvNormal.dist(cov=cov), x).eval(),
        pm.draw(pm.MvNormal.dist(cov=cov), len(x), random_seed=0),
    ),
    "SciPy",
    lambda scipy, cov, x: (
        scipy.stats.multivariate_normal(cov=cov).logpdf(x),
        np.random.default_rng(0).multivariate_normal(0 * cov[0], cov, len(x), method="cholesky"),
    ),
)


def algebra(m, a, b):
    factor = m.cholesky(a, lower=True)
    return [m.solve_triangular(factor, b, lower=True), m.solve(a, b), m.inv(a), m.det(a / 1.8)]


pair(
    "math: cholesky, solve_triangular, solve, inv, det",
    (10**3, 700**3, 1500**3),
    "elements times rows",
    lambda cube: system(round(cube ** (1 / 3))),
    lambda pm, a, b: [x.eval() for x in algebra(pm.math, a, b)],
    "SciPy",
    lambda scipy, a, b: algebra(scipy.linalg, a, b),
)


def in_python(step, carry, xs):
    return np.array([carry := step(carry, x) for x in xs.tolist()])


pair(
    "scan, evaluated",
    (100, 300_000, 3_000_000),
    "steps",
    lambda steps: [lambda c, x: x + 0.9 * c / (1 + c * c), np.random.default_rng(0).random(steps)],
    lambda pm, step, xs: pm.scan(step, 0.0, xs).eval(),
    "a Python loop",
    lambda _, step, xs: in_python(step, 0.0, xs),
)
