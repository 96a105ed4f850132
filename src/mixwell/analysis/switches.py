"""The rewrites that a user can switch off. None of them changes the posterior."""

from collections.abc import Sequence
from dataclasses import replace

from mixwell.errors import suggestion
from mixwell.model import Joint

REWRITES = ("reduction", "centring", "marginalisation", "sharding")


def without(joint: Joint, names: str | Sequence[str]) -> Joint:
    names = [names] if isinstance(names, str) else names
    for name in names:
        if name not in REWRITES:
            raise ValueError(
                f"there is no rewrite {name!r} to disable. {suggestion(name, REWRITES)}"
            )
    return replace(joint, disabled=joint.disabled | frozenset(names))
