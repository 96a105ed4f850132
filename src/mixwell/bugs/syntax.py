"""The grammar, and the statements and expressions that it gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import lark

from mixwell.bugs.source import MOST_NESTING, Place, Source

_GRAMMAR = r"""
start: declarations? data_block? "model" ";"? block ";"?
declarations: "var" reference ("," reference)* ";"?
data_block: "data" block
block: "{" (loop | random | logical | block | ";")* "}"
loop: "for" "(" NAME "in" expression ")" block
random: reference "~" NAME ("(" arguments? ")")? bounds?
bounds: BOUNDS [expression] "," [expression] ")"
logical: reference ("<-" | "=") expression
       | NAME "(" reference ")" ("<-" | "=") expression -> linked

?expression: conjunction | expression OR conjunction -> binary
?conjunction: comparison | conjunction AND comparison -> binary
?comparison: sum | sum COMPARE sum -> binary
?sum: product ((PLUS | MINUS) product)*
?product: matrices | product TIMES matrices -> binary
?matrices: range | matrices MATMUL range -> binary
?range: signed | signed COLON signed -> binary
?signed: power | MINUS signed -> negative
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number | reference | NAME "(" arguments ")" -> call | "(" expression ")"
arguments: expression ("," expression)*
reference: NAME | NAME "[" index ("," index)* "]"
index: [expression]

