"""One of the models that a reversible-jump chain moves among."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.analysis.switches import without
from mixwell.backends import Function, Port, padded_zeros
from mixwell.errors import ModelError
from mixwell.graph import Node, Substitution, evaluate_batch, placeholder
from mixwell.model import Model
from mixwell.results import series
from mixwell.results.trace import Trace
from mixwell.sampling.afterwards import Afterwards
from mixwell.sampling.chain import Chain, Schedule
from mixwell.sampling.collect import arrays_in, assemble, places_of_draws, places_of_statistics
from mixwell.sampling.plan import Plan
from mixwell.sampling.target import Layout
from mixwell.tempering.mixture import Mixture
from mixwell.tempering.normalising import check_proper, log_prior_mass
from mixwell.tempering.ordinary import ordinary_run, values_of
from mixwell.tempering.path import Path, summed_out
from mixwell.tempering.search import Search
from mixwell.tempering.symmetry import Symmetry, Values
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

    The fit is over the coordinates of a `Path`. A discrete value is spread over a unit interval.
    """

    def __init__(
        self, model: Model, has_own_jumps: bool, crew: Crew, seed: np.random.SeedSequence
    ) -> None:
        """A user's jump may name any unknown, so then none is summed out or left for later."""
        self.model, self._crew, self._seed = model, crew, seed
        whole = model.freeze()
        kept = [unknown.name for unknown in whole.unknowns if has_own_jumps]
        self._later = Afterwards(model, whole, kept=kept)
        joint = self._later.joint
        check_proper(joint)
        joint = without(joint if has_own_jumps else summed_out(joint), "marginalisation")
        search = Search(joint, crew, seed, folds=True)
        self._search = search if has_own_jumps else search.unordered()
        self.log_prior_mass = log_prior_mass(self._search)
        self.joint, self.layout = joint, Layout(joint)
        self.nodes = [unknown.node for unknown in joint.unknowns]
        self.is_empty = not any(node.size for node in self.nodes)
        self.problems: list[str] = []
        self.chains: Sequence[Chain] = []
        self.pilot: Values = {node: np.zeros((1, *node.shape)) for node in self.nodes}
        self.fit: Mixture | None = None
        self.symmetry: Symmetry | None = None

    def log_density(self, values: Mapping[Node, Node]) -> Node:
        """The joint density in the variables' own units, with expressions in place of unknowns."""
        return Substitution(values)(self.joint.log_density())

    def run_pilot(self, chains: int, tune: int | None) -> None:
        """Warm up the chains, fit to their draws, and compile the jumps."""
        if self.is_empty:
            self._jitter_size = 0
            self.arrive = self._depart = Crossing([], [], [], self.joint.log_density())
            return
        outputs = self.joint.outputs | {u.name: u.node for u in self.joint.unknowns}
        self.plan = plan = Plan(replace(self.joint, outputs=outputs))
        count, draws = max(chains, _PILOT_CHAINS), min(250 + 10 * self.layout.size, 2000)
        schedule = Schedule(draws, plan.default_tune() if tune is None else tune)
        search, rng = self._search, self._search.rng()
        starts = [*[None] * (count // 2), *(search.scattered_starts(count - count // 2) or [])]
        run = ordinary_run(plan, schedule, count, starts, self._crew, self._seed)
        self.chains, self.pilot = run.chains[:chains], values_of(run, self.joint)
        self.enters = [update.block.enter() for update in plan.updates]

        path = search.prior_path.folded(self.pilot, rng)
        points = path.particles_at(self.pilot)[:, : path.size].clip(-1e100, 1e100)
        points[:, path.continuous :] += rng.uniform(-0.5, 0.5, points[:, path.continuous :].shape)
        if np.nan_to_num(series.mixing(points.reshape(count, draws, -1)).rhat).max() > 1.1:
            if path.discrete:
                self.problems.append("Its pilot chains disagree, so a mode may have been missed.")
            else:
                # Where the chains found several modes there may be more, and tempering finds them.
                found = search.explore()
                more = path.particles_from(found.path, found.particles)
                points = np.concatenate([points, more[:, : path.size]])
        self.fit, self.symmetry = Mixture.fit(points), path.symmetry
        self._compile(path, self.fit)

    def _compile(self, path: Path, fit: Mixture) -> None:
        """`arrive` and `depart` both give log(posterior / fit): at a new point, and at the present one."""
        free = [node for node, _ in path.slots]
        spread = {node: placeholder("spread", node.shape) for node in free}
        rounded = Substitution({
            node: x if node.kind == "float" else mw.floor(x + 0.5).astype(int)
            for node, x in spread.items()
        })  # fmt: skip
        point = mw.concatenate([mw.ravel(x) for x in spread.values()])
        log_weight = rounded(path.free.log_density()) - fit.expression(point)
        values = [rounded(path.rebuild(node)) for node in self.nodes]
        self.arrive = Crossing([], list(spread.values()), values, log_weight)

        jitter = {u.node: placeholder("jitter", u.node.shape) for u in path.discrete}
        here = Substitution({spread[x]: path.positions[x] + jitter.get(x, 0.0) for x in free})
        self._depart = Crossing(self.nodes, list(jitter.values()), [], here(log_weight))
        self._jitter_size = path.size - path.continuous

    def renumbered(self, values: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """A point whose components, if they can switch, are in the order of the fit. Given `rng`,
        they are as the model has them instead: in its own order, or else shuffled.
        """
        if not self.symmetry:
            return values
        point: Values = {x: values[self.layout.span(x)].reshape(1, *x.shape) for x in self.nodes}
        if rng is None:
            point = self.symmetry.sorted(point)
        elif order := self._search.order:
            point = order.sorted(point)
        else:
            point = self.symmetry.shuffled(point, rng)
        result = padded_zeros(self.layout.size - 1)
        result[:] = np.concatenate(list(point.values()), axis=None)
        return result

    def depart(self, values: np.ndarray, jitter: np.ndarray) -> float:
        return self._depart(self.renumbered(values), jitter)[1]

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
            logs.append(self.depart(values, jitter))
        if not (usable := np.isfinite(logs)).any():
            raise ModelError("its density is zero, or is lost to rounding, at all of its draws")
        return float(np.median(np.array(logs)[usable]))

    def trace(self, visits: Sequence["Visits"]) -> Trace:
        """Chains spend unequal times here, so their draws are joined into one."""
        count = sum(visit.count for visit in visits)
        if self.is_empty:
            outputs = evaluate_batch(list(self.joint.outputs.values()), self.pilot, count)
            draws = {name: x[None] for name, x in zip(self.joint.outputs, outputs, strict=True)}
            statistics = {}
        else:
            rows = np.concatenate([visit.rows[: visit.count] for visit in visits])
            table = np.concatenate([visit.statistics[: visit.count] for visit in visits])
            draws = arrays_in(rows[None], places_of_draws(self.plan.outputs))
            statistics = arrays_in(table[None], places_of_statistics(self.plan))
        statistics["source_chain"] = np.repeat(range(len(visits)), [v.count for v in visits])[None]
        recorded = {name: draws[name] for name in self._later.var_names or self.joint.outputs}
        return assemble(self.model, self._later.completed(recorded, self._seed), statistics)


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
