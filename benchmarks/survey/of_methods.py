"""Plain functions, direct Monte Carlo, tempering, evidence and model choice."""

import numpy as np
from jobs import Job
from scipy import optimize, special, stats

QUIET = {"random_seed": 1, "progressbar": False}


def least_ess(draws):
    """Of draws shaped (chain, draw, coordinate)."""
    from arviz_stats.base import array_stats

    return array_stats.ess(np.asarray(draws), chain_axis=0, draw_axis=1).min()


def job(name, sizes, unit, interface="plain function", **engines):
    declared = Job(name, interface, sizes, unit)
    for engine, prepare in engines.items():
        declared.by(engine)(prepare)


def ours(prepare):
    """For an engine that takes the module first."""

    def prepared(size):
        import mixwell

        return prepare(mixwell, size)

    return prepared


# Plain functions: a Poisson regression on six correlated columns.


def poisson(rows):
    rng = np.random.default_rng(1)
    X = 0.3 * (rng.normal(size=(rows, 6)) + rng.normal(size=(rows, 1)))
    totals = rng.poisson(np.exp(X @ rng.normal(size=6))) @ X

    def logp(b):
        return totals @ b - np.exp(X @ b).sum() - b @ b / 50

    def both(b):
        rates = np.exp(X @ b)
        return totals @ b - rates.sum() - b @ b / 50, totals - rates @ X - b / 25

    return logp, both


def jitted(rows):
    import numba

    logp = numba.njit(poisson(rows)[0])
    logp(np.zeros(6))
    return logp


def by_emcee(logp):
    import emcee

    mode = optimize.minimize(lambda b: -logp(b), np.zeros(6))
    start = np.random.default_rng(1).multivariate_normal(mode.x, mode.hess_inv, 24)
    sampler = emcee.EnsembleSampler(24, 6, logp)
    return lambda: sampler.run_mcmc(start, 1000), lambda _: least_ess(sampler.chain)


def by_nutpie(rows):
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    both = poisson(rows)[1]
    model = from_pyfunc(
        6, lambda: both, lambda *_: lambda b: {"x": b}, [np.dtype(float)], [(6,)], ["x"]
    )
    return lambda: nutpie.sample(model, chains=4, seed=1, progress_bar=False), ess_of_x


def ess_of_x(trace):
    return least_ess(trace.posterior["x"])


def by_density(pm, logp, **options):
    return lambda: pm.sample_density(logp, np.zeros(6), **QUIET, **options), ess_of_x


def by_black_box(pm, rows):
    with pm.Model() as model:
        pm.Potential("y", pm.black_box(poisson(rows)[0], pm.Flat("x", shape=6)))
    return lambda: pm.sample(model=model, **QUIET), ess_of_x


ROWS = (100, 2000, 10_000)
job(
    "sample_density", ROWS, "rows",
    mixwell=ours(lambda pm, n: by_density(pm, poisson(n)[0])),
    emcee=lambda n: by_emcee(poisson(n)[0]),
)  # fmt: skip
job(
    "sample_density, with a gradient", ROWS, "rows",
    mixwell=ours(lambda pm, n: by_density(pm, poisson(n)[1], grad=True)),
    nutpie=by_nutpie,
)  # fmt: skip
job(
    "sample_density, jitted", ROWS, "rows",
    mixwell=ours(lambda pm, n: by_density(pm, jitted(n))),
    emcee=lambda n: by_emcee(jitted(n)),
)  # fmt: skip
job(
    "black_box", ROWS, "rows", "Python",
    mixwell=ours(by_black_box),
    emcee=lambda n: by_emcee(poisson(n)[0]),
)  # fmt: skip


# Direct Monte Carlo: the logistic distribution, from Student t proposals.


class Logistic:
    @staticmethod
    def logpdf(x):
        return -np.abs(x) - 2 * np.log1p(np.exp(-np.abs(x)))

    cdf, ppf = special.expit, special.logit


WIDE, DRAWS = stats.t(4, 0, 2), (1000, 1_000_000, 5_000_000)


def by_unuran(kind, **options):
    from scipy.stats import sampling

    return lambda n: lambda: getattr(sampling, kind)(Logistic, **options).rvs(n)


