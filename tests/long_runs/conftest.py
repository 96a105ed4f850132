import signal
import threading

import numpy as np
import pytest

import mixwell as pm


@pytest.fixture
def line():
    """Builds a regression, with a count beside it if asked."""

    def build(data_seed=0, prior_sd=10.0, discrete=False):
        rng = np.random.default_rng(data_seed)
        x = rng.normal(size=100)
        with pm.Model(coords={"term": ["intercept", "slope"]}) as model:
            b, s = pm.Normal("b", 0, prior_sd, dims="term"), pm.HalfNormal("s", 5)
            pm.Deterministic("positive", b[0] > 1)
            pm.Normal("y", b[0] + b[1] * x, s, observed=1 + 2 * x + rng.normal(size=100))
            if discrete:
                pm.Poisson("k", 5 * s)
        return model

    return build


@pytest.fixture
def assert_same_draws():
    def check(trace, expected):
        for title in ("posterior", "sample_stats"):
            assert set(trace[title]) == set(expected[title])
            for name, array in expected[title].items():
                np.testing.assert_array_equal(trace[title][name].values, array.values, strict=True)

    return check


@pytest.fixture
def press_ctrl_c():
    """A process that was started in the background ignores the signal, so the handler is set here."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, before)
