import numpy as np
import pytest

import mixwell as pm
from mixwell.results.checks import find_problems
from mixwell.results.labels import label_switching
from mixwell.results.trace import group


def mixture_draws(k, within_chains, seed=0):
    """Draws with their components in one order, and the same with the order changing."""
    rng = np.random.default_rng(seed)

    def about(centre, sd):
        return centre + sd * rng.normal(size=(4, 500, *np.shape(centre)))

    truth = np.arange(40) % k
    steady = {
        "mu": about(5.0 * np.arange(k)[:, None] + np.arange(k), 0.3),
        "P": about(rng.random((k, k)), 0.01),
        "unrelated": about(np.arange(k), 0.1),
        "z": np.where(rng.random((4, 500, 40)) < 0.9, truth, (truth + 1) % k),
    }
    mixed = {name: x.copy() for name, x in steady.items()}
    for c, part in np.ndindex(4, 2):
        order = np.roll(np.arange(k), c + part * within_chains)
        at = c, slice(250 * part, 250 * part + 250)
        mixed["mu"][at] = steady["mu"][at][:, order]
        mixed["P"][at] = steady["P"][at][:, order][:, :, order]
        mixed["z"][at] = order.argsort()[steady["z"][at]]
    return steady, mixed


def trace_of(draws):
    return pm.Trace(children={"posterior": pm.Trace(group(draws, {}, {}))})


def problems(draws, statistics=None):
    columns = [x.reshape(4, 500, -1) for x in draws.values()]
    firsts = np.cumsum([0] + [x.shape[2] for x in columns])
    variables = {
        n: (at, x.shape[2:], n == "z") for (n, x), at in zip(draws.items(), firsts, strict=False)
    }
    return find_problems(np.concatenate(columns, 2), statistics or {}, str, (), variables)


@pytest.mark.parametrize("by", [None, "z", "mu"])
@pytest.mark.parametrize(("k", "within_chains"), [(2, False), (3, True), (6, True)])
def test_relabel_finds_the_orders_and_the_axes(k, within_chains, by):
    steady, mixed = mixture_draws(k, within_chains)
    trace = trace_of(mixed)
    aligned = pm.relabel(trace, by)
    for name in steady:
        np.testing.assert_array_equal(aligned.posterior[name], steady[name])
        np.testing.assert_array_equal(trace.posterior[name], mixed[name])
    np.testing.assert_array_equal(pm.coclustering(trace), pm.coclustering(aligned))


def test_relabel_takes_the_axes_that_it_is_given():
    steady, mixed = mixture_draws(3, True)
    aligned = pm.relabel(trace_of(mixed), "z", {"mu": 0}).posterior
    assert (aligned["mu"] == steady["mu"]).all() and (aligned["P"] == mixed["P"]).all()
    with pytest.raises(ValueError, match="Did you mean 'mu'"):
        pm.relabel(trace_of(mixed), "muu")
    with pytest.raises(ValueError, match="no labels"):
        pm.coclustering(trace_of(mixed), "mu")


def test_the_checks_tell_label_switching_from_other_modes():
    steady, mixed = mixture_draws(3, False)
    assert problems(steady) == [] and label_switching(steady) is None
    (only,) = problems(mixed)
    assert only.startswith("Label switching") and "unrelated" not in only

    lp = np.random.default_rng(1).normal(size=(4, 500)) + np.array([0, 0, 0, -8])[:, None]
    assert problems(mixed, {"lp": lp})[0].startswith("The chains disagree")
    mixed["mu"][0, :, 0] += 2
    assert problems(mixed)[0].startswith("The chains disagree") and label_switching(mixed) is None
