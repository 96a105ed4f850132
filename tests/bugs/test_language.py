"""Loops, indices, recurrences and constraints, against NumPy and closed forms."""

import numpy as np
import pytest
from scipy import stats
from support import assert_mean, assert_sd, finite_differences

import mixwell as pm
from mixwell.graph import ancestors
from mixwell.graph.scan import SCAN


def built(body, **data):
    return pm.from_bugs(f"model {{ {body} }}", data)


def at(model, name, **point):
    return model[name].eval({model[key]: value for key, value in point.items()})


def posterior(model, count=3000, **options):
    return pm.sample(count, model=model, random_seed=1, progressbar=False, **options).posterior


def size(model):
    return len(ancestors([x for factor in model.freeze().all_factors() for x in factor.nodes()]))


def test_spellings():
    text = """var T, c[2], mean.x[2, 2];  /* a comment
        over lines */
    data { data.n <- 2 }
    model { # another
        mean.x[2, ] = c ** 2; T <- 1.0E-1
        for (i in data.n:1) { never[i] <- 1 }
        for (i in c(2, 1)) { log(c[i]) <- i
            mean.x[1, i] <- var[i] }
    }"""
    model = pm.from_bugs(text, {"var": [7, 8]})
    np.testing.assert_allclose(model["mean.x"].eval(), [[7, 8], np.exp([2, 4])])
    assert "never" not in model


def test_the_graph_does_not_grow_with_the_data():
    def hierarchy(n):
        rng = np.random.default_rng(0)
        return built(
            """for (i in 1:n) { y[i] ~ dnorm(mu[i], 1); mu[i] <- x[i] + a[g[i]] + level[i] }
            x[1] ~ dnorm(0, 1); level[1] <- 0
            for (t in 2:n) { x[t] ~ dnorm(x[t-1], 1); level[t] <- level[t-1] * a[1] + x[t] }
            for (j in 1:5) { a[j] ~ dnorm(0, 1) }""",
            n=n, y=rng.normal(size=n), g=rng.integers(1, 6, n),
        )  # fmt: skip

    assert size(hierarchy(50)) == size(hierarchy(5000)) < 150


def test_statements_that_a_program_wrote_out_become_loops():
    def written_out(n, slip=""):
        lines = [f"x[{i + 1}] <- a * x[{i}] + {i / 4}; y[{i}] ~ dpois(x[{i}])" for i in range(1, n)]
        return built("\n".join([*lines, slip, "x[1] <- 1; a ~ dunif(0, 1)"]), y=np.ones(n))

    model = written_out(20)
    assert size(model) == size(written_out(200))
    x = at(model, "x", a=0.5)
    np.testing.assert_allclose(x[1:], 0.5 * x[:-1] + np.arange(1, 20) / 4)
    with pytest.raises(ValueError, match="line 20, column 17: the index 21 is outside x"):
        written_out(20, "y[20] ~ dpois(x[21])")


def test_ragged_ranges():
    n, values = [2, 4, 1], np.arange(1.0, 13).reshape(3, 4)
    model = built(
        """for (i in 1:3) {
            for (j in 1:4) { b[i,j] ~ dnorm(0, 1) }
            for (j in 1:n[i]) { doubled[i,j] <- 2 * b[i,j] }
            out[i,1] <- sum(doubled[i, 1:n[i]]); out[i,2] <- prod(b[i, 1:n[i]])
            out[i,3] <- inprod(b[i, 1:n[i]], b[1, 1:n[i]]); out[i,4] <- max(b[i, 1:n[i]] - 1)
            head[i, 1:n[i]] <- b[i, 1:n[i]] + i }""",
        n=n,
    )
    rows = [row[:k] for row, k in zip(values, n, strict=True)]
    expected = [[2 * r.sum(), r.prod(), r @ values[0, : len(r)], r.max() - 1] for r in rows]
    np.testing.assert_allclose(at(model, "out", b=values), expected)
    np.testing.assert_array_equal(at(model, "head", b=values)[0], [2, 3, np.nan, np.nan])


def test_unknown_indices():
    table = np.arange(24.0).reshape(2, 3, 4)
    model = built(
        """for (i in 1:3) { z[i] ~ dcat(c(1, 1)); a[i,1:4] <- table[z[i], i, ]
            b[i] <- table[z[i], 2, z[1] + 2] }""",
        table=table,
    )
    z = np.array([2, 1, 2])
    np.testing.assert_array_equal(at(model, "a", z=z), table[z - 1, [0, 1, 2]])
    np.testing.assert_array_equal(at(model, "b", z=z), table[z - 1, 1, 3])


