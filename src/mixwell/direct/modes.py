"""The modes of a posterior, by climbing from many starts."""

import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mixwell.analysis.switches import without
from mixwell.backends import padded_zeros
from mixwell.errors import ConvergenceWarning, suggests_keywords
from mixwell.graph import as_node, evaluate
from mixwell.kernels.ascent import ascend
from mixwell.kernels.climb import climb
from mixwell.kernels.state import State
from mixwell.model import Joint, Model, current_model
from mixwell.native.blas import serial_blas
from mixwell.sampling.afterwards import Afterwards
from mixwell.sampling.chain import Chain, Schedule, point_at
from mixwell.sampling.forward import NoExactDrawsError, draw_prior
from mixwell.sampling.plan import Plan
from mixwell.sampling.progress import progress_bars
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.start import place_chains
from mixwell.sampling.steps import NUTS, Metropolis, check_count
from mixwell.sampling.steps.base import Update
from mixwell.sampling.target import DENSITY_PARTS, Block

_MOST_ROUNDS = 100
_ROUGH_STEPS, _PROBES = 50, 6


@dataclass(eq=False)
class _Summit:
    height: float
    values: np.ndarray
    position: np.ndarray
    converged: bool


def runaway(update: Update, state: State, values: np.ndarray) -> str | None:
    """An unknown down whose funnel the density keeps rising. At a mode on a bound it levels off."""
    block, slopes = update.block, padded_zeros(update.block.size)
    update.target(state.position, values, state.density, slopes)
    # Where a climb ends on the limits of floating point, the slope can be anything.
    falling = ((state.position < -25) & (slopes < -0.5)) | (state.position < -100)
    for unknown, value, (free, at) in zip(block.unknowns, block.values, block.slots, strict=True):
        if value is not free and falling[at : at + free.size].any():
            return unknown.name
    return None


class _Climber:
    """Alternates between L-BFGS on the continuous unknowns and a sweep over the discrete ones."""

    def __init__(self, joint: Joint) -> None:
        self.plan = Plan(joint, [NUTS(), Metropolis()], jacobian=False)
        self._enters = [update.block.enter() for update in self.plan.updates]
        self._whole = whole = Block(self.plan.layout, joint.unknowns)
        self._enter_whole, self._target = whole.enter(), whole.target(False, jacobian=False)
        self._slopes, self._density = padded_zeros(whole.size), padded_zeros(DENSITY_PARTS)
        sizes = [free.size for free in whole.free]
        self._is_discrete = np.repeat([u.is_discrete for u in joint.unknowns], sizes)
        self._bounds = [np.zeros(0), np.zeros(0)]
        for unknown in (u for u in joint.unknowns if u.is_discrete):
            support = unknown.prior.support.fixed()
            for side, (bound, default) in enumerate(
                [(support.lower, -np.inf), (support.upper, np.inf)]
            ):
                limits = as_node(default if bound is None else bound).eval()
                limits = np.broadcast_to(limits, unknown.node.shape)
                self._bounds[side] = np.append(self._bounds[side], limits)

    def _height(self, position: np.ndarray, values: np.ndarray) -> float:
        given = padded_zeros(len(position))
        given[:] = position
        failed = self._target(given, values, self._density, self._slopes)
        return self._density[0] if not failed and self._density[0] < np.inf else -np.inf

    def _position(self, chain: Chain) -> np.ndarray:
        position = padded_zeros(self._whole.size)
        self._enter_whole(position, chain.values, self._density)
        return position

    def summit_at(self, values: np.ndarray, chain: Chain) -> _Summit:
        """Put a chain at a point, which needn't be a true summit."""
        chain.values[: values.size] = values
        position = self._position(chain)
        return _Summit(self._height(position, chain.values), chain.values.copy(), position, False)

    def scatter(self, chain: Chain, rng: np.random.Generator) -> None:
        """Chains start where the density is high, which would hide the lesser modes. So move one to
        a plain draw from the prior, or, if there is none, by a step of up to a hundred units.
        """
        position, values = self._position(chain), padded_zeros(len(chain.values))
        values[:] = chain.values
        try:
            for node, drawn in draw_prior(self.plan.joint, 1, rng).values.items():
                values[self.plan.layout.span(node)] = drawn.ravel()
            self._enter_whole(position, values, self._density)
        except NoExactDrawsError:
            position += ~self._is_discrete * rng.normal(size=len(position)) * 100 ** rng.random()
        if self._height(position, values) > -np.inf:
            self._whole.leave(position, chain.values, self._density)

    def climb(
        self, chain: Chain, iterations: int, keeps_discrete: bool = False, rough: bool = False
    ) -> _Summit:
        """With `keeps_discrete`, the continuous unknowns first adjust to the discrete start."""
        worthwhile, patience = (1.0, 4) if rough else (1e-13, 30)
        kernels = list(zip(self.plan.updates, chain.kernels, self._enters, strict=True))
        for round_number in range(_MOST_ROUNDS):
            converged, changed = True, 0
            for update, state, enter in kernels[::-1]:
                enter(state.position, chain.values, state.density)
                if update.step.uses_gradient:
                    found = climb(state, worthwhile, patience, iterations)
                    converged = found.converged and not runaway(update, state, chain.values)
                elif round_number or not keeps_discrete:
                    changed = ascend(state.record, *self._bounds)
                chain.raise_failure()
                update.block.leave(state.position, chain.values, state.density)
            if not self._is_discrete.any() or (round_number and not changed):
                break
        position = self._position(chain)
        height = self._height(position, chain.values)
        # On a density without a maximum, a climb ends on a spike as thin as the rounding errors.
        nudged = position * (1 + 1e-13 * ~self._is_discrete * np.cos(np.arange(len(position))))
        converged &= not -np.inf < self._height(nudged, chain.values) < height - 1
        return _Summit(height, chain.values.copy(), position, converged and not changed)

    def is_same(self, higher: _Summit, lower: _Summit, depth: float = 1e-6) -> bool:
        """Whether they have the same discrete values, and no valley of that depth lies between them."""
        if (higher.position != lower.position)[self._is_discrete].any():
            return False
        level = min(higher.height, lower.height) - depth - 1e-12 * abs(lower.height)
        return all(
            self._height(lower.position + share * (higher.position - lower.position), lower.values)
            > level
            for share in (0.47, 0.23, 0.09, 0.02, 0.71, 0.004, 0.89)
        )


