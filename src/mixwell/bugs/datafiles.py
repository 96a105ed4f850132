"""Data as R's dump writes it, as WinBUGS lists, and in WinBUGS's rectangular form.

These look like code, but are only ever read: nothing in them is evaluated.
"""

from __future__ import annotations

import math
import os
import re
from typing import Any, NoReturn

import numpy as np

from mixwell.bugs.source import MOST_CELLS, MOST_NESTING, Place, Source

MOST_BYTES = 500_000_000

_NUMBER = r"[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+"
_WORDS = {
    **dict.fromkeys(["NA", "NA_real_", "NA_integer_", "NaN"], math.nan),
    **dict.fromkeys(["TRUE", "T"], 1.0),
    **dict.fromkeys(["FALSE", "F"], 0.0),
    "Inf": math.inf,
    "-Inf": -math.inf,
}
_SPACE = re.compile(r"(?:\s++|#[^\n]*+)*+")
_TOKEN = re.compile(
    rf"""{_NUMBER}L?|-Inf|<-|[A-Za-z.][\w.]*|"(?:[^"\\]|\\.)*+"|'[^']*+'|`[^`]*+`|.|$""", re.S
)
# Long vectors are nearly all of a large file, and are taken in one step.
_RUN = re.compile(rf"(?:\s*+(?:{_NUMBER}L?+|NA)\s*+,)++")
_IS_NUMBER = re.compile(_NUMBER)
_COLUMN = re.compile(r"[ \t]*+([A-Za-z][\w.]*+)\[[ \t]*+((?:,[ \t]*+\d++[ \t]*+)*+)\]")
_VECTORS = ("c", "as.integer", "as.numeric", "as.double")


