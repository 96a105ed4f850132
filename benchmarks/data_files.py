"""Seconds to read every column of a table, beside pandas on the same clean file."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from mixwell.datafiles import entries_of


def seconds(read, path, **options):
    began = time.perf_counter()
    read(path, **options)
    return time.perf_counter() - began


def read_all(path):
    return [entry.read(True) for entry in entries_of(path)]


rng = np.random.default_rng(1)
table = pd.DataFrame(rng.normal(size=(100_000, 5)).round(4), columns=list("abcde"))
table.loc[::100, "a"] = np.nan
with tempfile.TemporaryDirectory() as folder:
    commas, semicolons, book = (Path(folder, name) for name in ("a.csv", "b.csv", "c.xlsx"))
    table.to_csv(commas, index=False, na_rep="NA")
    table.to_csv(semicolons, index=False, sep=";", decimal=",")
    table[:10_000].to_excel(book, index=False)
    for title, path, peer, options in [
        ("CSV, 100,000 × 5", commas, pd.read_csv, {}),
        ("with decimal commas", semicolons, pd.read_csv, {"sep": ";", "decimal": ","}),
        ("xlsx, 10,000 × 5", book, pd.read_excel, {}),
    ]:
        ours, theirs = seconds(read_all, path), seconds(peer, path, **options)
        print(f"{title}: mixwell {ours:.2f}, pandas {theirs:.2f}")
