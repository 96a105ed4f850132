import csv
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import mixwell as pm
from mixwell.cli import app
from mixwell.cli.page import verdict_on
from mixwell.cli.tables import Table
from mixwell.results.trace import scalars_of

MODEL = """model {
  for (i in 1:N) { y[i] ~ dbin(theta[i], n[i]); theta[i] ~ dbeta(1, 1) }
  m[1, 1] <- theta[1]; m[2, 2] <- theta[2]
}"""
RUN = "run model.bug --data table.csv n.R --seed 1"


@pytest.fixture
def mixwell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.bug").write_text(MODEL)
    Path("table.csv").write_text("Trial\n\nY;N\n2;10\n7;10\n")
    Path("n.R").write_text("N <- 2")
    return lambda words: CliRunner().invoke(app, words.split(), catch_exceptions=False)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def trace_of(draws, **statistics):
    groups = {"posterior": draws, "sample_stats": statistics}
    return pm.Trace.of_groups(
        {
            title: xr.Dataset({name: (("chain", "draw"), x) for name, x in arrays.items()})
            for title, arrays in groups.items()
        }
    )


def test_a_bugs_model_with_every_output(mixwell):
    result = mixwell(f"{RUN} --json --dic --out fit.nc --coda fit --report fit.html")
    table = json.loads(result.stdout)
    assert set(table) == {"theta[1]", "theta[2]", "m[1,1]", "m[2,2]", "deviance"}
    for name, exact in {"theta[1]": 3 / 12, "m[2,2]": 8 / 12}.items():
        assert abs(table[name]["mean"] - exact) < 5 * table[name]["mcse_mean"]
    assert f"Mean deviance {table['deviance']['mean']:.2f}" in result.stderr
    assert mixwell("summary fit.nc --json").stdout == result.stdout

    chains = np.array([np.loadtxt(f"fitchain{n}.txt")[:, 1] for n in (1, 2, 3, 4)])
    index = [line.split() for line in Path("fitindex.txt").read_text().splitlines()]
    means = {name: chains[:, int(first) - 1 : int(last)].mean() for name, first, last in index}
    assert means == pytest.approx({name: row["mean"] for name, row in table.items()})

    page = Page("fit.html")
    assert set(table) <= set(page.texts) and len(page.sources) == 4
    assert all(source.startswith("data:image/png") for source in page.sources)


def test_a_run_prints_the_same_whether_or_not_it_makes_a_trace(mixwell):
    assert mixwell(f"{RUN} --dic").stdout == mixwell(f"{RUN} --dic --out fit.nc").stdout


def test_a_checkpoint_is_summarised_as_its_run_was(mixwell):
    printed = mixwell(f"{RUN} --checkpoint saved --until-ess 3000 --json").stdout
    assert min(row["ess_bulk"] for row in json.loads(printed).values()) >= 3000
    assert mixwell("summary saved --json").stdout == printed


@pytest.mark.parametrize("step", ["nuts", "gibbs", "metropolis", "slice", "tempering"])
def test_each_kernel(mixwell, step):
    result = mixwell(f"{RUN} --step {step} --draws 3000 --explain --json")
    row = json.loads(result.stdout)["theta[1]"]
    assert "theta" in result.stderr
    assert abs(row["mean"] - 3 / 12) < 5 * row["mcse_mean"]


@pytest.mark.filterwarnings("always::mixwell.errors.ConvergenceWarning")
@pytest.mark.parametrize("step", ["", "--step nuts"])
def test_the_tree_depth_is_limited(mixwell, step):
    mixwell(f"{RUN} {step} --max-treedepth 1 --out fit.nc")
    assert pm.load("fit.nc").sample_stats["tree_depth"].max() == 1


def test_evidence(mixwell):
    found = json.loads(mixwell(RUN.replace("run", "evidence") + " --json").stdout)
    # Under a uniform prior, each of the 11 counts is equally likely.
    assert abs(found["log_evidence"] - 2 * np.log(1 / 11)) < 5 * found["error"] < 0.2