BOUNDS.2: /[TIC]\s*\(/
POWER.2: "^" | "**"
OR: "||"
AND: "&&"
COMPARE: "<=" | ">=" | "==" | "!=" | /<(?![-=])/ | ">"
PLUS: "+"
MINUS: "-"
TIMES: "*" | /\/(?!\*)/
MATMUL: "%*%"
COLON: ":"
NAME: /[A-Za-z][A-Za-z0-9._]*/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
%ignore /\s+|#[^\n]*|\/\*[\s\S]*?\*\//
"""
_INVERSE_LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}


class Expression:
    """`parts` are a call's arguments, or a reference's indices with None for an empty one."""

    def __init__(self, place: Place, name: str, parts: Sequence[Any] = ()) -> None:
        self.place, self.name, self.parts = place, name, list(parts)
        given = [part for part in parts if part]
        self.depth: int = 1 + max((part.depth for part in given), default=0)
        if self.depth > MOST_NESTING:
            raise place.error(f"the expression is nested more than {MOST_NESTING} deep")
        # The variables and counters that it mentions.
        self.names: set[str] = {name} if isinstance(self, Reference) else set()
        self.names.update(*[part.names for part in given])

    def walk(self, skipping: Any = ()) -> Iterator[Expression]:
        """It and all inside it, but for the calls of the functions named in `skipping`."""
        if not (isinstance(self, Call) and self.name in skipping):
            yield self
            for part in filter(None, self.parts):
                yield from part.walk(skipping)

    def calls(self, *names: str) -> bool:
        return isinstance(self, Call) and self.name in names


class Number(Expression):
    pass


class Reference(Expression):
    """A variable, part of one, or a loop's counter."""


class Call(Expression):
    """A function, an operator, or a distribution."""


@dataclass(frozen=True, eq=False)
class Loop:
    counter: str
    over: Expression


@dataclass(frozen=True, eq=False)
class Statement:
    target: Expression
    # For a random statement, the call of its distribution.
    value: Expression
    is_random: bool
    # A call of T, I or C.
    bounds: Expression | None = None
    # The outermost comes first.
    loops: tuple[Loop, ...] = ()

    def inputs(self) -> list[Expression]:
        return [self.value, self.bounds] if self.bounds else [self.value]


@dataclass
class Program:
    model: list[Statement]
    data: list[Statement] = field(default_factory=list)
    declarations: list[Expression] = field(default_factory=list)


def _as_in_winbugs(index: Expression) -> Expression:
    """`1:k-1` as `1:(k-1)`, if JAGS's `(1:k)-1` would start at 0 or below."""
    if not index.calls("+") or not index.parts[0].calls(":"):
        return index
    (first, last), rest = index.parts[0].parts, index.parts[1:]
    taken = [term.parts[0] for term in rest if term.calls("-")]
    if len(taken) < len(rest) or not all(isinstance(x, Number) for x in (first, *taken)):
        return index
    if float(first.name) - sum(float(x.name) for x in taken) >= 1:
        return index
    return Call(index.place, ":", [first, Call(index.place, "+", [last, *rest])])


def _indexes_by(statement: Statement, counter: str) -> bool:
    return any(
        isinstance(index, Reference) and index.name == counter
        for expression in (statement.target, *statement.inputs())
        for part in expression.walk()
        if isinstance(part, Reference)
        for index in part.parts
    )


@lark.v_args(inline=True)
class _Builder(lark.visitors.Transformer_NonRecursive):
    def __init__(self, source: Source) -> None:
        super().__init__(visit_tokens=False)
        self.source = source

    def _at(self, token: lark.Token) -> Place:
        return Place(self.source, token.start_pos or 0)

    def start(self, *parts: Any) -> Program:
        return Program(parts[-1], **dict(parts[:-1]))

    def declarations(self, *references: Expression) -> Any:
        return "declarations", list(references)

    def data_block(self, statements: list[Statement]) -> Any:
        return "data", statements

    def block(self, *groups: list[Statement]) -> list[Statement]:
        return [statement for group in groups for statement in group]

    def loop(self, counter: lark.Token, over: Expression, body: list[Statement]) -> Any:
        if any(len(statement.loops) >= MOST_NESTING for statement in body):
            raise self._at(counter).error(f"loops are nested more than {MOST_NESTING} deep")
        other = _as_in_winbugs(over)
        if other is not over and any(_indexes_by(statement, counter) for statement in body):
            over = other
        loop = Loop(str(counter), over)
        return [replace(statement, loops=(loop, *statement.loops)) for statement in body]

    def random(self, target: Expression, name: lark.Token, *rest: Any) -> list[Statement]:
        arguments = next((x for x in rest if isinstance(x, tuple)), ())
        bounds = next((x for x in rest if isinstance(x, Call)), None)
        return [Statement(target, self.call(name, arguments), True, bounds)]

    def bounds(self, opening: lark.Token, *limits: Expression | None) -> Call:
        return Call(self._at(opening), opening[0], limits)

    def logical(self, target: Expression, value: Expression) -> list[Statement]:
        return [Statement(target, value, False)]

    def linked(self, link: lark.Token, target: Expression, value: Expression) -> list[Statement]:
        if link not in _INVERSE_LINKS:
            raise self._at(link).error(f"a link function is one of {', '.join(_INVERSE_LINKS)}")
        return self.logical(target, Call(self._at(link), _INVERSE_LINKS[link], [value]))

    def binary(self, left: Expression, operator: lark.Token, right: Expression) -> Call:
        return self.call(operator, (left, right))

    def sum(self, first: Expression, *rest: Any) -> Call:
        """One call for all the terms, so that a long predictor isn't a deep one."""
        pairs = zip(rest[::2], rest[1::2], strict=True)
        terms = [term if sign == "+" else self.negative(sign, term) for sign, term in pairs]
        return Call(self._at(rest[0]), "+", [first, *terms])

    def negative(self, sign: lark.Token, operand: Expression) -> Call:
        return self.call(sign, (operand,))

    def number(self, token: lark.Token) -> Number:
        return Number(self._at(token), str(token))

    def call(self, name: lark.Token, arguments: Sequence[Expression]) -> Call:
        return Call(self._at(name), str(name), arguments)

    def arguments(self, *arguments: Expression) -> Any:
        return arguments

    def reference(self, name: lark.Token, *indices: tuple[Expression | None]) -> Reference:
        return Reference(self._at(name), str(name), [index for (index,) in indices])

    def index(self, index: Expression | None) -> Any:
        return (index and _as_in_winbugs(index),)


@cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr")


def _syntax_error(source: Source, error: lark.UnexpectedInput) -> Exception:
    token = getattr(error, "token", None)
    if token is not None and token.type == "$END":
        place = Place(source, len(source.text.rstrip()))
        return place.error("the model ends too soon: it needs the form `model { ... }`")
    found = source.text[error.pos_in_stream or 0] if token is None else str(token)
    hint = {
        "!": ": BUGS has no `!`; write 1 - x",
        "%": ": BUGS has no `%%`; write x - n * trunc(x / n)",
    }.get(found, "")
    return Place(source, error.pos_in_stream or 0).error(f"syntax error at {found[:40]!r}{hint}")


def parse(source: Source) -> Program:
    try:
        return _Builder(source).transform(_parser().parse(source.text))
    except lark.UnexpectedInput as error:
        raise _syntax_error(source, error) from None
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
