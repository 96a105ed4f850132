"""Files that keep what was compiled from one process to the next."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path


def _folders() -> list[Path]:
    """Where a file is looked for. It is written to the first that takes it."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "mixwell")]
    beside = Path(__file__).parent / "__pycache__"
    own = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "mixwell")
    # A user with no home has no such folder.
    return [beside, own] if own.is_absolute() else [beside]


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


@cache
def say_once(message: str) -> None:
    print(message, file=sys.stderr)


def file_name(title: str, inputs: Iterable[str]) -> str:
    """For what this version of Python makes of these inputs, and of nothing else."""
    return f"{title}-{_digest(repr([sys.version, *inputs]).encode())[:32]}"


def kept(name: str, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, or returned for this name in an earlier process.

    Processes may write one file at once, or be killed. What they leave in part fails its checksum.
    """
    for folder in _folders():
        with suppress(OSError):
            checksum, _, contents = (folder / name).read_bytes().partition(b"\n")
            if checksum == _digest(contents).encode():
                return contents
    contents = make()
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(f"{_digest(contents)}\n".encode() + contents)
            return contents
    say_once(
        "mixwell has nowhere to keep compiled samplers: set NUMBA_CACHE_DIR to a "
        "writable directory, or each process will compile them again."
    )
    return contents
