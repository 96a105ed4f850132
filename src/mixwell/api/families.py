"""PyMC's older names for families, and functions that go with distributions."""

from typing import Any

import mixwell.math as mw
from mixwell.distributions import FAMILIES
from mixwell.graph import Node
from mixwell.graph.triangles import expand_packed_triangular
from mixwell.model import Deterministic, Family

__all__ = ["DensityDist", "Lognormal", "WishartBartlett", "expand_packed_triangular"]

DensityDist = Family(FAMILIES["CustomDist"])
Lognormal = Family(FAMILIES["LogNormal"])


def WishartBartlett(  # noqa: N802
    name: str,
    S: Any,
    nu: Any,
    is_cholesky: bool = False,
    return_cholesky: bool = False,
    initval: Any = None,
) -> Node:
    """A Wishart variable with scale `S`. With the flags, `S` and the result are Cholesky factors."""
    if is_cholesky and initval is not None:
        factor = mw.tril(initval)
        initval = (factor @ factor.mT).eval()
    matrix = Family(FAMILIES["Wishart"])(
        f"_{name}_wishart" if return_cholesky else name,
        nu,
        initval=initval,
        **{"scale_chol" if is_cholesky else "V": S},
    )
    return Deterministic(name, mw.cholesky(matrix)) if return_cholesky else matrix
