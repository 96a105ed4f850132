"""Decides which operations share a loop.

Work over the same shape is fused, and passes its values in registers. Loops over small shapes run
first, so that all that a large loop needs is ready and it can give value and gradient in one pass.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from mixwell.backends.memory import Array
from mixwell.graph import Node, Shape, ancestors
from mixwell.graph.indexing import CHECKED_INDEX, GATHER, SCATTER, scatter_indices
from mixwell.graph.linalg import MATVEC
from mixwell.graph.reductions import MAX, SUM
from mixwell.graph.shapes import CONCATENATE, PLACE, Span, joined_places


@dataclass(eq=False, slots=True)
class Task:
    """Compute `node`; or, with a `target`, write it to an output or into a slice of another node.

    `domain` is the shape that it loops over, or None if it is no part of any shared loop. A task
    that `streams` has each element ready within the loop; any other, only after it.
    """

    node: Node
    domain: Shape | None
    streams: bool = False
    target: Array | Node | None = None
    spans: Sequence[Span] = ()
    order: int = 0
    waiting: int = 0
    group: int = -1
    # Pairs of a task that needs this one, and whether a register would do.
    users: list[tuple[Task, bool]] = field(default_factory=list)

    @property
    def needs_storing(self) -> bool:
        return any([not fusable or user.group != self.group for user, fusable in self.users])


def _describe(node: Node) -> tuple[Task, Sequence[Node]]:
    """A node's task, and the arguments that it reads element by element."""
    op, args = node.op, node.args
    if op.elementwise or op is CHECKED_INDEX:
        return Task(node, node.lengths, streams=True), args
    if op is GATHER:
        aligned = args[0].ndim == len(args) - 1
        return Task(node, node.lengths, streams=True), args[1:] if aligned else ()
    if op is SCATTER:
        indices = scatter_indices(node)
        return Task(node, args[0].lengths), (
            args[0],
            *(indices if len(indices) == node.ndim else ()),
        )
    if op is SUM or op is MAX:
        return Task(node, args[0].lengths), args
    if op is MATVEC:
        along_rows = node.attrs[0] == 1
        return Task(node, args[0].lengths[:1], streams=along_rows), () if along_rows else args[1:]
    return Task(node, None), ()


def _tasks(outputs: Sequence[tuple[Node, Array | None]], given: dict[Node, object]) -> list[Task]:
    tasks: list[Task] = []
    producer: dict[Node, Task] = {}

    def add(task: Task, needs: Sequence[Task | None], fusable: Sequence[bool]) -> Task:
        task.order = len(tasks)
        tasks.append(task)
        for needed, by_element in zip(needs, fusable, strict=True):
            if needed is not None:
                task.waiting += 1
                same_loop = by_element and needed.streams and needed.domain == task.domain
                needed.users.append((task, same_loop))
        return task

    def write(node: Node, target: Array | Node | None, spans: Sequence[Span] = ()) -> Task:
        task = Task(node, node.lengths, target=target, spans=spans)
        return add(task, [producer.get(node)], [True])

    def is_leaf(node: Node) -> bool:
        return node in given or not node.args

    for node in ancestors([node for node, _ in outputs], stop=is_leaf):
        if is_leaf(node):
            continue
        if node.op is PLACE or node.op is CONCATENATE:
            places = node.attrs[1] if node.op is PLACE else joined_places(node)
            writes = [
                write(arg, node, spans)
                for arg, spans in zip(node.args, places, strict=True)
                if arg.size
            ]
            producer[node] = add(Task(node, None), writes, [False] * len(writes))
            continue
        task, by_element = _describe(node)
        whole = node.args[0] if node.op is GATHER else None
        fusable = [arg in by_element and arg is not whole for arg in node.args]
        producer[node] = add(task, [producer.get(arg) for arg in node.args], fusable)
    for node, target in outputs:
        if target is not None and node.size:
            write(node, target)
        elif node in producer:
            producer[node].users.append((Task(node, None, waiting=2), False))
    return tasks


def schedule(
    outputs: Sequence[tuple[Node, Array | None]], given: dict[Node, object]
) -> list[list[Task]]:
    """Groups of tasks in the order to run them; each group is one loop nest, or a single step.

    An output is written to its array. Without one, it is only kept available.
    """
    ready: dict[Shape | None, list[tuple[int, Task]]] = defaultdict(list)
    groups: list[list[Task]] = []

    def enqueue(task: Task) -> None:
        single = task.domain is None or math.prod(task.domain) == 1
        heapq.heappush(ready[None if single else task.domain], (task.order, task))

    def release(task: Task, fusable: bool) -> None:
        for user, same_loop in task.users:
            if same_loop == fusable:
                user.waiting -= 1
                if not user.waiting:
                    enqueue(user)

    for task in _tasks(outputs, given):
        if not task.waiting:
            enqueue(task)
    while ready:
        domain = None if None in ready else min(ready, key=math.prod)  # type: ignore[arg-type]
        queue = ready[domain]
        group: list[Task] = []
        while queue and not (domain is None and group):
            task = heapq.heappop(queue)[1]
            task.group = len(groups)
            group.append(task)
            release(task, fusable=True)
        if not queue:
            del ready[domain]
        for task in group:
            release(task, fusable=False)
        groups.append(group)
    return groups
