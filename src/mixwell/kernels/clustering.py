"""Gibbs sweeps of a Gaussian mixture with a normal–inverse-Wishart prior on each component.

The data are in units in which the prior's mean is 0 and its scale matrix is the identity.
"""

import math
from typing import Any

import numpy as np

from mixwell.kernels import random
from mixwell.native import EntryPoint, doubles, int32s, record_at, routine

_INTEGERS = """
    rows dimension data labels generator collapsed infinite
    components table log_terms weights work
"""
MIXTURE = np.dtype(
    [(name, np.int64) for name in _INTEGERS.split()]
    + [(name, np.float64) for name in ("concentration", "mean_precision", "freedom")],
    align=True,
)
_mixture_at = record_at(MIXTURE)

# A component's row of the table has these numbers; then the posterior's mean and scale matrix;
# then the centre of its density and the lower triangular matrix that whitens about that centre.
_COUNT, _LOG_FACTOR, _POWER, _NUMBERS = range(4)


@routine
def row_size(dimension: int) -> int:
    return _NUMBERS + 2 * dimension * (dimension + 1)


@routine
def _parts(m: Any, component: int) -> Any:
    d = m.dimension
    numbers = m.table + 8 * component * row_size(d)
    mean = numbers + 8 * _NUMBERS
    centre = mean + 8 * d * (d + 1)
    return (
        doubles(numbers),
        doubles(mean),
        doubles(mean + 8 * d),
        doubles(centre),
        doubles(centre + 8 * d),
    )


@routine
def _clear(m: Any, component: int) -> None:
    d = m.dimension
    numbers, mean, scale, _, _ = _parts(m, component)
    numbers[_COUNT] = 0.0
    for a in range(d):
        mean[a] = 0.0
        for b in range(d):
            scale[a * d + b] = a == b


@routine
def _include(m: Any, component: int, row: int, sign: float) -> None:
    """Add a row to a component's posterior, or with a sign of -1 take it out."""
    d = m.dimension
    numbers, mean, scale, _, _ = _parts(m, component)
    x, precision = doubles(m.data + 8 * row * d), m.mean_precision + numbers[_COUNT]
    share = sign / (precision + sign)
    for a in range(d):
        for b in range(a + 1):
            scale[a * d + b] += precision * share * (x[a] - mean[a]) * (x[b] - mean[b])
    for a in range(d):
        mean[a] += share * (x[a] - mean[a])
    numbers[_COUNT] += sign
    if numbers[_COUNT] == 0:
        _clear(m, component)


@routine
def _tally(m: Any, components: int) -> None:
    """Find the posteriors afresh, which also keeps rounding errors from piling up."""
    for component in range(components):
        _clear(m, component)
    for row in range(m.rows):
        _include(m, int32s(m.labels)[row], row, 1.0)


@routine
def _invert_triangle(matrix: Any, d: int) -> None:
    for a in range(d):
        matrix[a * d + a] = 1 / matrix[a * d + a]
        for b in range(a):
            total = 0.0
            for c in range(b, a):
                total += matrix[a * d + c] * matrix[c * d + b]
            matrix[a * d + b] = -total * matrix[a * d + a]


@routine
def _whiten(scale: Any, whitening: Any, d: int) -> None:
    """The inverse of the Cholesky factor."""
    for a in range(d):
        for b in range(a + 1):
            rest = scale[a * d + b]
            for c in range(b):
                rest -= whitening[a * d + c] * whitening[b * d + c]
            # No pivot is below the prior's, but for rounding.
            whitening[a * d + b] = (
                rest / whitening[b * d + b] if b < a else math.sqrt(max(rest, 1.0))
            )
    _invert_triangle(whitening, d)


@routine
def _log_determinant(triangle: Any, d: int) -> float:
    total = 0.0
    for a in range(d):
        total += math.log(triangle[a * d + a])
    return total


@routine
def _distance(m: Any, component: int, row: int) -> float:
    d, total = m.dimension, 0.0
    _, _, _, centre, whitening = _parts(m, component)
    x = doubles(m.data + 8 * row * d)
    for a in range(d):
        white = 0.0
        for b in range(a + 1):
            white += whitening[a * d + b] * (x[b] - centre[b])
        total += white * white
    return total


@routine
def _prior_count(m: Any, count: float) -> float:
    """What the prior adds to a component's count. A Dirichlet process adds to one empty one only."""
    return 0.0 if m.infinite and count else m.concentration


@routine
def _predict(m: Any, component: int) -> None:
    """Set the component's density to Student's t of one more row, times its prior chance."""
    d = m.dimension
    numbers, mean, scale, centre, whitening = _parts(m, component)
    _whiten(scale, whitening, d)
    for a in range(d):
        centre[a] = mean[a]
    count = numbers[_COUNT]
    numbers[_LOG_FACTOR] = doubles(m.log_terms)[int(count)] + _log_determinant(whitening, d)
    numbers[_POWER] = 0.5 * (m.freedom + count + 1)


@routine
def _log_predictive(m: Any, component: int, row: int, own: bool) -> float:
    """A row's `own` component is taken as it would be without the row, by the determinant lemma."""
    numbers, distance = _parts(m, component)[0], _distance(m, component, row)
    count = numbers[_COUNT]
    precision = m.mean_precision + count
    if not own:
        shrunk = distance * precision / (precision + 1)
        return numbers[_LOG_FACTOR] - numbers[_POWER] * math.log(1 + shrunk)
    terms = doubles(m.log_terms)
    left = 1 - distance * precision / (precision - 1)
    factor = numbers[_LOG_FACTOR] - terms[int(count)] + terms[int(count) - 1]
    return factor + (numbers[_POWER] - 1) * math.log(left)


