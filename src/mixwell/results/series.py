"""Compiled statistics of many series of draws (Vehtari et al. 2021, doi 10.1214/20-BA1221)."""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from mixwell.native import (
    LANES,
    EntryPoint,
    doubles,
    integers,
    load,
    padded,
    record_at,
    routine,
    splat,
    total,
)

# Autocovariances are summed directly as far as they are needed, up to this lag; then by FFT.
_DIRECT_LAGS = 300
_FIELDS = """
    draws chains length columns chain_stride draw_stride column_stride half_offset
    row work table results
"""
_JOB = np.dtype([(name, np.int64) for name in _FIELDS.split()], align=True)
_job_at = record_at(_JOB)


@routine
def _autocovariance(job, column: int, lag: int) -> float:  # type: ignore[no-untyped-def]
    if job.table:
        return doubles(job.table)[column * job.length + lag]
    # Zeros between the chains let one pass cover them all.
    a = b = splat(0.0)
    for i in range(0, job.chains * job.row, 2 * LANES):
        a += load(job.work, i) * load(job.work, i + lag)
        b += load(job.work, i + LANES) * load(job.work, i + LANES + lag)
    return total(a + b) / (job.chains * job.length)


@EntryPoint
def _mixing(address: int) -> int:
    """For each column: the ESS, or -1 if more lags are needed; R-hat; the ratio of extreme variances."""
    job = _job_at(address)
    draws, work, results, n = (
        doubles(job.draws),
        doubles(job.work),
        doubles(job.results),
        job.length,
    )
    for column in range(job.columns):
        origin = draws[column * job.column_stride]
        mean_sum = mean_squares = within = largest = 0.0
        smallest = math.inf
        for chain in range(job.chains):
            first, row = (
                column * job.column_stride + (chain >> 1) * job.chain_stride,
                chain * job.row,
            )
            first += (chain & 1) * job.half_offset
            mean = squares = 0.0
            for t in range(n):
                work[row + t] = draws[first + t * job.draw_stride] - origin
                mean += work[row + t]
            mean /= n
            for t in range(n):
                work[row + t] -= mean
            for t in range(0, n, LANES):
                squares += total(load(job.work, row + t) * load(job.work, row + t))
            mean_sum, mean_squares, within = (
                mean_sum + mean,
                mean_squares + mean * mean,
                within + squares,
            )
            smallest, largest = min(smallest, squares), max(largest, squares)
        within /= job.chains * (n - 1)
        pooled = within * (n - 1) / n + (mean_squares - mean_sum**2 / job.chains) / (job.chains - 1)
        results[3 * column + 1], results[3 * column + 2] = (
            math.sqrt(pooled / within),
            largest / smallest,
        )
        if not 0 < pooled < math.inf:
            results[3 * column] = math.nan
            continue

        # Geyer's initial monotone sequence, over pairs of autocorrelations.
        even, odd = 1.0, 1 - (within - _autocovariance(job, column, 1)) / pooled
        lag, pair, time = 0, math.inf, -1.0
        while lag + 4 < n and even + odd > 0 and (job.table or lag + 3 < _DIRECT_LAGS):
            pair = min(pair, even + odd)
            time, lag = time + 2 * pair, lag + 2
            even = 1 - (within - _autocovariance(job, column, lag)) / pooled
            odd = 1 - (within - _autocovariance(job, column, lag + 1)) / pooled
        time += even if even > 0 or even + odd >= 0 else 0.0
        size = job.chains * n
        unfinished = lag + 4 < n and even + odd > 0
        results[3 * column] = -1.0 if unfinished else size / max(time, 1 / math.log10(size))
    return 0


@dataclass
class Mixing:
    """Statistics of split chains, one for each column. A column that is constant has NaN."""

    ess: np.ndarray
    rhat: np.ndarray
    variance_ratio: np.ndarray


def split(draws: np.ndarray) -> np.ndarray:
    """Each chain's two halves as chains of their own, without the middle of an odd length."""
    half = draws.shape[1] // 2
    halves = np.stack([draws[:, :half], draws[:, draws.shape[1] - half :]], 1)
    return halves.reshape(2 * len(draws), half, draws.shape[2])


