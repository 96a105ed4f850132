"""Hamiltonian dynamics, shared by NUTS and static HMC.

Momentum lives in whitened coordinates z, where x = diag(scale) · mixing · z and the mass matrix is
the identity. `mixing` is symmetric: the identity, a full matrix, or the identity plus
Σ weightⱼ uⱼuⱼᵀ over `rank` orthonormal directions.

Where the target is nearly a standard normal in z, the kernel `rotates`: it follows that normal's
dynamics exactly, and is kicked only by the rest of the force (Shahbaba et al. 2014). One step can
then be a quarter turn, which gives an independent draw for a single gradient.

A point is a block of memory: its log density and kinetic energy, then its position, its force
(the gradient in z), its momentum and, if the kernel rotates, z.
"""

import math
from typing import Any

from mixwell.kernels.random import normal
from mixwell.kernels.state import evaluate, record_type
from mixwell.native import (
    LANES,
    add_scaled,
    copy,
    dot,
    doubles,
    load,
    record_at,
    routine,
    splat,
    store,
    total,
)

STATISTICS = {
    "lp": float,
    "energy": float,
    "acceptance_rate": float,
    "step_size": float,
    "n_steps": int,
    "tree_depth": int,
    "diverging": bool,
    "reached_max_treedepth": bool,
}
RECORD = record_type(
    list(STATISTICS),
    integers="""
        centre rotates scale mixing directions weights points stack gradient buffer moments history
        rank current max_depth depth_limit max_halvings needs_step_search
        iteration step_age fits_scale history_count history_capacity
        was_refined refined_steps unresolved_steps gradients_in_window window_end stage
    """,
    numbers="step target_accept tolerance path_length",
)
record_of = record_at(RECORD)

DENSE = -1
# The energy error beyond which a trajectory has diverged.
DIVERGENCE = 1000.0
# Six points can be in use in a tree; two more serve a step that is being refined.
POINTS = 8
# A little over a quarter turn, which makes up for the draws that are rejected.
LONGEST_ROTATION = 1.65


def point_size(stride: int) -> int:
    return LANES + 4 * stride


@routine
def point(k: Any, number: int) -> int:
    return k.points + 8 * number * (LANES + 4 * k.stride)


@routine
def position(point: int) -> int:
    return point + 8 * LANES


@routine
def force(k: Any, point: int) -> int:
    return point + 8 * (LANES + k.stride)


@routine
def momentum(k: Any, point: int) -> int:
    return point + 8 * (LANES + 2 * k.stride)


@routine
def _whitened(k: Any, point: int) -> int:
    return point + 8 * (LANES + 3 * k.stride)


@routine
def energy(point: int) -> float:
    """The Hamiltonian, or infinity for NaN."""
    value = doubles(point)[1] - doubles(point)[0]
    return value if value < math.inf else math.inf


@routine
def _mix(k: Any, result: int, vector: int) -> None:
    stride, rows = k.stride, k.mixing if k.rank == DENSE else k.directions
    if k.rank == DENSE:
        weights = doubles(vector)
        for i in range(0, stride, LANES):
            even, odd = splat(0.0), splat(0.0)
            for j in range(0, k.size, 2):
                even += splat(weights[j]) * load(rows, j * stride + i)
                odd += splat(weights[j + 1]) * load(rows, (j + 1) * stride + i)
            store(result, i, even + odd)
        return
    start = vector
    for j in range(k.rank):
        direction = rows + 8 * j * stride
        along = doubles(k.weights)[j] * dot(direction, vector, stride)
        add_scaled(result, start, along, direction, stride)
        start = result