class _Reader:
    def __init__(self, source: Source) -> None:
        self.source, self.text = source, source.text
        self.start = self.end = self.spent = 0
        self.token = ""
        self.found: dict[str, Any] = {}
        self.advance()

    def advance(self) -> str:
        previous = self.token
        self.start = _SPACE.match(self.text, self.end).end()  # type: ignore[union-attr]
        self.token = _TOKEN.match(self.text, self.start)[0]  # type: ignore[index]
        self.end = self.start + len(self.token)
        return previous

    def fail(self, message: str, at: int | None = None) -> NoReturn:
        raise Place(self.source, self.start if at is None else at).error(message)

    def expect(self, *tokens: str) -> None:
        if self.token not in tokens:
            found = repr(self.token[:40]) if self.token else "the end of the file"
            self.fail(f"expected {' or '.join(map(repr, tokens))}, found {found}")
        self.advance()

    def follows(self, character: str) -> bool:
        return self.text.startswith(character, _SPACE.match(self.text, self.end).end())  # type: ignore[union-attr]

    def spend(self, count: float, at: int) -> None:
        """Count values that take no room in the file."""
        self.spent += count  # type: ignore[assignment]
        if self.spent > MOST_CELLS:
            self.fail(f"the file describes more than the limit of {MOST_CELLS:,} values", at)

    def keep(self, name: str, value: Any, at: int) -> None:
        if name in self.found:
            self.fail(f"{name} is given twice", at)
        self.found[name] = value

    def read(self) -> dict[str, Any]:
        while self.token:
            at = self.start
            if self.token == ";":
                self.advance()
            elif _COLUMN.match(self.text, at):
                self.rectangle()
            elif self.token == "list" and self.follows("("):
                for name, value in self.value(0, "C").items():
                    self.keep(name, value, at)
            else:
                name = self.name()
                self.expect("<-", "=")
                value = self.value(0, "F")
                for key, item in value.items() if isinstance(value, dict) else [(name, value)]:
                    self.keep(key, item, at)
        return self.found

    def name(self) -> str:
        if not re.fullmatch(r"""["'`]?[A-Za-z.][\w.]*["'`]?""", self.token):
            self.fail(f"expected a variable's name, found {self.token[:40]!r}")
        return self.advance().strip("\"'`")

    def number(self) -> float:
        if self.token in _WORDS:
            return _WORDS[self.advance()]
        if not _IS_NUMBER.fullmatch(self.token.removesuffix("L")):
            found = repr(self.token[:40]) if self.token else "the end of the file"
            self.fail(f"expected a number or NA, found {found}")
        return float(self.advance().removesuffix("L"))

    def value(self, depth: int, order: str) -> Any:
        """`order` is NumPy's name for the order in which `.Data` fills an array."""
        at = self.start
        if depth > MOST_NESTING:
            self.fail(f"the data is nested more than {MOST_NESTING} deep")
        if self.token == "NULL":
            self.advance()
            return None
        if len(self.token) > 1 and self.token[0] in "\"'":
            return self.advance()[1:-1]
        if re.match(r"[A-Za-z]", self.token) and self.token not in _WORDS and self.follows("("):
            return self.call(depth + 1, order)
        first = self.number()
        if self.token != ":":
            return np.array(first)
        self.advance()
        last = self.number()
        if not math.isfinite(last - first):
            self.fail("a range needs finite ends", at)
        self.spend(abs(last - first), at)
        return first + math.copysign(1, last - first) * np.arange(int(abs(last - first)) + 1)

    def arguments(self, depth: int, order: str, runs: bool) -> list[tuple[str | None, Any]]:
        self.expect("(")
        found: list[tuple[str | None, Any]] = []
        while self.token != ")":
            if runs and (run := _RUN.match(self.text, self.start)):
                items = run[0].replace("L", "").replace("NA", "nan").split(",")[:-1]
                found.append((None, np.array(items, float)))
                self.end = run.end()
                self.advance()
            key = None
            if self.follows("="):
                key = self.name()
                self.advance()
            found.append((key, self.value(depth, order)))
            if self.token != ")":
                self.expect(",", ")")
        self.advance()
        return found

    def call(self, depth: int, order: str) -> Any:
        at, function = self.start, self.token
        if function not in (*_VECTORS, "list", "structure", "integer", "numeric"):
            self.fail(f"a data file holds values, and can't call {function}")
        self.advance()
        arguments = self.arguments(depth, order, runs=function == "c")
        values = [value for _, value in arguments]
        if function == "list":
            keys = [key for key, _ in arguments]
            if len(set(keys) - {None}) < len(keys) - keys.count(None):
                self.fail(f"{next(k for k in keys if k and keys.count(k) > 1)} is given twice", at)
            if None in keys and depth == 1:
                self.fail("every item of the list needs a name", at)
            return values if None in keys else dict(arguments)
        if function == "structure":
            return self.structure(arguments, order, at)
        if not all(isinstance(value, np.ndarray) for value in values):
            return values
        vector = np.concatenate([np.zeros(0), *[value.ravel("F") for value in values]])
        if function in ("integer", "numeric"):
            if vector.tolist() != [0]:
                self.fail(f"a data file holds values, and can't call {function}", at)
            return np.zeros(0)
        return np.trunc(vector) if function == "as.integer" else vector

    def structure(self, arguments: list[tuple[str | None, Any]], order: str, at: int) -> Any:
        """Labels are dropped. R leaves the values unnamed, where WinBUGS writes `.Data`."""
        named = dict(arguments[::-1])
        values, lengths = named.get(".Data", named.get(None)), named.get(".Dim", named.get("dim"))
        if lengths is None:
            if isinstance(values, list) and isinstance(names := named.get(".Names"), list):
                return dict(zip(map(str, names), values, strict=False))
            return values
        if not isinstance(values, np.ndarray) or not isinstance(lengths, np.ndarray):
            self.fail("a structure needs numbers for its values and its dimensions", at)
        lengths = lengths.ravel().tolist()
        whole = all(n >= 0 and n.is_integer() for n in lengths) and len(lengths) <= 32
        if not whole or math.prod(lengths) != values.size:
            shape = " × ".join(f"{n:g}" for n in lengths[:32])
            self.fail(f"{values.size} values can't fill an array of {shape}", at)
        layout: Any = order if ".Data" in named else "F"
        return values.reshape([int(n) for n in lengths], order=layout)

    def rectangle(self) -> None:
        at = end = self.start
        columns: dict[str, dict[tuple[int, ...], int]] = {}
        width = 0
        while column := _COLUMN.match(self.text, _SPACE.match(self.text, end).end()):  # type: ignore[union-attr]
            own = columns.setdefault(column[1], {})
            index = tuple(int(i[:12]) - 1 for i in re.findall(r"\d+", column[2]))
            if index in own or -1 in index or len(index) != len(next(iter(own), index)):
                self.fail(
                    f"the column {column[0].strip()} is repeated, or badly indexed", column.start()
                )
            own[index], width, end = width, width + 1, column.end()
        last = re.compile(r"^[ \t]*+END\b", re.M).search(self.text, end)
        stop = last.start() if last else len(self.text)
        table = self.table(end, stop, width)
        for name, own in columns.items():
            shape = (len(table), *[max(axis) + 1 for axis in zip(*own, strict=True)])
            self.spend(math.prod(shape) - len(table) * len(own), at)
            array = np.full(shape, np.nan)
            for index, position in own.items():
                np.moveaxis(array, 0, -1)[index] = table[:, position]
            self.keep(name, array, at)
        self.end = last.end() if last else stop
        self.advance()

    def table(self, start: int, stop: int, width: int) -> np.ndarray:
        """WinBUGS lets a row run over several lines, but no line holds parts of two rows."""
        values: list[float] = []
        at = row_start = start
        for line in self.text[start:stop].split("\n"):
            if not len(values) % width:
                row_start = at
            fields, room = line.partition("#")[0].split(), width - len(values) % width
            for text in fields:
                if text not in _WORDS and not _IS_NUMBER.fullmatch(text):
                    self.fail(f"expected a number or NA, found {text[:40]!r}", at + line.find(text))
                values.append(_WORDS[text] if text in _WORDS else float(text))
            if len(fields) > room:
                break
            at += len(line) + 1
        else:
            if not len(values) % width:
                return np.array(values).reshape(-1, width)
        self.fail(f"this row doesn't have {width} values, one for each column", row_start)


def read_bugs_data(path: str | os.PathLike[str], may_be_empty: bool = False) -> dict[str, Any]:
    """The arrays in an R dump, a WinBUGS list or a rectangular file, with NaN for NA."""
    reader = _Reader(Source.read(path, MOST_BYTES))
    if not (reader.token or may_be_empty):
        reader.fail("the file holds no data")
    return reader.read()