def autocovariance(draws: np.ndarray) -> np.ndarray:
    """Along axis 1, at every lag."""
    length = draws.shape[1]
    size = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(draws - draws.mean(1, keepdims=True), size, axis=1)
    return np.fft.irfft(spectrum.real**2 + spectrum.imag**2, size, axis=1)[:, :length] / length


def autocorrelation(draws: np.ndarray) -> np.ndarray:
    """Along axis 1, at every lag. A chain that is constant has NaN."""
    columns = draws.reshape(*draws.shape[:2], math.prod(draws.shape[2:]))
    result, step = np.empty(columns.shape), max(8, 2**14 // max(draws.shape[1], 1))
    for chain, start in itertools.product(range(len(draws)), range(0, columns.shape[2], step)):
        some = np.array(columns[chain, :, start : start + step].T, np.float64, order="C")
        # Rounding in the mean of a constant would look like perfect correlation.
        with np.errstate(invalid="ignore"):
            covariance = autocovariance(some - some[:, :1])
            result[chain, :, start : start + step] = (covariance / covariance[:, :1]).T
    return result.reshape(draws.shape)


def mixing(draws: np.ndarray, table: np.ndarray | None = None) -> Mixing:
    """Of float64 draws shaped (chain, draw, column), which may have any strides."""
    chains, length, columns = draws.shape
    results, half = np.full((columns, 3), np.nan), length // 2
    if half >= 2 and chains and columns:
        row = 2 * padded((half + min(half, _DIRECT_LAGS) + LANES + 1) // 2)
        work = np.zeros((2 * chains + 1) * row)
        strides = [stride // 8 for stride in draws.strides]
        addresses = [0 if array is None else array.ctypes.data for array in (work, table, results)]
        job = (
            draws.ctypes.data,
            2 * chains,
            half,
            columns,
            *strides,
            (length - half) * strides[1],
            row,
            *addresses,
        )
        _mixing(np.array([job], _JOB))
        slow = np.flatnonzero(results[:, 0] == -1)
        for start in range(0, len(slow), step := max(1, 2**21 // (chains * length))):
            some = draws[:, :, slow[start : start + step]]
            averaged = np.ascontiguousarray(autocovariance(split(some)).mean(0).T)
            results[slow[start : start + step], 0] = mixing(some, averaged).ess
    return Mixing(*results.T)


@EntryPoint
def _assign_scores(values: int, order: int, scores: int, result: int, rows: int, size: int) -> int:
    """Give each value the score of its rank, with ties sharing their average rank."""
    for row in range(rows):
        x, ranked, out = (
            doubles(values + 8 * row * size),
            integers(order + 8 * row * size),
            doubles(result + 8 * row * size),
        )
        first = 0
        for last in range(size):
            if last == size - 1 or x[ranked[last + 1]] != x[ranked[last]]:
                for tied in range(first, last + 1):
                    out[ranked[tied]] = doubles(scores)[first + last]
                first = last + 1
    return 0


@lru_cache(maxsize=4)
def _normal_scores(size: int) -> np.ndarray:
    """Blom's scores for the ranks 1, 1½, 2, …"""
    lower = np.fromiter(
        map(NormalDist().inv_cdf, ((np.arange(size) / 2 + 0.625) / (size + 0.25)).tolist()), float
    )
    return np.concatenate([lower, -lower[-2::-1]])


def rank_normalised(draws: np.ndarray) -> np.ndarray:
    """The draws that `split` keeps, replaced by normal scores within each column."""
    chains, length, columns = draws.shape
    if length % 2:
        draws, length = np.delete(draws, length // 2, 1), length - 1
    size = chains * length
    values = np.ascontiguousarray(np.moveaxis(draws, 2, 0)).reshape(columns, size)
    scores = np.empty_like(values)
    if size:
        _assign_scores(values, values.argsort(1), _normal_scores(size), scores, columns, size)
    scores[np.isnan(values).any(1)] = np.nan
    return np.moveaxis(scores.reshape(columns, chains, length), 0, 2)
