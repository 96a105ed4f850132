"""One of the models that a reversible-jump chain moves among."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.analysis.switches import without
from mixwell.backends import Function, Port, padded_zeros
from mixwell.errors import ModelError
from mixwell.graph import Node, Substitution, constant, evaluate_batch, placeholder
from mixwell.model import Model
from mixwell.model.joint import guarded
from mixwell.results import Trace, series
from mixwell.sampling.chain import Chain, Schedule
from mixwell.sampling.collect import assemble
from mixwell.sampling.plan import Plan
from mixwell.sampling.runner import Run
from mixwell.sampling.start import place_chains
from mixwell.sampling.target import Layout
from mixwell.tempering.mixture import Mixture
from mixwell.tempering.normalising import (
    improper_unknowns,
    is_plain_function,
    log_prior_mass,
    refusal,
)
from mixwell.tempering.reference import Search
from mixwell.tempering.walker import Crew

_PILOT_CHAINS, _BATCH = 8, 512


class Crossing:
    """A compiled function from a model's values and some noise to values and one log density."""

    def __init__(
        self, reads: Sequence[Node], noise: Sequence[Node], writes: Sequence[Node], log: Node
    ) -> None:
        given, written = Port.packed(noise), Port.packed([*writes, log])
        self._function = Function(Port(Port.packed(reads)), Port(given), Port(writes=written))
        self._noise, self._result = padded_zeros(Port.size(given)), padded_zeros(Port.size(written))
        self._scratch = padded_zeros(self._function.scratch_size)

    def __call__(self, values: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, float]:
        """The values are overwritten by the next call. The log is NaN where the point is invalid."""
        self._noise[:] = noise
        failed = self._function(values, self._noise, self._result, scratch=self._scratch)
        return self._result[:-1], np.nan if failed else self._result.item(-1)


