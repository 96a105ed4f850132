"""Random variates from a generator whose whole state is four words: xoshiro256++."""

import math

import numpy as np

from mixwell.backends import padded_zeros
from mixwell.native import doubles, routine, words

_U = np.uint64


def new_state(seed: np.random.SeedSequence) -> np.ndarray:
    """On a cache line of its own, or chains on two threads would slow each other severalfold."""
    state = padded_zeros(4, np.uint64)
    state[:] = seed.generate_state(4, np.uint64)
    return state


@routine
def _advanced(a: np.uint64, b: np.uint64, c: np.uint64, d: np.uint64) -> tuple[np.uint64, ...]:
    """64 random bits, and then the next state (Blackman and Vigna 2021)."""
    mixed = a + d
    c ^= a
    d ^= b
    drawn = ((mixed << _U(23)) | (mixed >> _U(41))) + a
    return drawn, a ^ d, b ^ c, c ^ (b << _U(17)), (d << _U(45)) | (d >> _U(19))


@routine
def bits(generator: int) -> np.uint64:
    s = words(generator)
    drawn, s[0], s[1], s[2], s[3] = _advanced(s[0], s[1], s[2], s[3])
    return drawn


@routine
def uniform(generator: int) -> float:
    """In (0, 1), so that its logarithm is finite."""
    return (np.int64(bits(generator) >> _U(12)) + 0.5) * 2.0**-52


def _ziggurat(edge: float = 3.6541528853610088, layers: int = 256) -> np.ndarray:
    """The widths of layers of equal area under exp(-x²/2). The first includes the tail."""
    height = math.exp(-0.5 * edge**2)
    area = edge * height + math.sqrt(math.pi / 2) * math.erfc(edge / math.sqrt(2))
    widths = [area / height, edge]
    while len(widths) < layers:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


_WIDTHS = _ziggurat()
_HEIGHTS = np.exp(-0.5 * _WIDTHS**2)


@routine
def _in_ziggurat(drawn: np.uint64) -> tuple[float, bool]:
    """The point that random bits pick, and whether it is under the curve at any height in its layer."""
    layer = drawn & _U(255)
    x = (np.int64(drawn) >> 11) * 2.0**-52 * _WIDTHS[layer]
    return x, abs(x) < _WIDTHS[layer + _U(1)]


@routine
def _normal_from(generator: int, drawn: np.uint64) -> float:
    while True:
        x, is_inside = _in_ziggurat(drawn)
        if is_inside:
            return x
        layer = drawn & _U(255)
        if layer == 0:
            while True:
                beyond = -math.log(uniform(generator)) / _WIDTHS[1]
                if beyond * beyond < -2 * math.log(uniform(generator)):
                    return math.copysign(_WIDTHS[1] + beyond, x)
        low, high = _HEIGHTS[layer], _HEIGHTS[layer + _U(1)]
        if low + uniform(generator) * (high - low) < math.exp(-0.5 * x * x):
            return x
        drawn = bits(generator)


@routine
def normal(generator: int) -> float:
    """By the ziggurat method (Marsaglia and Tsang 2000)."""
    return _normal_from(generator, bits(generator))


@routine
def normals(generator: int, target: int, count: int) -> None:
    """What `count` calls of `normal` give, with the generator's state kept in registers."""
    s = words(generator)
    a, b, c, d = s[0], s[1], s[2], s[3]
    for i in range(count):
        drawn, a, b, c, d = _advanced(a, b, c, d)
        x, is_inside = _in_ziggurat(drawn)
        if not is_inside:
            s[0], s[1], s[2], s[3] = a, b, c, d
            x = _normal_from(generator, drawn)
            a, b, c, d = s[0], s[1], s[2], s[3]
        doubles(target)[i] = x
    s[0], s[1], s[2], s[3] = a, b, c, d


@routine
def below(generator: int, count: int) -> np.int64:
    """Each of 0 … count - 1 with the same probability."""
    limit = _U(count)
    if limit <= _U(1 << 32):
        # The high half of a product, without a division in all but rare cases (Lemire 2019).
        while True:
            product = (bits(generator) >> _U(32)) * limit
            low = product & _U(0xFFFFFFFF)
            if low >= limit or low >= _U(1 << 32) % limit:
                return np.int64(product >> _U(32))
    while True:
        drawn = bits(generator)
        if drawn >= (_U(0) - limit) % limit:
            return np.int64(drawn % limit)


@routine
def exponential(generator: int) -> float:
    return -math.log(uniform(generator))


@routine
def gamma(generator: int, shape: float) -> float:
    """With rate 1 (Marsaglia and Tsang 2000). NaN unless the shape is positive and finite."""
    if not 0 < shape < math.inf:
        return math.nan
    boost = 1.0
    if shape < 1:
        boost, shape = math.exp(-exponential(generator) / shape), shape + 1.0
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        x = normal(generator)
        v = 1 + c * x
        if v > 0:
            v, u = v * v * v, uniform(generator)
            if u < 1 - 0.0331 * x**4 or math.log(u) < 0.5 * x * x + d * (1 - v + math.log(v)):
                return d * v * boost


@routine
def log_gamma(generator: int, shape: float) -> float:
    """The logarithm of a gamma variate, which is finite where a small shape's variate underflows."""
    if 0 < shape < 1:
        return math.log(gamma(generator, shape + 1.0)) - exponential(generator) / shape
    return math.log(gamma(generator, shape))


@routine
def beta(generator: int, a: float, b: float) -> float:
    if a < 1 and b < 1:
        return 1 / (1 + math.exp(log_gamma(generator, b) - log_gamma(generator, a)))
    x = gamma(generator, a)
    return x / (x + gamma(generator, b))


@routine
def categorical(generator: int, weights: int, count: int, total: float) -> int:
    """An index into the `count` weights at an address, which sum to `total`. It never has weight 0."""
    left, chosen = uniform(generator) * total, 0
    for i in range(count):
        weight = doubles(weights)[i]
        chosen = i if left > 0 and weight > 0 else chosen
        left -= weight
    return chosen


@routine
def categorical_from_logs(generator: int, logs: int, count: int) -> int:
    """The same for log weights, which are overwritten. NaN counts as -inf; -1 if none is finite."""
    x, largest, total = doubles(logs), -math.inf, 0.0
    for i in range(count):
        largest = x[i] if x[i] > largest else largest
    if not abs(largest) < math.inf:
        return -1
    for i in range(count):
        x[i] = math.exp(x[i] - largest) if x[i] > largest - 700 else 0.0
        total += x[i]
    return categorical(generator, logs, count, total)


@routine
def truncated_normal(generator: int, lower: float, upper: float) -> float:
    """A standard normal variate between bounds that may be infinite or far out (Robert 1995)."""
    if not lower < upper:
        return lower if lower == upper else math.nan
    sign = 1.0
    if abs(lower) > abs(upper):
        sign, lower, upper = -1.0, -upper, -lower
    nearest = max(lower, 0.0)
    if (upper - nearest) * (upper + nearest) < 2.5:
        while True:
            x = lower + (upper - lower) * uniform(generator)
            if (x - nearest) * (x + nearest) < 2 * exponential(generator):
                return sign * x
    if lower < 0.6:
        while True:
            x = normal(generator)
            x = abs(x) if lower >= 0 else x
            if lower <= x <= upper:
                return sign * x
    rate = 0.5 * (lower + math.hypot(lower, 2.0))
    while True:
        excess = exponential(generator) / rate
        if lower + excess <= upper and (excess - 1 / rate) ** 2 < 2 * exponential(generator):
            return sign * (lower + excess)
