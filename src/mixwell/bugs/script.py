"""JAGS's command scripts, read into what they ask for: models to fit, and draws to write."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mixwell.bugs.datafiles import read_bugs_data
from mixwell.bugs.source import Place, Source
from mixwell.errors import ModelError, suggestion

_MOST_BYTES = 2_000_000
_COMMENT = re.compile(r'("[^"\n]*")|#[^\n]*|/\*.*?\*/', re.S)
_LINE = re.compile(r'(?:"[^"\n]*"|[^\s;])(?:"[^"\n]*"|[^\n;])*')
_SUBJECT = re.compile(r'"[^"]*"|[^,\[]*+(?:\[[^\]]*\])?')
_OPTION = re.compile(r'\s*,\s*(\w+)\s*\(\s*("[^"]*"|[^)]*?)\s*\)')
_SPAN = r"\s*(?:\d{1,12}\s*(?::\s*\d{1,12}\s*)?)?"
_NODE = re.compile(rf"([A-Za-z][\w.]*)\s*(?:\[({_SPAN}(?:,{_SPAN})*)\])?")
_MODULES = ("basemod", "bugs", "dic", "glm", "lecuyer", "mix", "msm")
# Each command, with its options.
_COMMANDS = {
    "model in": (),
    "model clear": (),
    "data in": (),
    "data clear": (),
    "compile": ("nchains",),
    "parameters in": ("chain",),
    "inits in": ("chain",),
    "initialize": (),
    "adapt": ("by",),
    "update": ("by",),
    "monitor clear": ("type",),
    "monitor set": ("thin", "type"),
    "monitor": ("thin", "type"),
    "coda": ("stem",),
    "load": (),
    "unload": (),
    "set factory": ("type",),
    "set seed": (),
    "cd": (),
    "parameters to": ("chain",),
    "data to": (),
    "samplers to": (),
    "exit": (),
}


@dataclass(frozen=True)
class Monitor:
    """Part of an array, and the iterations at which it is recorded."""

    place: Place
    name: str
    # The first and last index along each axis, or None for all of it.
    spans: tuple[tuple[int, int] | None, ...]
    iterations: range
    type: str = "trace"

    def wanted(self, shape: tuple[int, ...]) -> np.ndarray:
        mask = np.zeros(shape or (1,) * len(self.spans), bool)
        spans = [span or (1, n) for span, n in zip(self.spans, mask.shape, strict=False)]
        inside = all(1 <= a <= b <= n for (a, b), n in zip(spans, mask.shape, strict=False))
        if not inside or len(self.spans) not in (0, mask.ndim):
            raise self.place.error(f"these indices don't fit {self.name}, which is shaped {shape}")
        mask[tuple(slice(a - 1, b) for a, b in spans)] = True
        return mask.reshape(shape)


@dataclass
class Fit:
    """One compiled model's life in a script."""

    model: Path
    data: dict[str, Any]
    # For each chain.
    inits: list[dict[str, Any]]
    iteration: int = 0
    monitors: list[Monitor] = field(default_factory=list)
    # The stem of each set of CODA files, and what goes in it.
    outputs: list[tuple[str, list[Monitor]]] = field(default_factory=list)
    seed: int | None = None


def _commands(source: Source) -> Iterator[tuple[Place, str, str, dict[str, str]]]:
    text = _COMMENT.sub(lambda found: found[1] or " " * len(found[0]), source.text)
    for line in _LINE.finditer(text):
        place, words = Place(source, line.start()), line[0].strip()
        for name in _COMMANDS:
            if start := re.match(name.replace(" ", r"\s+") + r"(?![\w.])\s*", words):
                break
        else:
            raise place.error(f"unknown command. {suggestion(words.split()[0][:40], _COMMANDS)}")
        subject = _SUBJECT.match(words, start.end())
        assert subject is not None
        rest = words[subject.end() :]
        options = {key: value.strip('"') for key, value in _OPTION.findall(rest)}
        if name != "set factory" and (
            _OPTION.sub("", rest).strip() or options.keys() - {*_COMMANDS[name]}
        ):
            allowed = ", ".join(f"{key}(...)" for key in _COMMANDS[name]) or "none"
            raise place.error(f"the options of {name} follow a comma, and are: {allowed}")
        yield place, name, subject[0].strip().strip('"'), options


def _count(text: str, what: str, least: int, most: int = 10**12) -> int:
    if not re.fullmatch("[0-9]{1,13}", text) or not least <= int(text) <= most:
        raise ModelError(f"{what} must be a whole number from {least} to {most:,}, got {text!r}")
    return int(text)


