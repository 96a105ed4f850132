"""`pm.sample` on models that lean on the heavier families and operations."""

import numpy as np
from of_fits import fit, regression


def by_likelihood(name, largest, simulate, stan, observe):
    """A regression on `eta` with three coefficients, and one positive parameter `s`."""

    def data_of(rows):
        rng, _, eta, data = regression(rows, 3)
        return data | {"y": simulate(rng, eta)}

    kind = "array[N] int" if data_of(1)["y"].dtype == int else "vector[N]"
    # Without a floor on s, Stan's truncated normal loses chains to rounding.
    code = f"""
data {{ int N, K; matrix[N, K] X; {kind} y; }}
parameters {{ vector[K] b; real<lower=0.1> s; }}
model {{ vector[N] eta = X * b; b ~ std_normal(); s ~ lognormal(0, 1); {stan} }}"""

    @fit(name, (100, largest // 10, largest), "rows", data_of, "b s", code)
    def _(pm, d):
        observe(pm, d["X"] @ pm.Normal("b", shape=3), pm.LogNormal("s"), d["y"])


by_likelihood(
    "Student's t",
    10_000,
    lambda rng, eta: eta + rng.standard_t(3, len(eta)),
    "y ~ student_t(s, eta, 1);",
    lambda pm, eta, s, y: pm.StudentT("y", s, eta, observed=y),
)
by_likelihood(
    "beta",
    5000,
    lambda rng, eta: rng.beta(5 / (1 + np.exp(-eta)), 5 / (1 + np.exp(eta))),
    "y ~ beta_proportion(inv_logit(eta), s);",
    lambda pm, eta, s, y: pm.Beta("y", mu=pm.math.sigmoid(eta), nu=s, observed=y),
)
by_likelihood(
    "negative binomial",
    5000,
    lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
    "y ~ neg_binomial_2_log_glm(X, 0, b, s);",
    lambda pm, eta, s, y: pm.NegativeBinomial("y", pm.math.exp(eta), s, observed=y),
)
by_likelihood(
    "von Mises",
    5000,
    lambda rng, eta: rng.vonmises(2 * np.arctan(eta), 3),
    "y ~ von_mises(2 * atan(eta), s);",
    lambda pm, eta, s, y: pm.VonMises("y", 2 * pm.math.arctan(eta), s, observed=y),
)
by_likelihood(
    "ordered logistic",
    5000,
    lambda rng, eta: np.digitize(rng.logistic(eta), [-np.inf, -1, 0, 1]),
    "y ~ ordered_logistic_glm(X, b, s * [-1, 0, 1]');",
    lambda pm, eta, s, y: pm.OrderedLogistic(
        "y", eta, s * np.array([-1, 0, 1]), compute_p=False, observed=y - 1
    ),
)
by_likelihood(
    "truncated normal",
    5000,
    lambda rng, eta: abs(rng.normal(eta) + 1) - 1,
    "y ~ normal(eta, s); target += -normal_lcdf(eta | -1, s);",
    lambda pm, eta, s, y: pm.TruncatedNormal("y", eta, s, lower=-1, observed=y),
)
by_likelihood(
    "censored gamma",
    2000,
    lambda rng, eta: rng.gamma(2, np.exp(eta) / 2).clip(max=2),
    """for (i in 1:N) { if (y[i] < 2) y[i] ~ gamma(s, s * exp(-eta[i]));
                        else target += gamma_lccdf(2 | s, s * exp(-eta[i])); }""",
    lambda pm, eta, s, y: pm.Censored(
        "y", pm.Gamma.dist(s, s * pm.math.exp(-eta)), None, 2, observed=y
    ),
)


def correlated(rows):
    rng = np.random.default_rng(rows)
    return {"N": rows, "y": rng.normal(size=(rows, 6)) + rng.normal(size=(rows, 1))}


@fit(
    "MvNormal of 6 with LKJ",
    (30, 500, 5000),
    "rows",
    correlated,
    "mu c_stds",
    """
data { int N; array[N] vector[6] y; }
parameters { vector[6] mu; vector<lower=0>[6] c_stds; cholesky_factor_corr[6] L; }
model { mu ~ std_normal(); c_stds ~ exponential(1); L ~ lkj_corr_cholesky(2);
        y ~ multi_normal_cholesky(mu, diag_pre_multiply(c_stds, L)); }""",
)
def lkj(pm, d):
    chol, *_ = pm.LKJCholeskyCov("c", eta=2, n=6, sd_dist=pm.Exponential.dist(1))
    pm.MvNormal("y", pm.Normal("mu", shape=6), chol=chol, observed=d["y"])


def tallies(rows):
    rng = np.random.default_rng(rows)
    return {"N": rows, "y": rng.multinomial(50, rng.dirichlet(np.arange(1, 9), rows))}


@fit(
    "Dirichlet–multinomial",
    (10, 20, 200),
    "rows",
    tallies,
    "a",
    """
data { int N; array[N, 8] int y; }
parameters { vector<lower=0>[8] a; }
model { a ~ lognormal(1, 1); for (i in 1:N) y[i] ~ dirichlet_multinomial(a); }""",
)
def overdispersed(pm, d):
    pm.DirichletMultinomial("y", 50, pm.LogNormal("a", 1, 1, shape=8), observed=d["y"])


def clusters(rows):
    rng = np.random.default_rng(rows)
    return {"N": rows, "y": rng.normal(5.0 * rng.integers(4, size=rows))}


@fit(
    "mixture of 4 normals",
    (50, 100, 1000),
    "rows",
    clusters,
    "mu s w",
    """
data { int N; vector[N] y; }
parameters { vector[4] mu; real<lower=0> s; simplex[4] w; }
model { vector[4] log_w = log(w); mu ~ normal([0, 5, 10, 15]', 0.5); s ~ lognormal(0, 0.5);
        for (i in 1:N) target += log_sum_exp(log_w - 0.5 * square((y[i] - mu) / s));
        target += -N * log(s); }""",
)
def mixture(pm, d):
    mu, w = pm.Normal("mu", [0, 5, 10, 15], 0.5), pm.Dirichlet("w", np.ones(4))
    pm.NormalMixture("y", w, mu, pm.LogNormal("s", 0, 0.5), observed=d["y"])


def series(length):
    rng = np.random.default_rng(length)
    level = np.convolve(rng.normal(size=length), 0.8 ** np.arange(50))[:length]
    return {"N": length, "y": rng.normal(level, 0.5), "t": np.linspace(0, 10, length)}


@fit(
    "latent AR",
    (50, 200, 2000),
    "steps",
    series,
    "rho s",
    """
data { int N; vector[N] y; }
parameters { real rho; real<lower=0> s; vector[N] x; }
model { rho ~ std_normal(); s ~ lognormal(0, 1); x[1] ~ std_normal();
        x[2:] ~ normal(rho * x[:N - 1], s); y ~ normal(x, 0.5); }""",
)
def autoregression(pm, d):
    x = pm.AR("x", pm.Normal("rho"), pm.LogNormal("s"), init_dist=pm.Normal.dist(), shape=d["N"])
    pm.Normal("y", x, 0.5, observed=d["y"])


@fit(
    "latent random walk",
    (50, 200, 2000),
    "steps",
    series,
    "s",
    """
data { int N; vector[N] y; }
parameters { real<lower=0> s; vector[N] x; }
model { s ~ lognormal(0, 1); x[1] ~ std_normal(); x[2:] ~ normal(x[:N - 1], s); y ~ normal(x, 0.5); }""",
)
def walk(pm, d):
    x = pm.GaussianRandomWalk("x", 0, pm.LogNormal("s"), init_dist=pm.Normal.dist(), shape=d["N"])
    pm.Normal("y", x, 0.5, observed=d["y"])


SMOOTHING = """
data { int N; vector[N] y; }
parameters { real<lower=0, upper=1> a; real<lower=0> s; }
model { vector[N] level; level[1] = 0; s ~ lognormal(0, 1);
        for (t in 2:N) level[t] = level[t - 1] + a * (y[t - 1] - level[t - 1]);
        y ~ normal(level, s); }"""


@fit("a recurrence by scan", (50, 1000, 10_000), "steps", series, "a s", SMOOTHING)
def by_scan(pm, d):
    a = pm.Uniform("a")
    levels = pm.scan(lambda level, y: level + a * (y - level), 0.0, d["y"][:-1])
    pm.Normal("y", pm.math.concatenate([[0.0], levels]), pm.LogNormal("s"), observed=d["y"])


@fit("a recurrence in a Python loop", (20, 100, 1000), "steps", series, "a s", SMOOTHING)
def by_loop(pm, d):
    a, levels = pm.Uniform("a"), [0.0]
    for y in d["y"][:-1]:
        levels.append(levels[-1] + a * (y - levels[-1]))
    pm.Normal("y", pm.math.stack(levels), pm.LogNormal("s"), observed=d["y"])


@fit(
    "a hidden Markov model in a Python loop",
    (20, 50, 500),
    "steps",
    series,
    "mu stay",
    """
data { int N; vector[N] y; }
parameters { ordered[2] mu; real<lower=0, upper=1> stay; }
model { vector[2] logs = zeros_vector(2), moves = log([stay, 1 - stay]'); mu ~ normal([-2, 2]', 0.5);
        for (t in 1:N) logs = [log_sum_exp(logs + moves), log_sum_exp(logs + reverse(moves))]'
                              - 0.5 * square(y[t] - mu);
        target += log_sum_exp(logs); }""",
)
def forward_algorithm(pm, d):
    mu, stay = pm.Normal("mu", [-2, 2], 0.5), pm.Uniform("stay")
    moves = pm.math.log(pm.math.where(np.eye(2), stay, 1 - stay))
    logs = pm.math.zeros(2)
    for y in d["y"]:
        logs = pm.math.logsumexp(logs[:, None] + moves, 0) + pm.logp(pm.Normal.dist(mu), y)
    pm.Potential("y", pm.math.logsumexp(logs))


def lattice(sites):
    side = round(sites**0.5)
    row, column = np.divmod(np.arange(sites), side)
    W = 1.0 * (abs(row[:, None] - row) + abs(column[:, None] - column) == 1)
    y = np.random.default_rng(sites).poisson(20 * np.exp(np.sin(row / 2) * np.cos(column / 3)))
    a, b = np.nonzero(np.tril(W))
    return {"N": sites, "E": len(a), "a": a + 1, "b": b + 1, "W": W, "D": W.sum(0), "y": y}


@fit(
    "CAR",
    (25, 100, 900),
    "sites",
    lattice,
    "alpha tau",
    """
data { int N, E; array[E] int a, b; matrix[N, N] W; vector[N] D; array[N] int y; }
transformed data { vector[N] roots = eigenvalues_sym(quad_form_diag(W, inv_sqrt(D))); }
parameters { real<lower=0, upper=1> alpha; real<lower=0> tau; vector[N] x; }
model { tau ~ gamma(2, 0.5); y ~ poisson_log(3 + x);
        target += 0.5 * (N * log(tau) + sum(log1m(alpha * roots))
                         - tau * (dot_product(D, square(x)) - 2 * alpha * dot_product(x[a], x[b]))); }""",
)
def spatial(pm, d):
    x = pm.CAR("x", 0, d["W"], pm.Uniform("alpha"), pm.Gamma("tau", 2, 0.5))
    pm.Poisson("y", pm.math.exp(3 + x), observed=d["y"])


@fit(
    "Gaussian process",
    (20**3, 100**3, 300**3),
    "points cubed",
    lambda cube: series(round(cube ** (1 / 3))),
    "reach s",
    """
data { int N; array[N] real t; vector[N] y; }
parameters { real<lower=0> reach, s; }
model { reach ~ lognormal(-1, 0.3); s ~ lognormal(0, 1);
        matrix[N, N] L = cholesky_decompose(add_diag(gp_exp_quad_cov(t, 1, reach), square(s)));
        y ~ multi_normal_cholesky(rep_vector(0, N), L); }""",
    lambda _: (2, 200),
)
def process(pm, d):
    distances = np.subtract.outer(d["t"], d["t"]) ** 2
    cov = pm.math.exp(-0.5 * distances / pm.LogNormal("reach", -1, 0.3) ** 2)
    pm.MvNormal("y", 0, cov + pm.LogNormal("s") ** 2 * np.eye(d["N"]), observed=d["y"])
