"""The files that keep entry points' machine code."""

import subprocess
import sys

import numpy as np
import pytest

from mixwell.native import EntryPoint, compiler, doubles, entry, kept, processor, record_at, routine


@pytest.fixture
def new_process(monkeypatch, tmp_path):
    """Forgets all loaded code when it is called, and counts what has been compiled."""
    compiled, object_file = [], compiler.object_file

    def counted(*args):
        compiled.append(args)
        return object_file(*args)

    def forget():
        loader = entry._Loader()
        monkeypatch.setattr(entry, "_loader", lambda: loader)
        loaders.append(loader)
        return len(compiled)

    loaders = []
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "object_file", counted)
    forget()
    yield forget
    for loader in loaders:
        for library in loader._libraries.values():
            library.close()


def times(factor):
    @routine
    def scaled(x):
        return factor * x

    return EntryPoint(lambda x: scaled(x))


def test_code_is_compiled_again_only_if_something_that_it_reads_changes(new_process):
    assert times(2)(21) == 42 and new_process() == 1
    assert times(2)(5) == 10 and new_process() == 1
    assert times(3)(5) == 15 and new_process() == 2


def test_a_records_layout_and_a_tables_contents_count(new_process):
    def reader(names, table):
        at = record_at(np.dtype([(name, np.int64) for name in names]))
        return EntryPoint(lambda address: table[at(address).a])

    record, table = np.array([0, 1500]), np.arange(2000)
    assert reader("ab", table)(record) == 0
    assert reader("ba", table)(record) == 1500
    assert reader("ba", np.where(table == 1500, 7, table))(record) == 7


def test_another_processor_gets_its_own_code(new_process, monkeypatch):
    assert times(2)(1) == 2
    monkeypatch.setattr(processor.llvm, "get_host_cpu_name", lambda: "generic")
    new_process()
    assert times(2)(1) == 2 and new_process() == 2


def test_a_damaged_file_is_replaced(new_process, tmp_path):
    times(2)(1)
    (file,) = tmp_path.glob("mixwell/*")
    file.write_bytes(file.read_bytes()[:-100])
    for _ in range(2):
        new_process()
        assert times(2)(21) == 42
    assert new_process() == 2


def test_code_runs_with_nowhere_to_keep_it(new_process, monkeypatch, tmp_path, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setattr(kept, "_folders", lambda: [tmp_path / "file"])
    assert times(2)(21) == 42
    assert "nowhere to keep" in capsys.readouterr().err
    monkeypatch.setattr(kept, "_folders", lambda: [tmp_path / "file", tmp_path / "own"])
    assert times(3)(1) == 3 and len(list(tmp_path.glob("own/*"))) == 1


def test_code_that_holds_an_address_of_this_process_is_refused(new_process):
    large = np.ones(1_000_000)

    def fill(address):
        doubles(address)[0] = large[address % 7]
        return 0

    with pytest.raises(TypeError, match="can't stand alone"):
        EntryPoint(fill)(np.zeros(1))


def test_every_process_looks_for_the_same_files(monkeypatch):
    program = """
import gc, importlib, pkgutil, mixwell
from mixwell.native import entry
for module in pkgutil.walk_packages(mixwell.__path__, "mixwell."):
    if "native import" in module.module_finder.find_spec(module.name).loader.get_source(module.name):
        importlib.import_module(module.name)
points = [x for x in gc.get_objects() if type(x) is entry.EntryPoint]
print(*sorted(entry._loader().file_name(x._function) for x in points))
"""
    names = []
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        names.append(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert names[0] == names[1] and len(names[0]) > 30
