"""Sampling in whatever process a user has: with threads, and for a long time."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import threadpoolctl
from support import compiled

import mixwell as pm
from mixwell.backends import Function, machine
from mixwell.graph import placeholder


def test_one_model_from_several_threads(line, assert_same_draws):
    def fit(seed):
        return pm.sample(model=model, random_seed=seed, compute_convergence_checks=False)

    model = line(discrete=True)
    serial, before = [*map(fit, range(6))], threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(6) as threads:
        for trace, expected in zip(threads.map(fit, range(6)), serial, strict=True):
            assert_same_draws(trace, expected)
    assert threadpoolctl.threadpool_info() == before


def test_a_trace_keeps_neither_its_model_nor_its_code(line):
    def functions():
        gc.collect()
        return sum(type(item) is Function for item in gc.get_objects())

    before, model = functions(), line()
    trace, reference = pm.sample(model=model, random_seed=1), weakref.ref(model)
    del model
    assert functions() <= before and reference() is None and len(trace["s"]) == 4000


def test_code_is_unloaded_unless_it_is_in_use():
    x = placeholder("x")
    kept, y = compiled([x], [x * x]), x
    for _ in range(200):
        compiled([x], [y := y * x])
    gc.collect()
    machine.host()._unload_unused()
    in_use = sum(len(item._code) for item in gc.get_objects() if type(item) is Function)
    assert len(machine.host()._loaded) <= 64 + in_use
    assert kept(3.0)[0] == 9
