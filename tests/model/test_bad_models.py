"""A bad model gets an error that names the variable and the cause."""

import numpy as np
import pytest

import mixwell as pm

mw = pm.math


def effects():
    return pm.Normal("a", shape=3)


BAD = {
    "silent broadcasting": (
        lambda: pm.Normal("y", effects(), 1, observed=np.zeros((3, 1))),
        r"'y'.*\(3, 1\).*\(3,\)",
    ),
    "declared shape": (
        lambda: pm.Normal("y", shape=3, observed=np.zeros(4)),
        r"'y'.*\(3,\).*\(4,\)",
    ),
    "parameters disagree": (
        lambda: pm.Normal("y", np.zeros(3), np.ones(4)),
        r"'y'.*mu \(3,\), sigma \(4,\)",
    ),
    "expression's shapes": (lambda: effects() + np.zeros(4), r"\(3,\).*\(4,\).*'a'"),
    "product's shapes": (lambda: np.zeros((5, 4)) @ effects(), r"\(5, 4\).*\(3,\).*'a'"),
    "index counted from 1": (
        lambda: effects()[np.array([1, 3])],
        r"3 at position 1 into 'a'.*from 0",
    ),
    "index of a missing category": (
        lambda: effects()[np.array([0, -1])],
        r"-1 at position 1 into 'a'.*missing",
    ),
    "index into an expression": (lambda: (2 * effects())[7], r"7 into an expression of 'a'"),
    "fractional index": (lambda: effects()[np.array([0.5])], r"'a'.*whole number"),
    "missing index": (lambda: effects()[np.array([0, np.nan])], r"nan at position 1 into 'a'"),
    "too many indices": (lambda: effects()[0, 0], r"too many indices for 'a'"),
    "negative scale": (
        lambda: pm.Normal("y", 0, [1, -2]),
        r"'y'.*sigma must be positive.*-2 at position 1",
    ),
    "negative precision": (lambda: pm.Normal("y", tau=-1), r"'y'.*tau must be positive"),
    "scale that is always negative": (
        lambda: pm.Normal("y", 0, -pm.HalfNormal("s"), observed=1),
        r"'y'.*sigma must be positive",
    ),
    "fractional count": (
        lambda: pm.Poisson("y", 1, observed=[2.0, 2.7]),
        r"'y'.*2.7 at position 1",
    ),
    "negative count": (lambda: pm.Poisson("y", 1, observed=[-1]), r"'y'.*-1 at position 0"),
    "infinite data": (lambda: pm.Normal("y", observed=[0, np.inf]), r"'y'.*inf at position 1"),
    "text as data": (lambda: pm.Normal("y", observed=["1", "2"]), r"'y'.*numbers"),
    "misspelt keyword": (lambda: pm.Normal("y", obsreved=1), r"'y'.*'obsreved'.*'observed'"),
    "missing parameter": (lambda: pm.HalfCauchy("y"), r"'y'.*beta"),
    "no name": (lambda: pm.Normal(0, 1), r"first argument is its name"),
    "name used twice": (lambda: (effects(), effects()), r"already has a variable named 'a'"),
    "not positive definite": (
        lambda: pm.MvNormal("y", 0, [[1, 2], [2, 1]]),
        r"'y'.*positive definite",
    ),
    "branching": (lambda: 1 if effects()[0] > 0 else 0, r"pm.math.where"),
    "no finite start": (
        lambda: pm.Uniform("y", 0, pm.Uniform("top", 0, 2), observed=[1, 5]),
        r"'y'.*every starting point.*5 at position 1",
    ),
    "density of zero": (
        lambda: pm.Potential("wall", mw.log(mw.abs(effects()) * [1, 1, 0])),
        r"'wall'.*-inf at position 2",
    ),
    "random index out of range": (
        lambda: pm.Normal("y", effects()[pm.Poisson("k", 1)], observed=1),
        r"'y'.*into 'a' is out of range",
    ),
    "start outside the support": (
        lambda: pm.HalfNormal("s", initval=-1),
        r"'s'.*given starting point.*-1",
    ),
    "point mass, without a transform": (
        lambda: pm.Censored("x", pm.Normal.dist(), 0, None, default_transform=None),
        r"'x'.*point masses",
    ),
    "nothing to sample": (lambda: pm.Normal("y", observed=1), r"no unknowns"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_model(name):
    build, message = BAD[name]
    with pytest.raises((ValueError, TypeError), match=message), pm.Model():
        build()
        pm.sample(random_seed=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 0}, "draws must be at least 1"),
        ({"chains": 2.5}, "chains must be a whole number"),
        ({"target_accept": 1}, "between 0 and 1"),
        ({"chian": 2}, "'chian'.*'chains'"),
        ({"step": "NUTS"}, "must be a kernel"),
        ({"step": pm.NUTS(["b"])}, "'b'"),
        ({"var_names": ["aa"]}, "'aa'.*'a'"),
        ({"initvals": {"a": [1, 2]}}, r"'a'.*\(3,\).*\(2,\)"),
        ({"initvals": {"aa": 1}}, "'aa'.*'a'"),
        ({"random_seed": -1}, "random_seed"),
        ({"disable": "centering"}, "'centring'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message), pm.Model():
        effects()
        pm.sample(**options)


def test_a_variable_of_another_model():
    with pm.Model():
        stranger = pm.Normal("stranger")
    with pytest.raises(ValueError, match="'stranger' belongs to another model"), pm.Model():
        pm.Normal("x", stranger)
        pm.sample()


def test_replaced_data_is_checked_again():
    with pm.Model():
        pm.Normal("y", effects()[pm.Data("group", [0, 1])], observed=pm.Data("values", [0.0, 1.0]))
        pm.set_data({"group": [0, 3]})
        with pytest.raises(ValueError, match=r"'y'.*3 at position 1 into 'a'"):
            pm.sample()
        pm.set_data({"group": [0, 1, 2]})
        with pytest.raises(ValueError, match=r"'y'.*\(2,\).*\(3,\)"):
            pm.sample()
