import io
import re

import nbclient
import nbformat
import numpy as np
import pytest

import mixwell as pm
from mixwell.sampling.chain import Chain, Schedule
from mixwell.sampling.plan import Plan
from mixwell.sampling.runner import Run


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "enabled"), [(Terminal, True), (Terminal, False), (io.StringIO, True)]
)
def test_bars_are_drawn_in_a_terminal_only(stream, enabled, monkeypatch):
    with pm.Model():
        pm.Normal("x")
        pm.sample(random_seed=1)
        monkeypatch.setattr("sys.stderr", shown := stream())
        pm.sample(tune=200, progressbar=enabled, random_seed=1)
    if stream is Terminal and enabled:
        assert re.search(r"chain 3: sampling.*1200/1200", shown.getvalue())
    else:
        assert not shown.getvalue()


def test_bars_are_drawn_in_a_notebook():
    cell = nbformat.v4.new_code_cell(
        "import mixwell as pm\nwith pm.Model():\n  pm.Normal('x')\n"
        "  trace = pm.sample(tune=200, random_seed=1)"
    )
    notebook = nbclient.execute(
        nbformat.v4.new_notebook(cells=[cell]), kernel_name="python3", startup_timeout=300
    )
    (bars,) = [
        output.data["text/html"]
        for output in notebook.cells[0].outputs
        if output.output_type == "display_data"
    ]
    assert bars.count('<progress value="1200" max="1200">') == 4


def test_a_chain_whose_draws_are_exact_can_report_before_it_has_begun():
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("z", 0.3), 1, observed=0.5)
    plan = Plan(model.freeze())
    assert "exact" in plan.describe()[-1]
    ((_, done, expected),) = Run([Chain(plan, Schedule(100), np.random.SeedSequence(1))]).progress()
    assert done == 0 and expected >= 100
