"""Evaluates each of several compiled functions at each of several points."""

from mixwell.native import EntryPoint, call, integers


@EntryPoint
def evaluate_shards(
    entries: int, first: int, last: int, requests: int, count: int, stride: int, scratch: int
) -> int:
    """A request is two addresses: of a point, and of its results, `stride` doubles for each shard.

    The points are the inner loop, so all but the first find the shard's data in the cache.
    """
    for shard in range(first, last):
        entry = integers(integers(entries)[shard])
        for request in range(count):
            point, results = integers(requests)[2 * request], integers(requests)[2 * request + 1]
            call(entry[0], (point, results + 8 * shard * stride, 0, 0, entry[1], scratch))
    return 0