def logistic(r):
    x = [0.2]
    for t in range(29):
        x.append(x[-1] + r[0] * x[-1] * (1 - x[-1]) + 0.001 * (t + 1))
    return x


def second_order(r):
    x = [1, r[1]]
    for _ in range(28):
        x.append(r[0] * x[-1] + r[1] * x[-2])
    return x


def staggered(r):
    x = np.ones((3, 10))
    for i in range(3):
        for t in range(i + 1, 10):
            x[i, t] = np.log1p(x[i, t - 1]) + r[0] * x[i, t - 1] ** r[1]
    return x


def vectors(r):
    x = [np.array([1.0, 0.0])]
    for _ in range(14):
        x.append(x[-1] @ [[r[0], 0.5], [r[1], 0.3]])
    return x


def whole_history(r):
    x = [r[1]]
    for _ in range(9):
        x.append(r[0] * np.mean(x))
    return x


@pytest.mark.parametrize(
    ("body", "truth"),
    [
        (
            """x[1] <- 0.2; for (t in 1:30) { growth[t] <- r[1] * x[t] * (1 - x[t]) }
            for (t in 1:29) { x[t+1] <- x[t] + growth[t] + 0.001 * t }""",
            logistic,
        ),
        (
            "x[1] <- 1; x[2] <- r[2]; for (t in 3:30) { x[t] <- r[1]*x[t-1] + r[2]*x[t-2] }",
            second_order,
        ),
        (
            """for (i in 1:3) { for (t in 1:i) { x[i,t] <- 1 }
            for (t in (i+1):10) { x[i,t] <- log(1 + x[i,t-1]) + r[1] * x[i,t-1]^r[2] } }""",
            staggered,
        ),
        (
            """P[1:2,1] <- r; P[1,2] <- 0.5; P[2,2] <- 0.3; x[1,1:2] <- c(1, 0)
            for (t in 2:15) { x[t,1:2] <- x[t-1,] %*% P }""",
            vectors,
        ),
        ("x[1] <- r[2]; for (t in 2:10) { x[t] <- r[1] * mean(x[1:(t-1)]) }", whole_history),
    ],
)
def test_recurrences(body, truth):
    model = built(body + "\nfor (k in 1:2) { r[k] ~ dflat() }; y ~ dnorm(sum(x), 1)", y=1)
    r = np.array([0.6, 0.3])
    np.testing.assert_allclose(at(model, "x", r=r), truth(r))
    (slopes,) = finite_differences(lambda r: stats.norm.logpdf(1, np.sum(truth(r))), [r])
    np.testing.assert_allclose(model.logp_and_grad({"r": r})[1]["r"], slopes, rtol=1e-6, atol=1e-7)
    assert any(x.op is SCAN for x in ancestors([model["x"]])) == (truth is not whole_history)


def test_a_fixed_recurrence_bounds_a_loop():
    model = built(
        """end[1] <- 0; for (g in 1:8) { end[g+1] <- end[g] + n[g]
            for (i in (end[g] + 1):end[g+1]) { group[i] <- g } }""",
        n=np.arange(8),
    )
    np.testing.assert_array_equal(model["group"].eval(), np.arange(1, 9).repeat(np.arange(8)))


def test_a_walk_that_is_partly_observed():
    model = built(
        "x[1] ~ dnorm(0, 1); for (t in 2:length(x)) { m[t] <- x[t-1]; x[t] ~ dnorm(m[t], 1) }",
        x=[0, None, None, None, 4, np.nan, 2, None],
    )
    x = posterior(model)["x"].values[..., [1, 2, 3, 5, 7]]
    assert_mean(x, [1, 2, 3, 3, 2])
    assert_sd(x, np.sqrt([0.75, 1, 0.75, 0.5, 1]))


def test_capture_and_recapture_with_no_initial_values():
    y = np.array([[1, 0, 1, 0, 0, 1, 0, 0], [1, 1, 0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0, 1]] * 9)
    model = built(
        """phi ~ dunif(0, 1)
        for (i in 1:27) { z[i,1] <- 1
            for (t in 2:8) { z[i,t] ~ dbern(phi * z[i,t-1]); y[i,t] ~ dbern(0.3 * z[i,t]) } }""",
        y=y,
    )
    phi, unseen = np.linspace(0, 1, 20001), [1]
    for _ in range(7):
        unseen.append(1 - phi + 0.7 * phi * unseen[-1])
    weights = (phi ** (5 + 1 + 7) * unseen[2] * unseen[6]) ** 9
    assert_mean(posterior(model)["phi"], np.average(phi, weights=weights))


