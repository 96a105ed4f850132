"""The manual holds: its code runs, its links lead somewhere, and every example runs.

A page's fenced blocks are taken in order, in one empty folder. The words after the fence say how:

    python, sh               run; a page's Python blocks share their names
    python notest            not run, where it can't be; likewise `sh notest`
    bugs file=line.bug       saved under that name, for later blocks; any language
    python from=examples/x   lines of that file, in their order; any language
    text output              lines that the last block printed, in their order, spacing aside
"""

import ast
import contextlib
import io
import os
import re
import runpy
import subprocess
import sysconfig
from pathlib import Path

import arviz_stats
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Those in examples/analyses need their data, and have tests of their own.
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
BLOCK = re.compile(r"^```(\w*) ?(.*)\n((?s:.*?))^```$", re.MULTILINE)


def each(name, paths):
    return pytest.mark.parametrize(name, paths, ids=lambda path: path.name)


def read(path):
    return path.read_text(encoding="utf-8")


def prose(page):
    return BLOCK.sub("", read(page))


def links(page):
    """The file and the anchor of each link within the project."""
    without_code = re.sub(r"`[^`]*`", "", prose(page))
    return [
        ((page.parent / path).resolve() if path else page, anchor)
        for path, anchor in re.findall(r"\]\((?!https?:)([^#)]*)#?([^)]*)\)", without_code)
    ]


def anchors(page):
    """The headings, as GitHub spells them in links."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def assert_lines_within(part, whole):
    remaining = (line.split() for line in whole.splitlines())
    for line in filter(str.strip, part.splitlines()):
        assert line.split() in remaining, f"{line!r} is missing, or out of order, in:\n{whole}"


def run_python(code, page, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, str(page), "exec"), namespace)
    return printed.getvalue()


def run_shell(code):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    command = ["bash", "-euo", "pipefail", "-c", code]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, f"{code}\n{done.stderr}"
    return done.stdout


@each("page", PAGES)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace, printed = {"__name__": "docs"}, ""
    for language, option, code in BLOCK.findall(read(page)):
        match language, *option.split("="):
            case _, "file", name:
                Path(name).write_text(code, encoding="utf-8")
            case _, "from", name:
                assert_lines_within(code, read(ROOT / name))
            case "python", "":
                printed = run_python(code, page, namespace)
            case "sh", "":
                printed = run_shell(code)
            case "text", "output":
                assert_lines_within(code, printed)
            case ("text", "") | (_, "notest"):
                pass
            case _:
                pytest.fail(f"nothing checks a block marked ```{language} {option}")


@each("page", PAGES)
def test_links(page):
    for path, anchor in links(page):
        assert path.exists(), path
        assert not anchor or anchor in anchors(path), f"{path.name}#{anchor}"
    for name in re.findall(r"\b(?:benchmarks|examples|src|tests)/[\w/]+\.py", read(page)):
        assert (ROOT / name).exists(), name


def test_every_page_and_picture_is_linked():
    linked = {path for page in PAGES for path, _ in links(page) if path != page}
    assert not {*PAGES[1:], *ROOT.glob("docs/images/*.png")} - linked


@each("example", EXAMPLES)
def test_example(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")


def test_the_warnings_that_diagnostics_quotes_exist():
    strings = "\n".join(
        node.value
        for package in (ROOT / "src", Path(arviz_stats.__file__).parent)
        for path in package.rglob("*.py")
        if re.search("warn|problem|NOTICE", source := read(path))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    cells = re.findall(r'^\| "(.*?)" \|', read(ROOT / "docs/diagnostics.md"), re.MULTILINE)
    quoted = [part.strip() for cell in cells for part in re.split('", "|…', cell)]
    assert quoted and not [part for part in quoted if part not in strings]
