"""Named values, and how a model's names find them."""

import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mixwell.errors import ModelError, suggestion


def folded(name: str) -> str:
    """The same for `Body mass`, `body_mass` and `body.mass`."""
    plain = unicodedata.normalize("NFKC", name).casefold().removesuffix("[]")
    return " ".join(plain.replace("_", " ").replace(".", " ").replace("-", " ").split())


@dataclass(frozen=True, eq=False)
class Entry:
    """A value that is read when it is wanted, so that a fault in an unused column does no harm."""

    name: str
    origin: str
    # Its argument says whether text is to be refused.
    read: Callable[[bool], Any]
    # For a table's column.
    rows: int | None = None
    # Whether the name is written as code, and so answers to no other spelling.
    exact: bool = False
    # Whether it is named by a row that is probably not the header.
    spare: bool = False

    @classmethod
    def of(cls, name: str, origin: str, value: Any, **about: Any) -> "Entry":
        return cls(name, origin, lambda _: value, **about)

    def resembles(self, name: str) -> bool:
        return not self.exact and folded(self.name) == folded(name)


def best_match(name: str, entries: Sequence[Entry]) -> Entry | None:
    """The entry of that name, or else the one that differs only in case and punctuation."""
    for spare in (False, True):
        among = [entry for entry in entries if entry.spare == spare]
        found = [e for e in among if e.name == name] or [e for e in among if e.resembles(name)]
        if len(found) > 1:
            places = " and ".join(f"as {e.name!r} in {e.origin}" for e in found[:2])
            raise ModelError(f"the data gives {name} twice: {places}")
        if found:
            return found[0]
    return None


class NamedData(dict[str, Any]):
    """The data of a Python model. A name that is missing or unreadable raises its cause."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        # For each name in the files, the model's name that has been given its value.
        self._asked_as: dict[str, str] = {}
        by_name: dict[str, list[Entry]] = {}
        for entry in entries:
            if not entry.spare:
                by_name.setdefault(entry.name, []).append(entry)
        for name, (entry, *others) in by_name.items():
            with suppress(ModelError):
                self.update({} if others else {name: entry.read(False)})

    def __getitem__(self, name: str) -> Any:
        entry = None if super().__contains__(name) else best_match(str(name), self._entries)
        own = entry.name if entry else name
        if (other := self._asked_as.setdefault(own, name)) != name:
            raise ModelError(
                f"the model wants both {other!r} and {name!r}, but the data has only {own!r}"
            )
        return entry.read(False) if entry else super().__getitem__(name)

    def __missing__(self, name: str) -> Any:
        names = [entry.name for entry in self._entries if not entry.spare]
        hint = suggestion(str(name), names) if names else "Give a file with --data."
        raise ModelError(f"the data has no {name!r}. {hint}")

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or best_match(str(name), self._entries) is not None

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default
