import errno
import os
import pickle
import resource
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import mixwell as pm
from mixwell.sampling import checkpoint, checkpoint_files, ondisk, runner
from mixwell.sampling.checkpoint_files import CheckpointError

UNCHECKED = {"random_seed": 1, "compute_convergence_checks": False}


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def schools():
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.Gamma("tau", 2, 1)
        theta = pm.Normal("theta", mu, tau=tau, shape=4)
        pm.Normal("y", theta, 2.0, observed=[2.8, 0.8, -0.3, 1.8])
    return model


KERNELS = ["NUTS", "HamiltonianMC", "Metropolis", "AdaptiveMetropolis", "Slice", "Gibbs"]
KERNELS += ["ParallelTempering"]


@pytest.mark.parametrize("kernel", [None, "mixed", *KERNELS])
def test_every_kernel_resumes_from_every_save(
    kernel, line, tmp_path, monkeypatch, assert_same_draws
):
    """A copy of the directory is what a kill would leave, so one is taken after many slices."""
    copies, slice_of = [], checkpoint.Checkpoint.slice_of

    def copying(self, number):
        if self.chains[number].completed > 5 * 3 ** len(copies) and number == 0:
            self.save()
            copies.append(shutil.copytree(self.path, tmp_path / str(len(copies))))
        return slice_of(self, number)

    def run(path):
        model = line(discrete=True) if kernel == "mixed" else schools()
        with model:
            step = getattr(pm, kernel)() if kernel in KERNELS else None
            options = {"chains": 2, "cores": 1, "thin": 3, **UNCHECKED}
            return pm.sample(400, step, checkpoint=path, **options)

    whole = run(None)
    with monkeypatch.context() as patch:
        patch.setattr(runner, "SLICE_SECONDS", 0.0)
        patch.setattr(checkpoint, "SAVE_SECONDS", 1e9)
        patch.setattr(checkpoint.Checkpoint, "slice_of", copying)
        assert_same_draws(run(tmp_path / "run"), whole)
    assert len(copies) >= 5
    for copy in copies:
        assert_same_draws(run(copy), whole)


SCRIPT = """
import sys
import mixwell as pm
from mixwell.sampling import checkpoint

checkpoint.SAVE_SECONDS = 0.01
with pm.Model():
    pm.Normal("y", pm.Normal("x", shape=3), pm.HalfNormal("s"), observed=[1.0, 2.0, 0.5])
    trace = pm.sample(1000, thin=100, random_seed=1, checkpoint=sys.argv[1] or None)
"""


@pytest.mark.filterwarnings("ignore::mixwell.errors.ConvergenceWarning")
def test_a_killed_process_is_resumed_by_another(tmp_path, monkeypatch, assert_same_draws):
    def run(path):
        monkeypatch.setattr(sys, "argv", ["", path])
        exec(SCRIPT, names := {})
        return names["trace"]

    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 1.0)
    whole, draws = run(""), tmp_path / "draws-3.f8"
    with subprocess.Popen([sys.executable, "-c", SCRIPT, tmp_path]) as process:
        while process.poll() is None and not (draws.exists() and draws.stat().st_size > 16_000):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -9
    assert_same_draws(run(str(tmp_path)), whole)


def test_more_draws_extend_a_run_and_fewer_leave_it(line, tmp_path, assert_same_draws):
    options = {"model": line(), **UNCHECKED}
    short = pm.sample(100, checkpoint=tmp_path, **options)
    assert_same_draws(pm.sample(300, checkpoint=tmp_path, **options), pm.sample(300, **options))
    before = contents(tmp_path)
    assert_same_draws(pm.sample(100, checkpoint=tmp_path, **options), short)
    assert contents(tmp_path) == before


def test_without_a_seed_the_checkpoint_has_one(line, tmp_path, assert_same_draws):
    options = {"model": line(), "checkpoint": tmp_path, "compute_convergence_checks": False}
    assert_same_draws(pm.sample(50, **options), pm.sample(99, **options).isel(draw=slice(50)))


def test_until_ess_ends_where_it_would_have(line, tmp_path, assert_same_draws):
    options = {"model": line(), "until_ess": 3000, "random_seed": 1}
    pm.sample(20_000, model=line(), checkpoint=tmp_path, **UNCHECKED)
    assert_same_draws(pm.sample(checkpoint=tmp_path, **options), pm.sample(**options))


@pytest.mark.parametrize(
    "change, words",
    [
        ({"data_seed": 1}, "model or data"),
        ({"prior_sd": 10.001}, "model or data"),
        ({"discrete": True}, "model or data"),
        ({"random_seed": 2}, "random_seed"),
        ({"chains": 3}, r"chains` \(4, not 3\)"),
        ({"tune": 300}, "tune"),
        ({"thin": 2}, "thin"),
        ({"target_accept": 0.9}, "target_accept"),
        ({"step": pm.Metropolis()}, "step"),
        ({"var_names": ["s"]}, "var_names"),
        ({"initvals": {"s": 1.0}}, "initvals"),
        ({"disable": "reduction"}, "disable"),
    ],
)
def test_another_run_is_refused(line, tmp_path, change, words):
    pm.sample(20, model=line(), checkpoint=tmp_path, **UNCHECKED)
    before = contents(tmp_path)
    options = {"model": line(**change)} if words == "model or data" else {"model": line(), **change}
    with pytest.raises(CheckpointError, match=words):
        pm.sample(20, checkpoint=tmp_path, **UNCHECKED | options)
    assert contents(tmp_path) == before


