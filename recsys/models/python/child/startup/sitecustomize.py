"""Python runs this as it starts: in the launcher, and in every worker that a model spawns."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


class Finder:
    """This finder supplies `recsys` alone, a model's file whose name is taken, and its owner."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name == "recsys":
            return PathFinder.find_spec(name, [str(HERE.parents[4])])
        if not (file := os.environ.get("RECSYS_MODEL_FILE")):
            return None
        if name == "_own_model":
            return spec_from_file_location(name, file)
        if name == Path(file).stem and not (Path(file).parent / name / "__init__.py").exists():
            others = [folder for folder in sys.path if Path(folder) != Path(file).parent]
            return PathFinder.find_spec(name, others)
        return None


sys.path[:] = [folder for folder in sys.path if folder != str(HERE)]
sys.meta_path.insert(0, Finder)
if "RECSYS_MODEL_LOADS" in os.environ:
    from recsys.models.python.child import tracker

    tracker.start(os.environ["RECSYS_MODEL_LOADS"])

# The environment's own file of this name, which this one hides.
if (hidden := PathFinder.find_spec("sitecustomize")) and hidden.loader:
    sys.modules["sitecustomize"] = module_from_spec(hidden)
    hidden.loader.exec_module(sys.modules["sitecustomize"])
