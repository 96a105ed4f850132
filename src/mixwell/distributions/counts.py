"""Discrete distributions."""

from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Distribution, checked, one_of, smaller_tail, split_tails
from mixwell.distributions.domains import (
    Domain,
    between,
    binary,
    count,
    integer,
    nonnegative,
    positive,
    real,
    simplex,
    trials,
    unit_interval,
)
from mixwell.graph import Node, as_node, placeholders
from mixwell.graph.incomplete import log_beta_tails, log_gamma_tails
from mixwell.graph.special import (
    is_large,
    log_beta_kernel,
    log_gamma_ratio,
    log_poisson,
    log_poisson_at_mean,
    may_be_large,
    probit_of,
)


def probability_from(p: Any, logit_p: Any) -> Any:
    """Rewrites take the logarithm of a sigmoid straight back to its argument."""
    return p if one_of(p=p, logit_p=logit_p) == "p" else mw.sigmoid(logit_p)


def trials_log_mass(successes: Node, failures: Node, p: Node) -> Node:
    """The log probability of one sequence of outcomes."""
    probit = probit_of(p)
    if (
        probit is not None
        and successes.value is not None
        and mw.any(successes * failures).equals(0)
    ):
        side = mw.where(successes > 0, 1.0, -1.0)
        return mw.weighted(successes + failures, mw.log_ndtr(side * probit))
    if p.op is not mw.sigmoid or successes.value is None or failures.value is None:
        return mw.xlogy(successes, p) + mw.xlog1py(failures, -p)
    # One softplus serves both outcomes. Turning the log odds towards the rarer one avoids
    # cancellation, and makes the second term vanish for a single trial.
    against = mw.where(successes > failures, -1.0, 1.0) * p.args[0]
    rarer, total = mw.minimum(successes, failures), successes + failures
    return mw.weighted(rarer, against) - mw.weighted(total, mw.softplus(against))


def certain_tails(p: Node, below: Node, above: Node) -> tuple[Node, Node]:
    """The log tails of a count of successes, put right where success is impossible or certain."""
    never, always = mw.eq(p, 0), mw.eq(p, 1)
    if p.op is mw.sigmoid:
        return below, above
    return (
        mw.where(never, 0.0, mw.where(always, -np.inf, below)),
        mw.where(never, -np.inf, mw.where(always, 0.0, above)),
    )


def _log_binomial(x: Node, n: Node, p: Node, complement: Node) -> Node:
    """The slower form of the log mass that holds for huge n."""
    return log_poisson(x, n * p) + log_poisson(n - x, n * complement) - log_poisson_at_mean(n)


def log_choose(n: Node, k: Node) -> Node:
    """The logarithm of the binomial coefficient."""
    fewer = mw.minimum(k, n - k)
    return log_gamma_ratio(n - fewer + 1.0, fewer) - mw.gammaln(fewer + 1.0)


def summed_tails(distribution: Distribution, x: Node, most: Node) -> tuple[Node, Node]:
    """The log tails of a count that is at most `most`, by adding up its masses."""
    if placeholders([most]):
        raise TypeError(f"the log CDF of {type(distribution).__name__} needs a fixed n")
    values = mw.arange(mw.max(most) + 1).astype(int)
    spread = distribution.map_parameters(lambda node, _: node[..., None])
    masses, reached = spread.log_density_anywhere(values), values <= x[..., None]
    below, above = (mw.logsumexp(mw.where(s, masses, -np.inf), -1) for s in (reached, ~reached))
    return smaller_tail(below, above)


