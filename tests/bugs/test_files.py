"""Data files, scripts and CODA output."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support import assert_mean

import mixwell as pm
from mixwell.bugs.coda import write_coda
from mixwell.bugs.datafiles import read_bugs_data
from mixwell.cli import app

EXPECTED = {"x": [1, 2], "y": [[1.5, np.nan, -3], [4, 5e-3, 6]]}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text):
    Path("data.txt").write_bytes(text.encode())
    return read_bugs_data("data.txt")


@pytest.mark.parametrize(
    "text",
    [
        '"x" <-\nas.integer(c(1, 2))\n`y` <- structure(c(1.5,4,NA,.005,-3,6), .Dim = c(2L, 3L))',
        "x <- 1:2; y = structure(c(1.5, 4, NA_real_, 5e-3, -3, 6), dim = 2:3, # today's R\n"
        'dimnames = list(c("a", "b"), NULL))',
        "d <- list(x = c(a = TRUE, b = 2L), y = structure(c(1.5,4,NA,5E-3,-3,6), dim = 2:3))",
        "\ufefflist(x=c(1,2),\r\ny=structure(.Data=c(1.5,NA,-3,\r\n4,5.0E-3,6),.Dim=c(2,3)))\r\n",
        "x[] y[,1]\ty[ , 2] y[,3]\n1 1.5 NA -3\n\n2 4\n0.005 6\nEND\n",
        "list(x = c(1, 2))\ny[,3] y[,1] y[,2]\n-3 1.5 NA\n6 4 0.005",
    ],
)
def test_every_form_gives_the_same_data(text):
    np.testing.assert_equal(read(text), {name: np.array(x) for name, x in EXPECTED.items()})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x <- 1\ny <- system("ls")', "line 2, column 6: .*can't call system"),
        ("x <- 1 + 2", "column 8: expected a variable's name"),
        ("x <- c(1, 2", "found the end of the file"),
        ("x <- c(1,,2)", "column 10: expected a number"),
        ("x <- 1\nx <- 2", "x is given twice"),
        ("list(x = 1, x = 2)", "x is given twice"),
        ("x <- structure(c(1, 2, 3), .Dim = c(2, 2))", "3 values can't fill an array of 2 × 2"),
        ("", "holds no data"),
        ("x <- 1:1e15", "limit"),
        ("x <- " + "c(" * 5000, "nested more than 100"),
        ("x[] y[]\n1 2\n3\n4 5\nEND", "line 3, column 1: this row doesn't have 2 values"),
        ("x[] y[]\n1 2,5\nEND", "line 2, column 3: expected a number or NA, found '2,5'"),
        ("x[,999999999]\n1\nEND", "limit"),
    ],
)
def test_bad_files(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_data_from_several_places():
    Path("n.R").write_text("n <- 2")
    model = pm.from_bugs(
        "model { s <- sum(x[1:n]) * k }", [pd.DataFrame({"x": [1, 2, 3]}), "n.R", {"k": 2}]
    )
    assert model["s"].eval() == 6


def test_a_misspelt_response_is_noticed():
    with pytest.warns(UserWarning, match="observes nothing.*data's Y"):
        pm.from_bugs("model { m ~ dnorm(0, 1); y ~ dnorm(m, 1) }", {"Y": 1})


def test_initial_values_are_split_among_the_parts_of_an_array():
    model = pm.from_bugs("model { b[1] <- 0; for (i in 2:3) { b[i] ~ dnorm(0, 1) } }")
    np.testing.assert_equal(model.initvals({"b": [np.nan, 4, 5]}), {"b(2:3)": np.array([4, 5])})
    with pytest.warns(UserWarning, match=r"b\[1\] is observed or computed"):
        model.initvals({"b": [3, 4, 5]})


def coda(stem, chains):
    tables = np.array([np.loadtxt(f"{stem}chain{n + 1}.txt") for n in range(chains)])
    index = map(str.split, Path(f"{stem}index.txt").read_text().splitlines())
    return {name: tables[:, int(first) - 1 : int(last)] for name, first, last in index}


def test_coda_goes_down_columns_and_leaves_out_holes():
    draws = np.arange(24.0).reshape(2, 3, 2, 2)
    draws[..., 0, 1] = np.nan
    write_coda("out", {"b": draws}, start=11, thin=5)
    written = coda("out", 2)
    assert list(written) == ["b[1,1]", "b[2,1]", "b[2,2]"]
    assert written["b[2,1]"][1].tolist() == [[11, 14], [16, 18], [21, 22]]


def run_script(commands):
    Path("the model.bug").write_text("model { p ~ dunif(0, 1); b[2] <- 2 * p; y ~ dbin(p, 3) }")
    Path("d.R").write_text("y <- 1")
    Path("i.R").write_text('p <- 0.5\n".RNG.name" <- "base::Super-Duper"\n".RNG.seed" <- 7')
    Path("s.cmd").write_text(
        '/* two\nlines */ load glm\nmodel in "the model.bug"\ndata in d.R # y\n'
        f"compile, nchains(2)\nparameters in i.R, chain(1)\ninitialize\n{commands}"
    )
    return CliRunner().invoke(app, ["jags", "s.cmd"])


def test_a_script():
    result = run_script(
        "adapt 100\nupdate 10\nmonitor p, thin(4)\nupdate 2\nmonitor b[2]\nmonitor deviance\n"
        'monitor p, type(mean)\nupdate 4000\ncoda *\ncoda p, stem("own")\nexit\nnonsense'
    )
    assert result.exit_code == 0, result.output
    assert "DIC" in result.output
    written = coda("CODA", 2)
    assert list(written) == ["p", "b[2]", "deviance"]
    p, doubled = written["p"], written["b[2]"]
    assert p[0, :, 0].tolist() == list(range(111, 4113, 4))
    assert doubled[0, :, 0].tolist() == list(range(113, 4113))
    np.testing.assert_allclose(2 * p[:, 1:, 1], doubled[:, 2::4, 1], rtol=1e-7)
    assert_mean(doubled[..., 1], 0.8)
    assert list(coda("own", 2)) == ["p"]
    mean = float(Path("CODAtable2.txt").read_text().split()[1])
    assert mean == pytest.approx(doubled[1, :, 1].mean() / 2)


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ("updat 10", "line 8, column 1: unknown command. Did you mean 'update'"),
        ("monitor q\nupdate 5\ncoda *", "line 8, column 1: there is no variable q"),
        ("monitor b[3]\nupdate 5\ncoda *", "don't fit b"),
        ("monitor p, thin(0)", "thin must be a whole number"),
        ("coda *", "nothing to write"),
        ("data in none.R", "there is no file none.R"),
    ],
)
def test_bad_scripts(commands, message):
    result = run_script(commands)
    assert result.exit_code == 1
    assert message in result.output
