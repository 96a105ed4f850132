"""Every pair of a kind of model, a kernel, a way to run and a sequel, against exact answers."""

import itertools
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
import pytest
from long_runs.test_executors import client  # noqa: F401
from scipy import special, stats
from support import SIGMAS, assert_mean

import mixwell as pm
from mixwell.model.building import built

Y = np.array([0.9, 2.1, 1.4, -0.3, 1.7, 2.4])


class Kind(NamedTuple):
    """A model whose data `y` are normal, and its exact answers. The first mean is a scalar's."""

    declare: Callable | None
    means: dict
    log_evidence: float
    # The posterior predictive mean of the first datum.
    predicted: float | None

    def model(self):
        return self.declare and built(lambda _: self.declare(), None)


def normal_posterior(y, noise=0.0):
    """For m ~ N(0, 2) and y ~ N(m, 1 + noise): the log evidence, and the mean of m."""
    covariance = 4 + (1 + noise) * np.eye(len(y))
    weights = np.linalg.solve(covariance, y)
    return -0.5 * (y @ weights + np.linalg.slogdet(2 * np.pi * covariance)[1]), 4 * weights.sum()


def averaged(log_priors, cases):
    """Over cases of (log evidence, means...): the log evidence, and the posterior means."""
    log_evidences, *means = np.array(cases, float).T
    logs = log_priors + log_evidences
    return special.logsumexp(logs), *[special.softmax(logs) @ mean for mean in means]


def continuous():
    pm.Normal("y", pm.Normal("m", 0, 2), 1, observed=Y)


def missing():
    pm.Normal("y", pm.Normal("m", 0, 2), 1, observed=np.append(Y, np.nan))


def hierarchy():
    effects = pm.Normal("effects", pm.Normal("m", 0, 2), pm.Gamma("tau", 4, 4), shape=len(Y))
    pm.Normal("y", effects, 1, observed=Y)


def labels():
    pm.Normal("y", pm.Normal("m", 0, 2) + pm.Bernoulli("z", 0.3, shape=len(Y)), 1, observed=Y)


def count():
    pm.Normal("y", pm.Normal("m", 0, 2) + 0.5 * pm.Poisson("k", 2), 1, observed=Y)


STAY = np.array([[0.8, 0.2], [0.3, 0.7]])


def hidden_chain():
    z = pm.DiscreteMarkovChain("z", P=STAY, init_dist=pm.Categorical.dist([0.5, 0.5]), shape=len(Y))
    pm.Normal("y", pm.Normal("m", 0, 2) + z, 1, observed=Y)


def bugs():
    text = """model {
      m ~ dnorm(0, 0.25)
      for (i in 1:6) { y[i] ~ dnorm(m, 1); replicate[i] ~ dnorm(m, 1) }
    }"""
    return pm.from_bugs(text, {"y": Y})


def black_box():
    pm.Normal("y", pm.black_box(lambda m: m + 0.0, pm.Normal("m", 0, 2)), 1, observed=Y)


def plain_function(x):
    return -0.5 * ((x / 2) ** 2 + ((Y - x) ** 2).sum() + 7 * np.log(2 * np.pi)) - np.log(2)


def two_modes():
    pm.Normal("y", abs(pm.Normal("m", 0.2, 10)), 1, observed=Y + 20)


def kinds_given(seen):
    """The kinds, with the answers that hold if only these positions of the data are seen."""
    y = Y[seen]
    log_z, m = normal_posterior(y)
    yield "continuous", Kind(continuous, {"m": m}, log_z, m)
    yield "missing values", Kind(missing, {"m": m, "y_unobserved": m}, log_z, m)
    yield "BUGS", Kind(bugs, {"m": m, "replicate": m}, log_z, m)
    yield "plain function", Kind(None, {"x": m}, log_z, None)
    yield "black box", Kind(black_box, {"m": m}, log_z, m)

    taus = np.linspace(0.02, 8, 200)
    cases = [(*normal_posterior(y, tau**2), tau) for tau in taus]
    cases = [(*case, (case[1] + Y[0] * case[2] ** 2) / (1 + case[2] ** 2)) for case in cases]
    log_priors = stats.gamma(4, scale=0.25).logpdf(taus) + np.log(taus[1] - taus[0])
    log_z, m, tau, first = averaged(log_priors, cases)
    yield "hierarchy", Kind(hierarchy, {"m": m, "tau": tau}, log_z, first)

    states = np.array([*itertools.product([0, 1], repeat=len(Y))])
    cases = [(*normal_posterior(y - z[seen]), *z) for z in states]
    paths = np.log(STAY[states[:, :-1], states[:, 1:]]).sum(1) + np.log(0.5)
    for name, build, log_priors in (
        ("summed-out labels", labels, stats.bernoulli(0.3).logpmf(states).sum(1)),
        ("hidden chain", hidden_chain, paths),
    ):
        log_z, m, *z = averaged(log_priors, cases)
        yield name, Kind(build, {"m": m, "z": z}, log_z, m + z[0])

    cases = [(*normal_posterior(y - 0.5 * k), k) for k in range(40)]
    log_z, m, k = averaged(stats.poisson(2).logpmf(range(40)), cases)
    yield "sampled count", Kind(count, {"m": m, "k": k}, log_z, m + 0.5 * k)

    grid = np.linspace(-30, 30, 6001)
    cases = np.c_[stats.norm.logpdf(y + 20, abs(grid)[:, None]).sum(1), grid, abs(grid)]
    log_z, m, size = averaged(stats.norm(0.2, 10).logpdf(grid) + np.log(0.01), cases)
    yield "two modes", Kind(two_modes, {"m": m}, log_z, size)


