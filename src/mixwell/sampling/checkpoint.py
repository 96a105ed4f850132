"""A directory from which a run goes on after it has been killed.

Each chain's rows and statistics are appended to files of their own. The file `state` holds the
chains' snapshots, and the length and checksum of what had been appended when they were taken. It
is replaced atomically once that is on the disk, so whatever lies beyond those lengths is a
remnant, and is written over.
"""

import fcntl
import hashlib
import io
import json
import math
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from mixwell.errors import SamplingError
from mixwell.native import source_digest
from mixwell.results.storage import PARTIAL, replacing
from mixwell.sampling.chain import Chain
from mixwell.sampling.fingerprint import fingerprint
from mixwell.sampling.job import Job
from mixwell.sampling.ondisk import BLOCK_BYTES, DiskRows, OpenFile
from mixwell.sampling.store import Store

HEADING = b"mixwell checkpoint 1\n"
SAVE_SECONDS = 1.0
# A trace up to this size is returned in memory. A larger one is read from the files when used.
LOADED_BYTES = 2**27
_UNSYNCED_BYTES = 2**23


class CheckpointError(SamplingError):
    """A checkpoint can't serve this run."""


@dataclass(frozen=True)
class _Mark:
    """A point from which one chain can go on."""

    snapshot: dict[str, np.ndarray]
    drawn: int
    checksums: tuple[int, ...]


def _encode(header: dict[str, Any], marks: Sequence[_Mark]) -> bytes:
    """The heading, a digest of the rest, a line of JSON, and the arrays that it lists."""
    chains = [
        {
            "drawn": mark.drawn,
            "checksums": mark.checksums,
            "arrays": [(name, x.dtype.str, x.shape) for name, x in mark.snapshot.items()],
        }
        for mark in marks
    ]
    line = json.dumps(header | {"chains": chains}).encode()
    body = b"".join([line, b"\n", *[x.tobytes() for mark in marks for x in mark.snapshot.values()]])
    return HEADING + hashlib.sha256(body).digest() + body


def _decode(contents: bytes) -> tuple[dict[str, Any], list[_Mark]]:
    stream = io.BytesIO(contents)
    heading, digest = stream.readline(), stream.read(32)
    if heading != HEADING or digest != hashlib.sha256(contents[stream.tell() :]).digest():
        raise ValueError("its file 'state' fails its checksum")
    header = json.loads(stream.readline())

    def array(dtype: np.dtype, shape: list[int]) -> np.ndarray:
        return np.frombuffer(stream.read(dtype.itemsize * math.prod(shape)), dtype).reshape(shape)

    marks = [
        _Mark(
            {name: array(np.dtype(dtype), shape) for name, dtype, shape in chain["arrays"]},
            chain["drawn"],
            tuple(chain["checksums"]),
        )
        for chain in header.pop("chains")
    ]
    return header, marks


def _append(file: OpenFile, data: memoryview) -> None:
    """A chain waits for the disk every few megabytes, so that a save, or Ctrl-C, never waits long."""
    before = file.seek(0, os.SEEK_END)
    while data:
        data = data[file.write(data) :]
    if file.tell() // _UNSYNCED_BYTES > before // _UNSYNCED_BYTES:
        os.fsync(file.fileno())


def _settings(job: Job) -> dict[str, Any]:
    """What must agree for a run to go on, under the words for it."""
    return {
        "version of mixwell": f"{version('mixwell')}+{source_digest()}",
        "`chains`": job.chains,
        "`tune`": job.tune,
        "`thin`": job.thin,
        "`var_names`": job.var_names and sorted(job.var_names),
        "`disable`": sorted(job.joint.disabled),
        "`random_seed`": np.asarray(job.entropy).tolist(),
        "model or data": fingerprint(job.joint),
        # A proposal may keep count of its calls, and still be the same proposal.
        "`step` or `target_accept`": fingerprint([job.steps, job.default], (float, np.ndarray)),
        "`device` or kind of sampler": type(job).__name__,
        "`initvals`": fingerprint(job.initvals),
    }


# A forked child would share a lock, and hold it after its parent had been killed.
_locked: set[int] = set()


def _drop_locks() -> None:
    while _locked:
        os.close(_locked.pop())


os.register_at_fork(after_in_child=_drop_locks)


