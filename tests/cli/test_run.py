import json

import pytest
from click.testing import CliRunner

from mixwell.cli import app

MODEL = """
import mixwell as pm

def model(data):
    print("building")
    with pm.Model() as built:
        theta = pm.Beta("theta", 1, 1, shape=2)
        pm.Deterministic("fixed", 0 * theta[0])
        pm.Binomial("y", data["n"], theta, observed=data["y"])
    return built
"""


@pytest.fixture
def mixwell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "data.json").write_text('{"n": 10, "y": [2, 7]}')
    return lambda words: CliRunner().invoke(app, words.split(), catch_exceptions=False)


def test_run_then_summary(mixwell):
    result = mixwell("run model.py --data data.json --seed 1 --json --out fit.nc")
    table = json.loads(result.stdout)
    for name, exact in {"theta[0]": 3 / 12, "theta[1]": 8 / 12}.items():
        assert abs(table[name]["mean"] - exact) < 5 * table[name]["mcse_mean"]
    assert table["fixed"]["r_hat"] is None
    assert mixwell("summary fit.nc --json").stdout == result.stdout
    _, first, _ = mixwell("summary fit.nc --monitor theta").stdout.splitlines()
    assert first.split()[:2] == ["theta[0]", f"{table['theta[0]']['mean']:.3f}"]


@pytest.mark.filterwarnings("always::mixwell.errors.ConvergenceWarning")
def test_a_checkpoint_extends_a_run(mixwell):
    command = "run model.py --data data.json --seed 1 --json --monitor theta --draws"
    assert "Warning: " in mixwell(f"{command} 20 --checkpoint saved").stderr
    assert mixwell(f"{command} 900 --checkpoint saved").stdout == mixwell(f"{command} 900").stdout
    refused = mixwell(f"{command} 900 --checkpoint saved --thin 2")
    assert refused.exit_code == 1 and "different --thin" in refused.stderr


def test_data_from_several_files_with_a_missing_value(mixwell, tmp_path):
    (tmp_path / "n.json").write_text('{"n": 10}', encoding="utf-8-sig")
    (tmp_path / "y.json").write_text('{"y": [2, null]}', encoding="utf-16")
    assert "y_unobserved[0]" in mixwell("run model.py --data n.json --data y.json").stdout


@pytest.mark.parametrize(
    "data, options, words",
    [
        ('{"n": 10, "ys": [1, 2]}', "", "line 9: the data has no 'y'. Did you mean 'ys'?"),
        ('{"n": 10, "y": [1, 20]}', "", "line 9: 'y'"),
        ('{"n": 10, "y": [[1], [1, 2]]}', "", "rows of 'y' differ"),
        ('{"n": 10,', "", "data.json: Expecting"),
        ("[1, 2]", "", "one object"),
        ('{"n": 10, "n": 11}', "", "'n' is given twice"),
        ('{"n": 10, "y": [1, 2]}', "--monitor thta", "Did you mean 'theta'?"),
        ('{"n": 10, "y": [1, 2]}', "--out missing/fit.nc", "no directory missing"),
        ('{"n": 10, "y": [1, 2]}', "--out data.json", "overwrite"),
    ],
)
def test_bad_input_is_explained(mixwell, tmp_path, data, options, words):
    (tmp_path / "data.json").write_text(data)
    result = mixwell(f"run model.py --data data.json {options}")
    assert result.exit_code == 1 and words in result.stderr and not result.stdout
