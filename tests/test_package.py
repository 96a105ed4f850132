import importlib
import pkgutil
import subprocess
import sys

import mixwell as pm


def test_every_public_name_is_offered_and_exists():
    modules = [f"mixwell.api.{module.name}" for module in pkgutil.iter_modules(pm.api.__path__)]
    for module in map(importlib.import_module, [*modules, "mixwell.plots"]):
        assert set(getattr(module, "__all__", ())) <= set(pm.__all__), module
    assert all(hasattr(pm, name) for name in pm.__all__)


def test_a_plain_fit_imports_nothing_heavy():
    program = """
import sys, mixwell as pm
with pm.Model():
    pm.Normal("x")
    pm.sample(random_seed=1)
print(*{"matplotlib", "scipy.stats", "scipy.optimize", "jax", "lark", "h5py"} & sys.modules.keys())
"""
    assert not subprocess.check_output([sys.executable, "-c", program], text=True).strip()
