"""Twelve models that cover the usual costs of a fit. The sampler was tuned on these."""

import numpy as np
from cases import case, linalg, load, pick, scan


def line_data():
    rng = np.random.default_rng(1)
    x = rng.normal(size=100)
    return {"N": 100, "x": x, "y": 80 * x + 20 * rng.normal(size=100)}


@case(
    line_data,
    "w b esd",
    """
data { int N; vector[N] x, y; }
parameters { real w, b; real<lower=0> esd; }
model { w ~ normal(0, 50); b ~ normal(0, 50); esd ~ cauchy(0, 5); y ~ normal(w * x + b, esd); }""",
)
def line(pm, d):
    w = pm.Normal("w", mu=0, sigma=50)
    b = pm.Normal("b", mu=0, sigma=50)
    esd = pm.HalfCauchy("esd", 5)
    pm.Normal("y", mu=w * d["x"] + b, sigma=esd, observed=d["y"])


@case(
    pick("eight_schools", "J y sigma"),
    "mu tau theta",
    """
data { int J; vector[J] y, sigma; }
parameters { real mu; real<lower=0> tau; vector[J] z; }
transformed parameters { vector[J] theta = mu + tau * z; }
model { mu ~ normal(0, 5); tau ~ cauchy(0, 5); z ~ std_normal(); y ~ normal(theta, sigma); }""",
)
def schools(pm, d):
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", 0, 1, shape=8))
    pm.Normal("y", theta, d["sigma"], observed=d["y"])


def earnings_data():
    d = load("earnings")
    x = np.column_stack([np.ones(d["N"]), d["height"], d["male"], d["height"] * d["male"]])
    return {"N": d["N"], "X": x, "y": np.log(d["earn"])}


@case(
    earnings_data,
    "beta sigma",
    """
data { int N; matrix[N, 4] X; vector[N] y; }
parameters { vector[4] beta; real<lower=0> sigma; }
model { y ~ normal_id_glm(X, 0, beta, sigma); }""",
)
def earnings(pm, d):
    beta = pm.Flat("beta", shape=4)
    sigma = pm.HalfFlat("sigma")
    pm.Normal("y", pm.math.dot(d["X"], beta), sigma, observed=d["y"])


def diamonds_data():
    d = load("diamonds")
    x = d["X"][:, 1:]
    return {"N": d["N"], "X": x - x.mean(axis=0), "y": d["Y"]}


@case(
    diamonds_data,
    "b Intercept sigma",
    """
data { int N; matrix[N, 24] X; vector[N] y; }
parameters { vector[24] b; real Intercept; real<lower=0> sigma; }
model { b ~ std_normal(); Intercept ~ student_t(3, 8, 10); sigma ~ student_t(3, 0, 10);
        y ~ normal_id_glm(X, Intercept, b, sigma); }""",
)
def diamonds(pm, d):
    b = pm.Normal("b", 0, 1, shape=24)
    intercept = pm.StudentT("Intercept", nu=3, mu=8, sigma=10)
    sigma = pm.HalfStudentT("sigma", nu=3, sigma=10)
    pm.Normal("y", intercept + pm.math.dot(d["X"], b), sigma, observed=d["y"])


@case(
    pick("radon_all", "N J county_idx floor_measure log_radon"),
    "mu_a mu_b s_a s_b s_y a b",
    """
data { int N, J; array[N] int county_idx; vector[N] floor_measure, log_radon; }
parameters { real mu_a, mu_b; real<lower=0> s_a, s_b, s_y; vector[J] a, b; }
model { mu_a ~ normal(0, 10); mu_b ~ normal(0, 10); s_a ~ std_normal(); s_b ~ std_normal();
        s_y ~ std_normal(); a ~ normal(mu_a, s_a); b ~ normal(mu_b, s_b);
        log_radon ~ normal(a[county_idx] + b[county_idx] .* floor_measure, s_y); }""",
)
def radon(pm, d):
    county = d["county_idx"] - 1
    a = pm.Normal("a", pm.Normal("mu_a", 0, 10), pm.HalfNormal("s_a", 1), shape=int(d["J"]))
    b = pm.Normal("b", pm.Normal("mu_b", 0, 10), pm.HalfNormal("s_b", 1), shape=int(d["J"]))
    mean = a[county] + b[county] * d["floor_measure"]
    pm.Normal("y", mean, pm.HalfNormal("s_y", 1), observed=d["log_radon"])


