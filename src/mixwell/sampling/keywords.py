"""A misspelt keyword is an error that suggests the nearest name."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from mixwell.errors import refuse_keywords

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def checks_keywords(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For a public function whose signature lists all that it takes."""
    known = list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def checked(*args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        refuse_keywords(function.__name__, keywords, known)
        return function(*args, **keywords)

    return checked
