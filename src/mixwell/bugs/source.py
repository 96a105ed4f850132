"""Text from a user's file, and errors that point into it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mixwell.errors import ModelError

MOST_NESTING = 100
# Of one array, and of the iterations of one statement.
MOST_CELLS = 50_000_000


class BugsError(ModelError):
    """An error whose message gives the file, line and column."""


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    text: str

    @classmethod
    def read(cls, path: str | os.PathLike[str], most_bytes: int) -> "Source":
        with Path(path).open("rb") as file:
            contents = file.read(most_bytes + 1)
        if len(contents) > most_bytes:
            raise ModelError(f"{path} is larger than the limit of {most_bytes // 10**6} MB")
        if b"\0" in contents:
            raise ModelError(f"{path} is not plain text in UTF-8: save it as that")
        # Only comments hold anything but ASCII, so their encoding doesn't matter.
        text = contents.decode("utf-8-sig", errors="replace")
        return cls(str(path), text.replace("\r\n", "\n").replace("\r", "\n"))


@dataclass(frozen=True, eq=False)
class Place:
    source: Source
    offset: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.offset) + 1

    def error(self, message: str) -> BugsError:
        text = self.source.text
        start = text.rfind("\n", 0, self.offset) + 1
        before = text[max(start, self.offset - 70) : self.offset].replace("\t", " ").lstrip()
        after = text[self.offset : self.offset + 70].partition("\n")[0]
        return BugsError(
            f"{self.source.name}, line {self.line}, column {self.offset - start + 1}: {message}\n"
            f"    {before}{after}\n    {' ' * len(before)}^"
        )

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Point the input errors raised inside at this place, unless they have a nearer one."""
        try:
            yield
        except BugsError:
            raise
        except (ModelError, TypeError) as error:
            raise self.error(str(error)) from error
