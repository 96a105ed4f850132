"""Gibbs sweeps of a Gaussian mixture with a normal–inverse-Wishart prior on each component.

The data are in units in which the prior's mean is 0 and its scale matrix is the identity.
"""

import math
from typing import Any

from mixwell.kernels import random, triangles
from mixwell.kernels.records import record_of
from mixwell.native import EntryPoint, assign, doubles, int32s, integers, record_at, routine

# By a component's count, `log_terms` has what that alone adds to the log chance that one more row
# joins it, and `log_totals` the sum of the terms before.
MIXTURE = record_of(
    """
    rows dimension data labels generator collapsed infinite
    components table log_terms log_totals weights work members proposals
    """,
    "concentration mean_precision freedom",
)
_mixture_at = record_at(MIXTURE)

# A component's row of the table has these numbers; then the posterior's mean and scale matrix;
# then the centre of its density and the lower triangular matrix that whitens about that centre.
_COUNT, _LOG_FACTOR, _POWER, _NUMBERS = range(4)
# The table has this many rows before its first, for the components that a proposal would make.
SPARE = 3
_ONE, _OTHER, _BOTH = range(-SPARE, 0)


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
def _copy(m: Any, target: int, source: int) -> None:
    size = row_size(m.dimension)
    assign(m.table + 8 * target * size, m.table + 8 * source * size, size)


@routine
def _whiten(m: Any, component: int) -> float:
    """Whiten by the inverse of the scale's Cholesky factor. Returns the log determinant of that."""
    _, _, scale, _, whitening = _parts(m, component)
    # No pivot is below the prior's, but for rounding.
    log_determinant = triangles.cholesky(scale, whitening, m.dimension, 1.0)
    triangles.invert(whitening, m.dimension)
    return -log_determinant


@routine
def _count(m: Any, component: int) -> int:
    return int(_parts(m, component)[0][_COUNT])


@routine
def _log_density(m: Any, component: int) -> float:
    """The component's share of the labels' log density, with its parameters integrated out."""
    count = _count(m, component)
    return doubles(m.log_totals)[count] + (m.freedom + count) * _whiten(m, component)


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
def _predict(m: Any, component: int) -> None:
    """Set the component's density to Student's t of one more row, times its prior chance."""
    numbers, mean, _, centre, _ = _parts(m, component)
    for a in range(m.dimension):
        centre[a] = mean[a]
    count = numbers[_COUNT]
    numbers[_LOG_FACTOR] = doubles(m.log_terms)[int(count)] + _whiten(m, component)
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
    for component in range(m.components + m.infinite):
        _predict(m, component)
    for row in range(m.rows):
        old = labels[row]
        # The lemma cancels badly where the row is most of its component's spread.
        removed = _count(m, old) < 3 or _distance(m, old, row) > 0.3
        if removed:
            _include(m, old, row, -1.0)
            _predict(m, old)
        options = m.components + int(m.infinite and _count(m, old) > 0)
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
        elif m.infinite and _count(m, old) == 0:
            _drop(m, old)


@routine
def _drop(m: Any, empty: int) -> None:
    """Move the last component into the place of an empty one."""
    m.components -= 1
    last = m.components
    _copy(m, empty, last)
    _clear(m, last)
    _predict(m, last)
    labels = int32s(m.labels)
    for row in range(m.rows if last != empty else 0):
        labels[row] = empty if labels[row] == last else labels[row]


@routine
def _deal(m: Any, first: int, second: int, count: int, least: float) -> float:
    """Deal the `members` out between two rows, and return the log chance of doing it that way.

    If those rows are apart, members stay with their own, and it stops once below `least`.
    A member that goes with the second is marked by its complement.
    """
    labels, members, log_chance = int32s(m.labels), int32s(m.members), 0.0
    for side, row in ((_ONE, first), (_OTHER, second)):
        _clear(m, side)
        _include(m, side, row, 1.0)
        _predict(m, side)
    for place in range(count):
        row = members[place]
        lead = _log_predictive(m, _ONE, row, False) - _log_predictive(m, _OTHER, row, False)
        chance = 1 / (1 + math.exp(-lead))
        if labels[first] == labels[second]:
            with_first = random.uniform(m.generator) < chance
        else:
            with_first = labels[row] == labels[first]
        log_chance += math.log(chance if with_first else 1 - chance)
        if log_chance < least:
            break
        side, members[place] = (_ONE, row) if with_first else (_OTHER, ~row)
        _include(m, side, row, 1.0)
        # A large side changes little with each row.
        if _count(m, side) < 16 or _count(m, side) % 8 == 0:
            _predict(m, side)
    return log_chance


@routine
def _shuffled_members(m: Any, first: int, second: int) -> int:
    """List the other rows in the components of two rows, in random order. Returns how many."""
    labels, members, count = int32s(m.labels), int32s(m.members), 0
    for row in range(m.rows):
        if labels[row] in (labels[first], labels[second]) and row not in (first, second):
            place = random.below(m.generator, count + 1)
            members[count] = members[place]
            members[place] = row
            count += 1
    return count


