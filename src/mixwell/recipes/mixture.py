"""`pm.GaussianMixture`."""

import time
from typing import Any, NamedTuple

import numpy as np

from mixwell.backends import padded_zeros
from mixwell.errors import at_position, first_position, suggests_keywords
from mixwell.graph.arrays import float_array
from mixwell.kernels import clustering as kernel
from mixwell.kernels import random
from mixwell.kernels.records import Record
from mixwell.recipes.kmeans import covariance_within, rough_labels
from mixwell.recipes.running import Advance, checked_trace, run_chains
from mixwell.results.labels import matching_orders
from mixwell.results.trace import Trace
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count

_DIMS = {
    "z": ("row",),
    "weights": ("component",),
    "means": ("component", "feature"),
    "covariances": ("component", "feature", "other_feature"),
}
# A Dirichlet process starts with too many clusters, since they merge more readily than they split.
_FIRST_CLUSTERS = 12
# Proposals to split or merge, before each sweep: for each component, and for a Dirichlet process.
_PROPOSALS, _PROCESS_PROPOSALS = 1, 16


def _positive(name: str, value: Any) -> float:
    array = float_array(value)[0]
    if array.ndim or not 0 < array < np.inf:
        raise ValueError(f"{name} must be a positive number, got {value}")
    return float(array)


def _checked_data(X: Any) -> np.ndarray:
    data = float_array(X)[0]
    if data.ndim not in (1, 2) or not data.size:
        raise ValueError(f"X must be shaped (rows, features), with some of each; got {data.shape}")
    if not np.isfinite(data).all():
        position = first_position(~np.isfinite(data))
        raise ValueError(f"X must be finite, but has {data[position]}{at_position(position)}")
    return data.reshape(len(data), -1)


class _Prior(NamedTuple):
    mean: np.ndarray
    kappa: float
    # The Cholesky factor of the scale.
    factor: np.ndarray
    nu: float
    # The data, in units in which the mean is 0 and the scale is the identity.
    white: np.ndarray


