"""Coordinates in which a curved ridge is straight and a funnel has one width.

One coordinate, standardised to u, may drive others. They may also follow a second one, v, as
effects follow their mean. Each driven coordinate is then

    x = level + slope u + pull v + curve (u² - 1) + exp(stretch u) y

for a straight coordinate y.
"""

import math

import numpy as np

from mixwell.native import EntryPoint, doubles, routine

# A bend is a row: the driven coordinate; the position, mean and standard deviation of u and then of
# v; and the level, slope, pull, curve and stretch.
WIDTH = 12
_LEAST_GAIN, _LEAST_TOTAL, _MOST_POINTS = 0.03, 0.15, 600


@routine
def apply(bends: int, count: int, point: int, straighten: bool) -> float:
    """Turn y into x, or x into y, in place. Returns log |dx / dy|."""
    x, log_jacobian = doubles(point), 0.0
    for number in range(count):
        bend = doubles(bends + 8 * WIDTH * number)
        u, v = (x[int(bend[1])] - bend[2]) / bend[3], (x[int(bend[4])] - bend[5]) / bend[6]
        j, stretch = int(bend[0]), bend[11] * u
        mean = bend[7] + bend[8] * u + bend[9] * v + bend[10] * (u * u - 1)
        x[j] = (x[j] - mean) * math.exp(-stretch) if straighten else mean + x[j] * math.exp(stretch)
        log_jacobian += stretch
    return log_jacobian


@routine
def squeeze(bends: int, count: int, point: int, chosen: int, shift: float) -> float:
    """Shift one bend's driver by some standard deviations, and scale all that it drives to match.

    Those that follow v one for one are scaled about v itself, since any fitted centre misses a
    narrow neck. Returns the log Jacobian.
    """
    x, first, log_jacobian = doubles(point), doubles(bends + 8 * WIDTH * chosen), 0.0
    for number in range(count):
        bend = doubles(bends + 8 * WIDTH * number)
        if bend[1] == first[1]:
            j, leader, pull = int(bend[0]), x[int(bend[4])], bend[9] / bend[6]
            centre = leader if abs(pull - 1) < 0.4 else bend[7] + pull * (leader - bend[5])
            x[j] = centre + (x[j] - centre) * math.exp(bend[11] * shift)
            log_jacobian += bend[11] * shift
    x[int(first[1])] += first[3] * shift
    return log_jacobian


@EntryPoint
def _straighten(bends: int, count: int, points: int, rows: int, size: int) -> int:
    for row in range(rows):
        apply(bends, count, points + 8 * row * size, True)
    return 0


def straightened(points: np.ndarray, bends: np.ndarray) -> np.ndarray:
    straight = np.array(points, order="C")
    _straighten(bends, bends.size // WIDTH, straight, *straight.shape)
    return straight


def _gains(u: np.ndarray, standard: np.ndarray) -> np.ndarray:
    """About how much the mean log density of a normal fit to each coordinate gains, if u drives it."""
    basis = np.linalg.qr(np.vander(u, 3, increasing=True))[0]
    along = basis.T @ standard
    residuals = standard - basis @ along
    curving = 0.5 * np.log1p(np.square(along[2]) / np.square(residuals).sum(0))
    return curving + np.square(u @ np.log(np.abs(residuals) + 1e-300) / len(u))


def _coefficients(u: np.ndarray, v: np.ndarray, x: np.ndarray, effective: float) -> list[float]:
    """By maximum likelihood. A term that may be noise is dropped, since a narrow neck would feel it."""
    design, stretch = np.column_stack([np.ones(len(u)), u, v, u * u - 1]), 0.0
    for round_number in range(8):
        weights = np.exp(np.clip(-stretch * u, -30, 30))
        inverse = np.linalg.pinv(design * weights[:, None])
        mean = inverse @ (x * weights)
        squares = np.square((x - design @ mean) * weights)
        stretch += float(np.clip(0.5 * (u @ squares) / squares.sum(), -0.5, 0.5))
        if round_number == 4:
            errors = np.sqrt(np.square(inverse).sum(1) * squares.sum() / effective)
            design[:, 1:] *= (np.abs(mean) > 2.5 * errors)[1:]
    return [*mean, stretch]


def _log_volume(points: np.ndarray, bends: np.ndarray) -> float:
    """The entropy, up to a constant, of a normal fit to the points in straight coordinates."""
    straight = straightened(points, bends)
    drivers = (points.mean(0)[bends[:, 1].astype(int)] - bends[:, 2]) / bends[:, 3]
    shape = 0.5 * np.linalg.slogdet(np.corrcoef(straight, rowvar=False))[1]
    return shape + np.log(straight.std(0)).sum() + drivers @ bends[:, -1]


def improved(old: np.ndarray, points: np.ndarray, effective: np.ndarray) -> np.ndarray | None:
    """Bends that suit some draws better than the old, given each coordinate's effective draws."""
    means, scales = points.mean(0), points.std(0)
    if not ((scales > 0) & (scales < np.inf)).all():
        return None
    standard = (points - means) / scales
    some = standard[:: -(-len(points) // _MOST_POINTS)]
    gains = np.array([_gains(u, some) for u in some.T])
    np.fill_diagonal(gains, 0.0)
    gains[~(gains > np.maximum(_LEAST_GAIN, 3 / effective))] = 0.0
    rows, links = [], np.square(some.T @ some)
    while gains.any():
        driver = gains.sum(1).argmax()
        driven = np.flatnonzero(gains[driver])
        links[[driver, *driven]] = 0.0
        leader = links[:, driven].sum(1).argmax() if links.any() else driver
        u, v = standard[:, driver], standard[:, leader] * (leader != driver)
        both = [x for i in (driver, leader) for x in (i, means[i], scales[i])]
        rows += [[j, *both, *_coefficients(u, v, points[:, j], effective[j])] for j in driven]
        # What others depend on is never driven, so the bends can be applied in any order.
        gains[[driver, *driven]] = gains[:, [driver, leader, *driven]] = 0.0
    bends = np.array(rows).reshape(-1, WIDTH)
    # Bends that suit pairs can spoil a thin ridge through many coordinates.
    gain = _log_volume(points, old) - _log_volume(points, bends)
    return bends if gain > (0.0 if old.size else _LEAST_TOTAL) else None
