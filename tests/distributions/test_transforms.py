import numpy as np
import pytest
from support import compiled

import mixwell as pm
import mixwell.math as mw
from mixwell.distributions import transforms as tr
from mixwell.graph import gradient, placeholder


def lower_triangle(offset):
    return lambda x: x[(..., *np.tril_indices(x.shape[-1], offset))]


def whole(x):
    return x


# A transform, a value's shape, and the elements of a value that its density is over. Without them,
# the density is over the surface that the values lie on.
CASES = {
    "log": (tr.log, (2,), whole),
    "interval": (tr.Interval([-np.inf, 1, 2], [0, 3, np.inf]), (2, 3), whole),
    "log_exp_m1": (tr.log_exp_m1, (2,), whole),
    "circular": (tr.circular, (2,), whole),
    "ordered": (tr.ordered, (2, 3), whole),
    "descending": (tr.Ordered(positive=True, ascending=False), (2, 3), whole),
    "chain": (tr.Chain([tr.logodds, tr.ordered]), (3,), whole),
    "simplex": (tr.simplex, (2, 4), lambda x: x[..., :-1]),
    "zero sum": (tr.ZeroSumTransform([-2, -1]), (2, 3, 3), None),
    "covariance": (tr.positive_definite, (2, 3, 3), lower_triangle(0)),
    "correlation": (tr.CholeskyCorrTransform(4), (2, 4, 4), lower_triangle(-1)),
    "packed": (tr.CholeskyCovPacked(3, tr.Interval(0, 5)), (2, 6), whole),
    "icar": (pm.ICAR.dist(1 - np.eye(3)).support.transform, (2, 3), whole),
}


@pytest.mark.parametrize("name", CASES)
def test_round_trip_and_jacobian(name):
    transform, shape, coordinates = CASES[name]
    free = placeholder("free", transform.free_shape(shape))
    point = np.random.default_rng(0).normal(size=free.shape)
    value, log_jacobian = transform.constrain(free)
    rows = [gradient(x, [free])[0].ravel() for x in (coordinates or whole)(value).ravel()]
    outputs = [value, log_jacobian, mw.stack(rows)]
    found, log_jacobian, jacobian = compiled([free], outputs)(point)
    assert found.shape == shape
    assert transform.reaches(mw.constant(found)).eval().all()
    np.testing.assert_allclose(transform.unconstrain(mw.constant(found)).eval(), point, 1e-9)
    np.testing.assert_allclose(
        log_jacobian, np.linalg.slogdet(jacobian.T @ jacobian)[1] / 2, 0, 1e-8
    )


def test_a_covariance_is_not_factorised_again():
    """Rounding would make this one singular."""
    free = placeholder("free", (3,))
    factor = mw.cholesky(tr.positive_definite.constrain(free)[0])
    np.testing.assert_allclose(factor.eval({free: [0.0, 1.0, -30.0]}), [[1, 0], [1, np.exp(-30)]])
