"""Reversible jump and variable selection."""

from mixwell.jump.birth_death import sample_birth_death
from mixwell.jump.reversible import sample_rj
from mixwell.jump.selection import select_variables
from mixwell.jump.written import Jump

__all__ = ["Jump", "sample_birth_death", "sample_rj", "select_variables"]
