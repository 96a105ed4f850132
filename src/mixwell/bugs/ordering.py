"""Orders among things that depend on each other: statements, and their single iterations."""

from collections.abc import Collection, Hashable, Mapping
from graphlib import TopologicalSorter

import numpy as np


def in_order[Item: Hashable](
    needs: Mapping[Item, Collection[Item]],
) -> list[tuple[list[Item], bool]]:
    """Groups of items that need each other, each after all that it needs, and whether it is a cycle."""
    reach: dict[Item, set[Item]] = {}
    for item in needs:
        reached: set[Item] = set()
        pending = list(needs[item])
        while pending:
            if (other := pending.pop()) in needs and other not in reached:
                reached.add(other)
                reached |= reach.get(other, set())
                pending += [] if other in reach else needs[other]
        reach[item] = reached
    # Numbers keep the order the same in every process, which a seed relies on.
    number = {item: i for i, item in enumerate(needs)}
    group = {
        item: min(number[x] for x in (item, *reach[item]) if x == item or item in reach[x])
        for item in needs
    }
    members: dict[int, list[Item]] = {}
    for item in needs:
        members.setdefault(group[item], []).append(item)
    graph = {
        key: sorted({group[x] for item in items for x in needs[item] if x in needs} - {key})
        for key, items in members.items()
    }
    groups = [members[key] for key in TopologicalSorter(graph).static_order()]
    return [(items, items[0] in reach[items[0]]) for items in groups]


def depths(count: int, sources: np.ndarray, readers: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The costliest path along the edges to each item; -1 for those in a cycle or after one."""
    order = np.argsort(sources, kind="stable")
    starts = np.searchsorted(sources[order], np.arange(count + 1)).tolist()
    edges = list(zip(readers[order].tolist(), costs[order].tolist(), strict=True))
    waiting, depth = np.bincount(readers, minlength=count).tolist(), [0] * count
    ready = [item for item in range(count) if not waiting[item]]
    for item in ready:
        for reader, cost in edges[starts[item] : starts[item + 1]]:
            depth[reader] = max(depth[reader], depth[item] + cost)
            waiting[reader] -= 1
            if not waiting[reader]:
                ready.append(reader)
    return np.where(waiting, -1, depth)