def test_data_that_a_function_has_captured_counts_as_data(tmp_path):
    def run(values):
        def logp(x):
            return -sum((x - value) ** 2 for value in values)

        return pm.sample_density(logp, 0.0, 20, checkpoint=tmp_path, **UNCHECKED)

    run([1.0, 2.0])
    run([1.0, 2.0])
    with pytest.raises(CheckpointError, match="model or data"):
        run([1.0, 3.0])


def test_data_that_a_function_reads_from_a_file_counts_and_its_tally_does_not(tmp_path):
    calls, tally, source = 0, [], tmp_path / "centre.txt"

    def logp(x):
        nonlocal calls
        calls += 1
        tally.append(x)
        return -((x - float(source.read_text())) ** 2)

    def run(centre):
        source.write_text(centre)
        pm.sample_density(logp, 0.0, 5, tune=5, checkpoint=tmp_path / "run", **UNCHECKED)

    run("1")
    run("1")
    with pytest.raises(CheckpointError, match="gives other values"):
        run("1.001")


def test_a_checkpoint_loads_as_its_trace_even_after_tempering(tmp_path, assert_same_draws):
    with pm.Model(coords={"day": np.array(["2020-01-01"], "M8[s]"), "side": [("a", 1)]}):
        pm.Normal("y", abs(pm.Normal("m", 0, 10, dims=("day", "side"))), observed=[[20.0]])
        options = {"initvals": [{"m": -20}, {"m": 20}], "checkpoint": tmp_path, **UNCHECKED}
        with pytest.warns(UserWarning, match="tempering"):
            trace = [pm.sample(draws, **options) for draws in (200, 300, 200, 300)][-1]
    assert_same_draws(loaded := pm.load(tmp_path), trace)
    assert loaded.posterior["day"].equals(trace.posterior["day"])
    assert loaded.posterior["side"] == "('a', 1)"


@pytest.mark.parametrize("name", ["header", "state", "draws-1.f8", "statistics-3.f8"])
@pytest.mark.parametrize("damage", ["flip", "cut", "delete"])
def test_damage_is_refused(line, tmp_path, name, damage):
    options = {"model": line(), "checkpoint": tmp_path, **UNCHECKED}
    pm.sample(20, **options)
    data = bytearray((tmp_path / name).read_bytes())
    data[len(data) // 2] ^= damage == "flip"
    (tmp_path / name).write_bytes(data[:-1] if damage == "cut" else data)
    if damage == "delete":
        (tmp_path / name).unlink()
    before = contents(tmp_path)
    with pytest.raises(CheckpointError, match="damaged"):
        pm.sample(40, **options)
    with pytest.raises(CheckpointError, match="damaged"):
        pm.load(tmp_path)
    assert contents(tmp_path) == before


def test_other_files_are_left_alone(line, tmp_path):
    (tmp_path / "notes").write_text("mine")
    for path in (tmp_path, tmp_path / "notes"):
        with pytest.raises(CheckpointError):
            pm.sample(model=line(), checkpoint=path)
    assert contents(tmp_path) == {"notes": b"mine"}


def test_two_runs_cannot_share_a_checkpoint(line, tmp_path):
    def proposal(rng, x):
        pm.sample(model=line(), checkpoint=tmp_path)

    with pm.Model(), pytest.raises(CheckpointError, match="in use"):
        pm.sample(step=pm.Metropolis(pm.Normal("x"), proposal), checkpoint=tmp_path)


@pytest.mark.parametrize("fails", ["draws", "state"])
def test_a_full_disk_keeps_what_was_saved(line, tmp_path, monkeypatch, fails, assert_same_draws):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    options = {"model": line(), **UNCHECKED}
    pm.sample(100, checkpoint=tmp_path, **options)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="the same call resumes"):
        try:
            if fails == "draws":
                resource.setrlimit(resource.RLIMIT_FSIZE, (100_001, limits[1]))
            else:
                patch.setattr(os, "fsync", no_space)
            pm.sample(3000, checkpoint=tmp_path, **options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same_draws(pm.sample(3000, checkpoint=tmp_path, **options), pm.sample(3000, **options))


def test_a_large_trace_stays_on_disk(line, tmp_path, monkeypatch, assert_same_draws):
    monkeypatch.setattr(checkpoint_files, "LOADED_BYTES", 0)
    monkeypatch.setattr(ondisk, "BLOCK_BYTES", 5000)
    options = {"model": line(discrete=True), "until_ess": 1000, "random_seed": 1}
    trace, whole = pm.sample(checkpoint=tmp_path / "run", **options), pm.sample(**options)
    assert not trace.posterior["b"].variable._in_memory
    shutil.rmtree(tmp_path / "run")
    for key in [(1, 7), (slice(None), slice(None, None, -3), 1), (-1, [5, 2], 0), (0, slice(0))]:
        np.testing.assert_array_equal(trace.posterior["b"][key], whole.posterior["b"][key])
    trace.save(tmp_path / "trace.nc")
    for copy in (pm.load(tmp_path / "trace.nc"), pickle.loads(pickle.dumps(trace)), trace):
        assert_same_draws(copy, whole)
