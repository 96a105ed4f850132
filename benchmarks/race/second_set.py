"""Models of other kinds, which show how far the gains carry beyond the main set."""

import numpy as np
from cases import case, load, pick, scan


@case(
    pick("arK", "K T y"),
    "alpha beta sigma",
    """
data { int K, T; vector[T] y; }
transformed data { matrix[T - K, K] lags; for (k in 1:K) lags[:, k] = y[K - k + 1:T - k]; }
parameters { real alpha; vector[K] beta; real<lower=0> sigma; }
model { alpha ~ normal(0, 10); beta ~ normal(0, 10); sigma ~ cauchy(0, 2.5);
        y[K + 1:] ~ normal_id_glm(lags, alpha, beta, sigma); }""",
)
def autoregression(pm, d):
    order, y = int(d["K"]), d["y"]
    mean, beta = pm.Normal("alpha", 0, 10), pm.Normal("beta", 0, 10, shape=order)
    for k in range(order):
        mean = mean + beta[k] * y[order - k - 1 : -k - 1]
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=y[order:])


@case(
    pick("arma", "T y"),
    "mu phi theta sigma",
    """
data { int T; vector[T] y; }
parameters { real mu; real<lower=-1, upper=1> phi, theta; real<lower=0> sigma; }
model { vector[T - 1] error = y[2:] - mu - phi * y[:T - 1];
        for (t in 2:T - 1) error[t] -= theta * error[t - 1];
        mu ~ normal(0, 10); sigma ~ cauchy(0, 2.5); error ~ normal(0, sigma); }""",
)
def arma(pm, d):
    mu, y = pm.Normal("mu", 0, 10), d["y"]
    phi, theta = pm.Uniform("phi", -1, 1), pm.Uniform("theta", -1, 1)
    error = scan(pm, lambda last, x, theta: x - theta * last, 0.0, y[1:] - mu - phi * y[:-1], theta)
    pm.Potential("y", pm.logp(pm.Normal.dist(0, pm.HalfCauchy("sigma", 2.5)), error))


@case(
    pick("dugongs_data", "N x Y"),
    "alpha beta rate sigma",
    """
data { int N; vector[N] x, Y; }
parameters { real alpha, beta; real<lower=0.5, upper=1> rate; real<lower=0> sigma; }
model { alpha ~ normal(0, 10); beta ~ normal(0, 10); sigma ~ normal(0, 1);
        Y ~ normal(alpha - beta * exp(log(rate) * x), sigma); }""",
)
def growth_curve(pm, d):
    decay = pm.Normal("beta", 0, 10) * pm.Uniform("rate", 0.5, 1) ** d["x"]
    pm.Normal("y", pm.Normal("alpha", 0, 10) - decay, pm.HalfNormal("sigma", 1), observed=d["Y"])


def cubic_data():
    d = load("GLMM_Poisson_data")
    return {"N": d["n"], "X": np.vander(d["year"], 4), "C": d["C"]}


@case(
    cubic_data,
    "beta sigma",
    """
data { int N; matrix[N, 4] X; array[N] int C; }
parameters { vector[4] beta; real<lower=0> sigma; vector[N] noise; }
model { beta ~ normal(0, 10); sigma ~ normal(0, 2); noise ~ normal(0, sigma);
        C ~ poisson_log(X * beta + noise); }""",
)
def overdispersed(pm, d):
    trend = pm.math.dot(d["X"], pm.Normal("beta", 0, 10, shape=4))
    noise = pm.Normal("noise", 0, pm.HalfNormal("sigma", 2), shape=int(d["N"]))
    pm.Poisson("C", pm.math.exp(trend + noise), observed=d["C"])


def rasch_data():
    d = load("lsat_data")
    return {"N": d["N"], "T": d["T"], "y": d["response"].repeat(np.diff(d["culm"], prepend=0), 0).T}


@case(
    rasch_data,
    "difficulty spread ability",
    """
data { int N, T; array[T, N] int y; }
parameters { vector[T] difficulty; real<lower=0> spread; vector[N] ability; }
model { difficulty ~ normal(0, 10); spread ~ normal(0, 10); ability ~ std_normal();
        vector[N] scaled = spread * ability;
        for (t in 1:T) y[t] ~ bernoulli_logit(scaled - difficulty[t]); }""",
)
def rasch(pm, d):
    difficulty = pm.Normal("difficulty", 0, 10, shape=int(d["T"]))
    scaled = pm.HalfNormal("spread", 10) * pm.Normal("ability", 0, 1, shape=int(d["N"]))
    pm.Bernoulli("y", logit_p=scaled - difficulty[:, None], observed=d["y"])