@pytest.mark.filterwarnings("always::mixwell.errors.ConvergenceWarning")
def test_advice_names_options(mixwell):
    advice = mixwell(f"{RUN} --draws 10 --out fit.nc").stderr
    assert re.search("--draws|--tune", advice) and not re.search(r"`|pm\.", advice)
    assert re.search("(--draws|--tune) of `mixwell run`", mixwell("summary fit.nc").stderr)
    assert "--max-draws is the cap of --until-ess" in mixwell(f"{RUN} --max-draws 10").stderr
    assert "joined by commas" in mixwell(f"{RUN} --monitor theta m").stderr


def test_a_terminal_shows_only_the_start_of_a_long_array(capsys, monkeypatch):
    draws = np.random.default_rng(1).normal(size=(2, 50, 31))
    table = Table.of_bugs_arrays({"z": draws[:, :, 1:], "p": draws[:, :, 0]}, 0.95)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    table.show(as_json=False, csv_path=None, in_full=False)
    *_, last, more, scalar = capsys.readouterr().out.splitlines()
    assert last.startswith("z[5] ") and "25 more" in more and scalar.startswith("p ")


def test_initial_values_and_a_monitor(mixwell):
    Path("inits.R").write_text('theta <- c(0.3, 0.6)\n.RNG.name <- "base::Super-Duper"')
    result = mixwell(f"{RUN} --inits inits.R --monitor theta --json")
    assert list(json.loads(result.stdout)) == ["theta[1]", "theta[2]"]


@pytest.mark.parametrize(
    "words, cause",
    [
        ("run model.bug", "model.bug, line 2"),
        ("run table.csv", "table.csv, line 1"),
        (f"{RUN} --monitor thta", "Did you mean 'theta'?"),
        (f"{RUN} --report table.csv", "overwrite"),
        (f"{RUN} --report a --out a", "both write"),
        (f"{RUN} --coda missing/a", "no directory missing"),
        (f"{RUN} --inits n.R --inits n.R", "one for each of the 4 chains"),
        ("report table.csv", "not a netCDF file"),
    ],
)
def test_bad_input_is_explained(mixwell, words, cause):
    result = mixwell(words)
    assert result.exit_code == 1 and cause in result.stderr and not result.stdout


def test_names_stay_text(mixwell):
    names = ['"><script>alert(1)<script>', "=1+1", "{{ 7 * 7 }} $x^$"]
    rng = np.random.default_rng(1)
    trace_of({name: rng.normal(size=(2, 100)) for name in names}).save("<b>.nc")
    assert mixwell("report <b>.nc").exit_code == 0
    page = Page("<b>.html")
    assert {*names, "<b>.nc"} <= set(page.texts) and not page.tags & {"script", "b"}
    mixwell("summary <b>.nc --csv summary.csv")
    with open("summary.csv", encoding="utf-8-sig") as file:
        assert [row["name"] for row in csv.DictReader(file)] == [names[0], "'=1+1", names[2]]


def test_the_verdict():
    def headline(x, **statistics):
        trace = trace_of({"x": x, "fixed": np.ones(x.shape)}, **statistics)
        return verdict_on(trace, scalars_of(trace.posterior.dataset), pm.summary(trace)).headline

    x = np.random.default_rng(1).normal(size=(4, 2000))
    assert headline(x).startswith("Converged")
    assert headline(x + np.arange(4)[:, None]).startswith("Not converged")
    assert headline(x[:, :60]).startswith("Not reliable")
    assert headline(x, diverging=x > 3).startswith("Not reliable")
    assert headline(np.where(x > 3, np.inf, x)).startswith("Not reliable")
    assert "can't be judged" in headline(0 * x)
    assert not headline(x[:, :2]).startswith("Converged")
