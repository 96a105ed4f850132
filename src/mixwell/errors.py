"""The errors and warnings that users see, and helpers that word them."""

import difflib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np


class ModelError(ValueError):
    """The model, or its data, can't mean what it says."""


class IndexRangeError(ModelError, IndexError):
    """An index points outside its array."""


class SamplingError(ValueError):
    """The sampler can't start or go on."""


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else a few of them."""
    known = list(known)
    if nearest := difflib.get_close_matches(name, known, n=1):
        return f"Did you mean {nearest[0]!r}?"
    listed = ", ".join(map(repr, known[:20])) + (", ..." if len(known) > 20 else "")
    return f"Known names: {listed or 'none'}."


def refuse_keywords(where: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Raise for the first of the `given` keywords that is not `known`."""
    known = list(known)
    for name in given:
        if name not in known:
            raise TypeError(f"{where} got an unknown keyword {name!r}. {suggestion(name, known)}")


def suggests_keywords[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a function answer an unknown keyword with the nearest of its own."""

    @functools.wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        if keywords:
            refuse_keywords(function.__name__, keywords, inspect.signature(function).parameters)
        return function(*args, **keywords)

    return cast(Function, checked)


def first_position(mask: np.ndarray) -> tuple[int, ...]:
    """The index of the first true element."""
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))


def number_text(x: Any) -> str:
    """With every digit that it takes to tell the number from its neighbours, and no more."""
    return repr(float(x)).removesuffix(".0")


def at_position(position: tuple[int, ...]) -> str:
    """Words for where an element is; nothing for a scalar."""
    if not position:
        return ""
    return f" at position {position[0] if len(position) == 1 else position}"


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Put a variable's name in front of the input errors raised inside."""
    try:
        yield
    except (ModelError, TypeError) as error:
        error.args = (f"{name!r}: {error}",)
        raise
