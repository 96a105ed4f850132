"""Markov chains on finitely many states, analysed exactly."""

import math
import warnings
from functools import cached_property
from typing import Any

import numpy as np

from mixwell.direct import cuts
from mixwell.errors import blaming, suggests_keywords
from mixwell.graph.arrays import float_array
from mixwell.kernels import finite_chain, random
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps.base import check_count, check_fraction

# Up to these many states, dense elimination, eigenvalues and matrix powers take a second or a few.
_ELIMINATED, _DIAGONALISED, _SQUARED = 600, 1500, 3000


class MarkovChain:
    """The chain that moves from state i to state j with probability `T[i, j]`.

    `T` is an array or a SciPy sparse matrix, and states count from 0.
    """

    def __init__(self, T: Any) -> None:
        from scipy import sparse

        with blaming("T"):
            given = T if sparse.issparse(T) else float_array(T)[0]
        if given.ndim != 2 or given.shape[0] != given.shape[1] or not given.shape[0]:
            raise ValueError(f"T must be a square matrix, got shape {given.shape}")
        matrix = sparse.csr_array(given, dtype=float, copy=True)
        matrix.check_format()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        entries, sums = matrix.tocoo(), matrix.sum(1)
        if (bad := np.flatnonzero(~(entries.data > 0))).size:
            row, column, value = (x[bad[0]] for x in (entries.row, entries.col, entries.data))
            raise ValueError(f"T must hold probabilities, but T[{row}, {column}] is {value}")
        if (bad := np.flatnonzero(np.abs(sums - 1) > 1e-6)).size:
            hint = " Its columns do: transpose it." if np.allclose(matrix.sum(0), 1) else ""
            raise ValueError(
                f"each row of T must sum to 1, but row {bad[0]} sums to {sums[bad[0]]:g}.{hint}"
            )
        matrix.data /= sums[entries.row]
        self.size, self._matrix = matrix.shape[0], matrix

    def __repr__(self) -> str:
        kind = "reducible" if not self.is_irreducible else "ergodic"
        kind = f"period {self.period}" if self.is_irreducible and self.period > 1 else kind
        return f"MarkovChain({self.size} states, {kind})"

    @cached_property
    def closed_classes(self) -> list[np.ndarray]:
        """The smallest sets of states that the chain never leaves. All other states are transient."""
        from scipy.sparse.csgraph import connected_components

        _, labels = connected_components(self._matrix, connection="strong")
        source, target = (labels[states] for states in self._matrix.nonzero())
        order = np.argsort(labels, kind="stable")
        classes = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
        closed = np.setdiff1d(labels, source[source != target])
        return sorted((classes[label] for label in closed), key=lambda states: states[0])

    @cached_property
    def _parts(self) -> list["_Irreducible"]:
        return [_Irreducible(self._matrix[states][:, states]) for states in self.closed_classes]

    @property
    def is_irreducible(self) -> bool:
        """Whether every state can be reached from every other."""
        return len(self.closed_classes[0]) == self.size

    @property
    def period(self) -> int:
        """The greatest common divisor of the return times; of several classes, their common multiple."""
        return math.lcm(*[part.period for part in self._parts])

    @property
    def is_ergodic(self) -> bool:
        """Whether it is irreducible and not periodic."""
        return self.is_irreducible and self.period == 1

    @property
    def is_reversible(self) -> bool:
        """Whether π[i] T[i, j] = π[j] T[j, i] for all i and j, and every stationary law π."""
        return all(part.balanced is not None for part in self._parts)

    @cached_property
    def stationary_laws(self) -> np.ndarray:
        """A row for each closed class. Every stationary law is a mixture of these."""
        laws = np.zeros((len(self._parts), self.size))
        for law, states, part in zip(laws, self.closed_classes, self._parts, strict=True):
            law[states] = part.stationary
        laws.flags.writeable = False
        return laws

    @property
    def stationary(self) -> np.ndarray:
        """The law π for which π T = π. It is an error to ask if there are several."""
        if (count := len(self.closed_classes)) > 1:
            raise ValueError(
                f"the chain is reducible, with {count} closed classes, so it has no unique "
                "stationary law: see `stationary_laws`"
            )
        return self.stationary_laws[0].copy()

    @property
    def _converges(self) -> bool:
        return len(self.closed_classes) == 1 and self.period == 1

    @cached_property
    def spectral_gap(self) -> float:
        """1 less the second largest modulus of an eigenvalue; 0 for a chain that doesn't converge."""
        from scipy.sparse import linalg

        if not self._converges:
            return 0.0
        symmetric = self.is_irreducible and self.is_reversible
        # This is similar to a reversible T, and stays well conditioned where π is very uneven.
        matrix = (self._matrix * self._matrix.T).sqrt() if symmetric else self._matrix
        if self.size <= _DIAGONALISED:
            dense = matrix.toarray()
            values = np.linalg.eigvalsh(dense) if symmetric else np.linalg.eigvals(dense)
        else:
            start = np.random.default_rng(0).random(self.size)
            options = {"v0": start, "return_eigenvectors": False, "tol": 1e-10}
            if not symmetric:
                values = linalg.eigs(matrix, 6, ncv=80, **options)
            else:
                try:
                    values = linalg.eigsh(matrix, 2, ncv=40, maxiter=30, **options)
                except linalg.ArpackNoConvergence:
                    # A slow chain's eigenvalues crowd near ±1, and inversion spreads them out.
                    ends = [
                        linalg.eigsh(matrix, 2, sigma=s * (1 + 1e-10), **options) for s in (1, -1)
                    ]
                    values = np.concatenate(ends)
        return float(max(0.0, 1 - np.sort(np.abs([0, *values]))[-2]))

    @cached_property
    def conductance(self) -> float:
        """The least chance of leaving a set of states in one step, starting from π within it.

        The sets are those with at most half of π's mass. That is exact for up to 26 states, and
        for chains along a line or a ring. Otherwise it is an upper bound, given with a warning.
        """
        if len(self.closed_classes) > 1:
            return 0.0
        part = self._parts[0]
        value, lower = cuts.conductance(part.matrix, part.stationary)
        if lower < value * (1 - 1e-9):
            warnings.warn(
                f"With {self.size} states the conductance can only be bounded: it is between "
                f"{lower:.6g} and the value given, {value:.6g}.",
                stacklevel=3,
            )
        return value

    def _law(self, given: Any, name: str) -> np.ndarray:
        with blaming(name):
            law = float_array(given)[0]
        if not law.ndim and law == np.floor(law) and 0 <= law < self.size:
            return (np.arange(self.size) == law).astype(float)
        if law.shape != (self.size,) or not (law >= 0).all() or abs(law.sum() - 1) > 1e-6:
            raise ValueError(
                f"{name} must be a state from 0 to {self.size - 1}, or {self.size} probabilities "
                f"that sum to 1; got {given!r}"
            )
        return law / law.sum()

    def distribution(self, p0: Any, t: int) -> np.ndarray:
        """The law after `t` steps from `p0`, which is a law or a state."""
        law, t = self._law(p0, "p0"), check_count("t", t, 0)
        if self.size <= _SQUARED and t * (self._matrix.nnz + 5000) > self.size**3:
            power = self._matrix.toarray()
            for bit in reversed(f"{t:b}"):
                law, power = law @ power if bit == "1" else law, _squared(power)
            return law
        forwards = self._matrix.T.tocsr()
        for _ in range(t):
            law = forwards @ law
        return law

    def distance(self, laws: np.ndarray) -> float:
        """The total variation from the stationary law to a law, or to the furthest of several."""
        return float(np.abs(laws - self.stationary).sum(-1).max() / 2)

    @suggests_keywords
    def mixing_time(self, eps: float = 0.25, start: Any = None) -> float:
        """The fewest steps after which the law is within `eps` of π, in total variation.

        That is from the worst start, or from `start`. It is infinite if the chain doesn't converge.
        """
        if check_fraction("eps", eps) < 1e-12:
            raise ValueError(
                f"eps must be at least 1e-12, to stay above rounding errors; got {eps}"
            )
        if not self._converges:
            return math.inf
        if self.size > _SQUARED:
            if start is None:
                raise ValueError(f"with more than {_SQUARED} states, mixing_time needs a `start`")
            law, forwards, steps = self._law(start, "start"), self._matrix.T.tocsr(), 0
            while self.distance(law) > eps:
                law, steps = forwards @ law, steps + 1
            return steps
        laws = np.eye(self.size) if start is None else self._law(start, "start")
        if self.distance(laws) <= eps:
            return 0
        # The distance never grows, so the answer can be found one binary digit at a time.
        powers, steps = [self._matrix.toarray()], 0
        while self.distance(powers[-1] if start is None else laws @ powers[-1]) > eps:
            if len(powers) > 200:
                return math.inf
            powers.append(_squared(powers[-1]))
        for digit in reversed(range(len(powers) - 1)):
            if self.distance(later := laws @ powers[digit]) > eps:
                laws, steps = later, steps + 2**digit
        return steps + 1

    @suggests_keywords
    def simulate(self, n: int, start: Any = 0, *, random_seed: RandomSeed = None) -> np.ndarray:
        """A path of `n` states. The first is `start`, or is drawn from it if that is a law."""
        path, seed = np.empty(check_count("n", n, 1), np.int64), seed_sequence(random_seed)
        law, matrix = self._law(start, "start"), self._matrix
        path[0] = np.random.default_rng(seed).choice(self.size, p=law)
        starts, running = matrix.indptr.astype(np.int64), np.cumsum([0.0, *matrix.data])
        cumulative = running[1:] - running[starts[:-1]].repeat(np.diff(starts))
        generator, targets = random.new_state(seed.spawn(1)[0]), matrix.indices.astype(np.int64)
        finite_chain.walk(generator, starts, targets, cumulative, path, len(path))
        return path