KINDS = dict(kinds_given(np.arange(len(Y))))
LESS_ONE = [dict(kinds_given(np.delete(range(len(Y)), i))) for i in range(len(Y))]

KERNELS = {
    "default": lambda _: None,
    "Gibbs": lambda _: pm.Gibbs(),
    "proposal": lambda name: pm.Metropolis(name, lambda rng, x: (x + rng.normal(), 0.0)),
    "Slice": lambda _: pm.Slice(),
    "tempering": lambda _: pm.ParallelTempering(),
}
WAYS = ["checkpoint", "until_ess", "max_seconds", "thin", "threads", "pool", "client", "many"]
SEQUELS = ["var_names", "prediction", "loo", "evidence"]
DRAWS = 1000


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield executor


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        yield executor


def fit(kind, draws=DRAWS, **options):
    options = {"random_seed": 1, "compute_convergence_checks": False} | options
    if kind.declare:
        return pm.sample(draws, model=kind.model(), **options)
    return pm.sample_density(plain_function, 0.5, draws, **options)


def run(kind, way, request, **options):
    if way == "checkpoint":
        options["checkpoint"] = request.getfixturevalue("tmp_path") / "run"
        with suppress(pm.SamplingError):
            fit(kind, max_seconds=0.05, **options)
    elif way == "many" and kind.declare:
        return pm.sample_many(lambda _: kind.declare(), [0], DRAWS, random_seed=1, **options)[0]
    elif way in ("threads", "pool", "client"):
        options["executor"] = request.getfixturevalue(way)
    elif way != "many":
        options[way] = {"until_ess": 1000, "max_seconds": 1000, "thin": 2}[way]
    return fit(kind, **options)


def assert_right(trace, kind):
    for name, mean in kind.means.items():
        assert_mean(trace.posterior[name], mean)


def assert_evidence(trace, kind):
    given = {"model": kind.model()} if kind.declare else {"target": plain_function}
    found = pm.evidence(trace, draws=300, random_seed=1, **given)
    assert abs(found.value - kind.log_evidence) < SIGMAS * found.error < 0.5


def assert_prediction(trace, kind):
    found = pm.sample_posterior_predictive(trace, kind.model(), random_seed=1)
    assert_mean(found.posterior_predictive["y"][:, :, 0], kind.predicted)


def reloaded(trace, directory):
    trace.save(directory / "trace.nc")
    loaded = pm.load(directory / "trace.nc")
    assert loaded.identical(trace)
    return loaded


