"""Model files."""

import runpy
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from mixwell.errors import ModelError, suggestion
from mixwell.model import Model
from mixwell.model.building import built


class _Data(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        hint = suggestion(str(name), self) if self else "Give a file with --data."
        raise ModelError(f"the data has no {name!r}. {hint}")


def read_python(path: Path, data: dict[str, Any]) -> Model:
    """Runs the file, and calls its `model(data)`."""
    # As with `python FILE`, it can import its neighbours.
    sys.path.insert(0, str(path.resolve().parent))
    try:
        # What it prints must not end up in the summary.
        with redirect_stdout(sys.stderr):
            build = runpy.run_path(str(path), run_name="mixwell_model").get("model")
            if not callable(build):
                raise ModelError("it must define a function model(data)")
            return built(build, _Data(data))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        kind = "" if isinstance(error, ModelError) else f"{type(error).__name__}: "
        raise ModelError(f"{path}{''.join(lines[-1:])}: {kind}{error}") from error


# By the file's suffix.
FRONT_ENDS: dict[str, Callable[[Path, dict[str, Any]], Model]] = {".py": read_python}


def read_model(path: Path, data: dict[str, Any]) -> Model:
    if (front_end := FRONT_ENDS.get(path.suffix.lower())) is None:
        raise ValueError(f"{path}: a model file's name must end in {' or '.join(FRONT_ENDS)}")
    return front_end(path, data)
