"""Writes an expression as a sum of powers and logarithms of one element of a positive unknown.

Gamma, beta and Dirichlet conditionals are then read off the log density itself. So any family or
potential of the right form is found, and nothing is taken for conjugate on the strength of a name.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import mixwell.math as mw
from mixwell.analysis.dependence import (
    ASSEMBLING,
    NOTHING,
    REARRANGING,
    Assembly,
    alike,
    numbered,
    padded_axes,
    propagated,
)
from mixwell.graph import Node, as_node, constant
from mixwell.graph import elementwise as ew
from mixwell.graph.bounds import Range
from mixwell.graph.shapes import BROADCAST, PLACE

LOG, LOG_COMPLEMENT = "log x", "log(1 - x)"
# An exponent, or one of those two.
Basis = float | str
Coefficients = dict[Basis, Node]


def basis_at(basis: Basis, x: Node) -> Node:
    if isinstance(basis, str):
        return mw.log(x) if basis == LOG else mw.log1p(-x)
    return x**basis


@dataclass(frozen=True, eq=False)
class Form:
    """Σ coefficient × basis(x), where x is the element numbered `element`.

    Where that is `NOTHING`, the expression is free of the unknown, and the coefficients mean nothing.
    """

    element: Node
    coefficients: Coefficients

    @property
    def monomial(self) -> tuple[float, Node] | None:
        """The exponent and the coefficient, if it is a single power."""
        (basis, coefficient), *others = self.coefficients.items()
        return None if others or isinstance(basis, str) or not basis else (basis, coefficient)


def _sum(*parts: Coefficients) -> Coefficients:
    total: Coefficients = {}
    for part in parts:
        for basis, coefficient in part.items():
            total[basis] = total[basis] + coefficient if basis in total else coefficient
    return {basis: c for basis, c in total.items() if basis or not c.equals(0)}


def _scaled(coefficients: Coefficients, change: Callable[[Node], Node]) -> Coefficients:
    return {basis: change(coefficient) for basis, coefficient in coefficients.items()}


def _power(form: Form, exponent: float) -> Coefficients | None:
    monomial = form.monomial
    return monomial and {monomial[0] * exponent: monomial[1] ** exponent}


def _product(a: Coefficients, b: Coefficients | None) -> Coefficients | None:
    """One side must be a single power: multiplying out two sums would lose digits."""
    if b is None or min(len(a), len(b)) > 1 or any(isinstance(basis, str) for basis in (*a, *b)):
        return None
    return {i + j: a[i] * b[j] for i in a for j in b}  # type: ignore[operator]


# Stands for an expression that depends on the unknown in any other way.
_FORMLESS = Form(constant(NOTHING), {})


class Powers:
    """Called with an expression, gives its form in `leaf`, or None if it has none."""

    def __init__(self, leaf: Node, bounds: Callable[[Node], Range]):
        self._bounds, itself = bounds, Form(numbered(leaf.shape), {1.0: constant(1)})
        self._known: dict[Node, Form | None] = {leaf: itself}

    def __call__(self, output: Node) -> Form | None:
        form = propagated(self._known, self._unless_formless, None, output)
        return None if form is _FORMLESS else form

    def _unless_formless(self, node: Node, parts: list[Form | None]) -> Form:
        if _FORMLESS in parts:
            return _FORMLESS
        return self._through(node, {i: form for i, form in enumerate(parts) if form}) or _FORMLESS

    def _through(self, node: Node, forms: dict[int, Form]) -> Form | None:
        op, first = node.op, next(iter(forms.values()))
        if op is ew.where and 0 not in forms:
            return self._either(node.args[0], forms.get(1), forms.get(2))
        if op.elementwise:
            same = len({padded_axes(form.element, node.ndim) for form in forms.values()}) == 1
            coefficients = self._combined(node, forms) if same else None
            return Form(first.element, coefficients) if coefficients else None
        if op in REARRANGING and list(forms) == [0]:

            def moved(x: Node) -> Node:
                return x if op is BROADCAST or not x.ndim else alike(node, x)

            return Form(moved(first.element), _scaled(first.coefficients, moved))
        if op in ASSEMBLING and Assembly.is_fixed(node):
            assembly = Assembly(node, list(forms))
            bases = {tuple(form.coefficients) for form in forms.values()}
            # Where parts are added up, a fixed one could share a place with the unknown.
            alone = op is not PLACE or len(forms) == len(node.args)
            if assembly.depth == len(bases) == 1 and alone:

                def joined(parts: list[Node], blank: int) -> Node:
                    return assembly([part[..., None] for part in parts], blank)[..., 0]

                return Form(
                    joined([form.element for form in forms.values()], NOTHING),
                    {
                        b: joined([f.coefficients[b] for f in forms.values()], 1)
                        for b in first.coefficients
                    },
                )
        return None

    def _either(self, test: Node, a: Form | None, b: Form | None) -> Form:
        element = mw.where(test, *[NOTHING if form is None else form.element for form in (a, b)])
        if a is None or b is None:
            return Form(element, (a or b).coefficients)  # type: ignore[union-attr]
        chosen = {}
        for basis in a.coefficients | b.coefficients:
            left, right = (form.coefficients.get(basis, 0) for form in (a, b))
            chosen[basis] = left if left is right else mw.where(test, left, right)
        return Form(a.element if a.element is b.element else element, chosen)  # type: ignore[arg-type]

    def _combined(self, node: Node, forms: dict[int, Form]) -> Coefficients | None:
        op, args = node.op, node.args
        parts: list[Coefficients] = [
            forms[i].coefficients
            if i in forms
            else {0.0: arg.args[0] if arg.op is BROADCAST else arg}
            for i, arg in enumerate(args)
        ]
        if op is ew.add or op is ew.to_float:
            return _sum(*parts)
        if op is ew.subtract or op is ew.negative:
            return _sum(*parts[:-1], _scaled(parts[-1], ew.negative))
        if op in (ew.multiply, ew.weighted) and 0 not in forms:
            return _scaled(parts[1], lambda c: op(args[0], c))
        if op in (ew.multiply, ew.divide) and 1 not in forms:
            return _scaled(parts[0], lambda c: op(c, args[1]))
        if op is ew.multiply or op is ew.divide:
            return _product(parts[0], parts[1] if op is ew.multiply else _power(forms[1], -1.0))
        if op is ew.square or op is ew.sqrt:
            return _power(forms[0], 2.0 if op is ew.square else 0.5)
        if op is ew.power and args[1].value is not None and not args[1].ndim:
            return _power(forms[0], float(args[1].value))
        if op is ew.absolute and forms[0].monomial:
            return _scaled(parts[0], abs)
        if op is ew.log or op is ew.log1p:
            argument = _sum(parts[0], {0.0: constant(int(op is ew.log1p))})
            return self._logarithm(Form(forms[0].element, argument))
        if op is ew.exp and parts[0].keys() - {0.0} == {LOG}:
            exponent = parts[0][LOG].value
            if exponent is not None and not exponent.ndim:
                return {float(exponent): mw.exp(parts[0].get(0.0, 0.0))}
        return None

    def _logarithm(self, form: Form) -> Coefficients | None:
        if monomial := form.monomial:
            return _sum({LOG: constant(monomial[0]), 0.0: mw.log(monomial[1])})
        switch = self._complement_switch(form)
        return None if switch is None else {LOG_COMPLEMENT: switch}

    def _is_switch(self, node: Node) -> bool:
        if node.value is not None:
            return bool(np.isin(node.value, (0, 1)).all())
        low, high = self._bounds(node)
        return node.kind != "float" and low >= 0 and high <= 1

    def _complement_switch(self, form: Form) -> Node | None:
        """The s of 1 - s x, if it is always 0 or 1."""
        parts = form.coefficients
        if parts.keys() == {0.0, 1.0} and parts[0.0].equals(1) and self._is_switch(-parts[1.0]):
            return -parts[1.0]
        return None

    def always_holds(self, test: Node, at_most_one: bool) -> bool:
        """Whether a test that holds at one value of the unknown holds at every other."""
        if test.op is not ew.less and test.op is not ew.less_equal:
            return False
        low, high = map(as_node, test.args)
        form = (
            self(high if low.value is not None else low)
            if low.equals(0) or high.equals(1)
            else None
        )
        if form is None:
            return False
        if at_most_one and self._complement_switch(form) is not None:
            return True
        if not (monomial := form.monomial):
            return False
        return low.equals(0) or (at_most_one and monomial[0] > 0 and self._is_switch(monomial[1]))