def pairs():
    for (i, kind), (j, way) in itertools.product(enumerate(KINDS), enumerate(WAYS)):
        yield kind, list(KERNELS)[(i + j) % 5], way, SEQUELS[(i + j + j // 4) % 4]


def test_the_cases_hold_every_pair():
    lengths = map(len, (KINDS, KERNELS, WAYS, SEQUELS))
    columns = zip(zip(*pairs(), strict=True), lengths, strict=True)
    for (first, m), (second, n) in itertools.combinations(columns, 2):
        assert len(set(zip(first, second, strict=True))) == m * n


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name, kernel, way, sequel", list(pairs()))
def test_a_combination_is_right(name, kernel, way, sequel, request, tmp_path):
    kind, first = KINDS[name], next(iter(KINDS[name].means))
    options = {
        "step": KERNELS[kernel](first),
        "var_names": [first] if sequel == "var_names" else None,
    }
    options |= {"tune": 200} if kernel == "proposal" else {}
    if name == "two modes":
        options |= {"initvals": [{"m": -21}, {"m": 21}], "compute_convergence_checks": True}
        options |= {"max_draws": 3 * DRAWS} if way == "until_ess" else {}
    trace = reloaded(run(kind, way, request, **options), tmp_path)
    if name == "two modes" and kernel not in ("default", "tempering"):
        assert "The chains disagree" in trace.posterior.attrs["problems"]
        return
    if sequel == "var_names":
        assert list(trace.posterior) == [first]
        kind = kind._replace(means={first: kind.means[first]})
    assert_right(trace, kind)
    if sequel == "evidence":
        assert_evidence(trace, kind)
    elif sequel == "prediction" and kind.declare:
        assert_prediction(trace, kind)
    elif sequel == "loo" and kind.declare:
        exact = sum(kind.log_evidence - kinds[name].log_evidence for kinds in LESS_ONE)
        # Its Monte Carlo error is about 0.1 here, and its distance from the in-sample fit above 0.7.
        assert pm.loo(trace, model=kind.model()).elpd == pytest.approx(exact, abs=0.1 * SIGMAS)


def test_a_bugs_model_with_tempering_and_evidence():
    trace = fit(KINDS["BUGS"], step=pm.ParallelTempering())
    assert_right(trace, KINDS["BUGS"])
    assert_evidence(trace, KINDS["BUGS"])


def test_a_bugs_model_that_goes_on_to_tempering_keeps_its_ladder_and_predictions():
    text = "model { m ~ dnorm(0.2, 0.01); for (i in 1:6) { y[i] ~ dnorm(abs(m), 1) }; r ~ dnorm(m, 1) }"
    kind = KINDS["two modes"]._replace(declare=lambda: pm.from_bugs(text, {"y": Y + 20}))
    with pytest.warns(UserWarning, match="parallel tempering"):
        trace = fit(kind, initvals=[{"m": -21, "r": 0}, {"m": 21}])
    assert_mean(trace.posterior["r"], kind.means["m"])
    assert "log_evidence" in trace["ladder"].attrs
    assert_evidence(trace, kind)


def test_a_bugs_models_predictions_count_under_until_ess():
    text = "model { m ~ dnorm(0, 1); y ~ dnorm(m, 1); for (i in 1:200) { r[i] ~ dnorm(m, 1) } }"
    model = pm.from_bugs(text, {"y": 1})
    trace = pm.sample(step=pm.Gibbs(), until_ess=2000, model=model, random_seed=1)
    assert pm.summary(trace)[["ess_bulk", "ess_tail"]].min(axis=None) >= 2000


def test_missing_values_with_a_checkpoint(tmp_path):
    kind = KINDS["missing values"]
    fit(kind, 100, checkpoint=tmp_path)
    trace = fit(kind, checkpoint=tmp_path)
    assert trace.posterior.equals(fit(kind).posterior)
    assert pm.load(tmp_path).posterior.equals(trace.posterior)
    assert_right(trace, kind)


@pytest.mark.parametrize("name", ["summed-out labels", "sampled count"])
def test_discrete_variables_with_until_ess_on_dask(name, client):  # noqa: F811
    trace = fit(KINDS[name], None, until_ess=1000, executor=client)
    assert pm.summary(trace)["ess_bulk"].min() >= 1000
    assert trace.posterior.equals(fit(KINDS[name], None, until_ess=1000).posterior)
    assert_right(trace, KINDS[name])


def test_prediction_from_a_loaded_trace(tmp_path):
    kind = KINDS["hierarchy"]
    assert_prediction(reloaded(fit(kind, checkpoint=tmp_path / "run"), tmp_path), kind)
    assert_prediction(pm.load(tmp_path / "run"), kind)


def test_a_device_centres_a_hierarchy():
    kind = KINDS["hierarchy"]
    assert_right(fit(kind, device="jax"), kind)


def test_a_device_hands_two_modes_over_to_tempering():
    kind = KINDS["two modes"]
    with pytest.warns(UserWarning, match="parallel tempering"):
        assert_right(fit(kind, device="jax", initvals=[{"m": -21}, {"m": 21}]), kind)


@pytest.mark.parametrize(
    "name, options, reason",
    [
        *[
            (name, {"device": "jax"}, "is discrete")
            for name in ("summed-out labels", "hidden chain", "sampled count")
        ],
        *[
            ("continuous", {"device": "jax", "step": step("m")}, "no other `step`")
            for step in list(KERNELS.values())[1:]
        ],
        ("hierarchy", {"device": "jax", "step": pm.NUTS("m")}, "must move 'effects' too"),
        ("continuous", {"device": "jax", "executor": ThreadPoolExecutor}, "not both"),
        ("continuous", {"step": [pm.ParallelTempering(), pm.Slice("m")]}, "no other step"),
    ],
)
def test_a_refusal_gives_its_reason_before_any_work(name, options, reason, tmp_path):
    with pytest.raises(ValueError, match=reason):
        fit(KINDS[name], 10**9, checkpoint=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("sequel", [pm.sample_posterior_predictive, pm.loo, pm.evidence])
def test_a_sequel_names_the_unknown_that_was_not_recorded(sequel):
    trace = fit(KINDS["hierarchy"], 100, var_names=["m", "tau"])
    options = {"method": "bridge"} if sequel is pm.evidence else {}
    with pytest.raises(ValueError, match="'effects'"):
        sequel(trace, model=KINDS["hierarchy"].model(), **options)


def test_many_fits_refuse_one_checkpoint(tmp_path):
    with pytest.raises(TypeError, match="holds one fit"):
        pm.sample_many(lambda _: continuous(), [0, 1], checkpoint=tmp_path)