@case(
    pick("rats_data", "N Npts rat x y"),
    "mu_a mu_b s_a s_b s_y a b",
    """
data { int N, Npts; array[Npts] int rat; vector[Npts] x, y; }
parameters { real mu_a, mu_b; real<lower=0> s_a, s_b, s_y; vector[N] a, b; }
model { mu_a ~ normal(0, 1000); mu_b ~ normal(0, 100); a ~ normal(mu_a, s_a); b ~ normal(mu_b, s_b);
        y ~ normal(a[rat] + b[rat] .* (x - 22), s_y); }""",
)
def rats(pm, d):
    a = pm.Normal("a", pm.Normal("mu_a", 0, 1000), pm.HalfFlat("s_a"), shape=int(d["N"]))
    b = pm.Normal("b", pm.Normal("mu_b", 0, 100), pm.HalfFlat("s_b"), shape=int(d["N"]))
    rat = d["rat"] - 1
    pm.Normal("y", a[rat] + b[rat] * (d["x"] - 22), pm.HalfFlat("s_y"), observed=d["y"])


@case(
    pick("hmm_example", "N y"),
    "mu stay",
    """
data { int N; vector[N] y; }
parameters { ordered[2] mu; vector<lower=0, upper=1>[2] stay; }
model { vector[2] s = log(stay); vector[2] m = log1m(stay); real a = 0; real b = 0;
        mu ~ normal([3, 10], 1);
        for (t in 1:N) { real next = log_sum_exp(a + s[1], b + m[2]) - 0.5 * square(y[t] - mu[1]);
                         b = log_sum_exp(a + m[1], b + s[2]) - 0.5 * square(y[t] - mu[2]); a = next; }
        target += log_sum_exp(a, b); }""",
)
def hidden_markov(pm, d):
    mu = pm.Normal(
        "mu", [3, 10], 1, transform=pm.distributions.transforms.ordered, initval=[3.0, 10.0]
    )
    stay = pm.Uniform("stay", 0, 1, shape=2)
    moves = pm.math.log(pm.math.where(np.eye(2) > 0, stay[:, None], 1 - stay[:, None]))

    def step(previous, emission, moves):
        return pm.math.logsumexp(previous[:, None] + moves, axis=0) + emission

    forward = scan(pm, step, np.zeros(2), -0.5 * (d["y"][:, None] - mu) ** 2, moves)
    pm.Potential("y", pm.math.logsumexp(forward[-1]))


def robust_data(rows=5000):
    rng = np.random.default_rng(5)
    x = rng.normal(size=(rows, 8))
    return {"N": rows, "X": x, "y": x @ rng.normal(size=8) + rng.standard_t(3, rows)}


@case(
    robust_data,
    "beta sigma nu",
    """
data { int N; matrix[N, 8] X; vector[N] y; }
parameters { vector[8] beta; real<lower=0> sigma, nu; }
model { beta ~ normal(0, 5); sigma ~ normal(0, 5); nu ~ gamma(2, 0.1);
        y ~ student_t(nu, X * beta, sigma); }""",
)
def robust(pm, d):
    mean = pm.math.dot(d["X"], pm.Normal("beta", 0, 5, shape=8))
    pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mean, sigma=pm.HalfNormal("sigma", 5), observed=d["y"])


def volatility_data(steps=500):
    rng = np.random.default_rng(6)
    level = np.zeros(steps)
    for t in range(1, steps):
        level[t] = 0.95 * level[t - 1] + 0.3 * rng.normal()
    return {"T": steps, "y": np.exp(level / 2 - 0.5) * rng.normal(size=steps)}


