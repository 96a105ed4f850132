"""Reverse-mode differentiation. A gradient is a graph like any other."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce

from mixwell.graph import elementwise as ew
from mixwell.graph.interpret import Substitution
from mixwell.graph.node import Node, ancestors, constant, placeholder
from mixwell.graph.reductions import sum_to
from mixwell.graph.scan import RESULT, SCAN, loop
from mixwell.graph.shapes import PLACE, broadcast_to, zeros

# Their pullbacks multiply by nothing, so a zero adjoint stays zero without a test.
_LINEAR = {
    ew.add,
    ew.subtract,
    ew.negative,
    ew.where,
    ew.maximum,
    ew.minimum,
    ew.gap,
    ew.to_float,
    ew.unless_zero,
}


def gradient(output: Node, inputs: Sequence[Node]) -> list[Node]:
    """The derivatives of a scalar with respect to each of the inputs. No length may be symbolic."""
    return pull_back([(output, constant(1.0))], inputs)


def pull_back(
    seeds: Sequence[tuple[Node, Node]], inputs: Sequence[Node], seeds_may_vanish: bool = False
) -> list[Node]:
    """The inputs' adjoints, given pairs of an output and its adjoint.

    An adjoint that is exactly zero because its element was discarded, as by `where` or an index,
    stays zero whatever it is multiplied by. So an unused element can't poison the gradient.
    """
    leaves = set(inputs)
    order = ancestors([output for output, _ in seeds], stop=leaves.__contains__)
    varying = set(leaves)
    for node in order:
        differentiable = node.op.pullback or node.op is SCAN or node.op is RESULT
        if differentiable and node.kind == "float" and any([a in varying for a in node.args]):
            varying.add(node)

    terms: dict[Node, list[Node]] = defaultdict(list)
    for output, adjoint in seeds:
        terms[output].append(adjoint)
    may_vanish = set(terms) if seeds_may_vanish else set()
    loop_adjoints: dict[Node, dict[int, Node]] = defaultdict(dict)

    for node in reversed(order):
        if node in leaves or node not in varying or not (node in terms or node in loop_adjoints):
            continue
        wanted = [arg in varying for arg in node.args]
        adjoints: Sequence[Node | None]
        if node.op is SCAN:
            adjoints = _scan_pullback(node, loop_adjoints.pop(node), wanted)
        else:
            g = _total(terms.pop(node))
            if node.op is RESULT:
                loop_adjoints[node.args[0]][node.attrs[0]] = g
                continue
            adjoints = node.op.pullback(node, g, wanted)  # type: ignore[misc]
            if node.op.elementwise:
                if node in may_vanish and _multiplies_by_unknown(node):
                    adjoints = [a if a is None else _zero_where_zero(g, a) for a in adjoints]
                adjoints = [a if a is None else broadcast_to(a, node.shape) for a in adjoints]
        for arg, adjoint_of_arg, want in zip(node.args, adjoints, wanted, strict=False):
            if want and adjoint_of_arg is not None:
                terms[arg].append(sum_to(adjoint_of_arg, arg.lengths))
                if node.op.discards or node.op is SCAN or node in may_vanish:
                    may_vanish.add(arg)
    return [_total(terms[leaf]) if leaf in terms else zeros(leaf.shape) for leaf in inputs]


def _multiplies_by_unknown(node: Node) -> bool:
    if node.op is ew.multiply:
        return not any(
            arg.value is not None and abs(arg.value).max() < float("inf") for arg in node.args
        )
    return node.op not in _LINEAR


def _zero_where_zero(g: Node, product: Node) -> Node:
    if g.value is None:
        return ew.unless_zero(g, product)
    return ew.where(ew.equal(g, 0.0), 0.0, product)


def _total(terms: list[Node]) -> Node:
    """The sum, with the adjoints of an array's many slices written into a single array."""
    places = [term for term in terms if term.op is PLACE]
    if len(places) > 1:
        pieces = [piece for place in places for piece in place.args]
        spans = tuple(span for place in places for span in place.attrs[1])
        merged = PLACE(*pieces, attrs=(places[0].lengths, spans))
        terms = [merged, *[term for term in terms if term.op is not PLACE]]
    return reduce(ew.add, terms)


def _scan_pullback(
    node: Node, adjoints: Mapping[int, Node], wanted: Sequence[bool]
) -> list[Node | None]:
    """Run the loop the other way, repeating each step from the carries that it received."""
    body, backwards = node.attrs
    count = len(body.carries)
    _, sequences, fixed = body.split(node.args)
    _, wanted_elements, wanted_fixed = body.split(wanted)

    elements = {leaf: RESULT(node, attrs=(count + i,)) for i, leaf in enumerate(body.carries)}
    elements.update(zip(body.elements, sequences, strict=True))
    carries: dict[Node, Node] = {}
    seeds = []
    for i, update in enumerate(body.updates):
        carried = placeholder("adjoint", update.shape)
        carries[carried] = adjoints[i] if i in adjoints else zeros(update.shape)
        seeds.append((update, carried))
    for i, stacked in enumerate(body.carries + body.outputs, start=count):
        if i in adjoints:
            element = placeholder("adjoint", stacked.shape)
            elements[element] = adjoints[i]
            seeds.append((stacked, element))

    updates, of_elements, of_fixed = body.split(pull_back(seeds, body.inputs, True))
    for adjoint, want in zip(of_fixed, wanted_fixed, strict=True):
        if want:
            total = placeholder("adjoint", adjoint.shape)
            carries[total] = zeros(adjoint.shape)
            updates.append(total + adjoint)
    outputs = [adjoint for adjoint, want in zip(of_elements, wanted_elements, strict=True) if want]
    outside = Substitution(dict(zip(body.fixed, fixed, strict=True)))
    finals, stacks = loop(
        carries, elements, [*map(outside, updates)], [*map(outside, outputs)], not backwards
    )
    results = iter(stacks + finals[count:])
    return [*finals[:count], *[next(results) if want else None for want in wanted[count:]]]