def rival_modes(model: Model, initial: np.ndarray) -> list[np.ndarray]:
    """Of a plain function: modes of like height about as far from `initial` as the one it leads to.

    Chains that start together far from any mode all tend to run to the same one. The list is
    empty unless there are several.
    """
    climber, rng = _Climber(model.freeze()), np.random.default_rng(0)
    chain = Chain(climber.plan, Schedule(0), np.random.SeedSequence(0))
    margin = 10.0 + initial.size

    def summit_above(x: np.ndarray) -> _Summit:
        chain.values[: x.size] = x
        return climber.climb(chain, _ROUGH_STEPS, rough=True)

    start = climber.summit_at(initial.ravel(), chain)
    if (
        start.height == -np.inf
        or (first := summit_above(initial.ravel())).height < start.height + margin
    ):
        return []
    way, found = first.values[: initial.size] - initial.ravel(), [first]
    for probe in initial.ravel() + way * [
        -np.ones(way.size),
        *rng.normal(size=(_PROBES, way.size)),
    ]:
        # The function may not be meant for points that no chain would have tried.
        with suppress(ArithmeticError, ValueError):
            point = climber.summit_at(probe, chain)
            if point.height > -np.inf and not any(climber.is_same(x, point) for x in found):
                summit = summit_above(probe)
                if not any(climber.is_same(x, summit, margin) for x in found):
                    found.append(summit)
    level = max(summit.height for summit in found) - margin
    found = [summit for summit in found if summit.height > level]
    return [
        summit.values[: initial.size].reshape(initial.shape) for summit in found if found != [first]
    ]


@suggests_keywords
def find_modes(
    restarts: int = 50,
    *,
    maxeval: int = 5000,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    model: Model | None = None,
) -> list[dict[str, np.ndarray]]:
    """The distinct local modes that `restarts` climbs reach, best first, each as `find_MAP` gives it.

    Discrete variables are included: at a mode, no change of one element raises the density.
    The list can be passed to `pm.sample` as `initvals`, which starts a chain in each mode.
    """
    restarts, maxeval = check_count("restarts", restarts, 1), check_count("maxeval", maxeval, 1)
    model = current_model(model)
    joint = without(Afterwards(model, model.freeze()).joint, ["centring", "marginalisation"])
    seed = seed_sequence(random_seed)
    summits: list[_Summit] = []
    rng = np.random.default_rng(seed)
    with (
        serial_blas(),
        progress_bars(lambda: [("restarts", len(summits), restarts)], progressbar) as refresh,
    ):
        climber = _Climber(joint)
        chains = [Chain(climber.plan, Schedule(0), seed) for _ in range(restarts)]
        place_chains(chains, None, rng)
        for number, chain in enumerate(chains):
            if number % 2:
                climber.scatter(chain, rng)
            summits.append(climber.climb(chain, maxeval, keeps_discrete=number % 4 < 2))
            refresh()
        summits.sort(key=lambda summit: -summit.height)
        modes: list[_Summit] = []
        for summit in summits:
            usable = summit.converged and summit.height > -np.inf
            if usable and not any(climber.is_same(mode, summit) for mode in modes):
                modes.append(summit)
    if not modes or not summits[0].converged:
        warnings.warn(
            f"The highest climb found no summit in {maxeval} steps. The density may have no "
            "maximum, as in a hierarchical model whose scale can shrink to zero.",
            ConvergenceWarning,
            stacklevel=3,
        )
    outputs = list(joint.outputs.values())
    return [
        dict(
            zip(joint.outputs, evaluate(outputs, point_at(climber.plan, mode.values)), strict=True)
        )
        for mode in modes or summits[:1]
    ]
