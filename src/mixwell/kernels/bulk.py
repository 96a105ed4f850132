"""Loops over whole arrays, for the work that follows sampling."""

import math

from mixwell.kernels.random import normals, uniform
from mixwell.native import EntryPoint, call, doubles, integers, routine


@EntryPoint
def fill_normal(generator: int, target: int, count: int) -> int:
    normals(generator, target, count)
    return 0


@EntryPoint
def fill_uniform(generator: int, target: int, count: int) -> int:
    for i in range(count):
        doubles(target)[i] = uniform(generator)
    return 0


@routine
def _poisson(generator: int, mean: float) -> float:
    """By inversion for a small mean, and otherwise by transformed rejection (Hörmann 1993)."""
    while mean < 20:
        u, mass, k, terms = uniform(generator), math.exp(-mean), 0.0, 0.0
        below = mass
        while True:
            # Several terms between branches, since where to stop can't be predicted.
            for _ in range(6):
                k, terms = k + (u > below), terms + 1
                mass *= mean / terms
                below += mass
            if u <= below:
                return k
            if mass == 0:
                break
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = uniform(generator) - 0.5, uniform(generator)
        edge = 0.5 - abs(u)
        k = float(math.floor((2 * a / edge + b) * u + mean + 0.43))
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return k
        if k >= 0 and (edge >= 0.013 or v <= edge):
            height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
            if math.log(height) <= k * math.log(mean) - mean - math.lgamma(k + 1):
                return k


@EntryPoint
def replace_by_poisson(generator: int, means: int, count: int) -> int:
    for i in range(count):
        doubles(means)[i] = _poisson(generator, doubles(means)[i])
    return 0


@EntryPoint
def map_rows(
    entry: int, source: int, target: int, scratch: int, count: int, width: int, target_width: int
) -> int:
    """Apply a compiled graph of two ports to each row. Returns its first status that isn't 0."""
    code, table = integers(entry)[0], integers(entry)[1]
    for row in range(count):
        given, result = source + 8 * row * width, target + 8 * row * target_width
        status = call(code, (given, result, 0, 0, table, scratch))
        if status:
            return status
    return 0