def draw_poisson(rng: np.random.Generator, mean: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Beyond NumPy's limit of 9e18, which vague priors reach, the noise is normal."""
    huge = mean > 1e18
    draws = rng.poisson(np.where(huge, 0.0, mean), size)
    if not huge.any():
        return draws
    return np.where(huge, mean * (1 + rng.standard_normal(size) / np.sqrt(mean)), draws)


class Bernoulli(Distribution):
    """1 with probability `p`, whose log odds are `logit_p`, and otherwise 0."""

    params = {"p": unit_interval}
    support = binary

    def __init__(self, p: Any = None, logit_p: Any = None) -> None:
        super().__init__(p=probability_from(p, logit_p))

    def log_density(self, x: Node) -> Node:
        return trials_log_mass(x, 1 - x, self.p)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return mw.log1p(-self.p), mw.log(self.p)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.random(size) < self.p


class Binomial(Distribution):
    """Successes in `n` trials, each with probability `p` or log odds `logit_p`."""

    params = {"n": trials, "p": unit_interval}

    def __init__(self, n: Any, p: Any = None, logit_p: Any = None) -> None:
        super().__init__(n=n, p=probability_from(p, logit_p))

    @property
    def support(self) -> Domain:
        return between(0, self.n, integer=True)

    def log_density(self, x: Node) -> Node:
        n, p, rest = self.n, self.p, self.n - x
        if is_large(n):
            return _log_binomial(x, n, p, 1.0 - p)
        ways = mw.gammaln(n + 1.0) - mw.gammaln(x + 1.0) - mw.gammaln(rest + 1.0)
        return trials_log_mass(x, rest, p) + ways

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        above, below = log_beta_tails(x + 1.0, self.n - x, mw.logit(self.p))
        return certain_tails(self.p, below, above)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.binomial(self.n.astype(np.int64), self.p, size)


class Poisson(Distribution):
    """A count with mean `mu`."""

    params = {"mu": nonnegative}
    support = count

    def __init__(self, mu: Any) -> None:
        super().__init__(mu=mu)

    def log_density(self, x: Node) -> Node:
        if may_be_large(x):
            return log_poisson(x, self.mu)
        return mw.xlogy(x, self.mu) - self.mu - mw.gammaln(x + 1.0)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        above, below = log_gamma_tails(x + 1.0, self.mu)
        return mw.where(self.mu > 0, below, 0.0), mw.where(self.mu > 0, above, -np.inf)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return draw_poisson(rng, self.mu, size)


class NegativeBinomial(Distribution):
    """A count with mean `mu` and variance mu + mu² / `alpha`; or failures before success `n` at rate `p`."""

    params = {"mu": nonnegative, "alpha": positive}
    support = count

    def __init__(self, mu: Any = None, alpha: Any = None, p: Any = None, n: Any = None) -> None:
        if one_of(alpha=alpha, n=n) == "n":
            alpha = checked(n, positive, "n")
        if one_of(mu=mu, p=p) == "p":
            mu = alpha * mw.exp(-mw.logit(checked(p, unit_interval, "p")))
        super().__init__(mu=mu, alpha=alpha)

    def log_density(self, x: Node) -> Node:
        mu, alpha = self.mu, self.alpha
        if is_large(x):
            at_zero = -alpha * mw.log1p(mu / alpha)
            kernel = log_beta_kernel(x, alpha, mw.log(mu) - mw.log(alpha))
            return mw.where(x > 0, kernel - mw.log(x), at_zero)
        kernel = mw.xlogy(x, mu) - (alpha + x) * mw.log1p(mu * (1.0 / alpha))
        return kernel + (log_gamma_ratio(alpha, x) - x * mw.log(alpha)) - mw.gammaln(x + 1.0)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        below, above = log_beta_tails(self.alpha, x + 1.0, mw.log(self.alpha) - mw.log(self.mu))
        return mw.where(self.mu > 0, below, 0.0), mw.where(self.mu > 0, above, -np.inf)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return draw_poisson(rng, self.mu * rng.standard_gamma(self.alpha, size) / self.alpha, size)


class BetaBinomial(Distribution):
    """Successes in `n` trials that share one probability, drawn from Beta(`alpha`, `beta`)."""

    params = {"alpha": positive, "beta": positive, "n": trials}

    def __init__(self, alpha: Any, beta: Any, n: Any) -> None:
        super().__init__(alpha=alpha, beta=beta, n=n)

    @property
    def support(self) -> Domain:
        return between(0, self.n, integer=True)

    def log_density(self, x: Node) -> Node:
        if is_large(self.n):
            # Likelihood × prior / posterior, at the posterior's mean, where none of them is tiny.
            a, b = self.alpha + x, self.beta + (self.n - x)
            log_odds = mw.log(a / b)
            ratio = log_beta_kernel(self.alpha, self.beta, log_odds) - log_beta_kernel(
                a, b, log_odds
            )
            return _log_binomial(x, self.n, a / (a + b), b / (a + b)) + ratio
        rising = log_gamma_ratio(self.alpha, x) + log_gamma_ratio(self.beta, self.n - x)
        return rising - log_gamma_ratio(self.alpha + self.beta, self.n) + log_choose(self.n, x)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return summed_tails(self, x, self.n)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.binomial(self.n.astype(np.int64), rng.beta(self.alpha, self.beta, size))


class HyperGeometric(Distribution):
    """Marked items among `n` that are drawn without replacement from `N`, of which `k` are marked."""

    params = {"N": count, "k": count, "n": count}

    def __init__(self, N: Any, k: Any, n: Any) -> None:
        super().__init__(N=N, k=k, n=n)

    @property
    def support(self) -> Domain:
        fewest = mw.maximum(self.n + self.k - self.N, 0)
        return between(fewest, mw.minimum(self.k, self.n), integer=True)

    def relations(self) -> dict[str, Node]:
        return {"k and n to be at most N": (self.k <= self.N) & (self.n <= self.N)}

    def log_density(self, x: Node) -> Node:
        N, k, n = self.N, self.k, self.n
        if is_large(n):
            p = n / N, (N - n) / N
            return (
                _log_binomial(x, k, *p) + _log_binomial(n - x, N - k, *p) - _log_binomial(n, N, *p)
            )
        ways = log_choose(k, x) + log_choose(N - k, n - x)
        return ways - log_choose(N, n)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return summed_tails(self, x, self.n)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        N, k, n = (x.astype(np.int64) for x in (self.N, self.k, self.n))
        return rng.hypergeometric(k, N - k, n, size)


class DiracDelta(Distribution):
    """Always `c`. It is discrete if `c` is an integer."""

    params = {"c": real}

    def __init__(self, c: Any) -> None:
        super().__init__(c=c)
        self.is_whole = self.c.kind != "float"

    @property
    def support(self) -> Domain:
        obstacle = "" if self.is_whole else "it has only one value; use pm.Deterministic"
        return Domain("equal to c", self.c, self.c, integer=self.is_whole, obstacle=obstacle)

    @property
    def has_atoms(self) -> bool:
        return not self.is_whole

    def is_atom(self, x: Node) -> Node:
        return mw.eq(x, self.c)

    def log_density(self, x: Node) -> Node:
        return mw.zeros(x.shape)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return as_node(0.0), as_node(-np.inf)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return np.broadcast_to(self.c, size)


class DiscreteUniform(Distribution):
    """Each whole number from `lower` to `upper`, both included."""

    params = {"lower": integer, "upper": integer}

    def __init__(self, lower: Any, upper: Any) -> None:
        super().__init__(lower=lower, upper=upper)

    @property
    def support(self) -> Domain:
        return between(self.lower, self.upper, integer=True)

    def relations(self) -> dict[str, Node]:
        return {"lower to be at most upper": self.lower <= self.upper}

    def log_density(self, x: Node) -> Node:
        return mw.zeros(x.shape) - mw.log(self.upper - self.lower + 1)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        return split_tails(x - self.lower + 1, self.upper - x)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self.lower + np.floor((self.upper - self.lower + 1) * rng.random(size))


def draw_category(rng: np.random.Generator, p: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """An index into the last axis of `p`."""
    cumulative = p.cumsum(-1)
    return (rng.random((*size, 1)) * cumulative[..., -1:] >= cumulative[..., :-1]).sum(-1)


def entry(table: Node, category: Node) -> Node:
    """Each category's element along the last axis of a table."""
    if table.ndim == 1:
        return table[category]
    return mw.sum(mw.where(mw.eq(category[..., None], mw.arange(table.shape[-1])), table, 0.0), -1)


def probabilities(p: Any, name: str) -> Node:
    """Fixed probabilities that were rounded, such as three times 0.33, are scaled to sum to 1."""
    p = as_node(p)
    if p.value is not None and p.ndim:
        total = p.value.sum(-1, keepdims=True)
        if 1e-12 < abs(total - 1).max(initial=0) < 0.025:
            p = p / total
    return checked(p, simplex, name)


class Categorical(Distribution):
    """One of 0, 1, …, with the probabilities along the last axis of `p`, or the softmax of `logit_p`."""

    params = {"p": simplex}

    def __init__(self, p: Any = None, logit_p: Any = None) -> None:
        given = one_of(p=p, logit_p=logit_p)
        super().__init__(p=probabilities(p, "p") if given == "p" else mw.softmax(logit_p, -1))

    @property
    def support(self) -> Domain:
        return between(0, self.p.shape[-1] - 1, integer=True)

    def log_density(self, x: Node) -> Node:
        return entry(mw.log(self.p), mw.where(self.supports(x), x, 0))

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        reached = mw.arange(self.p.shape[-1]) <= x[..., None]
        below, above = (mw.sum(mw.where(side, self.p, 0.0), -1) for side in (reached, ~reached))
        return split_tails(below, above)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return draw_category(rng, self.p, size)
