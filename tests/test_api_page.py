"""docs/api.md has every public name and command, with the signature that it has today."""

import functools
import inspect
import re
from pathlib import Path

import pytest

import mixwell as pm
from mixwell.cli import app

PAGE = (Path(__file__).parent.parent / "docs/api.md").read_text(encoding="utf-8")
CALLS = re.findall(r"^- `(?:pm\.)?([\w.]+)(\(.*?\))`", PAGE, re.MULTILINE)
COMMANDS = dict(re.findall(r"^- `mixwell (\w+)(.*?)`", PAGE, re.MULTILINE))


def signature(name):
    """As the page spells it: with no annotations, and no catcher of misspelt keywords."""
    found = inspect.signature(functools.reduce(getattr, name.split("."), pm))
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in found.parameters.values()
        if parameter.name not in ("self", "unknown")
    ]
    return str(inspect.Signature(parameters)).replace("'", '"')


def test_signatures_are_current():
    assert dict(CALLS) == {name: signature(name) for name, _ in CALLS}


@pytest.mark.parametrize("module", [pm, pm.math], ids=["pm", "math"])
def test_no_name_is_missing(module):
    assert not set(module.__all__) - set(re.findall(r"`(?:pm\.)?(\w+)", PAGE))


def test_no_name_is_stale():
    assert not set(re.findall(r"`pm\.(\w+)", PAGE)) - set(pm.__all__)


def test_commands_are_current():
    actual = {
        name: {flag for option in command.params for flag in option.opts if flag.startswith("--")}
        for name, command in app.commands.items()
    }
    assert {name: set(re.findall(r"--[\w-]+", text)) for name, text in COMMANDS.items()} == actual
