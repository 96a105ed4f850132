import os
import sys

import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "agg"

# Property tests try the same inputs on every run. `--hypothesis-profile=search` tries new ones.
_untimed = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("seeded", derandomize=True, max_examples=60, **_untimed)
settings.register_profile("search", derandomize=False, max_examples=1500, **_untimed)
settings.load_profile("seeded")


@pytest.fixture(params=["", "avx512"], ids=["host", "without-avx512"])
def vector_width(request, monkeypatch):
    monkeypatch.setenv("MIXWELL_DISABLE_CPU_FEATURES", request.param)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
