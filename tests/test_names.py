"""A newcomer can look a name up, and finds one meaning and a sentence that explains it."""

import ast
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter

from tests.conftest import REPOSITORY

ARRAYS = ("ndarray", "csr_array")


@cache
def modules():
    files = (
        one for top in ("flows", "tasks", "recsys") for one in REPOSITORY.glob(f"{top}/**/*.py")
    )
    return {
        ".".join(file.relative_to(REPOSITORY).with_suffix("").parts): ast.parse(file.read_bytes())
        for file in files
    }


def public_classes():
    for module, tree in modules().items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                yield f"{module}.{node.name}", node


def array_fields():
    for name, node in public_classes():
        for field, after in zip(node.body, [*node.body[1:], None], strict=True):
            annotation = ast.unparse(field.annotation) if isinstance(field, ast.AnnAssign) else ""
            if any(array in annotation for array in ARRAYS) and field.target.id[0] != "_":
                text = after.value.value if isinstance(after, ast.Expr) else None
                yield f"{name}.{field.target.id}", text


def test_modules_classes_and_array_fields_say_what_they_are():
    named = [*modules().items(), *public_classes()]
    docstrings = [*((name, ast.get_docstring(node)) for name, node in named), *array_fields()]
    assert [name for name, text in docstrings if len((text or "").split()) < 4] == []


def test_a_class_name_has_one_meaning():
    counts = Counter(node.name for _, node in public_classes())
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_modules_import_each_other_in_a_cycle():
    imports = {
        module: {
            name
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom)
            for name in (node.module, *(f"{node.module}.{one.name}" for one in node.names))
            if name in modules()
        }
        for module, tree in modules().items()
    }
    assert len([*TopologicalSorter(imports).static_order()]) == len(imports)