@routine
def _collapsed_sweep(m: Any) -> None:
    """A Dirichlet process keeps an empty component after the last, and closes up any gap."""
    labels, weights = int32s(m.labels), doubles(m.weights)
    _tally(m, m.components + m.infinite)
    for component in range(m.components + m.infinite):
        _predict(m, component)
    for row in range(m.rows):
        old = labels[row]
        # The lemma cancels badly where the row is most of its component's spread.
        removed = _parts(m, old)[0][_COUNT] < 3 or _distance(m, old, row) > 0.3
        if removed:
            _include(m, old, row, -1.0)
            _predict(m, old)
        options = m.components + int(m.infinite and _parts(m, old)[0][_COUNT] > 0)
        for component in range(options):
            weights[component] = _log_predictive(
                m, component, row, component == old and not removed
            )
        new = labels[row] = max(random.categorical_from_logs(m.generator, m.weights, options), 0)
        if new != old and not removed:
            _include(m, old, row, -1.0)
            _predict(m, old)
        if new != old or removed:
            _include(m, new, row, 1.0)
            _predict(m, new)
        if new == m.components:
            m.components += 1
            _clear(m, m.components)
            _predict(m, m.components)
        elif m.infinite and _parts(m, old)[0][_COUNT] == 0:
            _drop(m, old)


@routine
def _drop(m: Any, empty: int) -> None:
    """Move the last component into the place of an empty one."""
    m.components -= 1
    last, size, table = m.components, row_size(m.dimension), doubles(m.table)
    for i in range(size):
        table[empty * size + i], table[last * size + i] = (
            table[last * size + i],
            table[empty * size + i],
        )
    labels = int32s(m.labels)
    for row in range(m.rows if last != empty else 0):
        labels[row] = empty if labels[row] == last else labels[row]


@routine
def _draw_component(m: Any, component: int) -> float:
    """Set the component's density to a normal one from its posterior. Returns a log weight."""
    d, work = m.dimension, doubles(m.work)
    numbers, mean, scale, centre, whitening = _parts(m, component)
    count = numbers[_COUNT]
    _whiten(scale, whitening, d)
    # Bartlett's factor with its axes reversed, so that the product is lower triangular again.
    for a in range(d - 1, -1, -1):
        work[a] = math.sqrt(2 * random.gamma(m.generator, 0.5 * (m.freedom + count - d + 1 + a)))
        for b in range(a):
            work[b] = random.normal(m.generator)
        for b in range(a + 1):
            total = 0.0
            for c in range(b, a + 1):
                total += work[c] * whitening[c * d + b]
            whitening[a * d + b] = total
    for a in range(d):
        rest = random.normal(m.generator) / math.sqrt(m.mean_precision + count)
        for b in range(a):
            rest -= whitening[a * d + b] * work[b]
        work[a] = rest / whitening[a * d + a]
        centre[a] = mean[a] + work[a]
    return random.log_gamma(m.generator, count + _prior_count(m, count))


@routine
def _plain_sweep(m: Any) -> None:
    _tally(m, m.components)
    for component in range(m.components):
        numbers, _, _, _, whitening = _parts(m, component)
        log_weight = _draw_component(m, component)
        numbers[_LOG_FACTOR] = log_weight + _log_determinant(whitening, m.dimension)
    for row in range(m.rows):
        for component in range(m.components):
            log_factor = _parts(m, component)[0][_LOG_FACTOR]
            doubles(m.weights)[component] = log_factor - 0.5 * _distance(m, component, row)
        int32s(m.labels)[row] = max(
            random.categorical_from_logs(m.generator, m.weights, m.components), 0
        )


@EntryPoint
def sweep(address: int, count: int, thin: int, kept: int) -> int:
    """Make `count` draws of the labels, and store them from `kept` on unless that is 0."""
    m = _mixture_at(address)
    for draw in range(count):
        for _ in range(thin):
            if m.collapsed:
                _collapsed_sweep(m)
            else:
                _plain_sweep(m)
        for row in range(m.rows if kept else 0):
            int32s(kept)[draw * m.rows + row] = int32s(m.labels)[row]
    return count


@EntryPoint
def draw_parameters(address: int, count: int, kept: int, slots: int, results: int) -> int:
    """For each stored draw of the labels and each slot, write a log weight, its count, the log
    determinant of its posterior scale, a mean, and a factor of its covariance.
    """
    m = _mixture_at(address)
    d = m.dimension
    for draw in range(count):
        m.labels = kept + 4 * draw * m.rows
        _tally(m, slots)
        for slot in range(slots):
            out = doubles(results + 8 * (draw * slots + slot) * (3 + d + d * d))
            numbers, _, scale, centre, whitening = _parts(m, slot)
            _whiten(scale, whitening, d)
            out[1], out[2] = numbers[_COUNT], -2 * _log_determinant(whitening, d)
            out[0] = _draw_component(m, slot)
            _invert_triangle(whitening, d)
            for a in range(d):
                out[3 + a] = centre[a]
                for b in range(d):
                    out[3 + d + a * d + b] = whitening[a * d + b] if b <= a else 0.0
    return count