@routine
def _arrive(k: Any, at: int, kick: float) -> None:
    """Evaluate the density and the force at a point's position, and kick its momentum."""
    doubles(at)[0] = evaluate(k, position(at), k.gradient)
    k.gradients_in_window += 1
    stride, scale, gradient, f, p = k.stride, k.scale, k.gradient, force(k, at), momentum(k, at)
    if k.rank:
        for i in range(0, stride, LANES):
            store(gradient, i, load(scale, i) * load(gradient, i))
        _mix(k, f, gradient)
    mixed, rotates, z, twice_kinetic = k.rank != 0, k.rotates, _whitened(k, at), splat(0.0)
    for i in range(0, stride, LANES):
        push = load(f, i) if mixed else load(scale, i) * load(gradient, i)
        if rotates:
            push += load(z, i)
        kicked = load(p, i) + splat(kick) * push
        store(f, i, push)
        store(p, i, kicked)
        twice_kinetic += kicked * kicked
    doubles(at)[1] = 0.5 * total(twice_kinetic)


@routine
def leapfrog(k: Any, start: int, end: int, step: float) -> None:
    """One step from a point to another, or to itself."""
    stride, scale = k.stride, k.scale
    x, f, p = position(start), force(k, start), momentum(k, start)
    new_x, new_p = position(end), momentum(k, end)
    if k.rotates:
        cosine, sine = splat(math.cos(step)), splat(math.sin(step))
        z, new_z = _whitened(k, start), _whitened(k, end)
        for i in range(0, stride, LANES):
            old, half = load(z, i), load(p, i) + splat(0.5 * step) * load(f, i)
            store(new_z, i, cosine * old + sine * half)
            store(new_p, i, cosine * half - sine * old)
        if k.rank:
            _mix(k, k.buffer, new_z)
        offset = k.buffer if k.rank else new_z
        for i in range(0, stride, LANES):
            store(new_x, i, load(k.centre, i) + load(scale, i) * load(offset, i))
    elif k.rank:
        add_scaled(new_p, p, 0.5 * step, f, stride)
        velocity = k.buffer
        _mix(k, velocity, new_p)
        for i in range(0, stride, LANES):
            store(new_x, i, load(x, i) + splat(step) * load(scale, i) * load(velocity, i))
    else:
        for i in range(0, stride, LANES):
            half = load(p, i) + splat(0.5 * step) * load(f, i)
            store(new_p, i, half)
            store(new_x, i, load(x, i) + splat(step) * load(scale, i) * half)
    _arrive(k, end, 0.5 * step)


@routine
def _whiten(k: Any, at: int) -> None:
    z, x, centre, scale = (
        _whitened(k, at),
        doubles(position(at)),
        doubles(k.centre),
        doubles(k.scale),
    )
    for i in range(k.stride):
        doubles(z)[i] = (x[i] - centre[i]) / scale[i] if i < k.size else 0.0
    for j in range(k.size if k.rank == DENSE else k.rank):
        direction = k.directions + 8 * j * k.stride
        along = (1 / (1 + doubles(k.weights)[j]) - 1) * dot(direction, z, k.stride)
        add_scaled(z, z, along, direction, k.stride)


@routine
def begin(k: Any) -> int:
    """The current point, brought up to date, with a new momentum."""
    # Thinning must not hide a divergence, so the next draw that is kept reports it.
    k.diverging *= k.thinned_out
    at = point(k, k.current)
    if k.stale:
        copy(position(at), k.position, k.stride)
        if k.rotates:
            _whiten(k, at)
        _arrive(k, at, 0.0)
        k.stale = 0
    p, generator = doubles(momentum(k, at)), k.generator
    for i in range(k.size):
        p[i] = normal(generator)
    for i in range(k.size, k.stride):
        p[i] = 0.0
    doubles(at)[1] = 0.5 * dot(momentum(k, at), momentum(k, at), k.stride)
    return at


@routine
def finish(k: Any, chosen: int) -> None:
    """Make a point the chain's state."""
    if not k.status:
        k.current = (chosen - k.points) // (8 * (LANES + 4 * k.stride))
        copy(k.position, position(chosen), k.stride)
        k.logp = k.lp = doubles(chosen)[0]
        k.energy, k.step_size = energy(chosen), k.step
