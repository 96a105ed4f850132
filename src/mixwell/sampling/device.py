"""All chains at once on a JAX device, moved by BlackJAX's NUTS.

The host compiles the plan and places the chains as usual. The graphs of the plan's functions are
then lowered to JAX, and a slice of every chain is one call, vectorised over the chains.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from mixwell.analysis.switches import without
from mixwell.backends.xla import Lowered, jax, jnp, with_gradient
from mixwell.errors import ModelError, SamplingError
from mixwell.graph import Node
from mixwell.sampling.chain import Chain, Schedule
from mixwell.sampling.job import Job
from mixwell.sampling.plan import Plan
from mixwell.sampling.runner import Run
from mixwell.sampling.steps import NUTS
from mixwell.sampling.store import Store

# isort: split
from blackjax import nuts
from blackjax.adaptation.mass_matrix import welford_algorithm
from blackjax.adaptation.step_size import dual_averaging_adaptation
from blackjax.adaptation.window_adaptation import build_schedule

DEFAULT_TUNE = 400
SLICE_SECONDS = 0.08
# The most draws of a chain, and the most numbers in all, that one call returns.
_SLICE_DRAWS, _SLICE_NUMBERS = 256, 2**22


def find_device(name: str) -> Any:
    try:
        return jax.devices("gpu" if name == "gpu" else None)[0]
    except RuntimeError:
        raise SamplingError(
            f'device="{name}", but JAX finds no GPU, only {jax.default_backend()}. Install JAX for '
            'your card, as with pip install "jax[cuda12]"; or leave `device` out to use the CPU'
        ) from None


class _Walker(NamedTuple):
    """All of one chain's state."""

    key: Any
    completed: Any
    # Whether a transition since the last draw has diverged, which thinning must not hide.
    diverged: Any
    point: Any
    step_tuning: Any
    inverse_mass: Any
    # Of the positions and the gradients in this window of warm-up, one after the other.
    moments: Any


def _parts(vector: Any, placed: Sequence[tuple[Node, int]]) -> list[Any]:
    return [vector[at : at + node.size].reshape(node.shape) for node, at in placed]


