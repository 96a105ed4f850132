"""A summary, as the commands print and save it. It needs neither pandas nor xarray."""

import csv
import json
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np

from mixwell.api.bugs import Dic
from mixwell.bugs.arrays import label
from mixwell.results.columns import as_columns, rounded, summarise

# A spreadsheet would run a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@")
# In a terminal, an array with more elements than the first shows only as many as the second.
_LONG_ARRAY, _SHOWN = 20, 5


class Table:
    """A row for each scalar. Those of a BUGS model are labelled as in BUGS, and have no holes.

    `positions` has each row's place among all the scalars, and `draws` the length of a chain.
    """

    def __init__(
        self,
        arrays: Mapping[Any, Any],
        labels: Iterable[str],
        slabs: Iterable[np.ndarray],
        hdi_prob: float,
        is_bugs: bool,
    ) -> None:
        defined: list[bool] = []

        def noting_holes() -> Iterator[np.ndarray]:
            for slab in slabs:
                self.draws = slab.shape[1]
                defined.extend(~(np.isnan(slab).all((0, 1)) & is_bugs))
                yield slab

        columns = summarise(noting_holes(), hdi_prob)
        self.positions = np.flatnonzero(defined)
        if not len(self.positions):
            raise ValueError("there is nothing to summarise: the variables have no elements")
        labels = [text.replace(", ", ",") if is_bugs else text for text in labels]
        self.labels = [labels[i] for i in self.positions]
        self.columns = {heading: values[self.positions] for heading, values in columns.items()}
        self.hdi_prob = hdi_prob
        self.dic = (
            Dic.of(np.asarray(arrays["deviance"])) if is_bugs and "deviance" in arrays else None
        )

    @classmethod
    def of_trace(cls, trace: Any, names: list[str] | None, hdi_prob: float) -> "Table":
        from mixwell.results.trace import column_slabs, posterior_of, scalar_labels

        posterior = posterior_of(trace, names)
        is_bugs = posterior.attrs.get("language") == "BUGS"
        return cls(posterior, scalar_labels(posterior), column_slabs(posterior), hdi_prob, is_bugs)

    @classmethod
    def of_bugs_arrays(cls, draws: Mapping[str, np.ndarray], hdi_prob: float) -> "Table":
        labels = [
            label(name, [i + 1 for i in index])
            for name, values in draws.items()
            for index in np.ndindex(values.shape[2:])
        ]
        return cls(draws, labels, map(as_columns, draws.values()), hdi_prob, is_bugs=True)

    def rows(self) -> Iterator[tuple[str, dict[str, float]]]:
        numbers = np.transpose([*self.columns.values()]).tolist()
        for name, row in zip(self.labels, numbers, strict=True):
            yield name, dict(zip(self.columns, row, strict=True))

    def _lines(self, in_full: bool) -> list[str]:
        sizes, seen = Counter(name.partition("[")[0] for name in self.labels), Counter[str]()
        rows = [["", *self.columns]]
        for name, row in self.rows():
            seen[variable := name.partition("[")[0]] += 1
            if in_full or sizes[variable] <= _LONG_ARRAY or seen[variable] <= _SHOWN:
                rows.append([name, *[rounded(x, row["sd"], key) for key, x in row.items()]])
            elif seen[variable] == sizes[variable]:
                rows.append([f"... {sizes[variable] - _SHOWN:,} more with --monitor {variable}"])
        whole = [row for row in rows if len(row) > 1]
        first, *widths = [max(map(len, column)) for column in zip(*whole, strict=True)]
        return ["  ".join([name.ljust(first), *map(str.rjust, x, widths)]) for name, *x in rows]

    def _json(self) -> str:
        # JSON has no NaN.
        rows = {
            name: {key: x if math.isfinite(x) else None for key, x in row.items()}
            for name, row in self.rows()
        }
        return json.dumps(rows, indent=2)

    def _write_csv(self, path: Path) -> None:
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            # With quotes, no part of a name becomes a cell of its own, whatever the reader's delimiter.
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(["name", *self.columns])
            for name, row in self.rows():
                guard = "'" * name.lstrip().startswith(_FORMULA_STARTS)
                writer.writerow([guard + name, *["" if math.isnan(x) else x for x in row.values()]])

    def show(self, as_json: bool, csv_path: Path | None, in_full: bool) -> None:
        if csv_path:
            self._write_csv(csv_path)
        in_full = in_full or not sys.stdout.isatty()
        click.echo(self._json() if as_json else "\n".join(self._lines(in_full)))
        if self.dic:
            click.echo(self.dic, err=True)
