"""A model from a user's function of the data."""

from collections.abc import Callable
from typing import Any

from mixwell.errors import ModelError
from mixwell.model.model import Model


def built(build: Callable[[Any], Any], data: Any) -> Model:
    """`build(data)` either returns a model, or declares variables in the one that is open."""
    with Model() as opened:
        returned = build(data)
    if isinstance(returned, Model):
        return returned
    if not opened.named_vars:
        name = getattr(build, "__name__", "build")
        raise ModelError(f"{name}(data) must return its pm.Model, but returned {returned!r}")
    return opened
