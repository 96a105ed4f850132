"""The files of a checkpoint, as docs/long-runs.md specifies them, and the trace that they hold.

Every later release has to read them. So nothing here depends on a model or on a kernel's state.
"""

import hashlib
import io
import json
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mixwell.errors import SamplingError
from mixwell.results.storage import replacing
from mixwell.results.trace import Trace
from mixwell.sampling.collect import arrays_in, sampled_groups
from mixwell.sampling.ondisk import BLOCK_BYTES, DiskRows, OpenFile

FORMAT = 1
_HEADING = b"mixwell checkpoint "
# A trace up to this size is returned in memory. A larger one is read from the files when used.
LOADED_BYTES = 2**27
# The directories of runs that have taken over from stranded chains are this and a number.
SEQUEL = "tempering-"
Arrays = Mapping[str, np.ndarray]


class CheckpointError(SamplingError):
    """A checkpoint can't be read, or can't serve this run."""

    def __init__(self, directory: Path, reason: str) -> None:
        super().__init__(directory, reason)

    def __str__(self) -> str:
        directory, reason = self.args
        return (
            f"the checkpoint {str(directory)!r} {reason}. It has been left as it was: "
            "to start a new run, give another path"
        )


@dataclass(frozen=True)
class Mark:
    """A point from which one chain can go on, and the checksums of its two files up to there."""

    snapshot: Arrays
    drawn: int
    checksums: tuple[int, ...]


def write_sealed(path: Path, fields: Mapping[str, Any], sets: Sequence[Arrays]) -> None:
    """The heading, a digest of the rest, a line of JSON, and the arrays that it lists."""
    listed = [[(name, x.dtype.str, x.shape) for name, x in arrays.items()] for arrays in sets]
    line = json.dumps({**fields, "arrays": listed}).encode()
    body = b"".join([line, b"\n", *[x.tobytes() for arrays in sets for x in arrays.values()]])
    with replacing(path) as partial:
        partial.write_bytes(b"%b%d\n%b%b" % (_HEADING, FORMAT, hashlib.sha256(body).digest(), body))


def read_sealed(path: Path) -> tuple[dict[str, Any], list[Arrays]]:
    if not path.is_file():
        raise CheckpointError(
            path.parent, f"holds other files, or is damaged: it has no file {path.name!r}"
        )
    stream = io.BytesIO(contents := path.read_bytes())
    version, digest = stream.readline().removeprefix(_HEADING).strip(), stream.read(32)
    if contents.startswith(_HEADING) and version.isdigit() and int(version) > FORMAT:
        raise CheckpointError(
            path.parent,
            f"has format version {int(version)}, and this mixwell reads up to {FORMAT}: upgrade it",
        )
    if not version.isdigit() or digest != hashlib.sha256(contents[stream.tell() :]).digest():
        raise CheckpointError(path.parent, f"is damaged: its file {path.name!r} fails its checksum")

    def array(dtype: np.dtype, shape: list[int]) -> np.ndarray:
        return np.frombuffer(stream.read(dtype.itemsize * math.prod(shape)), dtype).reshape(shape)

    fields = json.loads(stream.readline())
    return fields, [
        {name: array(np.dtype(dtype), shape) for name, dtype, shape in listed}
        for listed in fields.pop("arrays")
    ]


def write_marks(directory: Path, marks: Sequence[Mark]) -> None:
    chains = [{"drawn": mark.drawn, "checksums": mark.checksums} for mark in marks]
    write_sealed(directory / "state", {"chains": chains}, [mark.snapshot for mark in marks])


def row_paths(directory: Path, chain: int) -> list[Path]:
    return [directory / f"{kind}-{chain}.f8" for kind in ("draws", "statistics")]


def _verify(path: Path, size: int, checksum: int) -> None:
    if size and (not path.is_file() or path.stat().st_size < size):
        raise CheckpointError(
            path.parent, f"is damaged: its file {path.name!r} is missing or cut short"
        )
    found = 0
    for at in range(0, size, BLOCK_BYTES):
        block = np.fromfile(path, np.uint8, min(BLOCK_BYTES, size - at), offset=at)
        found = zlib.crc32(block.data, found)
    if found != checksum:
        raise CheckpointError(path.parent, f"is damaged: its file {path.name!r} fails its checksum")


def read_marks(directory: Path, widths: Sequence[int]) -> list[Mark]:
    """Each chain's last, once the rows that lead up to it have been verified."""
    fields, snapshots = read_sealed(directory / "state")
    marks = [
        Mark(snapshot, chain["drawn"], tuple(chain["checksums"]))
        for chain, snapshot in zip(fields["chains"], snapshots, strict=True)
    ]
    for number, mark in enumerate(marks):
        paths = row_paths(directory, number)
        for path, width, checksum in zip(paths, widths, mark.checksums, strict=True):
            _verify(path, 8 * mark.drawn * width, checksum)
    return marks


def rows_in(files: Sequence[Sequence[OpenFile]], length: int, widths: Sequence[int]) -> list[Any]:
    """The first rows and statistics of some chains, each of which has those two files."""
    arrays = [
        DiskRows([pair[kind] for pair in files], length, width) for kind, width in enumerate(widths)
    ]
    fits = 8 * len(files) * length * sum(widths) <= LOADED_BYTES
    return [rows.read() if fits else rows for rows in arrays]


def _trace_in(directory: Path) -> Trace | None:
    header, (coords, _) = read_sealed(directory / "header")
    counts = [mark.drawn for mark in read_marks(directory, header["widths"])]
    files = [[*map(OpenFile, row_paths(directory, n))] for n, count in enumerate(counts) if count]
    if not files:
        return None
    rows, statistics = rows_in(files, min(filter(None, counts)), header["widths"])
    arrays = arrays_in(rows, header["draws"]), arrays_in(statistics, header["statistics"])
    groups = sampled_groups(*arrays, header["dims"], coords, header["attrs"])
    return Trace.of_groups(groups)


def read_trace(directory: Path) -> Trace:
    """The draws that have been saved, cut to the shortest chain. A run may still be adding to them."""
    sequels = [state.parent for state in directory.glob(f"{SEQUEL}*/state")]
    # Shorter names have smaller numbers.
    for place in [*sorted(sequels, key=lambda p: (len(p.name), p.name), reverse=True), directory]:
        if (trace := _trace_in(place)) is not None:
            return trace
    raise CheckpointError(directory, "has no draws yet: its chains were still in warm-up")
