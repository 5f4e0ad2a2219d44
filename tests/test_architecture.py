"""The two rules that keep cached results and compiled code from going stale."""

import importlib
import pkgutil
import tomllib
from pathlib import Path

from numba.core.dispatcher import Dispatcher

import recsys
from recsys.store.keys import LAYERS


def test_cache_keys_follow_the_import_contract():
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
    layers = [
        layer.strip("()") for layer in project["tool"]["importlinter"]["contracts"][-1]["layers"]
    ]
    assert [layer for layer in reversed(layers) if layer in LAYERS] == list(LAYERS)


def test_a_kernel_calls_only_kernels_of_its_own_file_and_of_compute():
    found = pkgutil.walk_packages(recsys.__path__, "recsys.")
    modules = [importlib.import_module(module.name) for module in found]
    kernels = {
        one for module in modules for one in vars(module).values() if isinstance(one, Dispatcher)
    }
    assert len(kernels) > 10
    for function in (kernel.py_func for kernel in kernels):
        for callee in map(function.__globals__.get, function.__code__.co_names):
            if isinstance(callee, Dispatcher):
                assert callee.__module__.startswith((function.__module__, "recsys.compute."))
