"""From a user's `random_seed` to independent streams."""

from collections.abc import Sequence

import numpy as np

RandomSeed = (
    int
    | Sequence[int]
    | np.random.Generator
    | np.random.RandomState
    | np.random.SeedSequence
    | None
)


def seed_sequence(random_seed: RandomSeed) -> np.random.SeedSequence:
    """A generator is drawn from, so that using it twice gives two different runs."""
    if isinstance(random_seed, np.random.Generator | np.random.RandomState):
        return np.random.SeedSequence(int.from_bytes(random_seed.bytes(16)))
    if isinstance(random_seed, np.random.SeedSequence):
        return np.random.SeedSequence(random_seed.generate_state(4))
    try:
        return np.random.SeedSequence(random_seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"random_seed must be a whole number from 0 up, a list of such, "
            f"or a NumPy generator; got {random_seed!r}"
        ) from None
