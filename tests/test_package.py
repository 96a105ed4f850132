import importlib
import pkgutil
import subprocess
import sys

import pytest

import mixwell as pm


def test_every_public_name_is_offered_and_exists():
    modules = [f"mixwell.api.{module.name}" for module in pkgutil.iter_modules(pm.api.__path__)]
    for module in map(importlib.import_module, [*modules, "mixwell.plots"]):
        assert set(getattr(module, "__all__", ())) <= set(pm.__all__), module
    assert all(hasattr(pm, name) for name in pm.__all__)


SLOW_TO_IMPORT = """
    numba matplotlib scipy.stats scipy.optimize jax h5py distributed loky mixwell.sampling.checkpoint
"""
PYTHON_FIT = """
import mixwell as pm
with pm.Model():
    pm.Normal("x")
    pm.sample(random_seed=1)
"""
COMMANDS = """
from mixwell.cli import app
app("run line.bug --data line.csv --seed 1 --coda fit".split(), standalone_mode=False)
app("jags line.cmd --seed 1".split(), standalone_mode=False)
"""
FILES = {
    "line.bug": """model {
        for (i in 1:length(y)) { y[i] ~ dnorm(b * i, tau) }
        b ~ dnorm(0, 0.01); tau ~ dgamma(0.1, 0.1)
    }""",
    "line.csv": "y\n1\n3\n2\n5\n4\n7\n",
    "line.R": "y <- c(1, 3, 2, 5, 4, 7)",
    "line.cmd": "model in line.bug; data in line.R; compile; monitor b; update 2000; coda *",
}


@pytest.mark.parametrize(
    "program, unneeded",
    [(PYTHON_FIT, "lark click"), (COMMANDS, "scipy pandas xarray")],
    ids=["python", "commands"],
)
def test_a_small_fit_imports_only_what_it_needs(program, unneeded, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-c", f"{program}\nimport sys; print(*sys.modules)"]
    # The first run may have to compile kernels.
    for _ in range(2):
        modules = subprocess.check_output(command, text=True, cwd=tmp_path).splitlines()[-1]
    assert not set(modules.split()) & {*SLOW_TO_IMPORT.split(), *unneeded.split()}
