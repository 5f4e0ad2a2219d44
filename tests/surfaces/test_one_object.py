"""All that differs between surfaces is in their own package."""

import ast
from typing import get_args

import pytest

from recsys.surfaces import SurfaceName, all_surfaces, surface_named
from tests.conftest import REPOSITORY

NAMES = get_args(SurfaceName)


def is_a_surface(node):
    """An expression such as `plan.surface`, `surface.name` or `DEFAULT_SURFACE`."""
    return ast.unparse(node).lower().removesuffix(".name").rstrip("']").endswith("surface")


def branches(source):
    """The places that spell a surface's name, compare one, or test the class of a request."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Constant(value=value) if value in NAMES:
                yield node
            case ast.Match(subject=subject) if is_a_surface(subject):
                yield node
            case ast.Compare(ops=[operator], left=left, comparators=[right]):
                sides = [side for side in (left, right) if not isinstance(side, ast.Constant)]
                if any(map(is_a_surface, sides)) and not isinstance(operator, ast.Is | ast.IsNot):
                    yield node
            case ast.Call(func=ast.Name(id="isinstance" | "issubclass"), args=[_, kinds]):
                if any(word in ast.unparse(kinds) for word in ("Request", "Surface", "Training")):
                    yield node


@pytest.mark.parametrize(
    "line",
    [
        "kind = 'basket'",
        "plan.surface != DEFAULT_SURFACE",
        "context.surface.name in wanted",
        "study['surface'] == other",
        "isinstance(requests, WindowRequests)",
    ],
)
def test_a_branch_on_the_surface_is_found(line):
    assert list(branches(line))


def test_no_other_code_asks_which_surface_this_is():
    files = [
        file for name in ("flows", "tasks", "recsys") for file in (REPOSITORY / name).rglob("*.py")
    ]
    found = [
        f"{file}:{node.lineno}"
        for file in files
        if file.parent != REPOSITORY / "recsys/surfaces"
        for node in branches(file.read_text(encoding="utf-8"))
    ]
    templates = (REPOSITORY / "recsys/report/templates").rglob("*.html")
    quoted = [f'"{name}"' for name in NAMES]
    found += [one for one in templates if any(name in one.read_text("utf-8") for name in quoted)]
    assert found == []


def test_each_surface_is_the_object_of_the_file_with_its_name():
    assert [surface.name for surface in all_surfaces()] == list(NAMES)
    assert surface_named(None) is surface_named("home")
