"""A directory from which a run goes on after it has been killed.

Each chain's rows and statistics are appended to files of their own. The file `state` holds the
chains' snapshots, and the length and checksum of what had been appended when they were taken. It
is replaced atomically once that is on the disk, so whatever lies beyond those lengths is a
remnant, and is written over.
"""

import fcntl
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from mixwell.graph import evaluate
from mixwell.model import Model
from mixwell.results.storage import PARTIAL, storable_labels
from mixwell.sampling import checkpoint_files as files
from mixwell.sampling.chain import Chain, point_at
from mixwell.sampling.checkpoint_files import CheckpointError, Mark
from mixwell.sampling.collect import Places, places_of_draws, places_of_statistics, provenance
from mixwell.sampling.fingerprint import fingerprint, release
from mixwell.sampling.job import Job
from mixwell.sampling.ondisk import BLOCK_BYTES, OpenFile
from mixwell.sampling.store import Store

SAVE_SECONDS = 1.0
_UNSYNCED_BYTES = 2**23


def _append(file: OpenFile, data: memoryview) -> None:
    """A chain waits for the disk every few megabytes, so that a save, or Ctrl-C, never waits long."""
    before = file.seek(0, os.SEEK_END)
    while data:
        data = data[file.write(data) :]
    if file.tell() // _UNSYNCED_BYTES > before // _UNSYNCED_BYTES:
        os.fsync(file.fileno())


def _settings(job: Job) -> dict[str, Any]:
    """What must agree for a run to go on, under the words for it."""
    densities = [(f.elementwise(), f.conditions()) for f in job.joint.all_factors()]
    return {
        "version of mixwell": release(),
        "`chains`": job.chains,
        "`tune`": job.tune,
        "`thin`": job.thin,
        "`var_names`": job.var_names and sorted(job.var_names),
        "`disable`": sorted(job.joint.disabled),
        "`random_seed`": np.asarray(job.entropy).tolist(),
        "model or data": fingerprint([job.joint, densities]),
        # A proposal may keep count of its calls, and still be the same proposal.
        "`step` or `target_accept`": fingerprint([job.steps, job.default], (float, np.ndarray)),
        "`device`": type(job).__name__,
        "`initvals`": fingerprint(job.initvals),
    }


def _behaviour(job: Job) -> np.ndarray:
    """What a model with Python functions gives at two points: they may read anything at all."""
    if not job.has_black_box():
        return np.empty(0)
    joint = replace(job.joint, disabled=job.joint.disabled | {"marginalisation"})
    nodes = [*[factor.total() for factor in joint.all_factors()], *joint.outputs.values()]
    chains = Job(joint, [], job.default, [], 2, 0, 1, job.initvals, job.entropy).start(1)
    points = [point_at(chain.plan, chain.values) for chain in chains]
    return np.array([[x.sum() for x in evaluate(nodes, point)] for point in points], float)


def _listed(places: Places) -> dict[str, Any]:
    return {name: (at, shape, np.dtype(kind).name) for name, (at, shape, kind) in places.items()}


# A forked child would share a lock, and hold it after its parent had been killed.
_locked: set[int] = set()


def _drop_locks() -> None:
    while _locked:
        os.close(_locked.pop())


os.register_at_fork(after_in_child=_drop_locks)


