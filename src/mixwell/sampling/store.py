"""Where a run's draws go, if it has no checkpoint: arrays in memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mixwell.errors import SamplingError
from mixwell.sampling.chain import Chain

# Asking the system takes milliseconds, and any machine has this much.
_SURELY_FITS = 2**26


class TraceTooLargeError(SamplingError, MemoryError):
    """The draws would not fit in memory."""


def available_memory() -> int:
    import psutil

    available = psutil.virtual_memory().available
    # In a container, that is the host's figure.
    with suppress(OSError, ValueError):
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        available = min(available, limit - psutil.Process().memory_info().rss)
    return available


class Store:
    """Holds each chain's draws from the one that it had reached when it was attached."""

    def attach(self, chains: Sequence[Chain]) -> None:
        plan, self.chains, self._first = chains[0].plan, chains, chains[0].drawn
        # The columns of the rows, and of the statistics.
        self.widths = (
            sum(node.size for node in plan.outputs.values()),
            sum(len(update.step.statistics) for update in plan.updates),
        )
        self._arrays = [np.empty((len(chains), 0, width)) for width in self.widths]
        self.reserve(chains[0].schedule.draws)

    def reserve(self, draws: int) -> None:
        """Make room for so many draws of each chain."""
        shape = (len(self.chains), draws - self._first)
        if shape[1] <= self._arrays[0].shape[1]:
            return
        size = 8 * shape[0] * shape[1] * sum(self.widths)
        try:
            if size > _SURELY_FITS and size > available_memory():
                raise MemoryError
            larger = [np.empty((*shape, width)) for width in self.widths]
        except MemoryError:
            raise TraceTooLargeError(
                f"{shape[0]} chains of {draws:,} draws would take {size / 1e9:,.1f} GB, which is "
                "more memory than is available. Pass `checkpoint=` a path to stream them to disk, "
                "record fewer variables with `var_names`, or keep fewer `draws` and `thin` them"
            ) from None
        for new, old in zip(larger, self._arrays, strict=True):
            new[:, : old.shape[1]] = old
        self._arrays = larger

    @contextmanager
    def slice_of(self, number: int) -> Iterator[list[np.ndarray]]:
        """Rows and statistics for a chain's next draws, which it makes inside the block."""
        chain = self.chains[number]
        free = slice(chain.drawn - self._first, chain.schedule.draws - self._first)
        yield [array[number, free] for array in self._arrays]

    def save(self, when_due: bool = False) -> None:
        """Make the work so far outlast the process, if this store can."""

    def place_for_sequel(self) -> Path | None:
        """The checkpoint for a run that starts from where these chains now are, if it needs one."""
        return None

    def counts(self) -> list[int]:
        return [chain.drawn for chain in self.chains]

    def draws(self, kept: Sequence[int], length: int) -> list[Any]:
        """The rows and the statistics of some chains, up to a draw."""
        chains = slice(None) if len(kept) == len(self.chains) else list(kept)
        return [array[chains, : max(length - self._first, 0)] for array in self._arrays]
