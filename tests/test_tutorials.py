"""The four tutorial programs run as they stand, and give the exact answers."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.stats
from click.testing import CliRunner
from support import SIGMAS, assert_mean, assert_sd, run_example

import mixwell as pm
from mixwell.cli import app


def test_correlated_normal():
    trace = run_example("correlated_normal")["trace"]
    assert trace["x"].shape == (40_000, 1, 2)
    x = trace.posterior["x"].values[:, :, 0]
    assert_mean(x, [1, -1])
    centred = x - [1, -1]
    assert_mean(centred[..., None] * centred[..., None, :], [[1, 1.5], [1.5, 4]])
    assert 0.25 < trace.sample_stats["acceptance_rate"].mean() < 0.40


@pytest.mark.parametrize(
    ("name", "heads", "tosses", "mean", "sd", "interval"),
    [
        ("coin", 7, 10, 0.666667, 0.130744, [0.4120, 0.9066]),
        ("coin_many_tosses", 360, 500, 0.719124, 0.020039, [0.6796, 0.7581]),
    ],
)
def test_coin(name, heads, tosses, mean, sd, interval):
    program = run_example(name)
    trace = program["trace"]
    assert program["mode"]["theta"] == pytest.approx(heads / tosses, abs=1e-7)
    assert_mean(trace.posterior["theta"], mean)
    assert_sd(trace.posterior["theta"], sd)
    assert plt.gca().get_xlim() == (0, 1) and plt.gca().get_title() == "theta"

    # The interval's mass and width converge as 1 / √n. Its place, being an argmin, only as n^-⅓.
    row = pm.summary(trace).loc["theta"]
    ends, exact = (
        row[["hdi_2.5%", "hdi_97.5%"]].to_numpy(),
        scipy.stats.beta(heads + 1, tosses - heads + 1),
    )
    mass_error = np.sqrt(0.95 * 0.05 / row["ess_tail"])
    assert np.diff(exact.cdf(ends)) == pytest.approx(0.95, abs=SIGMAS * mass_error)
    assert np.diff(ends) == pytest.approx(
        np.diff(interval), abs=SIGMAS * mass_error / exact.pdf(interval[0])
    )
    assert ends == pytest.approx(interval, abs=SIGMAS * sd * row["ess_tail"] ** (-1 / 3))


def test_regression():
    posterior = run_example("regression")["trace"].posterior
    for name, mean, sd in [("w", 82.3406, 2.0916), ("b", 4.0572, 1.8560), ("esd", 18.4817, 1.3287)]:
        assert_mean(posterior[name], mean)
        assert_sd(posterior[name], sd)


def test_demo_prints_a_summary_and_saves_its_plots(tmp_path):
    result = CliRunner().invoke(app, ["demo", "--out", str(tmp_path / "plots.png")])
    assert result.exit_code == 0
    slope = next(line for line in result.output.splitlines() if line.startswith("slope"))
    mean, sd = map(float, slope.split()[1:3])
    assert abs(mean - 2.5) < SIGMAS * sd
    assert plt.imread(tmp_path / "plots.png").std() > 0