class GaussianMixture:
    """A mixture of `k` normal distributions in any dimension; with `k=None`, a Dirichlet process.

    concentration: of the Dirichlet prior, for each weight, or of the process.
    scale, nu: each covariance is inverse Wishart with this matrix and these degrees of freedom.
        By default `nu` is twice the dimension + 1, and `scale` makes the prior mean the
        covariance within a cluster, as k-means estimates it.
    mean, kappa: each mean is normal about `mean`, with its covariance over `kappa`.
        By default `mean` is that of the data, and `kappa` is small enough to reach all of them.
    """

    @suggests_keywords
    def __init__(
        self,
        k: int | None = None,
        *,
        concentration: float = 1.0,
        mean: Any = None,
        kappa: float | None = None,
        scale: Any = None,
        nu: float | None = None,
    ) -> None:
        self.k = None if k is None else check_count("k", k, 1)
        self.concentration = _positive("concentration", concentration)
        self.kappa = None if kappa is None else _positive("kappa", kappa)
        self.nu = None if nu is None else _positive("nu", nu)
        self.mean, self.scale = mean, scale

    def _scale(self, data: np.ndarray, strength: float) -> np.ndarray:
        d = data.shape[1]
        if self.scale is None:
            return strength * covariance_within(data, self.k or 2 * _FIRST_CLUSTERS)
        scale = float_array(self.scale)[0]
        if scale.shape in ((), (d,)):
            scale = scale * np.eye(d)
        if (
            scale.shape != (d, d)
            or not np.isfinite(scale).all()
            or not np.allclose(scale, scale.T)
            or np.linalg.eigvalsh(scale)[0] <= 0
        ):
            raise ValueError(f"scale must be a symmetric, positive definite {d} × {d} matrix")
        return scale

    def _prior(self, data: np.ndarray) -> _Prior:
        d = data.shape[1]
        nu = 2 * d + 1.0 if self.nu is None else self.nu
        if nu <= d - 1:
            raise ValueError(f"nu must be above {d - 1} for {d} features, got {nu}")
        mean = data.mean(0) if self.mean is None else float_array(self.mean)[0]
        if mean.shape not in ((), (d,)) or not np.isfinite(mean).all():
            raise ValueError(f"mean must be a finite number, or {d} of them; got {self.mean}")
        # The scale over this is the prior mean of a covariance, where there is one.
        strength = max(nu - d - 1, 1.0)
        factor = np.linalg.cholesky(self._scale(data, strength))
        white = np.ascontiguousarray(np.linalg.solve(factor, (data - mean).T).T)
        kappa = self.kappa or 1 / max(20.0, strength * np.mean(white**2))
        return _Prior(mean, kappa, factor, nu, white)

    def _count_terms(self, prior: _Prior) -> np.ndarray:
        """For each count, what it alone adds to the log chance that one more row joins."""
        from scipy.special import gammaln

        counts, d = np.arange(len(prior.white) + 1.0), len(prior.factor)
        chance = counts + self.concentration * (counts == 0 if self.k is None else 1)
        precision, power = prior.kappa + counts, (prior.nu + counts + 1) / 2
        shrinking = d / 2 * np.log(precision / (precision + 1) / np.pi)
        return np.log(chance) + gammaln(power) - gammaln(power - d / 2) + shrinking

    def _chain(self, prior: _Prior, collapsed: bool, seed: np.random.SeedSequence) -> Record:
        (n, d), (start_seed, own_seed) = prior.white.shape, seed.spawn(2)
        labels = rough_labels(
            prior.white, self.k or _FIRST_CLUSTERS, np.random.default_rng(start_seed)
        )
        used, labels = np.unique(labels, return_inverse=True)
        # Only the pages of the table that clusters reach are ever touched.
        capacity, terms = self.k or n + 1, self._count_terms(prior)
        return Record(
            kernel.MIXTURE,
            rows=n,
            dimension=d,
            data=prior.white,
            labels=labels.astype(np.int32),
            generator=random.new_state(own_seed),
            collapsed=bool(collapsed),
            infinite=self.k is None,
            components=self.k or len(used),
            table=np.empty((kernel.SPARE + capacity, kernel.row_size(d)))[kernel.SPARE :],
            log_terms=terms,
            log_totals=np.append(0, terms.cumsum()),
            weights=padded_zeros(capacity),
            work=padded_zeros(d),
            members=np.empty(n, np.int32),
            proposals=(_PROPOSALS * self.k if self.k else _PROCESS_PROPOSALS) * (n > 1),
            concentration=self.concentration,
            mean_precision=prior.kappa,
            freedom=prior.nu,
        )

    @suggests_keywords
    def sample(
        self,
        X: Any,
        draws: int = 1000,
        collapsed: bool = True,
        *,
        tune: int = 500,
        chains: int = 4,
        cores: int | None = None,
        thin: int = 1,
        random_seed: RandomSeed = None,
        progressbar: bool = True,
        compute_convergence_checks: bool = True,
    ) -> Trace:
        """A trace of the labels `z`, `weights`, `means`, `covariances` and occupied `clusters`.

        X: shaped (rows, features), or (rows,) for one feature.
        collapsed: whether each label is drawn with the weights, means and covariances integrated
            out. A Dirichlet process always is.
        draws, tune, thin: the draws that each chain keeps, the sweeps that it discards first, and
            the sweeps for each draw.

        Components are matched across draws and chains, and numbered from the largest down.
        """
        began = time.perf_counter()
        draws, tune = check_count("draws", draws, 1), check_count("tune", tune, 0)
        chains, thin = check_count("chains", chains, 1), check_count("thin", thin, 1)
        if self.k is None and not collapsed:
            raise ValueError("a Dirichlet process needs collapsed=True, or else a number `k`")
        data = _checked_data(X)
        (n, d), prior = data.shape, self._prior(data)
        seeds, z = seed_sequence(random_seed).spawn(chains), np.empty((chains, draws, n), np.int32)
        records = [self._chain(prior, collapsed, seed) for seed in seeds]

        def labelling(c: int) -> Advance:
            return lambda first, last: (
                kernel.sweep(records[c].address, last - first, 1, 0)
                if first < tune
                else kernel.sweep(records[c].address, last - first, thin, z[c, first - tune :])
            )

        run_chains([*map(labelling, range(chains))], [tune, draws], cores, progressbar)
        # One slot more holds all that a Dirichlet process leaves to clusters without a row.
        used = self.k or int(z.max()) + 1
        slots = used + (self.k is None)
        names = np.empty((chains, draws, slots), np.int64)
        names[..., :used] = (
            matching_orders(z.reshape(-1, n), used).argsort(1).reshape(chains, draws, -1)
        )
        results = np.empty((chains, draws, slots, 3 + d + d * d))

        def completing(c: int) -> Advance:
            return lambda first, last: kernel.draw_parameters(
                records[c].address,
                last - first,
                z[c, first:],
                names[c, first:],
                slots,
                results[c, first:],
            )

        run_chains([*map(completing, range(chains))], [draws], cores, progressbar=False)
        log_weights, counts, log_densities = np.moveaxis(results[..., :3], -1, 0)
        if self.k is None:
            log_weights[:, :, :-1][counts[..., :-1] == 0] = -np.inf
        factors = prior.factor @ results[..., 3 + d :].reshape(chains, draws, slots, d, d)
        posterior = {
            "z": z,
            "weights": np.exp(log_weights - np.logaddexp.reduce(log_weights, -1, keepdims=True)),
            "means": prior.mean + results[..., 3 : 3 + d] @ prior.factor.T,
            "covariances": factors @ factors.mT,
            "clusters": (counts > 0).sum(-1),
        }
        # These are blind to the labels.
        watched = {
            "the density of the clustering": log_densities.sum(-1),
            "the largest of the 'weights'": posterior["weights"].max(-1),
        }
        return checked_trace(
            posterior,
            _DIMS,
            watched if compute_convergence_checks else {},
            tuning_steps=tune,
            sampling_time=time.perf_counter() - began,
        )