@pytest.mark.parametrize(
    "waiting", ["prod(1 - z[i, 1:(t-1)])", "w[i,t]; w[i,t] <- w[i,t-1] * (1 - z[i,t-1])"]
)
def test_animals_that_enter_a_population_are_summed_out_one_by_one(waiting, capsys):
    model = built(
        f"""p ~ dunif(0, 1); for (i in 1:30) {{ z[i,1] ~ dbern(0.2); w[i,1] <- 1
            for (t in 2:6) {{ z[i,t] ~ dbern(0.7 * z[i,t-1] + 0.2 * v[i,t]); v[i,t] <- {waiting} }}
            y[i] ~ dbern(p * z[i,6]) }}""",
        y=np.arange(30) < 4,
    )
    pm.explain(model)
    assert "for each of 30 independent parts" in capsys.readouterr().out
    p, alive = np.linspace(0, 1, 20001), sum(0.2 * 0.8**k * 0.7 ** (5 - k) for k in range(6))
    exact = np.average(p, weights=p**4 * (1 - alive * p) ** 26)
    assert_mean(posterior(model, 1000, var_names="p")["p"], exact)


def test_a_population_of_counts_with_no_initial_values():
    model = built(
        """n[1] ~ dpois(50); for (t in 2:12) { n[t] ~ dbin(0.9, n[t-1]) }""",
    )
    n = posterior(model, 20_000, compute_convergence_checks=False)["n"]
    assert_mean(n, 50 * 0.9 ** np.arange(12))


def test_replicates_do_not_slow_or_change_the_fit():
    model = built(
        "m ~ dgamma(2, 1); y ~ dpois(m); for (i in 1:400) { again[i] ~ dpois(m) }; total <- sum(again)",
        y=3,
    )
    draws = posterior(model, 1000)
    assert_mean(draws["m"], 2.5)
    assert_sd(draws["total"], np.sqrt(400 * 2.5 + 400**2 * 1.25))


def test_observed_totals():
    draws = posterior(built("a ~ dpois(1); b ~ dpois(3); y ~ dsum(a, b)", y=8))
    assert_mean(draws["a"], 2)
    assert (draws["a"] + draws["b"] == 8).all()
    x = posterior(built("for (i in 1:3) { x[i] ~ dnorm(i, 1) }; y ~ sum(x)", y=0))["x"]
    assert_mean(x, [-1, 0, 1])
    assert_sd(x, (2 / 3) ** 0.5)


def test_a_hidden_multinomial():
    model = built("x ~ dmulti(c(1, 1, 2), 6); y ~ dbin(0.5, x[1])", y=2)
    # The four that weren't seen fall in proportion to 1/8, 1/4 and 1/2.
    assert_mean(posterior(model)["x"], np.array([2, 0, 0]) + 4 * np.array([1, 2, 4]) / 7)


def test_observed_counts_may_give_their_own_total():
    model = built("p ~ ddirch(c(1, 1)); y ~ dmulti(p, n); n <- sum(y)", y=[1, 3])
    assert_mean(posterior(model)["p"], [1 / 3, 2 / 3])


def test_rounding():
    x = posterior(built("x ~ dnorm(0, 1); y ~ dround(x, 0)", y=2))["x"]
    assert_mean(x, stats.truncnorm.mean(1.5, 2.5))


def test_a_shape_of_zero_pins_a_share():
    p = posterior(built("p ~ ddirch(c(1, 0, 2)); y ~ dcat(p)", y=1))["p"].values
    assert not p[..., 1].any()
    assert_mean(p[..., [0, 2]], 0.5)


def test_winbugs_orders_variables_by_bounds():
    model = built(
        "a[1] ~ dnorm(0,1) I(,a[2]); a[2] ~ dnorm(0,1) I(a[1],a[3]); a[3] ~ dnorm(0,1) I(a[2],)"
    )
    a = posterior(model, compute_convergence_checks=False)["a"]
    assert_mean(a, np.array([-1.5, 0, 1.5]) / np.pi**0.5)


def test_winbugs_ranges():
    model = built(
        """for (j in 2:3) { x[j] <- sum(y[1:j-1]) }; for (k in 1:n-1) { z[k] <- k }
        for (k in 2:n-1) { w[k] <- k }; for (k in n-1:2*n-2) { v[k] <- k }; r <- ranked(y, 2) + rank(y, 1)""",
        y=[5, 1, 3], n=3,
    )  # fmt: skip
    assert model["x"].eval()[1:].tolist() == [5, 6]
    assert model["z"].eval().tolist() == [1, 2]
    np.testing.assert_array_equal(model["w"].eval(), [np.nan, 2])
    np.testing.assert_array_equal(model["v"].eval(), [np.nan, 2, 3, 4])
    assert model["r"].eval() == 6


