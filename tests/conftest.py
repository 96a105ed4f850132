import os
import sys

import pytest

os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(params=["", "avx512"], ids=["host", "without-avx512"])
def vector_width(request, monkeypatch):
    monkeypatch.setenv("MIXWELL_DISABLE_CPU_FEATURES", request.param)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