def wells_data():
    d = load("wells_data")
    x = np.column_stack([d["dist"] / 100, d["arsenic"], d["educ"] / 4])
    x = x - x.mean(axis=0)
    x = np.column_stack([x, x[:, 0] * x[:, 1], x[:, 0] * x[:, 2], x[:, 1] * x[:, 2]])
    return {"N": d["N"], "K": 6, "X": x, "y": d["switched"]}


def logistic_data(rows=50_000, columns=30):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(rows, columns)) + 0.7 * rng.normal(size=(rows, 1))
    chance = 1 / (1 + np.exp(-0.3 - x @ rng.normal(0, 0.3, columns)))
    return {"N": rows, "K": columns, "X": x, "y": (rng.random(rows) < chance).astype(int)}


LOGISTIC = """
data { int N, K; matrix[N, K] X; array[N] int y; }
parameters { real alpha; vector[K] beta; }
model { alpha ~ normal(0, 5); beta ~ normal(0, 5); y ~ bernoulli_logit_glm(X, alpha, beta); }"""


@case(wells_data, "alpha beta", LOGISTIC)
def wells(pm, d):
    alpha = pm.Normal("alpha", 0, 5)
    beta = pm.Normal("beta", 0, 5, shape=d["K"])
    pm.Bernoulli("y", logit_p=alpha + pm.math.dot(d["X"], beta), observed=d["y"])


@case(logistic_data, "alpha beta", LOGISTIC)
def logistic50k(pm, d):
    wells(pm, d)


def election_data():
    d = load("election88")
    x = np.column_stack([d["black"], d["female"], d["black"] * d["female"], d["v_prev_full"]])
    return {"X": x} | {k: d[k] for k in ("N", "y", "age", "edu", "state")}


@case(
    election_data,
    "alpha beta s z_age z_edu z_state",
    """
data { int N; matrix[N, 4] X; array[N] int y, age, edu, state; }
parameters { real alpha; vector[4] beta; vector<lower=0>[3] s;
             vector[4] z_age, z_edu; vector[51] z_state; }
model { alpha ~ normal(0, 5); beta ~ normal(0, 5); s ~ normal(0, 0.25);
        z_age ~ std_normal(); z_edu ~ std_normal(); z_state ~ std_normal();
        vector[4] a = alpha + s[1] * z_age; vector[4] e = s[2] * z_edu; vector[51] t = s[3] * z_state;
        y ~ bernoulli_logit_glm(X, a[age] + e[edu] + t[state], beta); }""",
)
def election(pm, d):
    s = pm.HalfNormal("s", 0.25, shape=3)
    eta = pm.Normal("alpha", 0, 5) + pm.math.dot(d["X"], pm.Normal("beta", 0, 5, shape=4))
    for k, (group, size) in enumerate([("age", 4), ("edu", 4), ("state", 51)]):
        eta = eta + (s[k] * pm.Normal(f"z_{group}", 0, 1, shape=size))[d[group] - 1]
    pm.Bernoulli("y", logit_p=eta, observed=d["y"])


