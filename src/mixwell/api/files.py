"""`pm.load`."""

import os
from pathlib import Path

from mixwell.results import storage
from mixwell.results.trace import Trace
from mixwell.sampling.checkpoint_files import read_trace

__all__ = ["load"]


def load(path: str | os.PathLike[str]) -> Trace:
    """Read a trace. Nothing that is stored is ever run.

    path: a netCDF file that `trace.save` or ArviZ has written, or the directory of a checkpoint.
    """
    path = Path(path).expanduser()
    return read_trace(path) if path.is_dir() else storage.load(path)