def test_ranges_are_read_as_in_jags_where_that_is_valid():
    with pytest.warns(UserWarning, match=r"column 22: as in JAGS, a:b-c means \(a:b\)-c"):
        model = built("for (k in 1:n-1) { w[k+1] <- k }", n=3)
    assert model["w"].eval().tolist() == [0, 1, 2]


def test_car_normal_sums_to_zero_and_pins_islands():
    model = built(
        "b[1:4] ~ car.normal(adj[], w[], num[], 2)", adj=[2, 1, 4, 2], w=[1] * 4, num=[1, 2, 0, 1]
    )
    b = posterior(model)["b"].values
    np.testing.assert_allclose(b.sum(-1), 0, atol=1e-12)
    assert not b[..., 2].any()
    covariance = np.linalg.pinv(2 * np.array([[1, -1, 0], [-1, 2, -1], [0, -1, 1]]))
    assert_sd(b[..., [0, 1, 3]], np.sqrt(covariance.diagonal()))


def test_a_data_block_draws_once():
    text = """data { x[1] <- 0; for (t in 2:40) { x[t] ~ dnorm(x[t-1] + 1, 1e4) }; last <- x[40] }
    model { same <- last - x[40]; end <- last }"""
    first, again = (pm.from_bugs(text, random_seed=3) for _ in range(2))
    assert first["same"].eval() == 0
    assert first["end"].eval() == again["end"].eval() == pytest.approx(39, abs=0.3)


def test_large_computed_arrays_are_recorded_on_request():
    model = built("b ~ dnorm(0, 1); s <- 2 * b; for (i in 1:2000) { mu[i] <- b * i }")
    options = {"count": 10, "compute_convergence_checks": False}
    assert set(posterior(model, **options)) == {"b", "s"}
    assert posterior(model, var_names=["mu"], **options)["mu"].shape == (4, 10, 2000)


@pytest.mark.parametrize(
    ("body", "column", "message"),
    [
        ("x <- 1 +* 2", 9, "syntax error at '\\*'"),
        ("x <- 1 < 2 < 3", 12, "syntax error"),
        ("x ~ dnrom(0, 1)", 5, "Did you mean 'dnorm'"),
        ("x ~ dnorm(0)", 5, "takes 2 argument"),
        ("x ~ dnorm(0, -1)", 5, "must be positive"),
        ("x <- expp(1)", 6, "Did you mean 'exp'"),
        ("x <- yy", 6, "yy is neither data nor defined"),
        ("x <- y[2]", 6, r"y\[2\] has no value"),
        ("for (i in 1:4) { x[i] <- n[i] }", 28, r"index 4 \(where i = 4\) is outside n"),
        ("x <- n[1.5]", 8, "whole number, got 1.5"),
        ("x <- n[-1]", 8, "index -1 is outside"),
        ("x <- n[3:2]", 9, "range is empty"),
        ("x <- n[1, 1]", 6, "takes 1 index"),
        ("x <- n + n[1:2]", 8, "don't fit together"),
        ("x <- 1; x ~ dnorm(0, 1)", 9, "already defined, on line 2"),
        ("for (i in 1:2) { x <- i }", 18, "again in each iteration"),
        ("a ~ dnorm(b, 1); b <- a", 1, "in terms of itself"),
        ("for (i in 1:2) { x[i] <- x[3 - i] }", 18, "in terms of itself"),
        ("a ~ dpois(1); n[1] ~ dsum(a, a)", 1, "in terms of itself"),
        ("n[1] <- 2", 1, "can't be given as data"),
        ("y ~ ddirch(n)", 1, "partly observed"),
        ("k ~ dcat(n); x[k] <- 1", 16, "must be fixed"),
        ("for (i in 1:3) { n[i] ~ dbern(0.5) }", 25, r"has 2 \(where i = 2\)"),
        ("for (i in 1:1e12) { x[i] <- 1 }", 12, "the limit is"),
        ("x[1e12] <- 1", 1, "the limit is"),
        ("x <- cut(1)", 6, "not supported"),
        ("x <- " + "exp(" * 200 + "1" + ")" * 200, 406, "nested more than 100"),
    ],
)
def test_errors_give_the_file_line_and_column(tmp_path, body, column, message):
    (path := tmp_path / "m.bug").write_text(f"model {{\n{body}\n}}")
    with pytest.raises(ValueError, match=f"m.bug, line 2, column {column}: .*{message}"):
        pm.from_bugs(path, {"y": [0.2, np.nan, 0.3], "n": [1, 2, 3]})
