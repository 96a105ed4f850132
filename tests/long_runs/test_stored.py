"""What version 1 of each format wrote must open for ever. Never make the files in `stored` again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mixwell as pm
from mixwell.sampling.checkpoint_files import CheckpointError

STORED = Path(__file__).parent / "stored"


def stored_fit(checkpoint):
    """The call that made the checkpoint, and the trace that was saved."""
    days = np.array(["2020-01-01", "2020-01-02"], "M8[s]")
    with pm.Model(coords={"site": ["Århus", "Oslo"], "day": days}):
        level = pm.Normal("level", dims=("site", "day"))
        pm.Deterministic("high", level[0, 0] > 0)
        pm.Normal("y", level + pm.Poisson("k", pm.Data("rate", 3.0)), observed=[[3, 4], [5, 2]])
        options = {"chains": 2, "tune": 20, "compute_convergence_checks": False}
        return pm.sample(5, checkpoint=checkpoint, random_seed=1, **options)


@pytest.mark.parametrize("name", ["trace-1.nc", "checkpoint-1"])
def test_a_stored_file_opens_whole(name):
    trace = pm.load(STORED / name)
    level = trace.posterior["level"]
    assert level.sizes == {"chain": 2, "draw": 5, "site": 2, "day": 2}
    assert level.sel(site="Århus", day="2020-01-02")[1, 4] == -0.051039533451076376
    assert trace["k"].tolist() == [4, 3, 3, 3, 4, 3, 3, 3, 3, 3] and trace["k"].dtype == int
    np.testing.assert_array_equal(trace["high"], trace["level"][:, 0, 0] > 0, strict=True)
    assert trace.sample_stats["n_steps"].values.tolist() == [[6, 4, 3, 3, 3], [3, 3, 3, 3, 7]]
    assert trace.posterior.attrs["inference_library"] == "mixwell"


def test_the_two_agree_and_the_trace_has_its_data():
    trace, checkpoint = pm.load(STORED / "trace-1.nc"), pm.load(STORED / "checkpoint-1")
    assert all(trace[title].equals(group) for title, group in checkpoint.children.items())
    assert trace.observed_data["y"].values.tolist() == [[3, 4], [5, 2]]
    assert trace.constant_data["rate"] == 3 and trace.posterior.attrs["tuning_steps"] == 20
    assert trace.attrs == {"note": {"checked": True}}


def test_another_release_says_why_it_cannot_resume_and_loses_nothing(tmp_path):
    path = shutil.copytree(STORED / "checkpoint-1", tmp_path / "run")
    with pytest.raises(CheckpointError, match=r"different version of mixwell .* pm\.load"):
        stored_fit(path)
    for file in path.iterdir():
        assert file.read_bytes() == (STORED / "checkpoint-1" / file.name).read_bytes()


def test_a_newer_checkpoint_is_refused(tmp_path):
    path = shutil.copytree(STORED / "checkpoint-1", tmp_path / "run")
    (path / "header").write_bytes(b"mixwell checkpoint 2\nanything at all")
    for use in (pm.load, stored_fit):
        with pytest.raises(CheckpointError, match=r"format version 2.* upgrade"):
            use(path)
