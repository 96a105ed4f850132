"""Draws in the CODA format, which R's coda package reads with `read.openbugs(stem)`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mixwell.bugs.arrays import label


class Series(NamedTuple):
    name: str
    iterations: range
    # Shaped (chain, draw).
    draws: np.ndarray


def scalars(
    name: str, draws: np.ndarray, iterations: range, wanted: Any = True
) -> Iterator[Series]:
    """Each element of draws shaped (chain, draw, …), with the first index changing fastest.

    Holes, which are NaN in every draw, are left out.
    """
    shape = draws.shape[2:]
    kept = wanted & ~np.isnan(draws).all((0, 1))
    for reverse in np.argwhere(np.broadcast_to(kept, shape).T).tolist():
        index = reverse[::-1]
        full = label(name, [i + 1 for i in index] if np.prod(shape) > 1 else [])
        yield Series(full, iterations, np.moveaxis(draws, (0, 1), (-2, -1))[tuple(index)])


def write_series(stem: str | os.PathLike[str], series: Iterable[Series], chains: int) -> None:
    stem, written = os.fspath(stem), 0
    with ExitStack() as files:
        names = ["index", *[f"chain{n + 1}" for n in range(chains)]]
        index, *outputs = [
            files.enter_context(open(f"{stem}{name}.txt", "w", encoding="utf-8")) for name in names
        ]
        templates: dict[range, str] = {}
        for name, iterations, draws in series:
            index.write(f"{name} {written + 1} {written + len(iterations)}\n")
            written += len(iterations)
            if iterations not in templates:
                templates[iterations] = "".join([f"{i}  %.9g\n" for i in iterations])
            for output, values in zip(outputs, draws, strict=True):
                text = templates[iterations] % tuple(values.tolist())
                output.write(text.replace("nan", "NA").replace("inf", "Inf"))


def write_tables(stem: str, rows: Sequence[tuple[str, np.ndarray]], chains: int) -> None:
    """Write `<stem>table1.txt`, … from names, each with one number for each chain."""
    for chain in range(chains):
        lines = [f"{name} {values[chain]:.9g}\n" for name, values in rows]
        Path(f"{stem}table{chain + 1}.txt").write_text("".join(lines), encoding="utf-8")


def write_coda(
    stem: str | os.PathLike[str], draws: Mapping[Any, Any], start: int = 1, thin: int = 1
) -> None:
    """Write `<stem>index.txt` and `<stem>chain1.txt`, … from arrays shaped (chain, draw, …)."""
    arrays = {"_".join(str(name).split()): np.asarray(x, float) for name, x in draws.items()}
    chains, length = next(iter(arrays.values())).shape[:2]
    iterations = range(start, start + length * thin, thin)
    write_series(stem, (x for n, a in arrays.items() for x in scalars(n, a, iterations)), chains)