def _node(text: str) -> tuple[str, tuple[tuple[int, int] | None, ...]]:
    if not (found := _NODE.fullmatch(text)):
        raise ModelError(f"expected a variable, or part of one as in b[1,2:3], got {text!r}")
    parts = [] if found[2] is None else [re.findall(r"\d+", x) for x in found[2].split(",")]
    return found[1], tuple((int(ends[0]), int(ends[-1])) if ends else None for ends in parts)


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.folder, self.fits = folder, list[Fit]()
        self.model: Path | None = None
        self.data: dict[str, Any] = {}
        self.compiled: Fit | None = None
        self.seed: int | None = None

    @property
    def fit(self) -> Fit:
        if self.compiled is None:
            raise ModelError("there is no model yet: `model in` and `compile` come first")
        return self.compiled

    def _file(self, name: str) -> Path:
        if not os.path.isfile(path := self.folder / name):
            raise ModelError(f"there is no file {path}")
        return path

    def obey(self, place: Place, command: str, subject: str, options: dict[str, str]) -> None:
        match command:
            case "model in" | "model clear":
                self.model = self._file(subject) if command == "model in" else None
                self.compiled = None
            case "data in":
                self.data = self.data | read_bugs_data(self._file(subject))
            case "data clear":
                self.data = {}
            case "compile":
                if self.model is None:
                    raise ModelError("there is no model yet: `model in` comes first")
                chains = _count(options.get("nchains", "1"), "nchains", 1, 10_000)
                self.compiled = Fit(
                    self.model, self.data, [{} for _ in range(chains)], seed=self.seed
                )
                self.fits.append(self.compiled)
            case "parameters in" | "inits in":
                inits, values = (
                    self.fit.inits,
                    read_bugs_data(self._file(subject), may_be_empty=True),
                )
                if "chain" in options:
                    inits = [inits[_count(options["chain"], "chain", 1, len(inits)) - 1]]
                for own in inits:
                    own.update(values)
            case "adapt" | "update":
                self.fit.iteration += _count(subject, "the number of iterations", 0)
            case "monitor" | "monitor set":
                self._monitor(place, subject, options)
            case "monitor clear":
                key = (*_node(subject), options.get("type", "trace"))
                self.fit.monitors = [
                    m for m in self.fit.monitors if (m.name, m.spans, m.type) != key
                ]
            case "coda":
                self._coda(subject, options.get("stem", "CODA"))
            case "load" if subject not in _MODULES:
                raise ModelError(f"the modules that are built in are {', '.join(_MODULES)}")
            case "set seed":
                self.seed = _count(subject, "the seed", 0)
            case "cd":
                self.folder /= subject
            case "parameters to" | "data to" | "samplers to":
                warnings.warn(f"line {place.line}: `{command}` writes nothing here", stacklevel=2)

    def _monitor(self, place: Place, subject: str, options: dict[str, str]) -> None:
        kind, start = options.get("type", "trace"), self.fit.iteration + 1
        if kind not in ("trace", "mean", "variance"):
            raise ModelError(f"a monitor's type is trace, mean or variance, got {kind!r}")
        iterations = range(start, start, _count(options.get("thin", "1"), "thin", 1))
        monitor = Monitor(place, *_node(subject), iterations, kind)
        key = monitor.name, monitor.spans, kind
        if all((m.name, m.spans, m.type) != key for m in self.fit.monitors):
            self.fit.monitors.append(monitor)

    def _coda(self, subject: str, stem: str) -> None:
        fit, node = self.fit, None if subject == "*" else _node(subject)
        monitors = [
            replace(m, iterations=range(m.iterations.start, fit.iteration + 1, m.iterations.step))
            for m in fit.monitors
            if node in (None, (m.name, m.spans)) and m.iterations.start <= fit.iteration
        ]
        if not monitors:
            raise ModelError("there is nothing to write: `monitor` and `update` come first")
        if not os.path.isdir(folder := (self.folder / f"{stem}index.txt").parent):
            raise ModelError(f"there is no directory {folder} to write in")
        fit.outputs.append(
            (str(self.folder / f"{stem}index.txt").removesuffix("index.txt"), monitors)
        )


def read_script(path: Path, folder: Path = Path()) -> list[Fit]:
    """Names of files are relative to `folder`. In JAGS that is the working directory."""
    reader = _Reader(folder)
    for place, command, subject, options in _commands(Source.read(path, _MOST_BYTES)):
        if command == "exit":
            break
        with place.blamed():
            reader.obey(place, command, subject, options)
    return reader.fits
