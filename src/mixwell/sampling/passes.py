"""One pass over data that no cache holds, shared by all the chains that want it.

Reading such data takes longer than the arithmetic. Chains that ask at about the same time are
therefore served together, a shard at a time, and the shards are divided among the cores.
"""

import itertools
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from mixwell.backends import Function, padded_zeros
from mixwell.kernels.shards import evaluate_shards
from mixwell.native import padded

# The chains that are worth having under way together, whatever the cores.
MOST_SHARING = 8
# How long a chain waits for the others, as a share of the time of a pass.
_PATIENCE = 0.3
_MOST_WORKERS = 32


@dataclass
class _Request:
    point: np.ndarray
    by_shard: np.ndarray
    served: Future[None] = field(default_factory=Future)


class SharedPass:
    """The sum of some compiled shards, each of which reads a point and writes `size` numbers.

    The sum is taken in a fixed order, so it depends neither on the cores nor on who shares the pass.
    """

    def __init__(self, shards: Sequence[Function], size: int) -> None:
        # Without a number of its own, a pass takes a core for each caller that waits on it.
        self.cores: int | None = None
        self._shards, self._size = shards, size
        self._entries = np.array([shard.entry.ctypes.data for shard in shards])
        self._scratch_size = max(shard.scratch_size for shard in shards)
        self._workers = ThreadPoolExecutor(_MOST_WORKERS)
        self._arrival = threading.Condition()
        self._one_at_a_time = threading.Lock()
        self._waiting: list[_Request] = []
        self._expected, self._seconds = 1, 0.0

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        point = padded_zeros(sum(x.size for x in inputs))
        np.concatenate(inputs, axis=None, out=point)
        by_shard = padded_zeros(len(self._shards) * padded(self._size))
        request = _Request(point, by_shard.reshape(len(self._shards), -1))
        with self._arrival:
            self._waiting.append(request)
            is_first = len(self._waiting) == 1
            self._arrival.notify()
        if is_first:
            self._lead()
        request.served.result()
        return request.by_shard.sum(0)[: self._size]

    def _lead(self) -> None:
        """Gather the callers that took part in the last pass or came during it, and serve them."""
        with self._one_at_a_time:
            with self._arrival:
                self._arrival.wait_for(
                    lambda: len(self._waiting) >= self._expected, _PATIENCE * self._seconds
                )
                requests, self._waiting = self._waiting, []
            began = time.perf_counter()
            try:
                self._serve(requests)
            except BaseException as error:
                for request in requests:
                    request.served.set_exception(error)
                return
            self._seconds = time.perf_counter() - began
            self._expected = len(requests) + len(self._waiting)
            for request in requests:
                request.served.set_result(None)

    def _serve(self, requests: Sequence[_Request]) -> None:
        def work(first: int, last: int) -> None:
            # Taken here, so that the arrays outlive a worker even if the caller is interrupted.
            table = np.array([(r.point.ctypes.data, r.by_shard.ctypes.data) for r in requests])
            scratch = padded_zeros(self._scratch_size)
            evaluate_shards(
                self._entries, first, last, table, len(table), padded(self._size), scratch
            )

        count = len(self._shards)
        workers = min(self.cores or len(requests), count, _MOST_WORKERS)
        own, *others = itertools.pairwise(count * i // workers for i in range(workers + 1))
        helping = [self._workers.submit(work, *span) for span in others]
        work(*own)
        for future in helping:
            future.result()