class Space:
    """The model's own kernels, and a density `fit` to its posterior that jumps into it draw from.

    The fit is over free coordinates. A discrete value is spread over a unit interval for it.
    """

    def __init__(
        self, model: Model, keeps_discrete: bool, crew: Crew, seed: np.random.SeedSequence
    ) -> None:
        self.model, self._crew, self._seed = model, crew, seed
        joint = model.freeze()
        if (improper := improper_unknowns(joint)) and not is_plain_function(joint):
            raise ModelError(refusal(improper[0]))
        joint = without(joint, "marginalisation") if keeps_discrete else joint
        self._search = Search(joint, crew, seed)
        self.log_prior_mass = log_prior_mass(self._search)
        self.is_empty = not any(u.node.size for u in joint.unknowns)
        if not self.is_empty:
            joint = without(self._search.prior_path.joint, "marginalisation")
        self.joint, self.layout = joint, Layout(joint)
        self.nodes = [unknown.node for unknown in joint.unknowns]
        self.problems: list[str] = []
        self._free, self._values, self._log_jacobian = self._coordinates()
        self.size = sum(free.size for free in self._free)

    def log_density(self, values: Mapping[Node, Node]) -> Node:
        """The joint density in the variables' own units, with expressions in place of unknowns."""
        rebuild = Substitution(values)
        factors = [factor.map(rebuild) for factor in self.joint.all_factors()]
        total = sum((factor.total() for factor in factors), constant(0.0))
        return guarded(total, [test for factor in factors for test in factor.conditions()])

    def _coordinates(self) -> tuple[list[Node], dict[Node, Node], Node]:
        rebuild, free, log_jacobian = Substitution(), [], constant(0.0)
        for unknown in self.joint.unknowns:
            transform = unknown.map(rebuild).full_transform()[0]
            free.append(placeholder(unknown.name, transform.free_shape(unknown.node.shape)))
            if unknown.is_discrete:
                value = mw.floor(free[-1] + 0.5).astype(int)
            else:
                value, term = transform.constrain(free[-1])
                log_jacobian = log_jacobian + term
            rebuild.rebuilt[unknown.node] = value
        return free, {node: rebuild(node) for node in self.nodes}, log_jacobian

    def _positions(self, jitter: Sequence[Node]) -> list[Node]:
        """The free coordinates as expressions of the values, given noise for each unknown."""
        return [
            u.node + noise if u.is_discrete else u.full_transform()[0].unconstrain(u.node)
            for u, noise in zip(self.joint.unknowns, jitter, strict=True)
        ]

    def run_pilot(self, chains: int, tune: int | None) -> None:
        """Warm up the chains, and fit to their draws."""
        self.chains: list[Chain] = []
        self.pilot = {node: np.zeros((1, *node.shape)) for node in self.nodes}
        self.fit: Mixture | None = None
        if self.is_empty:
            return
        outputs = self.joint.outputs | {u.name: u.node for u in self.joint.unknowns}
        self.plan = plan = Plan(replace(self.joint, outputs=outputs))
        start_seed, *seeds = self._seed.spawn(max(chains, _PILOT_CHAINS) + 1)
        schedule = Schedule(
            min(250 + 10 * self.size, 2000), plan.default_tune() if tune is None else tune
        )
        run, rng = (
            Run([Chain(plan, schedule, seed) for seed in seeds]),
            np.random.default_rng(start_seed),
        )
        place_chains(run.chains, None, rng)
        run.finish(self._crew.cores, self._crew.refresh)
        self.chains, self.enters = (
            list(run.chains[:chains]),
            [u.block.enter() for u in plan.updates],
        )
        found = self._variables(run.rows.reshape(-1, run.rows.shape[2]))
        self.pilot = {u.node: found[u.name].astype(float) for u in self.joint.unknowns}
        count = len(seeds) * schedule.draws
        positions = evaluate_batch(
            self._positions([constant(0.0)] * len(self.nodes)), self.pilot, count
        )
        points = np.column_stack([x.reshape(count, -1) for x in positions]).clip(-1e100, 1e100)
        discrete = np.repeat(
            [u.is_discrete for u in self.joint.unknowns], [x.size for x in self._free]
        )
        points += discrete * rng.uniform(-0.5, 0.5, points.shape)
        self.fit = Mixture.fit(points)
        if np.nan_to_num(series.mixing(points.reshape(len(seeds), -1, self.size)).rhat).max() > 1.1:
            if discrete.any():
                self.problems.append("Its pilot chains disagree, so a mode may have been missed.")
            else:
                # Where the chains found several modes there may be more, and tempering finds them.
                self.fit = self._search.ladder().rungs[-1].tuning.mixture

    def _variables(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name: rows[:, offset : offset + node.size]
            .reshape(len(rows), *node.shape)
            .astype(node.dtype)
            for name, (node, offset) in zip(self.plan.outputs, self.plan.row, strict=True)
        }

    def compile(self) -> None:
        """`arrive` and `depart` both give log(posterior / fit): at a new point, and at the present one."""
        log_weight = self.log_density(self._values) + self._log_jacobian
        if self.fit:
            log_weight = log_weight - self.fit.expression(
                mw.concatenate([mw.ravel(x) for x in self._free])
            )
        self.arrive = Crossing([], self._free, list(self._values.values()), log_weight)
        jitter = [
            placeholder("jitter", u.node.shape if u.is_discrete else (0,))
            for u in self.joint.unknowns
        ]
        self._jitter_size = sum(x.size for x in jitter)
        here = Substitution(dict(zip(self._free, self._positions(jitter), strict=True)))
        self.depart = Crossing(self.nodes, jitter, [], here(log_weight))

    def proposals(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        while True:
            yield from self.fit.draw(rng, _BATCH) if self.fit else np.zeros((_BATCH, 0))

    def jitters(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        while True:
            yield from rng.uniform(-0.5, 0.5, (_BATCH, self._jitter_size))

    def rough_log_evidence(self, rng: np.random.Generator) -> float:
        """The typical log weight in the posterior, which exceeds the evidence by the fit's misfit."""
        values, logs = padded_zeros(self.layout.size), []
        for jitter, percent in zip(self.jitters(rng), range(100), strict=False):
            for node, draws in self.pilot.items():
                values[self.layout.span(node)] = draws[percent * len(draws) // 100].ravel()
            logs.append(self.depart(values, jitter)[1])
        if not (usable := np.isfinite(logs)).any():
            raise ModelError("its density is zero, or is lost to rounding, at all of its draws")
        return float(np.median(np.array(logs)[usable]))

    def trace(self, visits: Sequence["Visits"]) -> Trace:
        """Chains spend unequal times here, so their draws are joined into one."""
        count = sum(visit.count for visit in visits)
        if self.is_empty:
            outputs = evaluate_batch(list(self.joint.outputs.values()), self.pilot, count)
            draws = dict(zip(self.joint.outputs, outputs, strict=True))
            statistics: dict[str, np.ndarray] = {}
        else:
            draws = self._variables(np.concatenate([v.rows[: v.count] for v in visits]))
            table = np.concatenate([v.statistics[: v.count] for v in visits])
            statistics = {
                k: table[:, i].astype(kind) for k, (i, kind) in self.plan.statistics().items()
            }
        statistics["source_chain"] = np.repeat(range(len(visits)), [v.count for v in visits])
        draws = {name: draws[name][None] for name in self.joint.outputs}
        return assemble(self.model, self.joint, draws, {k: x[None] for k, x in statistics.items()})


class Visits:
    """The stays of one reversible-jump chain in one model, and the draws made there."""

    def __init__(self, space: Space, number: int, capacity: int, rng: np.random.Generator) -> None:
        self.proposals, self.jitters, self.count = space.proposals(rng), space.jitters(rng), 0
        self._chain = chain = None if space.is_empty else space.chains[number]
        self.values = chain.values if chain else padded_zeros(space.layout.size)
        if chain:
            self._kernels: list[tuple[Any, Any]] = list(
                zip(space.enters, chain.kernels, strict=True)
            )
            self._scratch = padded_zeros(max(enter.scratch_size for enter in space.enters))
            self.rows = np.empty((capacity + 1, Port.size(chain.plan.row)))
            self.statistics = np.empty(
                (capacity + 1, sum(k.statistic_count for k in chain.kernels))
            )

    def enter(self, values: np.ndarray) -> None:
        if self._chain:
            self.values[: len(values)] = values
            for enter, state in self._kernels:
                enter(state.position, self.values, state.density, scratch=self._scratch)
                state.stale = 1

    def move(self, keep: bool) -> None:
        """One transition of the model's own kernels."""
        if chain := self._chain:
            chain.advance(1, self.rows, self.statistics, chain.drawn - self.count)
        self.count += keep
