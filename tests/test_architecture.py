"""The rules that keep cached results and compiled code fresh, and dependencies declared."""

import ast
import importlib
import pkgutil
import re
import sys
import tomllib
from collections import defaultdict
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path

from numba.core.dispatcher import Dispatcher

import recsys
from recsys.pipeline.stage import STAGES

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]


def test_no_two_stages_have_one_name():
    importlib.import_module("recsys.report.publish")
    names = [stage.name for stage in STAGES.values()]
    assert "split" in names and len(set(names)) == len(names)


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


@cache
def importers():
    """For each library that the source imports, the files that do."""
    found = defaultdict(set)
    for file in (file for package in PACKAGES for file in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            modules += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            for module in modules:
                found[module.partition(".")[0]].add(file.relative_to(ROOT).as_posix())
    return {name: found[name] for name in found.keys() - {*sys.stdlib_module_names, *PACKAGES}}


def names_of(requirements):
    return {re.match(r"[\w-]+", one)[0].lower().replace("_", "-") for one in requirements}


def test_the_dependencies_are_what_the_source_imports():
    providers = packages_distributions()
    imported = names_of(providers.get(module, [module])[0] for module in importers())
    required = names_of(PROJECT["project"]["dependencies"])
    extras = PROJECT["project"]["optional-dependencies"].values()
    assert imported - names_of(one for extra in extras for one in extra) - required == set()
    assert required - imported == set()


def test_two_files_know_numba():
    for_requests = importers()["numba"] | importers()["llvmlite"]
    assert for_requests == {"recsys/compute/kernel.py", "recsys/compute/lanes.py"}