@routine
def _split(m: Any, first: int, second: int, empty: int, needed: float) -> None:
    """`needed` is what the parts of the log acceptance ratio that are found here must exceed."""
    labels, members = int32s(m.labels), int32s(m.members)
    old, count = labels[first], _shuffled_members(m, first, second)
    log_chance = _deal(m, first, second, count, -math.inf)
    gain = _log_density(m, _ONE) + _log_density(m, _OTHER) - _log_density(m, old)
    if gain - log_chance - math.log(_count(m, _ONE)) > needed:
        labels[first] = empty
        for place in range(count):
            if members[place] >= 0:
                labels[members[place]] = empty
        _copy(m, empty, _ONE)
        _copy(m, old, _OTHER)
        if m.infinite:
            m.components += 1
            _clear(m, m.components)


@routine
def _merge(m: Any, first: int, second: int, needed: float) -> None:
    labels = int32s(m.labels)
    lost, kept = labels[first], labels[second]
    _copy(m, _BOTH, kept)
    for row in range(m.rows):
        if labels[row] == lost:
            _include(m, _BOTH, row, 1.0)
    needed -= _log_density(m, _BOTH) - _log_density(m, lost) - _log_density(m, kept)
    # The chance of the way back is at most 1, so most merges fail without it.
    if needed < 0 and _deal(m, first, second, _shuffled_members(m, first, second), needed) > needed:
        for row in range(m.rows):
            labels[row] = kept if labels[row] == lost else labels[row]
        _copy(m, kept, _BOTH)
        _clear(m, lost)
        if m.infinite:
            _drop(m, lost)


@routine
def _any_component(m: Any, occupied: bool) -> tuple[int, int]:
    """One of those that are occupied, or else of those that are empty; and how many there are."""
    count = chosen = 0
    for component in range(m.components + m.infinite):
        if (_count(m, component) > 0) == occupied:
            count += 1
            chosen = chosen if random.below(m.generator, count) else component
    return chosen, count


@routine
def _split_or_merge(m: Any) -> None:
    """Pick two rows, and propose to part them or to join their components (after Dahl 2003).

    The first is as likely to come from a small component as from a large one.
    """
    labels, first = int32s(m.labels), -1
    (own, occupied), (empty, empties) = _any_component(m, True), _any_component(m, False)
    skipped = random.below(m.generator, _count(m, own))
    while skipped >= 0:
        first += 1
        skipped -= labels[first] == own
    second = (first + 1 + random.below(m.generator, m.rows - 1)) % m.rows
    needed = -random.exponential(m.generator) - math.log(occupied * _count(m, own))
    if labels[second] != own:
        ways_back = (occupied - 1) * (_count(m, own) + _count(m, labels[second]))
        _merge(m, first, second, needed + math.log(ways_back * (1 if m.infinite else empties + 1)))
    elif empties:
        _split(m, first, second, empty, needed + math.log((occupied + 1) / empties))


@routine
def _draw_component(m: Any, component: int) -> float:
    """Set the component's density to a normal one from its posterior. Returns a log weight."""
    d, work = m.dimension, doubles(m.work)
    numbers, mean, _, centre, whitening = _parts(m, component)
    count, log_determinant = numbers[_COUNT], _whiten(m, component)
    # Bartlett's factor with its axes reversed, so that the product is lower triangular again.
    for a in range(d - 1, -1, -1):
        work[a] = math.sqrt(2 * random.gamma(m.generator, 0.5 * (m.freedom + count - d + 1 + a)))
        log_determinant += math.log(work[a])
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
    # A Dirichlet process gives its concentration to an empty component only.
    shape = count + (0.0 if m.infinite and count else m.concentration)
    log_weight = random.log_gamma(m.generator, shape)
    numbers[_LOG_FACTOR] = log_weight + log_determinant
    return log_weight


@routine
def _plain_sweep(m: Any) -> None:
    for component in range(m.components):
        _draw_component(m, component)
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
            _tally(m, m.components + m.infinite)
            for _ in range(m.proposals):
                _split_or_merge(m)
            if m.collapsed:
                _collapsed_sweep(m)
            else:
                _plain_sweep(m)
        for row in range(m.rows if kept else 0):
            int32s(kept)[draw * m.rows + row] = int32s(m.labels)[row]
    return count


@EntryPoint
def draw_parameters(
    address: int, count: int, kept: int, names: int, slots: int, results: int
) -> int:
    """Renumber each stored draw of the labels by its row of `names`. Then for each slot, write a log
    weight, its count, its share of the log density, a mean, and a factor of its covariance.
    """
    m = _mixture_at(address)
    d = m.dimension
    for draw in range(count):
        m.labels = kept + 4 * draw * m.rows
        for row in range(m.rows):
            int32s(m.labels)[row] = integers(names)[draw * slots + int32s(m.labels)[row]]
        _tally(m, slots)
        for slot in range(slots):
            out = doubles(results + 8 * (draw * slots + slot) * (3 + d + d * d))
            numbers, _, _, centre, whitening = _parts(m, slot)
            out[1], out[2] = numbers[_COUNT], _log_density(m, slot)
            out[0] = _draw_component(m, slot)
            triangles.invert(whitening, d)
            for a in range(d):
                out[3 + a] = centre[a]
                for b in range(d):
                    out[3 + d + a * d + b] = whitening[a * d + b] if b <= a else 0.0
    return count
