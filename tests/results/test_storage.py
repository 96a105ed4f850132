import pickle
import resource

import arviz_stats
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mixwell as pm
from mixwell.results import storage


def fitted(labels=("ä", "b")):
    with pm.Model(coords={"group": labels}):
        x = pm.Normal("x é", dims="group")
        pm.Deterministic("above", x > 0)
        pm.Poisson("k", 3, shape=(2, 3))
        pm.Normal("y", x[pm.Data("index", [0, 1, 1])], observed=[0.5, 1.0, 2.0])
        return pm.sample(50, random_seed=1, compute_convergence_checks=False)


@pytest.mark.parametrize("slab_bytes", [2**26, 100])
def test_a_trace_comes_back_identical(tmp_path, monkeypatch, slab_bytes):
    monkeypatch.setattr(storage, "_SLAB_BYTES", slab_bytes)
    trace, path = fitted(), tmp_path / "trace.nc"
    trace.attrs |= {"flag": True, "nothing": None, "more": {"a": [1, 2]}, "large": 2**100}
    trace.save(path)
    loaded = pm.load(path)
    assert loaded.identical(trace) and isinstance(loaded, pm.Trace)
    assert [loaded[name].dtype for name in ("above", "k")] == [bool, int]
    assert [file.name for file in tmp_path.iterdir()] == ["trace.nc"]
    with xr.open_datatree(path) as tree:
        assert tree.attrs["mixwell_format"] == 1
        table = arviz_stats.summary(tree, var_names="x é", round_to="none")
    np.testing.assert_allclose(table["mean"], trace["x é"].mean(0))
    loaded.save(path)
    assert pm.load(path).identical(trace)


@pytest.mark.parametrize(
    "labels, expected",
    [
        (pd.Index(["a", "b"]), ["a", "b"]),
        (pd.Categorical(["u", "v"]), ["u", "v"]),
        (pd.Index([3, 4], object), [3, 4]),
        (pd.date_range("2020", periods=2), pd.date_range("2020", periods=2).values),
        (
            pd.date_range("2020", periods=2, tz="UTC"),
            [f"2020-01-0{d} 00:00:00+00:00" for d in "12"],
        ),
        (pd.to_timedelta([1, 2], "D"), pd.to_timedelta([1, 2], "D").values),
        ([False, True], [False, True]),
        (pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), ["('a', 1)", "('a', 2)"]),
        (pd.period_range("2020", periods=2, freq="Y"), ["2020", "2021"]),
        (pd.interval_range(0, 2), ["(0, 1]", "(1, 2]"]),
        (pd.Index(["a", 1]), ["a", "1"]),
    ],
)
def test_labels_of_any_type_are_saved(tmp_path, labels, expected):
    fitted(labels).save(tmp_path / "trace.nc")
    np.testing.assert_array_equal(pm.load(tmp_path / "trace.nc").posterior["group"], expected)


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "trace.nc"
    fitted().save(path)
    whole = path.read_bytes()
    with h5py.File(path, "a") as file:
        file.attrs["mixwell_format"] = 2
    with pytest.raises(ValueError, match="format version 2"):
        pm.load(path)
    for contents in (whole[: len(whole) // 2], b"", pickle.dumps({"a": 1})):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="not a netCDF file, or is damaged"):
            pm.load(path)


def test_a_disk_that_fills_up_leaves_the_old_file(tmp_path):
    trace, path = fitted(), tmp_path / "trace.nc"
    trace.save(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="can't save"):
            trace.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path] and pm.load(path).identical(trace)


def test_large_arrays_of_any_shape_and_empty_ones_are_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_SLAB_BYTES", 4000)
    rng = np.random.default_rng(0)
    shapes = {"tall": (20_000, 2), "long": (2000,), "wide": (2, 1, 700), "empty": (0, 2), "one": ()}
    arrays = {
        name: ([f"{name}{axis}" for axis in range(len(shape))], rng.normal(size=shape))
        for name, shape in shapes.items()
    }
    trace = pm.Trace.of_groups({"constant_data": xr.Dataset(arrays)})
    trace.save(tmp_path / "trace.nc")
    assert pm.load(tmp_path / "trace.nc").identical(trace)