class Checkpoint(Store):
    """Within `with`, it holds the directory's lock. Nothing is written until all has been checked.

    `job` is the given job with its pilot, and with the checkpoint's seed unless it was `seeded`.
    """

    def __init__(self, path: str | os.PathLike[str], job: Job, model: Model, seeded: bool) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise TypeError(f"`checkpoint` must be a path, got {path!r}")
        self.path, self.job = Path(path).expanduser().absolute(), job
        self._model, self._seeded = model, seeded
        self._saved: list[Mark] = []
        self._interval, self._asked = SAVE_SECONDS, False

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
            raise CheckpointError(self.path, "is a file, and a checkpoint is a directory")
        with self._writing():
            self.path.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self.path, os.O_RDONLY)
        _locked.add(self._lock)
        try:
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CheckpointError(self.path, "is in use by another run") from None
            self._settings = _settings(self.job)
            names = {file.name for file in self.path.iterdir() if not file.name.endswith(PARTIAL)}
            self._pilot = self._resume(names) if names else self.job.pilot()
            self.job = self.job.with_pilot(self._pilot)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        _locked.discard(self._lock)
        os.close(self._lock)

    def _resume(self, names: set[str]) -> files.Arrays:
        """Check the directory, which has files of these names. Returns the pilot."""
        header, (_, pilot) = files.read_sealed(self.path / "header")
        if not self._seeded:
            entropy = self._settings["`random_seed`"] = header["settings"].get("`random_seed`")
            self.job = replace(self.job, entropy=entropy)
        for name, now in self._settings.items():
            if (then := header["settings"].get(name)) != now:
                shown = name == "version of mixwell" or not isinstance(now, str)
                raise self._mismatch(f"{name} ({then}, not {now})" if shown else name)
        if not np.allclose(header["behaviour"], _behaviour(self.job), 1e-9, 0, equal_nan=True):
            raise self._mismatch("model or data (a Python function in it gives other values)")
        # The header is written first.
        if names != {"header"}:
            self._saved = files.read_marks(self.path, header["widths"])
        return pilot

    def _mismatch(self, what: str) -> CheckpointError:
        return CheckpointError(
            self.path, f"was made with a different {what}, so only pm.load can open it"
        )

    def _write_header(self) -> None:
        plan, model = self.chains[0].plan, self._model
        dims = {name: model.dims[name] for name in plan.outputs if name in model.dims}
        used = {dim for names in dims.values() for dim in names}
        coords = {dim: storable_labels(x) for dim, x in model.coords.items() if dim in used}
        fields = {
            "widths": self.widths,
            "draws": _listed(places_of_draws(plan.outputs)),
            "statistics": _listed(places_of_statistics(plan)),
            "dims": dims,
            "attrs": provenance(model),
            "settings": self._settings,
            "behaviour": _behaviour(self.job).tolist(),
        }
        files.write_sealed(self.path / "header", fields, [coords, self._pilot])

    def attach(self, chains: Sequence[Chain]) -> None:
        """Put the chains where the checkpoint has them, or else save where they start."""
        super().attach(chains)
        for chain, mark in zip(chains, self._saved, strict=False):
            chain.restore(mark.snapshot)
        self._marks = list(self._saved) or [Mark(c.snapshot(), 0, (0, 0)) for c in chains]
        self._written = [(mark.drawn, mark.checksums) for mark in self._marks]
        self._due = [False] * len(chains)
        self._files: list[list[OpenFile]] = []
        if not self._saved:
            with self._writing():
                self._write_header()
        self._commit()
        with self._writing():
            for name in ("header", "state"):
                for remnant in self.path.glob(f".{name}.*{PARTIAL}"):
                    remnant.unlink()
            for number, mark in enumerate(self._marks):
                pair = [OpenFile(path, "a+") for path in files.row_paths(self.path, number)]
                self._files.append(pair)
                for file, width in zip(pair, self.widths, strict=True):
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
        self._marks[number] = Mark(self.chains[number].snapshot(), *self._written[number])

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
                for pair, mark, saved in zip(self._files, marks, self._saved, strict=False):
                    for file in pair if mark.drawn > saved.drawn else ():
                        os.fsync(file.fileno())
                files.write_marks(self.path, marks)
            self._saved = marks
        # A very large state is saved less often, so that saving stays a small part of the work.
        self._interval = max(SAVE_SECONDS, 30 * (time.thread_time() - began))
        self._committed, self._asked = time.perf_counter(), False

    def counts(self) -> list[int]:
        return [mark.drawn for mark in self._marks]

    def draws(self, kept: Sequence[int], length: int) -> list[Any]:
        return files.rows_in([self._files[number] for number in kept], length, self.widths)

    def place_for_sequel(self) -> Path:
        return self.path / f"{files.SEQUEL}{sum(self.counts())}"
