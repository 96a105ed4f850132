"""What the commands share: their options, and how they fail."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from mixwell.api.bugs import dic
from mixwell.results.trace import draws_group

AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
Csv = Annotated[Path | None, typer.Option(help="A CSV file for the summary.", dir_okay=False)]
HdiProb = Annotated[float, typer.Option(help="The interval's probability.", min=0.01, max=0.9999)]
Monitor = Annotated[
    list[str] | None,
    typer.Option(help="The variables wanted, as in a,b. By default, all.", metavar="NAMES"),
]


def names_in(lists: list[str] | None) -> list[str] | None:
    names = [name.strip() for text in lists or () for name in text.split(",") if name.strip()]
    return names or None


def check_destinations(outputs: Sequence[tuple[str, Path | None]], inputs: Sequence[Path]) -> None:
    """Each option's file, before the work, which may take hours."""
    taken: dict[Path, str] = {}
    for option, path in outputs:
        if path is None:
            continue
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise ValueError(f"{option}: there is no directory {path.parent} to write in")
        if path.exists() and any(path.samefile(other) for other in inputs):
            raise ValueError(f"{option} would overwrite the input {path}")
        if (other := taken.setdefault(path.resolve(), option)) != option:
            raise ValueError(f"{other} and {option} would both write {path}")


def dic_line(trace: Any) -> str | None:
    """For a BUGS model whose deviance was recorded."""
    draws = draws_group(trace)
    if draws.attrs.get("language") != "BUGS" or "deviance" not in draws:
        return None
    return "Mean deviance {:.2f}, penalty (half its variance) {:.2f}, DIC {:.2f}".format(
        *dic(trace)
    )


@contextmanager
def plain_messages() -> Iterator[None]:
    """Warnings, and errors in the user's input, go to stderr as sentences with no traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: typer.echo(f"Warning: {message}", err=True)
        try:
            yield
        except BrokenPipeError:
            # Typer ends quietly, as `| head` expects.
            raise
        except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
            typer.echo(f"Error: {str(error) or type(error).__name__}", err=True)
            raise typer.Exit(1) from None