class _Kernel:
    """Pure functions of one chain. `data` holds the model's large constants."""

    def __init__(self, chain: Chain, capacity: int) -> None:
        plan, schedule, density = chain.plan, chain.schedule, chain.kernels[0].density
        (update,), self._capacity = plan.updates, capacity
        assert isinstance(update.step, NUTS)
        self._step = update.step
        self._block, self._tune, self._thin = update.block, schedule.tune or 0, schedule.thin
        *_, totals, slopes = update.target.ports
        self._settings = _parts(density, self._block.settings)
        inputs = [node for node, _ in (*self._block.slots, *self._block.settings)]
        self.target = Lowered([node for node, _ in (totals.writes[0], *slopes.writes)], inputs)
        self.outputs = Lowered([self._block.rebuild(x) for x in plan.outputs.values()], inputs)
        self._step_tuner = dual_averaging_adaptation(self._step.target_accept)
        self._moments = welford_algorithm(is_diagonal_matrix=True)
        # For each transition of warm-up: whether it is in a window, and whether it ends one.
        self._windows = np.array([*build_schedule(self._tune, 20, 50, 15).tolist(), (0, 0)], bool)

    def _flat(self, lowered: Lowered, data: Any, position: Any) -> Any:
        parts = [*_parts(position, self._block.slots), *self._settings]
        return jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, lowered(data, *parts))])

    def _log_density(self, data: Any) -> Any:
        def value_and_slopes(position: Any) -> tuple[Any, Any]:
            results = self._flat(self.target, data[0], position)
            return jnp.where(results[0] < jnp.inf, results[0], -jnp.inf), results[1:]

        return with_gradient(value_and_slopes)

    def _new_window(self) -> dict[str, Any]:
        size = self._block.size
        return {
            "step_tuning": self._step_tuner[0](size**-0.25),
            "moments": self._moments[0](2 * size),
        }

    def start(self, data: Any, key: Any, position: Any) -> _Walker:
        point = nuts.init(position, self._log_density(data))
        slopes = jnp.abs(point.logdensity_grad)
        inverse_mass = jnp.where(slopes > 0, 1 / slopes, 1.0).clip(1e-20, 1e20)
        return _Walker(key, 0, False, point, inverse_mass=inverse_mass, **self._new_window())

    def _adapted(self, walker: _Walker, acceptance: Any) -> _Walker:
        """The metric is the diagonal that best fits draws and gradients (arXiv 2603.18845)."""
        in_window, ends_window = jnp.asarray(self._windows)[walker.completed]
        seen = jnp.concatenate([walker.point.position, walker.point.logdensity_grad])
        walker = walker._replace(
            step_tuning=self._step_tuner[1](walker.step_tuning, acceptance),
            moments=_choose(in_window, self._moments[1](walker.moments, seen), walker.moments),
        )
        of_positions, of_gradients = jnp.split(self._moments[2](walker.moments)[0], 2)
        fitted = jnp.sqrt(of_positions / of_gradients)
        fitted = jnp.where(jnp.isfinite(fitted) & (fitted > 0), fitted, walker.inverse_mass)
        return _choose(
            ends_window, walker._replace(inverse_mass=fitted, **self._new_window()), walker
        )

    def _transition(self, data: Any, walker: _Walker) -> tuple[_Walker, Any]:
        tuning, adapting = walker.step_tuning, walker.completed < self._tune
        settled = ~adapting & (self._tune > 0)
        step = jnp.exp(jnp.where(settled, tuning.log_step_size_avg, tuning.log_step_size))
        key, used = jax.random.split(walker.key)
        depth = self._step.max_depth
        point, info = nuts.build_kernel()(
            used, walker.point, self._log_density(data), step, walker.inverse_mass, depth
        )
        diverged = walker.diverged | info.is_divergent
        is_thinned_out = ~adapting & ((walker.completed + 1 - self._tune) % self._thin != 0)
        statistics = {
            "lp": point.logdensity,
            "energy": info.energy,
            "acceptance_rate": info.acceptance_rate,
            "step_size": step,
            "n_steps": info.num_integration_steps,
            "tree_depth": info.num_trajectory_expansions,
            "diverging": diverged,
            "reached_max_treedepth": (info.num_trajectory_expansions == depth) & ~info.is_turning,
        }
        walker = walker._replace(key=key, point=point, diverged=diverged & is_thinned_out)
        walker = _choose(adapting, self._adapted(walker, info.acceptance_rate), walker)
        row = jnp.array([statistics.get(name, 0) for name in self._step.statistics], float)
        return walker._replace(completed=walker.completed + 1), row

    def advance(self, data: Any, walker: _Walker, until: Any) -> tuple[_Walker, Any, Any]:
        """Go on until so many transitions are complete. Returns the rows and statistics as well."""

        def drawn(walker: _Walker) -> Any:
            return jnp.maximum(walker.completed - self._tune, 0) // self._thin

        def go_on(carry: tuple[_Walker, Any, Any]) -> tuple[_Walker, Any, Any]:
            # A row is written over until its draw is complete.
            at = drawn(carry[0]) - drawn(walker)
            moved, row = self._transition(data, carry[0])
            return moved, carry[1].at[at].set(moved.point.position), carry[2].at[at].set(row)

        buffers: Any = [
            jnp.zeros((self._capacity, n)) for n in (self._block.size, len(self._step.statistics))
        ]
        moved, positions, statistics = jax.lax.while_loop(
            lambda carry: carry[0].completed < until, go_on, (walker, buffers[0], buffers[1])
        )
        return (
            moved,
            jax.vmap(lambda x: self._flat(self.outputs, data[1], x))(positions),
            statistics,
        )


def _choose(condition: Any, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), first, second)


class _DeviceChain(Chain):
    """Between slices its state is on the host, as the leaves of a `_Walker`."""

    leaves: list[np.ndarray]

    def arrive_at(self, leaves: list[np.ndarray]) -> None:
        self.leaves, tune = leaves, self.schedule.tune or 0
        self._record.set(completed=int(leaves[1]))
        self.warmed_up, self.tuned = self.completed >= tune, min(self.completed, tune)
        self.drawn = (self.completed - self.tuned) // self.schedule.thin

    def snapshot(self) -> dict[str, np.ndarray]:
        return {str(number): np.array(leaf) for number, leaf in enumerate(self.leaves)}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        self.arrive_at(list(saved.values()))


