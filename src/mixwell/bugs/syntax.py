"""The grammar, and the statements and expressions that it gives."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import lark

from mixwell.bugs.source import MOST_NESTING, Place, Source
from mixwell.native.kept import file_name, kept

# In JAGS `1:n-1` is `(1:n)-1`, and in WinBUGS it is `1:(n-1)`.
_JAGS_RANGES = """
?expression: disjunction
?factor: signed | signed COLON signed -> range
"""
_WINBUGS_RANGES = """
?expression: disjunction | disjunction COLON disjunction -> range
?factor: signed
"""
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

?disjunction: conjunction | disjunction OR conjunction -> binary
?conjunction: comparison | conjunction AND comparison -> binary
?comparison: sum | sum COMPARE sum -> binary
?sum: product ((PLUS | MINUS) product)*
?product: matrices | product TIMES matrices -> binary
?matrices: factor | matrices MATMUL factor -> binary
?signed: power | MINUS signed -> negative
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number | reference | NAME "(" arguments ")" -> call
     | "(" expression ")" -> grouped
arguments: expression ("," expression)*
reference: variable | variable "[" index ("," index)* "]"
!?variable: NAME | "data" | "model"
index: [expression]

BOUNDS.2: /[TIC]/ SPACE* "("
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
SPACE: /\s++|#[^\n]*+|(?>\/\*[\s\S]*?\*\/)/
%ignore SPACE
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
    # The operators whose operand is a range with no parentheses around it.
    beside_ranges: list[Expression] = field(default_factory=list)


@lark.v_args(inline=True)
class _Builder(lark.visitors.Transformer_NonRecursive):
    def __init__(self, source: Source) -> None:
        super().__init__(visit_tokens=False)
        self.source = source
        self.bare_ranges: set[Expression] = set()
        self.beside_ranges: list[Expression] = []

    def _at(self, token: lark.Token) -> Place:
        return Place(self.source, token.start_pos or 0)

    def start(self, *parts: Any) -> Program:
        return Program(parts[-1], **dict(parts[:-1]), beside_ranges=self.beside_ranges)

    def declarations(self, *references: Expression) -> Any:
        return "declarations", list(references)

    def data_block(self, statements: list[Statement]) -> Any:
        return "data", statements

    def block(self, *groups: list[Statement]) -> list[Statement]:
        return [statement for group in groups for statement in group]

    def loop(self, counter: lark.Token, over: Expression, body: list[Statement]) -> Any:
        if any(len(statement.loops) >= MOST_NESTING for statement in body):
            raise self._at(counter).error(f"loops are nested more than {MOST_NESTING} deep")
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
        return self._operation(operator, (left, right))

    def range(self, first: Expression, colon: lark.Token, last: Expression) -> Call:
        self.bare_ranges.add(call := self.call(colon, (first, last)))
        return call

    def grouped(self, expression: Expression) -> Expression:
        self.bare_ranges.discard(expression)
        return expression

    def _operation(self, sign: lark.Token, operands: Sequence[Expression], name: str = "") -> Call:
        call = Call(self._at(sign), name or str(sign), operands)
        if not self.bare_ranges.isdisjoint(operands):
            self.beside_ranges.append(call)
        return call

    def sum(self, first: Expression, *rest: Any) -> Call:
        """One call for all the terms, so that a long predictor isn't a deep one."""
        pairs = zip(rest[::2], rest[1::2], strict=True)
        terms = [term if sign == "+" else self.negative(sign, term) for sign, term in pairs]
        return self._operation(rest[0], [first, *terms], "+")

    def negative(self, sign: lark.Token, operand: Expression) -> Call:
        return self._operation(sign, (operand,))

    def number(self, token: lark.Token) -> Number:
        return Number(self._at(token), str(token))

    def call(self, name: lark.Token, arguments: Sequence[Expression]) -> Call:
        return Call(self._at(name), str(name), arguments)

    def arguments(self, *arguments: Expression) -> Any:
        return arguments

    def reference(self, name: lark.Token, *indices: tuple[Expression | None]) -> Reference:
        return Reference(self._at(name), str(name), [index for (index,) in indices])

    def index(self, index: Expression | None) -> Any:
        return (index,)


@cache
def _parser(as_winbugs: bool) -> lark.Lark:
    grammar = _GRAMMAR + (_WINBUGS_RANGES if as_winbugs else _JAGS_RANGES)

    def tables() -> bytes:
        lark.Lark(grammar, parser="lalr").save(file := io.BytesIO())
        return file.getvalue()

    return lark.Lark.load(
        io.BytesIO(kept(file_name("grammar", [grammar, lark.__version__]), tables))
    )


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


def parse(source: Source, as_winbugs: bool = False) -> Program:
    try:
        return _Builder(source).transform(_parser(as_winbugs).parse(source.text))
    except lark.UnexpectedInput as error:
        raise _syntax_error(source, error) from None
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
