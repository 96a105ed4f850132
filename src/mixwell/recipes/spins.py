"""`pm.Ising` and `pm.Potts`."""

import math
import time
from functools import cached_property
from typing import Any

import numpy as np

from mixwell.backends import padded_zeros
from mixwell.errors import suggestion, suggests_keywords
from mixwell.graph.arrays import float_array
from mixwell.kernels import random
from mixwell.kernels import spins as kernel
from mixwell.kernels.records import Record
from mixwell.recipes.graphs import Graph, graph_of
from mixwell.recipes.running import Advance, checked_trace, run_chains
from mixwell.results.estimate import Estimate
from mixwell.results.trace import Trace
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count

_METHODS = {
    "gibbs": kernel.GIBBS,
    "metropolis": kernel.METROPOLIS,
    "swendsen_wang": kernel.SWENDSEN_WANG,
    "wolff": kernel.WOLFF,
}
_CLUSTERS = kernel.SWENDSEN_WANG | kernel.WOLFF
# Wolff's clusters per sweep are counted over the second half of a warm-up at least this long.
_SHORTEST_PILOT = 20
_LADDERS = 16


def _finite(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = float_array(value)[0]
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        wanted = f"broadcast to {shape}" if shape else "be one number"
        raise ValueError(f"{name} must {wanted}, but it is shaped {array.shape}") from None


def _thresholds(probabilities: np.ndarray) -> np.ndarray:
    """What a random signed 32-bit integer falls below with these probabilities."""
    return np.rint((probabilities - 0.5) * 2.0**32).clip(max=2**31 - 1).astype(np.int32)


class _Chain(Record):
    def __init__(
        self, model: "Potts", moves: int, seed: np.random.SeedSequence, disordered: bool = False
    ) -> None:
        graph, self.model = model.graph, model
        start_seed, own_seed = seed.spawn(2)
        if moves & kernel.GIBBS and model.is_tabulated:
            moves ^= kernel.GIBBS | kernel.TABULATED_GIBBS
        super().__init__(
            kernel.SYSTEM,
            sites=graph.size,
            states=model.states,
            moves=moves,
            generator=random.new_state(own_seed),
            spins=np.zeros(graph.size + kernel.BLOCK, np.uint8)[: graph.size],
            first=graph.first,
            neighbours=graph.neighbours,
            runs=model.runs,
            run_count=len(model.runs) - 1,
            edge_stride=graph.weights.size > 1,
            field=model.fields,
            field_stride=model.states * (len(model.fields) > 1),
            has_field=model.has_field,
            queue=np.empty(graph.size + 1, np.int32),
            parents=np.empty(graph.size, np.uint32),
            shifts=np.empty(graph.size, np.uint8),
            counts=np.empty(kernel.LONGEST_RUN, np.uint8),
            noise=np.empty(kernel.LONGEST_RUN, np.uint64),
            weights=padded_zeros(model.states),
            coins=np.empty(kernel.LONGEST_RUN, np.uint8) if graph.is_lattice else 0,
        )
        self.scale_couplings(1.0)
        self._start(np.random.default_rng(start_seed), disordered)

    def scale_couplings(self, strength: float) -> None:
        couplings, fields = strength * self.model.couplings, self.model.fields
        self.set(couplings=couplings, bonds=_thresholds(-np.expm1(-abs(couplings))), coins_left=0)
        if self["moves"] & kernel.TABULATED_GIBBS:
            degrees = self.model.degrees
            up = np.arange(max(degrees.max(), 4) + 1)
            odds = np.diff(fields) + couplings * (2 * up - degrees[:, None])
            thresholds = _thresholds(0.5 + 0.5 * np.tanh(odds / 2))
            self.set(thresholds=thresholds, threshold_stride=len(up) * (len(thresholds) > 1))

    def _start(self, rng: np.random.Generator, disordered: bool) -> None:
        """In order where neighbours attract: order melts far faster than domains merge."""
        fields, spins = self.model.fields, self["spins"]
        if disordered or (self.model.couplings < 0).any():
            spins[:] = rng.integers(self.model.states, size=spins.size)
        elif len(fields) > 1:
            spins[:] = (fields + rng.gumbel(size=fields.shape)).argmax(1)
        else:
            spins[:] = (spins.size * fields + rng.gumbel(size=fields.shape)).argmax()

    def sweep(self, count: int, thin: int = 1, rows: Any = 0, kept: Any = 0) -> None:
        kernel.sweep(self.address, count, thin, rows, kept)


class Potts:
    """p(x) ∝ exp(coupling × Σ over edges of [xᵢ = xⱼ] + Σ fieldᵢ[xᵢ]), with xᵢ in 0 … states - 1.

    shape: the lengths of a lattice in any dimension, which wraps round if `periodic`; or the
        symmetric adjacency matrix of any graph, dense or sparse, whose entries multiply `coupling`.
    field: a number for each state, or for each site and state.
    """

    @suggests_keywords
    def __init__(
        self, shape: Any, coupling: float, field: Any = 0, periodic: bool = True, *, states: int
    ) -> None:
        self.states = check_count("states", states, 2)
        if states > kernel.MOST_STATES:
            raise ValueError(f"states must be at most {kernel.MOST_STATES}, got {states}")
        self.graph: Graph = graph_of(shape, periodic)
        self.couplings, fields = self._as_potts(float(_finite("coupling", coupling, ())), field)
        shared = not any(fields.strides[:-1])
        # A row for each site, or one for all.
        self.fields = (
            fields[(0,) * len(self.graph.shape)][None]
            if shared
            else fields.reshape(-1, states)[self.graph.order]
        )
        self.has_field = bool(np.ptp(self.fields, axis=1).any())

    def _as_potts(self, coupling: float, field: Any) -> tuple[np.ndarray, np.ndarray]:
        shape = (*self.graph.shape, self.states)
        if np.ndim(field) == 0 and field != 0:
            raise ValueError(f"field needs a number for each of the {self.states} states")
        return coupling * self.graph.weights, _finite("field", field, shape)

    def _observables(self, agreeing: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
        size, states = self.graph.size, self.states
        return {
            "energy": -agreeing / size,
            "magnetization": (states * counts.max(-1) / size - 1) / (states - 1),
        }

    def _as_spins(self, states: np.ndarray) -> np.ndarray:
        return states

    def _log_offset(self) -> float:
        """What the log density has over and above that of the kernels."""
        return 0.0

    @cached_property
    def degrees(self) -> np.ndarray:
        """Of each site, or one for all."""
        degrees = np.diff(self.graph.first)
        return degrees if np.ptp(degrees) else degrees[:1]

    @property
    def is_tabulated(self) -> bool:
        return self.states == 2 and self.graph.is_lattice

    @cached_property
    def runs(self) -> np.ndarray:
        graph, runs = self.graph, np.empty(self.graph.size + 1, np.int64)
        system = Record(
            kernel.SYSTEM,
            sites=graph.size,
            runs=runs,
            first=graph.first,
            neighbours=graph.neighbours,
        )
        return runs[: kernel.find_runs(system.address) + 1].copy()

    @property
    def _allows_clusters(self) -> bool:
        return self.states == 2 or bool((self.couplings >= 0).all())

    @property
    def _may_stay_ordered(self) -> bool:
        """Whether an ordered start might be wrong and yet never melt, as near a first-order transition.

        Those lie where a site's energy in order is 1 to 1.5 times its entropy in disorder.
        """
        energy = self.graph.sums_by_site(self.couplings).mean() / 2
        return self.states > 2 and energy < 1.6 * math.log(self.states)

    def _moves(self, method: str) -> int:
        if method == "auto":
            # Dobrushin's condition, under which single sites mix fast.
            weak = self.graph.sums_by_site(np.tanh(abs(self.couplings) / 2)).max() < 1
            if weak or not self._allows_clusters:
                return kernel.GIBBS
            if self.graph.is_lattice and not self.has_field and self.couplings[0] > 0:
                return kernel.WOLFF
            return kernel.SWENDSEN_WANG | kernel.GIBBS
        if method not in _METHODS:
            hint = suggestion(str(method), ["auto", *_METHODS])
            raise ValueError(f"there is no method {method!r}. {hint}")
        if _METHODS[method] & _CLUSTERS and not self._allows_clusters:
            raise ValueError(
                f"with more than two states, {method!r} can't take a negative coupling: use 'gibbs'"
            )
        return _METHODS[method]

    @suggests_keywords
    def sample(
        self,
        sweeps: int = 1000,
        method: str = "auto",
        *,
        tune: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        thin: int = 1,
        keep_spins: bool = False,
        random_seed: RandomSeed = None,
        progressbar: bool = True,
        compute_convergence_checks: bool = True,
    ) -> Trace:
        """A trace of `energy` and `magnetization`, both per site, with `sweeps` draws a chain.

        method: "gibbs", "metropolis", "swendsen_wang", "wolff", or "auto" for the best of them.
        tune: sweeps to discard first; by default a fifth as many as follow.
        thin: sweeps for each draw that is kept.
        keep_spins: also record `spins`, at a byte for each site and draw.
        """
        began = time.perf_counter()
        sweeps, thin = check_count("sweeps", sweeps, 1), check_count("thin", thin, 1)
        chains, moves = check_count("chains", chains, 1), self._moves(method)
        tune = sweeps * thin // 5 if tune is None else check_count("tune", tune, 0)
        if moves & kernel.WOLFF:
            tune = max(tune, _SHORTEST_PILOT)
        rows = np.empty((chains, sweeps, 2 + self.states))
        kept = np.empty((chains, sweeps, self.graph.size if keep_spins else 0), np.uint8)

        def advancing(number: int, seed: np.random.SeedSequence) -> Advance:
            chain = _Chain(self, moves, seed, number % 2 == 1 and self._may_stay_ordered)
            chain.set(adapting=True)

            def advance(first: int, last: int) -> None:
                if first == tune // 2:
                    chain.set(clusters_grown=0)
                if first == tune:
                    grown = chain["clusters_grown"]
                    chain.set(adapting=False, clusters=grown // max(tune - tune // 2, 1))
                if first < tune:
                    chain.sweep(last - first)
                else:
                    spins = kept[number, first - tune :] if keep_spins else 0
                    chain.sweep(last - first, thin, rows[number, first - tune :], spins)

            return advance

        seeds = seed_sequence(random_seed).spawn(chains)
        stages = [tune // 2, tune - tune // 2, sweeps]
        run_chains([advancing(*pair) for pair in enumerate(seeds)], stages, cores, progressbar)
        draws = self._observables(rows[..., 0], rows[..., 2:])
        watched = {"'energy'": draws["energy"]}
        # Without a field the sign is arbitrary, and chains needn't agree on it.
        if self.has_field:
            watched["'magnetization'"] = draws["magnetization"]
        else:
            watched["the size of 'magnetization'"] = abs(draws["magnetization"])
        if keep_spins:
            in_order = kept.view(np.int8).take(np.argsort(self.graph.order), -1)
            draws["spins"] = self._as_spins(in_order).reshape(chains, sweeps, *self.graph.shape)
        return checked_trace(
            draws,
            {},
            watched if compute_convergence_checks else {},
            method=" and ".join(name for name, move in _METHODS.items() if moves & move),
            tuning_steps=tune,
            sampling_time=time.perf_counter() - began,
        )

    @suggests_keywords
    def log_partition(
        self,
        sweeps: int | None = None,
        *,
        cores: int | None = None,
        random_seed: RandomSeed = None,
        progressbar: bool = True,
    ) -> Estimate:
        """The logarithm of the normalising constant, by stepping stones from independent sites.

        sweeps: how many each of 16 chains makes in all. The error falls as its square root.

        Half of the chains climb from no coupling to the full one and half come down, so that the
        error, which comes from their spread, also shows any lag behind the moving target.
        """
        graph, couplings = self.graph, self.couplings
        spread = math.sqrt(graph.sums_by_site(couplings**2).sum() / 2)
        rungs = 4 + math.ceil(2 * spread)
        if sweeps is None:
            sweeps = max(min(20_000, 2_000_000 // graph.size), 10 * rungs)
        length = max(check_count("sweeps", sweeps, 1) // rungs, 4)
        moves = kernel.GIBBS | (kernel.SWENDSEN_WANG if self._moves("auto") & _CLUSTERS else 0)
        # From the middle of each rung's interval, the log mean weights towards both of its ends.
        logs = np.empty((_LADDERS, rungs, 2))

        def advancing(number: int, seed: np.random.SeedSequence) -> Advance:
            chain, rows = _Chain(self, moves, seed), np.empty((length, 2 + self.states))

            def advance(first: int, last: int) -> None:
                for step in range(first, last):
                    rung = rungs - 1 - step if number % 2 else step
                    chain.scale_couplings((rung + 0.5) / rungs)
                    chain.sweep(2 + length // 4 if step else 50 + length)
                    chain.sweep(length, 1, rows)
                    weights = rows[:, 1, None] * [0.5, -0.5] / (rung + 0.5)
                    logs[number, rung] = np.logaddexp.reduce(weights)

            return advance

        seeds = seed_sequence(random_seed).spawn(_LADDERS)
        run_chains([advancing(*pair) for pair in enumerate(seeds)], [rungs], cores, progressbar)
        pooled = np.logaddexp.reduce(logs)
        # Each chain's first-order share in the pooled estimate.
        shares = _LADDERS * (np.exp(logs - pooled) @ [1, -1]).sum(1)
        free = np.logaddexp.reduce(self.fields, 1).mean() * graph.size
        return Estimate(
            free + (pooled @ [1, -1]).sum() + self._log_offset(),
            shares.std(ddof=1) / math.sqrt(_LADDERS),
        )


class Ising(Potts):
    """p(x) ∝ exp(coupling × Σ over edges of xᵢxⱼ + Σ fieldᵢ xᵢ), with each xᵢ either -1 or 1.

    shape: the lengths of a lattice in any dimension, which wraps round if `periodic`; or the
        symmetric adjacency matrix of any graph, dense or sparse, whose entries multiply `coupling`.
    field: one number, or one for each site.
    """

    @suggests_keywords
    def __init__(self, shape: Any, coupling: float, field: Any = 0, periodic: bool = True) -> None:
        super().__init__(shape, coupling, field, periodic, states=2)

    def _as_potts(self, coupling: float, field: Any) -> tuple[np.ndarray, np.ndarray]:
        """xᵢxⱼ = 2 [xᵢ = xⱼ] - 1."""
        shape = self.graph.shape
        field = _finite("field", field, shape if np.ndim(field) else ())
        fields = np.broadcast_to(field[..., None] * [-1.0, 1.0], (*shape, 2))
        return 2 * coupling * self.graph.weights, fields

    def _observables(self, agreeing: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "energy": (self.graph.edge_count - 2 * agreeing) / self.graph.size,
            "magnetization": (counts[..., 1] - counts[..., 0]) / self.graph.size,
        }

    def _as_spins(self, states: np.ndarray) -> np.ndarray:
        return 2 * states - 1

    def _log_offset(self) -> float:
        return -self.graph.sums_by_site(self.couplings).sum() / 4
