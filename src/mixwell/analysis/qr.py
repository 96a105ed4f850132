"""A Gaussian linear likelihood, through the QR factor of its design.

With [X y] = QR, the residuals' sum of squares is that of R (b, -1), whose size doesn't depend on
the number of rows. X'X would serve too, but loses half the digits.
"""

from dataclasses import replace

import numpy as np

import mixwell.math as mw
from mixwell.analysis.predictor import Predictor, Term, predictor
from mixwell.distributions.normal import LOG_ROOT_TWO_PI
from mixwell.graph import Node, constant
from mixwell.native.blas import scipy_module

_BLOCK_ELEMENTS = 2**16
# An indexed term costs about this many plain columns for each row.
_INDEX_COST = 6
# The most elements that the rows may be spread out to for factoring them by group.
_MOST_ELEMENTS = 30_000_000


def _triangle(rows: np.ndarray) -> np.ndarray:
    """R of the QR factorisation, by LAPACK's recursive routine where that repays importing SciPy."""
    if rows.size <= _BLOCK_ELEMENTS // 2:
        return np.asarray(np.linalg.qr(rows, "r"))
    dgeqrt = scipy_module("linalg.lapack").dgeqrt
    return np.triu(dgeqrt(min(*rows.shape, 32), rows, overwrite_a=True)[0][: rows.shape[1]])


def _design(
    terms: list[Term], y: np.ndarray, rows: slice, above: np.ndarray | None = None
) -> np.ndarray:
    """Some rows of [X y], in Fortran's order, below the rows of `above`."""
    blocks = [*[term.columns(rows, len(y)) for term in terms], y[rows, None]]
    top = 0 if above is None else len(above)
    design = np.empty((top + len(blocks[-1]), sum(block.shape[1] for block in blocks)), order="F")
    np.concatenate(blocks, 1, out=design[top:])
    if top:
        design[:top] = above
    return design


def _factor(terms: list[Term], y: np.ndarray) -> np.ndarray:
    """A block of rows at a time, so that the design is never held whole."""
    width = 1 + sum(term.coefficients.size for term in terms)
    step, triangle = max(_BLOCK_ELEMENTS // width, 4 * width), None
    for start in range(0, len(y), step):
        triangle = _triangle(_design(terms, y, slice(start, start + step), triangle))
    assert triangle is not None
    return triangle


def _factor_by_group(
    own: list[Term], shared: list[Term], y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Eliminate each group's own columns from its rows, in all groups at once, then factor the rest.

    This is modified Gram–Schmidt, whose R is as accurate as Householder's (Björck and Paige 1992).
    The first result is indexed by row of the group's factor, column and group.
    """
    index, groups = own[0].index, own[0].coefficients.size
    assert index is not None
    design = _design([*[Term(t.coefficients[:1], t.weights) for t in own], *shared], y, slice(None))
    factors = np.zeros((len(own), design.shape[1], groups))
    for k in range(len(own)):
        norms = factors[k, k] = np.sqrt(np.bincount(index, design[:, k] ** 2, groups))
        unit = design[:, k] / np.where(norms > 0, norms, 1.0)[index]
        for later in range(k + 1, design.shape[1]):
            factors[k, later] = np.bincount(index, unit * design[:, later], groups)
            design[:, later] -= unit * factors[k, later, index]
    return factors, _triangle(design[:, len(own) :])


def _residuals(columns: np.ndarray, terms: list[Term]) -> Node:
    """columns · (coefficients, -1)."""
    total, start = constant(-columns[:, -1]), 0
    for term in terms:
        block = columns[:, start : start + term.coefficients.size]
        start += block.shape[1]
        total = total + (
            term.coefficients * block[:, 0]
            if block.shape[1] == 1
            else mw.dot(block, term.coefficients)
        )
    return total


def _largest_grouping(terms: list[Term]) -> list[Term]:
    indexed = [term for term in terms if term.index is not None]
    if not indexed:
        return []
    top = max(indexed, key=lambda term: term.coefficients.size)
    same_size = [term for term in indexed if term.coefficients.size == top.coefficients.size]
    return [term for term in same_size if np.all(term.index == top.index)]


def _sum_of_squares(terms: list[Term], y: np.ndarray) -> tuple[Node, int] | None:
    """By the cheapest factorisation, with the rows that it leaves. None if the plain sum is as cheap."""
    own = _largest_grouping(terms)
    shared = [term for term in terms if not any(term is other for other in own)]
    width, narrow = (sum(term.coefficients.size for term in some) for some in (terms, shared))
    per_row = 2 + sum(
        term.coefficients.size if term.index is None else _INDEX_COST for term in terms
    )
    costs = {"rows": 0.5 * len(y) * per_row, "whole": (width + 1) ** 2}
    if own and len(own) <= 8 and len(y) * (len(own) + narrow) <= _MOST_ELEMENTS:
        costs["groups"] = (
            own[0].coefficients.size * len(own) * (2 + len(own) + narrow) + (narrow + 1) ** 2
        )
    # Factoring itself has to cost less than a few thousand gradients.
    for name, columns in (("whole", width), ("groups", narrow)):
        if columns**2 > 4000 * per_row:
            costs.pop(name, None)
    choice = min(costs, key=costs.__getitem__)
    if choice == "rows":
        return None
    if choice == "whole":
        triangle = _factor(terms, y)
        return mw.sum(mw.square(_residuals(triangle, terms))), len(triangle)
    factors, triangle = _factor_by_group(own, shared, y)
    total = mw.sum(mw.square(_residuals(triangle, shared)))
    squares = constant(0.0)
    for k, rows in enumerate(factors):
        residuals = _residuals(rows[len(own) :].T, shared)
        for term, column in zip(own[k:], rows[k:], strict=False):
            residuals = residuals + column * term.coefficients
        squares = squares + mw.square(residuals)
    return total + mw.sum(squares), len(own) * factors.shape[2] + len(triangle)


def _scale_and_weights(sigma: Predictor | None) -> tuple[Node, np.ndarray] | None:
    """A standard deviation as one number times fixed, positive weights."""
    if sigma is not None and not sigma.terms:
        return constant(1.0), sigma.offset
    if sigma is None or len(sigma.terms) > 1 or sigma.offset.any():
        return None
    (term,) = sigma.terms
    plain = term.matrix is None and term.index is None and (term.weights > 0).all()
    return (term.coefficients.reshape(()), term.weights) if plain else None


def factored(y: np.ndarray, mu: Node, sigma: Node) -> tuple[Node, Node, int] | None:
    """The log likelihood of a vector, the scale that must be positive, and the rows that are left."""
    mean, spread = predictor(mu, len(y)), _scale_and_weights(predictor(sigma, len(y)))
    if mean is None or spread is None:
        return None
    scale, weights = spread
    with np.errstate(all="ignore"):
        terms = [replace(term, weights=term.weights / weights) for term in mean.terms]
        found = _sum_of_squares(terms, (y - mean.offset) / weights)
    if found is None:
        return None
    constants = len(y) * LOG_ROOT_TWO_PI + len(y) * np.log(weights).mean()
    total = -0.5 * mw.square(1.0 / scale) * found[0] - len(y) * mw.log(scale) - constants
    return total, scale, found[1]