class DeviceJob(Job):
    @classmethod
    def of(cls, job: Job) -> Self:
        for unknown in job.joint.unknowns:
            if unknown.is_discrete:
                raise ModelError(f"{unknown.name!r} is discrete, and a `device` runs only NUTS")
        named = job.steps[0].names if job.steps else None
        if named is not None and (left := {u.name for u in job.joint.unknowns} - set(named)):
            raise ValueError(f"a `device` runs one pm.NUTS, which must move {min(left)!r} too")
        return cls(**vars(replace(job, joint=without(job.joint, "sharding"))))

    def plan(self) -> Plan:
        return Plan(self.joint, self.steps or [self.default], self.default, self.var_names)

    def start(self, draws: int) -> list[Chain]:
        """One chain is warmed up on the host if there are effects to centre, and all share its choice."""
        chains = super().start(draws)
        plan = chains[0].plan
        if (block := plan.updates[0].block).effects:
            scout = Chain(plan, Schedule(0), self.seeds()[0].spawn(1)[0])
            scout.place(chains[0].values, [chains[0].kernels[0].position])
            Run([scout]).finish(1, lambda: None)
            enter = block.enter()
            for chain in chains:
                (state,) = chain.kernels
                state.density = scout.kernels[0].density
                enter(state.position, chain.values, state.density)
        return chains

    def chain(self, plan: Plan, draws: int, seed: np.random.SeedSequence) -> Chain:
        tune = DEFAULT_TUNE if self.tune is None else self.tune
        return _DeviceChain(plan, Schedule(draws, tune, self.thin), seed)


class DeviceRun(Run):
    chains: Sequence[_DeviceChain]
    _structure: Any

    def __init__(self, chains: Sequence[Any], store: Store | None, device: Any) -> None:
        plan, self._device = chains[0].plan, device
        width = plan.layout.size + sum(node.size for node in plan.outputs.values())
        self._capacity = min(_SLICE_DRAWS, _SLICE_NUMBERS // (len(chains) * width) + 1)
        keys = np.array([chain.generator[:1].view(np.uint32) for chain in chains])
        positions = np.array([chain.kernels[0].position for chain in chains])
        with jax.enable_x64(), jax.default_device(device):
            kernel = _Kernel(chains[0], self._capacity)
            self._data = kernel.target.data(device), kernel.outputs.data(device)
            start, advance = (jax.vmap(f, (None, 0, 0)) for f in (kernel.start, kernel.advance))
            leaves, self._structure = jax.tree.flatten(
                jax.device_get(jax.jit(start)(self._data, keys, positions))
            )
            walkers, until = self._structure.unflatten(leaves), np.zeros(len(chains), np.int64)
            self._advance_all = jax.jit(advance).lower(self._data, walkers, until).compile()
        for number, chain in enumerate(chains):
            chain.arrive_at([leaf[number] for leaf in leaves])
        super().__init__(chains, store)
        self._count = 1

    def finish(self, cores: int, report: Callable[[], None], deadline: float = math.inf) -> bool:
        """Tempering may go on from the chains' `values`, so those are brought up to date."""
        finished, leave = super().finish(cores, report, deadline), self.plan.updates[0].block.leave
        for chain in self.chains:
            (state,) = chain.kernels
            state.position = self._structure.unflatten(chain.leaves).point.position
            leave(state.position, chain.values, state.density)
        return finished

    def _thread_count(self, cores: int) -> int:
        return 1

    def _optimise_what_pays(self, cpu_seconds: float, done: int) -> None:
        """The host's code has done its work."""

    def _slice(self, buffers: Sequence[Sequence[np.ndarray]]) -> None:
        began, until = time.perf_counter(), []
        for chain, (rows, _) in zip(self.chains, buffers, strict=True):
            draws = chain.drawn + min(len(rows), self._capacity)
            end = (chain.schedule.tune or 0) + draws * chain.schedule.thin
            until.append(min(chain.completed + self._count, end))
        leaves = map(np.array, zip(*[chain.leaves for chain in self.chains], strict=True))
        with jax.enable_x64(), jax.default_device(self._device):
            walkers, *made = jax.device_get(
                self._advance_all(self._data, self._structure.unflatten(leaves), np.array(until))
            )
        moved, done = jax.tree.leaves(walkers), 0
        for number, chain in enumerate([] if self.chains[0].abort[0] else self.chains):
            first, before = chain.drawn, chain.completed
            chain.arrive_at([leaf[number] for leaf in moved])
            done = max(done, chain.completed - before)
            for buffer, new in zip(buffers[number], made, strict=True):
                buffer[: chain.drawn - first] = new[number, : chain.drawn - first]
        fitting = int(done * SLICE_SECONDS / (time.perf_counter() - began))
        self._count = max(1, min(fitting, 4 * self._count))

    def _slices(self) -> None:
        while not self._stopping and not all(chain.finished for chain in self.chains):
            with ExitStack() as held:
                numbers = range(len(self.chains))
                self._slice([held.enter_context(self.store.slice_of(n)) for n in numbers])
