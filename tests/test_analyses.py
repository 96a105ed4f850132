"""The worked analyses agree with quadrature, and one method with another."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from support import SIGMAS, assert_mean, assert_sd

FOLDER = Path(__file__).parent.parent / "examples/analyses"

pytestmark = pytest.mark.skipif(
    not Path(os.environ.get("POSTERIORDB_DATA", ""), "radon_mn.json.zip").exists(),
    reason="set POSTERIORDB_DATA to posteriordb's data folder: see docs/analyses.md",
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(FOLDER / name), run_name="__main__")


def midpoints(low, high, count):
    return low + (np.arange(count) + 0.5) * (high - low) / count


def test_radon(run):
    found = run("radon.py")
    homes = found["homes"]

    def design(county, soil, floor):
        return np.column_stack([np.ones(len(soil)), soil, floor, np.eye(87)[county, 1:]])

    # Given the two scales, all else is normal.
    X = design(homes["county_idx"], homes["log_uppm"], homes["floor_measure"])
    new = design([70, 86], found["uranium"][[70, 86]], [0, 0])
    y, rows = homes["log_radon"].to_numpy(), []
    square, cross = X.T @ X, X.T @ y
    for between in midpoints(0, 0.45, 30):
        for within in midpoints(0.64, 0.84, 15):
            prior = np.r_[2, 1, 1, np.full(86, between)]
            covariance = np.linalg.inv(square / within**2 + np.diag(prior**-2))
            mean = covariance @ cross / within**2
            log_weight = (
                (np.linalg.slogdet(covariance)[1] + (mean @ cross - y @ y) / within**2) / 2
                - np.log(prior).sum()
                - len(y) * np.log(within)
                - (between**2 + within**2) / 2
            )
            squares = (new @ mean) ** 2 + np.diag(new @ covariance @ new.T) + within**2
            rows.append([log_weight, between, mean[2], *new @ mean, *squares])
    rows = np.array(rows)
    between, floor, *moments = special.softmax(rows[:, 0]) @ rows[:, 1:]
    mean, squares = np.reshape(moments, (2, 2))

    assert_mean(found["trace"].posterior["county_sd"], between)
    assert_mean(found["trace"].posterior["floor_effect"], floor)
    assert_mean(found["new"].predictions["y"], mean)
    assert_sd(found["new"].predictions["y"], np.sqrt(squares - mean**2))


def test_mixture_size(run):
    found = run("mixture_size.py")
    y, evidences, jumps = found["y"], found["evidences"], found["jumps"].log_probabilities

    # With one component, the mean can be integrated out.
    logs = np.log(y.std()) + midpoints(-0.4, 0.4, 100)
    sd = np.exp(logs)
    terms = (
        stats.norm.logpdf(logs, 0, 0.5)
        + stats.norm.logpdf(y[:, None], y.mean(), sd).sum(0)
        + np.log(2 * np.pi * sd**2 / len(y)) / 2
        + stats.norm.logpdf(y.mean(), 0, np.sqrt(25 + sd**2 / len(y)))
    )
    exact = special.logsumexp(terms) + np.log(logs[1] - logs[0])
    assert abs(evidences[1].value - exact) < SIGMAS * evidences[1].error

    assert max(evidences, key=lambda k: evidences[k].value) == 2
    for k in (1, 3):
        gap = (evidences[k].value - evidences[2].value) - (jumps[k].value - jumps[2].value)
        # The two probabilities err in opposite directions, so their errors add.
        error = np.hypot(evidences[k].error, evidences[2].error) + jumps[k].error + jumps[2].error
        assert abs(gap) < SIGMAS * error


def test_capture_recapture(run):
    found = run("capture_recapture.py")
    counts = np.bincount(found["data"]["y"])
    size, seen = counts.sum(), counts[1:].sum()
    N, z = np.arange(seen, size + 1), midpoints(-7, 7, 140)

    def log_joint(sigmas):
        """Of the data and each N, but for a constant that the models share."""
        logits = special.logit(midpoints(0, 1, 200))[:, None, None] + np.outer(sigmas, z)
        binomial = [stats.binom.pmf(k, 5, special.expit(logits)) for k in range(6)]
        chances = np.log(binomial @ special.softmax(-(z**2) / 2)).reshape(6, -1)
        terms = counts[1:] @ chances[1:] + np.outer(N - seen, chances[0])
        ways = special.gammaln(N + 1) - special.gammaln(N - seen + 1)
        return ways + special.logsumexp(terms, axis=1) - np.log(len(sigmas))

    exact = {"M0": log_joint([0]), "Mh": log_joint(midpoints(0, 5, 50))}
    for name, logs in exact.items():
        assert_mean(found["traces"][name].posterior["N"], special.softmax(logs) @ N)
    factor = special.logsumexp(exact["Mh"]) - special.logsumexp(exact["M0"])
    assert abs(found["factor"].value - factor) < SIGMAS * found["factor"].error