class Checkpoint(Store):
    """Within `with`, it holds the directory's lock. Nothing is written until all has been checked.

    `job` is the given job, with the checkpoint's seed if the user gave none.
    """

    def __init__(self, path: str | os.PathLike[str], job: Job, seeded: bool) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise TypeError(f"`checkpoint` must be a path, got {path!r}")
        self.path, self.job, self._seeded = Path(path).expanduser().absolute(), job, seeded
        self._marks: list[_Mark] = []
        self._saved: list[_Mark] = []
        self._interval, self._asked = SAVE_SECONDS, False

    def _refuse(self, reason: str) -> NoReturn:
        raise CheckpointError(
            f"the checkpoint {str(self.path)!r} {reason}. It has been left as it was: "
            "to start a new run, give another path"
        ) from None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                error.errno,
                f"can't write the checkpoint {str(self.path)!r}: {error.strerror}. What it had "
                "saved is intact: once the disk has space and is writable, the same call resumes",
            ) from None

    def __enter__(self) -> Self:
        if self.path.exists() and not self.path.is_dir():
            self._refuse("is a file, and a checkpoint is a directory")
        with self._writing():
            self.path.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self.path, os.O_RDONLY)
        _locked.add(self._lock)
        try:
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._refuse("is in use by another run")
            self._read_state()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        _locked.discard(self._lock)
        os.close(self._lock)

    def _read_state(self) -> None:
        self._settings = _settings(self.job)
        if not (self.path / "state").exists():
            if any(not file.name.endswith(PARTIAL) for file in self.path.iterdir()):
                self._refuse("holds other files, or is damaged: it has no file 'state'")
            return
        try:
            header, self._saved = _decode((self.path / "state").read_bytes())
        except ValueError as error:
            self._refuse(f"is damaged: {error}")
        if not self._seeded:
            entropy = self._settings["`random_seed`"] = header["settings"]["`random_seed`"]
            self.job = replace(self.job, entropy=entropy)
        for name, now in self._settings.items():
            if (then := header["settings"].get(name)) != now:
                values = "" if isinstance(now, str) else f" ({then}, not {now})"
                self._refuse(f"was made with a different {name}{values}")

    def _paths(self, number: int) -> list[Path]:
        return [self.path / f"{kind}-{number}.f8" for kind in ("draws", "statistics")]

    def _verify(self, path: Path, size: int, checksum: int) -> None:
        if size and (not path.is_file() or path.stat().st_size < size):
            self._refuse(f"is damaged: its file {path.name!r} is missing or cut short")
        found = 0
        for at in range(0, size, BLOCK_BYTES):
            block = np.fromfile(path, np.uint8, min(BLOCK_BYTES, size - at), offset=at)
            found = zlib.crc32(block.data, found)
        if found != checksum:
            self._refuse(f"is damaged: its file {path.name!r} fails its checksum")

    def attach(self, chains: Sequence[Chain]) -> None:
        """Put the chains where the checkpoint has them, or else save where they start."""
        super().attach(chains)
        for number, mark in enumerate(self._saved):
            for kind, path in enumerate(self._paths(number)):
                self._verify(path, 8 * mark.drawn * self.widths[kind], mark.checksums[kind])
            chains[number].restore(mark.snapshot)
        self._marks = list(self._saved) or [_Mark(c.snapshot(), 0, (0, 0)) for c in chains]
        self._written = [(mark.drawn, mark.checksums) for mark in self._marks]
        self._due = [False] * len(chains)
        self._files: list[list[OpenFile]] = []
        self._commit()
        with self._writing():
            for remnant in self.path.glob(f".state.*{PARTIAL}"):
                remnant.unlink()
            for number, mark in enumerate(self._marks):
                self._files.append([OpenFile(path, "a+") for path in self._paths(number)])
                for file, width in zip(self._files[number], self.widths, strict=True):
                    file.truncate(8 * mark.drawn * width)

    def reserve(self, draws: int) -> None:
        """The files grow as they are written."""

    @contextmanager
    def slice_of(self, number: int) -> Iterator[list[np.ndarray]]:
        chain = self.chains[number]
        first, checksums = self._written[number]
        room = min(max(chain.schedule.draws - first, 0), BLOCK_BYTES // (16 * sum(self.widths)) + 1)
        buffers = [np.empty((room, width)) for width in self.widths]
        # Should the slice fail, the chain is no longer at a point that it can go on from.
        self._written[number] = -1, ()
        yield buffers
        if chain.abort[0]:
            return
        parts = [
            buffer[: chain.drawn - first].reshape(-1).view(np.uint8).data for buffer in buffers
        ]
        with self._writing():
            for file, part in zip(self._files[number], parts, strict=True):
                _append(file, part)
        self._written[number] = chain.drawn, tuple(map(zlib.crc32, parts, checksums))
        if self._due[number] or chain.finished:
            self._mark(number)

    def _mark(self, number: int) -> None:
        """Only between a chain's slices."""
        self._due[number] = False
        self._marks[number] = _Mark(self.chains[number].snapshot(), *self._written[number])

    def save(self, when_due: bool = False) -> None:
        """While chains run, ask each for a snapshot, and write those that have come in."""
        if when_due:
            waited = time.perf_counter() - self._committed
            if waited < self._interval:
                return
            if not self._asked:
                self._asked, self._due = True, [not chain.finished for chain in self.chains]
            if any(self._due) and waited < 2 * self._interval:
                return
        else:
            for number, (drawn, _) in enumerate(self._written):
                if drawn >= 0:
                    self._mark(number)
        self._commit()

    def _commit(self) -> None:
        began, marks = time.thread_time(), list(self._marks)
        if not self._saved or any(a is not b for a, b in zip(marks, self._saved, strict=True)):
            with self._writing():
                for files, mark, saved in zip(self._files, marks, self._saved, strict=False):
                    for file in files if mark.drawn > saved.drawn else ():
                        os.fsync(file.fileno())
                with replacing(self.path / "state") as partial:
                    partial.write_bytes(_encode({"settings": self._settings}, marks))
            self._saved = marks
        # A very large state is saved less often, so that saving stays a small part of the work.
        self._interval = max(SAVE_SECONDS, 30 * (time.thread_time() - began))
        self._committed, self._asked = time.perf_counter(), False

    def counts(self) -> list[int]:
        return [mark.drawn for mark in self._marks]

    def draws(self, kept: Sequence[int], length: int) -> list[Any]:
        arrays = [
            DiskRows([self._files[number][kind] for number in kept], length, width)
            for kind, width in enumerate(self.widths)
        ]
        fits = 8 * len(kept) * length * sum(self.widths) <= LOADED_BYTES
        return [rows.read() if fits else rows for rows in arrays]
