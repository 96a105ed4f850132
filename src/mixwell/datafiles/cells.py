"""The cells of a column as numbers, however they are spelled."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from mixwell.errors import ModelError

# A workbook's numbers are floats already. Text has no space around it.
Cell = str | float

MISSING = {"", "na", "n/a", "nan", "#n/a", "<na>", "null", "."}
_WORDS = dict.fromkeys(MISSING, math.nan) | {
    "true": 1.0,
    "false": 0.0,
    **{sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")},
}
_OTHER = {".": ",", ",": "."}
_SPACES = " \u00a0\u202f\u2009'’"
# By the decimal mark.
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?:(?:\d++|[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})++)(?:[{mark}]\d*+)?|[{mark}]\d++)"
        r"(?:[eE][-+]?\d++)?"
    )
    for mark, other in _OTHER.items()
}
_EITHER = re.compile("|".join(number.pattern for number in _NUMBER.values()))
_PLAIN = {
    mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(other + _SPACES))
    for mark, other in _OTHER.items()
}


def _readings(text: str) -> dict[str, float]:
    """Its value under each decimal mark that makes it a number."""
    if (word := _WORDS.get(text.lower())) is not None:
        return dict.fromkeys(_OTHER, word)
    return {m: float(text.translate(_PLAIN[m])) for m in _OTHER if _NUMBER[m].fullmatch(text)}


def is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.lower() in MISSING


def is_text(cell: Cell) -> bool:
    return isinstance(cell, str) and not (_EITHER.fullmatch(cell) or cell.lower() in _WORDS)


def is_number(cell: Cell) -> bool:
    return not is_missing(cell) and not is_text(cell)


def marks_shown(cells: Iterable[Cell]) -> set[str]:
    """The decimal marks of those numbers that can be read in only one way."""
    readings = (_readings(cell) for cell in set(cells) if isinstance(cell, str))
    return {mark for found in readings if len(found) == 1 for mark in found}


def whole_if_possible(values: np.ndarray) -> np.ndarray:
    """So that a column can serve as an index."""
    whole = (np.abs(values) < 2**31).all() and (values == np.trunc(values)).all()
    return values.astype(np.int64) if whole else values


def _plain_numbers(cells: Sequence[Cell], mark: str) -> np.ndarray | None:
    """Most columns are digits and the expected mark alone, and are converted in one step."""
    text = "\n".join(map(str, cells))
    if not re.fullmatch(rf"(?:[-+0-9eE\n{mark}]++|^(?:NA|NaN|nan)$)*+", text, re.M):
        return None
    lines = text.replace("NA", "nan").replace(",", ".").split("\n")
    with suppress(ValueError):
        values = np.array([line or "nan" for line in lines], float)
        return values if len(values) == len(cells) else None
    return None


def _as_text(cells: Sequence[Cell], place: Callable[[int], str]) -> np.ndarray:
    texts = [cell if isinstance(cell, str) else f"{cell:.15g}" for cell in cells]
    for row, text in enumerate(texts):
        if "\ufffd" in text:
            raise ModelError(f"{place(row)}: {text[:40]!r} is not in UTF-8. Save the file as that")
    return np.array([None if text in ("", "NA") else text for text in texts], object)


def column_of(
    cells: Sequence[Cell],
    place: Callable[[int], str],
    usual_mark: str,
    marks_around: Callable[[], set[str]],
    numbers_only: bool,
) -> np.ndarray:
    """Numbers with NaN for a missing one; or, if most cells are text, strings and None.

    `1,234` and `1.234` are read as the column's other numbers show. Failing that, their mark is
    decimal if the rest of the table shows so, or shows nothing and it is the format's usual one.
    """
    if (plain := _plain_numbers(cells, usual_mark)) is not None:
        return whole_if_possible(plain)
    readings = {cell: _readings(cell) for cell in dict.fromkeys(cells) if isinstance(cell, str)}

    def refusal(cell: str, why: str) -> ModelError:
        return ModelError(f"{place(cells.index(cell))}: {cell[:40]!r} {why}")

    if words := [cell for cell, found in readings.items() if not found]:
        count = sum(not readings.get(cell, True) for cell in cells if isinstance(cell, str))
        if not numbers_only and 2 * count > sum(not is_missing(cell) for cell in cells):
            return _as_text(cells, place)
        raise refusal(words[0], "is not a number. Write a plain number, or NA for a missing one")
    shown = {mark: cell for cell, found in readings.items() if len(found) == 1 for mark in found}
    if len(shown) > 1:
        raise refusal(shown[","], f"and {shown['.']!r} have different decimal marks. Use one")
    mark = next(iter(shown), usual_mark)
    doubtful = [] if shown else [c for c, x in readings.items() if abs(x["."] - x[","]) > 0]
    around = (marks_around() or {usual_mark}) if doubtful else set()
    for cell in doubtful:
        mark = "," if "," in cell else "."
        if around != {mark}:
            as_decimal, grouped = readings[cell][mark], readings[cell][_OTHER[mark]]
            raise refusal(
                cell,
                f"could be {as_decimal:g} or {grouped:g}. "
                f"Write {cell}0 for the first, or {grouped:g} for the second",
            )
    values = [readings[cell][mark] if isinstance(cell, str) else cell for cell in cells]
    return whole_if_possible(np.array(values, float))
