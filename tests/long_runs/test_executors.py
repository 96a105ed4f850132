import os
import pickle
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from distributed import Client

import mixwell as pm
from mixwell.api import many
from mixwell.sampling import remote
from mixwell.sampling.fingerprint import fingerprint
from mixwell.sampling.transport import pack

UNCHECKED = {"random_seed": 1, "compute_convergence_checks": False}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client


def test_a_deep_model_arrives_whole():
    with pm.Model() as model:
        a, x = pm.Uniform("a", -1, 1), pm.Data("x", 1.0)
        for _ in range(3000):
            x = a * x + 1
        cuts = pm.Normal("cuts", shape=2, transform=pm.distributions.transforms.ordered)
        path = pm.scan(lambda carry, u: a * carry + u, 0.0, pm.Data("u", [1.0, 2.0]))
        pm.Normal("y", x + path + cuts, observed=[1.0, 2.0])
    joint = model.freeze()
    copy, joint_copy = (pickle.loads(pack(item)) for item in (model, joint))
    assert fingerprint(copy.freeze()) == fingerprint(joint_copy) == fingerprint(joint)
    assert joint_copy.unknowns[1].transform is pm.distributions.transforms.ordered


def test_chains_on_dask_are_the_local_ones(client, line, assert_same_draws):
    with line(discrete=True) as model:
        pm.Normal("effect", model["b"][0], model["s"], shape=3)
        step = pm.Metropolis("k", lambda rng, k: (k + rng.choice([-1, 1]), 0.0))
        for options in ({"step": step, "draws": 200}, {"until_ess": 1000}):
            trace = pm.sample(executor=client, **options, **UNCHECKED)
            assert_same_draws(trace, pm.sample(**options, **UNCHECKED))


def test_a_worker_is_killed_mid_run(client, tmp_path, monkeypatch, assert_same_draws):
    monkeypatch.setattr(remote, "TASK_SECONDS", 0.02)
    here, calls, died = os.getpid(), [0], tmp_path / "died"

    def proposal(rng, x):
        calls[0] += 1
        if calls[0] == 3000 and os.getpid() != here and not died.exists():
            died.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return x + rng.normal(), 0.0

    with pm.Model():
        options = {"step": pm.Metropolis(pm.Normal("x"), proposal), **UNCHECKED}
        trace = pm.sample(2000, executor=client, checkpoint=tmp_path / "run", **options)
        assert died.exists()
        assert_same_draws(trace, pm.sample(2000, **options))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", ["threads", "fork"])
def test_chains_on_a_pool_are_the_local_ones(kind, line, assert_same_draws):
    whole = pm.sample(model=line(), **UNCHECKED)
    pool = ThreadPoolExecutor(3) if kind == "threads" else ProcessPoolExecutor(2, get_context(kind))
    with pool:
        assert_same_draws(pm.sample(model=line(), executor=pool, **UNCHECKED), whole)


def test_an_error_on_a_worker_is_raised_here(client):
    with pm.Model(), pytest.raises(ZeroDivisionError):
        pm.sample(step=pm.Metropolis(pm.Normal("x"), lambda rng, x: 1 / 0), executor=client)


def counts(y):
    pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=y)


@pytest.mark.parametrize("where", ["threads", "processes", "dask"])
def test_many_fits_are_right_and_a_bad_one_fails_alone(where, request, monkeypatch):
    monkeypatch.setattr(many, "_BATCH", 2)
    datasets = [[1, 2], [7, 9, 8], [1, -1], [0], [7, 9, 8]]
    options = {"cores": 2, **UNCHECKED}
    with pytest.warns(UserWarning, match="1 of 5 fits failed.*: 2\\."):
        serial = pm.sample_many(counts, datasets, **options | {"cores": 1})
        monkeypatch.setattr(many, "_WORTH_PROCESSES", 0 if where == "processes" else 99)
        executor = request.getfixturevalue("client") if where == "dask" else None
        traces = pm.sample_many(counts, datasets, executor=executor, **options)
    assert isinstance(traces[2], pm.ModelError)
    assert not np.array_equal(traces[1]["rate"], traces[4]["rate"])
    for i in (0, 1, 3, 4):
        exact = (2 + sum(datasets[i])) / (1 + len(datasets[i]))
        assert abs(traces[i]["rate"].mean() - exact) < 5 * pm.mcse(traces[i])["rate"]
        np.testing.assert_array_equal(traces[i]["rate"], serial[i]["rate"])


def test_a_dictionary_gives_a_dictionary_and_one_warning():
    with pytest.warns(pm.ConvergenceWarning, match="2 of 2 fits have problems") as caught:
        traces = pm.sample_many(counts, {"north": [1], "south": [2]}, 20, random_seed=1)
    assert list(traces) == ["north", "south"] and len(caught) == 1
    assert pm.sample_many(counts, []) == []


def test_a_fault_in_every_fit_is_raised():
    with pytest.raises(pm.ModelError, match="must return its"):
        pm.sample_many(lambda data: None, [1, 2])
    with pytest.raises(TypeError, match="Did you mean 'chains'"):
        pm.sample_many(counts, [[1]], chain=2)


def test_ctrl_c_returns_the_fits_so_far(press_ctrl_c):
    released = threading.Event()

    def build(y):
        if y == [3]:
            press_ctrl_c()
            released.wait(30)
        counts(y)

    with pytest.warns(UserWarning, match="interrupted"):
        traces = pm.sample_many(build, [[1], [2], [3], [4]], cores=1, **UNCHECKED)
    released.set()
    assert [isinstance(trace, pm.Trace) for trace in traces] == [True, True, False, False]


def test_a_function_that_cannot_be_pickled_stays_on_threads(monkeypatch):
    monkeypatch.setattr(many, "_WORTH_PROCESSES", 0)
    lock = threading.Lock()

    def build(y):
        with lock:
            counts(y)

    traces = pm.sample_many(build, [[1], [2], [3]], cores=2, **UNCHECKED)
    assert all(isinstance(trace, pm.Trace) for trace in traces)


def test_a_trace_is_saved_beside_a_cluster(client, line, tmp_path):
    (trace := pm.sample(20, model=line(), **UNCHECKED)).save(tmp_path / "trace.nc")
    assert pm.load(tmp_path / "trace.nc").identical(trace)
