"""Model files."""

import runpy
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from mixwell.api.bugs import from_bugs
from mixwell.datafiles import entries_of
from mixwell.datafiles.entries import NamedData
from mixwell.errors import ModelError, suggestion
from mixwell.model import Model
from mixwell.model.building import built


def _read_python(path: Path, data: dict[str, Any]) -> Model:
    """Runs the file, and calls its `model(data)`."""
    # As with `python FILE`, it can import its neighbours.
    sys.path.insert(0, str(path.resolve().parent))
    try:
        # What it prints must not end up in the summary.
        with redirect_stdout(sys.stderr):
            build = runpy.run_path(str(path), run_name="mixwell_model").get("model")
            if not callable(build):
                raise ModelError("it must define a function model(data)")
            return built(build, data)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        kind = "" if isinstance(error, ModelError) else f"{type(error).__name__}: "
        raise ModelError(f"{path}{''.join(lines[-1:])}: {kind}{error}") from error


class ModelFile:
    """A BUGS file, or a Python file that defines `model(data)`, built on data from files."""

    def __init__(self, path: Path, data: list[Path], seed: int | None) -> None:
        self.is_bugs = path.suffix.lower() != ".py"
        self.model: Any = (
            from_bugs(path, data, random_seed=seed)
            if self.is_bugs
            else _read_python(path, NamedData(entries_of(data)))
        )

    def recorded(self, asked: list[str] | None, deviance: bool) -> list[str] | None:
        """Of a BUGS model: whole arrays, and not the pieces that they are sampled in."""
        model = self.model
        if not self.is_bugs:
            if deviance:
                raise ValueError("--dic is for BUGS models")
            return asked
        arrays = [name for name in model.defined_cells if name in model.outputs]
        for name in asked or ():
            if name not in model.outputs:
                raise ModelError(
                    f"--monitor takes whole variables that aren't data, and {name!r} is not one. "
                    + suggestion(name.partition("[")[0], arrays)
                )
        names = asked or model.default_var_names
        return list(dict.fromkeys([*names, *["deviance"] * deviance]))

    def starts(self, files: Sequence[Path], chains: int) -> Any:
        """The `initvals` that some files give."""
        if len(files) not in (0, 1, chains):
            raise ValueError(f"--inits: give one file, or one for each of the {chains} chains")
        points = [{entry.name: entry.read(False) for entry in entries_of(file)} for file in files]
        points = [self.model.initvals(point) if self.is_bugs else point for point in points]
        return points[0] if len(points) == 1 else points or None