@case(
    pick("irt_2pl", "I J y"),
    "s_theta s_a s_b mu_b theta a b",
    """
data { int I, J; array[I, J] int y; }
parameters { real<lower=0> s_theta, s_a, s_b; real mu_b; vector[J] theta; vector<lower=0>[I] a; vector[I] b; }
model { s_theta ~ cauchy(0, 2); s_a ~ cauchy(0, 2); s_b ~ cauchy(0, 2); mu_b ~ normal(0, 5);
        theta ~ normal(0, s_theta); a ~ lognormal(0, s_a); b ~ normal(mu_b, s_b);
        for (i in 1:I) y[i] ~ bernoulli_logit(a[i] * (theta - b[i])); }""",
)
def irt(pm, d):
    items, people = d["y"].shape
    theta = pm.Normal("theta", 0, pm.HalfCauchy("s_theta", 2), shape=people)
    a = pm.LogNormal("a", 0, pm.HalfCauchy("s_a", 2), shape=items)
    b = pm.Normal("b", pm.Normal("mu_b", 0, 5), pm.HalfCauchy("s_b", 2), shape=items)
    pm.Bernoulli("y", logit_p=a[:, None] * (theta - b[:, None]), observed=d["y"])


@case(
    pick("low_dim_gauss_mix", "N y"),
    "mu sigma theta",
    """
data { int N; vector[N] y; }
parameters { ordered[2] mu; vector<lower=0>[2] sigma; real<lower=0, upper=1> theta; }
model { mu ~ normal(0, 2); sigma ~ normal(0, 2); theta ~ beta(5, 5);
        for (n in 1:N) target += log_mix(theta, normal_lupdf(y[n] | mu[1], sigma[1]),
                                                normal_lupdf(y[n] | mu[2], sigma[2])); }""",
)
def mixture(pm, d):
    ordered = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=[-1.0, 1.0])
    sigma = pm.HalfNormal("sigma", 2, shape=2)
    theta = pm.Beta("theta", 5, 5)
    pm.NormalMixture("y", w=pm.math.stack([theta, 1 - theta]), mu=mu, sigma=sigma, observed=d["y"])


@case(
    pick("garch", "T y sigma1"),
    "mu alpha0 alpha1 beta1",
    """
data { int T; vector[T] y; real sigma1; }
parameters { real mu; real<lower=0> alpha0; real<lower=0, upper=1> alpha1;
             real<lower=0, upper=1 - alpha1> beta1; }
model { vector[T] v; v[1] = square(sigma1);
        for (t in 2:T) v[t] = alpha0 + alpha1 * square(y[t - 1] - mu) + beta1 * v[t - 1];
        y ~ normal(mu, sqrt(v)); }""",
)
def garch(pm, d):
    mu, alpha0 = pm.Flat("mu"), pm.HalfFlat("alpha0")
    alpha1 = pm.Uniform("alpha1", 0, 1)
    beta1 = pm.Uniform("beta1", 0, 1 - alpha1)
    pm.Potential("flat_on_the_triangle", pm.math.log(1 - alpha1))
    y, first = d["y"].astype(float), np.float64(d["sigma1"])
    v = scan(
        pm, lambda v, shock, b: shock + b * v, first**2, alpha0 + alpha1 * (y[:-1] - mu) ** 2, beta1
    )
    pm.Normal("y_first", mu, first, observed=y[0])
    pm.Normal("y", mu, pm.math.sqrt(v), observed=y[1:])


@case(
    pick("gp_pois_regr", "N x k"),
    "rho alpha f",
    """
data { int N; array[N] real x; array[N] int k; }
parameters { real<lower=0> rho, alpha; vector[N] z; }
transformed parameters {
  vector[N] f = cholesky_decompose(add_diag(gp_exp_quad_cov(x, alpha, rho), 1e-10)) * z; }
model { rho ~ gamma(25, 4); alpha ~ normal(0, 2); z ~ std_normal(); k ~ poisson_log(f); }""",
)
def gp(pm, d):
    n, x = int(d["N"]), d["x"].astype(float)
    rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
    cov = alpha**2 * pm.math.exp(-0.5 * (x[:, None] - x) ** 2 / rho**2) + 1e-10 * np.eye(n)
    f = pm.Deterministic("f", pm.math.dot(linalg(pm).cholesky(cov), pm.Normal("z", 0, 1, shape=n)))
    pm.Poisson("k", pm.math.exp(f), observed=d["k"])
