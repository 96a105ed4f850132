"""Writes the text of one LLVM function, with structured loops.

LLVM's own IR passes cost more time than most models take to sample, so the two that matter are
done here as each instruction is written: a repeated one is shared, and one whose operands don't
change in a loop is put before that loop.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

DOUBLE, INT, BOOL, POINTER = "double", "i64", "i1", "ptr"
_SUFFIXES = {DOUBLE: "f64", POINTER: "p0"}
_INTEGER_OPCODES = {"fadd": "add", "fsub": "sub", "fmul": "mul"}
_INTEGER_TESTS = {"olt": "slt", "ole": "sle", "oeq": "eq", "une": "ne"}


def type_name(element: str, width: int) -> str:
    return element if width == 1 else f"<{width} x {element}>"


class Value:
    """A scalar or vector in a register. `level` is the depth of the loop that computes it."""

    __slots__ = ("builder", "element", "level", "text", "type", "width")

    def __init__(self, builder: Builder, text: str, element: str, width: int, level: int) -> None:
        self.builder = builder
        self.text = text
        self.element = element
        self.width = width
        self.level = level
        self.type = type_name(element, width)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def suffix(self) -> str:
        """This type as the names of intrinsics spell it."""
        element = _SUFFIXES.get(self.element, self.element)
        return element if self.width == 1 else f"v{self.width}{element}"

    def __add__(self, other: Any) -> Value:
        return self.builder.binary("fadd", self, other)

    def __sub__(self, other: Any) -> Value:
        return self.builder.binary("fsub", self, other)

    def __rsub__(self, other: Any) -> Value:
        return self.builder.binary("fsub", other, self)

    def __mul__(self, other: Any) -> Value:
        return self.builder.binary("fmul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> Value:
        return self.builder.binary("fdiv", self, other)

    def __rtruediv__(self, other: Any) -> Value:
        return self.builder.binary("fdiv", other, self)

    def __and__(self, other: Any) -> Value:
        return self.builder.binary("and", self, other)

    def __or__(self, other: Any) -> Value:
        return self.builder.binary("or", self, other)

    def __lshift__(self, bits: int) -> Value:
        return self.builder.binary("shl", self, bits)

    def __rshift__(self, bits: int) -> Value:
        return self.builder.binary("lshr", self, bits)

    def __invert__(self) -> Value:
        return self.builder.binary("xor", self, 1)

    def __neg__(self) -> Value:
        return self.builder.pure(f"fneg {self}", DOUBLE, self.width, self.level)

    def __abs__(self) -> Value:
        return self.builder.intrinsic("fabs", self)

    def __lt__(self, other: Any) -> Value:
        return self.builder.compare("olt", self, other)

    def __le__(self, other: Any) -> Value:
        return self.builder.compare("ole", self, other)

    def __gt__(self, other: Any) -> Value:
        return self.builder.compare("olt", other, self)

    def __ge__(self, other: Any) -> Value:
        return self.builder.compare("ole", other, self)

    def equals(self, other: Any) -> Value:
        return self.builder.compare("oeq", self, other)

    def differs(self, other: Any) -> Value:
        """True for NaN as well."""
        return self.builder.compare("une", self, other)

    def select(self, chosen: Any, otherwise: Any) -> Value:
        builder = self.builder
        width = max([v.width for v in (self, chosen, otherwise) if type(v) is Value])
        a, b = builder.matched(chosen, otherwise, width=width)
        test = builder.splat(self, width)
        level = max(test.level, a.level, b.level)
        return builder.pure(f"select {test}, {a}, {b}", a.element, width, level)

    def cast(self, opcode: str, element: str) -> Value:
        text = f"{opcode} {self} to {type_name(element, self.width)}"
        return self.builder.pure(text, element, self.width, self.level)

    def as_double(self) -> Value:
        return self.select(1.0, 0.0) if self.element == BOOL else self

    def as_bool(self) -> Value:
        return self if self.element == BOOL else self.differs(0.0)

    def lane(self, number: int) -> Value:
        if self.width == 1:
            return self
        return self.builder.pure(
            f"extractelement {self}, i32 {number}", self.element, 1, self.level
        )

    def shuffled(self, lanes: Sequence[int]) -> Value:
        mask = ", ".join([f"i32 {lane}" for lane in lanes])
        text = f"shufflevector {self}, {self.type} poison, <{len(lanes)} x i32> <{mask}>"
        return self.builder.pure(text, self.element, len(lanes), self.level)

    def folded(self, combine: Callable[[Value, Value], Value]) -> Value:
        """All lanes combined, in a fixed order so that every level of optimisation rounds alike."""
        value = self
        while (half := value.width // 2) > 1:
            value = combine(value.shuffled(range(half)), value.shuffled(range(half, 2 * half)))
        return combine(value.lane(0), value.lane(1)) if half else value


class Scope:
    """The function's body or one loop's, while it is being written."""

    def __init__(self, builder: Builder, level: int, block: str) -> None:
        self.builder = builder
        self.level = level
        self.block = block
        self.lines: list[str] = []
        self.known: dict[str, Value] = {}
        self.counter: Value
        self.carried: dict[str, list[Value]] = {}
        self.afterwards: list[Callable[[], None]] = []
        # Instructions that one pass through this scope executes, roughly.
        self.work = 0.0

    def carry(self, first: Value) -> Value:
        """A value that passes from each iteration to the next, and is usable after the loop."""
        current = Value(self.builder, self.builder.name(), first.element, first.width, self.level)
        self.carried[current.text] = [current, first, current]
        return current

    def update(self, current: Value, following: Value) -> None:
        self.carried[current.text][2] = following


class Builder:
    """The instructions of one function."""

    def __init__(self) -> None:
        self.scopes = [Scope(self, 0, "entry")]
        self.declarations: dict[str, str] = {}
        self.count = 0
        # Today's values of lengths that are read at run time, for estimating the work.
        self.known_integers: dict[str, int] = {}
        # Nothing is moved out of the loop at `floor`, and no load out of that at `memory_floor`.
        self.floor = 0
        self.memory_floor = 0

    @property
    def depth(self) -> int:
        return len(self.scopes) - 1

    def name(self) -> str:
        self.count += 1
        return f"%v{self.count}"

    def pure(self, text: str, element: str, width: int, level: int) -> Value:
        """An instruction without effects, as far out as its operands allow."""
        scope = self.scopes[max(level, self.floor)]
        if (value := scope.known.get(text)) is None:
            value = scope.known[text] = Value(self, self.name(), element, width, scope.level)
            scope.lines.append(f"{value.text} = {text}")
            scope.work += 1 + width // 16
        return value

    def effect(self, text: str, element: str = "void", width: int = 1) -> Value:
        """An instruction that stays where it is written."""
        value = Value(self, self.name(), element, width, self.depth)
        self.scopes[-1].work += 1 + width // 16
        self.scopes[-1].lines.append(text if element == "void" else f"{value.text} = {text}")
        return value

    def literal(self, number: float, element: str = DOUBLE, width: int = 1) -> Value:
        text = f"0x{struct.pack('>d', number).hex()}" if element == DOUBLE else str(int(number))
        return Value(self, text if width == 1 else f"splat ({element} {text})", element, width, 0)

    def lane_numbers(self, width: int) -> Value:
        return Value(self, f"<{', '.join([f'i64 {i}' for i in range(width)])}>", INT, width, 0)

    def splat(self, value: Value, width: int) -> Value:
        if value.width == width:
            return value
        if value.text[0] != "%":
            return Value(self, f"splat ({value})", value.element, width, 0)
        text = f"insertelement {type_name(value.element, width)} poison, {value}, i32 0"
        return self.pure(text, value.element, width, value.level).shuffled([0] * width)

    def vector(self, lanes: Sequence[Value]) -> Value:
        element, width = lanes[0].element, len(lanes)
        if width == 1:
            return lanes[0]
        result = Value(self, "poison", element, width, 0)
        for i, lane in enumerate(lanes):
            level = max(result.level, lane.level)
            result = self.pure(f"insertelement {result}, {lane}, i32 {i}", element, width, level)
        return result

    def matched(self, *operands: Any, width: int = 1) -> list[Value]:
        """Values and Python numbers, all of one type."""
        element = DOUBLE
        for operand in operands:
            if type(operand) is Value:
                element, width = operand.element, max(width, operand.width)
        return [
            self.splat(x, width) if type(x) is Value else self.literal(x, element, width)
            for x in operands
        ]

    def binary(self, opcode: str, left: Any, right: Any) -> Value:
        a, b = self.matched(left, right)
        if a.element != DOUBLE:
            opcode = _INTEGER_OPCODES.get(opcode, opcode)
            neutral = {"add": "0", "mul": "1"}.get(opcode)
            if neutral in (a.text, b.text):
                return a if b.text == neutral else b
        return self.pure(f"{opcode} {a}, {b.text}", a.element, a.width, max(a.level, b.level))

    def compare(self, test: str, left: Any, right: Any) -> Value:
        a, b = self.matched(left, right)
        opcode = f"fcmp {test}" if a.element == DOUBLE else f"icmp {_INTEGER_TESTS[test]}"
        return self.pure(f"{opcode} {a}, {b.text}", BOOL, a.width, max(a.level, b.level))

    def call_text(self, callee: str | Value, returns: str, args: Sequence[Any]) -> str:
        """A call of a named function, which gets declared, or through a pointer."""
        if isinstance(callee, str) and callee not in self.declarations:
            types = ", ".join([arg.type for arg in args])
            self.declarations[callee] = f"declare {returns} @{callee}({types})"
        target = f"@{callee}" if isinstance(callee, str) else callee.text
        return f"call {returns} {target}({', '.join(map(str, args))})"

    def call(self, callee: str | Value, *args: Value) -> Value:
        """A function without effects, whose result has the type of its first argument."""
        text = self.call_text(callee, args[0].type, args)
        return self.pure(text, args[0].element, args[0].width, max([a.level for a in args]))

    def intrinsic(self, name: str, *operands: Any) -> Value:
        args = self.matched(*operands)
        return self.call(f"llvm.{name}.{args[0].suffix}", *args)

    def fma(self, a: Any, b: Any, c: Any) -> Value:
        """a * b + c, rounded once where the processor can."""
        return self.intrinsic("fmuladd", a, b, c)

    def address(self, base: Value, offset: Value | int, element: str = DOUBLE) -> Value:
        offset = offset if isinstance(offset, Value) else self.literal(offset, INT)
        if offset.text == "0":
            return base
        text = f"getelementptr {element}, {base}, {offset}"
        return self.pure(text, POINTER, offset.width, max(base.level, offset.level))

    def load(self, at: Value, width: int = 1, element: str = DOUBLE, fixed: bool = False) -> Value:
        """Read memory that is complete by now. `fixed` memory never changes at all."""
        level = at.level if fixed else max(at.level, self.memory_floor)
        if at.width > 1:
            return self.pure(self._gather_text(at), element, at.width, level)
        return self.pure(f"load {type_name(element, width)}, {at}, align 4", element, width, level)

    def reload(self, at: Value, width: int = 1, element: str = DOUBLE) -> Value:
        """Read memory that is being written."""
        if at.width > 1:
            return self.effect(self._gather_text(at), element, at.width)
        return self.effect(f"load {type_name(element, width)}, {at}, align 4", element, width)

    def _gather_text(self, at: Value) -> str:
        rest = Value(self, "poison", DOUBLE, at.width, 0)
        name = f"llvm.masked.gather.{rest.suffix}.{at.suffix}"
        return self.call_text(name, rest.type, [at, self.literal(1, BOOL, at.width), rest])

    def store(self, value: Value, at: Value, mask: Value | None = None) -> None:
        if mask is None and at.width == 1:
            self.effect(f"store {value}, {at}, align 4")
        else:
            kind = "store" if at.width == 1 else "scatter"
            args = [value, at, mask or self.literal(1, BOOL, at.width)]
            self.effect(
                self.call_text(f"llvm.masked.{kind}.{value.suffix}.{at.suffix}", "void", args)
            )

    @contextmanager
    def loop(self, stop: Value | int, step: int = 1) -> Iterator[Scope]:
        """Repeat what is written inside, with `counter` going from 0 up to `stop`."""
        limit = stop if isinstance(stop, Value) else self.literal(stop, INT)
        label = self.name()[1:]
        scope = Scope(self, len(self.scopes), f"{label}.body")
        scope.counter = scope.carry(self.literal(0, INT))
        self.scopes.append(scope)
        yield scope
        scope.update(scope.counter, scope.counter + step)
        self.scopes.pop()
        outer = self.scopes[-1]
        outer.lines += [f"br label %{label}.head", f"{label}.head:"]
        for current, first, following in scope.carried.values():
            outer.lines.append(
                f"{current.text} = phi {current.type} [{first.text}, %{outer.block}], "
                f"[{following.text}, %{scope.block}]"
            )
        outer.lines += [
            f"%{label}.more = icmp slt {scope.counter}, {limit.text}",
            f"br i1 %{label}.more, label %{label}.body, label %{label}.end",
            f"{label}.body:",
            *scope.lines,
            f"br label %{label}.head",
            f"{label}.end:",
        ]
        outer.block = f"{label}.end"
        outer.work += (
            scope.work
            * self.known_integers.get(limit.text, int(limit.text) if limit.text.isdigit() else 4)
            / step
        )
        for current, _, _ in scope.carried.values():
            current.level = outer.level
        for finish in scope.afterwards:
            finish()

    def patched(self, value: Value, rare: Value, replacement: Callable[[], Value]) -> Value:
        """`value`, but `replacement()` in the `rare` lanes; that is computed only if there are any."""
        floor = self.floor
        with self.loop(rare.folded(Value.__or__).cast("zext", INT)) as once:
            self.floor = once.level
            result = once.carry(value)
            once.update(result, rare.select(replacement(), value))
            self.floor = floor
        return result

    @contextmanager
    def before_loops(self, level: int) -> Iterator[None]:
        """Write at the given depth, ahead of the loops that are open inside it."""
        inner = self.scopes[level + 1 :]
        del self.scopes[level + 1 :]
        yield
        self.scopes += inner

    def module(self, name: str, parameters: Sequence[Value], result: Value) -> str:
        signature = ", ".join(map(str, parameters))
        return "\n".join(
            [
                *self.declarations.values(),
                f"define {result.type} @{name}({signature}) #0 {{",
                "entry:",
                *self.scopes[0].lines,
                f"ret {result}",
                "}",
                'attributes #0 = { nounwind "min-legal-vector-width"="512" }',
            ]
        )