def by_inversion(**given):
    return ours(lambda pm, n: lambda: pm.inverse_transform(n, **given))


def rejection_by_hand(n):
    x = WIDE.rvs(int(1.45 * n))
    return x[np.log(1.4 * stats.uniform.rvs(size=len(x))) < Logistic.logpdf(x) - WIDE.logpdf(x)][:n]


def importance_by_hand(n):
    from arviz_stats.base import array_stats

    x = WIDE.rvs(n)
    logs = Logistic.logpdf(x) - WIDE.logpdf(x)
    return special.softmax(logs) @ np.square(x), array_stats.psislw(-logs)


def series(n):
    from scipy.signal import lfilter

    return lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=(4, n // 4)))


def expectation_by_arviz(n):
    from arviz_stats.base import array_stats

    draws = series(n)
    return lambda: ((values := np.square(draws)).mean(), array_stats.mcse(values))


job(
    "inverse_transform, of a density", DRAWS, "draws",
    mixwell=by_inversion(density=Logistic.logpdf),
    SciPy=by_unuran("NumericalInversePolynomial"),
)  # fmt: skip
job(
    "inverse_transform, of a CDF", DRAWS, "draws",
    mixwell=by_inversion(cdf=Logistic.cdf),
    SciPy=by_unuran("NumericalInverseHermite", order=1, u_resolution=1e-7),
)  # fmt: skip
job(
    "inverse_transform, of quantiles", DRAWS, "draws",
    mixwell=by_inversion(ppf=Logistic.ppf),
    NumPy=lambda n: lambda: Logistic.ppf(np.random.default_rng().random(n)),
)  # fmt: skip
job(
    "rejection_sample", DRAWS, "draws",
    mixwell=ours(lambda pm, n: lambda: pm.rejection_sample(Logistic.logpdf, WIDE, n, **QUIET)),
    SciPy=lambda n: lambda: rejection_by_hand(n),
)  # fmt: skip
job(
    "importance_sample", DRAWS, "draws",
    mixwell=ours(lambda pm, n: lambda: pm.importance_sample(Logistic.logpdf, WIDE, n).expectation(np.square)),
    SciPy=lambda n: lambda: importance_by_hand(n),
)  # fmt: skip
job(
    "expectation", DRAWS, "draws",
    mixwell=ours(lambda pm, n: lambda draws=series(n): pm.expectation(np.square, draws)),  # noqa: B008
    ArviZ=expectation_by_arviz,
)  # fmt: skip


# Finite chains and optimisation.


def transitions(entries):
    states = round(entries**0.5)
    return np.random.default_rng(1).dirichlet(np.full(states, 0.3), states)


def chain_by_mixwell(pm, entries):
    T = transitions(entries)
    return lambda: (
        (c := pm.MarkovChain(T)).stationary,
        c.spectral_gap,
        c.mixing_time(),
        c.simulate(10_000),
    )


def chain_by_numpy(entries):
    T, rng = transitions(entries), np.random.default_rng(1)

    def analyse():
        law = np.linalg.solve(T.T - np.eye(len(T)) + 1, np.ones(len(T)))
        power, path, sums = T, [0], T.cumsum(1)
        while np.abs(power - law).sum(1).max() > 0.5:
            power = power @ T
        for level in rng.random(10_000):
            path.append(sums[path[-1]].searchsorted(level))
        return np.linalg.eigvals(T)

    return analyse


def griewank(x):
    return x @ x / 4000 - np.cos(x / np.sqrt(np.arange(1, len(x) + 1))).prod()


def waves(rows):
    """A sinusoid of unknown frequency, whose posterior has many modes."""
    rng = np.random.default_rng(1)
    t = rng.uniform(0, 10, rows)
    return t, np.sin(2 * t) + rng.normal(size=rows)


def modes_by_mixwell(pm, rows):
    t, y = waves(rows)
    with pm.Model() as model:
        height, frequency = pm.Normal("x", 0, 3, shape=2)
        pm.Normal("y", height * pm.math.sin(frequency * t), 1, observed=y)
    return lambda: pm.find_modes(model=model, **QUIET)


def modes_by_scipy(rows):
    t, y = waves(rows)

    def loss(x):
        misses = x[0] * (wave := np.sin(x[1] * t)) - y
        slopes = [misses @ wave, x[0] * misses @ (t * np.cos(x[1] * t))]
        return misses @ misses / 2 + x @ x / 18, slopes + x / 9

    starts = np.random.default_rng(1).normal(0, 3, (50, 2))
    return lambda: [optimize.minimize(loss, x, jac=True, method="L-BFGS-B") for x in starts]


job(
    "MarkovChain",
    (400, 250_000, 1_000_000),
    "entries",
    mixwell=ours(chain_by_mixwell),
    NumPy=chain_by_numpy,
)
job(
    "anneal", (2, 10, 40), "dimensions",
    mixwell=ours(lambda pm, n: lambda: pm.anneal(griewank, np.full(n, 60.0), bounds=(-99, 80), **QUIET)),
    SciPy=lambda n: lambda: optimize.dual_annealing(griewank, [(-99, 80)] * n, rng=1),
)  # fmt: skip
job(
    "find_modes",
    (50, 5000, 25_000),
    "rows",
    "Python",
    mixwell=ours(modes_by_mixwell),
    SciPy=modes_by_scipy,
)


# Tempering and evidence: a robust regression whose slope is known only up to its sign.


def unsigned(rows):
    rng = np.random.default_rng(1)
    x = rng.normal(size=rows)
    return x, 1 + 2 * x + rng.standard_t(4, rows)


def two_signs(pm, rows):
    x, y = unsigned(rows)
    with pm.Model() as model:
        b = pm.Normal("x", 0.5, 3, shape=3)
        pm.StudentT("y", nu=4, mu=b[0] + b[1] ** 2 * x, sigma=pm.math.exp(b[2] / 3), observed=y)
    return model


def tempered(call):
    return ours(lambda pm, n: (lambda: call(pm, model=two_signs(pm, n), **QUIET), ess_of_x))


def smc_by_pymc(rows):
    import pymc as pm

    options = {"chains": 4, "cores": 2, "compute_convergence_checks": False, **QUIET}
    return lambda: pm.sample_smc(1000, model=two_signs(pm, rows), **options), ess_of_x


def evidence_by_dynesty(rows):
    import dynesty

    x, y = unsigned(rows)

    def loglike(b):
        z = (y - b[0] - b[1] ** 2 * x) * np.exp(-b[2] / 3)
        return -2.5 * np.log1p(z * z / 4).sum() - rows * b[2] / 3

    sampler = dynesty.NestedSampler(loglike, lambda u: 0.5 + 3 * special.ndtri(u), 3)
    return lambda: sampler.run_nested(print_progress=False)


def evidence_by(method):
    def prepare(pm, rows):
        model, trace = two_signs(pm, rows), None
        if method in ("bridge", "chib", "harmonic"):
            trace = pm.sample(step=pm.ParallelTempering(), model=model, **QUIET)
        return lambda: pm.evidence(trace, method=method, model=model, **QUIET)

    return ours(prepare)


FEW = (20, 200, 1000)
by_ladder = tempered(lambda pm, **options: pm.sample(step=pm.ParallelTempering(), **options))
job("ParallelTempering", FEW, "rows", "Python", mixwell=by_ladder)
job(
    "sample_smc",
    FEW,
    "rows",
    "Python",
    mixwell=tempered(lambda pm, **o: pm.sample_smc(**o)),
    PyMC=smc_by_pymc,
)
job("sample_ais", FEW, "rows", "Python", mixwell=tempered(lambda pm, **o: pm.sample_ais(**o)))
job("evidence", FEW, "rows", "Python", mixwell=evidence_by("auto"), dynesty=evidence_by_dynesty)
for method in ("smc", "ais", "stepping_stone", "bridge", "chib", "harmonic"):
    job(f"evidence, {method}", FEW, "rows", "Python", mixwell=evidence_by(method))


def evidence_of_bugs(pm, groups):
    text = """model { for (j in 1:J) { y[j] ~ dbin(ilogit(b[j]), 20); b[j] ~ dnorm(mu, pow(s, -2)) }
        mu ~ dnorm(0, 0.1); s ~ dunif(0, 5) }"""
    rng = np.random.default_rng(1)
    data = {"J": groups, "y": rng.binomial(20, rng.beta(4, 8, groups))}
    return lambda: pm.evidence(pm.from_bugs(text, data), **QUIET)


def evidence_of_function(pm, rows):
    wide = stats.multivariate_normal(np.zeros(6), 25)
    return lambda: pm.evidence(target=poisson(rows)[0], reference=wide, **QUIET)


job("evidence", (10, 100, 400), "groups", "BUGS", mixwell=ours(evidence_of_bugs))
job("evidence", (100, 500, 2000), "rows", mixwell=ours(evidence_of_function))


# Model choice, which no peer has.


def polynomials(pm, rows):
    (x, y), models = unsigned(rows), {}
    for terms in (2, 3, 4):
        with pm.Model() as models[terms]:
            mean = np.vander(x, terms) @ pm.Normal("b", 0, 2, shape=terms)
            pm.StudentT("y", nu=4, mu=mean, sigma=pm.HalfNormal("s", 2), observed=y)
    return models


def choice(name, call):
    def prepare(pm, rows):
        models = polynomials(pm, rows)
        return lambda: call(pm, models)

    job(name, (20, 500, 5000), "rows", "Python", mixwell=ours(prepare))


choice("sample_rj", lambda pm, models: pm.sample_rj(models, **QUIET))
choice("model_probabilities", lambda pm, models: pm.model_probabilities(models, **QUIET))
choice("bayes_factor", lambda pm, models: pm.bayes_factor(models[2], models[3], **QUIET))


def births(pm, rows):
    y = np.random.default_rng(1).normal(np.arange(rows) > rows / 3, 2)

    def loglike(position, rise):
        misses = y - np.append(0, rise.cumsum())[position.searchsorted(np.arange(rows))]
        return -misses @ misses / 8

    parts = {"position": pm.Uniform.dist(0, rows), "rise": pm.Normal.dist(0, 1)}
    return lambda: pm.sample_birth_death(loglike, parts, pm.Poisson.dist(1), 250, tune=100, **QUIET)


def selection(rows, expected):
    def prepare(pm, columns):
        rng = np.random.default_rng(1)
        X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
        y, prior = X[:, :3].sum(1) + rng.normal(size=rows), min(expected / columns, 0.5)
        return lambda: pm.select_variables(X, y, prior_inclusion=prior, **QUIET)

    return ours(prepare)


job("sample_birth_death", (30, 1000, 5000), "rows", mixwell=ours(births))
job(
    "select_variables, 1,000 rows",
    (15, 50, 200),
    "columns",
    "Python",
    mixwell=selection(1000, 1000),
)
job("select_variables, 100 rows", (30, 1000, 4000), "columns", "Python", mixwell=selection(100, 5))


def plot_of(name, make):
    def prepare(pm, size):
        import matplotlib.pyplot as plt

        result = make(pm, size)
        return lambda: (getattr(pm, name)(result), plt.gcf().canvas.draw(), plt.close())

    return ours(prepare)


for name, sizes, unit, make in [
    ("rejection", DRAWS, "draws", lambda pm, n: pm.rejection_sample(Logistic.logpdf, WIDE, n)),
    ("importance", DRAWS, "draws", lambda pm, n: pm.importance_sample(Logistic.logpdf, WIDE, n)),
    ("anneal", (1000, 10_000, 50_000), "steps", lambda pm, n: pm.anneal(griewank, [9, 9], steps=n)),
    (
        "markov_chain",
        (400, 250_000, 1_000_000),
        "entries",
        lambda pm, n: pm.MarkovChain(transitions(n)),
    ),
    (
        "ladder",
        (2, 8, 32),
        "chains",
        lambda pm, n: pm.sample_smc(50, chains=n, model=two_signs(pm, 20)),
    ),
]:
    job(f"plot_{name}", sizes, unit, "Python", mixwell=plot_of(f"plot_{name}", make))