def _squared(power: np.ndarray) -> np.ndarray:
    """Rows are normalised again, or rounding errors would double with each squaring."""
    square = power @ power
    return square / square.sum(1, keepdims=True)


class _Irreducible:
    """A chain in which every state can be reached from every other."""

    def __init__(self, matrix: Any) -> None:
        from scipy.sparse.csgraph import breadth_first_order

        self.matrix, self.edges = matrix, matrix.tocoo()
        self.parents = breadth_first_order(matrix, 0)[1].clip(0)

    def _from_root(self, steps: np.ndarray) -> np.ndarray:
        """The sum of each state's step and its ancestors', in a spanning tree."""
        totals, above = np.append(0, steps[1:]), self.parents
        while above.any():
            totals, above = totals + totals[above], above[above]
        return totals

    @cached_property
    def period(self) -> int:
        depths = self._from_root(np.ones(len(self.parents), int))
        return int(np.gcd.reduce(depths[self.edges.row] + 1 - depths[self.edges.col]))

    @cached_property
    def balanced(self) -> np.ndarray | None:
        """The log of the law that satisfies detailed balance, up to a constant, if there is one."""
        matrix, edges, states = self.matrix, self.edges, np.arange(len(self.parents))
        if not (back := matrix[edges.col, edges.row]).all():
            return None
        with np.errstate(all="ignore"):
            ratios = np.log(matrix[self.parents, states]) - np.log(matrix[states, self.parents])
        logs = self._from_root(ratios)
        imbalance = logs[edges.row] + np.log(edges.data) - logs[edges.col] - np.log(back)
        return logs if np.abs(imbalance).max() < 1e-9 else None

    @cached_property
    def stationary(self) -> np.ndarray:
        if self.balanced is not None:
            law = np.exp(self.balanced - self.balanced.max())
        else:
            law = self._eliminated() if len(self.parents) <= _ELIMINATED else self._solved()
        return law / law.sum()

    def _eliminated(self) -> np.ndarray:
        """Grassmann, Taksar and Heyman's method, which never subtracts and so loses no digits."""
        work, law = self.matrix.toarray(), np.ones(len(self.parents))
        for last in range(len(law) - 1, 0, -1):
            work[:last, last] /= work[last, :last].sum()
            work[:last, :last] += np.outer(work[:last, last], work[last, :last])
        for state in range(1, len(law)):
            law[state] = law[:state] @ work[:state, state]
            law[: state + 1] /= law[: state + 1].max()
        return law

    def _solved(self) -> np.ndarray:
        """Iteration suits a chain that mixes fast; one that doesn't has sparse factors."""
        from scipy import sparse

        size, forwards = len(self.parents), self.matrix.T.tocsr()
        law = np.full(size, 1 / size)
        for _ in range(500):
            law, earlier = (law + forwards @ law) / 2, law
            if np.abs(law - earlier).sum() < 1e-15:
                return law
        # The likeliest state is held at 1, so that no other overflows.
        others = np.arange(size) != law.argmax()
        system = (sparse.eye_array(size) - forwards).tocsr()[others]
        law[others] = sparse.linalg.spsolve(system[:, others], -(system @ ~others))
        law[~others] = 1.0
        return law.clip(0)
