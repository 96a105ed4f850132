import pytest


@pytest.fixture(params=["", "avx512"], ids=["host", "without-avx512"])
def vector_width(request, monkeypatch):
    monkeypatch.setenv("MIXWELL_DISABLE_CPU_FEATURES", request.param)
