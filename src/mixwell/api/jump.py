from mixwell.jump.birth_death import sample_birth_death
from mixwell.jump.selection import select_variables

__all__ = ["sample_birth_death", "select_variables"]
