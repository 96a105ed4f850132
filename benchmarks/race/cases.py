"""A model of the race is written once for a PyMC-style module and once in Stan.

A builder gets `pm` (mixwell or pymc) and the data, and runs inside `with pm.Model()`.
`watch` names the variables whose smallest effective sample size is the score.

Most data sets are posteriordb's (Magnusson et al., BSD-3). They are not part of this project: set
POSTERIORDB_DATA to the folder that holds their .json.zip files.
"""

import json
import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np


class MissingDataError(Exception):
    pass


@dataclass(frozen=True)
class Case:
    data: Callable[[], dict]
    build: Callable
    watch: tuple[str, ...]
    stan: str


CASES: dict[str, Case] = {}


def case(data, watch, stan):
    def register(build):
        CASES[build.__name__] = Case(data, build, tuple(watch.split()), stan)
        return build

    return register


def load(name):
    path = Path(os.environ.get("POSTERIORDB_DATA", "."), f"{name}.json.zip")
    if not path.exists():
        raise MissingDataError(f"set POSTERIORDB_DATA to the folder that holds {path.name}")
    with zipfile.ZipFile(path) as archive:
        return {k: np.array(v) for k, v in json.loads(archive.read(f"{name}.json")).items()}


def pick(name, keys):
    return lambda: {k: v for k, v in load(name).items() if k in keys.split()}


def scan(pm, step, init, xs, *args):
    """Every value of `carry = step(carry, x, *args)` over `xs`."""
    if pm.__name__ != "pymc":
        return pm.scan(lambda carry, x: step(carry, x, *args), init, xs)
    import pytensor
    import pytensor.tensor as pt

    return pytensor.scan(
        lambda x, carry, *rest: step(carry, x, *rest),
        sequences=[pt.as_tensor(xs)],
        outputs_info=[pt.as_tensor(init).astype("float64")],
        non_sequences=list(args),
        return_updates=False,
    )


def linalg(pm):
    if pm.__name__ != "pymc":
        return pm.math
    import pytensor.tensor as pt

    return pt.linalg
