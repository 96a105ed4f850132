"""Random data files and scripts: written in every form and read back, and damaged."""

import random
import re
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mixwell.bugs.datafiles import read_bugs_data
from mixwell.bugs.script import read_script

NAMES = st.sampled_from(["x", "N", "T", "F", "c", "y.1", "a_b", "END1", "list", "NAs", "e5"])
NUMBERS = st.integers(-99, 99).map(float) | st.floats(allow_infinity=False)
ARRAYS = arrays(float, array_shapes(min_dims=0, max_dims=3, max_side=3), elements=NUMBERS)
DATA = st.dictionaries(NAMES, ARRAYS, min_size=1, max_size=3)
SEEDS = st.integers(0, 2**32).map(random.Random)
LOCATED = r".*file, line \d+, column \d+: "


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "m one.bug").write_text("model { }")
    (folder / "d.R").write_text("y <- 1")
    return folder / "file"


def number(x, r):
    if np.isnan(x):
        return "NA"
    return r.choice([repr(x), f"{x:.17E}", *[f"{x:.0f}"] * x.is_integer()])


def listed(items):
    return [token for item in items for token in [",", *item]][1:]


def vector(values, r):
    suffixes = [r.choice(["", "L"]) if abs(x) < 99 and x.is_integer() else "" for x in values]
    numbers = [[number(x, r) + suffix] for x, suffix in zip(values, suffixes, strict=True)]
    return ["c", "(", *listed(numbers), ")"]


def value(array, r, as_winbugs):
    values = array.ravel("C" if as_winbugs else "F").tolist()
    if array.ndim < 2:
        return vector(values, r) if array.ndim else [number(values[0], r)]
    lengths = [r.choice([".Dim", "dim"]), "=", *vector([*map(float, array.shape)], r)]
    parts = [[".Data", "="] * as_winbugs + vector(values, r), lengths]
    return ["structure", "(", *listed(r.sample(parts, 2) if as_winbugs else parts), ")"]


def r_dump(data, r):
    tokens = []
    for name, array in data.items():
        quote = r.choice(["", '"', "`", "'"])
        tokens += [quote + name + quote, r.choice(["<-", "="]), *value(array, r, False)]
        tokens.append(r.choice(["\n", ";"]))
    return tokens


def winbugs_list(data, r):
    return ["list", "(", *listed([name, "=", *value(x, r, True)] for name, x in data.items()), ")"]


def dput(data, r):
    return ["list", "(", *listed([name, "=", *value(x, r, False)] for name, x in data.items()), ")"]


def spaced(tokens, r):
    return "".join(token + r.choice(["", "", " ", "\r\n", "\t", " # 1, )\n"]) for token in tokens)


def rectangle(data, r):
    columns = [
        (f"{name}[{''.join(f',{i + 1}' for i in index)}]", x[(slice(None), *index)].tolist())
        for name, x in data.items()
        for index in np.ndindex(x.shape[1:])
    ]
    headers, values = zip(*r.sample(columns, len(columns)), strict=True)
    rows = [headers, *[[number(x, r) for x in row] for row in zip(*values, strict=True)]]
    lines = [r.choice([" ", "\t", "   "]).join(row) for row in rows]
    return r.choice(["\n", "\r\n", "\n\n"]).join([*lines, r.choice(["END", ""]), ""])


def as_table(data, rows):
    return {name: np.stack([x] * rows) for name, x in data.items()}


def assert_reads_as(file, text, data):
    file.write_bytes(text.encode())
    found = read_bugs_data(file)
    assert found.keys() == data.keys()
    for name, array in data.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


@given(DATA, st.sampled_from([r_dump, winbugs_list, dput]), SEEDS)
def test_written_data_reads_back(file, data, form, r):
    assert_reads_as(file, spaced(form(data, r), r), data)


@given(DATA, st.integers(1, 3), SEEDS)
def test_a_written_table_reads_back(file, data, rows, r):
    assert_reads_as(file, rectangle(table := as_table(data, rows), r), table)


COMMANDS = st.one_of(
    st.tuples(st.sampled_from(["update", "adapt"]), st.integers(1, 50)),
    st.tuples(
        st.just("monitor"), st.sampled_from(["a", "b.1[2, 1:3]", "set.x"]), st.integers(1, 4)
    ),
    st.tuples(st.just("monitor clear"), st.sampled_from(["a", "b.1[2, 1:3]"])),
    st.tuples(st.just("coda")),
)


def script(commands, r):
    """The text, and for each `coda` the monitors' names and iterations, found by counting."""
    lines = ['model in "m one.bug"', "data  in d.R", "compile , nchains( 2 )", "initialize"]
    iteration, monitors, outputs = 0, {}, []
    for command, *arguments in commands:
        if command == "coda":
            if kept := [(re.split(r"\[", k)[0], [*x]) for k, (_, _, x) in monitors.items() if x]:
                outputs.append(kept)
                lines.append(f'coda *, stem("out #{len(outputs)};")')
            continue
        lines.append(f"{command} {arguments[0]}")
        if command == "monitor":
            lines[-1] += f", thin({arguments[1]})"
            monitors.setdefault(arguments[0], (iteration + 1, arguments[1], []))
        elif command == "monitor clear":
            monitors.pop(arguments[0], None)
        for _ in range(arguments[0] if command in ("update", "adapt") else 0):
            iteration += 1
            for first, thin, recorded in monitors.values():
                recorded += [iteration] * ((iteration - first) % thin == 0)
    ends = ["\n", "\r\n", ";", " # exit\n", " /* a\nb */\n"]
    return "".join(line + r.choice(ends) for line in lines), outputs


@given(st.lists(COMMANDS, min_size=4, max_size=16), SEEDS)
def test_a_script_records_the_iterations_that_counting_gives(file, commands, r):
    text, expected = script(commands, r)
    file.write_bytes(text.encode())
    (fit,) = read_script(file, file.parent)
    assert [[(m.name, [*m.iterations]) for m in own] for _, own in fit.outputs] == expected
    assert all(stem.endswith(f"out #{n};") for n, (stem, _) in enumerate(fit.outputs, 1))


STRAYS = [*"(),[]=:\"'`#;-.\n *é²", "NA", "NULL", "c(", "list(", "list()", "1:3", "Inf", "1e999"]
STRAYS += ["structure(", "END", "x[]", '"a"', "9" * 5000, ".Names=", "dim=", "integer(0)"]


def damaged(text, r):
    pieces = re.findall(r"[\w.]+|<-|\W", text)
    for _ in range(r.randint(1, 2)):
        at = r.randrange(len(pieces))
        pieces[at] = r.choice(
            ["", r.choice(STRAYS), r.choice(pieces), r.choice(STRAYS) + pieces[at]]
        )
    return "".join(pieces).encode()


@settings(max_examples=5 * settings.default.max_examples)
@given(DATA, st.sampled_from([r_dump, winbugs_list, dput, rectangle]), SEEDS)
def test_damaged_data_is_read_or_refused_at_a_place(file, data, form, r):
    text = rectangle(as_table(data, 2), r) if form is rectangle else "".join(form(data, r))
    file.write_bytes(damaged(text, r))
    try:
        read_bugs_data(file)
    except ValueError as error:
        assert re.match(LOCATED, str(error))


@settings(max_examples=5 * settings.default.max_examples)
@given(st.lists(COMMANDS, min_size=4, max_size=8), SEEDS)
def test_a_damaged_script_is_read_or_refused_at_a_place(file, commands, r):
    file.write_bytes(damaged(script(commands, r)[0], r))
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            read_script(file, file.parent)
    except ValueError as error:
        assert re.match(LOCATED, str(error))