@case(
    volatility_data,
    "mu phi sigma",
    """
data { int T; vector[T] y; }
parameters { real mu; real<lower=-1, upper=1> phi; real<lower=0> sigma; vector[T] z; }
model { vector[T] h = sigma * z; for (t in 2:T) h[t] += phi * h[t - 1];
        mu ~ normal(0, 2); sigma ~ normal(0, 1); z ~ std_normal(); y ~ normal(0, exp((mu + h) / 2)); }""",
)
def volatility(pm, d):
    mu, phi = pm.Normal("mu", 0, 2), pm.Uniform("phi", -1, 1)
    shocks = pm.HalfNormal("sigma", 1) * pm.Normal("z", 0, 1, shape=int(d["T"]))
    level = scan(pm, lambda last, shock, phi: phi * last + shock, 0.0, shocks, phi)
    pm.Normal("y", 0, pm.math.exp((mu + level) / 2), observed=d["y"])


def choice_data(rows=2000):
    rng = np.random.default_rng(7)
    x = np.column_stack([np.ones(rows), rng.normal(size=(rows, 5))])
    utility = x @ rng.normal(0, 0.7, (6, 4)) + rng.gumbel(size=(rows, 4))
    return {"N": rows, "X": x, "y": utility.argmax(1) + 1}


@case(
    choice_data,
    "beta",
    """
data { int N; matrix[N, 6] X; array[N] int y; }
parameters { matrix[6, 4] weights; }
transformed parameters { vector[24] beta = to_vector(weights'); }
model { beta ~ normal(0, 2); y ~ categorical_logit_glm(X, rep_vector(0, 4), weights); }""",
)
def softmax(pm, d):
    utility = pm.math.dot(d["X"], pm.Normal("beta", 0, 2, shape=(6, 4)))
    pm.Categorical("y", logit_p=utility, observed=d["y"] - 1)


@case(
    pick("mcycle_splines", "N Y Xs Zs_1_1 Zs_sigma_1_1"),
    "mean_scale noise_scale level slope",
    """
data { int N; vector[N] Y; matrix[N, 1] Xs; matrix[N, 38] Zs_1_1, Zs_sigma_1_1; }
parameters { vector[2] level, slope; real<lower=0> mean_scale, noise_scale; vector[38] u, v; }
model { level ~ normal(0, [50, 5]); slope ~ normal(0, [300, 10]); u ~ std_normal(); v ~ std_normal();
        mean_scale ~ normal(0, 300); noise_scale ~ normal(0, 20);
        Y ~ normal(level[1] + slope[1] * Xs[:, 1] + Zs_1_1 * (mean_scale * u),
                   exp(level[2] + slope[2] * Xs[:, 1] + Zs_sigma_1_1 * (noise_scale * v))); }""",
)
def splines(pm, d):
    level, slope = pm.Normal("level", 0, [50, 5]), pm.Normal("slope", 0, [300, 10])
    mean = pm.HalfNormal("mean_scale", 300) * pm.Normal("u", 0, 1, shape=38)
    noise = pm.HalfNormal("noise_scale", 20) * pm.Normal("v", 0, 1, shape=38)
    curves = [
        level[i] + slope[i] * d["Xs"][:, 0] + pm.math.dot(d[basis], weights)
        for i, (basis, weights) in enumerate([("Zs_1_1", mean), ("Zs_sigma_1_1", noise)])
    ]
    pm.Normal("y", curves[0], pm.math.exp(curves[1]), observed=d["Y"])


def survey_data(rows=20_000, places=200):
    rng = np.random.default_rng(8)
    place, x = rng.integers(places, size=rows), rng.normal(size=(rows, 3))
    rate = np.exp(rng.normal(0.5, 0.4, places)[place] + x @ [0.3, -0.2, 0.1])
    return {"N": rows, "J": places, "place": place + 1, "X": x, "y": rng.poisson(rate)}


@case(
    survey_data,
    "mu sigma beta a",
    """
data { int N, J; array[N] int place, y; matrix[N, 3] X; }
parameters { real mu; real<lower=0> sigma; vector[3] beta; vector[J] a; }
model { mu ~ normal(0, 2); sigma ~ normal(0, 1); beta ~ normal(0, 1); a ~ normal(mu, sigma);
        y ~ poisson_log_glm(X, a[place], beta); }""",
)
def counts(pm, d):
    a = pm.Normal("a", pm.Normal("mu", 0, 2), pm.HalfNormal("sigma", 1), shape=int(d["J"]))
    log_rate = a[d["place"] - 1] + pm.math.dot(d["X"], pm.Normal("beta", 0, 1, shape=3))
    pm.Poisson("y", pm.math.exp(log_rate), observed=d["y"])
